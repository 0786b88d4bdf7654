/* What happens to one object as it is acquired and released: its mark, what the tools are told, and
 * the report if the caller has made a mistake. The caller holds the object. None of this takes the
 * pool's lock, and all but the reports may be called under it. */
#ifndef WEIR_OBJECT_H
#define WEIR_OBJECT_H

#include "pool.h"

/* For an object that holds nothing yet. */
void weir__object_page_in(weir_pool *pool, void *object);
/* Lets a hook touch a free object, and forbids that again. */
void weir__object_uncover(weir_pool *pool, void *object);
void weir__object_cover(weir_pool *pool, void *object);
/* Clears what a hook leaves in a slot that is to be vacant, even if it never returned. */
void weir__object_scrub(weir_pool *pool, void *object);
/* From free to in use. */
void weir__object_begin_use(weir_pool *pool, void *object);

/* Returns the error that the refused call is to return. */
int weir__misuse_pointer(weir_pool *pool, weir_misuse_kind kind, const void *pointer);
void weir__misuse_leak(weir_pool *pool, size_t count);

/* The rest is inline, since every miss goes through it. */

static ALWAYS_INLINE void objects_begin_use(weir_pool *pool, void *const *objects, size_t n) {
    /* A copy stays in registers, where the original would be read again after every store. */
    const struct weir_front_ front = {.acquire_at = pool->settings.front.acquire_at};
    if (front.acquire_at >= 0) {
        UNROLLED
        for (size_t i = 0; i < n; i++)
            weir_mark_in_use_(&front, objects[i], false);
    } else if (front.acquire_at == WEIR_BY_LIBRARY_) {
        weir__annotate_written(objects, n * sizeof *objects);
        for (size_t i = 0; i < n; i++)
            weir__object_begin_use(pool, objects[i]);
    }
}

static ALWAYS_INLINE void wipe_and_mark(weir_pool *pool, void *object) {
    if (pool->settings.config.flags & WEIR_WIPE)
        memset(object, 0, pool->settings.layout.size);
    if (pool->settings.layout.compact)
        store_relaxed(mark_in_slot(object, 0), pool->settings.secret);
}

/* Such a pool also has a bit for each object in use, which makes a walk quick. */
static inline bool is_tracked(const weir_pool *pool) {
    return pool->settings.config.flags & WEIR_TRACK_LIVE;
}

static inline bool has_live_bit(const weir_pool *pool, struct slot slot) {
    return load_relaxed(slots_live_word(&pool->slots, slot.index)) >> slot.index % 64 & 1;
}

static ALWAYS_INLINE bool is_in_use(const weir_pool *pool, struct slot slot) {
    if (pool->settings.layout.marks == MARKS_NONE)
        return !is_tracked(pool) || has_live_bit(pool, slot);
    /* A vacant slot's page may have been given back, and a secret with it. */
    if (pool->settings.layout.compact && slots_is_vacant(&pool->slots, slot.index))
        return false;
    return load_relaxed(slots_mark(&pool->slots, slot)) != pool->settings.front.free_mark;
}

/* Finds the slot of an object in use. Returns 0, or the error of a misuse that it has reported. */
static ALWAYS_INLINE int object_check(weir_pool *pool, const void *object, struct slot *slot,
                                      const struct extent **extent) {
    *slot = (struct slot){0, (void *)object};
    if (!likely(*extent = slots_find(&pool->slots, object, slot)))
        return weir__misuse_pointer(pool, WEIR_MISUSE_FOREIGN, object);
    return likely(is_in_use(pool, *slot))
               ? 0
               : weir__misuse_pointer(pool, WEIR_MISUSE_NOT_IN_USE, object);
}

/* Only its holder changes an object's bit, so adding it sets it and subtracting it clears it. */
static inline void object_track(weir_pool *pool, struct slot slot, bool in_use) {
    uint64_t bit = UINT64_C(1) << slot.index % 64;
    if (is_tracked(pool) && has_live_bit(pool, slot) != in_use)
        add_relaxed(slots_live_word(&pool->slots, slot.index), in_use ? bit : -bit);
}

/* From in use to free takes two steps, with `reset` or nothing between them. */
static ALWAYS_INLINE void object_end_use(weir_pool *pool, struct slot slot) {
    object_track(pool, slot, false);
    if (pool->settings.layout.marks != MARKS_NONE && !pool->settings.layout.compact)
        store_relaxed(slots_mark(&pool->slots, slot), MARK_FREE);
}

/* The second leaves the contents alone if `destruct` is yet to see them. */
static ALWAYS_INLINE void object_put_away(weir_pool *pool, void *object, bool to_be_destructed) {
    if (!to_be_destructed)
        wipe_and_mark(pool, object);
    if (!likely(!pool->settings.watched)) {
        weir__annotate_released(pool, object, pool->settings.layout.size);
        weir__annotate_happens_before(object);
    }
}

#endif

/* Handles. A handle is a slot's index and a stamp, and the object's mark holds the handle itself:
 *
 *     free --acquire--> in use --weir_handle_of()--> a handle --weir_claim()--> in use
 *
 * A release overwrites the mark whichever it is, and so voids the handle; weir_release_handle()
 * goes from a handle to free in one step. Stamps come from one counter of the pool's, so only the
 * handles that are made use them up, and a trim has nothing to save. All of it is lock-free, and
 * orders nothing: a handle or an object must reach another thread by the caller's own means. */
#include "handles.h"

#include "../pool/object.h"
#include <errno.h>

_Static_assert(offsetof(weir_pool, directory) == offsetof(struct weir_start_, directory),
               "inline code must find the directory");
_Static_assert(WEIR_INDEX_BITS_(3) == INDEX_BITS, "the widest handle must hold any index");

/* The highest bit of a handle says that a C++ pool owns the object, and no pointer does. */
static const weir_handle owned_bit = UINT64_C(1) << 63;

void weir__handles_init(weir_pool *pool) {
    const struct settings *settings = &pool->settings;
    const weir_config *config = &settings->config;
    pool->directory.stride = settings->layout.stride;
    pool->directory.mark_at = settings->watched ? 0 : settings->layout.mark_at;
    /* One pool's handles must mean nothing to another, so each counts from a start of its own. */
    uint64_t stamp = mix_bits(config->handle_seed ? config->handle_seed : settings->secret);
    for (const char *letter = config->name; *letter; letter++)
        stamp = mix_bits(stamp + (unsigned char)*letter);
    store_relaxed(&pool->stamps, stamp);
}

static weir_handle make_handle(uint32_t index, uint64_t stamp) {
    unsigned width = 0;
    while (index >> WEIR_INDEX_BITS_(width))
        width++;
    return ((stamp << WEIR_INDEX_BITS_(width) | index) << WEIR_WIDTH_BITS_ | width) & ~owned_bit;
}

static bool could_be_handle(const weir_pool *pool, weir_handle handle) {
    return handle != MARK_FREE && handle != pool->settings.layout.used_mark;
}

/* A cache draws many at once, so that threads do not share the counter's line. With a seed, it
 * must not matter which thread asks. */
static ALWAYS_INLINE uint64_t next_stamp(weir_pool *pool) {
    weir_cache *cache = pool->settings.config.handle_seed ? NULL : find_thread_cache(pool);
    if (!cache)
        return add_relaxed(&pool->stamps, 1);
    if (!cache->stamps_left) {
        cache->stamp = add_relaxed(&pool->stamps, WEIR_STAMPS_AT_ONCE);
        cache->stamps_left = WEIR_STAMPS_AT_ONCE;
    }
    cache->stamps_left--;
    return cache->stamp++;
}

/* Lets inline code find the slots of the first extent. A thread that is late may lower the count,
 * which only costs calls until the next handle for a slot beyond it. */
static NOINLINE void extend_directory(weir_pool *pool, const struct extent *extent) {
    store_relaxed(as_atomic_address(&pool->directory.base), (uintptr_t)extent->base);
    /* Release: pairs with the acquire in weir_slot_named_(), which reads `base` and a mark. */
    store_release(as_atomic_address(&pool->directory.count), extent_used(extent));
}

/* Finds the mark of an object that is to get a handle. NULL, with errno set, if it can have none.
 */
static ALWAYS_INLINE _Atomic uint64_t *mark_to_name(weir_pool *pool, const void *object,
                                                    struct slot *slot) {
    const struct layout *layout = &pool->settings.layout;
    const struct extent *extent =
        layout->has_handles ? slots_find(&pool->slots, object, slot) : NULL;
    if (!extent) {
        errno = EINVAL;
        return NULL;
    }
    /* The object may be released and trimmed after we have looked, and even a CAS that fails needs
     * a page that it can write to. */
    slots_keep_writable(&pool->slots);
    if (slot->index >= load_relaxed(as_atomic_address(&pool->directory.count)) && !extent->first &&
        pool->directory.mark_at)
        extend_directory(pool, extent);
    return slots_mark(&pool->slots, *slot);
}

/* The caller has only just acquired the object, so this needs no CAS. */
NOINLINE weir_handle weir_own_(weir_pool *pool, void *object) {
    struct slot slot;
    _Atomic uint64_t *mark = mark_to_name(pool, object, &slot);
    if (!mark)
        return 0;
    weir_handle handle = make_handle(slot.index, next_stamp(pool)) | owned_bit;
    store_relaxed(mark, handle);
    return handle;
}

weir_handle weir_owned_handle_(const weir_pool *pool, const void *object) {
    struct slot slot;
    if (!pool->settings.layout.has_handles || !slots_find(&pool->slots, object, &slot))
        return 0;
    weir_handle handle = load_relaxed(slots_mark(&pool->slots, slot));
    return handle & owned_bit ? handle : 0;
}

NOINLINE weir_handle weir_handle_of(weir_pool *pool, const void *object) {
    struct slot slot;
    _Atomic uint64_t *mark = mark_to_name(pool, object, &slot);
    if (!mark)
        return 0;
    for (uint64_t seen = load_relaxed(mark); seen != MARK_FREE;) {
        if (seen != pool->settings.layout.used_mark)
            return seen;
        weir_handle handle = make_handle(slot.index, next_stamp(pool));
        if (could_be_handle(pool, handle) && cas_relaxed(mark, &seen, handle))
            return handle;
    }
    errno = EALREADY;
    return 0;
}

/* Finds the slot of the object that a handle names. False if the handle is void. */
static ALWAYS_INLINE bool find_named(const weir_pool *pool, weir_handle handle, struct slot *slot) {
    uint32_t index = weir_index_in_(handle);
    struct extent *extent = slots_extent(&pool->slots, index);
    if (!pool->settings.layout.has_handles || !could_be_handle(pool, handle) || !extent ||
        index - extent->first >= extent_used(extent))
        return false;
    size_t offset = (index - extent->first) * pool->settings.layout.stride;
    *slot = (struct slot){index, extent->base + offset};
    return load_relaxed(slots_mark(&pool->slots, *slot)) == handle;
}

/* Of callers that race, one gets true. A mark that has held a handle lies on a page that stays
 * writable, so a trim may come at any point. */
static ALWAYS_INLINE bool swap_handle(weir_pool *pool, weir_handle handle, uint64_t mark,
                                      struct slot *slot) {
    if (find_named(pool, handle, slot))
        for (uint64_t seen = handle; seen == handle;)
            if (cas_relaxed(slots_mark(&pool->slots, *slot), &seen, mark))
                return true;
    return false;
}

void *weir_resolve_slow_(const weir_pool *pool, weir_handle handle) {
    struct slot slot;
    return find_named(pool, handle, &slot) ? slot.object : NULL;
}

void *weir_claim_slow_(weir_pool *pool, weir_handle handle) {
    struct slot slot;
    return swap_handle(pool, handle, pool->settings.layout.used_mark, &slot) ? slot.object : NULL;
}

bool weir_begin_release_handle_slow_(weir_pool *pool, weir_handle handle, void **object) {
    struct slot slot;
    if (!swap_handle(pool, handle, MARK_FREE, &slot))
        return false;
    *object = slot.object;
    weir__annotate_written(object, sizeof *object);
    object_track(pool, slot, false);
    if (pool->settings.observed)
        weir__screen.released(pool, slot);
    return true;
}

NOINLINE int weir_release_handle_slow_(weir_pool *pool, weir_handle handle) {
    struct weir_front_ *front = own_front(pool);
    void *object;
    if (front && weir_free_named_(pool, front, handle, &object))
        return weir_push_(front, object) ? 0 : weir_finish_push_(pool, NULL);
    if (!weir_begin_release_handle_slow_(pool, handle, &object))
        return pool->settings.layout.has_handles ? EALREADY : EINVAL;
    return weir_end_release_slow_(pool, NULL, object);
}

void *weir_resolve(const weir_pool *pool, weir_handle handle) {
    return weir_resolve_slow_(pool, handle);
}

void *weir_claim(weir_pool *pool, weir_handle handle) {
    return weir_claim_slow_(pool, handle);
}

int weir_release_handle(weir_pool *pool, weir_handle handle) {
    return weir_release_handle_slow_(pool, handle);
}

/* What a budget needs of the pools that it grows and shrinks itself: the steps of an acquire, one
 * at a time. Such a pool has WEIR_GROW_NEVER, and no capacity, hooks or waiters.
 *
 * A pool can be kept drained. Its free objects are then for the budget alone, and each release says
 * so to its caller. Only the budget may drain it, and only under its own lock.
 *
 * A function that calls the inline ones is NOINLINE: see runtime/thread.h. */
#ifndef WEIR_PART_H
#define WEIR_PART_H

#include "../pool/pool.h"

/* A free object from the thread's cache or the depot. NULL if there is none, or the pool is kept
 * drained. Never waits, grows or drains. Here and below, `front` is own_front(). */
static ALWAYS_INLINE void *pool_take_free(weir_pool *pool, struct weir_front_ *front) {
    void *object = NULL;
    return front && weir_take_(front, &object, false) ? object
                                                      : weir__pool_finish_take(pool, front, object);
}

/* The same, even if the pool is kept drained. NULL then means that no object is free, but for those
 * whose release is yet to say so. */
void *weir__pool_reclaim(weir_pool *pool);
/* Builds objects, which the caller holds. Returns how many: fewer if out of memory. */
size_t weir__pool_build(weir_pool *pool, void **objects, size_t most);

/* Puts an object that the caller holds on a list of the caller's own, and takes the newest off.
 * Meanwhile it counts as free, but no acquire can reach it. Lock-free. */
void weir__pool_set_aside(weir_pool *pool, struct slot_list *aside, void *object);
void *weir__pool_take_aside(weir_pool *pool, struct slot_list *aside);
/* The same two for many, whose memory they do not touch. The first takes up to `most` from the
 * depot, and returns how many. The second vacates their slots. */
size_t weir__pool_set_aside_free(weir_pool *pool, struct slot_list *aside, size_t most);
void weir__pool_discard_aside(weir_pool *pool, struct slot_list *aside, size_t n);

bool weir__pool_picks_stray(weir_pool *pool, const void *object);

/* Picks some of the releases of objects that lie above a page that was given back. */
static inline bool pool_should_drop(weir_pool *pool, const void *object) {
    return load_relaxed(&pool->slots.first_blank) != NO_INDEX &&
           weir__pool_picks_stray(pool, object);
}

/* How far the inline part of a release got. */
enum push { PUSH_DONE, PUSH_NOT_TRIED, PUSH_REFUSED };

static ALWAYS_INLINE enum push pool_push(struct weir_front_ *front, void *object) {
    if (!front || !weir_mark_free_(front, object, false))
        return PUSH_NOT_TRIED;
    return weir_push_(front, object) ? PUSH_DONE : PUSH_REFUSED;
}

/* Finishes the release, and says whether the pool is kept drained. Returns as weir_release(). */
int weir__pool_finish_push(weir_pool *pool, void *object, enum push push, bool *kept_drained);

/* In its place, after PUSH_REFUSED: undoes the push, and returns the object, which is fit only to
 * be set aside. NULL if a drain has taken it. */
void *weir__pool_take_back(weir_pool *pool);

/* Whether weir__pool_reclaim() is sure to find nothing. */
static inline bool pool_is_bare(const weir_pool *pool) {
    /* Relaxed: as in that function. The fence in weir__pool_keep_drained() orders the second. */
    return pool_is_kept_drained(pool) &&
           (load_relaxed(&pool->depot.mode) & MODE_PHASE) == MODE_DRAINED &&
           stack_is_empty(&pool->depot.loose);
}

/* Starts a drain, which weir__pool_reclaim() takes as far as it must; or lets the caches open again
 * once the pool is calm. */
void weir__pool_keep_drained(weir_pool *pool, bool keep);

/* Moves what the caches hold to the depot, and leaves them open if they were. */
void weir__pool_empty_caches(weir_pool *pool);

/* The settings that no weir_config has, for a pool that is yet to build anything. */
struct adjustment {
    struct footprint *footprint;
    struct address_wish wish;
    size_t most_shelved;
    may_be_read_function *may_be_read; /* with it, the objects' vacant chunks are unmapped */
};

static inline void pool_adjust(weir_pool *pool, struct adjustment adjustment) {
    pool->settings.footprint = adjustment.footprint;
    pool->settings.wish = adjustment.wish;
    pool->settings.most_shelved = adjustment.most_shelved;
    pool->slots.planes[OBJECTS].unmaps = adjustment.may_be_read;
    pool->slots.may_be_read = adjustment.may_be_read;
}

/* Whether a hit may take it for granted that the pool is compact, and has fronts. */
static inline bool pool_hits_by_first_word(const weir_pool *pool) {
    return pool->settings.batch && pool->settings.front.acquire_at == 0;
}

/* Whether a slot that has ever been used starts there. Lock-free. */
static inline bool pool_has_slot(const weir_pool *pool, const void *pointer) {
    struct slot slot;
    return slots_find(&pool->slots, pointer, &slot);
}

/* How many objects exist. Lock-free. */
size_t weir__pool_built(const weir_pool *pool);
/* The memory that the pool holds, bookkeeping included. */
size_t weir__pool_bytes(weir_pool *pool);

#endif

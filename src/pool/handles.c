/* Handles. A handle is a slot's index and a stamp, and the object's mark holds the handle itself:
 *
 *     free --acquire--> in use --weir_handle_of()--> a handle --weir_claim()--> in use
 *
 * A release overwrites the mark whichever it is, and so voids the handle. Stamps come from one
 * counter of the pool's, so only the handles that are made use them up, and a trim has nothing to
 * save. All of it is lock-free, and orders nothing: a handle or an object must reach another thread
 * by the caller's own means. */
#include "pool.h"
#include <errno.h>

/* From the lowest bit: two that say how wide the index is, the index, and the stamp. Small pools
 * reuse their slots soonest, and so get the most stamps: 2^52, 2^46, 2^40 or 2^34. */
enum { WIDTH_BITS = 2, NARROWEST_INDEX = 10, INDEX_STEP = 6 };

_Static_assert(NARROWEST_INDEX + 3 * INDEX_STEP == INDEX_BITS, "the widest must hold any index");

static unsigned index_bits(uint64_t width) {
    return NARROWEST_INDEX + INDEX_STEP * (unsigned)width;
}

static weir_handle make_handle(uint32_t index, uint64_t stamp) {
    uint64_t width = 0;
    while (index >> index_bits(width))
        width++;
    return (stamp << index_bits(width) | index) << WIDTH_BITS | width;
}

static uint32_t index_in(weir_handle handle) {
    uint32_t mask = (UINT32_C(1) << index_bits(handle % (1 << WIDTH_BITS))) - 1;
    return (uint32_t)(handle >> WIDTH_BITS) & mask;
}

static bool could_be_handle(const weir_pool *pool, weir_handle handle) {
    return handle != MARK_FREE && handle != pool->settings.layout.used_mark;
}

/* A cache draws many at once, so that threads do not share the counter's line. */
static ALWAYS_INLINE uint64_t next_stamp(weir_pool *pool) {
    weir_cache *cache = find_thread_cache(pool);
    if (!cache)
        return add_relaxed(&pool->stamps, 1);
    if (!cache->stamps_left) {
        cache->stamp = add_relaxed(&pool->stamps, WEIR_STAMPS_AT_ONCE);
        cache->stamps_left = WEIR_STAMPS_AT_ONCE;
    }
    cache->stamps_left--;
    return cache->stamp++;
}

NOINLINE weir_handle weir_handle_of(weir_pool *pool, const void *object) {
    struct slot slot;
    if (!pool->settings.layout.has_handles || !slots_find(&pool->slots, object, &slot)) {
        errno = EINVAL;
        return 0;
    }
    /* The object may be released and trimmed after we have looked, and even a CAS that fails needs
     * a page that it can write to. */
    slots_keep_writable(&pool->slots);
    _Atomic uint64_t *mark = slots_mark(&pool->slots, slot);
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
    uint32_t index = index_in(handle);
    struct extent *extent = slots_extent(&pool->slots, index);
    if (!pool->settings.layout.has_handles || !could_be_handle(pool, handle) || !extent ||
        index - extent->first >= extent_used(extent))
        return false;
    size_t offset = (index - extent->first) * pool->settings.layout.stride;
    *slot = (struct slot){index, extent->base + offset};
    return load_relaxed(slots_mark(&pool->slots, *slot)) == handle;
}

void *weir_resolve(const weir_pool *pool, weir_handle handle) {
    struct slot slot;
    return find_named(pool, handle, &slot) ? slot.object : NULL;
}

/* A mark that holds a handle lies on a page that stays writable. */
void *weir_claim(weir_pool *pool, weir_handle handle) {
    struct slot slot;
    if (!find_named(pool, handle, &slot))
        return NULL;
    for (uint64_t seen = handle; seen == handle;)
        if (cas_relaxed(slots_mark(&pool->slots, slot), &seen, pool->settings.layout.used_mark))
            return slot.object;
    return NULL;
}

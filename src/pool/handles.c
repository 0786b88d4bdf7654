/* Handles: a slot's index and generation. All of it is lock-free, and orders nothing: a handle or
 * an object must reach another thread by the caller's own means. */
#include "pool.h"
#include <errno.h>

/* Turns a generation into what a handle holds, or back. It keeps the lowest bit, and differs from
 * pool to pool, so that one pool's handles mean nothing to another. */
static uint32_t disguise(const weir_pool *pool, uint32_t generation) {
    return generation ^ ((uint32_t)(pool->settings.secret >> 16) & ~UINT32_C(1));
}

weir_handle weir_handle_of(weir_pool *pool, const void *object) {
    struct slot slot;
    if (!pool->settings.layout.has_handles || !slots_find(&pool->slots, object, &slot)) {
        errno = EINVAL;
        return 0;
    }
    uint32_t generation = load_relaxed(slots_generation(&pool->slots, slot));
    if (generation % 2 == 0) {
        errno = EALREADY;
        return 0;
    }
    return (weir_handle)disguise(pool, generation) << 32 | slot.index;
}

static uint32_t handle_generation(const weir_pool *pool, weir_handle handle) {
    return disguise(pool, (uint32_t)(handle >> 32));
}

/* Returns the extent of the object that a handle names, or NULL if the handle is void. */
static ALWAYS_INLINE struct extent *find_named(const weir_pool *pool, weir_handle handle,
                                               struct slot *slot) {
    uint32_t index = (uint32_t)handle, wanted = handle_generation(pool, handle);
    struct extent *extent = slots_extent(&pool->slots, index);
    if (!pool->settings.layout.has_handles || wanted % 2 == 0 || !extent ||
        index - extent->first >= extent_used(extent))
        return NULL;
    size_t offset = (index - extent->first) * pool->settings.layout.stride;
    *slot = (struct slot){index, extent->base + offset};
    return load_relaxed(slots_generation(&pool->slots, *slot)) == wanted ? extent : NULL;
}

void *weir_resolve(const weir_pool *pool, weir_handle handle) {
    struct slot slot;
    return find_named(pool, handle, &slot) ? slot.object : NULL;
}

void *weir_claim(weir_pool *pool, weir_handle handle) {
    struct slot slot;
    struct extent *extent = find_named(pool, handle, &slot);
    if (!extent)
        return NULL;
    /* If another claim wins, a trim may follow; and even a CAS that fails needs to write. */
    size_t offset = (size_t)((char *)slot.object - extent->base) + pool->settings.layout.trailer;
    struct claims *claims = weir__extent_begin_claim(extent, offset);
    _Atomic uint32_t *generation = slots_generation(&pool->slots, slot);
    uint32_t wanted = handle_generation(pool, handle), seen = load_relaxed(generation);
    while (seen == wanted && !cas_relaxed(generation, &seen, seen + 2))
        continue;
    weir__extent_end_claim(claims);
    return seen == wanted ? slot.object : NULL;
}

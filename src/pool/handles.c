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

/* False if no handle of this pool ever had that value. */
static bool handle_slot(const weir_pool *pool, weir_handle handle, struct slot *slot) {
    if (!pool->settings.layout.has_handles || handle_generation(pool, handle) % 2 == 0 ||
        !slots_has(&pool->slots, (uint32_t)handle))
        return false;
    *slot = slots_at(&pool->slots, (uint32_t)handle);
    return true;
}

void *weir_resolve(const weir_pool *pool, weir_handle handle) {
    struct slot slot;
    bool live =
        handle_slot(pool, handle, &slot) &&
        load_relaxed(slots_generation(&pool->slots, slot)) == handle_generation(pool, handle);
    return live ? slot.object : NULL;
}

void *weir_claim(weir_pool *pool, weir_handle handle) {
    struct slot slot = {(uint32_t)handle, weir_resolve(pool, handle)};
    if (!slot.object)
        return NULL;
    /* If another claim wins, a trim may follow; and even a CAS that fails needs to write. */
    struct extent *extent = slots_extent(&pool->slots, slot.index);
    size_t offset = (size_t)((char *)slot.object - extent->base) + pool->settings.layout.trailer;
    weir__extent_begin_claim(extent, offset);
    _Atomic uint32_t *generation = slots_generation(&pool->slots, slot);
    uint32_t wanted = handle_generation(pool, handle), seen = load_relaxed(generation);
    while (seen == wanted && !cas_relaxed(generation, &seen, seen + 2))
        continue;
    weir__extent_end_claim(extent, offset);
    return seen == wanted ? slot.object : NULL;
}

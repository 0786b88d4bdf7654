/* The objects in use, found by their generations: walks and handles. All of it is lock-free, and
 * orders nothing: a handle or an object must reach another thread by the caller's own means. */
#include "state.h"
#include <errno.h>

/* Parts take blocks of slots in turn, so they stay disjoint if the pool grows between their starts.
 */
enum { WALK_BLOCK = 64 };

struct __attribute__((may_alias)) walk {
    weir_pool *pool;       /* NULL once it has ended */
    char *object;          /* of slot `index` */
    uint32_t index, limit; /* the run in hand: slots of one block and one extent */
    uint32_t skip;         /* slots from the end of one of this part's blocks to its next */
};

_Static_assert(sizeof(struct walk) <= sizeof(weir_iter), "a walk must fit");

static struct walk *walk_of(weir_iter *iter) {
    return (struct walk *)(void *)iter->private_;
}

static uint32_t block_start(size_t block) {
    return (uint32_t)min_size(block, NO_INDEX / WALK_BLOCK + 1) * WALK_BLOCK;
}

weir_iter weir_iterate(weir_pool *pool, size_t part, size_t parts) {
    weir_iter iter = {{0}};
    if (part < parts && pool->settings.layout.checked) {
        struct walk *walk = walk_of(&iter);
        walk->pool = pool;
        walk->index = walk->limit = block_start(part);
        walk->skip = block_start(parts - 1);
    } else {
        errno = EINVAL;
    }
    return iter;
}

static bool find_next_run(struct walk *walk) {
    const struct slots *slots = &walk->pool->slots;
    if (walk->object && walk->index % WALK_BLOCK == 0)
        walk->index += walk->skip;
    if (!slots_has(slots, walk->index))
        return false;
    const struct extent *extent = slots_extent(slots, walk->index);
    walk->object = slots_at(slots, walk->index).object;
    walk->limit = (uint32_t)min_size(round_up(walk->index + 1, WALK_BLOCK),
                                     extent->first + extent_used(extent));
    return true;
}

void *weir_next(weir_iter *iter) {
    struct walk *walk = walk_of(iter);
    while (walk->pool && (walk->index < walk->limit || find_next_run(walk))) {
        struct slot slot = {walk->index++, walk->object};
        walk->object += walk->pool->settings.layout.stride;
        if (load_relaxed(slots_generation(&walk->pool->slots, slot)) % 2)
            return slot.object;
    }
    walk->pool = NULL;
    return NULL;
}

weir_handle weir_handle_of(weir_pool *pool, const void *object) {
    struct slot slot;
    if (!pool->settings.layout.checked || !slots_find(&pool->slots, object, &slot)) {
        errno = EINVAL;
        return 0;
    }
    uint32_t generation = load_relaxed(slots_generation(&pool->slots, slot));
    if (generation % 2 == 0) {
        errno = EALREADY;
        return 0;
    }
    return (weir_handle)generation << 32 | slot.index;
}

static uint32_t handle_generation(weir_handle handle) {
    return (uint32_t)(handle >> 32);
}

/* False if no handle of this pool ever had that value. */
static bool handle_slot(const weir_pool *pool, weir_handle handle, struct slot *slot) {
    if (!pool->settings.layout.checked || handle_generation(handle) % 2 == 0 ||
        !slots_has(&pool->slots, (uint32_t)handle))
        return false;
    *slot = slots_at(&pool->slots, (uint32_t)handle);
    return true;
}

void *weir_resolve(const weir_pool *pool, weir_handle handle) {
    struct slot slot;
    bool live = handle_slot(pool, handle, &slot) &&
                load_relaxed(slots_generation(&pool->slots, slot)) == handle_generation(handle);
    return live ? slot.object : NULL;
}

void *weir_claim(weir_pool *pool, weir_handle handle) {
    struct slot slot;
    if (!handle_slot(pool, handle, &slot))
        return NULL;
    _Atomic uint32_t *generation = slots_generation(&pool->slots, slot);
    /* Load first: even a CAS that fails would bring a trimmed page back. */
    for (uint32_t seen = load_relaxed(generation); seen == handle_generation(handle);)
        if (cas_relaxed(generation, &seen, seen + 2))
            return slot.object;
    return NULL;
}

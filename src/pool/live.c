/* The objects in use, found by their generations: walks and handles. All of it is lock-free, and
 * orders nothing: a handle or an object must reach another thread by the caller's own means. */
#include "pool.h"
#include <errno.h>

/* Slots are dealt out to the parts in rounds, a block to each. That depends on nothing but the
 * slot's index, so parts stay disjoint if the pool grows between their starts. Blocks start short
 * and each round starts with another part, so parts are even for few objects, or regular ones. */
enum { LONGEST_BLOCK = 8, ROUNDS_PER_LENGTH = 4 };

struct __attribute__((may_alias)) walk {
    weir_pool *pool;       /* NULL once it has ended */
    char *object;          /* of slot `index` */
    uint32_t index, limit; /* the run in hand: slots of one block, one group and one extent */
    uint32_t block_end, part, parts;
    uint32_t round, round_start; /* the next */
};

_Static_assert(sizeof(struct walk) <= sizeof(weir_iter), "a walk must fit");

static struct walk *walk_of(weir_iter *iter) {
    return (struct walk *)(void *)iter->private_;
}

weir_iter weir_iterate(weir_pool *pool, size_t part, size_t parts) {
    weir_iter iter = {{0}};
    struct walk *walk = walk_of(&iter);
    if (part >= parts || !pool->settings.layout.walkable) {
        errno = EINVAL;
    } else if (part < NO_INDEX) { /* any further parts are empty */
        walk->pool = pool;
        walk->part = (uint32_t)part;
        walk->parts = (uint32_t)min_size(parts, NO_INDEX);
        walk->block_end = parts == 1 ? NO_INDEX : 0;
    }
    return iter;
}

static void start_next_block(struct walk *walk) {
    uint32_t length = (uint32_t)min_size(1 + walk->round / ROUNDS_PER_LENGTH, LONGEST_BLOCK);
    uint32_t turn = (walk->part + (uint32_t)(mix_bits(walk->round++) >> 40)) % walk->parts;
    walk->index = walk->round_start + turn * length;
    walk->block_end = walk->index + length;
    walk->round_start += walk->parts * length;
}

static bool find_next_run(struct walk *walk) {
    const struct slots *slots = &walk->pool->slots;
    for (;; walk->index = walk->limit) {
        if (walk->index == walk->block_end)
            start_next_block(walk);
        if (!slots_has(slots, walk->index))
            return false;
        const struct extent *extent = slots_extent(slots, walk->index);
        size_t limit = min_size(walk->block_end, extent->first + extent_used(extent));
        walk->limit = (uint32_t)min_size(limit, round_up(walk->index + 1, GROUP_SLOTS));
        /* Passing over what was trimmed also leaves its pages alone. */
        if (load_relaxed(&slots_group(slots, walk->index)->vacant) != UINT32_MAX)
            break;
    }
    walk->object = slots_at(slots, walk->index).object;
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

/* Turns a generation into what a handle holds, or back. It keeps the lowest bit, and differs from
 * pool to pool, so that one pool's handles mean nothing to another. */
static uint32_t disguise(const weir_pool *pool, uint32_t generation) {
    return generation ^ ((uint32_t)(pool->settings.secret >> 16) & ~UINT32_C(1));
}

weir_handle weir_handle_of(weir_pool *pool, const void *object) {
    struct slot slot;
    if (!pool->settings.layout.walkable || !slots_find(&pool->slots, object, &slot)) {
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
    if (!pool->settings.layout.walkable || handle_generation(pool, handle) % 2 == 0 ||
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

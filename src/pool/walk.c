/* Walks over the objects in use, which are found by their generations or, with WEIR_TRACK_LIVE, by
 * their bits. All of it is lock-free, and orders nothing. */
#include "../os/annotate.h"
#include "pool.h"
#include <errno.h>

/* Slots are dealt out to the parts in rounds, a block to each. That depends on nothing but the
 * slot's index, so parts stay disjoint if the pool grows between their starts. Blocks start short
 * and each round starts with another part, so parts are even for few objects, or regular ones.
 * They grow long, so that a part's processor does not prefetch the objects of the others. */
enum { ROUNDS_PER_LENGTH = 4, LONGEST_BLOCK = 256 };

struct MAY_ALIAS walk {
    weir_pool *pool; /* NULL once it has ended */
    uint32_t index, block_end;
    uint32_t part, parts;
    uint32_t round, round_start; /* the next */
};

_Static_assert(sizeof(struct walk) <= sizeof(weir_iter), "a walk must fit");

static struct walk *walk_of(weir_iter *iter) {
    return (struct walk *)(void *)iter->private_;
}

static bool is_tracked(const weir_pool *pool) {
    return pool->settings.config.flags & WEIR_TRACK_LIVE;
}

weir_iter weir_iterate(weir_pool *pool, size_t part, size_t parts) {
    weir_iter iter = {{0}};
    struct walk *walk = walk_of(&iter);
    if (part >= parts || !(pool->settings.layout.has_handles || is_tracked(pool))) {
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

/* Returns the object of the slot that the walk has got to, and how far the run goes on from there.
 * NULL at the end. */
static char *find_run(struct walk *walk, uint32_t *limit) {
    const struct slots *slots = &walk->pool->slots;
    if (walk->index == walk->block_end)
        start_next_block(walk);
    const struct extent *extent = slots_extent(slots, walk->index);
    uint32_t end = extent ? extent->first + extent_used(extent) : 0;
    if (walk->index >= end)
        return NULL;
    *limit = (uint32_t)min_size(walk->block_end, end);
    return extent->base + (walk->index - extent->first) * slots->settings->layout.stride;
}

/* These two go through a run until `out` is full, and return how many they stored. */

static ALWAYS_INLINE size_t scan_bits(struct walk *walk, char *first, uint32_t limit, void **out,
                                      size_t n) {
    const struct slots *slots = &walk->pool->slots;
    size_t stride = slots->settings->layout.stride, count = 0;
    uint32_t start = walk->index;
    for (uint32_t index = start, span; index < limit; index += span) {
        span = (uint32_t)min_size(limit - index, 64 - index % 64);
        uint64_t all = UINT64_MAX >> (64 - span) % 64;
        uint64_t bits = load_relaxed(slots_live_word(slots, index)) >> index % 64 & all;
        char *object = first + (index - start) * stride;
        if (bits == all) {
            uint32_t taken = (uint32_t)min_size(span, n - count);
            for (uint32_t i = 0; i < taken; i++)
                out[count++] = object + i * stride;
            if (count < n)
                continue;
            walk->index = index + taken;
            return n;
        }
        for (; bits; bits &= bits - 1) {
            uint32_t i = lowest_bit(bits);
            out[count++] = object + i * stride;
            if (count == n) {
                walk->index = index + i + 1;
                return n;
            }
        }
    }
    walk->index = limit;
    return count;
}

static ALWAYS_INLINE size_t scan_generations(struct walk *walk, char *object, uint32_t limit,
                                             void **out, size_t n) {
    const struct slots *slots = &walk->pool->slots;
    size_t stride = slots->settings->layout.stride, count = 0;
    uint32_t index = walk->index;
    while (index < limit && count < n) {
        /* Passing over what was trimmed also leaves its pages alone. */
        if (index % GROUP_SLOTS == 0 && limit - index >= GROUP_SLOTS &&
            load_relaxed(&slots_group(slots, index)->vacant) == UINT32_MAX) {
            index += GROUP_SLOTS;
            object += GROUP_SLOTS * stride;
            continue;
        }
        if (load_relaxed(slots_generation(slots, (struct slot){index++, object})) % 2)
            out[count++] = object;
        object += stride;
    }
    walk->index = index;
    return count;
}

static ALWAYS_INLINE size_t walk_on(struct walk *walk, void **out, size_t n) {
    size_t count = 0;
    while (count < n && walk->pool) {
        uint32_t limit;
        char *first = find_run(walk, &limit);
        if (!first)
            walk->pool = NULL;
        else if (is_tracked(walk->pool))
            count += scan_bits(walk, first, limit, out + count, n - count);
        else
            count += scan_generations(walk, first, limit, out + count, n - count);
    }
    return count;
}

size_t weir_next_many(weir_iter *iter, void **out, size_t n) {
    size_t count = walk_on(walk_of(iter), out, n);
    weir__annotate_written(out, count * sizeof *out);
    return count;
}

void *weir_next(weir_iter *iter) {
    void *object = NULL;
    walk_on(walk_of(iter), &object, 1);
    return object;
}

/* Indices, and walks over the objects in use. A walk finds them by their marks or, with
 * WEIR_TRACK_LIVE, by their bits. All of it is lock-free, and orders nothing. */
#include "../pool/object.h"
#include <errno.h>

/* Slots are dealt out to the parts in rounds, a block to each. That depends on nothing but the
 * slot's index, so parts stay disjoint if the pool grows between their starts. Blocks start short
 * and each round starts with another part, so parts are even for few objects, or regular ones.
 * They grow long, so that a part's processor does not prefetch the objects of the others. */
enum { ROUNDS_PER_LENGTH = 4, LONGEST_BLOCK = 256 };

/* A run is a stretch of one block that lies in one extent. */
struct MAY_ALIAS walk {
    weir_pool *pool; /* NULL once it has ended */
    char *object;    /* that of `index`, within a run */
    uint32_t index, run_end, block_end;
    uint32_t part, parts;
    uint32_t round; /* the next */
    uint32_t ahead; /* for weir_next(): a bit for slots from `index` on that were seen in use */
};

_Static_assert(sizeof(struct walk) <= sizeof(weir_iter), "a walk must fit");

static struct walk *walk_of(weir_iter *iter) {
    return (struct walk *)(void *)iter->private_;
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
    uint32_t round = walk->round++;
    uint32_t length = (uint32_t)min_size(1 + round / ROUNDS_PER_LENGTH, LONGEST_BLOCK);
    /* What one part has had: this length in each round, less what the early ones fell short. */
    uint32_t dealt = round * length - ROUNDS_PER_LENGTH * length * (length - 1) / 2;
    uint32_t turn = (walk->part + (uint32_t)(mix_bits(round) >> 40)) % walk->parts;
    walk->index = walk->parts * dealt + turn * length;
    walk->block_end = walk->index + length;
}

static bool is_all_vacant(const struct slots *slots, uint32_t index) {
    return load_relaxed(&slots_group(slots, index)->vacant) == UINT32_MAX;
}

/* Starts a run where the last one ended, or ends the walk. */
static NOINLINE bool start_run(struct walk *walk) {
    for (; walk->pool; walk->index = walk->run_end) {
        const struct slots *slots = &walk->pool->slots;
        if (walk->index == walk->block_end)
            start_next_block(walk);
        uint32_t index = walk->index;
        const struct extent *extent = slots_extent(slots, index);
        uint32_t end = extent ? extent->first + extent_used(extent) : 0;
        if (index >= end)
            break;
        walk->object = extent->base + (index - extent->first) * slots->settings->layout.stride;
        walk->run_end = (uint32_t)min_size(walk->block_end, end);
        if (is_tracked(walk->pool))
            return true;
        /* Passing over what was trimmed also leaves its pages alone. */
        uint32_t most = (uint32_t)min_size(walk->run_end, index + LONGEST_BLOCK);
        bool vacant = is_all_vacant(slots, index);
        do
            index = (index / GROUP_SLOTS + 1) * GROUP_SLOTS;
        while (index < most && is_all_vacant(slots, index) == vacant);
        walk->run_end = (uint32_t)min_size(walk->run_end, index);
        if (!vacant)
            return true;
    }
    *walk = (struct walk){0};
    return false;
}

static ALWAYS_INLINE void move_to(struct walk *walk, uint32_t index, size_t stride) {
    walk->object += (index - walk->index) * stride;
    walk->index = index;
}

/* These two go through a run until `out` is full, and return how many they stored. */

static ALWAYS_INLINE size_t scan_bits(struct walk *walk, void **out, size_t n) {
    const struct slots *slots = &walk->pool->slots;
    size_t stride = slots->settings->layout.stride, count = 0;
    uint32_t start = walk->index, end = walk->run_end;
    char *first = walk->object;
    for (uint32_t index = start, span; index < end; index += span) {
        span = (uint32_t)min_size(end - index, 64 - index % 64);
        uint64_t all = UINT64_MAX >> (64 - span) % 64;
        uint64_t bits = load_relaxed(slots_live_word(slots, index)) >> index % 64 & all;
        char *object = first + (index - start) * stride;
        if (n > 1 && bits == all) {
            uint32_t taken = (uint32_t)min_size(span, n - count);
            for (uint32_t i = 0; i < taken; i++)
                out[count++] = object + i * stride;
            if (count < n)
                continue;
            move_to(walk, index + taken, stride);
            return n;
        }
        for (; bits; bits &= bits - 1) {
            uint32_t i = lowest_bit(bits);
            out[count++] = object + i * stride;
            if (count == n) {
                move_to(walk, index + i + 1, stride);
                return n;
            }
        }
    }
    walk->index = end;
    return count;
}

/* It never branches on a mark, since a processor cannot guess which objects have died. */
static ALWAYS_INLINE size_t scan_marks(struct walk *walk, void **out, size_t n) {
    const struct slots *slots = &walk->pool->slots;
    const struct layout *layout = &walk->pool->settings.layout;
    size_t stride = layout->stride, mark_at = layout->mark_at, count = 0;
    struct slot slot = {walk->index, walk->object};
    uint32_t end = walk->run_end;
    do {
        /* As slots_mark(), which would read the settings again for every slot. */
        _Atomic uint64_t *mark = likely(mark_at) ? mark_in_slot(slot.object, mark_at)
                                                 : table_at(&slots->marks, slot.index);
        out[count] = slot.object;
        count += load_relaxed(mark) != MARK_FREE;
        slot = (struct slot){slot.index + 1, (char *)slot.object + stride};
    } while (slot.index < end && count < n);
    walk->index = slot.index;
    walk->object = slot.object;
    return count;
}

static ALWAYS_INLINE size_t walk_on(struct walk *walk, void **out, size_t n) {
    size_t count = 0;
    while (count < n && (walk->index < walk->run_end || start_run(walk)))
        count += is_tracked(walk->pool) ? scan_bits(walk, out + count, n - count)
                                        : scan_marks(walk, out + count, n - count);
    return count;
}

size_t weir_next_many(weir_iter *iter, void **out, size_t n) {
    walk_of(iter)->ahead = 0;
    size_t count = walk_on(walk_of(iter), out, n);
    weir__annotate_written(out, count * sizeof *out);
    return count;
}

/* Fills `ahead`, with no branch on a mark. False at the end of the walk. */
static bool look_ahead(struct walk *walk) {
    const struct layout *layout = &walk->pool->settings.layout;
    size_t stride = layout->stride, mark_at = layout->mark_at;
    while (walk->index < walk->run_end || start_run(walk)) {
        uint32_t span = (uint32_t)min_size(walk->run_end - walk->index, 32), ahead = 0;
        const char *object = walk->object;
        for (uint32_t i = 0; i < span; i++, object += stride)
            ahead |= (uint32_t)(load_relaxed(mark_in_slot(object, mark_at)) != MARK_FREE) << i;
        if ((walk->ahead = ahead))
            return true;
        move_to(walk, walk->index + span, stride);
    }
    return false;
}

/* NULL if the first object in `ahead` has been released since it was seen. */
static ALWAYS_INLINE void *step_ahead(struct walk *walk) {
    const struct layout *layout = &walk->pool->settings.layout;
    uint32_t skipped = lowest_bit(walk->ahead);
    char *object = walk->object + skipped * layout->stride;
    walk->ahead = walk->ahead >> skipped >> 1;
    walk->index += skipped + 1;
    walk->object = object + layout->stride;
    return load_relaxed(mark_in_slot(object, layout->mark_at)) != MARK_FREE ? object : NULL;
}

static NOINLINE void *walk_to_next(struct walk *walk) {
    void *object = NULL;
    if (!walk->pool)
        return NULL;
    /* Looking ahead misses objects that are acquired meanwhile. Which ones depends on the layout
     * and the extents, and with a seed it must not. */
    const struct settings *settings = &walk->pool->settings;
    if (is_tracked(walk->pool) || !settings->layout.mark_at || settings->config.handle_seed)
        return walk_on(walk, &object, 1) ? object : NULL;
    while (!object && (walk->ahead || look_ahead(walk)))
        object = step_ahead(walk);
    return object;
}

/* The usual step comes first, so that it saves no registers. */
void *weir_next(weir_iter *iter) {
    struct walk *walk = walk_of(iter);
    void *object = likely(walk->ahead) ? step_ahead(walk) : NULL;
    return likely(object) ? object : walk_to_next(walk);
}

bool weir_is_live_slow_(const weir_pool *pool, const void *object) {
    struct slot slot;
    if (!slots_find(&pool->slots, object, &slot))
        return false;
    if (!is_tracked(pool))
        return is_in_use(pool, slot);
    return has_live_bit(pool, slot) &&
           (!pool->settings.layout.has_handles || is_in_use(pool, slot));
}

void weir_set_live_(weir_pool *pool, void *object, bool live) {
    const struct layout *layout = &pool->settings.layout;
    struct slot slot = slot_of(pool, object);
    object_track(pool, slot, live);
    if (layout->marks != MARKS_NONE && !layout->compact)
        store_relaxed(slots_mark(&pool->slots, slot), live ? layout->used_mark : MARK_FREE);
}

void weir_hide_answers_(weir_waiter *waiter) {
    waiter_of(waiter)->hides_object = true;
}

uint32_t weir_index_of(const weir_pool *pool, const void *object) {
    struct slot slot;
    bool built =
        slots_find(&pool->slots, object, &slot) && !slots_is_vacant(&pool->slots, slot.index);
    return built ? slot.index : WEIR_NO_INDEX;
}

void *weir_object_at(const weir_pool *pool, uint32_t index) {
    bool built = slots_has(&pool->slots, index) && !slots_is_vacant(&pool->slots, index);
    return built ? slots_at(&pool->slots, index).object : NULL;
}

bool weir_owns(const weir_pool *pool, const void *pointer) {
    return weir_index_of(pool, pointer) != WEIR_NO_INDEX;
}

/* The miss: the owner's side of the gate, refill and spill, and then the drain's side. */
#include "cache.h"

#include "../base/tuning.h"
#include "../os/os.h"

enum { SCRATCH = -1 }; /* where a parked cache's `top` stays: a drain may be reading the rest */

static void **cache_array(const weir_cache *cache) {
    return load_relaxed(&cache->block) + 1;
}

static ptrdiff_t position_of(const weir_cache *cache, uintptr_t top) {
    return (ptrdiff_t)(top - (uintptr_t)cache_array(cache)) / (ptrdiff_t)sizeof(void *);
}

static ptrdiff_t top_position(const weir_cache *cache) {
    return position_of(cache, load_relaxed(as_atomic_address(&cache_front(cache)->top)));
}

static void set_top(weir_cache *cache, ptrdiff_t position) {
    store_relaxed(as_atomic_address(&cache_front(cache)->top),
                  (uintptr_t)(cache_array(cache) + position));
}

static void set_gate(struct weir_front_ *front, uintptr_t floor, uintptr_t ceiling) {
    store_relaxed(as_atomic_address(&front->floor), floor);
    store_relaxed(as_atomic_address(&front->ceiling), ceiling);
}

static void shut_gate(struct weir_front_ *front) {
    set_gate(front, UINTPTR_MAX, 0);
}

static void set_cache_state(weir_cache *cache, int32_t state) {
    /* Release: pairs with the acquire in await_owner(). A drain reads the array next. */
    store_release(&cache->state, state);
}

static void park(weir_cache *cache) {
    shut_gate(cache_front(cache));
    set_top(cache, SCRATCH);
    set_cache_state(cache, CACHE_PARKED);
}

void weir__front_clear(struct weir_front_ *front) {
    shut_gate(front);
    store_relaxed(as_atomic_address(&front->limit), 0);
    front->shape = 0;
}

static void **new_array(const weir_cache *cache, uint32_t allocated) {
    void **block = weir__memory_take(cache->depot->slots->memory, (allocated + 2) * sizeof *block);
    return block ? block + 1 : NULL;
}

static void free_array(const weir_cache *cache, void **array, uint32_t allocated) {
    weir__memory_give(cache->depot->slots->memory, array - 1, (allocated + 2) * sizeof *array);
}

bool weir__cache_init(weir_cache *cache, struct weir_front_ *front, uint32_t allocated) {
    const struct settings *settings = cache->depot->slots->settings;
    void **array = new_array(cache, allocated);
    if (!array)
        return false;
    store_relaxed(&cache->block, array - 1);
    store_relaxed(&cache->front, front);
    cache->allocated = allocated;
    /* A seeded pool must place its objects as it does for a thread that got no cache. */
    cache->refill_size = settings->config.handle_seed ? 0 : FIRST_REFILL;
    cache->has_missed = false;
    front->inverse = settings->front.inverse;
    front->free_mark = settings->front.free_mark;
    front->shape = settings->front.shape;
    front->acquire_at = settings->front.acquire_at;
    park(cache);
    return true;
}

void weir__cache_finish(weir_cache *cache) {
    weir__front_clear(cache_front(cache));
    free_array(cache, cache_array(cache), cache->allocated);
}

size_t weir__cache_count(const weir_cache *cache) {
    int32_t state = load_relaxed(&cache->state);
    ptrdiff_t count = state >= 0 || state == CACHE_PARKED ? 0 : top_position(cache);
    return count < 0 ? 0 : (size_t)count;
}

/* The owner's view, from enter() to leave(). */
struct miss {
    size_t count, size;
    bool no_hits, fenced;
    bool move_stands; /* a drain took the cache as the refused move had left it */
};

/* Undoes a move of `top` by `moved`, unless it stands. True if the owner is now BUSY; if caches may
 * not be used, it is PARKED instead. */
static ALWAYS_INLINE bool enter(weir_cache *cache, ptrdiff_t moved, struct miss *miss) {
    struct depot *depot = cache->depot;
    *miss = (struct miss){0};
    if (load_relaxed(&cache->state) == CACHE_PARKED && load_relaxed(&depot->mode) & MODE_PHASE) {
        set_top(cache, SCRATCH);
        return false;
    }
    ptrdiff_t top = top_position(cache);
    int32_t state = swap_relaxed(&cache->state, CACHE_BUSY);
    /* Pairs with the first fence in begin_drain(): either it sees BUSY, or we see its mode. */
    fence_after_swap();
    /* Acquire: pairs with the release in weir__ledger_publish(). A drain has read the array. */
    uint64_t mode = load_acquire(&depot->mode);
    /* A drain records the `top` that it saw. If that is ours after the move, it has taken what we
     * pushed, or left us what we popped. */
    miss->move_stands = moved && state >= 0 && state == top;
    if (state == CACHE_OPEN || state == CACHE_FENCED)
        miss->count = (size_t)(top - moved);
    /* After a shortage, caches that took many at once would soon force another drain. */
    if (state >= 0 || mode & MODE_PHASE)
        cache->refill_size = 1;
    if (!(mode & MODE_PHASE)) {
        miss->no_hits = mode & (MODE_RETIRING | MODE_SURPLUS);
        miss->fenced = mode & MODE_NO_HEAVY_FENCE;
        miss->size = min_size(load_relaxed(cache->size), cache->allocated);
        return true;
    }
    cache->must_serve |=
        weir__depot_put_loose(depot, weir__depot_list_of(depot, cache_array(cache), miss->count));
    cache_draw(cache, -miss->count);
    park(cache);
    return false;
}

static ALWAYS_INLINE void leave(weir_cache *cache, const struct miss *miss) {
    void **array = cache_array(cache);
    set_top(cache, (ptrdiff_t)miss->count);
    if (miss->no_hits)
        shut_gate(cache_front(cache));
    else if (miss->fenced) /* its size may have shrunk, and no pop may pass the first look */
        set_gate(cache_front(cache), (uintptr_t)(array + max_size(miss->size, miss->count)),
                 (uintptr_t)array);
    else
        set_gate(cache_front(cache), (uintptr_t)array, (uintptr_t)(array + miss->size));
    set_cache_state(cache, miss->no_hits || miss->fenced ? CACHE_FENCED : CACHE_OPEN);
}

/* Fills an empty cache up to half way. Searching every shelf costs most, and so comes last. */
static size_t refill(weir_cache *cache, size_t size) {
    struct depot *depot = cache->depot;
    void **array = cache_array(cache);
    size_t half = (size + 1) / 2, batch = depot->batch;
    size_t count = weir__depot_get_sorted(depot, &cache->shelves, array, half, false);
    while (count + batch <= half &&
           weir__depot_unshelve(depot, &cache->shelves, array + count, false))
        count += batch;
    if (!count) {
        count = weir__depot_get_loose(depot, array, min_size(cache->refill_size, half));
        cache->refill_size = (uint32_t)min_size(2 * cache->refill_size, LARGEST_REFILL);
    }
    if (!count)
        count = weir__depot_get_sorted(depot, &cache->shelves, array, half, true);
    if (!count && batch <= size && weir__depot_unshelve(depot, &cache->shelves, array, true))
        count = batch;
    cache_draw(cache, count);
    return count;
}

/* Empties a full cache down to half way, and returns how many are left. */
static size_t spill(weir_cache *cache, size_t count, size_t size) {
    struct depot *depot = cache->depot;
    void **array = cache_array(cache);
    /* Giving up the newest saves moving the rest. But a trim must find costly objects in order. */
    bool oldest = depot->slots->settings->supplied || depot->slots->settings->config.destruct;
    size_t given = 0, half = size / 2;
    for (size_t n; count - given > half; given += n) {
        n = count - given >= depot->batch ? depot->batch : count - given - half;
        void **objects = oldest ? array + given : array + count - given - n;
        if (n < depot->batch || !weir__depot_shelve(depot, &cache->shelves, objects))
            weir__depot_put_singly(depot, &cache->shelves, objects, n);
    }
    if (oldest)
        memmove(array, array + given, (count - given) * sizeof *array);
    cache_draw(cache, -given);
    return count - given;
}

static ALWAYS_INLINE void copy_pointers(void **to, void *const *from, size_t n) {
    if (n == 1)
        *to = *from;
    else
        memcpy(to, from, n * sizeof *to);
}

static ALWAYS_INLINE void store_objects(weir_cache *cache, struct miss *miss, void *const *objects,
                                        size_t n) {
    for (size_t run; n; objects += run, n -= run, miss->count += run) {
        if (miss->count >= miss->size)
            miss->count = spill(cache, miss->count, miss->size);
        run = min_size(n, miss->size - miss->count);
        copy_pointers(cache_array(cache) + miss->count, objects, run);
    }
}

size_t weir__cache_take(weir_cache *cache, size_t moved, void **out, size_t least, size_t most) {
    struct miss miss;
    void **array = cache_array(cache);
    ptrdiff_t top = top_position(cache);
    bool open = enter(cache, -(ptrdiff_t)moved, &miss);
    size_t taken = miss.move_stands ? moved : 0;
    if (taken)
        copy_pointers(out, array + top, taken);
    if (!open)
        return taken;
    for (size_t run; taken < most && (miss.count || (miss.count = refill(cache, miss.size)));
         taken += run) {
        run = min_size(miss.count, most - taken);
        miss.count -= run;
        copy_pointers(out + taken, array + miss.count, run);
    }
    /* No drain can finish while we are BUSY, so nobody fails for want of these. */
    if (taken && taken < least) {
        store_objects(cache, &miss, out, taken);
        memset(out, 0, taken * sizeof *out);
        taken = 0;
    }
    leave(cache, &miss);
    return taken;
}

bool weir__cache_put(weir_cache *cache, size_t moved, void *const *objects, size_t n) {
    struct miss miss;
    if (!enter(cache, (ptrdiff_t)moved, &miss))
        return miss.move_stands;
    if (!miss.move_stands)
        store_objects(cache, &miss, objects, n);
    leave(cache, &miss);
    return true;
}

bool weir__cache_take_back(weir_cache *cache, size_t n) {
    struct miss miss;
    if (enter(cache, (ptrdiff_t)n, &miss))
        leave(cache, &miss);
    return !miss.move_stands;
}

void weir__cache_enlarge(weir_cache *cache, uint32_t allocated) {
    struct miss miss;
    void **array = new_array(cache, allocated), **old = cache_array(cache);
    if (!array)
        return;
    if (!enter(cache, 0, &miss)) {
        free_array(cache, array, allocated);
        return;
    }
    memcpy(array, old, miss.count * sizeof *old);
    store_relaxed(&cache->block, array - 1);
    uint32_t old_length = cache->allocated;
    cache->allocated = allocated;
    miss.size = min_size(load_relaxed(cache->size), allocated);
    leave(cache, &miss);
    free_array(cache, old, old_length);
}

void weir__cache_aim(weir_cache *cache, const struct extent *extent, uint32_t index) {
    const struct slots *slots = cache->depot->slots;
    struct weir_front_ *front = cache_front(cache);
    _Atomic uintptr_t *limit = as_atomic_address(&front->limit);
    size_t end = min_size(extent->first + extent_used(extent), load_relaxed(&slots->first_blank));
    uintptr_t old = load_relaxed(limit), new = end - extent->first;
    /* Releases that go to two extents by turns would otherwise never find theirs. */
    bool stays =
        front->base == (uintptr_t)extent->base ? old == new : old && ++cache->strays % WEIR_STRAYS;
    if (index >= end || stays)
        return;
    front->base = (uintptr_t)extent->base;
    store_relaxed(limit, new);
    if (!slots->settings->layout.compact)
        return;
    /* Pairs with the fence in weir__caches_expect_blank_pages(): either that closes this window, or
     * we see that it reaches too far. It also pairs with the release in fill_vacancy(), which has
     * marked the slots below `first_blank`. */
    full_fence();
    if (load_relaxed(&slots->first_blank) < end)
        cache_close_window(cache);
}

/* Sleeps rather than yields: the owner may be queued on another core, or have a lower priority. */
static int32_t await_owner(const weir_cache *cache) {
    for (unsigned tries = 0;; tries++) {
        /* Acquire: pairs with the release in set_cache_state(). */
        int32_t state = load_acquire(&cache->state);
        if (state != CACHE_BUSY)
            return state;
        if (tries < WEIR_DRAIN_SPINS)
            cpu_relax();
        else
            weir__os_nap();
    }
}

/* An owner that was BUSY may have seen the old mode, and opened its gate. None can from now on. */
bool weir__cache_shut(weir_cache *cache) {
    int32_t state = await_owner(cache);
    if (state == CACHE_OPEN || state == CACHE_FENCED)
        shut_gate(cache_front(cache));
    return state == CACHE_OPEN;
}

bool weir__cache_drain(weir_cache *cache, bool safe, struct slot_list *taken) {
    *taken = (struct slot_list){0};
    for (int32_t state; (state = await_owner(cache)) == CACHE_OPEN || state == CACHE_FENCED;) {
        if (state == CACHE_OPEN && !safe)
            return false;
        /* Acquire: pairs with the release in weir_push_(), which stored the object. */
        uintptr_t top = load_acquire(as_atomic_address(&cache_front(cache)->top));
        ptrdiff_t count = position_of(cache, top) < 0 ? 0 : position_of(cache, top);
        if (cas_relaxed(&cache->state, &state, (int32_t)count)) {
            *taken = weir__depot_list_of(cache->depot, cache_array(cache), (size_t)count);
            break;
        }
    }
    return true;
}

struct slot_list weir__cache_abandon(weir_cache *cache) {
    struct slot_list taken = {0};
    /* It can have been BUSY with objects only if the heavy fence was lost. They are lost too. */
    if (load_relaxed(&cache->state) != CACHE_BUSY)
        weir__cache_drain(cache, true, &taken);
    park(cache);
    return taken;
}

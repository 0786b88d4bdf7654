/* The acquires that never wait. One that misses goes through this file from top to bottom: its
 * cache, which refills from the shelves; the loose stack; and then, under the lock, growth and a
 * drain. It fails only if at some instant too few objects were free, with no room for the rest. */
#include "acquire.h"

#include "../os/annotate.h"
#include "../os/os.h"
#include "caches.h"
#include "growth.h"
#include "object.h"

enum { UNDECIDED = -1 };

struct request {
    void **out;
    size_t least, most;
    size_t taken;
    weir_cache *cache;   /* the caller's own, or NULL; a fiber may lose it during a hook */
    size_t moved;        /* by how many objects the caller has moved its `top` in vain */
    struct waiter *kept; /* a waiter whose kept room this request uses up, or NULL */
};

/* 1. The cache. A drain waits for a miss, so that is kept to a step's worth. */
static ALWAYS_INLINE int take_cached(weir_pool *pool, struct request *request) {
    weir_cache *cache = request->cache;
    if (cache && (request->moved || request->least <= WEIR_STEP))
        request->taken = weir__cache_take(cache, request->moved, request->out, request->least,
                                          clamp_size(WEIR_STEP, request->least, request->most));
    if (cache && load_relaxed(&pool->depot.mode) & MODE_FENCED &&
        ++cache->fenced_acquires % WEIR_FENCE_RETRY == 0)
        weir__retry_heavy_fence(pool);
    tend_caches(pool, cache);
    return request->taken ? 0 : UNDECIDED;
}

/* 2. The loose stack, with no lock. All or none of several needs the lock. */
static ALWAYS_INLINE int take_loose(weir_pool *pool, struct request *request) {
    /* Acquire: pairs with the release in weir__ledger_publish(). */
    uint64_t mode = load_acquire(&pool->depot.mode);
    if (mode & MODE_SHUT_DOWN)
        return ECANCELED;
    if (request->least > 1)
        return UNDECIDED;
    request->taken =
        weir__depot_get_loose(&pool->depot, request->out, min_size(request->most, LARGEST_REFILL));
    if (request->taken) {
        pool_draw(pool, request->cache, request->taken);
        return 0;
    }
    /* Had the mode changed before the stack became empty, the pop's acquire would show us that. */
    if ((mode & (MODE_PHASE | MODE_FULL)) != (MODE_DRAINED | MODE_FULL) ||
        load_relaxed(&pool->depot.mode) != mode)
        return UNDECIDED;
    /* A spent pool is asked again and again, so this avoids writing to anything shared. */
    if (request->cache)
        store_relaxed(&request->cache->exhausted, load_relaxed(&request->cache->exhausted) + 1);
    else
        add_relaxed(&pool->exhausted, 1);
    if (calls_since_shortage(pool) > WEIR_CALM_OPERATIONS / 8)
        note_shortage(pool);
    return ENOBUFS;
}

/* There are enough gathered objects. Claiming them decides it; fetching them may take steps. */
static void take_gathered(weir_pool *pool, struct call *call, struct request *request, size_t n) {
    while (request->taken < n) {
        size_t run = min_size(n - request->taken, WEIR_STEP);
        for (size_t i = 0; i < run; i++)
            request->out[request->taken++] = weir__ledger_take(pool, false).object;
        pool_draw(pool, NULL, run);
        weir__call_hold(pool, call, CLAIMED, n - request->taken);
        call->work += run;
        if (request->taken < n)
            end_step(pool, call);
    }
}

/* 3. Under the lock: gather, place, grow and drain, one step at a time, until it is decided. */
static int take_locked(weir_pool *pool, struct call *call, struct request *request) {
    struct ledger *ledger = &pool->ledger;
    size_t least = request->least, wanted = clamp_size(WEIR_STEP, least, request->most);
    /* Neighbours in memory go to one cache, which then seldom needs the lock. */
    size_t refill_size = request->cache ? request->cache->refill_size : 0;
    bool builds_last = pool->settings.config.growth == WEIR_GROW_DEFAULT, drained = false;

    while (pool->waiters.first && weir__serve(&pool->monitor)) /* they come first */
        weir__let_others_in(&pool->monitor, weir__serve);
    bool kept = request->kept && weir__queue_remove(&pool->kept, request->kept);

    for (int error = 0; !pool->shut_down;) {
        if (least > weir__ledger_limit(pool))
            return ENOBUFS;
        weir__call_hold(pool, call, GATHERING, 1);
        size_t ready = min_size(weir__ledger_ready(pool), ledger->hot.count);
        bool found = ready < wanted && weir__gather(pool, call, &ledger->hot, wanted - ready);
        ready = weir__ledger_ready(pool);
        size_t missing = excess(least, weir__ledger_available(pool));
        bool can_grow = !error && missing <= weir__ledger_room_to_grow(pool);

        if (ready >= least) {
            take_gathered(pool, call, request, min_size(ready, wanted));
            return 0;
        }
        if (found) {
            /* There may be more where those came from. */
        } else if (!missing) {
            if (!weir__place(pool, call, max_size(wanted - ready, refill_size)))
                error = ENOMEM;
        } else if (!drained && (builds_last || !can_grow)) {
            if ((drained = weir__drain(pool, call, &ledger->hot)))
                continue; /* with the lock, so that it still holds */
        } else if (!can_grow) {
            return error ? error : ENOBUFS;
        } else if (least == 1 && (builds_last || kept)) {
            if (!(error = weir__grow_one(pool, call, request->out))) {
                pool_draw(pool, NULL, request->taken = 1);
                return 0;
            }
            drained = false;
        } else {
            error = weir__grow(pool, call, missing);
            drained = false;
        }
        drained &= !end_step(pool, call);
    }
    return ECANCELED;
}

static NOINLINE int lock_and_take(weir_pool *pool, struct request *request) {
    struct call call;
    weir__call_begin(pool, &call);
    int error = take_locked(pool, &call, request);
    if (error == ENOBUFS)
        add_relaxed(&pool->exhausted, 1);
    weir__call_end(pool, &call);
    return error;
}

static ALWAYS_INLINE void hand_out_all(weir_pool *pool, void *const *objects, size_t n) {
    int32_t unmark = pool->settings.unmark;
    if (unmark == WEIR_BY_LIBRARY_) {
        weir__annotate_written(objects, n * sizeof *objects);
        for (size_t i = 0; i < n; i++)
            weir_hand_out_(pool, objects[i]);
    } else if (unmark > 0) { /* as the next, but so that the compiler knows which mark it is */
        for (size_t i = 0; i < n; i++)
            weir_mark_in_use_(unmark, objects[i]);
    } else if (unmark) {
        for (size_t i = 0; i < n; i++)
            weir_mark_in_use_(WEIR_FIRST_WORD_, objects[i]);
    }
}

/* Returns 0, having taken from `least` to `most` objects, or an error, having taken none. */
static ALWAYS_INLINE int acquire(weir_pool *pool, struct request *request) {
    int error = take_cached(pool, request);
    if (error == UNDECIDED)
        error = take_loose(pool, request);
    if (error == UNDECIDED)
        error = lock_and_take(pool, request);
    if (!error)
        hand_out_all(pool, request->out, request->taken);
    return error;
}

/* `popped` says that the inline code has tried the cache, and moved its `top`. */
static ALWAYS_INLINE int acquire_one(weir_pool *pool, weir_cache *cache, bool popped, void **out) {
    if (cache && !popped && weir_pop_(cache_front(cache), out)) {
        hand_out_all(pool, out, 1);
        return 0;
    }
    return acquire(
        pool, &(struct request){.out = out, .least = 1, .most = 1, .cache = cache, .moved = 1});
}

NOINLINE void *weir_acquire_miss_(weir_pool *pool, weir_cache *cache) {
    bool popped = true;
    if (!cache) {
        cache = find_thread_cache(pool);
        popped = cache && cache_is_inline(cache);
        if (!cache)
            cache = weir__open_thread_cache(pool);
    }
    void *object = NULL;
    int error = acquire_one(pool, cache, popped, &object);
    if (error)
        weir__os_set_errno(error);
    return error ? NULL : object;
}

int weir__acquire_one(weir_pool *pool, struct waiter *waiter, void **out) {
    void *object = NULL;
    int error;
    if (waiter && load_relaxed(&waiter->queue)) {
        struct request request = {.out = &object, .least = 1, .most = 1, .kept = waiter};
        error = lock_and_take(pool, &request);
        hand_out_all(pool, &object, request.taken);
    } else {
        error = acquire_one(pool, thread_cache(pool), false, &object);
    }
    *out = error ? NULL : object;
    if (pool->settings.watched)
        weir__annotate_written(out, sizeof *out);
    return error;
}

NOINLINE void *weir_acquire(weir_pool *pool) {
    return pool_acquire(pool);
}

void *weir_cache_acquire(weir_cache *cache) {
    return weir_cache_acquire_(cache, true);
}

void *weir_cache_try_acquire(weir_cache *cache) {
    return weir_cache_acquire_(cache, false);
}

void *weir_try_miss_(weir_cache *cache) {
    weir_pool *pool = cache->start.pool;
    void *object = NULL;
    size_t taken = weir__cache_take(cache, 1, &object, 1, 1);
    if (!taken && !(load_relaxed(&pool->depot.mode) & MODE_SHUT_DOWN))
        cache_draw(cache, taken = weir__depot_get_loose(&pool->depot, &object, 1));
    hand_out_all(pool, &object, taken);
    return object;
}

static NOINLINE int acquire_several(weir_pool *pool, struct request *request) {
    request->cache = thread_cache(pool);
    return acquire(pool, request);
}

/* As weir_pop_(), but it looks first: a move past the floor would hide objects from a drain. */
NOINLINE int weir_acquire_many(weir_pool *pool, void **out, size_t n) {
    struct weir_front_ *front;
    size_t moved = 0;
    if (!n)
        return 0;
    if (weir_find_front_(pool, this_thread(weir_thread_), &front)) {
        _Atomic uintptr_t *floor = as_atomic_address(&front->floor);
        uintptr_t top = load_relaxed(as_atomic_address(&front->top));
        if (n <= excess(top, load_relaxed(floor)) / sizeof *out) {
            top -= n * sizeof *out;
            store_relaxed(as_atomic_address(&front->top), top);
            light_fence();
            if (likely(top >= load_relaxed(floor))) {
                hand_out_all(pool, memcpy(out, (void **)top, n * sizeof *out), n);
                return 0;
            }
            moved = n;
        }
    }
    return acquire_several(pool,
                           &(struct request){.out = out, .least = n, .most = n, .moved = moved});
}

size_t weir_acquire_some(weir_pool *pool, void **out, size_t n) {
    size_t taken = 0;
    while (taken < n) {
        struct request request = {.out = out + taken, .least = 1, .most = n - taken};
        int error = acquire_several(pool, &request);
        if (error) {
            weir__os_set_errno(error);
            break;
        }
        taken += request.taken;
    }
    return taken;
}

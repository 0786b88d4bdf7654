/* The acquires that never wait. One that misses goes through four stages, from top to bottom:
 *
 *  1. its own cache, which refills from the depot;
 *  2. the loose stack, still with no lock;
 *  3. under the lock: the ledger, growth, and a drain of every other cache;
 *  4. the screen, in the few pools and moments where an object may be unfit for use.
 *
 * It gives ENOBUFS only if at some instant too few objects were free, with no room for the rest.
 * Stage 3 shows that by draining. The mode then says so, and while it does, stage 2 can refuse
 * further acquires with no lock. */
#include "acquire.h"

#include "grow.h"
#include "object.h"

/* How many to go for at once: a step's worth, if the request allows that. */
static size_t step_of(const struct request *request) {
    return max_size(request->least, min_size(request->most, WEIR_STEP));
}

/* 1. The cache. A drain waits for a miss, so that is kept to a step's worth. */
static ALWAYS_INLINE int take_cached(weir_pool *pool, struct request *request) {
    weir_cache *cache = request->cache;
    if (cache && (request->moved || request->least <= WEIR_STEP))
        request->taken =
            weir__cache_take(cache, request->moved, request->out, request->least, step_of(request));
    /* A pool that has waiters to serve is not for a real-time thread. */
    if (request->caller->reach != REACH_REAL_TIME || (cache && cache->must_serve))
        tend_caches(pool, cache);
    return request->taken ? 0 : UNDECIDED;
}

/* 2. The loose stack, with no lock. All or none of several needs the lock. */
static ALWAYS_INLINE int take_loose(weir_pool *pool, struct request *request) {
    /* Acquire: pairs with the release in weir__ledger_publish(). */
    uint64_t mode = load_acquire(&pool->depot.mode);
    if (mode & MODE_SHUT_DOWN)
        return ECANCELED;
    bool may_lock = request->caller->reach == REACH_ALL;
    if (request->least > 1 || (!may_lock && pool_is_kept_drained(pool)))
        return UNDECIDED;
    request->taken = depot_get_loose_in_order(&pool->depot, request->out,
                                              min_size(request->most, LARGEST_REFILL));
    if (request->taken) {
        pool_draw(pool, request->cache, request->taken);
        return 0;
    }
    /* While the mode is drained and full, the loose stack has all that is free, and there is no
     * room. We found that stack empty. A mode that is the same afterwards held at that instant:
     * each change advances its epoch, and the pop's acquire shows us any that came earlier. */
    if (!may_lock || (mode & (MODE_PHASE | MODE_FULL)) != (MODE_DRAINED | MODE_FULL) ||
        load_relaxed(&pool->depot.mode) != mode)
        return UNDECIDED;
    /* An exhausted pool is asked again and again, so this avoids writing to anything shared. */
    if (request->cache)
        store_relaxed(&request->cache->exhausted, load_relaxed(&request->cache->exhausted) + 1);
    else
        add_relaxed(&pool->exhausted, 1);
    /* A refusal is a shortage, and puts off the opening of the caches. That is a shared write too,
     * so it is made only now and then, though well before they would open. */
    if (calls_since_shortage(pool) > WEIR_CALM_OPERATIONS / 8)
        note_shortage(pool);
    return ENOBUFS;
}

bool weir__gather_for(weir_pool *pool, struct call *call, const struct request *request) {
    weir__call_hold(pool, call, WANTING, request->least > 1 ? request->least : 0);
    weir__call_hold(pool, call, GATHERING, 1);
    /* Cold objects are on their way out, so we look elsewhere before we count on them. */
    size_t hot = min_size(weir__ledger_ready(pool), pool->ledger.hot.count);
    size_t wanted = step_of(request);
    return hot < wanted && weir__gather(pool, call, &pool->ledger.hot, wanted - hot);
}

/* Fetching many takes steps, and the call holds the rest as TAKING meanwhile. */
void weir__take_gathered(weir_pool *pool, struct call *call, struct request *request) {
    size_t n = min_size(weir__ledger_ready(pool), step_of(request));
    while (request->taken < n) {
        size_t run = min_size(n - request->taken, WEIR_STEP);
        for (size_t i = 0; i < run; i++)
            request->out[request->taken++] = weir__ledger_take(pool, false).object;
        pool_draw(pool, NULL, run);
        weir__call_hold(pool, call, TAKING, n - request->taken);
        weir__call_hold(pool, call, WANTING, 0);
        call->work += run;
        if (request->taken < n)
            end_step(pool, call);
    }
}

bool weir__drain_for_shortage(weir_pool *pool, struct call *call) {
    bool drained = weir__drain(pool, call, &pool->ledger.hot);
    if (!drained)
        end_step(pool, call);
    if (pool->drain.phase == MODE_DRAINED) /* caches may have been too large for so many */
        weir__caches_fit_batches(pool);
    return drained;
}

/* 3. Under the lock. Each pass gathers what it can, and then does the first of these that applies:
 * take the objects, give them slots, grow, drain, or fail. Growing comes before draining, since it
 * disturbs nobody. */
static int take_locked(weir_pool *pool, struct call *call, struct request *request) {
    /* Neighbours in memory go to one cache, which then seldom needs the lock. */
    size_t refill_size = request->cache ? request->cache->refill_size : 0;
    bool drained = false;    /* a drain has ended, and we have held the lock ever since */
    int error = 0;           /* why growing has failed; a drain may still find an object */
    if (pool->waiters.first) /* they come first */
        serve_all(pool);

    while (!pool->shut_down) {
        if (request->least > weir__ledger_limit(pool))
            return ENOBUFS;
        bool found_more = weir__gather_for(pool, call, request);
        size_t ready = weir__ledger_ready(pool);
        size_t missing = excess(request->least, weir__ledger_available(pool));

        if (ready >= request->least) {
            weir__take_gathered(pool, call, request);
            return 0;
        }
        if (found_more || !missing) { /* there are more to gather, or they lack only slots */
            if (!found_more &&
                !weir__place(pool, call, max_size(step_of(request) - ready, refill_size)))
                error = ENOMEM;
            drained &= !end_step(pool, call);
        } else if (!error && missing <= weir__ledger_room_to_grow(pool)) {
            error = weir__grow(pool, call, missing);
            drained = false;
        } else if (!drained) {
            drained = weir__drain_for_shortage(pool, call);
        } else {
            /* This is where the capacity is exact. We have kept the lock since the drain ended, so
             * no cache has opened, and nothing has left the ledger. So at the instant when this
             * pass found the loose stack empty, the ledger had all that was free: too few. */
            return error ? error : ENOBUFS;
        }
    }
    return ECANCELED;
}

static NOINLINE int lock_and_take(weir_pool *pool, struct request *request) {
    caller_start(pool, request->caller);
    if (pool->settings.supplied)
        return weir__upkeep.supply(pool, request);
    struct call call;
    begin_call(pool, &call);
    int error = take_locked(pool, &call, request);
    if (error == ENOBUFS)
        add_relaxed(&pool->exhausted, 1);
    end_call(pool, &call);
    return error;
}

static ALWAYS_INLINE int take(weir_pool *pool, struct request *request) {
    int error = take_cached(pool, request);
    if (error == UNDECIDED)
        error = take_loose(pool, request);
    if (error == UNDECIDED)
        error = request->caller->reach == REACH_ALL ? lock_and_take(pool, request) : ENOBUFS;
    if (!error)
        objects_begin_use(pool, request->out, request->taken);
    return error;
}

int weir__take(weir_pool *pool, struct request *request) {
    return take(pool, request);
}

/* Finishes every acquire of one object that a hit could not. The hit has tried to pop on `front`,
 * unless that is NULL, and has got `*object`, unless that is. With no `cache` it is the thread's.
 */
static NOINLINE int finish_miss(weir_pool *pool, weir_cache *cache, struct weir_front_ *front,
                                struct caller *caller, void **object) {
    struct request request = {.out = object, .least = 1, .most = 1, .caller = caller};
    if (*object) { /* it only lacks its mark; while any object is unfit, there are no hits */
        weir__object_begin_use(pool, *object);
        request.taken = 1;
        return pool->settings.observed ? weir__screen.acquired(pool, &request) : 0;
    }
    if (!cache)
        cache = find_thread_cache(pool);
    request.moved = cache && cache_front(cache) == front;
    /* A place that has no cache is all zeros, and is shut only for as long as it stays so. */
    if (front && !request.moved)
        store_relaxed(as_atomic_address(&front->top), 0);
    request.cache = cache ? cache : weir__open_thread_cache(pool);
    int error = take(pool, &request);
    return error ? error : screen_taken(pool, &request);
}

static NOINLINE void *object_or_errno(weir_pool *pool, weir_cache *cache, struct weir_front_ *front,
                                      void *object, const void *site, enum reach reach) {
    int error =
        finish_miss(pool, cache, front, &(struct caller){.site = site, .reach = reach}, &object);
    if (error && reach == REACH_ALL)
        weir__os_set_errno(error);
    return error ? NULL : object;
}

/* Both calls here are jumps, so that a pool with a prototype pays for little but the copy. */
static ALWAYS_INLINE void *finish_take(weir_pool *pool, weir_cache *cache,
                                       struct weir_front_ *front, void *object, const void *site,
                                       enum reach reach) {
    const struct settings *settings = &pool->settings;
    if (!object || !settings->only_prototype)
        return object_or_errno(pool, cache, front, object, site, reach);
    if (settings->layout.marks != MARKS_NONE)
        store_relaxed(mark_in_slot(object, settings->layout.mark_at), settings->layout.mark_at);
    return memcpy(object, settings->config.prototype, settings->layout.size);
}

/* The hit, as the library makes it. `cache` is NULL for a thread that has none. */
static ALWAYS_INLINE void *take_from(weir_pool *pool, weir_cache *cache, const void *site,
                                     enum reach reach) {
    struct weir_front_ *front = likely(cache) ? cache_front(cache) : NULL;
    void *object = NULL;
    return cache && weir_take_(front, &object, false)
               ? object
               : finish_take(pool, cache, front, object, site, reach);
}

/* Each way in notes its own return address, which is where a leak report points. */

NOINLINE void *weir_finish_acquire_(weir_pool *pool, struct weir_front_ *front, void *object) {
    weir_cache *cache = object ? NULL : explicit_cache(pool, front);
    return finish_take(pool, cache, front, object, RETURN_ADDRESS(), REACH_ALL);
}

NOINLINE void *weir_finish_try_(weir_pool *pool, struct weir_front_ *front, void *object) {
    return finish_take(pool, explicit_cache(pool, front), front, object, RETURN_ADDRESS(),
                       REACH_REAL_TIME);
}

NOINLINE void *weir_acquire_by_id_(weir_pool *pool) {
    return take_from(pool, find_thread_cache(pool), RETURN_ADDRESS(), REACH_ALL);
}

NOINLINE void *weir_acquire(weir_pool *pool) {
    return take_from(pool, find_thread_cache(pool), RETURN_ADDRESS(), REACH_ALL);
}

NOINLINE void *weir_cache_acquire(weir_cache *cache) {
    return take_from(cache->start.pool, cache, RETURN_ADDRESS(), REACH_ALL);
}

NOINLINE void *weir_cache_try_acquire(weir_cache *cache) {
    return take_from(cache->start.pool, cache, RETURN_ADDRESS(), REACH_REAL_TIME);
}

void *weir__pool_finish_take(weir_pool *pool, struct weir_front_ *front, void *object) {
    weir__pool_meet(pool);
    return object_or_errno(pool, NULL, front, object, NULL, REACH_DEPOT);
}

static NOINLINE int deliver_miss(weir_pool *pool, struct weir_front_ *front, void *object,
                                 struct caller *caller, void **out) {
    int error = finish_miss(pool, NULL, front, caller, &object);
    *out = error ? NULL : object;
    if (pool->settings.watched)
        weir__annotate_written(out, sizeof *out);
    return error;
}

NOINLINE int weir__acquire_one(weir_pool *pool, struct caller *caller, void **out) {
    struct weir_front_ *front = own_front(pool);
    void *object = NULL;
    if (!front || !weir_take_(front, &object, false))
        return deliver_miss(pool, front, object, caller, out);
    *out = object;
    return 0;
}

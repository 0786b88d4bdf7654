/* The acquires that never wait. One that misses goes through this file from top to bottom:
 *
 *  1. its own cache, which refills from the depot;
 *  2. the loose stack, still with no lock;
 *  3. under the lock: the ledger, growth, and a drain of every other cache;
 *  4. a look at whether the object is fit, in the few pools and moments where it may not be.
 *
 * It fails only if at some instant too few objects were free, with no room for the rest. Step 3
 * shows that by draining. Step 2 can show it again from the mode, so a spent pool refuses with no
 * lock. */
#include "acquire.h"

#include "../os/os.h"
#include "grow.h"
#include "object.h"
#include "shrink.h"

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
    bool goes_on = request->caller->reach == REACH_ALL;
    if (request->least > 1 || (!goes_on && pool_is_kept_drained(pool)))
        return UNDECIDED;
    request->taken = depot_get_loose_in_order(&pool->depot, request->out,
                                              min_size(request->most, LARGEST_REFILL));
    if (request->taken) {
        pool_draw(pool, request->cache, request->taken);
        return 0;
    }
    /* Had the mode changed before the stack became empty, the pop's acquire would show us that. */
    if (!goes_on || (mode & (MODE_PHASE | MODE_FULL)) != (MODE_DRAINED | MODE_FULL) ||
        load_relaxed(&pool->depot.mode) != mode)
        return UNDECIDED;
    /* A spent pool is asked again and again, so this avoids writing to anything shared. */
    if (request->cache)
        store_relaxed(&request->cache->exhausted, load_relaxed(&request->cache->exhausted) + 1);
    else
        add_relaxed(&pool->exhausted, 1);
    /* Refusals keep the caches shut, but note that only now and then, well before they would open.
     */
    if (calls_since_shortage(pool) > WEIR_CALM_OPERATIONS / 8)
        note_shortage(pool);
    return ENOBUFS;
}

/* There are enough gathered objects. Holding them as TAKING decides it; fetching them may take
 * steps. */
static void take_gathered(weir_pool *pool, struct call *call, struct request *request, size_t n) {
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

/* Moves objects from the depot to the ledger, unless that has enough. True if it found any. */
static bool gather_for(weir_pool *pool, struct call *call, const struct request *request) {
    weir__call_hold(pool, call, WANTING, request->least > 1 ? request->least : 0);
    weir__call_hold(pool, call, GATHERING, 1);
    /* Cold objects are on their way out, so we look elsewhere before we count on them. */
    size_t hot = min_size(weir__ledger_ready(pool), pool->ledger.hot.count);
    size_t wanted = step_of(request);
    return hot < wanted && weir__gather(pool, call, &pool->ledger.hot, wanted - hot);
}

/* 3. Under the lock. Each turn gathers what it can, and then takes the first way that is open.
 * Growing comes before draining, since it disturbs nobody. */
static int take_locked(weir_pool *pool, struct call *call, struct request *request) {
    /* Neighbours in memory go to one cache, which then seldom needs the lock. */
    size_t refill_size = request->cache ? request->cache->refill_size : 0;
    if (pool->waiters.first) /* they come first */
        serve_all(pool);
    request->drained = false;
    request->error = 0;

    while (!pool->shut_down) {
        if (request->least > weir__ledger_limit(pool))
            return ENOBUFS;
        bool found_more = gather_for(pool, call, request);
        int result = pool->settings.supplied ? pool->upkeep->supply(pool, call, request, found_more)
                                             : UNDECIDED;
        if (result != UNDECIDED && result != LOOK_AGAIN)
            return result;
        size_t ready = weir__ledger_ready(pool), wanted = step_of(request);
        size_t missing = excess(request->least, weir__ledger_available(pool));
        bool can_grow = !pool->settings.supplied && !request->error &&
                        missing <= weir__ledger_room_to_grow(pool);

        if (result == LOOK_AGAIN) {
            request->drained = false;
        } else if (ready >= request->least) {
            take_gathered(pool, call, request, min_size(ready, wanted));
            return 0;
        } else if (found_more || !missing) { /* there are more to gather, or they lack only slots */
            if (!found_more && !weir__place(pool, call, max_size(wanted - ready, refill_size)))
                request->error = ENOMEM;
            request->drained &= !end_step(pool, call);
        } else if (can_grow) {
            request->error = weir__grow(pool, call, missing);
            request->drained = false;
        } else if (!request->drained) {
            if (!(request->drained = weir__drain(pool, call, &pool->ledger.hot)))
                end_step(pool, call);
            if (pool->drain.phase == MODE_DRAINED) /* caches may have been too large for so many */
                weir__caches_fit_batches(pool);
        } else {
            /* This is where the capacity is exact. We have kept the lock since the drain ended, so
             * no cache has opened; and after that we found too few objects, and no room. */
            return request->error ? request->error : ENOBUFS;
        }
    }
    return ECANCELED;
}

static NOINLINE int lock_and_take(weir_pool *pool, struct request *request) {
    caller_may_build(pool, request->caller);
    for (bool first = true;; first = false) {
        struct call call;
        begin_call(pool, &call);
        uint32_t serial = load_relaxed(&pool->serial);
        int error = take_locked(pool, &call, request);
        if (error == ENOBUFS)
            add_relaxed(&pool->exhausted, 1);
        end_call(pool, &call);
        /* The end of the call may start a construction that finishes at once. A new serial
         * number shows that, and is worth one more try. */
        if (error != EAGAIN || !first || load_relaxed(&pool->serial) == serial)
            return error;
        request->cache = NULL;
    }
}

static ALWAYS_INLINE void begin_uses(weir_pool *pool, void *const *objects, size_t n) {
    /* A copy stays in registers, where the original would be read again after every store. */
    const struct weir_front_ front = {.acquire_at = pool->settings.front.acquire_at};
    if (front.acquire_at >= 0) {
        UNROLLED
        for (size_t i = 0; i < n; i++)
            weir_mark_in_use_(&front, objects[i], false);
    } else if (front.acquire_at == WEIR_BY_LIBRARY_) {
        weir__annotate_written(objects, n * sizeof *objects);
        for (size_t i = 0; i < n; i++)
            weir__object_begin_use(pool, objects[i]);
    }
}

/* Steps 1 to 3. Returns 0, having taken from `least` to `most` objects, or an error and none. */
static ALWAYS_INLINE int take(weir_pool *pool, struct request *request) {
    int error = request->promised_to ? UNDECIDED : take_cached(pool, request);
    if (error == UNDECIDED && !request->promised_to)
        error = take_loose(pool, request);
    if (error == UNDECIDED)
        error = request->caller->reach == REACH_ALL ? lock_and_take(pool, request) : ENOBUFS;
    if (!error)
        begin_uses(pool, request->out, request->taken);
    return error;
}

enum verdict weir__judge(weir_pool *pool, struct slot slot, const struct caller *caller) {
    enum verdict verdict = weir__judge_by_mode(pool, slot);
    return verdict == FIT && pool->upkeep ? pool->upkeep->judge(pool, slot, caller) : verdict;
}

void weir__accept(weir_pool *pool, struct slot slot, const struct caller *caller) {
    object_track(pool, slot, true);
    if (pool->settings.observed && pool->upkeep)
        pool->upkeep->acquired(pool, slot, caller);
}

static int time_out(weir_pool *pool) {
    pool_lock(pool);
    pool->monitor.timeouts++;
    lock_drop(&pool->monitor.lock);
    return ETIMEDOUT;
}

/* 4. Gets rid of those that are unfit, and takes others in their place if it must. */
static NOINLINE int screen(weir_pool *pool, struct request *request) {
    void **out = request->out;
    size_t fit = 0;
    for (size_t taken = request->taken;;) {
        for (size_t i = fit; i < taken; i++) {
            struct slot slot = slot_of(pool, out[i]);
            enum verdict verdict = weir__judge(pool, slot, request->caller);
            if (verdict == FIT) {
                out[fit++] = slot.object;
                continue;
            }
            caller_may_build(pool, request->caller);
            weir__reject(pool, slot, verdict);
        }
        if (fit >= request->least)
            break;
        struct request more = {.out = out + fit,
                               .least = request->least - fit,
                               .most = request->least - fit,
                               .cache =
                                   request->caller->reach == REACH_ALL ? thread_cache(pool) : NULL,
                               .caller = request->caller};
        int error = caller_is_late(request->caller) ? time_out(pool) : take(pool, &more);
        if (error) {
            while (fit--)
                weir__reject(pool, slot_of(pool, out[fit]), FIT);
            return error;
        }
        taken = fit + more.taken;
    }
    for (size_t i = 0; i < fit; i++)
        weir__accept(pool, slot_of(pool, out[i]), request->caller);
    request->taken = fit;
    return 0;
}

static ALWAYS_INLINE int acquire(weir_pool *pool, struct request *request) {
    int error = take(pool, request);
    return error || likely(!pool->settings.observed && !pool_has_unfit(pool))
               ? error
               : screen(pool, request);
}

/* For an object that a hit has popped. While any is unfit by the mode, there are no hits. */
static ALWAYS_INLINE int hand_out(weir_pool *pool, struct caller *caller, void **object) {
    weir__object_begin_use(pool, *object);
    if (!pool->settings.observed)
        return 0;
    struct slot slot = slot_of(pool, *object);
    enum verdict verdict = weir__judge(pool, slot, caller);
    if (likely(verdict == FIT)) {
        weir__accept(pool, slot, caller);
        return 0;
    }
    caller_may_build(pool, caller);
    weir__reject(pool, slot, verdict);
    return screen(pool, &(struct request){.out = object, .least = 1, .most = 1, .caller = caller});
}

/* Finishes every acquire of one object that a hit could not. The hit has tried to pop on `front`,
 * unless that is NULL, and has got `*object`, unless that is. With no `cache` it is the thread's.
 */
static NOINLINE int finish_miss(weir_pool *pool, weir_cache *cache, struct weir_front_ *front,
                                struct caller *caller, void **object) {
    if (*object)
        return hand_out(pool, caller, object);
    if (!cache)
        cache = find_thread_cache(pool);
    bool moved = cache && cache_front(cache) == front;
    /* A place that has no cache is all zeros, and is shut only for as long as it stays so. */
    if (front && !moved)
        store_relaxed(as_atomic_address(&front->top), 0);
    if (!cache)
        cache = weir__open_thread_cache(pool);
    return acquire(pool, &(struct request){.out = object,
                                           .least = 1,
                                           .most = 1,
                                           .cache = cache,
                                           .moved = moved,
                                           .caller = caller});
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

static ALWAYS_INLINE int deliver(const weir_pool *pool, int error, void *object, void **out) {
    *out = error ? NULL : object;
    if (pool->settings.watched)
        weir__annotate_written(out, sizeof *out);
    return error;
}

static NOINLINE int deliver_miss(weir_pool *pool, struct weir_front_ *front, void *object,
                                 struct caller *caller, void **out) {
    int error = finish_miss(pool, NULL, front, caller, &object);
    return deliver(pool, error, object, out);
}

NOINLINE int weir__acquire_one(weir_pool *pool, struct caller *caller, void **out) {
    struct weir_front_ *front = own_front(pool);
    void *object = NULL;
    if (!front || !weir_take_(front, &object, false))
        return deliver_miss(pool, front, object, caller, out);
    *out = object;
    return 0;
}

int weir__acquire_again(weir_pool *pool, struct waiter *waiter, struct caller *caller, void **out) {
    if (!weir__waiter_is_in_a_queue(waiter))
        return weir__acquire_one(pool, caller, out);
    void *object = NULL;
    int error = acquire(
        pool, &(struct request){
                  .out = &object, .least = 1, .most = 1, .promised_to = waiter, .caller = caller});
    return deliver(pool, error, object, out);
}

static NOINLINE int acquire_several(weir_pool *pool, struct request *request, const void *site) {
    struct caller caller = {.site = site};
    struct request whole = *request;
    whole.cache = thread_cache(pool);
    whole.caller = &caller;
    int error = acquire(pool, &whole);
    request->taken = whole.taken;
    return error;
}

/* As weir_pop_(), but it looks first: a move past the floor would hide objects from a drain. */
NOINLINE int weir_acquire_many(weir_pool *pool, void **out, size_t n) {
    struct weir_front_ *front = own_front(pool);
    size_t moved = 0;
    if (!n)
        return 0;
    if (front && !pool->settings.observed) {
        _Atomic uintptr_t *floor = as_atomic_address(&front->floor);
        uintptr_t top = load_relaxed(as_atomic_address(&front->top));
        if (n <= excess(top, load_relaxed(floor)) / sizeof *out) {
            top -= n * sizeof *out;
            store_relaxed(as_atomic_address(&front->top), top);
            light_fence();
            if (likely(top >= load_relaxed(floor))) {
                begin_uses(pool, memcpy(out, (void **)top, n * sizeof *out), n);
                return 0;
            }
            moved = n;
        }
    }
    return acquire_several(pool,
                           &(struct request){.out = out, .least = n, .most = n, .moved = moved},
                           RETURN_ADDRESS());
}

NOINLINE size_t weir_acquire_some(weir_pool *pool, void **out, size_t n) {
    size_t taken = 0;
    while (taken < n) {
        struct request request = {.out = out + taken, .least = 1, .most = n - taken};
        int error = acquire_several(pool, &request, RETURN_ADDRESS());
        if (error) {
            weir__os_set_errno(error);
            break;
        }
        taken += request.taken;
    }
    return taken;
}

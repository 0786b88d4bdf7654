/* The acquires that never wait. One that misses goes through this file from top to bottom: its
 * cache, which refills from the shelves; the loose stack; and then, under the lock, growth and a
 * drain. It fails only if at some instant too few objects were free, with no room for the rest. */
#include "acquire.h"

#include "../os/annotate.h"
#include "../os/os.h"
#include "caches.h"
#include "construct.h"
#include "growth.h"
#include "object.h"
#include "observe.h"

enum { UNDECIDED = -1 };

struct request {
    void **out;
    size_t least, most;
    size_t taken;
    weir_cache *cache; /* the caller's own, or NULL; a fiber may lose it during a hook */
    size_t moved; /* by how many objects the caller has moved its `top` in vain, if it has one */
    struct waiter *kept; /* a waiter whose kept room this request uses up, or NULL */
    struct asker *asker;
    bool never_grows; /* it is weir_cache_try_acquire() */
};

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
    if (cache && load_relaxed(&pool->depot.mode) & MODE_NO_HEAVY_FENCE &&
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

/* Too few are free, and the caller cannot build the rest itself. Returns the reason. */
static int refuse(weir_pool *pool, size_t missing) {
    size_t on_the_way = pool->settings.config.start_construct ? pool->ledger.held[CONSTRUCTING] : 0;
    if (missing > weir__ledger_room_to_grow(pool) + on_the_way)
        return ENOBUFS;
    if (pool->settings.config.start_construct)
        weir__start_constructions(pool, pool->waiters.count + missing);
    return EAGAIN;
}

/* A slow `construct` could never keep up with neighbours that took what it built, and discarded it.
 * So while there is room, they leave a bulk acquire its objects and build their own. */
static bool should_leave_to_bulk(const weir_pool *pool) {
    return pool->ledger.held[WANTING] >= weir__ledger_available(pool) &&
           pool->settings.config.construct && weir__ledger_room_to_grow(pool) &&
           weir__may_construct(pool);
}

static int build_own(weir_pool *pool, struct call *call, struct request *request) {
    int error = weir__grow_one(pool, call, request->out);
    if (!error)
        pool_draw(pool, NULL, request->taken = 1);
    return error;
}

/* 3. Under the lock. Each turn gathers what it can, and then takes the first way that is open: be
 * done, gather more, place, drain, refuse or grow. */
static int take_locked(weir_pool *pool, struct call *call, struct request *request) {
    const weir_config *config = &pool->settings.config;
    struct ledger *ledger = &pool->ledger;
    size_t least = request->least, wanted = step_of(request);
    /* Neighbours in memory go to one cache, which then seldom needs the lock. */
    size_t refill_size = request->cache ? request->cache->refill_size : 0;
    /* Nobody constructs an object while one lies idle in another thread's cache. */
    bool drains_first = config->growth == WEIR_GROW_DEFAULT;
    bool drained = false; /* since the lock was last taken */

    while (pool->waiters.first && weir__serve(&pool->monitor)) /* they come first */
        weir__let_others_in(&pool->monitor, weir__serve);
    /* Room that was kept for us is ours for as long as we keep the lock. */
    bool kept = request->kept && weir__queue_remove(&pool->kept, request->kept);

    for (int error = 0; !pool->shut_down; kept = false) {
        if (least > weir__ledger_limit(pool))
            return ENOBUFS;
        weir__call_hold(pool, call, WANTING, least > 1 ? least : 0);
        weir__call_hold(pool, call, GATHERING, 1);
        /* Cold objects are on their way out, so we look elsewhere before we count on them. */
        size_t hot = min_size(weir__ledger_ready(pool), ledger->hot.count);
        bool found = hot < wanted && weir__gather(pool, call, &ledger->hot, wanted - hot);
        size_t ready = weir__ledger_ready(pool);
        size_t missing = excess(least, weir__ledger_available(pool));
        bool can_grow = !error && missing <= weir__ledger_room_to_grow(pool) &&
                        !config->start_construct && (kept || weir__may_construct(pool));
        bool builds_own =
            least == 1 && !error &&
            (ready ? should_leave_to_bulk(pool) : can_grow && (kept || (drains_first && drained)));

        if (builds_own) {
            if (!(error = build_own(pool, call, request)))
                return 0;
            drained = false;
        } else if (ready >= least) {
            take_gathered(pool, call, request, min_size(ready, wanted));
            return 0;
        } else if (found) {
            drained &= !end_step(pool, call);
        } else if (!missing) {
            error = weir__place(pool, call, max_size(wanted - ready, refill_size)) ? error : ENOMEM;
            drained &= !end_step(pool, call);
        } else if (!drained && (drains_first || !can_grow)) {
            if (!(drained = weir__drain(pool, call, &ledger->hot)))
                end_step(pool, call);
        } else if (!can_grow) {
            return error ? error : refuse(pool, missing);
        } else {
            error = weir__grow(pool, call, missing);
            drained = false;
        }
    }
    return ECANCELED;
}

static NOINLINE int lock_and_take(weir_pool *pool, struct request *request) {
    asker_may_build(pool, request->asker);
    for (bool first = true;; first = false) {
        struct call call;
        weir__call_begin(pool, &call);
        uint32_t serial = load_relaxed(&pool->serial);
        int error = take_locked(pool, &call, request);
        if (error == ENOBUFS)
            add_relaxed(&pool->exhausted, 1);
        weir__call_end(pool, &call);
        /* A `start_construct` may have finished at once. */
        if (error != EAGAIN || !first || load_relaxed(&pool->serial) == serial)
            return error;
        request->cache = NULL;
    }
}

static ALWAYS_INLINE void begin_uses(weir_pool *pool, void *const *objects, size_t n) {
    int32_t unmark = pool->settings.unmark;
    if (unmark == WEIR_BY_LIBRARY_) {
        weir__annotate_written(objects, n * sizeof *objects);
        for (size_t i = 0; i < n; i++)
            weir__object_begin_use(pool, objects[i]);
    } else if (unmark > 0) { /* as the next, but so that the compiler knows which mark it is */
        for (size_t i = 0; i < n; i++)
            weir_mark_in_use_(unmark, objects[i]);
    } else if (unmark) {
        for (size_t i = 0; i < n; i++)
            weir_mark_in_use_(WEIR_FIRST_WORD_, objects[i]);
    }
}

/* Steps 1 to 3. Returns 0, having taken from `least` to `most` objects, or an error and none. */
static ALWAYS_INLINE int take(weir_pool *pool, struct request *request) {
    int error = request->kept ? UNDECIDED : take_cached(pool, request);
    if (error == UNDECIDED && !request->kept)
        error = take_loose(pool, request);
    if (error == UNDECIDED)
        error = request->never_grows ? ENOBUFS : lock_and_take(pool, request);
    if (!error)
        begin_uses(pool, request->out, request->taken);
    return error;
}

/* 4. Gets rid of those that are unfit, and takes others in their place if it must. */
static NOINLINE int screen(weir_pool *pool, struct request *request) {
    void **out = request->out;
    size_t fit = 0;
    for (size_t taken = request->taken;;) {
        for (size_t i = fit; i < taken; i++) {
            struct slot slot = slot_of(pool, out[i]);
            enum verdict verdict = weir__judge_acquired(pool, slot, request->asker);
            if (verdict == FIT) {
                out[fit++] = slot.object;
                continue;
            }
            asker_may_build(pool, request->asker);
            weir__reject(pool, slot, verdict);
        }
        if (fit >= request->least)
            break;
        struct request more = {.out = out + fit,
                               .least = request->least - fit,
                               .most = request->least - fit,
                               .cache = request->never_grows ? NULL : thread_cache(pool),
                               .asker = request->asker,
                               .never_grows = request->never_grows};
        int error = take(pool, &more);
        if (error) {
            while (fit--)
                weir__reject(pool, slot_of(pool, out[fit]), FIT);
            return error;
        }
        taken = fit + more.taken;
    }
    for (size_t i = 0; i < fit; i++)
        weir__accept(pool, slot_of(pool, out[i]), request->asker);
    request->taken = fit;
    return 0;
}

static ALWAYS_INLINE int acquire(weir_pool *pool, struct request *request) {
    int error = take(pool, request);
    return error || likely(!needs_screening(pool)) ? error : screen(pool, request);
}

/* Gets rid of an object that a hit has popped, and takes another. */
static NOINLINE int replace(weir_pool *pool, struct slot slot, enum verdict verdict,
                            struct request *request) {
    asker_may_build(pool, request->asker);
    weir__reject(pool, slot, verdict);
    return screen(pool, request);
}

/* For an object that a hit has popped. While any is unfit by the mode, there are no hits. */
static ALWAYS_INLINE int finish_hit(weir_pool *pool, void **object, struct asker *asker,
                                    bool never_grows) {
    weir__object_begin_use(pool, *object);
    if (!pool->settings.observed)
        return 0;
    struct slot slot = slot_of(pool, *object);
    enum verdict verdict = weir__judge_acquired(pool, slot, asker);
    if (!likely(verdict == FIT))
        return replace(
            pool, slot, verdict,
            &(struct request){
                .out = object, .least = 1, .most = 1, .asker = asker, .never_grows = never_grows});
    weir__observe_acquired(pool, slot, asker->site);
    return 0;
}

/* Follows a pop that failed. With no `cache` it is the thread's, which only an inline one has had.
 */
static ALWAYS_INLINE int finish_pop(weir_pool *pool, weir_cache *cache, struct asker *asker,
                                    void **out) {
    if (!cache) {
        cache = find_thread_cache(pool);
        bool popped = cache && cache_is_inline(cache);
        if (!cache)
            cache = weir__open_thread_cache(pool);
        if (cache && !popped && weir_pop_(cache_front(cache), out))
            return weir_mark_in_use_(pool->settings.unmark, *out)
                       ? 0
                       : finish_hit(pool, out, asker, false);
    }
    return acquire(
        pool, &(struct request){
                  .out = out, .least = 1, .most = 1, .cache = cache, .moved = 1, .asker = asker});
}

static ALWAYS_INLINE void *object_or_errno(int error, void *const *object) {
    if (likely(!error))
        return *object;
    weir__os_set_errno(error);
    return NULL;
}

static NOINLINE void *hand_out(weir_pool *pool, void *object, bool may_grow, const void *site) {
    int error = finish_hit(pool, &object, &(struct asker){.site = site}, !may_grow);
    return error && !may_grow ? NULL : object_or_errno(error, &object);
}

static NOINLINE void *finish_miss(weir_pool *pool, weir_cache *cache, const void *site) {
    void *object = NULL;
    return object_or_errno(finish_pop(pool, cache, &(struct asker){.site = site}, &object),
                           &object);
}

/* Only the first two steps, and of those only what needs no lock or system call. */
static void *finish_try(weir_cache *cache, const void *site) {
    weir_pool *pool = cache->start.pool;
    void *object = NULL;
    size_t taken = weir__cache_take(cache, 1, &object, 1, 1);
    if (!taken && !(load_relaxed(&pool->depot.mode) & MODE_SHUT_DOWN))
        cache_draw(cache, taken = weir__depot_get_loose(&pool->depot, &object, 1));
    begin_uses(pool, &object, taken);
    if (cache->must_serve) /* only in a pool with waiters, which is not for a real-time thread */
        weir__tend_caches(pool, cache);
    if (!taken || !needs_screening(pool))
        return object;
    struct request request = {.out = &object,
                              .least = 1,
                              .most = 1,
                              .taken = 1,
                              .asker = &(struct asker){.site = site},
                              .never_grows = true};
    return screen(pool, &request) ? NULL : object;
}

/* Each way in notes its own return address, which is where a leak report points. */

NOINLINE void *weir_hand_out_(weir_pool *pool, void *object, bool may_grow) {
    return hand_out(pool, object, may_grow, RETURN_ADDRESS());
}

NOINLINE void *weir_acquire_miss_(weir_pool *pool, weir_cache *cache) {
    return finish_miss(pool, cache, RETURN_ADDRESS());
}

NOINLINE void *weir_try_miss_(weir_cache *cache) {
    return finish_try(cache, RETURN_ADDRESS());
}

NOINLINE void *weir_acquire(weir_pool *pool) {
    struct weir_front_ *front;
    void *object;
    if (!weir_find_front_(pool, this_thread(weir_thread_), &front) || !weir_pop_(front, &object))
        return finish_miss(pool, NULL, RETURN_ADDRESS());
    return weir_mark_in_use_(front->unmark, object)
               ? object
               : hand_out(pool, object, true, RETURN_ADDRESS());
}

static ALWAYS_INLINE void *acquire_from(weir_cache *cache, bool may_grow, const void *site) {
    weir_pool *pool = cache->start.pool;
    void *object;
    if (!weir_pop_(&cache->start.front, &object))
        return may_grow ? finish_miss(pool, cache, site) : finish_try(cache, site);
    return weir_mark_in_use_(cache->start.front.unmark, object)
               ? object
               : hand_out(pool, object, may_grow, site);
}

NOINLINE void *weir_cache_acquire(weir_cache *cache) {
    return acquire_from(cache, true, RETURN_ADDRESS());
}

NOINLINE void *weir_cache_try_acquire(weir_cache *cache) {
    return acquire_from(cache, false, RETURN_ADDRESS());
}

static ALWAYS_INLINE int deliver(const weir_pool *pool, int error, void *object, void **out) {
    *out = error ? NULL : object;
    if (pool->settings.watched)
        weir__annotate_written(out, sizeof *out);
    return error;
}

static NOINLINE int deliver_miss(weir_pool *pool, struct asker *asker, void **out) {
    void *object = NULL;
    int error = finish_pop(pool, NULL, asker, &object);
    return deliver(pool, error, object, out);
}

static NOINLINE int deliver_hit(weir_pool *pool, struct asker *asker, void **out, void *object) {
    int error = finish_hit(pool, &object, asker, false);
    return deliver(pool, error, object, out);
}

NOINLINE int weir__acquire_one(weir_pool *pool, struct asker *asker, void **out) {
    struct weir_front_ *front;
    void *object;
    if (!weir_find_front_(pool, this_thread(weir_thread_), &front) || !weir_pop_(front, &object))
        return deliver_miss(pool, asker, out);
    if (!weir_mark_in_use_(front->unmark, object))
        return deliver_hit(pool, asker, out, object);
    *out = object;
    return 0;
}

int weir__acquire_again(weir_pool *pool, struct waiter *waiter, struct asker *asker, void **out) {
    if (!weir__waiter_is_in_a_queue(waiter))
        return weir__acquire_one(pool, asker, out);
    void *object = NULL;
    int error = acquire(
        pool,
        &(struct request){.out = &object, .least = 1, .most = 1, .kept = waiter, .asker = asker});
    return deliver(pool, error, object, out);
}

static NOINLINE int acquire_several(weir_pool *pool, struct request *request, const void *site) {
    struct asker asker = {.site = site};
    struct request whole = *request;
    whole.cache = thread_cache(pool);
    whole.asker = &asker;
    int error = acquire(pool, &whole);
    request->taken = whole.taken;
    return error;
}

/* As weir_pop_(), but it looks first: a move past the floor would hide objects from a drain. */
NOINLINE int weir_acquire_many(weir_pool *pool, void **out, size_t n) {
    struct weir_front_ *front;
    size_t moved = 0;
    if (!n)
        return 0;
    if (weir_find_front_(pool, this_thread(weir_thread_), &front) && !pool->settings.observed) {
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

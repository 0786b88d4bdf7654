/* Stage 3 of an acquire (see pool/acquire.c), and weir_reserve(), in a pool that has a constructor.
 *
 * An acquire makes passes as in a plain pool, and differs in how the pool grows. With `construct`
 * it builds an object itself. With `start_construct` it only starts the work, and gives EAGAIN. It
 * gives EAGAIN too if the pace allows no attempt now, so that a caller that can wait does so.
 * If its own `construct` fails, it returns that error, unless a drain still finds a free object.
 *
 * In a group that is full, it first evicts another member's free object, to make room. */
#include "construct.h"

#include "../pool/object.h"

/* An acquire, while it has the lock. */
struct need {
    struct request *request;
    struct call call;
    struct waiter *promised_to; /* whose room it comes for, until its first pass; or NULL */
    bool drained;               /* a drain has ended, and the lock has been held ever since */
    int error;                  /* why it may build no more; a drain may still find an object */
};

/* 1. In a group. */

/* The call has a permit for one more object, and for `others` besides. It keeps them, and its place
 * in the pace, while the lock is dropped. Its next pass finds that it holds EXPECTING. */
static int evict_for(weir_pool *pool, struct call *call, size_t others) {
    weir__call_hold(pool, call, GATHERING, 0);
    weir__call_hold(pool, call, KEEPING, others);
    weir__call_hold(pool, call, EXPECTING, 1);
    return weir__group_evict(pool) ? LOOK_AGAIN : ENOBUFS;
}

/* Gives up what the call held while it had dropped the lock. True if that was room. */
static bool drop_permits(weir_pool *pool, struct call *call) {
    bool expecting = call->holds[EXPECTING];
    weir__call_hold(pool, call, EXPECTING, 0);
    weir__call_hold(pool, call, KEEPING, 0);
    return expecting;
}

/* The hook runs at once, and the call keeps what that may build before it returns. */
static int start_for(weir_pool *pool, struct call *call, size_t permits) {
    call->built++;
    if (!weir__start_one(pool))
        return ENOMEM;
    weir__call_hold(pool, call, GATHERING, 0);
    weir__call_hold(pool, call, KEEPING, permits);
    unlock_and_serve(pool);
    pool_lock(pool);
    return LOOK_AGAIN;
}

/* For a member that is `missing` some objects. Returns as a pass does, but UNDECIDED if the group
 * does not stand in the way. */
static int supply_member(weir_pool *pool, struct need *need, size_t missing, bool promised) {
    const struct request *request = need->request;
    struct call *call = &need->call;
    bool deferred = pool->settings.config.start_construct;
    size_t arriving = pool->ledger.held[ARRIVING], available = request->least - missing;
    bool waits = !promised && weir__group_should_wait(pool, request->caller);
    if (excess(request->least, arriving) > weir__group_spare(pool))
        return ENOBUFS;
    bool builds =
        !deferred || (call->built < request->least && weir__group_spare(pool) > available &&
                      attempts_to_come(pool) < pool->waiters.count + missing);
    if (!builds || max_size(excess(missing, arriving), 1) > weir__ledger_room_to_grow(pool) ||
        !(promised || weir__pace_allows(pool)))
        return UNDECIDED;
    if (!weir__group_has_room(pool, promised)) {
        if (waits)
            return ENOBUFS;
        if (!promised)
            weir__attempt_begun(pool);
        return evict_for(pool, call,
                         deferred ? available + min_size(arriving, missing - 1)
                                  : request->least - 1);
    }
    if (deferred)
        return start_for(pool, call, available + min_size(arriving + 1, missing));
    /* Or two bulk acquires could evict each other's objects for ever. */
    weir__call_hold(pool, call, KEEPING, request->least - 1);
    if (!promised || request->least == 1)
        return UNDECIDED;
    need->error = weir__construct_free_object(pool, call, false);
    return LOOK_AGAIN;
}

/* One step of weir_reserve(), where the pace and the pool's own room allow it. */
static int reserve_for_member(weir_pool *pool, struct call *call) {
    for (bool promised = false; !weir__group_has_room(pool, promised);
         promised = drop_permits(pool, call)) {
        size_t own = weir__ledger_untaken(pool);
        if (weir__group_spare(pool) <= own ||
            evict_for(pool, call, own + pool->ledger.held[ARRIVING]) == ENOBUFS)
            return ENOBUFS;
    }
    if (pool->shut_down || !weir__ledger_room(pool))
        return UNDECIDED;
    if (pool->settings.config.construct)
        return weir__construct_free_object(pool, call, true);
    if (!weir__start_one(pool))
        return ENOMEM;
    call->work += WEIR_STEP / MOST_STARTED_AT_ONCE;
    end_step(pool, call);
    return 0;
}

/* 2. In any pool. */

/* A slow `construct` could never keep up with neighbours that took what it built, and discarded it.
 * So while there is room, they leave a bulk acquire its objects and build their own. */
static bool should_leave_to_bulk(const weir_pool *pool) {
    return pool->ledger.held[WANTING] >= weir__ledger_available(pool) &&
           pool->settings.config.construct && weir__ledger_room_to_grow(pool) &&
           weir__may_construct(pool);
}

/* The pool is drained, too few are free, and the caller may not construct the rest. */
static int refuse(weir_pool *pool, size_t missing) {
    if (missing > weir__ledger_room_to_grow(pool) + pool->ledger.held[ARRIVING])
        return ENOBUFS;
    if (pool->settings.config.start_construct)
        weir__start_constructions(pool, pool->waiters.count + missing);
    return EAGAIN;
}

/* Room that was promised to the caller, or that it has made in a group, is its own for as long as
 * we keep the lock. True if it has any. */
static bool collect_promise(weir_pool *pool, struct need *need) {
    struct waiter *waiter = need->promised_to;
    bool promised = waiter && weir__queue_remove(&upkeep_of(pool)->promised, waiter);
    if (promised)
        waiter->error = 0;
    need->promised_to = NULL;
    return drop_permits(pool, &need->call) || promised;
}

/* One pass: gathers what it can, and then does the first thing that applies. Returns 0, an error,
 * or LOOK_AGAIN. */
static int take_or_construct(weir_pool *pool, struct need *need) {
    const weir_config *config = &pool->settings.config;
    struct request *request = need->request;
    struct call *call = &need->call;
    bool found_more = weir__gather_for(pool, call, request), promised = collect_promise(pool, need);
    bool was_drained = need->drained;
    need->drained = false; /* most of what follows drops the lock */

    size_t ready = weir__ledger_ready(pool), missing = excess(request->least, ready);
    bool has_attempt = promised || (call->built && pool->ledger.held[ARRIVING]);
    if (missing && !has_attempt && !need->error && fails_fast(pool) && weir__is_backing_off(pool))
        need->error = weir__last_error(pool);
    int result = missing && !need->error && in_group(pool)
                     ? supply_member(pool, need, missing, promised)
                     : UNDECIDED;
    if (result != UNDECIDED)
        return result;
    bool can_construct = config->construct && !need->error &&
                         missing <= weir__ledger_room_to_grow(pool) &&
                         (promised || weir__may_construct(pool));
    /* By default, nobody constructs an object while one lies free in another thread's cache. */
    bool drains_first = config->growth == WEIR_GROW_DEFAULT;
    bool constructs_its_own =
        request->least == 1 && !need->error &&
        (ready ? should_leave_to_bulk(pool)
               : can_construct && (promised || (drains_first && was_drained)));

    if (constructs_its_own) {
        if (!(need->error = weir__construct_for(pool, call, request)))
            return 0;
    } else if (!missing) {
        weir__take_gathered(pool, call, request);
        return 0;
    } else if (found_more) {
        need->drained = !end_step(pool, call) && was_drained;
    } else if (!was_drained && (drains_first || !can_construct)) {
        need->drained = weir__drain_for_shortage(pool, call);
    } else if (can_construct) { /* free ones, for the next pass to take */
        need->error = weir__construct_by_policy(pool, call, missing);
    } else {
        return need->error ? need->error : refuse(pool, missing);
    }
    return LOOK_AGAIN;
}

/* `*serial` is the pool's, as it was when the lock was taken. */
static int lock_and_supply(weir_pool *pool, struct need *need, uint32_t *serial) {
    begin_call(pool, &need->call);
    *serial = load_relaxed(&pool->serial);
    if (pool->waiters.first) /* they come first */
        serve_all(pool);
    int result = LOOK_AGAIN;
    while (result == LOOK_AGAIN) {
        if (pool->shut_down)
            result = ECANCELED;
        else if (need->request->least > weir__ledger_limit(pool))
            result = ENOBUFS;
        else
            result = take_or_construct(pool, need);
    }
    if (result == ENOBUFS)
        add_relaxed(&pool->exhausted, 1);
    end_call(pool, &need->call);
    return result;
}

/* The end of the call may start a construction that finishes at once. A new serial number shows
 * that, and is worth one more try. */
static int supply_for(weir_pool *pool, struct request *request, struct waiter *promised_to) {
    uint32_t serial;
    int error = lock_and_supply(
        pool, &(struct need){.request = request, .promised_to = promised_to}, &serial);
    return error == EAGAIN && load_relaxed(&pool->serial) != serial
               ? lock_and_supply(pool, &(struct need){.request = request}, &serial)
               : error;
}

int weir__supply(weir_pool *pool, struct request *request) {
    return supply_for(pool, request, NULL);
}

int weir__supply_promised(weir_pool *pool, struct waiter *waiter, struct caller *caller,
                          void **out) {
    void *object = NULL;
    struct request request = {.out = &object, .least = 1, .most = 1, .caller = caller};
    caller_start(pool, caller);
    int error = supply_for(pool, &request, waiter);
    if (!error) {
        weir__object_begin_use(pool, object);
        error = screen_taken(pool, &request);
    }
    *out = error ? NULL : object;
    weir__annotate_written(out, sizeof *out);
    return error;
}

int weir__supply_ahead(weir_pool *pool, struct call *call, size_t total) {
    struct upkeep *upkeep = upkeep_of(pool);
    const size_t *held = pool->ledger.held;
    if (in_group(pool) && weir__pace_allows(pool) && weir__ledger_room(pool) &&
        ledger_built(&pool->ledger) + held[ARRIVING] < total + held[DESTRUCTING] + held[SHEDDING])
        return reserve_for_member(pool, call);
    if (pool->settings.config.start_construct) {
        upkeep->goal = max_size(upkeep->goal, total);
        return EINPROGRESS;
    }
    if (!weir__may_construct(pool))
        return upkeep->pause ? (int)pool->counts.construct_error : UNDECIDED;
    return weir__ledger_room(pool) ? weir__construct_free_object(pool, call, true) : UNDECIDED;
}

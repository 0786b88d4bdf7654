/* Runs constructors. Room and a slot are taken first, and the hook runs with no lock, so the
 * capacity holds however long that takes. A failure gives both back, and the end of that critical
 * section offers the room to the next waiter.
 *
 * `construct` runs on the thread that needs the object. A waiter for which only room has come free
 * is told EAGAIN, is promised that room, and comes back to construct for itself.
 *
 * `start_construct` only begins the work, and weir_constructed() ends it. Meanwhile it is a call in
 * progress like any other, but on the heap. Its hook runs as a waiter's callback does: on the
 * thread that saw the need, once that has dropped the lock.
 *
 * With `backoff_ns`, which `start_construct` always has, attempts after a failure are begun one at
 * a time, with a pause before each. The pause doubles each time that one fails, up to
 * `max_backoff_ns`, and ends when one succeeds. Without it, the next attempt may begin at once.
 *
 * In a group that is full, the thread that needs an object first evicts another member's. So there,
 * a waiter is promised room and comes back for it with either hook. It does the same for room that
 * a call on another member has freed, so that our hook does not hold up that call.
 */
#include "upkeep.h"

#include "../os/os.h"
#include "../pool/grow.h"
#include "../pool/object.h"
#include "../pool/shrink.h"
#include "../pool/wait.h"

enum { MOST_STARTED_AT_ONCE = 64 }; /* each one that ends starts more */

struct construction {
    weir_waiter start;
    struct call call;
    bool retry; /* it began while there was a pause, so its failure doubles that */
    int64_t began;
    struct construction *next_spare;
};

/* 1. The pace. */

static bool below_limit(const weir_pool *pool) {
    size_t limit = pool->settings.config.max_constructing;
    return !limit || pool->ledger.held[BUILDING] + promised_room(pool) < limit;
}

static bool is_backing_off(const weir_pool *pool) {
    return upkeep_of(pool)->pause && weir__os_now() < upkeep_of(pool)->next_attempt;
}

static bool pace_allows(const weir_pool *pool) {
    return below_limit(pool) && !is_backing_off(pool);
}

static bool in_group(const weir_pool *pool) {
    return upkeep_of(pool)->seat.group;
}

/* Whether the hook may be left to this thread. A turn is given by a call on any member. */
static bool starts_here(const weir_pool *pool) {
    return pool->settings.config.start_construct &&
           !(in_group(pool) && upkeep_of(pool)->seat.group->dealing);
}

bool weir__may_construct(const weir_pool *pool) {
    return pace_allows(pool) && (!in_group(pool) || weir__group_has_room(pool, false));
}

int64_t weir__next_attempt(const weir_pool *pool) {
    const struct upkeep *upkeep = upkeep_of(pool);
    bool paused = upkeep->pause && below_limit(pool) && weir__ledger_room(pool);
    return paused ? upkeep->next_attempt : INT64_MAX;
}

/* One has begun, or been promised to a waiter, and either starts the next pause. True if it is a
 * retry after a failure. */
static bool attempt_begun(weir_pool *pool) {
    struct upkeep *upkeep = upkeep_of(pool);
    if (upkeep->pause)
        upkeep->next_attempt = weir__os_now() + upkeep->pause;
    return upkeep->pause;
}

/* From an acquire, some errors would say something about the pool. */
static int error_for_caller(int error) {
    bool ours = error == EINPROGRESS || error == EAGAIN || error == ENOBUFS || error == ECANCELED ||
                error == UNDECIDED || error == LOOK_AGAIN;
    return ours ? EIO : error;
}

static bool fails_fast(const weir_pool *pool) {
    return pool->settings.config.flags & WEIR_FAIL_FAST;
}

static int last_error(const weir_pool *pool) {
    return error_for_caller((int)pool->counts.construct_error);
}

/* Leaves one waiter for each object that may yet come free, and so many more. */
static void fail_waiters(weir_pool *pool, size_t more) {
    const size_t *held = pool->ledger.held;
    size_t objects =
        ledger_built(&pool->ledger) + held[BUILDING] - held[DESTRUCTING] - held[SHEDDING];
    while (pool->waiters.count > objects + more)
        weir__waiter_answer(pool->waiters.last, NULL, last_error(pool), NULL);
}

/* The ledger no longer counts it as being built. */
static void attempt_ended(weir_pool *pool, bool retry, int error) {
    const weir_config *config = &pool->settings.config;
    struct upkeep *upkeep = upkeep_of(pool);
    pool->counts.construct_error = error;
    pool->counts.construct_failures += error != 0;
    upkeep->seat.fresh = !error;
    if (error && fails_fast(pool))
        fail_waiters(pool, 0);
    if (!error || !config->backoff_ns) {
        upkeep->pause = 0;
        return;
    }
    /* Attempts that began together and fail together count as one. */
    if (!upkeep->pause)
        upkeep->pause = config->backoff_ns;
    else if (retry)
        upkeep->pause = earlier(2 * upkeep->pause, config->max_backoff_ns);
    upkeep->next_attempt = weir__os_now() + upkeep->pause;
}

/* 2. `construct`. */

static int run_construct(weir_pool *pool, void *object) {
    const weir_config *config = &pool->settings.config;
    struct os_caller caller = weir__os_enter_hook();
    weir__object_uncover(pool, object);
    weir__annotate_arguments();
    int error = config->construct(object, config->context);
    weir__object_cover(pool, object);
    weir__os_leave_hook(caller);
    return error_for_caller(error);
}

/* There is room. On success the object is free, and the caller holds it in `call->slot`. */
static int construct_one(weir_pool *pool, struct call *call, bool page_in) {
    weir__call_hold(pool, call, GATHERING, 0); /* a hook may take long */
    if (!weir__ledger_begin_building(pool, call))
        return ENOMEM;
    bool retry = attempt_begun(pool);
    unlock_and_serve(pool);
    if (page_in)
        weir__object_page_in(pool, call->slot.object);
    int64_t began = weir__os_now();
    int error = run_construct(pool, call->slot.object);
    pool_lock(pool);
    weir__meter_construction(&upkeep_of(pool)->meter, began);
    weir__ledger_end_building(pool, call, !error);
    attempt_ended(pool, retry, error);
    return error;
}

/* Each is free before the next takes room, so the call never withholds more than one. */
static int construct_free_object(weir_pool *pool, struct call *call, bool page_in) {
    int error = construct_one(pool, call, page_in);
    call->built += !error;
    if (!error)
        weir__keep_if_fit(pool, call, call->slot, FIT);
    return error;
}

int weir__construct_ahead(weir_pool *pool, struct call *call) {
    return construct_free_object(pool, call, true);
}

static int construct_by_policy(weir_pool *pool, struct call *call, size_t least) {
    size_t count = weir__growth_wanted(pool, call, least);
    int error = count && !weir__slots_could_hold(&pool->slots, least) ? ENOMEM : 0;
    for (size_t i = 0; i < count && !error && weir__ledger_room(pool) &&
                       weir__may_construct(pool) && !pool->shut_down;
         i++) {
        error = construct_free_object(pool, call, false);
        pool->counts.grows += !i && !error;
    }
    return error;
}

static int construct_for(weir_pool *pool, struct call *call, struct request *request) {
    int error = construct_one(pool, call, false);
    if (!error) {
        pool->counts.grows++;
        *request->out = call->slot.object;
        pool_draw(pool, NULL, request->taken = 1);
    }
    return error;
}

/* 3. `start_construct`. */

/* Until the hook returns, its attempt and those that this thread is yet to begin may never end. So
 * only those who wait already count on them. Returns how many it has set aside. */
static size_t enter_start_hook(weir_pool *pool) {
    struct upkeep *upkeep = upkeep_of(pool);
    pool_lock(pool);
    size_t aside = min_size(
        upkeep->unbegun, excess(pool->ledger.held[ARRIVING], upkeep->aside + pool->waiters.count));
    upkeep->aside += aside;
    upkeep->unbegun = excess(upkeep->unbegun, 1); /* a fork forgets both counts */
    lock_drop(&pool->monitor.lock);
    return aside;
}

static void leave_start_hook(weir_pool *pool, size_t aside) {
    pool_lock(pool);
    upkeep_of(pool)->aside = excess(upkeep_of(pool)->aside, aside);
    weir__group_unpin(pool);
    lock_drop(&pool->monitor.lock);
}

/* How many attempts are in progress that waiters may count on. */
static size_t attempts_to_come(const weir_pool *pool) {
    return excess(pool->ledger.held[ARRIVING], upkeep_of(pool)->aside);
}

/* The construction may end, and be reused, as soon as the hook has been called. */
static void run_start_construct(weir_waiter *start, void *object, int unused) {
    weir_pool *pool = start->context;
    const weir_config *config = &pool->settings.config;
    size_t aside = enter_start_hook(pool);
    (void)unused;
    /* From here on it is no one thread's, and so the child of any fork gives it up. */
    store_relaxed(&container_of(start, struct construction, start)->call.thread, NULL);
    weir__object_uncover(pool, object);
    int error = config->start_construct(pool, object, config->context);
    if (error)
        weir_constructed(pool, object, error);
    leave_start_hook(pool, aside);
}

/* False if out of memory. */
static bool start_one(weir_pool *pool) {
    struct upkeep *upkeep = upkeep_of(pool);
    if (!upkeep->spare &&
        !(upkeep->spare = weir__memory_take(&pool->memory, sizeof *upkeep->spare)))
        return false;
    struct construction *construction = upkeep->spare;
    struct call *call = &construction->call;
    weir__call_list(pool, call);
    if (!weir__ledger_begin_building(pool, call)) {
        weir__call_forget(pool, call);
        return false;
    }
    weir__call_hold(pool, call, ARRIVING, 1);
    upkeep->spare = construction->next_spare;
    construction->retry = attempt_begun(pool);
    construction->began = weir__os_now();
    record_of(pool, call->slot.index)->construction = construction;
    construction->start = (weir_waiter){.ready = run_start_construct, .context = pool};
    waiter_of(&construction->start)->object = call->slot.object;
    weir__owe_callback(waiter_of(&construction->start));
    upkeep->unbegun++;
    upkeep->seat.pins += in_group(pool); /* this may be a call on another member */
    return true;
}

/* How many should be in progress, if callers lack so many: weir_reserve() or `min_idle` may want
 * more, and the growth policy none. */
static size_t constructions_wanted(const weir_pool *pool, size_t asked_for) {
    const struct upkeep *upkeep = upkeep_of(pool);
    size_t goal = min_size(upkeep->goal, weir__ledger_limit(pool));
    size_t ahead = max_size(excess(goal, ledger_built(&pool->ledger)), upkeep->idle_lacking);
    bool on_demand = asked_for && pool->settings.config.growth != WEIR_GROW_NEVER;
    size_t aside = pool->ledger.held[ARRIVING] - attempts_to_come(pool);
    return max_size(on_demand ? asked_for + aside : 0, ahead);
}

/* Starts as many as it may, until that many are in progress. */
static void start_constructions(weir_pool *pool, size_t asked_for) {
    struct upkeep *upkeep = upkeep_of(pool);
    if (ledger_built(&pool->ledger) >= min_size(upkeep->goal, weir__ledger_limit(pool)))
        upkeep->goal = 0;
    size_t wanted = constructions_wanted(pool, asked_for);
    for (int started = 0; started < MOST_STARTED_AT_ONCE && !pool->shut_down &&
                          pool->ledger.held[ARRIVING] < wanted && weir__ledger_room(pool) &&
                          weir__may_construct(pool);
         started++)
        if (!start_one(pool))
            attempt_ended(pool, true, ENOMEM);
}

static void end_construction(weir_pool *pool, struct call *call, bool succeeded) {
    struct construction *construction = container_of(call, struct construction, call);
    weir__ledger_end_building(pool, call, succeeded);
    weir__call_forget(pool, call);
    record_of(pool, call->slot.index)->construction = NULL;
    construction->next_spare = upkeep_of(pool)->spare;
    upkeep_of(pool)->spare = construction;
}

int weir_constructed(weir_pool *pool, void *object, int error) {
    struct slot slot;
    if (!pool->settings.config.start_construct || !slots_find(&pool->slots, object, &slot))
        return EINVAL;
    struct call call;
    begin_call(pool, &call);
    struct construction *construction = record_of(pool, slot.index)->construction;
    if (construction && load_relaxed(&construction->call.thread)) /* its hook is yet to run */
        construction = NULL;
    if (construction) {
        weir__object_cover(pool, object);
        weir__meter_construction(&upkeep_of(pool)->meter, construction->began);
        end_construction(pool, &construction->call, !error);
        attempt_ended(pool, construction->retry, error);
        pool->counts.grows += !error;
        upkeep_of(pool)->idle_lacking = excess(upkeep_of(pool)->idle_lacking, !error);
    }
    if (construction && !error)
        weir__keep_if_fit(pool, &call, slot, FIT);
    end_call(pool, &call);
    return construction ? 0 : EINVAL;
}

/* With `keep_own`, it leaves those whose hook this thread is yet to run. */
static void abandon_constructions(weir_pool *pool, bool keep_own) {
    for (struct call *call = pool->ledger.calls.first, *next; call; call = next) {
        next = call->next;
        if (call->holds[ARRIVING] && !(keep_own && call_is_this_threads(call))) {
            weir__object_scrub(pool, call->slot.object);
            end_construction(pool, call, false);
        }
    }
}

void weir__constructions_give_up(weir_pool *pool) {
    struct upkeep *upkeep = upkeep_of(pool);
    abandon_constructions(pool, false);
    for (struct construction *spare; (spare = upkeep->spare);) {
        upkeep->spare = spare->next_spare;
        weir__memory_give(&pool->memory, spare, sizeof *spare);
    }
}

/* 4. In a group. */

/* The call has a claim for one more object, and for `others` besides. It keeps them, and its place
 * in the pace, while the lock is dropped. Its next turn finds that it holds EXPECTING. */
static int evict_for(weir_pool *pool, struct call *call, size_t others) {
    weir__call_hold(pool, call, GATHERING, 0);
    weir__call_hold(pool, call, CLAIMING, others);
    weir__call_hold(pool, call, EXPECTING, 1);
    return weir__group_evict(pool) ? LOOK_AGAIN : ENOBUFS;
}

/* Gives up what the call held while it had dropped the lock. True if that was room. */
static bool drop_claims(weir_pool *pool, struct call *call) {
    bool expecting = call->holds[EXPECTING];
    weir__call_hold(pool, call, EXPECTING, 0);
    weir__call_hold(pool, call, CLAIMING, 0);
    return expecting;
}

/* The hook runs at once, and the call claims what that may build before it returns. */
static int start_for(weir_pool *pool, struct call *call, size_t claims) {
    call->built++;
    if (!start_one(pool))
        return ENOMEM;
    weir__call_hold(pool, call, GATHERING, 0);
    weir__call_hold(pool, call, CLAIMING, claims);
    unlock_and_serve(pool);
    pool_lock(pool);
    return LOOK_AGAIN;
}

/* For a member that is `missing` some objects. Returns as supply(), but UNDECIDED if the group does
 * not stand in the way. */
static int supply_member(weir_pool *pool, struct call *call, struct request *request,
                         size_t missing, bool promised) {
    bool deferred = pool->settings.config.start_construct;
    size_t arriving = pool->ledger.held[ARRIVING], available = request->least - missing;
    bool waits = !promised && weir__group_should_wait(pool, request->caller);
    if (excess(request->least, arriving) > weir__group_spare(pool))
        return ENOBUFS;
    bool builds =
        !deferred || (call->built < request->least && weir__group_spare(pool) > available &&
                      attempts_to_come(pool) < pool->waiters.count + missing);
    if (!builds || max_size(excess(missing, arriving), 1) > weir__ledger_room_to_grow(pool) ||
        !(promised || pace_allows(pool)))
        return UNDECIDED;
    if (!weir__group_has_room(pool, promised)) {
        if (waits)
            return ENOBUFS;
        if (!promised)
            attempt_begun(pool);
        return evict_for(pool, call,
                         deferred ? available + min_size(arriving, missing - 1)
                                  : request->least - 1);
    }
    if (deferred)
        return start_for(pool, call, available + min_size(arriving + 1, missing));
    /* Or two bulk acquires could evict each other's objects for ever. */
    weir__call_hold(pool, call, CLAIMING, request->least - 1);
    if (!promised || request->least == 1)
        return UNDECIDED;
    request->error = construct_free_object(pool, call, false);
    return LOOK_AGAIN;
}

/* One step of weir_reserve(), where the pace and the pool's own room allow it. */
static int reserve_for_member(weir_pool *pool, struct call *call) {
    for (bool promised = false; !weir__group_has_room(pool, promised);
         promised = drop_claims(pool, call)) {
        size_t own = weir__ledger_untaken(pool);
        if (weir__group_spare(pool) <= own ||
            evict_for(pool, call, own + pool->ledger.held[ARRIVING]) == ENOBUFS)
            return ENOBUFS;
    }
    if (pool->shut_down || !weir__ledger_room(pool))
        return UNDECIDED;
    if (pool->settings.config.construct)
        return weir__construct_ahead(pool, call);
    if (!start_one(pool))
        return ENOMEM;
    call->work += WEIR_STEP / MOST_STARTED_AT_ONCE;
    end_step(pool, call);
    return 0;
}

/* A callback that does not expect EAGAIN has the thread that would run it come for the room. */
static bool come_for_room(weir_pool *pool, struct waiter *waiter) {
    struct caller caller = caller_of(waiter);
    int error = weir__acquire_again(pool, waiter, &caller, &waiter->object);
    if (error != ENOBUFS && error != EAGAIN) {
        waiter->error = error;
        return true;
    }
    if (waiter->error) { /* the promise was gone, so a cancel has come too late */
        waiter->error = ETIMEDOUT;
        return true;
    }
    pool_lock(pool);
    weir__queue_again(&pool->waiters, waiter);
    unlock_and_serve(pool);
    return false;
}

bool weir__screen_for_member(struct monitor *monitor, struct waiter *waiter) {
    weir_pool *pool = container_of(monitor, weir_pool, monitor);
    bool answered =
        waiter->object ? weir__screen_answer(monitor, waiter) : come_for_room(pool, waiter);
    pool_lock(pool);
    weir__group_unpin(pool);
    lock_drop(&pool->monitor.lock);
    return answered;
}

/* 5. What the pool asks of us: see pool/upkeep.h. */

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
        start_constructions(pool, pool->waiters.count + missing);
    return EAGAIN;
}

static int supply(weir_pool *pool, struct call *call, struct request *request, bool found_more) {
    const weir_config *config = &pool->settings.config;
    /* Room that was promised to the caller is its own for as long as we keep the lock. */
    bool promised = request->promised_to &&
                    weir__queue_remove(&upkeep_of(pool)->promised, request->promised_to);
    if (promised)
        request->promised_to->error = 0;
    request->promised_to = NULL;
    promised |= drop_claims(pool, call);

    size_t ready = weir__ledger_ready(pool);
    size_t missing = excess(request->least, weir__ledger_available(pool));
    bool has_attempt = promised || (call->built && pool->ledger.held[ARRIVING]);
    if (missing && !has_attempt && !request->error && fails_fast(pool) && is_backing_off(pool))
        request->error = last_error(pool);
    int result = missing && !request->error && in_group(pool)
                     ? supply_member(pool, call, request, missing, promised)
                     : UNDECIDED;
    if (result != UNDECIDED)
        return result;
    bool can_construct = config->construct && !request->error &&
                         missing <= weir__ledger_room_to_grow(pool) &&
                         (promised || weir__may_construct(pool));
    /* By default, nobody constructs an object while one lies free in another thread's cache. */
    bool drains_first = config->growth == WEIR_GROW_DEFAULT;
    bool for_itself = request->least == 1 && !request->error &&
                      (ready ? should_leave_to_bulk(pool)
                             : can_construct && (promised || (drains_first && request->drained)));

    /* In order: build the one object that the caller takes; let the pool find or drain some; build
     * free ones for the next turn to take; give up. */
    if (for_itself) {
        if (!(request->error = construct_for(pool, call, request)))
            return 0;
    } else if (!missing || found_more || (!request->drained && (drains_first || !can_construct))) {
        return UNDECIDED;
    } else if (can_construct) {
        request->error = construct_by_policy(pool, call, missing);
    } else {
        return request->error ? request->error : refuse(pool, missing);
    }
    return LOOK_AGAIN;
}

static int supply_ahead(weir_pool *pool, struct call *call, size_t total) {
    struct upkeep *upkeep = upkeep_of(pool);
    const size_t *held = pool->ledger.held;
    if (in_group(pool) && pace_allows(pool) && weir__ledger_room(pool) &&
        ledger_built(&pool->ledger) + held[ARRIVING] < total + held[DESTRUCTING] + held[SHEDDING])
        return reserve_for_member(pool, call);
    if (pool->settings.config.start_construct) {
        upkeep->goal = max_size(upkeep->goal, total);
        return EINPROGRESS;
    }
    if (!weir__may_construct(pool))
        return upkeep->pause ? (int)pool->counts.construct_error : UNDECIDED;
    return weir__ledger_room(pool) ? weir__construct_ahead(pool, call) : UNDECIDED;
}

static bool waiters_lack_objects(const weir_pool *pool) {
    return pool->waiters.count > attempts_to_come(pool) && weir__ledger_room_to_grow(pool);
}

/* No hook may run here, so `construct` and evictions are left to the waiter's own thread. */
static bool offer_room(weir_pool *pool) {
    struct upkeep *upkeep = upkeep_of(pool);
    if (!waiters_lack_objects(pool) || !pace_allows(pool))
        return false;
    if (in_group(pool) && !weir__group_has_room(pool, false) ? !weir__group_take_turn(pool)
                                                             : starts_here(pool))
        return false;
    /* What is arriving is for the oldest, who should stay to get it. */
    struct waiter *waiter = attempts_to_come(pool) ? pool->waiters.last : pool->waiters.first;
    if (in_group(pool) && !upkeep->seat.tells_room && !waiter->sleeper)
        waiter->screen_by = &pool->monitor;
    attempt_begun(pool);
    weir__waiter_answer(waiter, NULL, EAGAIN, &upkeep->promised);
    return true;
}

static size_t count_promised(const weir_pool *pool, bool only_callbacks) {
    return only_callbacks ? upkeep_of(pool)->promised.callbacks : promised_room(pool);
}

void weir__waiter_moved(struct monitor *monitor, struct waiter *waiter, bool joined) {
    weir_pool *pool = container_of(monitor, weir_pool, monitor);
    struct upkeep *upkeep = upkeep_of(pool);
    if (joined)
        return;
    if (upkeep->timekeeper == waiter)
        upkeep->timekeeper = NULL;
    /* This may be a call on another member, and will screen the answer once it has no lock. */
    upkeep->seat.pins += in_group(pool) && load_relaxed(&waiter->queue) == &pool->waiters &&
                         waiter->screen_by && !waiter->sleeper;
}

/* Any blocked thread will do. It is remembered, since many callbacks may be ahead of it. */
static struct waiter *find_timekeeper(weir_pool *pool) {
    struct upkeep *upkeep = upkeep_of(pool);
    if (!upkeep->timekeeper && pool->waiters.count > pool->waiters.callbacks) {
        struct waiter *waiter = pool->waiters.first;
        while (!waiter->sleeper)
            waiter = waiter->next;
        upkeep->timekeeper = waiter;
        pool->monitor.moved = weir__waiter_moved;
    }
    return upkeep->timekeeper;
}

/* If only the back-off stands in the way, a blocked thread serves the queue when that ends. */
static void set_timer(weir_pool *pool) {
    int64_t at = weir__next_attempt(pool);
    if (at == INT64_MAX ||
        constructions_wanted(pool, pool->waiters.count) <= pool->ledger.held[ARRIVING])
        return;
    struct waiter *waiter = find_timekeeper(pool);
    if (waiter)
        wake_waiter_at(pool, waiter, at);
}

/* Once the pace allows, it is for the group to say when a member goes on, and not for a timer. */
static void member_served(weir_pool *pool, bool starved) {
    bool allowed = pace_allows(pool);
    if (starved && !allowed)
        set_timer(pool);
    bool waiting = pool->waiters.first && !pool->ledger.held[RELEASING_ALL] && !pool->shut_down;
    weir__group_served(pool, waiting && (weir__ledger_untaken(pool) > weir__ledger_surplus(pool) ||
                                         (allowed && waiters_lack_objects(pool))));
}

static void served(weir_pool *pool, bool starved) {
    if (pool->shut_down)
        weir__queue_forget(&upkeep_of(pool)->promised);
    if (starts_here(pool))
        start_constructions(pool, starved ? pool->waiters.count : 0);
    /* In a full group, the next attempt may have to wait. One waiter is enough for that. */
    if (starved && fails_fast(pool) && upkeep_of(pool)->pause)
        fail_waiters(pool, !is_backing_off(pool));
    if (in_group(pool))
        member_served(pool, starved);
    else if (starved)
        set_timer(pool);
    INVARIANT(!pool->settings.config.max_constructing ||
              pool->ledger.held[BUILDING] + count_promised(pool, false) <=
                  pool->settings.config.max_constructing);
}

static void trimming(weir_pool *pool, size_t keep_free) {
    struct upkeep *upkeep = upkeep_of(pool);
    if (keep_free < upkeep->goal)
        upkeep->goal = 0;
    upkeep->idle_lacking = min_size(upkeep->idle_lacking, keep_free);
}

static void after_fork(weir_pool *pool) {
    weir__queue_forget(&upkeep_of(pool)->promised);
    abandon_constructions(pool, true);
    upkeep_of(pool)->unbegun = upkeep_of(pool)->aside = 0;
    look_abandon(pool, &upkeep_of(pool)->schedule);
}

void weir__construct_ops(struct upkeep_ops *ops) {
    ops->supply = supply;
    ops->supply_ahead = supply_ahead;
    ops->offer_room = offer_room;
    ops->promised = count_promised;
    ops->served = served;
    ops->trimming = trimming;
    ops->after_fork = after_fork;
}

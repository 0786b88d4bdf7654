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
 * After a failure, attempts are begun one at a time, with a pause before each. The pause doubles
 * each time that one fails, and ends when one succeeds.
 */
#include "upkeep.h"

#include "../os/os.h"
#include "../pool/grow.h"
#include "../pool/object.h"
#include "../pool/shrink.h"

enum { MOST_STARTED_AT_ONCE = 64 }; /* each one that ends starts more */

struct construction {
    weir_waiter start;
    struct call call;
    bool retry;
    struct construction *next_spare;
};

/* 1. The pace. */

static bool below_limit(const weir_pool *pool) {
    size_t limit = pool->settings.config.max_constructing;
    return !limit || pool->ledger.held[BUILDING] + upkeep_of(pool)->promised.count < limit;
}

bool weir__may_construct(const weir_pool *pool) {
    const struct upkeep *upkeep = upkeep_of(pool);
    return below_limit(pool) && (!upkeep->pause || weir__os_now() >= upkeep->next_attempt);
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

static void attempt_ended(weir_pool *pool, bool retry, int error) {
    const weir_config *config = &pool->settings.config;
    struct upkeep *upkeep = upkeep_of(pool);
    pool->counts.construct_error = error;
    pool->counts.construct_failures += error != 0;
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
    /* From an acquire, these would say something about the pool. */
    bool ours = error == EINPROGRESS || error == EAGAIN || error == ENOBUFS || error == ECANCELED ||
                error == UNDECIDED || error == LOOK_AGAIN;
    return ours ? EIO : error;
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
    int error = run_construct(pool, call->slot.object);
    pool_lock(pool);
    attempt_ended(pool, retry, error);
    weir__ledger_end_building(pool, call, !error);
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

/* The construction may end, and be reused, as soon as the hook has been called. */
static void run_start_construct(weir_waiter *start, void *object, int unused) {
    weir_pool *pool = start->context;
    const weir_config *config = &pool->settings.config;
    (void)unused;
    /* From here on it is no one thread's, and so the child of any fork gives it up. */
    store_relaxed(&container_of(start, struct construction, start)->call.thread, NULL);
    weir__object_uncover(pool, object);
    int error = config->start_construct(pool, object, config->context);
    if (error)
        weir_constructed(pool, object, error);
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
    record_of(pool, call->slot.index)->construction = construction;
    construction->start = (weir_waiter){.ready = run_start_construct, .context = pool};
    waiter_of(&construction->start)->object = call->slot.object;
    weir__owe_callback(waiter_of(&construction->start));
    return true;
}

/* How many should be in progress, if callers lack so many: weir_reserve() or `min_idle` may want
 * more, and the growth policy none. */
static size_t constructions_wanted(const weir_pool *pool, size_t asked_for) {
    const struct upkeep *upkeep = upkeep_of(pool);
    size_t goal = min_size(upkeep->goal, weir__ledger_limit(pool));
    size_t ahead = max_size(excess(goal, ledger_built(&pool->ledger)), upkeep->idle_lacking);
    return max_size(pool->settings.config.growth == WEIR_GROW_NEVER ? 0 : asked_for, ahead);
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
        attempt_ended(pool, construction->retry, error);
        end_construction(pool, &construction->call, !error);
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

/* 4. What the pool asks of us: see pool/upkeep.h. */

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
    request->promised_to = NULL;

    size_t ready = weir__ledger_ready(pool);
    size_t missing = excess(request->least, weir__ledger_available(pool));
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
    if (pool->settings.config.start_construct) {
        upkeep->goal = max_size(upkeep->goal, total);
        return EINPROGRESS;
    }
    if (!weir__may_construct(pool))
        return upkeep->pause ? (int)pool->counts.construct_error : UNDECIDED;
    return weir__ledger_room(pool) ? weir__construct_ahead(pool, call) : UNDECIDED;
}

/* No hook may run here, so `construct` is left to the waiter's own thread. */
static bool offer_room(weir_pool *pool) {
    if (!pool->settings.config.construct || !weir__ledger_room_to_grow(pool) ||
        !weir__may_construct(pool))
        return false;
    attempt_begun(pool);
    weir__waiter_answer(pool->waiters.first, NULL, EAGAIN, &upkeep_of(pool)->promised);
    return true;
}

static size_t count_promised(const weir_pool *pool, bool only_callbacks) {
    const struct queue *promised = &upkeep_of(pool)->promised;
    return only_callbacks ? promised->callbacks : promised->count;
}

static void forget_timekeeper(struct monitor *monitor, struct waiter *waiter, bool joined) {
    struct upkeep *upkeep = upkeep_of(container_of(monitor, weir_pool, monitor));
    if (!joined && upkeep->timekeeper == waiter)
        upkeep->timekeeper = NULL;
}

/* Any blocked thread will do. It is remembered, since many callbacks may be ahead of it. */
static struct waiter *find_timekeeper(weir_pool *pool) {
    struct upkeep *upkeep = upkeep_of(pool);
    if (!upkeep->timekeeper && pool->waiters.count > pool->waiters.callbacks) {
        struct waiter *waiter = pool->waiters.first;
        while (!waiter->sleeper)
            waiter = waiter->next;
        upkeep->timekeeper = waiter;
        pool->monitor.moved = forget_timekeeper;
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
    if (!waiter || waiter->wake_at == at)
        return;
    waiter->wake_at = at;
    if (pool->monitor.serving != waiter)
        sync_signal(waiter->sleeper);
}

static void served(weir_pool *pool, bool starved) {
    const weir_config *config = &pool->settings.config;
    if (pool->shut_down)
        weir__queue_forget(&upkeep_of(pool)->promised);
    if (config->start_construct)
        start_constructions(pool, starved ? pool->waiters.count : 0);
    if (starved)
        set_timer(pool);
    INVARIANT(!config->max_constructing ||
              pool->ledger.held[BUILDING] + count_promised(pool, false) <=
                  config->max_constructing);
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

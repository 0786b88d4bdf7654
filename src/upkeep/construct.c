/* Runs constructors. Room and a slot are taken first, and the hook runs with no lock, so the
 * capacity holds however long that takes. A failure gives both back.
 *
 * `construct` runs on the thread that needs the object, and only that caller gets its error.
 *
 * `start_construct` only begins the work, and weir_constructed() ends it. Meanwhile it is a call in
 * progress like any other, but on no stack. Its hook runs as a waiter's callback does: on the
 * thread that saw the need, once that has dropped the lock. No caller gets its error.
 *
 * After a failure of either, waiters stay queued, unless the pool has WEIR_FAIL_FAST. The end of
 * that critical section uses the room for another attempt (promise.c), or has that made once the
 * pause after a failure is over (pace.c). */
#include "construct.h"

#include "../pool/grow.h"
#include "../pool/object.h"

/* 1. `construct`. */

static int run_construct(weir_pool *pool, void *object) {
    const weir_config *config = &pool->settings.config;
    struct os_caller caller = weir__os_enter_hook();
    weir__object_uncover(pool, object);
    weir__annotate_arguments();
    int error = config->construct(object, config->context);
    weir__object_cover(pool, object);
    weir__os_leave_hook(caller);
    return weir__error_for_caller(error);
}

/* There is room. On success the object is free, and the caller holds it in `call->slot`. */
static int construct_one(weir_pool *pool, struct call *call, bool page_in) {
    weir__call_hold(pool, call, GATHERING, 0); /* a hook may take long */
    if (!weir__ledger_begin_building(pool, call))
        return ENOMEM;
    bool retry = weir__attempt_begun(pool);
    unlock_and_serve(pool);
    if (page_in)
        weir__object_page_in(pool, call->slot.object);
    int64_t began = weir__os_now();
    int error = run_construct(pool, call->slot.object);
    pool_lock(pool);
    weir__meter_construction(&upkeep_of(pool)->meter, began);
    weir__ledger_end_building(pool, call, !error);
    weir__attempt_ended(pool, retry, error);
    return error;
}

/* Each is free before the next takes room, so the call never withholds more than one. */
int weir__construct_free_object(weir_pool *pool, struct call *call, bool page_in) {
    int error = construct_one(pool, call, page_in);
    call->built += !error;
    if (!error)
        weir__keep_if_fit(pool, call, call->slot, FIT);
    return error;
}

int weir__construct_by_policy(weir_pool *pool, struct call *call, size_t least) {
    size_t count = weir__growth_wanted(pool, call, least);
    int error = count && !weir__slots_could_hold(&pool->slots, least) ? ENOMEM : 0;
    for (size_t i = 0; i < count && !error && weir__ledger_room(pool) &&
                       weir__may_construct(pool) && !pool->shut_down;
         i++) {
        error = weir__construct_free_object(pool, call, false);
        pool->counts.grows += !i && !error;
    }
    return error;
}

int weir__construct_for(weir_pool *pool, struct call *call, struct request *request) {
    int error = construct_one(pool, call, false);
    if (!error) {
        pool->counts.grows++;
        *request->out = call->slot.object;
        pool_draw(pool, NULL, request->taken = 1);
    }
    return error;
}

/* 2. `start_construct`. */

struct construction {
    weir_waiter start;
    struct call call;
    bool retry; /* it began while there was a pause, so its failure doubles that */
    int64_t began;
    struct construction *next_spare;
};

/* The hook may hang, and hold up its own attempt and those that this thread is yet to begin. So any
 * of those that no waiter needs now are set `aside` until it returns, and a waiter that comes
 * meanwhile gets an attempt of its own. Returns how many it has set aside. */
static size_t enter_start_hook(weir_pool *pool) {
    struct upkeep *upkeep = upkeep_of(pool);
    pool_lock(pool);
    size_t aside = min_size(
        upkeep->unbegun, excess(pool->ledger.held[ARRIVING], upkeep->aside + pool->waiters.count));
    upkeep->aside += aside;
    upkeep->unbegun = excess(upkeep->unbegun, 1); /* a fork forgets both counts */
    lock_drop(&pool->arbiter.lock);
    return aside;
}

static void leave_start_hook(weir_pool *pool, size_t aside) {
    pool_lock(pool);
    upkeep_of(pool)->aside = excess(upkeep_of(pool)->aside, aside);
    weir__group_unreference(pool);
    lock_drop(&pool->arbiter.lock);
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

bool weir__start_one(weir_pool *pool) {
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
    construction->retry = weir__attempt_begun(pool);
    construction->began = weir__os_now();
    record_of(pool, call->slot.index)->construction = construction;
    construction->start = (weir_waiter){.ready = run_start_construct, .context = pool};
    waiter_of(&construction->start)->object = call->slot.object;
    weir__owe_callback(waiter_of(&construction->start));
    upkeep->unbegun++;
    upkeep->seat.references += in_group(pool); /* this may be a call on another member */
    return true;
}

/* weir_reserve() or `min_idle` may want more than callers lack, and the growth policy none. */
size_t weir__constructions_wanted(const weir_pool *pool, size_t asked_for) {
    const struct upkeep *upkeep = upkeep_of(pool);
    size_t goal = min_size(upkeep->goal, weir__ledger_limit(pool));
    size_t ahead = max_size(excess(goal, ledger_built(&pool->ledger)), upkeep->idle_lacking);
    bool on_demand = asked_for && pool->settings.config.growth != WEIR_GROW_NEVER;
    size_t aside = pool->ledger.held[ARRIVING] - attempts_to_come(pool);
    return max_size(on_demand ? asked_for + aside : 0, ahead);
}

void weir__start_constructions(weir_pool *pool, size_t asked_for) {
    struct upkeep *upkeep = upkeep_of(pool);
    if (ledger_built(&pool->ledger) >= min_size(upkeep->goal, weir__ledger_limit(pool)))
        upkeep->goal = 0;
    size_t wanted = weir__constructions_wanted(pool, asked_for);
    for (int started = 0; started < MOST_STARTED_AT_ONCE && !pool->shut_down &&
                          pool->ledger.held[ARRIVING] < wanted && weir__ledger_room(pool) &&
                          weir__may_construct(pool);
         started++)
        if (!weir__start_one(pool))
            weir__attempt_ended(pool, true, ENOMEM);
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
        weir__attempt_ended(pool, construction->retry, error);
        pool->counts.grows += !error;
        upkeep_of(pool)->idle_lacking = excess(upkeep_of(pool)->idle_lacking, !error);
    }
    if (construction && !error)
        weir__keep_if_fit(pool, &call, slot, FIT);
    end_call(pool, &call);
    return construction ? 0 : EINVAL;
}

void weir__abandon_constructions(weir_pool *pool, bool keep_own) {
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
    weir__abandon_constructions(pool, false);
    for (struct construction *spare; (spare = upkeep->spare);) {
        upkeep->spare = spare->next_spare;
        weir__memory_give(&pool->memory, spare, sizeof *spare);
    }
}

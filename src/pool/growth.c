/* The growth policies, and weir_reserve(). */
#include "growth.h"

#include "../os/annotate.h"
#include "../os/os.h"
#include "construct.h"
#include "object.h"
#include "screen.h"

enum {
    BYTES_PER_WORK = 128, /* a page fault costs about as much as moving 32 objects */
    LONGEST_IN_A_STEP = 256 << 10,
    RESERVE_POLL_NS = 500000,
};

/* Takes room and a slot, and fills that in with no lock. The caller then holds `call->slot`. */
static int build_one(weir_pool *pool, struct call *call, bool page_in) {
    weir__call_hold(pool, call, GATHERING, 0); /* a hook may take long */
    if (!weir__ledger_begin_construct(pool, call))
        return ENOMEM;
    bool retry = weir__attempt_begun(pool);
    unlock_and_serve(pool);
    if (page_in)
        weir__object_page_in(pool, call->slot.object);
    int error = weir__object_construct(pool, call->slot.object);
    pool_lock(pool);
    weir__attempt_ended(pool, retry, error);
    weir__ledger_end_construct(pool, call, !error);
    return error;
}

/* Each is free before the next takes room, so the call never withholds more than one. */
static int build_free_object(weir_pool *pool, struct call *call, bool page_in) {
    int error = build_one(pool, call, page_in);
    call->built += !error;
    if (!error)
        weir__keep_if_fit(pool, call, call->slot, FIT);
    return error;
}

int weir__grow_one(weir_pool *pool, struct call *call, void **object) {
    int error = build_one(pool, call, false);
    if (!error) {
        pool->counts.grows++;
        *object = call->slot.object;
    }
    return error;
}

static bool place(weir_pool *pool, struct call *call, size_t wanted, bool page_in) {
    size_t stride = pool->settings.layout.stride;
    size_t work = 1 + min_size(stride, LONGEST_IN_A_STEP) / BYTES_PER_WORK;
    struct slot slot;
    for (size_t done = 0; wanted-- && pool->ledger.unplaced && done < WEIR_STEP; done += work) {
        if (!weir__ledger_place(pool, &slot))
            return false;
        if (page_in)
            weir__object_page_in(pool, slot.object);
        chain_append(&pool->ledger.hot, &pool->slots.links, slot.index);
        call->work += work;
        call->built++;
    }
    return true;
}

bool weir__place(weir_pool *pool, struct call *call, size_t wanted) {
    return place(pool, call, wanted, false);
}

static size_t ask_grow_hook(weir_pool *pool, struct call *call) {
    const weir_config *config = &pool->settings.config;
    size_t built = ledger_built(&pool->ledger);
    weir__call_hold(pool, call, GATHERING, 0);
    unlock_and_serve(pool);
    struct os_caller caller = weir__os_enter_hook();
    weir__annotate_arguments();
    size_t count = config->grow(built, config->context);
    weir__os_leave_hook(caller);
    pool_lock(pool);
    return count;
}

static size_t policy_count(weir_pool *pool, struct call *call, size_t least) {
    const weir_config *config = &pool->settings.config;
    switch (config->growth) {
    case WEIR_GROW_GEOMETRIC: /* not from 1, where objects cost nothing to build */
        return max_size(
            ledger_built(&pool->ledger),
            config->construct ? 1 : min_size(FIRST_REFILL, load_relaxed(&pool->caches.size) / 2));
    case WEIR_GROW_STEP:
        return (least + config->grow_step - 1) / config->grow_step * config->grow_step;
    case WEIR_GROW_CUSTOM:
        return ask_grow_hook(pool, call);
    default:
        return least;
    }
}

int weir__grow(weir_pool *pool, struct call *call, size_t least) {
    size_t built = ledger_built(&pool->ledger);
    size_t count = max_size(policy_count(pool, call, least), least);
    count = min_size(count, weir__ledger_room(pool));
    if (!count || ledger_built(&pool->ledger) > built) /* another call grew it while `grow` ran */
        return 0;
    if (!weir__slots_could_hold(&pool->slots, least))
        return ENOMEM;
    if (!pool->settings.config.construct) {
        weir__ledger_add_unplaced(pool, count);
        pool->counts.grows++;
        return 0;
    }
    int error = 0;
    for (size_t i = 0; i < count && !error && weir__ledger_room(pool) &&
                       weir__may_construct(pool) && !pool->shut_down;
         i++) {
        error = build_free_object(pool, call, false);
        pool->counts.grows += !i && !error;
    }
    return error;
}

/* Other calls, which may or may not leave an object, have the last of the room or of the
 * constructions. */
static int await_other_calls(weir_pool *pool, struct call *call) {
    if (pool->kept.callbacks)
        return EBUSY;
    for (const struct call *other = pool->ledger.calls; other; other = other->next)
        if (other != call && load_relaxed(&other->thread) == pool->threads.runtime->self())
            return EBUSY;
    unlock_and_serve(pool);
    weir__os_sleep(RESERVE_POLL_NS);
    pool_lock(pool);
    return 0;
}

static size_t count_staying(const struct ledger *ledger) {
    return ledger_built(ledger) - ledger->held[DESTRUCTING] - ledger->held[SHEDDING];
}

int weir__build_toward(weir_pool *pool, struct call *call, size_t total) {
    struct ledger *ledger = &pool->ledger;
    if (pool->settings.costly)
        return build_free_object(pool, call, true);
    size_t staying = count_staying(ledger);
    size_t missing = excess(total, staying - ledger->unplaced);
    weir__ledger_add_unplaced(pool, min_size(excess(total, staying), weir__ledger_room(pool)));
    if (pool->settings.layout.size > LONGEST_IN_A_STEP && !weir__ledger_surplus(pool)) {
        weir__ledger_remove_unplaced(pool, 1); /* it is paged in with no lock, as if constructed */
        return build_free_object(pool, call, true);
    }
    bool placed = place(pool, call, missing, true);
    end_step(pool, call);
    return placed ? 0 : ENOMEM;
}

static int reserve(weir_pool *pool, struct call *call, size_t total) {
    struct ledger *ledger = &pool->ledger;
    for (int error;;) {
        if (pool->shut_down)
            return ECANCELED;
        if (total > weir__ledger_limit(pool))
            return ENOBUFS;
        /* Others may discard objects as fast as we build them, and we must end even so. */
        if (count_staying(ledger) - ledger->unplaced >= total || call->built >= total)
            return 0;
        if (pool->settings.config.start_construct) {
            pool->pace.goal = max_size(pool->pace.goal, total);
            return EINPROGRESS;
        }
        bool may_construct = weir__may_construct(pool);
        if (!may_construct && pool->pace.pause)
            return (int)pool->counts.construct_error;
        bool held_up = !may_construct || (!ledger->unplaced && !weir__ledger_room(pool));
        if ((error =
                 held_up ? await_other_calls(pool, call) : weir__build_toward(pool, call, total)))
            return error;
    }
}

int weir_reserve(weir_pool *pool, size_t total) {
    struct call call;
    weir__call_begin(pool, &call);
    weir__call_hold(pool, &call, RESERVING, total <= weir__ledger_limit(pool) ? total : 0);
    size_t placed = pool->slots.used - pool->slots.vacant;
    bool hopeless = total <= weir__ledger_limit(pool) && !pool->shut_down &&
                    !weir__slots_could_hold(&pool->slots, excess(total, placed));
    int error = hopeless ? ENOMEM : reserve(pool, &call, total);
    weir__call_end(pool, &call);
    /* Each `start_construct` may have finished at once. */
    return error == EINPROGRESS && ledger_built(&pool->ledger) >= total ? 0 : error;
}

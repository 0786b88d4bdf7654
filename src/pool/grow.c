/* Growth takes constant time, because new objects start as a mere count: they are unplaced. Each
 * gets a slot, and so memory, only when an acquire comes for it, or when weir_reserve() asks. */
#include "grow.h"

#include "object.h"

enum {
    BYTES_PER_WORK = 128, /* a page fault costs about as much as moving 32 objects */
    LONGEST_IN_A_STEP = 256 << 10,
    RESERVE_POLL_NS = 500000,
};

static size_t ask_grow_hook(weir_pool *pool, struct call *call) {
    const weir_config *config = &pool->settings.config;
    size_t built = ledger_built(&pool->ledger);
    weir__call_hold(pool, call, GATHERING, 0); /* a hook may take long */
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
    size_t first = min_size(FIRST_REFILL, load_relaxed(&pool->caches.size) / 2);
    switch (config->growth) {
    case WEIR_GROW_GEOMETRIC: /* not from 1, where objects cost nothing to build */
        return max_size(ledger_built(&pool->ledger), pool->settings.supplied ? 1 : first);
    case WEIR_GROW_STEP:
        return (least + config->grow_step - 1) / config->grow_step * config->grow_step;
    case WEIR_GROW_CUSTOM:
        return ask_grow_hook(pool, call);
    default:
        return least;
    }
}

size_t weir__growth_wanted(weir_pool *pool, struct call *call, size_t least) {
    size_t built = ledger_built(&pool->ledger);
    size_t count = max_size(policy_count(pool, call, least), least);
    return ledger_built(&pool->ledger) > built ? 0 : min_size(count, weir__ledger_room(pool));
}

int weir__grow(weir_pool *pool, struct call *call, size_t least) {
    size_t count = weir__growth_wanted(pool, call, least);
    if (count && !weir__slots_could_hold(&pool->slots, least))
        return ENOMEM;
    weir__ledger_add_unplaced(pool, count);
    pool->counts.grows += count > 0;
    return 0;
}

static bool place(weir_pool *pool, struct call *call, size_t wanted, bool page_in) {
    /* Steps decide the order of free objects, so they do not go by the stride, which tools change.
     */
    size_t bytes = max_size(pool->settings.layout.size, pool->settings.layout.alignment);
    size_t work = 1 + min_size(bytes, LONGEST_IN_A_STEP) / BYTES_PER_WORK;
    struct slot slot;
    for (size_t done = 0; wanted-- && pool->ledger.unplaced && done < WEIR_STEP; done += work) {
        if (!weir__ledger_place(pool, &slot))
            return false;
        if (page_in)
            weir__object_page_in(pool, slot.object);
        slot_list_append(&pool->ledger.hot, &pool->slots.links, slot.index);
        call->work += work;
        call->built++;
    }
    return true;
}

bool weir__place(weir_pool *pool, struct call *call, size_t wanted) {
    return place(pool, call, wanted, false);
}

/* Paging in one huge object is more than a step, so that is done with no lock. */
static int place_huge_object(weir_pool *pool, struct call *call) {
    weir__ledger_remove_unplaced(pool, 1);
    if (!weir__ledger_begin_building(pool, call))
        return ENOMEM;
    unlock_and_serve(pool);
    weir__object_page_in(pool, call->slot.object);
    pool_lock(pool);
    weir__ledger_end_building(pool, call, true);
    call->built++;
    slot_list_append(&pool->ledger.hot, &pool->slots.links, call->slot.index);
    if (pool_has_unfit(pool))
        weir__screen.purge(pool, &call->slot.object, 1);
    return 0;
}

static size_t count_staying(const struct ledger *ledger) {
    return ledger_built(ledger) - ledger->held[DESTRUCTING] - ledger->held[SHEDDING];
}

int weir__build_ahead(weir_pool *pool, struct call *call, size_t total) {
    struct ledger *ledger = &pool->ledger;
    size_t staying = count_staying(ledger);
    size_t missing = excess(total, staying - ledger->unplaced);
    weir__ledger_add_unplaced(pool, min_size(excess(total, staying), weir__ledger_room(pool)));
    if (pool->settings.layout.size > LONGEST_IN_A_STEP && !weir__ledger_surplus(pool))
        return place_huge_object(pool, call);
    bool placed = place(pool, call, missing, true);
    end_step(pool, call);
    return placed ? 0 : ENOMEM;
}

/* Other calls have the last of the room, and may or may not leave an object. Waiting would never
 * end for one that this thread is inside, and might not for a callback. */
static int await_other_calls(weir_pool *pool, struct call *call) {
    if (pool->upkeep && weir__upkeep.promised(pool, true))
        return EBUSY;
    for (const struct call *other = pool->ledger.calls.first; other; other = other->next)
        if (other != call && call_is_this_threads(other))
            return EBUSY;
    unlock_and_serve(pool);
    weir__os_sleep(RESERVE_POLL_NS);
    pool_lock(pool);
    return 0;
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
        if (pool->settings.supplied)
            error = weir__upkeep.supply_ahead(pool, call, total);
        else if (ledger->unplaced || weir__ledger_room(pool))
            error = weir__build_ahead(pool, call, total);
        else
            error = UNDECIDED;
        if (error == UNDECIDED)
            error = await_other_calls(pool, call);
        if (error)
            return error;
    }
}

int weir_reserve(weir_pool *pool, size_t total) {
    struct call call;
    begin_call(pool, &call);
    weir__call_hold(pool, &call, RESERVING, total <= weir__ledger_limit(pool) ? total : 0);
    size_t placed = pool->slots.used - pool->slots.vacant;
    bool hopeless = total <= weir__ledger_limit(pool) && !pool->shut_down &&
                    !weir__slots_could_hold(&pool->slots, excess(total, placed));
    int error = hopeless ? ENOMEM : reserve(pool, &call, total);
    end_call(pool, &call);
    /* What the upkeep was to build later may have been built as the call ended. */
    return error == EINPROGRESS && ledger_built(&pool->ledger) >= total ? 0 : error;
}

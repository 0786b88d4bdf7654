/* Changes the counts of ledger.h, and tells threads without the lock what they add up to. */
#include "caches.h"

void weir__call_list(weir_pool *pool, struct call *call) {
    *call = (struct call){.thread = weir__os_thread_self()};
    list_insert(&pool->ledger.calls, call, NULL, next, previous);
}

void weir__call_hold(weir_pool *pool, struct call *call, int kind, size_t n) {
    pool->ledger.held[kind] += n - call->holds[kind];
    call->holds[kind] = n;
    /* Objects are about to leave the loose stack, and an empty one must not look like the end. */
    if (kind == GATHERING && n)
        weir__ledger_publish(pool);
}

void weir__call_forget(weir_pool *pool, struct call *call) {
    for (int kind = 0; kind < HOLDINGS; kind++)
        pool->ledger.held[kind] -= call->holds[kind];
    list_remove(&pool->ledger.calls, call, next, previous);
}

static ALWAYS_INLINE size_t promised(const weir_pool *pool) {
    const size_t *held = pool->ledger.held;
    size_t to_waiters = pool->upkeep ? weir__upkeep.promised(pool, false) : 0;
    return ledger_built(&pool->ledger) + held[BUILDING] - held[SHEDDING] + to_waiters;
}

static size_t gathered(const struct ledger *ledger) {
    return ledger->hot.count + ledger->cold.count + ledger->ordered.count;
}

size_t weir__ledger_limit(const weir_pool *pool) {
    return pool->ledger.capacity ? pool->ledger.capacity : pool->settings.most_objects;
}

size_t weir__ledger_room(const weir_pool *pool) {
    return excess(weir__ledger_limit(pool), promised(pool));
}

size_t weir__ledger_room_to_grow(const weir_pool *pool) {
    return pool->settings.config.growth == WEIR_GROW_NEVER ? 0 : weir__ledger_room(pool);
}

size_t weir__ledger_surplus_over(const weir_pool *pool, size_t limit) {
    return excess(promised(pool), limit);
}

size_t weir__ledger_surplus(const weir_pool *pool) {
    return weir__ledger_surplus_over(pool, weir__ledger_limit(pool));
}

size_t weir__ledger_untaken(const weir_pool *pool) {
    return pool->ledger.unplaced + gathered(&pool->ledger) - pool->ledger.held[TAKING];
}

size_t weir__ledger_available(const weir_pool *pool) {
    size_t untaken = weir__ledger_untaken(pool);
    size_t available = untaken ? excess(untaken, weir__ledger_surplus(pool)) : 0;
    return pool->settings.lock && available ? min_size(available, weir__upkeep.allowance(pool))
                                            : available;
}

bool weir__ledger_sheds_on_release(const weir_pool *pool) {
    return weir__ledger_surplus(pool) >
           (pool->ledger.held[LOWERING] ? weir__ledger_untaken(pool) : 0);
}

size_t weir__ledger_ready(const weir_pool *pool) {
    return min_size(gathered(&pool->ledger) - pool->ledger.held[TAKING],
                    weir__ledger_available(pool));
}

/* Objects that an earlier lowering is still destructing count against any room that this adds. */
void weir__ledger_set_capacity(weir_pool *pool, size_t capacity) {
    struct ledger *ledger = &pool->ledger;
    size_t old_limit = weir__ledger_limit(pool);
    ledger->capacity = capacity;
    size_t added = excess(weir__ledger_limit(pool), old_limit);
    for (struct call *call = ledger->calls.first; added && ledger->held[SHEDDING];
         call = call->next) {
        if (call->holds[SHEDDING]) {
            weir__call_hold(pool, call, SHEDDING, 0);
            weir__call_hold(pool, call, DESTRUCTING, 1);
            added--;
        }
    }
}

/* To subtract, add the negation. */
static void count_built(weir_pool *pool, size_t n) {
    size_t built = ledger_built(&pool->ledger) + n;
    store_relaxed(&pool->ledger.built, built);
    if (built > pool->counts.peak_built)
        pool->counts.peak_built = built;
}

void weir__ledger_add_unplaced(weir_pool *pool, size_t n) {
    pool->ledger.unplaced += n;
    count_built(pool, n);
}

void weir__ledger_remove_unplaced(weir_pool *pool, size_t n) {
    weir__ledger_add_unplaced(pool, -n);
}

static bool occupy_slot(weir_pool *pool, size_t expected, struct slot *slot) {
    struct slots *slots = &pool->slots;
    if (!weir__depot_provide(&pool->depot, slots->used - slots->vacant + 1) ||
        !weir__slots_occupy(slots, expected, weir__ledger_limit(pool), slot))
        return false;
    weir__caches_follow_slots(pool);
    depot_forget_order(&pool->depot);
    return true;
}

bool weir__ledger_place(weir_pool *pool, struct slot *slot) {
    bool placed = occupy_slot(pool, pool->ledger.unplaced, slot);
    if (!placed) {
        weir__ledger_remove_unplaced(pool, pool->ledger.unplaced);
        return false;
    }
    pool->ledger.unplaced--;
    if (pool->upkeep)
        weir__upkeep.built(pool, *slot);
    return true;
}

bool weir__ledger_begin_building(weir_pool *pool, struct call *call) {
    bool placed = occupy_slot(pool, max_size(pool->settings.config.initial, 1), &call->slot);
    weir__call_hold(pool, call, BUILDING, placed);
    return placed;
}

void weir__ledger_end_building(weir_pool *pool, struct call *call, bool succeeded) {
    weir__call_hold(pool, call, BUILDING, 0);
    if (succeeded) {
        count_built(pool, 1);
        if (pool->upkeep)
            weir__upkeep.built(pool, call->slot);
    } else {
        weir__slots_vacate(&pool->slots, call->slot);
    }
}

void weir__ledger_remove(weir_pool *pool, struct slot slot) {
    weir__slots_vacate(&pool->slots, slot);
    depot_forget_order(&pool->depot);
    count_built(pool, SIZE_MAX);
}

struct slot weir__ledger_take(weir_pool *pool, bool cold_first) {
    struct ledger *ledger = &pool->ledger;
    bool cold = cold_first ? ledger->cold.count : !ledger->hot.count && !ledger->ordered.count;
    if (!cold && pool->settings.ordered)
        return weir__upkeep.take(pool, cold_first);
    return slots_at(&pool->slots,
                    slot_list_shift(cold ? &ledger->cold : &ledger->hot, &pool->slots.links));
}

void weir__ledger_make_all_cold(weir_pool *pool) {
    struct ledger *ledger = &pool->ledger;
    slot_list_join(&ledger->hot, &pool->slots.links, ledger->cold);
    ledger->cold = ledger->hot;
    ledger->hot.count = 0;
}

static void return_list(weir_pool *pool, struct slot_list *list) {
    weir__depot_put_loose(&pool->depot, *list);
    list->count = 0;
}

void weir__ledger_return_gathered(weir_pool *pool) {
    struct ledger *ledger = &pool->ledger;
    /* After a shutdown they stay, or an acquire that has yet to hear of it could take one. */
    if (!gathered(ledger) || pool->shut_down || ledger->held[GATHERING] || pool->settings.ordered ||
        weir__ledger_surplus(pool))
        return;
    if (!ledger->held[TRIMMING])
        return_list(pool, &ledger->cold);
    /* A new pool's first objects go in one list, so that the lowest is handed out first. */
    bool filling = ledger->held[RESERVING] && !stack_changes(&pool->depot.loose);
    if (!ledger->held[WANTING] && !filling)
        return_list(pool, &ledger->hot);
}

void weir__ledger_publish(weir_pool *pool) {
    /* While an object is being built, the upkeep may owe an acquire EAGAIN, and not ENOBUFS. */
    bool full = !pool->settings.ordered && !pool->ledger.held[GATHERING] &&
                !weir__ledger_available(pool) && !weir__ledger_room_to_grow(pool) &&
                !pool->ledger.held[BUILDING];
    uint64_t facts = pool->drain.phase | (full ? MODE_FULL : 0) |
                     (pool->shut_down ? MODE_SHUT_DOWN : 0) |
                     (pool->waiters.first ? MODE_WAITERS : 0) |
                     (pool->no_heavy_fence ? MODE_NO_HEAVY_FENCE : 0) |
                     (pool->slots.retired ? MODE_RETIRING : 0) |
                     (weir__ledger_sheds_on_release(pool) ? MODE_SURPLUS : 0);
    uint64_t mode = load_relaxed(&pool->depot.mode);
    if (mode % MODE_EPOCH != facts)
        /* Release: pairs with the acquire in take_loose(), which on reading "drained and full" must
         * find all that we put on the loose stack; and with that in a cache's enter(). */
        store_release(&pool->depot.mode, mode - mode % MODE_EPOCH + MODE_EPOCH + facts);
}

void weir__ledger_check(const weir_pool *pool) {
#ifdef WEIR_CHECK_INVARIANTS
    const struct ledger *ledger = &pool->ledger;
    const size_t *held = ledger->held;
    for (int kind = 0; kind < HOLDINGS; kind++) {
        size_t sum = 0;
        for (const struct call *call = ledger->calls.first; call; call = call->next)
            sum += call->holds[kind];
        INVARIANT(sum == held[kind]);
    }
    INVARIANT(ledger_built(ledger) + held[BUILDING] ==
              ledger->unplaced + pool->slots.used - pool->slots.vacant);
    INVARIANT(held[TAKING] <= gathered(ledger));
    INVARIANT(!weir__ledger_surplus(pool) || held[LOWERING] ||
              load_relaxed(&pool->depot.mode) & MODE_SURPLUS);
    INVARIANT(ledger->unplaced + gathered(ledger) + held[DESTRUCTING] + held[SHEDDING] <=
              ledger_built(ledger));
    INVARIANT(!pool->waiters.first || pool->drain.phase != MODE_OPEN);
#else
    (void)pool;
#endif
}

/* weir_retire_all() and weir_shrink() can make objects unfit while they are in use. Each says so in
 * the pool's mode, which stops all hits, and then sweeps the free objects. The screen sees to the
 * others as they come back. Either works on any pool, with an upkeep or without. */
#include "retire.h"

#include "upkeep.h"

/* 1. One object. */

static bool has_too_many(const weir_pool *pool) {
    return weir__ledger_sheds_on_release(pool) ||
           (pool->settings.config.group && weir__group_is_crowded(pool));
}

void weir__keep_if_fit(weir_pool *pool, struct call *call, struct slot slot, enum verdict verdict) {
    if (verdict == FIT || verdict == SURPLUS)
        verdict = slots_is_retired(&pool->slots, slot.index) ? RETIRED
                  : has_too_many(pool)                       ? SURPLUS
                                                             : FIT;
    if (verdict == FIT) {
        slot_list_append(&pool->ledger.hot, &pool->slots.links, slot.index);
        return;
    }
    weir__destruct_released(pool, call, slot);
    pool->counts.discarded += verdict == SPOILED;
    pool->counts.retired += verdict == RETIRED;
    pool->counts.invalid += verdict == INVALID;
    pool->counts.trimmed += verdict == SURPLUS;
}

void weir__begin_disposing(weir_pool *pool, struct call *call, struct slot slot,
                           enum verdict verdict) {
    begin_call(pool, call);
    pool_draw(pool, NULL, SIZE_MAX);
    weir__keep_if_fit(pool, call, slot, verdict);
}

void weir__dispose(weir_pool *pool, struct slot slot, enum verdict verdict) {
    struct call call;
    weir__begin_disposing(pool, &call, slot, verdict);
    end_call(pool, &call);
}

/* 2. All that are free. */

bool weir__sweep_gather(weir_pool *pool, struct call *call, size_t *left) {
    struct slot_list *cold = &pool->ledger.cold;
    pool->counts.drains += pool->drain.phase == MODE_OPEN;
    if (!weir__take_caches(pool, call, cold) || weir__gather(pool, call, cold, WEIR_STEP))
        return false;
    slot_list_join(&pool->ledger.hot, &pool->slots.links, pool->ledger.ordered);
    pool->ledger.ordered.count = 0;
    weir__ledger_make_all_cold(pool);
    *left = cold->count;
    return true;
}

bool weir__sweep_has_next(const weir_pool *pool, size_t left) {
    return left && pool->ledger.cold.count;
}

bool weir__sweep_next(weir_pool *pool, struct call *call, size_t *left,
                      enum verdict (*judge)(weir_pool *, struct slot, void *context),
                      void *context) {
    struct ledger *ledger = &pool->ledger;
    bool may_destruct = weir__ledger_untaken(pool) > ledger->unplaced;
    int kind = weir__ledger_surplus(pool) ? SHEDDING : DESTRUCTING;
    struct slot slot = weir__ledger_take(pool, true);
    enum verdict verdict = judge(pool, slot, context);
    --*left;
    if (verdict == FIT || !may_destruct) {
        slot_list_append(&ledger->hot, &pool->slots.links, slot.index);
        return false;
    }
    weir__destruct(pool, call, slot, kind);
    ++*(verdict == RETIRED ? &pool->counts.retired : &pool->counts.trimmed);
    return true;
}

static enum verdict judge_by_ledger(weir_pool *pool, struct slot slot, void *context) {
    (void)context;
    if (slots_is_retired(&pool->slots, slot.index))
        return RETIRED;
    return weir__ledger_surplus(pool) ? SURPLUS : FIT;
}

/* True if it destructed any. */
static bool sweep_by_ledger(weir_pool *pool, struct call *call) {
    size_t left;
    bool any = false;
    weir__call_hold(pool, call, GATHERING, 1);
    while (!weir__sweep_gather(pool, call, &left))
        end_step(pool, call);
    for (; weir__sweep_has_next(pool, left); call->work++, end_step(pool, call))
        any |= weir__sweep_next(pool, call, &left, judge_by_ledger, NULL);
    weir__call_hold(pool, call, GATHERING, 0);
    weir__give_pages_back(pool, call);
    return any;
}

/* A release that is under way has either pushed its object by the touch, or will see the mode and
 * come here itself. */
void weir__purge(weir_pool *pool) {
    struct call call;
    weir__call_list(pool, &call);
    serve_all(pool);
    stack_touch(&pool->depot.loose);
    /* While a hook ran, another call may have moved some out of the sweep's way. */
    while (sweep_by_ledger(pool, &call) && (pool->slots.retired || weir__ledger_surplus(pool)))
        continue;
    weir__call_forget(pool, &call);
}

/* The sweep's drain shuts every gate, and the mode keeps them shut while any is left. */
void weir_retire_all(weir_pool *pool) {
    struct call call;
    begin_call(pool, &call);
    for (uint32_t first = 0; first < pool->slots.used; first += GROUP_SLOTS, call.work++) {
        weir__slots_retire_group(&pool->slots, first);
        end_step(pool, &call);
    }
    weir__purge(pool);
    end_call(pool, &call);
}

int weir_shrink(weir_pool *pool, size_t capacity) {
    return capacity ? weir__set_capacity(pool, capacity, true) : EINVAL;
}

/* A fork happens with every cache drained and every lock frozen, so the child finds each pool
 * whole. It then undoes the calls of the threads that it lacks. No callback runs in these handlers.
 */
#include "object.h"
#include "serve.h"

static void prepare_for_fork(weir_pool *pool) {
    lock_borrow(&pool->arbiter.lock);
    pool->drain.for_fork = true;
    while (!weir__take_caches(pool, &(struct call){0}, &pool->ledger.hot))
        continue;
    pool->drain.for_fork = false;
    weir__registry_freeze(&pool->arbiter.lock);
}

/* An object that was in a hook is neither whole nor gone, so its slot is vacated with no more said.
 */
static void undo_call(weir_pool *pool, struct call *call) {
    if (call->undo)
        call->undo(pool, call);
    bool building = call->holds[BUILDING];
    if (building || call->holds[DESTRUCTING] || call->holds[SHEDDING])
        weir__object_scrub(pool, call->slot.object);
    if (building)
        weir__ledger_end_building(pool, call, false);
    if (call->holds[DESTRUCTING] || call->holds[SHEDDING])
        weir__ledger_remove(pool, call->slot);
    weir__call_forget(pool, call);
}

static size_t higher_capacity(size_t a, size_t b) {
    return a && b ? max_size(a, b) : 0;
}

static void forget_vanished_threads(weir_pool *pool) {
    struct ledger *ledger = &pool->ledger;
    weir__queue_forget(&pool->waiters);
    weir__queue_forget(&pool->idlers);
    weir__caches_repair_places(pool);
    pool->arbiter.serving = NULL;
    pool->arbiter.expiring = false;
    if (pool->upkeep)
        weir__upkeep.after_fork(pool);
    weir__slots_forget_locks(&pool->slots);
    size_t old_capacity = ledger->capacity;
    for (struct call *call = ledger->calls.first, *next; call; call = next) {
        next = call->next;
        if (call_is_this_threads(call))
            continue;
        if (call->holds[LOWERING])
            old_capacity = higher_capacity(old_capacity, call->old_capacity);
        undo_call(pool, call);
    }
    if (weir__ledger_surplus(pool) && !ledger->held[LOWERING])
        ledger->capacity = old_capacity;
    for (uint32_t i = caches_count(pool); i--;) {
        struct slot_list taken = weir__cache_abandon(caches_at(pool, i));
        pool_draw(pool, NULL, -taken.count);
        slot_list_join(&ledger->hot, &pool->slots.links, taken);
    }
}

static void resume_after_fork(weir_pool *pool, bool in_child) {
    weir__lock_thaw(&pool->arbiter.lock, in_child);
    if (in_child)
        forget_vanished_threads(pool);
    if (!pool->waiters.first && !pool->idlers.first)
        weir__settle(pool);
    lock_drop(&pool->arbiter.lock);
}

void weir__pool_event(struct member *member, enum process_event event) {
    weir_pool *pool = container_of(member, weir_pool, member);
    if (event == BEFORE_FORK)
        prepare_for_fork(pool);
    else if (event == PROCESS_EXIT)
        weir__slots_reveal(&pool->slots);
    else
        resume_after_fork(pool, event == AFTER_FORK_IN_CHILD);
}

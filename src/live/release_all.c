/* Ends a level: releases every object, and puts the free ones in the order of a new pool, which
 * hands out its lowest slot first.
 *
 * The sort needs no memory. It picks each free object by a value in its link, and then goes up the
 * slots. Meanwhile the picked objects count as in use, like those of any bulk call, so it can drop
 * the lock between steps. It leaves out those that nobody has touched since the last sort. */
#include "../pool/object.h"
#include "../pool/serve.h"

enum {
    PICKED = STACK_MARK, /* no link on a stack or in a list is ever that */
    WORK_PER_PICK = 4,   /* it costs about as much as moving so many objects */
};

struct ending {
    struct call call;
    struct slot_list sorted; /* those that it has picked, and come to */
};

struct picked {
    size_t count;
    uint32_t highest;
};

/* Gathers a few more of the objects that may be out of order. False if there are none. */
static bool gather_unsorted(weir_pool *pool, uint32_t sorted_from, size_t most) {
    struct depot *depot = &pool->depot;
    if (weir__depot_unshelve_to_list(depot, &pool->ledger.hot))
        return true;
    struct slot_list list = stack_pop(&depot->for_waiters, &pool->slots.links, most);
    if (!list.count && head_top(load_relaxed(&depot->loose.head)) < sorted_from)
        list = depot_pop_loose(depot, most);
    slot_list_join(&pool->ledger.hot, &pool->slots.links, list);
    return list.count;
}

static struct picked pick_free_objects(weir_pool *pool, struct call *call) {
    struct picked picked = {0};
    struct slot_list *hot = &pool->ledger.hot;
    while (!weir__take_caches(pool, call, hot))
        end_step(pool, call);
    uint32_t sorted_from = load_relaxed(&pool->depot.sorted_from);
    do {
        for (; (hot->count || pool->ledger.ordered.count) && weir__ledger_ready(pool);
             call->work += WORK_PER_PICK, end_step(pool, call)) {
            uint32_t index = weir__ledger_take(pool, false).index;
            link_set(&pool->slots.links, index, PICKED);
            picked.highest = (uint32_t)max_size(picked.highest, index);
            picked.count++;
            add_relaxed(&pool->drawn, 1); /* not pool_draw(): this is no demand for them */
        }
    } while (!hot->count &&
             gather_unsorted(pool, sorted_from, min_size(picked.count + 1, WEIR_STEP)));
    return picked;
}

/* True if it was picked. */
static bool unpick(weir_pool *pool, uint32_t index) {
    bool was_picked = link_get(&pool->slots.links, index) == PICKED;
    if (was_picked)
        link_set(&pool->slots.links, index, NO_INDEX);
    return was_picked;
}

/* An `ordered` pool takes the first of a list for the oldest, and hands that out last unless it
 * has WEIR_FIFO. */
static void line_up(weir_pool *pool, struct slot_list *sorted, uint32_t index) {
    struct slot_list one = {index, index, 1};
    if (pool->settings.ordered)
        weir__upkeep.forget_age(pool, index);
    if (!pool->settings.ordered || pool->settings.config.flags & WEIR_FIFO) {
        slot_list_join(sorted, &pool->slots.links, one);
    } else {
        slot_list_join(&one, &pool->slots.links, *sorted);
        *sorted = one;
    }
}

/* Exchanges the highest picked object for a new one in the lowest vacant slot, which a discard or
 * a trim has left, and which a new pool would not skip. False if out of memory. */
static bool move_down(weir_pool *pool, struct call *call, struct picked *picked,
                      struct slot_list *sorted) {
    for (; link_get(&pool->slots.links, picked->highest) != PICKED; picked->highest--) {
        call->work++;
        end_step(pool, call);
    }
    struct slot from = slots_at(&pool->slots, picked->highest), to;
    if (!pool->slots.vacant || !weir__slots_occupy(&pool->slots, 1, weir__ledger_limit(pool), &to))
        return false;
    unpick(pool, from.index);
    if (pool->upkeep) {
        weir__upkeep.destructing(pool, from);
        weir__upkeep.built(pool, to);
    }
    weir__slots_vacate(&pool->slots, from);
    line_up(pool, sorted, to.index);
    call->work += pool->settings.layout.stride / CACHE_LINE; /* for its pages */
    return true;
}

static void sort_picked(weir_pool *pool, struct call *call, struct picked picked,
                        struct slot_list *sorted) {
    /* An object that a hook has built, or is to tear down, must stay where it is. */
    bool may_move = !pool->settings.supplied && !pool->settings.config.destruct;
    for (uint32_t index = 0; sorted->count < picked.count; end_step(pool, call)) {
        call->work += WORK_PER_PICK;
        if (unpick(pool, index))
            line_up(pool, sorted, index);
        else if (may_move && slots_is_vacant(&pool->slots, index))
            may_move = move_down(pool, call, &picked, sorted);
        index = may_move ? index + 1 : slots_after(&pool->slots, index);
    }
}

static void put_sorted_back(weir_pool *pool, struct slot_list sorted) {
    add_relaxed(&pool->drawn, -sorted.count);
    slot_list_join(&sorted, &pool->slots.links, pool->ledger.hot);
    pool->ledger.hot = sorted;
}

/* The child of a fork must not lose objects that were free all along. */
static void abandon_sort(weir_pool *pool, struct call *call) {
    struct slot_list *sorted = &container_of(call, struct ending, call)->sorted;
    for (uint32_t index = 0; index < pool->slots.used; index++)
        if (unpick(pool, index))
            line_up(pool, sorted, index);
    put_sorted_back(pool, *sorted);
    depot_forget_order(&pool->depot);
}

static void restore_order(weir_pool *pool, struct ending *ending) {
    struct call *call = &ending->call;
    struct ledger *ledger = &pool->ledger;
    bool alone = !ledger->calls.first->next;
    weir__call_hold(pool, call, GATHERING, 1);
    call->undo = abandon_sort;
    sort_picked(pool, call, pick_free_objects(pool, call), &ending->sorted);
    put_sorted_back(pool, ending->sorted);
    /* The end of the call puts them on the loose stack. Is that every object? */
    bool whole = alone && !ledger->calls.first->next && !pool->waiters.first &&
                 !pool->drain.skipped && !weir_in_use(pool);
    store_relaxed(&pool->depot.sorted_from, whole ? 0 : NO_INDEX);
}

/* An object given to a waiter on the way could lie ahead of the walk, and be released again. */
size_t weir_release_all(weir_pool *pool) {
    size_t released = 0;
    struct ending ending = {0};
    begin_call(pool, &ending.call);
    weir__call_hold(pool, &ending.call, RELEASING_ALL, 1);
    unlock_and_serve(pool);
    weir_iter iter = weir_iterate(pool, 0, 1);
    /* In the child of a fork, a release by handle may have freed a mark and left its live bit. */
    for (void *object; (object = weir_next(&iter));)
        if (!is_tracked(pool) || weir_is_live_slow_(pool, object))
            released += !weir_release(pool, object);
    pool_lock(pool);
    if ((is_tracked(pool) || pool->settings.layout.has_handles) && !pool->shut_down)
        restore_order(pool, &ending);
    end_call(pool, &ending.call);
    return released;
}

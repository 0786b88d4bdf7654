/* Makes a pool smaller while other threads go on working.
 *
 * A trim and a lower capacity both gather free objects, destruct some one by one, and give
 * their pages back. Until a gathered object's turn comes it is still free, and an acquire that
 * needs it takes it, so neither makes another call fail. */
#include "shrink.h"

#include "object.h"

/* 1. One object. */

static void run_destruct(weir_pool *pool, void *object) {
    const weir_config *config = &pool->settings.config;
    struct os_caller caller = weir__os_enter_hook();
    weir__object_uncover(pool, object);
    if (pool->settings.layout.compact &&
        load_relaxed(mark_in_slot(object, 0)) == pool->settings.secret)
        store_relaxed(mark_in_slot(object, 0), 0);
    weir__annotate_arguments();
    config->destruct(object, config->context);
    weir__object_scrub(pool, object);
    weir__os_leave_hook(caller);
}

void weir__destruct(weir_pool *pool, struct call *call, struct slot slot, int kind) {
    if (pool->upkeep)
        weir__upkeep.destructing(pool, slot);
    if (pool->settings.config.destruct) {
        call->slot = slot;
        weir__call_hold(pool, call, kind, 1);
        unlock_and_serve(pool);
        run_destruct(pool, slot.object);
        pool_lock(pool);
        weir__call_hold(pool, call, call->holds[SHEDDING] ? SHEDDING : DESTRUCTING, 0);
    }
    weir__ledger_remove(pool, slot);
    call->work++;
}

void weir__destruct_released(weir_pool *pool, struct call *call, struct slot slot) {
    weir__destruct(pool, call, slot, weir__ledger_sheds_on_release(pool) ? SHEDDING : DESTRUCTING);
}

/* 2. Many. */

/* Cold objects lie beneath hot ones, so reaching them means setting the hot ones aside. For a call
 * to cost what it trims, it sets aside only so many, and so many more for each that it trims. */
enum { MOST_SET_ASIDE = 16384, SET_ASIDE_FOR_EACH = 16 };

size_t weir__count_free(const weir_pool *pool) {
    const size_t *held = pool->ledger.held;
    return excess(ledger_built(&pool->ledger) - weir_in_use(pool),
                  held[DESTRUCTING] + held[SHEDDING] + held[TAKING] + held[WANTING] +
                      held[RESERVING] + max_size(held[TRIMMING], weir__ledger_surplus(pool)));
}

/* The caches hold the hottest objects, so those come first. All are cold until some are spared. */
static void gather_from_caches(weir_pool *pool, struct call *call) {
    weir__call_hold(pool, call, GATHERING, 1);
    pool->counts.drains += pool->drain.phase == MODE_OPEN;
    while (!weir__take_caches(pool, call, &pool->ledger.cold))
        end_step(pool, call);
}

/* Goes on gathering, hottest first, and moves the first few to the hot list. That leaves `n`
 * objects cold or unplaced, with `keep` others free. */
static void choose_coldest(weir_pool *pool, struct call *call, size_t n, size_t keep) {
    struct ledger *ledger = &pool->ledger;
    size_t cold = excess(n, ledger->unplaced);
    size_t hot = min_size(keep, MOST_SET_ASIDE + SET_ASIDE_FOR_EACH * min_size(cold, keep / 8));
    for (size_t goal = cold ? cold + hot : 0;
         ledger->cold.count < goal &&
         weir__gather(pool, call, &ledger->cold, goal - ledger->cold.count);)
        end_step(pool, call);
    /* Another call may have taken some of the drain's steps, and put objects in the hot list. */
    weir__ledger_make_all_cold(pool);
    for (; hot && ledger->cold.count > cold; hot--, call->work++, end_step(pool, call))
        slot_list_append(&ledger->hot, &pool->slots.links,
                         slot_list_shift(&ledger->cold, &pool->slots.links));
}

/* Destructs from one to `most` of the ledger's untaken objects, and returns how many. */
static size_t destruct_some(weir_pool *pool, struct call *call, size_t most) {
    struct ledger *ledger = &pool->ledger;
    int kind = weir__ledger_surplus(pool) ? SHEDDING : DESTRUCTING;
    size_t unplaced = ledger->unplaced, count = 1;
    struct slot slot;
    if (unplaced && !pool->settings.config.destruct)
        weir__ledger_remove_unplaced(pool, count = min_size(unplaced, most));
    else if (unplaced && !weir__ledger_place(pool, &slot))
        count = min_size(unplaced, most); /* they never had memory, and now they are gone */
    else
        weir__destruct(pool, call, unplaced ? slot : weir__ledger_take(pool, true), kind);
    pool->counts.trimmed += count;
    return count;
}

void weir__give_pages_back(weir_pool *pool, struct call *call) {
    enum { WORK_PER_PAGE = 8, WORK_PER_CHUNK = 256 };

    /* Others may go on vacating slots, so this ends after the chunks that there can be now. */
    for (size_t left = weir__slots_chunks(&pool->slots); left && pool->slots.dirty; left--) {
        weir__caches_expect_blank_pages(pool);
        call->work += WORK_PER_CHUNK + WORK_PER_PAGE * weir__slots_give_back(&pool->slots);
        end_step(pool, call);
    }
}

size_t weir__trim(weir_pool *pool, struct call *call, size_t keep_free, size_t most) {
    struct ledger *ledger = &pool->ledger;
    if (min_size(excess(weir__count_free(pool), keep_free), most) >
        excess(ledger->unplaced, ledger->held[TRIMMING]))
        gather_from_caches(pool, call);
    size_t wanted = min_size(excess(weir__count_free(pool), keep_free), most), trimmed = 0;
    weir__call_hold(pool, call, TRIMMING, wanted);
    if (call->holds[GATHERING])
        choose_coldest(pool, call, ledger->held[TRIMMING], weir__count_free(pool));
    weir__call_hold(pool, call, GATHERING, 0);

    while (trimmed < wanted && (ledger->unplaced || ledger->cold.count || ledger->ordered.count) &&
           weir__ledger_untaken(pool)) {
        /* While it is in `destruct`, an object is counted as that and no longer as this; but
         * the count stays above 0, or the rest of the cold list would go back to the depot. */
        weir__call_hold(pool, call, TRIMMING, max_size(wanted - trimmed - 1, 1));
        trimmed += destruct_some(pool, call, wanted - trimmed);
        weir__call_hold(pool, call, TRIMMING, wanted - trimmed);
        end_step(pool, call);
    }
    weir__call_hold(pool, call, TRIMMING, 0);
    weir__give_pages_back(pool, call);
    return trimmed;
}

size_t weir_trim(weir_pool *pool, size_t keep_free) {
    struct call call;
    begin_call(pool, &call);
    if (pool->upkeep)
        weir__upkeep.trimming(pool, keep_free);
    size_t trimmed = weir__trim(pool, &call, keep_free, SIZE_MAX);
    end_call(pool, &call);
    return trimmed;
}

void weir__empty_caches(weir_pool *pool, struct call *call) {
    gather_from_caches(pool, call);
    weir__call_hold(pool, call, GATHERING, 0);
}

/* Gathers enough free objects to get down to a limit. False if at some instant there were too few.
 */
static bool gather_surplus(weir_pool *pool, struct call *call, size_t limit) {
    struct slot_list *cold = &pool->ledger.cold;
    if (weir__ledger_surplus_over(pool, limit) > pool->ledger.unplaced) {
        gather_from_caches(pool, call);
        size_t surplus = weir__ledger_surplus_over(pool, limit);
        choose_coldest(pool, call, surplus, excess(weir__count_free(pool), surplus));
    }
    while (weir__ledger_surplus_over(pool, limit) > weir__ledger_untaken(pool)) {
        weir__call_hold(pool, call, GATHERING, 1);
        bool drained = weir__drain(pool, call, cold);
        size_t missing = excess(weir__ledger_surplus_over(pool, limit), weir__ledger_untaken(pool));
        if (missing && !weir__gather(pool, call, cold, missing) && drained)
            return false;
        end_step(pool, call);
    }
    return true;
}

int weir__set_capacity(weir_pool *pool, size_t capacity, bool even_if_in_use) {
    if (capacity > pool->settings.most_objects)
        return EINVAL;
    if (!capacity && pool->settings.config.memory)
        capacity = pool->settings.most_objects;

    struct call call;
    begin_call(pool, &call);
    bool was_open = pool->drain.phase == MODE_OPEN;
    bool fits = !capacity || gather_surplus(pool, &call, capacity) || even_if_in_use;
    if (fits) {
        call.old_capacity = even_if_in_use ? capacity : pool->ledger.capacity;
        weir__ledger_set_capacity(pool, capacity);
    }
    pool->drain.reopen |=
        was_open && pool->drain.phase != MODE_OPEN; /* even if it had to drain in full */
    weir__call_hold(pool, &call, LOWERING, fits && weir__ledger_surplus(pool));
    weir__call_hold(pool, &call, GATHERING, 0);
    for (size_t surplus;
         call.holds[LOWERING] &&
         (surplus = min_size(weir__ledger_surplus(pool), weir__ledger_untaken(pool)));) {
        destruct_some(pool, &call, surplus);
        end_step(pool, &call);
    }
    if (call.holds[LOWERING]) {
        weir__call_hold(pool, &call, LOWERING, 0);
        if (weir__ledger_surplus(pool))
            weir__screen.purge(pool, NULL, 0);
        weir__give_pages_back(pool, &call);
    }
    end_call(pool, &call);
    return fits ? 0 : EBUSY;
}

int weir_set_capacity(weir_pool *pool, size_t capacity) {
    return weir__set_capacity(pool, capacity, false);
}

/* Makes a pool smaller while other threads go on working: weir_trim() and weir_set_capacity().
 *
 * Both gather the coldest free objects, destruct them one by one, and give their pages back. Until
 * a gathered object's turn comes it is still free, and an acquire that needs it takes it. */
#include "caches.h"
#include "object.h"
#include <errno.h>

/* Cold objects lie beneath hot ones, so reaching them means setting the hot ones aside. For a call
 * to cost what it trims, it sets aside only so many, and so many more for each that it trims. */
enum { MOST_SET_ASIDE = 16384, SET_ASIDE_FOR_EACH = 16 };

/* Free objects that no call in progress is going to take. Exact once the caches are drained. */
static size_t count_free(const weir_pool *pool) {
    const size_t *held = pool->ledger.held;
    return excess(ledger_built(&pool->ledger) - weir_in_use(pool),
                  held[DESTRUCTING] + held[SHEDDING] + held[CLAIMED] +
                      max_size(held[TRIMMING], weir__ledger_surplus(pool)));
}

/* Empties the caches, which hold the hottest objects, into the ledger's cold chain. */
static void drain_caches(weir_pool *pool, struct call *call) {
    weir__call_hold(pool, call, GATHERING, 1);
    pool->counts.drains += pool->drain.phase == MODE_OPEN;
    while (!weir__drain_caches(pool, call, &pool->ledger.cold))
        end_step(pool, call);
}

/* Goes on gathering, hottest first, and moves the first few to the hot chain. That leaves `n`
 * objects cold or unplaced, with `keep` others free. */
static void choose_coldest(weir_pool *pool, struct call *call, size_t n, size_t keep) {
    struct ledger *ledger = &pool->ledger;
    size_t cold = excess(n, ledger->unplaced);
    size_t hot = min_size(keep, MOST_SET_ASIDE + SET_ASIDE_FOR_EACH * min_size(cold, keep / 8));
    for (size_t goal = cold ? cold + hot : 0;
         ledger->cold.count < goal &&
         weir__gather(pool, call, &ledger->cold, goal - ledger->cold.count);)
        end_step(pool, call);
    /* Between our steps, another call or a fork may have gathered them into the hot chain. */
    chain_join(&ledger->hot, &pool->slots.links, ledger->cold);
    ledger->cold = ledger->hot;
    ledger->hot.count = 0;
    for (; hot && ledger->cold.count > cold; hot--, call->work++, end_step(pool, call))
        chain_append(&ledger->hot, &pool->slots.links,
                     chain_shift(&ledger->cold, &pool->slots.links));
}

static void stop_gathering(weir_pool *pool, struct call *call, bool was_open) {
    weir__call_hold(pool, call, GATHERING, 0);
    if (was_open)
        weir__reopen_caches(pool);
}

/* Destructs from one to `most` of the ledger's unclaimed objects, and returns how many. */
static size_t destruct_some(weir_pool *pool, struct call *call, size_t most) {
    struct ledger *ledger = &pool->ledger;
    enum holding kind = weir__ledger_surplus(pool) ? SHEDDING : DESTRUCTING;
    size_t unplaced = ledger->unplaced, count = 1;
    struct slot slot;
    if (unplaced && !pool->settings.config.destruct)
        weir__ledger_remove_unplaced(pool, count = min_size(unplaced, most));
    else if (unplaced && !weir__ledger_place(pool, &slot))
        count = min_size(unplaced, most); /* they never had memory, and now they are gone */
    else
        weir__object_destruct(pool, call, unplaced ? slot : weir__ledger_take(pool, true), kind);
    pool->counts.trimmed += count;
    return count;
}

static void give_pages_back(weir_pool *pool, struct call *call) {
    enum { WORK_PER_PAGE = 8, WORK_PER_CHUNK = 256 };

    /* Others may go on vacating slots, so this ends after the chunks that there can be now. */
    for (size_t left = weir__slots_chunks(&pool->slots); left && pool->slots.dirty; left--) {
        weir__caches_expect_blank_pages(pool);
        call->work += WORK_PER_CHUNK + WORK_PER_PAGE * weir__slots_give_back(&pool->slots);
        end_step(pool, call);
    }
}

size_t weir_trim(weir_pool *pool, size_t keep_free) {
    struct ledger *ledger = &pool->ledger;
    struct call call;
    weir__call_begin(pool, &call);
    bool was_open = pool->drain.phase == MODE_OPEN;
    if (excess(count_free(pool), keep_free) > excess(ledger->unplaced, ledger->held[TRIMMING]))
        drain_caches(pool, &call);
    size_t wanted = excess(count_free(pool), keep_free), trimmed = 0;
    weir__call_hold(pool, &call, TRIMMING, wanted);
    if (call.holds[GATHERING])
        choose_coldest(pool, &call, ledger->held[TRIMMING], keep_free);
    stop_gathering(pool, &call, was_open);

    while (trimmed < wanted && (ledger->unplaced || ledger->cold.count) &&
           weir__ledger_unclaimed(pool)) {
        /* While it is in `destruct`, an object is counted as that and no longer as this. */
        weir__call_hold(pool, &call, TRIMMING, max_size(wanted - trimmed - 1, 1));
        trimmed += destruct_some(pool, &call, wanted - trimmed);
        weir__call_hold(pool, &call, TRIMMING, wanted - trimmed);
        end_step(pool, &call);
    }
    weir__call_hold(pool, &call, TRIMMING, 0);
    give_pages_back(pool, &call);
    weir__call_end(pool, &call);
    return trimmed;
}

/* Gathers enough free objects to get down to a limit. False if at some instant there were too few.
 */
static bool gather_surplus(weir_pool *pool, struct call *call, size_t limit) {
    struct chain *cold = &pool->ledger.cold;
    if (weir__ledger_surplus_over(pool, limit) > pool->ledger.unplaced) {
        drain_caches(pool, call);
        size_t surplus = weir__ledger_surplus_over(pool, limit);
        choose_coldest(pool, call, surplus, excess(count_free(pool), surplus));
    }
    for (size_t missing; (missing = excess(weir__ledger_surplus_over(pool, limit),
                                           weir__ledger_unclaimed(pool)));) {
        weir__call_hold(pool, call, GATHERING, 1);
        bool drained = weir__drain(pool, call, cold);
        missing = excess(weir__ledger_surplus_over(pool, limit), weir__ledger_unclaimed(pool));
        if (missing && !weir__gather(pool, call, cold, missing) && drained)
            return false;
        end_step(pool, call);
    }
    return true;
}

int weir_set_capacity(weir_pool *pool, size_t capacity) {
    if (capacity > pool->settings.most_objects)
        return EINVAL;
    if (!capacity && pool->settings.config.memory)
        capacity = pool->settings.most_objects;

    struct call call;
    weir__call_begin(pool, &call);
    bool was_open = pool->drain.phase == MODE_OPEN;
    bool fits = !capacity || gather_surplus(pool, &call, capacity);
    if (fits) {
        call.old_capacity = pool->ledger.capacity;
        weir__ledger_set_capacity(pool, capacity);
    }
    weir__call_hold(pool, &call, LOWERING, fits && weir__ledger_surplus(pool));
    stop_gathering(pool, &call, was_open);
    for (size_t surplus; call.holds[LOWERING] && (surplus = weir__ledger_surplus(pool));) {
        destruct_some(pool, &call, surplus);
        end_step(pool, &call);
    }
    if (call.holds[LOWERING])
        give_pages_back(pool, &call);
    weir__call_end(pool, &call);
    return fits ? 0 : EBUSY;
}

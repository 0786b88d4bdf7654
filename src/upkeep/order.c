/* Keeps the free objects of an `ordered` pool in order of age, for WEIR_FIFO, `keepalive_ns` and
 * groups. They are the ledger's list `ordered`, which runs from the newest to the oldest. Each has
 * a link the other way too, so either end, or any object between, comes off in one step.
 *
 * The pool puts what comes free in its `hot` list, as any pool does, and this files it. Ages are
 * numbers from a counter, since a clock has ties. Only a use gives an object a new number, so one
 * that was merely looked at returns to its place. Everything here needs the lock. */
#include "upkeep.h"

uint32_t weir__ordered_oldest(const weir_pool *pool) {
    return pool->ledger.ordered.count ? pool->ledger.ordered.last : NO_INDEX;
}

uint32_t weir__ordered_newer(const weir_pool *pool, uint32_t index) {
    return index == pool->ledger.ordered.first ? NO_INDEX : rank_of(pool, index)->newer;
}

static uint32_t next_older(const weir_pool *pool, uint32_t index) {
    return index == pool->ledger.ordered.last ? NO_INDEX : link_get(&pool->slots.links, index);
}

/* Makes two objects neighbours. NO_INDEX stands for an end of the list. */
static void set_neighbours(weir_pool *pool, uint32_t newer, uint32_t older) {
    if (newer == NO_INDEX)
        pool->ledger.ordered.first = older;
    else
        link_set(&pool->slots.links, newer, older);
    if (older == NO_INDEX)
        pool->ledger.ordered.last = newer;
    else
        rank_of(pool, older)->newer = newer;
}

static struct slot unlink_object(weir_pool *pool, uint32_t index) {
    uint32_t newer = weir__ordered_newer(pool, index), older = next_older(pool, index);
    if (upkeep_of(pool)->finger == index)
        upkeep_of(pool)->finger = newer == NO_INDEX ? older : newer;
    set_neighbours(pool, newer, older);
    pool->ledger.ordered.count--;
    return slots_at(&pool->slots, index);
}

struct slot weir__ordered_remove(weir_pool *pool, uint32_t index) {
    upkeep_of(pool)->finger = index;
    return unlink_object(pool, index);
}

/* The newest object that is older than a number, or NO_INDEX. Objects that return to the middle do
 * so near where the last one left or returned, so the search starts there. */
static uint32_t find_older(const weir_pool *pool, uint64_t number) {
    const struct slot_list *list = &pool->ledger.ordered;
    if (!list->count || rank_of(pool, list->last)->number > number)
        return NO_INDEX;
    if (rank_of(pool, list->first)->number < number)
        return list->first;
    uint32_t index = upkeep_of(pool)->finger;
    while (rank_of(pool, index)->number < number)
        index = weir__ordered_newer(pool, index);
    while (rank_of(pool, index)->number > number)
        index = next_older(pool, index);
    return index;
}

uint32_t weir__ordered_after(weir_pool *pool, uint64_t number) {
    uint32_t older = find_older(pool, number);
    if (older == NO_INDEX)
        return weir__ordered_oldest(pool);
    upkeep_of(pool)->finger = older;
    return weir__ordered_newer(pool, older);
}

static void file_list(weir_pool *pool, struct slot_list *from) {
    struct upkeep *upkeep = upkeep_of(pool);
    struct slot_list *list = &pool->ledger.ordered;
    while (from->count) {
        uint32_t index = slot_list_shift(from, &pool->slots.links);
        struct rank *rank = rank_of(pool, index);
        bool returns = rank->number;
        if (!returns)
            rank->number =
                ++*(upkeep->seat.group ? &upkeep->seat.group->numbered : &upkeep->numbered);
        uint32_t older = find_older(pool, rank->number);
        uint32_t newer =
            older == NO_INDEX ? weir__ordered_oldest(pool) : weir__ordered_newer(pool, older);
        set_neighbours(pool, newer, index);
        set_neighbours(pool, index, older);
        if (!list->count++ || returns)
            upkeep->finger = index;
    }
}

void weir__ordered_file(weir_pool *pool) {
    struct ledger *ledger = &pool->ledger;
    file_list(pool, &ledger->hot);
    if (!ledger->held[GATHERING] && !ledger->held[TRIMMING]) /* no sweep is going through them */
        file_list(pool, &ledger->cold);
}

struct slot weir__ordered_take(weir_pool *pool, bool oldest) {
    const struct slot_list *list = &pool->ledger.ordered;
    file_list(pool, &pool->ledger.hot);
    oldest |= !!(pool->settings.config.flags & WEIR_FIFO);
    return unlink_object(pool, oldest ? list->last : list->first);
}

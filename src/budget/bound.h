/* The bound on a budget's memory. The limit counts blocks, but memory comes in pages, and one block
 * pins a whole page. So the budget also counts all that may be resident:
 *
 *     its classes' pages + large blocks + kept pages + bookkeeping + reserved
 *         <=  2 * limit + allowance
 *
 * Only building a block adds to that, and ledger.c checks it there. `reserved` is in the sum so
 * that a guarantee, which the bound never refuses, finds memory left for it. resident.c gives back
 * what is free before a claim fails. Everything here needs the budget's lock.
 *
 * With no page pinned the sum stays well inside. At worst, links are a quarter of the limit,
 * threads' caches a quarter, and the rest of the bookkeeping nearly as much. Only buffers that
 * cost under 200 bytes can meet the bound sooner, where a header and padding double their cost. */
#ifndef WEIR_BUDGET_BOUND_H
#define WEIR_BUDGET_BOUND_H

#include "budget.h"

#include <errno.h>

enum {
    ALLOWANCE_PAGES = 512,
    POOL_PAGES = 2, /* for a pool that has no slot yet */
    /* For the owner, and for what the last slot and cache take beyond the check. */
    OWNER_PAGES = 24,
    FEWEST_SHELVED = 1024,
    SHELVED_PART = 256, /* of the limit, for each class's shelves */
};

/* What grows with blocks, and goes back with them. */
static inline size_t memory_of_blocks(const struct budget *budget) {
    const struct footprint *footprint = &budget->footprint;
    return load_relaxed(&footprint->pages) + load_relaxed(&footprint->links) + budget->large +
           budget->kept;
}

/* The most that memory_of_blocks() may be. Bookkeeping passes its part if a higher limit has left
 * it. It never goes back, so to count it all would have a lowered budget refuse everything. */
static inline size_t bound_on_blocks(const struct budget *budget) {
    const struct bound *bound = &budget->bound;
    size_t times = bound->guarded ? 4 : 2;
    if (budget->limit > (SIZE_MAX - bound->allowance) / 2 >> bound->guarded)
        return SIZE_MAX;
    size_t books = load_relaxed(&budget->footprint.books) + load_relaxed(&budget->footprint.caches);
    books = min_size(books, budget->limit / 2 + bound->allowance / 4 * 3);
    return excess(times * budget->limit + bound->allowance - books, budget->reserved);
}

static inline size_t bound_headroom(const struct budget *budget) {
    return excess(bound_on_blocks(budget), memory_of_blocks(budget));
}

/* Caches open without the budget's lock, so each critical section ends by saying how far they may.
 */
static inline void bound_share_with_caches(struct budget *budget) {
    struct footprint *footprint = &budget->footprint;
    size_t most = budget->limit / 4 + budget->bound.cache_allowance;
    size_t headroom = bound_headroom(budget);
    if (headroom < most)
        most = min_size(most, load_relaxed(&footprint->caches) + headroom);
    if (load_relaxed(&footprint->most_caches) != most)
        store_relaxed(&footprint->most_caches, most);
}

/* How many blocks of a class may lie on shelves. Each takes a word, which no trim gives back. */
static inline size_t bound_on_shelves(size_t limit) {
    return max_size(limit / SHELVED_PART / sizeof(void *), FEWEST_SHELVED);
}

/* All that the program holds. It is an estimate while other threads are at work. */
static inline size_t bytes_held_by_program(const struct budget *budget) {
    size_t bytes = budget->spent;
    for_each_class (cls, budget)
        bytes -= cls->built ? class_free_blocks(cls) * cls->cost : 0;
    return bytes;
}

/* For each claim as it ends, with no pause since it last tried to build. */
static inline void bound_note_outcome(struct budget *budget, const struct claim *claim, int error) {
    bool refused = error == ENOMEM && budget->footprint.refused && claim->kind == CLAIM_BLOCK &&
                   !claim->optional;
    budget->bound.refusals += refused;
    budget->bound.unmet_cost = refused ? claim->cost : 0;
    if (refused)
        budget->bound.held_when_unmet = bytes_held_by_program(budget);
}

/* Whether a notify follows such a refusal, with nothing freed since. To say that there is room
 * would have its caller try and ask again for ever. Headroom is no guide, as a free gives no page
 * back. */
static inline bool bound_has_just_refused(const struct budget *budget, size_t cost) {
    return budget->bound.unmet_cost && cost >= budget->bound.unmet_cost &&
           bytes_held_by_program(budget) >= budget->bound.held_when_unmet;
}

#endif

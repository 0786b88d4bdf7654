/* The memory that the pools of one budget hold between them, and how much more they may take. The
 * pools count, and budget/bound.h sets the limits. All of it is in bytes. */
#ifndef WEIR_FOOTPRINT_H
#define WEIR_FOOTPRINT_H

#include "../base/base.h"
#include "../base/sync.h"

struct footprint {
    /* Each pool changes these under its own lock. They order nothing. The first three rise only
     * under the budget's lock too, so whoever has that never reads too little. */
    _Atomic size_t pages;  /* that have held a block since they were given back */
    _Atomic size_t links;  /* pages of the tables of links, which go back along with those */
    _Atomic size_t books;  /* the rest of the bookkeeping for blocks, which stays */
    _Atomic size_t caches; /* and that for threads */
    /* From half of this no cache grows, and from three quarters only busy threads get one. */
    _Atomic size_t most_caches;

    /* Guarded by the budget's lock, without which no slot is filled or vacated. */
    size_t filled;   /* by slots that hold a block */
    size_t headroom; /* for new pages; once it is spent, a block gets a resident slot or none */
    bool refused;    /* a block got none */
    size_t page;     /* the size of the largest that a pool uses; it never changes */
};

/* `footprint` is NULL for a pool that is under no budget. Caches are never taken away, so without
 * the last quarter a crowd that came once would leave none for the threads that do the work. */
static inline bool may_open_cache(const struct footprint *footprint, bool busy) {
    return !footprint || load_relaxed(&footprint->caches) <
                             load_relaxed(&footprint->most_caches) / 4 * (busy ? 4 : 3);
}

static inline bool may_enlarge_cache(const struct footprint *footprint) {
    return !footprint ||
           load_relaxed(&footprint->caches) < load_relaxed(&footprint->most_caches) / 2;
}

#endif

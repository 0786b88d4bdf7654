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

/* Of the threads that use one pool with no cache, by id: which called last, and how many times in
 * a row. Threads that share an entry may lose each other's counts, which order nothing. */
struct streaks {
    _Atomic uint32_t entries[4];
};

/* Counts a call. True once in so many that the thread is clearly at work. */
static inline bool is_busy_without_cache(struct streaks *streaks, size_t id) {
    enum { STREAK_BITS = 14, ENTRIES = sizeof streaks->entries / sizeof *streaks->entries };

    _Atomic uint32_t *entry = &streaks->entries[id % ENTRIES];
    uint32_t streak = load_relaxed(entry);
    streak = streak >> STREAK_BITS == id ? streak + 1 : (uint32_t)id << STREAK_BITS;
    bool busy = streak >> STREAK_BITS != id;
    store_relaxed(entry, busy ? 0 : streak);
    return busy;
}

/* In the rest, `footprint` is NULL for a pool that is under no budget. */

/* Caches are never taken away, so without the last quarter a crowd that came once would leave none
 * for the threads that do the work. */
static inline bool may_open_cache(const struct footprint *footprint, struct streaks *streaks,
                                  size_t id) {
    if (!footprint)
        return true;
    size_t held = load_relaxed(&footprint->caches);
    size_t quarter = load_relaxed(&footprint->most_caches) / 4;
    return held < 3 * quarter || (held < 4 * quarter && is_busy_without_cache(streaks, id));
}

/* To subtract, add the negation. */
static inline void footprint_count_caches(struct footprint *footprint, size_t bytes) {
    if (footprint)
        add_relaxed(&footprint->caches, bytes);
}

static inline bool may_enlarge_cache(const struct footprint *footprint) {
    return !footprint ||
           load_relaxed(&footprint->caches) < load_relaxed(&footprint->most_caches) / 2;
}

#endif

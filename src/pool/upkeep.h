/* The seam between a plain pool and the layer above it, which looks after objects that are costly
 * to build. `pool->upkeep` is NULL in a plain pool, so a reader of pool/ may skip every call
 * through it.
 *
 * The pool owns the counts and decides who is served. The upkeep decides when an object may be
 * built, and whether one is still fit for use. */
#ifndef WEIR_POOL_UPKEEP_H
#define WEIR_POOL_UPKEEP_H

#include "ledger.h"
#include <limits.h>

struct request;

/* Why an object is not to be used again. */
enum verdict {
    FIT,
    SPOILED,  /* its user or `reset` said so */
    RETIRED,  /* by weir_retire_all(), or by the upkeep for its age */
    INVALID,  /* by the upkeep */
    SURPLUS,  /* the pool has more than it is to have */
    WITHHELD, /* only from `released`, and only for now */
};

/* How far an acquire goes for an object. */
enum reach {
    REACH_ALL,
    REACH_DEPOT,     /* it neither grows nor drains the pool, since a budget does that */
    REACH_REAL_TIME, /* nor does it lock, allocate or make a system call */
};

/* Who is acquiring. */
struct caller {
    const void *site; /* its return address */
    enum reach reach;
    /* Once it has come to the lock: objects whose serial number is above `since` may have been
     * built for it. The upkeep takes those for fit, or an acquire might never end. */
    bool has_locked;
    uint32_t since;
    bool by_callback;   /* it may wait, but has no thread to do so, and no deadline that we know */
    int64_t time_limit; /* its timeout until then, and its deadline afterwards; 0 if it has none */
};

/* Besides 0 and an error, a step of an acquire can return these. The error of a hook may be
 * any other number, such as -1. */
enum { UNDECIDED = INT_MIN, LOOK_AGAIN };

/* These have the pool's lock, and those that are given a call may drop it meanwhile. */
struct upkeep_ops {
    /* The first three are only for a pool whose objects are `supplied`: it never builds any itself.
     */

    /* Has the first say in each turn of an acquire under the lock. Returns 0 or an error if the
     * acquire is over, or LOOK_AGAIN if it has dropped the lock. After UNDECIDED the acquire takes,
     * gathers or drains, so that is not returned once none of them is left to do. */
    int (*supply)(weir_pool *, struct call *, struct request *, bool found_more);
    /* One step of weir_reserve(). Returns 0, an error, or UNDECIDED to wait for other calls. */
    int (*supply_ahead)(weir_pool *, struct call *, size_t total);
    /* No object is free for the oldest waiter. True if this has answered it some other way. */
    bool (*offer_room)(weir_pool *);

    /* Only if it is `ordered`. The first begins each serve. The second takes an object that is not
     * cold: the oldest, or else the one that an acquire is to have. */
    void (*serving)(weir_pool *);
    struct slot (*take)(weir_pool *, bool oldest);
    void (*forget_age)(weir_pool *, uint32_t index); /* of one that the caller has taken */
    /* Only if it shares its lock, and so a limit, with other pools: how many of its free objects it
     * may hand out, and whether they have too many between them. */
    size_t (*allowance)(const weir_pool *);
    bool (*crowded)(const weir_pool *);

    /* How much of the capacity is promised to waiters; and whether any of them is a callback. */
    size_t (*promised)(const weir_pool *, bool only_callbacks);
    /* Ends each critical section. `starved` says that waiters are left, with nothing to give them.
     */
    void (*served)(weir_pool *, bool starved);
    void (*built)(weir_pool *, struct slot);
    void (*destructing)(weir_pool *, struct slot);
    /* The user wants no more than so many free objects. */
    void (*trimming)(weir_pool *, size_t keep_free);
    /* Brings the drain's `stays_shut` up to date. Returns when that may next change. */
    int64_t (*judge_load)(weir_pool *);
    /* In the child of a fork, before the pool undoes the calls of the threads that it lacks. */
    void (*after_fork)(weir_pool *);

    /* The rest have no lock, and may run the user's hooks. The caller of the first three holds
     * the object, and comes for every acquire and release only if the pool is `observed`. */

    enum verdict (*judge)(weir_pool *, struct slot, const struct caller *);
    void (*acquired)(weir_pool *, struct slot, const struct caller *);
    enum verdict (*released)(weir_pool *, struct slot);
    /* Takes over a released object that is WITHHELD, until it calls weir__dispose(). */
    void (*withhold)(weir_pool *, struct slot);
    /* The pool has been shut down, and is about to be destroyed. */
    void (*closing)(weir_pool *);
    /* It has made its last use of a lock that it shares. */
    void (*closed)(weir_pool *);
};

#endif

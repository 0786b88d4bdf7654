/* The two seams between a plain pool and the layer above it, which looks after objects that are
 * costly to build. A reader of pool/ may skip every call through either.
 *
 * The pool owns the counts and decides who is served. The upkeep decides when an object may be
 * built, and the screen whether one is still fit for use.
 *
 * No pool points to these tables, so a call stays within its own static copy of the library. Each
 * copy keeps its own list of callbacks to run, and would not see one that another had answered. */
#ifndef WEIR_POOL_UPKEEP_H
#define WEIR_POOL_UPKEEP_H

#include "ledger.h"

struct caller;
struct request;
struct upkeep;

/* Only for a pool whose `upkeep` is not NULL. These have its lock unless they say otherwise. */
struct upkeep_ops {
    /* Only if objects are `supplied`, so that the pool never builds any itself. */

    /* Stands in for stage 3 of an acquire, and takes the lock itself. */
    int (*supply)(weir_pool *, struct request *);
    /* A whole acquire, with no lock, for a waiter to which room has been promised. */
    int (*supply_promised)(weir_pool *, struct waiter *, struct caller *, void **out);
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
     * may hand out; and, with no lock, that it has made its last use of that lock. */
    size_t (*allowance)(const weir_pool *);
    void (*closed)(weir_pool *);

    /* How much of the capacity is promised to waiters, or to those that are callbacks. */
    size_t (*promised)(const weir_pool *, bool only_callbacks);
    /* Ends each critical section. `starved` says that waiters are left with nothing to get. */
    void (*served)(weir_pool *, bool starved);
    void (*built)(weir_pool *, struct slot);
    void (*destructing)(weir_pool *, struct slot);
    void (*trimming)(weir_pool *, size_t keep_free);
    int64_t (*judge_load)(weir_pool *); /* brings the drain's `stays_shut` up to date */
    void (*after_fork)(weir_pool *);    /* in the child, before the pool undoes any calls */
    void (*closing)(weir_pool *);       /* with no lock, between shutdown and destruction */
};

/* The pool calls its screen only if it is `observed`, or while the mode says that some objects are
 * unfit. These have no lock unless they say otherwise, and may run the user's hooks. */
struct screen_ops {
    /* Ends an acquire that has taken its objects. It may exchange them, or return an error. */
    int (*acquired)(weir_pool *, struct request *);
    /* The same for what a waiter was given. If that is unfit, it returns false with the lock. */
    bool (*accept_or_lock)(weir_pool *, void *object, const struct caller *);
    /* For any waiter that was cancelled after it had been given an object. */
    void (*give_back)(struct arbiter *, void *object);
    /* If it is `observed`: as a release begins; and after `reset`, where true ends the release. */
    void (*released)(weir_pool *, struct slot);
    bool (*takes_over)(weir_pool *, struct slot);
    /* If some are unfit: stands in for finish_push(); and, with the lock, destructs the free
     * ones that are. Given `objects`, it does that only if one of those is among them. */
    void (*finish_push)(weir_pool *, weir_cache *, void *const *objects, size_t n);
    void (*purge)(weir_pool *, void *const *objects, size_t n);
};

extern const struct upkeep_ops weir__upkeep;
extern const struct screen_ops weir__screen;

#endif

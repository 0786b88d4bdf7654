/* The parts of an acquire that waits, bulk calls and the layers above build on. */
#ifndef WEIR_ACQUIRE_H
#define WEIR_ACQUIRE_H

#include "serve.h"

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
    bool by_callback;   /* it may wait, but has no thread to do so, and no deadline that we know */
    bool started;       /* see caller_start(), which sets the rest */
    uint32_t since;     /* objects whose serial number is above this may have been built for it */
    int64_t time_limit; /* its timeout at first, and then its deadline; 0 if it has none */
};

/* An acquire that has missed. It takes from `least` to `most` objects, or none. */
struct request {
    void **out;
    size_t least, most;
    size_t taken;
    struct caller *caller;
    weir_cache *cache; /* the caller's own, or NULL; a fiber may lose it during a hook */
    size_t moved;      /* how many objects a hit tried to pop from that cache, before it missed */
};

/* Turns the timeout into a deadline, once. It is put off until the caller does something that may
 * take long, so that a quick acquire never reads the clock. */
static inline void caller_start(const weir_pool *pool, struct caller *caller) {
    if (caller->started)
        return;
    caller->started = true;
    caller->since = load_relaxed(&pool->serial);
    caller->time_limit = caller->time_limit > 0 ? weir__deadline(caller->time_limit) : 0;
}

/* Only after caller_start(). Hooks may be slow, so a caller whose time is up goes on to no further
 * object. */
static inline bool caller_is_late(const struct caller *caller) {
    return caller->time_limit && weir__os_now() >= caller->time_limit;
}

/* Stages 1 to 3 of acquire.c. Returns 0, with the objects marked in use, or an error. */
int weir__take(weir_pool *pool, struct request *request);

/* Stage 4, after those have succeeded. */
static ALWAYS_INLINE int screen_taken(weir_pool *pool, struct request *request) {
    return likely(!pool->settings.observed && !pool_has_unfit(pool))
               ? 0
               : weir__screen.acquired(pool, request);
}

/* As weir_acquire(), but returns the error. */
int weir__acquire_one(weir_pool *pool, struct caller *caller, void **out);

/* The same for a waiter that may have asked before. If it is still in a queue, that is the upkeep's
 * queue of waiters to which room is promised, and it now uses that room. */
static inline int acquire_again(weir_pool *pool, struct waiter *waiter, struct caller *caller,
                                void **out) {
    return weir__waiter_is_in_a_queue(waiter)
               ? weir__upkeep.supply_promised(pool, waiter, caller, out)
               : weir__acquire_one(pool, caller, out);
}

/* The parts of stage 3 that upkeep/supply.c uses too. They need the lock. */

/* Moves objects from the depot to the ledger, unless that has enough. True if it found any. */
bool weir__gather_for(weir_pool *pool, struct call *call, const struct request *request);
/* Takes them from the ledger, in which enough are ready. It may drop the lock. */
void weir__take_gathered(weir_pool *pool, struct call *call, struct request *request);
/* One step of a drain. True if that was the last; otherwise it may have dropped the lock. */
bool weir__drain_for_shortage(weir_pool *pool, struct call *call);

#endif

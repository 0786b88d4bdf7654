/* How a critical section ends. There is one way, so that nothing that frees an object or adds room
 * can forget to wake a waiter. Only the fork handlers go round it, since they may run no callback.
 */
#ifndef WEIR_SERVE_H
#define WEIR_SERVE_H

#include "drain.h"

/* Answers the waiters that can be answered, and brings the mode up to date. */
serve_function weir__serve;
/* The part of that which answers nobody and runs nothing, for a pool in which nobody waits. */
void weir__settle(weir_pool *pool);

/* It may run callbacks, and so any of the user's code. */
static inline void unlock_and_serve(weir_pool *pool) {
    weir__unlock_and_serve(&pool->arbiter, weir__serve);
}

/* Serves every waiter that can be, and keeps the lock. */
static inline void serve_all(weir_pool *pool) {
    while (weir__serve(&pool->arbiter))
        weir__let_others_in(&pool->arbiter, weir__serve);
}

/* Takes the lock, for a call that may drop it midway. */
static inline void begin_call(weir_pool *pool, struct call *call) {
    pool_lock(pool);
    weir__call_list(pool, call);
}

static inline void end_call(weir_pool *pool, struct call *call) {
    weir__call_forget(pool, call);
    unlock_and_serve(pool);
}

/* Drops the lock for a moment, if a call has done a step's worth of work. True if it has. */
static inline bool end_step(weir_pool *pool, struct call *call) {
    if (call->work < WEIR_STEP)
        return false;
    call->work = 0;
    weir__let_others_in(&pool->arbiter, weir__serve);
    return true;
}

/* Comes before anybody queues, since a waiter would never hear of an object that lay in a cache. */
static inline void drain_fully(weir_pool *pool, struct call *call) {
    if (pool->drain.phase != MODE_DRAINED)
        weir__call_hold(pool, call, GATHERING, 1);
    while (!weir__drain(pool, call, &pool->ledger.hot))
        end_step(pool, call);
}

/* What a caller does for the pool after a miss: serves waiters for the objects that its cache gave
 * up, opens the caches once a shortage is over, or gives its own a longer array. Only the first is
 * worth waiting for the lock. `cache` may be NULL. */
void weir__tend_caches(weir_pool *pool, weir_cache *cache);

static ALWAYS_INLINE void tend_caches(weir_pool *pool, weir_cache *cache) {
    bool due = load_relaxed(&pool->depot.mode) & MODE_PHASE
                   ? calls_since_shortage(pool) >= WEIR_CALM_OPERATIONS
                   : cache_is_short(pool, cache);
    if (due || (cache && cache->must_serve))
        weir__tend_caches(pool, cache);
}

#endif

/* Everything that a pool is. docs/design.md explains how the parts work together. */
#ifndef WEIR_STATE_H
#define WEIR_STATE_H

#include "../cache/cache.h"
#include "../cache/depot.h"
#include "../runtime/registry.h"
#include "../runtime/thread.h"
#include "../runtime/waiters.h"
#include "../store/config.h"
#include "../store/slots.h"

enum gates {
    GATES_OPEN,
    GATES_PARTIAL, /* some caches may still be open, or hold objects */
    GATES_SCARCE,  /* shut, and every free object that has a slot is on the loose stack */
};

/* The mode word: what a thread may conclude without the lock. Every change advances the epoch. */
enum {
    MODE_GATES = 3,
    MODE_FULL = 4, /* the lock would get an acquire nothing more */
    MODE_SHUT_DOWN = 8,
    MODE_EPOCH = 16,
};

struct weir_pool {
    /* Seldom or never written. */
    struct settings settings;
    _Alignas(8) _Atomic uint64_t mode;
    bool fenced; /* the heavy fence was not to be had, or not wanted */
    struct slots slots;

    struct depot depot;

    /* Written without the lock, on slow paths. */
    _Alignas(CACHE_LINE) _Atomic uint32_t calm_since; /* stack_changes() at the last shortage */
    _Alignas(8) _Atomic uint64_t misuses;
    /* As a cache's, for all that no cache's owner does. */
    _Alignas(8) _Atomic uint64_t exhausted;
    _Atomic size_t drawn;

    /* Guarded by waiters.lock, which is the pool's lock. */
    _Alignas(CACHE_LINE) struct waiters waiters;
    enum gates gates;
    bool shut_down;
    bool releasing_all;   /* so waiters are served only when that walk is over */
    bool lapsed;          /* the heavy fence was refused, so only its owner may empty a cache */
    bool open_again;      /* after the fork in progress */
    size_t capacity;      /* 0: no limit */
    _Atomic size_t built; /* atomic only for weir_in_use() */
    size_t unplaced;      /* built, but given no slot yet, so that growing takes constant time */
    size_t constructing;  /* not yet built */
    size_t doomed;        /* built, and being destructed to lower the capacity */
    size_t earmarked;     /* free objects that trims in progress are yet to destruct */
    size_t lowered_to;    /* the capacity that last doomed any */
    weir_stats counts;    /* those that nothing else holds */
    struct member member;

    /* By thread id; the first is for threads that have none, and stays shut. Untouched pages cost
     * nothing, and a cache hit finds its cache without a load. */
    weir_cache caches[WEIR_MAX_THREADS];
};

static inline void pool_lock(weir_pool *pool) {
    sync_lock(&pool->waiters.lock);
}

/* Serves waiters and publishes the mode. It may run callbacks, and so any of the user's code. */
static inline void pool_unlock(weir_pool *pool) {
    weir__waiters_unlock(&pool->waiters);
}

/* Counts objects that leave the depot, or with -n enter it. `cache` is the caller's own, or NULL.
 */
static inline void pool_draw(weir_pool *pool, weir_cache *cache, size_t n) {
    if (cache)
        cache_draw(cache, n);
    else
        add_relaxed(&pool->drawn, n);
}

#endif

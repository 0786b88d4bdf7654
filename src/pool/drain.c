/* The drain: shut every gate, fence, and empty each cache whose owner is out. */
#include "drain.h"

#include "../base/tuning.h"
#include "stock.h"

static void set_gates(weir_pool *pool, enum gates gates) {
    pool->gates = gates;
    weir__stock_publish(pool);
}

void weir__drain_shut(weir_pool *pool) {
    if (pool->gates == GATES_SCARCE)
        return;
    bool was_open = pool->gates == GATES_OPEN, any = false;
    set_gates(pool, GATES_PARTIAL);
    drain_note_shortage(pool);
    for_each_cache (cache, &pool->depot) {
        if (was_open || !cache->emptied) {
            weir__cache_set_gate(cache, false);
            cache->emptied = false;
            any = true;
        }
    }
    /* Pairs with the fences in enter_gate() and weir_enter_(): from here on, an owner is either
     * seen to be busy, or sees its gate shut. */
    if (pool->fenced)
        full_fence();
    else if (any && !weir__os_heavy_fence())
        pool->lapsed = true;
}

/* Sleeps rather than yields: the owner may be queued on another core, or have a lower priority. */
static void await_owner(const weir_cache *cache) {
    for (unsigned tries = 0; weir__cache_busy(cache); tries++) {
        if (tries < WEIR_DRAIN_SPINS)
            cpu_relax();
        else
            weir__os_nap();
    }
}

size_t weir__drain_cache(weir_pool *pool, weir_cache *cache) {
    size_t count = weir__cache_empty(cache);
    if (count)
        pool_draw(pool, NULL, -count);
    return count;
}

/* Without the fence, the only caches that we may touch are those whose threads have exited. */
static size_t drain_if_orphaned(weir_pool *pool, weir_cache *cache) {
    size_t id = cache->separate ? 0 : (size_t)(cache - pool->caches);
    if (!id || !cache_count(cache) || !weir__thread_take_id(id))
        return 0;
    size_t count = weir__drain_cache(pool, cache);
    weir__thread_give_id(id);
    return count;
}

/* Returns whether it moved anything. The pool becomes scarce if no cache had to be left out. */
static bool collect(weir_pool *pool, bool wait) {
    if (pool->gates == GATES_SCARCE && !pool->lapsed)
        return false;
    size_t moved = 0;
    bool complete = true;
    for_each_cache (cache, &pool->depot) {
        if (pool->lapsed)
            moved += drain_if_orphaned(pool, cache);
        /* An owner that finds its gate shut is busy for a moment too, so once out is enough. */
        if (cache->emptied || pool->lapsed)
            continue;
        if (wait) {
            await_owner(cache);
        } else if (weir__cache_busy(cache)) {
            complete = false;
            continue;
        }
        moved += weir__drain_cache(pool, cache);
        cache->emptied = true;
    }
    /* Shelves last, since an owner that was still busy may have spilled. */
    moved += weir__depot_unshelve(&pool->depot, SIZE_MAX);
    if (complete)
        set_gates(pool, GATES_SCARCE);
    return moved;
}

static void begin_drain(weir_pool *pool) {
    pool->counts.drains += pool->gates == GATES_OPEN;
    weir__drain_shut(pool);
}

void weir__drain(weir_pool *pool) {
    begin_drain(pool);
    collect(pool, true);
}

bool weir__drain_some(weir_pool *pool) {
    bool was_scarce = pool->gates == GATES_SCARCE;
    begin_drain(pool);
    if (!collect(pool, false))
        return collect(pool, true) || !was_scarce;
    /* An owner that was passed by goes on with what it has. It may be one that never locks. */
    if (pool->gates == GATES_PARTIAL)
        for_each_cache (cache, &pool->depot)
            if (!cache->emptied)
                weir__cache_set_gate(cache, true);
    return true;
}

void weir__drain_quiesce(weir_pool *pool) {
    weir__drain_shut(pool);
    for_each_cache (cache, &pool->depot)
        if (!cache->emptied && !pool->lapsed)
            await_owner(cache);
}

void weir__drain_reopen(weir_pool *pool) {
    /* A release into an open cache never looks for waiters. */
    if (pool->gates == GATES_OPEN || pool->waiters.queue.count || pool->shut_down || pool->lapsed ||
        !pool->settings.cache_size)
        return;
    /* The mode goes first: nobody may still trust "scarce" once an object can enter a cache. */
    set_gates(pool, GATES_OPEN);
    for_each_cache (cache, &pool->depot)
        weir__cache_set_gate(cache, true);
}

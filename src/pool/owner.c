/* Caches belong to the pool, and last as long as it does. A closed one waits to be opened again. */
#include "owner.h"

#include "drain.h"
#include <errno.h>

static weir_cache *set_up_cache(weir_pool *pool, weir_cache *place) {
    weir_cache *cache = weir__cache_create(place, &pool->depot, pool->fenced);
    if (cache) {
        cache->pool = pool;
        cache->emptied = true;
        weir__cache_set_gate(cache, pool->gates == GATES_OPEN);
    }
    return cache;
}

NOINLINE weir_cache *weir__thread_cache(weir_pool *pool) {
    weir_cache *cache = thread_cache_place(pool);
    if (likely(cache->pool))
        return cache;
    if (!weir__thread_identify())
        return NULL;
    cache = thread_cache_place(pool);
    if (!cache->pool && sync_trylock(&pool->waiters.lock)) {
        set_up_cache(pool, cache);
        sync_unlock(&pool->waiters.lock); /* nothing has changed for waiters */
    }
    return cache->pool ? cache : NULL;
}

static weir_cache *find_idle_cache(weir_pool *pool) {
    for_each_cache (cache, &pool->depot)
        if (cache->idle)
            return cache;
    return set_up_cache(pool, NULL);
}

weir_cache *weir_cache_open(weir_pool *pool) {
    pool_lock(pool);
    weir_cache *cache = find_idle_cache(pool);
    if (cache)
        cache->idle = false;
    pool_unlock(pool);
    if (!cache)
        errno = ENOMEM;
    return cache;
}

void weir_cache_close(weir_cache *cache) {
    if (!cache)
        return;
    weir_pool *pool = cache->pool;
    pool_lock(pool);
    weir__drain_cache(pool, cache);
    cache->idle = true;
    pool_unlock(pool);
}

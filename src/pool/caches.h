/* A pool's caches: who has which, how large they are, and what their owners do for the pool. */
#ifndef WEIR_CACHES_H
#define WEIR_CACHES_H

#include "drain.h"

static inline uint32_t caches_count(const weir_pool *pool) {
    /* Acquire: pairs with the release in open_cache(), which grew the table. */
    return load_acquire(&pool->caches.count);
}

static inline _Atomic(weir_cache *) *caches_entry(const weir_pool *pool, uint32_t position) {
    return table_at(&pool->caches.open, position);
}

/* Without the lock, it may have been closed since. */
static inline weir_cache *caches_at(const weir_pool *pool, uint32_t position) {
    /* Acquire: pairs with the release in list_cache(), after the cache was set up. */
    return load_acquire(caches_entry(pool, position));
}

/* Another copy of the library numbers threads in its own way, so its threads get no caches here. */
static inline bool pool_is_ours(const weir_pool *pool) {
    return pool->key - thread_key() < sizeof weir__key_space;
}

/* The table has room for this id, and the caller has the id. */
static inline weir_cache **thread_entry(const weir_pool *pool, size_t id) {
    return table_at(&pool->caches.by_thread, (uint32_t)id);
}

/* The calling thread's cache, or NULL. Lock-free. */
static inline weir_cache *find_thread_cache(const weir_pool *pool) {
    size_t id = weir__thread_id();
    /* Acquire: pairs with the release in weir__open_thread_cache(), which grew the table. */
    bool known = id < load_acquire(&pool->caches.threads_known) && pool_is_ours(pool);
    return known ? *thread_entry(pool, id) : NULL;
}

/* For a thread that found none. NULL if it must do without for now. Never waits. */
weir_cache *weir__open_thread_cache(weir_pool *pool);

static inline weir_cache *thread_cache(weir_pool *pool) {
    weir_cache *cache = find_thread_cache(pool);
    return cache ? cache : weir__open_thread_cache(pool);
}

/* Whether the inline code has found a thread's cache by itself. */
static inline bool cache_is_inline(const weir_cache *cache) {
    return (uintptr_t)cache_front(cache) - (uintptr_t)cache->start.pool->fronts < WEIR_FRONTS_SIZE_;
}

/* What a caller does for the pool after a miss: opens the caches once a shortage is over, or gives
 * its own a longer array. Neither is worth waiting for the lock. `cache` may be NULL. */
void weir__tend_caches(weir_pool *pool, weir_cache *cache);

static ALWAYS_INLINE void tend_caches(weir_pool *pool, weir_cache *cache) {
    bool due = load_relaxed(&pool->depot.mode) & MODE_PHASE
                   ? calls_since_shortage(pool) >= WEIR_CALM_OPERATIONS
                   : cache && cache->allocated < load_relaxed(&pool->caches.array_size);
    if (due || (cache && cache->must_serve))
        weir__tend_caches(pool, cache);
}

/* Finds out whether a heavy fence that was refused is back. It makes a system call. */
void weir__retry_heavy_fence(weir_pool *pool);

/* The rest need the lock, or the pool to be unshared. */

void weir__caches_init(weir_pool *pool);
void weir__caches_destroy(weir_pool *pool);
/* Its owner is out for good. Appends its objects to a chain, and returns how many. */
size_t weir__close_cache(weir_pool *pool, weir_cache *cache, struct chain *into);
/* After a slot is occupied. */
void weir__caches_follow_slots(weir_pool *pool);
/* Before pages are given back: a compact pool must then doubt a first word of zeros. */
void weir__caches_expect_blank_pages(weir_pool *pool);

#endif

/* A pool's caches: who has which, and how large they are. */
#ifndef WEIR_CACHES_H
#define WEIR_CACHES_H

#include "pool.h"

static inline uint32_t caches_count(const weir_pool *pool) {
    /* Acquire: pairs with the release in weir__open_cache(), which grew the table. */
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

/* find_thread_cache(), for any caller. */
weir_cache *weir__find_thread_cache(const weir_pool *pool);

/* For a thread that found none. NULL if it must do without for now. Never waits. */
weir_cache *weir__open_thread_cache(weir_pool *pool);

static inline weir_cache *thread_cache(weir_pool *pool) {
    weir_cache *cache = weir__find_thread_cache(pool);
    return cache ? cache : weir__open_thread_cache(pool);
}

/* The explicit cache that inline code means by a front, or NULL if that is a place or NULL. */
static inline weir_cache *explicit_cache(const weir_pool *pool, struct weir_front_ *front) {
    bool is_place = (uintptr_t)front - (uintptr_t)(pool + 1) < place_bytes(pool->caches.places);
    return is_place ? NULL : (weir_cache *)(void *)front;
}

static inline bool cache_is_short(const weir_pool *pool, const weir_cache *cache) {
    return cache && cache->allocated < load_relaxed(&pool->caches.array_size) &&
           may_enlarge_cache(pool->settings.footprint);
}

/* The rest need the lock, or the pool to be unshared. */

void weir__caches_init(weir_pool *pool, size_t places);
void weir__caches_destroy(weir_pool *pool);
/* `thread` is an id, or 0 for an explicit cache. NULL if out of memory. */
weir_cache *weir__open_cache(weir_pool *pool, size_t thread);
/* Its owner is out for good. Appends its objects to a list, and returns how many. */
size_t weir__close_cache(weir_pool *pool, weir_cache *cache, struct slot_list *into);
/* For its owner, after a miss, if cache_is_short(). */
void weir__caches_enlarge(weir_pool *pool, weir_cache *cache);
/* After a slot is occupied. */
void weir__caches_follow_slots(weir_pool *pool);
/* For the child of a fork. */
void weir__caches_repair_places(weir_pool *pool);
/* In MODE_DRAINED, which is when batches can change their size. It may allocate. */
void weir__caches_fit_batches(weir_pool *pool);
/* Before pages are given back. In a compact pool, no window may cover them. */
void weir__caches_expect_blank_pages(weir_pool *pool);

#endif

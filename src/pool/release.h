/* What happens to objects that are marked free, if a hit could not push them. */
#ifndef WEIR_RELEASE_H
#define WEIR_RELEASE_H

#include "serve.h"

/* Puts them in the cache, or else on the loose stack, with no lock. `cache` may be NULL. True if
 * the caller must now serve waiters. */
static ALWAYS_INLINE bool put_back(weir_pool *pool, weir_cache *cache, size_t moved,
                                   void *const *objects, size_t n) {
    if (cache && weir__cache_put(cache, moved, objects, n))
        return false;
    pool_draw(pool, cache, -n);
    return weir__depot_put_loose(&pool->depot, weir__depot_list_of(&pool->depot, objects, n));
}

/* For objects that are back in the pool: serves waiters, and sees to any that is unfit. */
void weir__finish_under_lock(weir_pool *pool, void *const *objects, size_t n);

/* Finishes a push of `n` objects that the gate refused; or, with no cache, stands in for one. It
 * looks at the mode again afterwards, since a purge may have missed them on their way. */
static ALWAYS_INLINE void finish_push(weir_pool *pool, weir_cache *cache, void *const *objects,
                                      size_t n) {
    if (!likely(!pool_has_unfit(pool)))
        weir__screen.finish_push(pool, cache, objects, n);
    else if (put_back(pool, cache, n, objects, n) || pool_has_unfit(pool))
        weir__finish_under_lock(pool, objects, n);
    else
        tend_caches(pool, cache);
}

#endif

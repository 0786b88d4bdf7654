/* weir through weir_acquire(), or with EXPLICIT through a weir_cache.
 *
 * The headers may be those of an experiment (run.py --other). If they define no WEIR_VERSION, they
 * need only have weir_create(), its flags, weir_cache_open() and the calls for one object. */
#include <errno.h>
#include <string.h>
#include <weir/weir.h>
#ifdef WEIR_VERSION
#include <weir/cache.h>
#endif

typedef weir_pool *pool_t;

INLINE unsigned chosen_flags(void) {
    unsigned flags =
        (options.unchecked ? WEIR_UNCHECKED : 0) | (options.compact ? WEIR_COMPACT : 0);
    if (!options.fenced)
        return flags;
#ifdef WEIR_NO_MEMBARRIER
    return flags | WEIR_NO_MEMBARRIER;
#else
    unsupported(); /* in an experiment that lacks it */
#endif
}

INLINE pool_t pool_create(size_t capacity, size_t spare) {
    (void)spare;
    weir_pool *pool = weir_create(&(weir_config){
        .object_size = options.size,
        .capacity = options.unbounded ? 0 : capacity,
        .flags = chosen_flags(),
    });
    if (!pool)
        die("weir_create: %s", strerror(errno));
    return pool;
}

#ifdef WEIR_VERSION
#define HAS_FINISH

INLINE void pool_finish(pool_t pool) {
    weir_stats stats;
    weir_get_stats(pool, &stats);
    if (stats.misuses)
        die("weir refused a release");
    report("drains", (double)stats.drains);
}
#endif

#ifdef EXPLICIT

typedef weir_cache *local_t;

INLINE local_t local_open(pool_t pool) {
    weir_cache *cache = weir_cache_open(pool);
    if (!cache)
        die("weir_cache_open: %s", strerror(errno));
    return cache;
}

INLINE void *get(local_t *local) {
    return weir_cache_acquire(*local);
}

INLINE void put(local_t *local, void *object) {
    weir_cache_release(*local, object);
}

#else

typedef weir_pool *local_t;

INLINE local_t local_open(pool_t pool) {
    return pool;
}

INLINE void *get(local_t *local) {
    return weir_acquire(*local);
}

INLINE void put(local_t *local, void *object) {
    weir_release(*local, object);
}

#ifdef WEIR_VERSION
#define HAS_BULK

INLINE bool get_many(local_t *local, void **objects, size_t n) {
    return weir_acquire_many(*local, objects, n) == 0;
}

INLINE void put_many(local_t *local, void **objects, size_t n) {
    weir_release_many(*local, objects, n);
}
#endif

#endif

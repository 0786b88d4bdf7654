/* weir with its default config: through weir_acquire(), or with EXPLICIT through a weir_cache. */
#include <errno.h>
#include <string.h>
#include <weir/cache.h>

typedef weir_pool *pool_t;

INLINE pool_t pool_create(size_t capacity, size_t spare) {
    (void)spare;
    weir_pool *pool = weir_create(&(weir_config){
        .object_size = options.size,
        .capacity = options.bounded ? capacity : 0,
        .flags = options.unchecked ? WEIR_UNCHECKED : 0,
    });
    if (!pool)
        die("weir_create: %s", strerror(errno));
    return pool;
}

#define HAS_FINISH

INLINE void pool_finish(pool_t pool) {
    weir_stats stats;
    weir_get_stats(pool, &stats);
    if (stats.misuses)
        die("weir refused a release");
    report("drains", (double)stats.drains);
}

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

#define HAS_BULK

INLINE bool get_many(local_t *local, void **objects, size_t n) {
    return weir_acquire_many(*local, objects, n) == 0;
}

INLINE void put_many(local_t *local, void **objects, size_t n) {
    weir_release_many(*local, objects, n);
}

#endif

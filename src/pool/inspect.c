/* Questions about a pool as a whole. None of them changes it. */
#include "state.h"
#include "stock.h"

size_t weir_in_use(const weir_pool *pool) {
    size_t in_use = load_relaxed(&pool->drawn);
    for_each_cache (cache, &pool->depot)
        in_use += load_relaxed(&cache->drawn) - cache_count(cache);
    /* While others work, the counts are of different instants, and can add up to the impossible. */
    return in_use > SIZE_MAX / 2 ? 0 : min_size(in_use, stock_built(pool));
}

bool weir_owns(const weir_pool *pool, const void *pointer) {
    struct slot slot;
    return slots_find(&pool->slots, pointer, &slot) && !slots_is_vacant(&pool->slots, slot.index);
}

size_t weir_object_size(const weir_pool *pool) {
    return pool->settings.layout.size;
}

size_t weir_alignment(const weir_pool *pool) {
    return pool->settings.layout.alignment;
}

void weir_get_stats_sized(const weir_pool *pool, weir_stats *stats, size_t size) {
    sync_mutex *lock = (sync_mutex *)&pool->waiters.lock;
    sync_lock(lock);
    weir_stats all = pool->counts;
    all.name = pool->settings.config.name;
    all.capacity = pool->capacity;
    all.built = stock_built(pool);
    all.in_use = weir_in_use(pool);
    all.waiters = pool->waiters.queue.count;
    all.bytes_committed =
        weir__slots_bytes(&pool->slots) + pool->unplaced * pool->settings.layout.stride;
    all.exhausted = load_relaxed(&pool->exhausted);
    for_each_cache (cache, &pool->depot)
        all.exhausted += load_relaxed(&cache->exhausted);
    all.waits = pool->waiters.waits;
    all.wait_ns = pool->waiters.wait_ns;
    all.timeouts = pool->waiters.timeouts;
    all.misuses = load_relaxed(&pool->misuses);
    sync_unlock(lock);
    copy_sized(stats, size, &all, sizeof all);
}

const char *weir_version(void) {
    return WEIR_VERSION;
}

/* Questions about a pool as a whole. None of them changes it. */
#include "../os/annotate.h"
#include "caches.h"

size_t weir_in_use(const weir_pool *pool) {
    size_t in_use = load_relaxed(&pool->drawn);
    for (uint32_t i = caches_count(pool); i--;) {
        const weir_cache *cache = caches_at(pool, i);
        in_use += load_relaxed(&cache->drawn) - weir__cache_count(cache);
    }
    /* While others work, the counts are of different instants, and can add up to the impossible. */
    return in_use > SIZE_MAX / 2 ? 0 : min_size(in_use, ledger_built(&pool->ledger));
}

uint32_t weir_index_of(const weir_pool *pool, const void *object) {
    struct slot slot;
    bool built =
        slots_find(&pool->slots, object, &slot) && !slots_is_vacant(&pool->slots, slot.index);
    return built ? slot.index : WEIR_NO_INDEX;
}

void *weir_object_at(const weir_pool *pool, uint32_t index) {
    bool built = slots_has(&pool->slots, index) && !slots_is_vacant(&pool->slots, index);
    return built ? slots_at(&pool->slots, index).object : NULL;
}

bool weir_owns(const weir_pool *pool, const void *pointer) {
    return weir_index_of(pool, pointer) != WEIR_NO_INDEX;
}

size_t weir_object_size(const weir_pool *pool) {
    return pool->settings.layout.size;
}

size_t weir_alignment(const weir_pool *pool) {
    return pool->settings.layout.alignment;
}

void weir_get_stats(const weir_pool *pool, weir_stats *stats) {
    struct lock *lock = (struct lock *)&pool->monitor.lock;
    weir__lock_take(lock);
    weir_stats all = pool->counts;
    all.name = pool->settings.config.name;
    all.capacity = pool->ledger.capacity;
    all.built = ledger_built(&pool->ledger);
    all.in_use = weir_in_use(pool);
    all.waiters = pool->waiters.count;
    all.bytes_committed = weir__slots_bytes(&pool->slots);
    all.exhausted = load_relaxed(&pool->exhausted);
    for (uint32_t i = caches_count(pool); i--;)
        all.exhausted += load_relaxed(&caches_at(pool, i)->exhausted);
    all.waits = pool->monitor.waits;
    all.wait_ns = pool->monitor.wait_ns;
    all.timeouts = pool->monitor.timeouts;
    all.constructing = pool->ledger.held[CONSTRUCTING];
    all.misuses = load_relaxed(&pool->misuses);
    lock_drop(lock);
    *stats = all;
    weir__annotate_written(stats, sizeof *stats);
}

const char *weir_version(void) {
    return WEIR_VERSION;
}

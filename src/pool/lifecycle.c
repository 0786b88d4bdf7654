/* A pool as a whole: its creation, its explicit caches, its counters and its end. */
#include "object.h"
#include "shrink.h"

/* 1. Creation. */

static void free_pool(weir_pool *pool) {
    pool->memory.lock = NULL;
    weir__annotate_pool_destroyed(pool);
    weir__caches_destroy(pool);
    weir__depot_destroy(&pool->depot);
    weir__slots_destroy(&pool->slots);
    weir__memory_destroy(&pool->memory);
    weir__lock_destroy(&pool->arbiter.lock);
    weir_allocator allocator = pool->settings.allocator; /* the pool's own copy is about to go */
    weir__memory_give(&(struct memory){.allocator = pool->memory.allocator ? &allocator : NULL},
                      pool, pool->bytes);
}

/* Copies something to the end of what lies behind a pool. */
static void *put_behind(weir_pool *pool, const void *from, size_t size) {
    void *copy = from ? memcpy((char *)pool + pool->bytes, from, size) : NULL;
    pool->bytes += from ? size : 0;
    return copy;
}

/* Behind the pool lie its places, and copies of all that its config points to. */
static weir_pool *allocate_pool(const struct settings *settings, size_t places,
                                const struct upkeep *upkeep, size_t upkeep_size) {
    const weir_config *given = &settings->config;
    const char *name = given->name ? given->name : "";
    size_t start = sizeof(weir_pool) + place_bytes(places);
    size_t size = start + (upkeep ? upkeep_size : 0) + (given->prototype ? given->object_size : 0) +
                  strlen(name) + 1;
    weir_pool *pool = weir__memory_take(&(struct memory){.allocator = given->allocator}, size);
    if (!pool)
        return NULL;
    pool->bytes = start;
    pool->settings = *settings;
    pool->settings.given_name = given->name;
    weir_config *config = &pool->settings.config;
    pool->upkeep = put_behind(pool, upkeep, upkeep_size);
    config->prototype = put_behind(pool, given->prototype, given->object_size);
    config->name = put_behind(pool, name, strlen(name) + 1);
    if (given->allocator) {
        pool->settings.allocator = *given->allocator;
        config->allocator = &pool->settings.allocator;
    }
    return pool;
}

static weir_pool *create_pool(struct settings *settings, bool is_part, front_lender *lend_front,
                              const struct upkeep *upkeep, size_t upkeep_size) {
    weir__settings_finish(settings);
    size_t places = settings->batch && !lend_front ? weir__place_count() : 0;
    weir_pool *pool = allocate_pool(settings, places, upkeep, upkeep_size);
    if (!pool)
        return NULL;
    const weir_config *config = &pool->settings.config;
    pool->memory = (struct memory){
        .allocator = config->allocator, .lock = &pool->arbiter.lock, .own_pages = is_part};
    pool->is_part = is_part;
    pool->caches.lend_front = lend_front;
    pool->threads = weir__own_threads();
    pool->ledger.capacity = config->capacity;
    pool->drain.phase = settings->batch ? MODE_OPEN : MODE_DRAINED;
    pool->no_heavy_fence =
        settings->batch && (config->flags & WEIR_NO_MEMBARRIER || !weir__os_has_heavy_fence());
    pool->waiters.arbiter = pool->idlers.arbiter = &pool->arbiter;
    pool->member.notify = weir__pool_event;
    weir__arbiter_init(&pool->arbiter, weir__serve);
    pool->arbiter.lock.shared = settings->lock;
    weir__slots_init(&pool->slots, &pool->settings, &pool->memory);
    weir__depot_init(&pool->depot, &pool->slots);
    weir__caches_init(pool, places);
    weir__ledger_publish(pool);
    weir__annotate_pool_created(pool);
    if (weir__registry_join(&pool->member))
        return pool;
    free_pool(pool);
    return NULL;
}

weir_pool *weir__pool_create(struct settings *settings, const struct upkeep *upkeep,
                             size_t upkeep_size) {
    return create_pool(settings, false, NULL, upkeep, upkeep_size);
}

weir_pool *weir__create_part(const weir_config *config, front_lender *lend_front) {
    struct settings settings;
    weir_pool *pool = weir__settings_from(&settings, config)
                          ? NULL
                          : create_pool(&settings, true, lend_front, NULL, 0);
    if (pool)
        weir__annotate_happens_before(&pool->head); /* see weir__pool_meet() */
    return pool;
}

weir_cache *weir_cache_open(weir_pool *pool) {
    pool_lock(pool);
    weir_cache *cache = weir__open_cache(pool, 0);
    lock_drop(&pool->arbiter.lock);
    if (!cache)
        errno = ENOMEM;
    return cache;
}

void weir_cache_close(weir_cache *cache) {
    if (!cache)
        return;
    weir_pool *pool = cache->start.pool;
    pool_lock(pool);
    weir__close_cache(pool, cache, &pool->ledger.hot);
    unlock_and_serve(pool);
}

/* 2. Counters. */

size_t weir_object_size(const weir_pool *pool) {
    return pool->settings.layout.size;
}

size_t weir_alignment(const weir_pool *pool) {
    return pool->settings.layout.alignment;
}

void weir_get_stats(const weir_pool *pool, weir_stats *stats) {
    struct lock *lock = (struct lock *)&pool->arbiter.lock;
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
    all.waits = pool->arbiter.waits;
    all.wait_ns = pool->arbiter.wait_ns;
    all.timeouts = pool->arbiter.timeouts;
    all.constructing = pool->ledger.held[BUILDING];
    all.misuses = load_relaxed(&pool->misuses);
    lock_drop(lock);
    *stats = all;
    weir__annotate_written(stats, sizeof *stats);
}

const char *weir_version(void) {
    return WEIR_VERSION;
}

/* 3. The end. */

/* An acquire that finds its gate shut looks at the mode before it takes anything. */
void weir_shutdown(weir_pool *pool) {
    pool_lock(pool);
    pool->shut_down = true;
    weir__shut_caches(pool);
    unlock_and_serve(pool);
}

/* A `destruct` may release or discard other objects. One that has been destructed must then be
 * refused, so it is no longer in use. The free lists are left as they are: nobody takes from them.
 */
static void destruct_everything(weir_pool *pool) {
    struct call call;
    struct slot slot;
    begin_call(pool, &call);
    pool->ledger.hot.count = pool->ledger.cold.count = pool->ledger.ordered.count = 0;
    for (uint32_t index = 0; index < pool->slots.used; index++) {
        if (slots_is_vacant(&pool->slots, index))
            continue;
        slot = slots_at(&pool->slots, index);
        bool can_tell = pool->settings.layout.marks != MARKS_NONE || is_tracked(pool);
        if (pool->settings.observed && can_tell && is_in_use(pool, slot)) {
            unlock_and_serve(pool);
            weir__screen.released(pool, slot);
            pool_lock(pool);
        }
        object_end_use(pool, slot);
        weir__destruct(pool, &call, slot, DESTRUCTING);
    }
    while (pool->settings.config.destruct && pool->ledger.unplaced &&
           weir__ledger_place(pool, &slot))
        weir__destruct(pool, &call, slot, DESTRUCTING);
    end_call(pool, &call);
}

size_t weir_destroy(weir_pool *pool) {
    if (!pool)
        return 0;
    weir__registry_unlist(&pool->member);
    weir__run_owed_callbacks(); /* callbacks that are put off may yet release */
    weir_shutdown(pool);
    weir__run_owed_callbacks();
    if (pool->upkeep)
        weir__upkeep.closing(pool);
    pool_lock(pool); /* another thread may be forking, which moves objects out of the caches */
    size_t in_use = weir_in_use(pool);
    lock_drop(&pool->arbiter.lock);
    if (in_use)
        weir__misuse_leak(pool, in_use);
    if (pool->settings.config.destruct || pool->settings.config.on_release)
        destruct_everything(pool);
    weir__registry_leave(&pool->member);
    if (pool->settings.lock)
        weir__upkeep.closed(pool);
    free_pool(pool);
    return in_use;
}

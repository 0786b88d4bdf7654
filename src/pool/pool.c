/* The beginning and the end of a pool. */
#include "../os/annotate.h"
#include "../os/memory.h"
#include "drain.h"
#include "misuse.h"
#include "object.h"
#include "process.h"
#include "serve.h"
#include "stock.h"
#include <errno.h>
#include <stdlib.h>

static void *copy_of(const void *bytes, size_t size) {
    void *copy = malloc(size);
    return copy ? memcpy(copy, bytes, size) : NULL;
}

static void free_pool(weir_pool *pool) {
    for (weir_cache *cache = cache_of(depot_shelves(&pool->depot)), *next; cache; cache = next) {
        next = cache_of(cache->shelf.next);
        weir__cache_destroy(cache);
    }
    weir__annotate_pool_destroyed(pool);
    weir__depot_destroy(&pool->depot);
    weir__slots_destroy(&pool->slots);
    sync_mutex_destroy(&pool->waiters.lock);
    free((void *)pool->settings.config.name);
    free((void *)pool->settings.config.prototype);
    weir__free(pool, sizeof *pool);
}

/* An empty pool, or NULL if out of memory. */
static weir_pool *new_pool(const struct settings *settings) {
    weir_pool *pool = weir__alloc(sizeof *pool);
    if (!pool)
        return NULL;
    pool->settings = *settings;
    weir_config *config = &pool->settings.config;
    const char *name = config->name ? config->name : "";
    config->name = copy_of(name, strlen(name) + 1);
    if (config->prototype)
        config->prototype = copy_of(config->prototype, config->object_size);

    pool->capacity = config->capacity;
    pool->gates = settings->cache_size ? GATES_OPEN : GATES_SCARCE;
    pool->fenced =
        settings->cache_size && (config->flags & WEIR_NO_MEMBARRIER || !weir__os_has_heavy_fence());
    pool->member.notify = weir__process_event;
    weir__slots_init(&pool->slots, &pool->settings);
    weir__depot_init(&pool->depot, &pool->slots, (settings->cache_size + 1) / 2);
    weir__waiters_init(&pool->waiters, weir__serve);
    weir__stock_publish(pool);
    weir__annotate_pool_created(pool);

    bool copied = config->name && !config->prototype == !settings->config.prototype;
    if (copied && weir__registry_join(&pool->member))
        return pool;
    free_pool(pool);
    return NULL;
}

weir_pool *weir_create_sized(const weir_config *config, size_t size) {
    struct settings settings;
    if (weir__settings_from(&settings, config, size)) {
        errno = EINVAL;
        return NULL;
    }
    weir_pool *pool = new_pool(&settings);
    int error = pool ? weir_reserve(pool, settings.config.initial) : ENOMEM;
    if (!error)
        return pool;
    weir_destroy(pool);
    errno = error;
    return NULL;
}

/* An acquire that finds its gate shut looks at the mode before it takes anything. */
void weir_shutdown(weir_pool *pool) {
    pool_lock(pool);
    pool->shut_down = true;
    weir__drain_shut(pool);
    while (pool->waiters.kept.first)
        weir__waiters_remove(&pool->waiters, pool->waiters.kept.first);
    pool_unlock(pool);
}

/* A `destruct` may release or discard other objects. One that has been destructed must then be
 * refused, so it is no longer in use. */
static void destruct_everything(weir_pool *pool) {
    pool_lock(pool);
    while (pool->unplaced)
        weir__stock_place(pool, false);
    pool_unlock(pool);
    for (uint32_t index = 0; slots_has(&pool->slots, index); index++) {
        if (!slots_is_built(&pool->slots, index))
            continue;
        struct slot slot = slots_at(&pool->slots, index);
        if (pool->settings.layout.checked)
            store_relaxed(slots_generation(&pool->slots, slot), 0);
        weir__object_destruct(pool, slot);
    }
}

size_t weir_destroy(weir_pool *pool) {
    if (!pool)
        return 0;
    weir__waiters_catch_up(); /* callbacks that are put off may yet release */
    weir_shutdown(pool);
    weir__waiters_catch_up();
    size_t in_use = weir_in_use(pool);
    if (in_use)
        weir__misuse_leak(pool, in_use);
    if (pool->settings.config.destruct)
        destruct_everything(pool);
    weir__registry_leave(&pool->member);
    free_pool(pool);
    return in_use;
}

/* The beginning and the end of a pool. */
#include "../os/annotate.h"
#include "../os/memory.h"
#include "../os/os.h"
#include "caches.h"
#include "construct.h"
#include "fork.h"
#include "maintain.h"
#include "misuse.h"
#include "object.h"
#include "observe.h"

/* Behind the pool lie its places, its prototype and its name. */
static size_t pool_bytes(const weir_config *config, size_t places) {
    return sizeof(weir_pool) + place_bytes(places) + (config->prototype ? config->object_size : 0) +
           strlen(config->name) + 1;
}

static void free_pool(weir_pool *pool) {
    weir__annotate_pool_destroyed(pool);
    weir__caches_destroy(pool);
    weir__depot_destroy(&pool->depot);
    weir__slots_destroy(&pool->slots);
    sync_mutex_destroy(&pool->monitor.lock.mutex);
    weir_allocator allocator = pool->settings.allocator; /* the pool's own copy is about to go */
    weir__free_to(pool->settings.config.allocator ? &allocator : NULL, pool,
                  pool_bytes(&pool->settings.config, pool->caches.places));
}

/* An empty pool, or NULL if out of memory. */
static weir_pool *new_pool(struct settings *settings) {
    weir__settings_finish(settings);
    settings->given_name = settings->config.name;
    if (!settings->config.name)
        settings->config.name = "";
    size_t places = settings->batch ? weir__place_count() : 0;
    weir_pool *pool =
        weir__alloc_from(settings->config.allocator, pool_bytes(&settings->config, places));
    if (!pool)
        return NULL;
    pool->settings = *settings;
    weir_config *config = &pool->settings.config;
    if (config->allocator) {
        pool->settings.allocator = *config->allocator;
        config->allocator = &pool->settings.allocator;
    }
    char *behind = (char *)(pool + 1) + place_bytes(places);
    if (config->prototype) {
        config->prototype = memcpy(behind, config->prototype, config->object_size);
        behind += config->object_size;
    }
    config->name = memcpy(behind, config->name, strlen(config->name) + 1);

    pool->threads = weir__own_threads();
    /* From a random start, so that one pool's handles mean nothing to another. */
    store_relaxed(&pool->stamps, mix_bits(pool->settings.secret));
    pool->ledger.capacity = config->capacity;
    pool->drain.phase = pool->settings.batch ? MODE_OPEN : MODE_DRAINED;
    pool->no_heavy_fence =
        pool->settings.batch && (config->flags & WEIR_NO_MEMBARRIER || !weir__os_has_heavy_fence());
    pool->waiters.monitor = pool->kept.monitor = pool->idlers.monitor = &pool->monitor;
    pool->member.notify = weir__process_event;
    pool->member.maintain = pool_needs_maintenance(pool) ? weir__maintain_member : NULL;
    weir__monitor_init(&pool->monitor, weir__serve);
    pool->monitor.screen = weir__screen_answer;
    weir__slots_init(&pool->slots, &pool->settings);
    weir__depot_init(&pool->depot, &pool->slots);
    weir__caches_init(pool, places);
    weir__ledger_publish(pool);
    weir__annotate_pool_created(pool);
    if (weir__registry_join(&pool->member))
        return pool;
    free_pool(pool);
    return NULL;
}

static weir_pool *create_unlisted(const weir_config *config) {
    struct settings settings;
    if (weir__settings_from(&settings, config)) {
        errno = EINVAL;
        return NULL;
    }
    weir_pool *pool = new_pool(&settings);
    int error = pool ? weir_reserve(pool, settings.config.initial) : ENOMEM;
    if (!error || error == EINPROGRESS)
        return pool;
    weir_destroy(pool);
    errno = error;
    return NULL;
}

weir_pool *weir__create_part(const weir_config *config) {
    weir_pool *pool = create_unlisted(config);
    if (pool)
        weir__annotate_happens_before(&pool->head); /* see weir__pool_meet() */
    return pool;
}

weir_pool *weir_create(const weir_config *config) {
    weir_pool *pool = create_unlisted(config);
    if (pool)
        weir__registry_list(&pool->member, WEIR_KIND_POOL, pool, pool->settings.config.name);
    return pool;
}

/* An acquire that finds its gate shut looks at the mode before it takes anything. */
void weir_shutdown(weir_pool *pool) {
    pool_lock(pool);
    pool->shut_down = true;
    weir__shut_caches(pool);
    weir__queue_forget(&pool->kept);
    unlock_and_serve(pool);
}

/* A `destruct` may release or discard other objects. One that has been destructed must then be
 * refused, so it is no longer in use. The free lists are left as they are: nobody takes from them.
 */
static void destruct_everything(weir_pool *pool) {
    struct call call;
    struct slot slot;
    weir__call_begin(pool, &call);
    pool->ledger.hot.count = pool->ledger.cold.count = 0;
    for (uint32_t index = 0; index < pool->slots.used; index++) {
        if (slots_is_vacant(&pool->slots, index))
            continue;
        slot = slots_at(&pool->slots, index);
        if (pool->settings.observed && weir__object_is_held(pool, slot)) {
            unlock_and_serve(pool);
            weir__observe_released(pool, slot);
            pool_lock(pool);
        }
        object_end_use(pool, slot);
        weir__object_destruct(pool, &call, slot, DESTRUCTING);
    }
    while (pool->settings.config.destruct && pool->ledger.unplaced &&
           weir__ledger_place(pool, &slot))
        weir__object_destruct(pool, &call, slot, DESTRUCTING);
    weir__call_end(pool, &call);
}

size_t weir_destroy(weir_pool *pool) {
    if (!pool)
        return 0;
    weir__registry_unlist(&pool->member);
    weir__run_owed_callbacks(); /* callbacks that are put off may yet release */
    weir_shutdown(pool);
    weir__run_owed_callbacks();
    pool_lock(pool); /* another thread may be forking, which moves objects out of the caches */
    weir__constructions_give_up(pool);
    size_t in_use = weir_in_use(pool);
    lock_drop(&pool->monitor.lock);
    if (in_use)
        weir_report_leaks(pool, INT64_MIN);
    if (in_use)
        weir__misuse_leak(pool, in_use);
    if (pool->settings.config.destruct || pool->settings.config.on_release)
        destruct_everything(pool);
    weir__registry_leave(&pool->member);
    free_pool(pool);
    return in_use;
}

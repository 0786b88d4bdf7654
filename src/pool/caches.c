/* Opens, sizes and closes a pool's caches. */
#include "caches.h"

#include "../os/memory.h"
#include "../os/os.h"

enum { SMALLEST_ARRAY = 14 }; /* with its spare places, two cache lines */

static struct weir_front_ *pool_front(weir_pool *pool, size_t id) {
    return (struct weir_front_ *)(void *)(pool->fronts + thread_front_offset(id));
}

/* Each cache gets a share of a bounded pool, and no thread's has room for more than exist. */
static void resize_caches(weir_pool *pool) {
    const struct settings *settings = &pool->settings;
    size_t size = settings->cache_size, array = SMALLEST_ARRAY;
    if (settings->shared_out)
        size = clamp_size(settings->shared_out / max_size(caches_count(pool), 1),
                          2 * settings->batch, size);
    while (array < min_size(pool->slots.used, size))
        array *= 4;
    store_relaxed(&pool->caches.size, (uint32_t)size);
    store_relaxed(&pool->caches.array_size, (uint32_t)min_size(array, size));
}

static void set_blank(weir_pool *pool, uint32_t blank) {
    if (pool->settings.layout.marks != MARKS_IN_FIRST_WORD || pool->caches.blank == blank)
        return;
    pool->caches.blank = blank;
    for (uint32_t i = caches_count(pool); i--;)
        store_relaxed(as_atomic(&cache_front(caches_at(pool, i))->blank), blank);
}

void weir__caches_expect_blank_pages(weir_pool *pool) {
    set_blank(pool, 0);
}

void weir__caches_follow_slots(weir_pool *pool) {
    uint32_t array_size = load_relaxed(&pool->caches.array_size);
    if (array_size < min_size(pool->slots.used, load_relaxed(&pool->caches.size)))
        resize_caches(pool);
    if (!pool->slots.vacant)
        set_blank(pool, (uint32_t)pool->settings.secret);
}

void weir__caches_init(weir_pool *pool) {
    /* Without caches, no thread's offset is in range. */
    pool->key = thread_key() + (pool->settings.batch ? 0 : WEIR_FRONTS_SIZE_);
    for (size_t id = 1; id <= WEIR_INLINE_THREADS; id++)
        weir__front_clear(pool_front(pool, id));
    pool->caches.open = pool->caches.by_thread =
        table_of(sizeof(weir_cache *), WEIR_TABLE_FIRST_BITS / 2, pool->settings.config.allocator);
    pool->caches.blank = (uint32_t)pool->settings.secret;
    resize_caches(pool);
}

void weir__caches_destroy(weir_pool *pool) {
    for (uint32_t i = caches_count(pool); i--;) {
        weir__cache_finish(caches_at(pool, i));
        weir__free_to(pool->settings.config.allocator, caches_at(pool, i), sizeof(weir_cache));
    }
    for (weir_cache *cache; (cache = pool->caches.closed);) {
        pool->caches.closed = cache->next_closed;
        weir__free_to(pool->settings.config.allocator, cache, sizeof *cache);
    }
    weir__table_free(&pool->caches.open);
    weir__table_free(&pool->caches.by_thread);
}

static void list_cache(weir_pool *pool, weir_cache *cache, uint32_t position) {
    cache->position = position;
    /* Release: pairs with the acquire in caches_at(). */
    store_release(caches_entry(pool, position), cache);
}

static struct weir_front_ *choose_front(weir_pool *pool, weir_cache *cache, size_t thread) {
    if (!thread || thread > WEIR_INLINE_THREADS || !pool->settings.batch)
        return &cache->start.front;
    struct weir_front_ *lent =
        pool->caches.lend_front ? pool->caches.lend_front(pool, thread) : NULL;
    return lent ? lent : pool_front(pool, thread);
}

/* `thread` is an id, or 0 for an explicit cache, which may never allocate again. */
static weir_cache *open_cache(weir_pool *pool, size_t thread) {
    struct caches *caches = &pool->caches;
    uint32_t count = caches_count(pool);
    if (!weir__table_grow(&caches->open, count + 1) ||
        (!caches->closed &&
         !(caches->closed = weir__alloc_from(pool->settings.config.allocator, sizeof(weir_cache)))))
        return NULL;
    weir_cache *cache = caches->closed;
    cache->start.pool = pool;
    cache->depot = &pool->depot;
    cache->size = &caches->size;
    cache->thread = (uint32_t)thread;
    if (!weir__cache_init(cache, choose_front(pool, cache, thread),
                          thread ? load_relaxed(&caches->array_size) : pool->settings.cache_size))
        return NULL;
    caches->closed = cache->next_closed;
    cache->shelves.own = caches->ever_opened++;
    cache->shelves.supplier = cache->shelves.own;
    store_relaxed(as_atomic(&cache_front(cache)->blank), caches->blank);
    list_cache(pool, cache, count);
    /* Release: pairs with the acquire in caches_count(). */
    store_release(&caches->count, count + 1);
    resize_caches(pool);
    return cache;
}

size_t weir__close_cache(weir_pool *pool, weir_cache *cache, struct chain *into) {
    struct chain taken;
    weir__cache_drain(cache, true, &taken);
    chain_join(into, &pool->slots.links, taken);
    add_relaxed(&pool->drawn, load_relaxed(&cache->drawn));
    pool_draw(pool, NULL, -taken.count);
    add_relaxed(&pool->exhausted, load_relaxed(&cache->exhausted));
    store_relaxed(&cache->drawn, 0);
    store_relaxed(&cache->exhausted, 0);
    weir__cache_finish(cache);

    uint32_t last = caches_count(pool) - 1;
    list_cache(pool, caches_at(pool, last), cache->position);
    add_relaxed(&pool->caches.count, UINT32_MAX);
    if (cache->thread)
        *thread_entry(pool, cache->thread) = NULL;
    cache->next_closed = pool->caches.closed;
    pool->caches.closed = cache;
    resize_caches(pool);
    return taken.count;
}

weir_cache *weir__open_thread_cache(weir_pool *pool) {
    size_t id = pool_is_ours(pool) ? weir__thread_identify() : 0;
    weir_cache *cache = find_thread_cache(pool); /* the last thread with that id may have one */
    if (!id || cache || !weir__lock_try(&pool->monitor.lock))
        return cache;
    struct table *by_thread = &pool->caches.by_thread;
    if (weir__table_grow(by_thread, id + 1)) {
        cache = *thread_entry(pool, id) = open_cache(pool, id);
        /* Release: pairs with the acquire in find_thread_cache(). */
        store_release(&pool->caches.threads_known, by_thread->held);
    }
    lock_drop(&pool->monitor.lock); /* nothing has changed for waiters */
    return cache;
}

weir_cache *weir_cache_open(weir_pool *pool) {
    pool_lock(pool);
    weir_cache *cache = open_cache(pool, 0);
    lock_drop(&pool->monitor.lock);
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

void weir__tend_caches(weir_pool *pool, weir_cache *cache) {
    if (cache && cache->must_serve) {
        cache->must_serve = false;
        pool_lock(pool);
        unlock_and_serve(pool);
        return;
    }
    if (!weir__lock_try(&pool->monitor.lock))
        return;
    uint32_t array_size = load_relaxed(&pool->caches.array_size);
    if (pool->drain.phase == MODE_OPEN) {
        if (cache && cache->allocated < array_size)
            weir__cache_enlarge(cache, array_size);
    } else if (calls_since_shortage(pool) >= WEIR_CALM_OPERATIONS) {
        note_shortage(pool); /* so that, if they must stay shut, we do not keep trying */
        weir__reopen_caches(pool);
    }
    lock_drop(&pool->monitor.lock);
}

void weir__retry_heavy_fence(weir_pool *pool) {
    if (pool->settings.config.flags & WEIR_NO_MEMBARRIER || !weir__os_heavy_fence())
        return;
    pool_lock(pool);
    pool->no_heavy_fence = false;
    weir__ledger_publish(pool);
    lock_drop(&pool->monitor.lock);
}

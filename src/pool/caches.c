/* Caches belong to the pool, not to threads. A thread's is found by its id, so the next thread with
 * that id inherits it, and a thread that exits has nothing to do.
 *
 * Caches that could hold most of a bounded pool would make it drain all the time. So they share
 * half of the capacity, and each gets less as more are opened. */
#include "caches.h"

enum { SMALLEST_ARRAY = 14 }; /* with its spare places, two cache lines */

static struct weir_front_ *place_of(weir_pool *pool, size_t id) {
    return (void *)((char *)(pool + 1) + place_offset(id, pool->caches.places));
}

/* Each cache gets a share of a bounded pool, and no thread's has room for more than exist. */
static void resize_caches(weir_pool *pool) {
    const struct settings *settings = &pool->settings;
    size_t size = settings->cache_size, array = SMALLEST_ARRAY;
    if (settings->shared_out)
        size = clamp_size(settings->shared_out / max_size(caches_count(pool), 1),
                          2 * pool->depot.batch, size);
    while (array < min_size(pool->slots.used, size))
        array *= 4;
    store_relaxed(&pool->caches.size, (uint32_t)size);
    store_relaxed(&pool->caches.array_size, (uint32_t)min_size(array, size));
}

/* A cache holds at least two batches, so many caches need small ones to keep within their share. */
void weir__caches_fit_batches(weir_pool *pool) {
    const struct settings *settings = &pool->settings;
    size_t batch = settings->batch;
    while (settings->shared_out && batch / 2 >= WEIR_SMALLEST_SHRUNK_BATCH &&
           2 * batch * caches_count(pool) > settings->shared_out)
        batch /= 2;
    if (batch != pool->depot.batch) {
        weir__depot_set_batch(&pool->depot, batch);
        resize_caches(pool);
    }
    weir__depot_provide(&pool->depot, pool->slots.used - pool->slots.vacant);
}

void weir__caches_expect_blank_pages(weir_pool *pool) {
    if (!weir__slots_expect_blank(&pool->slots))
        return;
    /* Pairs with the fence in weir__cache_aim(). */
    full_fence();
    for (uint32_t i = caches_count(pool); i--;)
        cache_close_window(caches_at(pool, i));
}

void weir__caches_follow_slots(weir_pool *pool) {
    uint32_t array_size = load_relaxed(&pool->caches.array_size);
    if (array_size < min_size(pool->slots.used, load_relaxed(&pool->caches.size)))
        resize_caches(pool);
}

void weir__caches_init(weir_pool *pool, size_t places) {
    pool->head = weir__head(places);
    pool->caches.places = (uint32_t)places;
    pool->caches.open = table_of(sizeof(weir_cache *), WEIR_TABLE_FIRST_BITS / 2, &pool->memory);
    resize_caches(pool);
}

/* A thread that vanished may have popped from a place that had no cache, and not yet put that
 * right. */
void weir__caches_repair_places(weir_pool *pool) {
    for (size_t id = 1; id <= pool->caches.places; id++) {
        struct weir_front_ *place = place_of(pool, id);
        if (!load_relaxed(as_atomic_address(&place->floor)) &&
            load_relaxed(as_atomic_address(&place->top)))
            store_relaxed(as_atomic_address(&place->top), 0);
    }
}

static size_t thread_table_bytes(size_t length) {
    return sizeof(struct thread_table) + length * sizeof(weir_cache *);
}

void weir__caches_destroy(weir_pool *pool) {
    for (uint32_t i = caches_count(pool); i--;) {
        weir__cache_finish(caches_at(pool, i));
        weir__memory_give(&pool->memory, caches_at(pool, i), sizeof(weir_cache));
    }
    for (weir_cache *cache; (cache = pool->caches.closed);) {
        pool->caches.closed = cache->next_closed;
        weir__memory_give(&pool->memory, cache, sizeof *cache);
    }
    weir__table_free(&pool->caches.open);
    for (struct thread_table *table = load_relaxed(&pool->caches.by_thread), *older; table;
         table = older) {
        older = table->older;
        weir__memory_give(&pool->memory, table, thread_table_bytes(table->length));
    }
}

static void list_cache(weir_pool *pool, weir_cache *cache, uint32_t position) {
    cache->position = position;
    /* Release: pairs with the acquire in caches_at(). */
    store_release(caches_entry(pool, position), cache);
}

static struct weir_front_ *choose_front(weir_pool *pool, weir_cache *cache, size_t thread) {
    struct weir_front_ *front = NULL;
    if (thread && pool->caches.lend_front)
        front = pool->caches.lend_front(pool, thread);
    else if (thread && thread <= pool->caches.places)
        front = place_of(pool, thread);
    return front ? front : &cache->start.front;
}

/* A budget has many pools, of which most threads use most a little. So there an array starts small,
 * and grows only as its cache goes on missing. */
static uint32_t next_array_size(const weir_pool *pool, size_t allocated) {
    uint32_t wanted = load_relaxed(&pool->caches.array_size);
    return pool->settings.footprint ? (uint32_t)clamp_size(4 * allocated, SMALLEST_ARRAY, wanted)
                                    : wanted;
}

void weir__caches_enlarge(weir_pool *pool, weir_cache *cache) {
    size_t held = pool->memory.held;
    if (!pool->settings.footprint || cache->has_missed)
        weir__cache_enlarge(cache, next_array_size(pool, cache->allocated));
    cache->has_missed = true;
    footprint_count_caches(pool->settings.footprint, pool->memory.held - held);
}

/* An explicit cache gets its whole array at once, since it may never allocate again. */
weir_cache *weir__open_cache(weir_pool *pool, size_t thread) {
    struct caches *caches = &pool->caches;
    uint32_t count = caches_count(pool);
    if (!weir__table_grow(&caches->open, count + 1) ||
        (!caches->closed &&
         !(caches->closed = weir__memory_take(&pool->memory, sizeof(weir_cache)))))
        return NULL;
    weir_cache *cache = caches->closed;
    cache->start.pool = pool;
    cache->depot = &pool->depot;
    cache->size = &caches->size;
    cache->thread = (uint32_t)thread;
    if (!weir__cache_init(cache, choose_front(pool, cache, thread),
                          thread ? next_array_size(pool, 0) : pool->settings.cache_size))
        return NULL;
    caches->closed = cache->next_closed;
    cache->shelves.own = caches->ever_opened++;
    cache->shelves.supplier = cache->shelves.own;
    list_cache(pool, cache, count);
    /* Release: pairs with the acquire in caches_count(). */
    store_release(&caches->count, count + 1);
    resize_caches(pool);
    return cache;
}

size_t weir__close_cache(weir_pool *pool, weir_cache *cache, struct slot_list *into) {
    struct slot_list taken;
    weir__cache_drain(cache, true, &taken);
    slot_list_join(into, &pool->slots.links, taken);
    add_relaxed(&pool->drawn, load_relaxed(&cache->drawn));
    pool_draw(pool, NULL, -taken.count);
    add_relaxed(&pool->exhausted, load_relaxed(&cache->exhausted));
    store_relaxed(&cache->drawn, 0);
    store_relaxed(&cache->exhausted, 0);

    uint32_t last = caches_count(pool) - 1;
    list_cache(pool, caches_at(pool, last), cache->position);
    add_relaxed(&pool->caches.count, UINT32_MAX);
    if (cache->thread)
        load_relaxed(&pool->caches.by_thread)->caches[cache->thread] = NULL;
    cache->next_closed = pool->caches.closed;
    pool->caches.closed = cache;
    resize_caches(pool);
    size_t held = pool->memory.held;
    weir__cache_finish(cache); /* last, since it may lend the lock */
    footprint_count_caches(pool->settings.footprint, pool->memory.held - held);
    return taken.count;
}

/* NULL if out of memory. */
static weir_cache **provide_thread_entry(weir_pool *pool, size_t id) {
    struct thread_table *older = load_relaxed(&pool->caches.by_thread);
    if (older && id < older->length)
        return &older->caches[id];
    size_t length = 2 * id;
    struct thread_table *table = weir__memory_take(&pool->memory, thread_table_bytes(length));
    if (!table)
        return NULL;
    table->older = older;
    table->length = length;
    if (older)
        memcpy(table->caches, older->caches, older->length * sizeof(weir_cache *));
    /* Release: pairs with the acquire in find_thread_cache(). */
    store_release(&pool->caches.by_thread, table);
    return &table->caches[id];
}

NOINLINE weir_cache *weir__find_thread_cache(const weir_pool *pool) {
    light_fence(); /* nor may the compiler take two calls for one */
    return find_thread_cache(pool);
}

weir_cache *weir__open_thread_cache(weir_pool *pool) {
    size_t id = pool->threads.runtime->identify(sizeof *pool);
    weir_cache *cache =
        weir__find_thread_cache(pool); /* the last thread with that id may have one */
    if (!id || cache || !may_open_cache(pool->settings.footprint, &pool->streaks, id) ||
        !weir__lock_try(&pool->arbiter.lock))
        return cache;
    size_t held = pool->memory.held;
    weir_cache **entry = provide_thread_entry(pool, id);
    if (entry)
        cache = *entry = weir__open_cache(pool, id);
    footprint_count_caches(pool->settings.footprint, pool->memory.held - held);
    lock_drop(&pool->arbiter.lock); /* nothing has changed for waiters */
    return cache;
}

size_t weir_in_use(const weir_pool *pool) {
    size_t in_use = load_relaxed(&pool->drawn);
    for (uint32_t i = caches_count(pool); i--;) {
        const weir_cache *cache = caches_at(pool, i);
        in_use += load_relaxed(&cache->drawn) - weir__cache_count(cache);
    }
    /* While others work, the counts are of different instants, and can add up to the impossible. */
    return in_use > SIZE_MAX / 2 ? 0 : min_size(in_use, ledger_built(&pool->ledger));
}

/* Every way to give an object back. As in acquire.c, whatever finds the thread's cache is never
 * inlined. */
#include "object.h"
#include "owner.h"
#include "stock.h"
#include "supply.h"

/* Its room is free again only once `destruct` has returned. */
static void discard_slot(weir_pool *pool, struct slot slot) {
    weir__object_destruct(pool, slot);
    pool_lock(pool);
    pool_draw(pool, NULL, (size_t)-1);
    weir__stock_remove(pool, slot);
    pool->counts.discarded++;
    pool_unlock(pool);
}

/* A NULL cache means the calling thread's, which is looked up only after `reset` has run. */
static NOINLINE int release_slowly(weir_pool *pool, void *object, weir_cache *cache) {
    if (!object)
        return 0;
    const weir_config *config = &pool->settings.config;
    const struct extent *extent;
    struct slot slot;
    int error = weir__object_end_use(pool, object, &slot, &extent);
    if (error)
        return error;
    bool spoiled = config->reset && config->reset(object, config->context);
    weir__object_put_away(pool, object);
    if (spoiled) {
        discard_slot(pool, slot);
        return 0;
    }
    if (!cache)
        cache = weir__thread_cache(pool);
    if (cache && weir__cache_put(cache, &object, 1))
        cache_remember(cache, object, extent);
    else
        weir__supply_give(pool, cache, slot);
    return 0;
}

NOINLINE int weir_release(weir_pool *pool, void *object) {
    return cache_push(thread_cache_place(pool), object) ? 0 : release_slowly(pool, object, NULL);
}

int(weir_cache_release)(weir_cache *cache, void *object) {
    return cache_push(cache, object) ? 0 : release_slowly(cache->pool, object, cache);
}

/* weir_push_() for a run of objects, through one opening of the gate. Returns how many it took. */
static NOINLINE size_t push_run(weir_pool *pool, void *const *objects, size_t n) {
    weir_cache *cache = thread_cache_place(pool);
    struct weir_front_ *front = &cache->front;
    uint32_t limit = weir_enter_(front, &front->push_limit);
    size_t pushed = 0;
    if (limit) {
        uint32_t count = cache_count(cache);
        n = min_size(n, limit - count);
        /* A copy stays in registers; the original would be read again after every store. */
        struct weir_front_ copy = {
            .trailer = front->trailer, .inverse = front->inverse, .shift = front->shift};
        memcpy(copy.slots, front->slots, sizeof copy.slots);
        memcpy(copy.base, front->base, sizeof copy.base);
        if (copy.trailer)
            while (pushed < n && weir_mark_free_(&copy, objects[pushed]))
                pushed++;
        else
            while (pushed < n && objects[pushed])
                pushed++;
        memcpy(cache->objects + count, objects, pushed * sizeof *objects);
        cache_set_count(cache, count + (uint32_t)pushed);
    }
    weir_leave_(front);
    return pushed;
}

int weir_release_many(weir_pool *pool, void *const *objects, size_t n) {
    int first_error = 0;
    for (size_t i = 0; i < n && (i += push_run(pool, objects + i, n - i)) < n; i++) {
        int error = release_slowly(pool, objects[i], NULL);
        if (!first_error)
            first_error = error;
    }
    return first_error;
}

static void set_releasing_all(weir_pool *pool, bool releasing) {
    pool_lock(pool);
    pool->releasing_all = releasing;
    pool_unlock(pool);
}

/* An object given to a waiter on the way could lie ahead of the walk, and be released again. */
size_t weir_release_all(weir_pool *pool) {
    size_t released = 0;
    set_releasing_all(pool, true);
    weir_iter iter = weir_iterate(pool, 0, 1);
    for (void *object; (object = weir_next(&iter));)
        released += !weir_release(pool, object);
    set_releasing_all(pool, false);
    return released;
}

int weir_discard(weir_pool *pool, void *object) {
    if (!object)
        return 0;
    const struct extent *extent;
    struct slot slot;
    int error = weir__object_end_use(pool, object, &slot, &extent);
    if (!error) {
        weir__object_put_away(pool, object);
        discard_slot(pool, slot);
    }
    return error;
}

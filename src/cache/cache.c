/* The gate, and the refill and spill behind it. */
#include "cache.h"

#include "../os/memory.h"

static size_t cache_bytes(uint32_t size, bool separate) {
    return (separate ? sizeof(weir_cache) : 0) + size * sizeof(void *);
}

weir_cache *weir__cache_create(weir_cache *place, struct depot *depot, bool fenced) {
    const struct settings *settings = depot->slots->settings;
    void *block = weir__alloc(cache_bytes(settings->cache_size, !place));
    if (!block)
        return NULL;
    weir_cache *cache = place ? place : block;
    cache->objects = place ? block : weir_array_of_(cache);
    cache->separate = !place;
    cache->size = settings->cache_size;
    cache->front.trailer = settings->layout.trailer;
    cache->front.inverse = settings->layout.inverse;
    cache->front.shift = settings->layout.shift;
    cache->appetite = (uint32_t)min_size(FIRST_APPETITE, depot->batch);
    cache->depot = depot;
    cache->fenced = fenced;
    weir__depot_add_shelf(depot, &cache->shelf);
    return cache;
}

void weir__cache_destroy(weir_cache *cache) {
    void *block = cache->separate ? (void *)cache : cache->objects;
    weir__free(block, cache_bytes(cache->size, cache->separate));
}

void weir__cache_set_gate(weir_cache *cache, bool open) {
    const struct settings *settings = cache->depot->slots->settings;
    uint32_t limit = open && !cache->fenced ? cache->size : 0;
    /* Release: pairs with the acquire in enter_gate(). The owner must see that we emptied it. */
    store_release(&cache->open, open);
    /* Release: pairs with the acquire in weir_enter_(), for the same reason. */
    store_release(as_atomic(&cache->front.pop_limit), settings->plain_acquire ? limit : 0);
    /* Release: pairs with the acquire in weir_enter_() too, on the way to a push. */
    store_release(as_atomic(&cache->front.push_limit), settings->plain_release ? limit : 0);
}

bool weir__cache_busy(const weir_cache *cache) {
    /* Acquire: pairs with the release in weir_leave_(), after the owner wrote the array. */
    return load_acquire(as_atomic(&cache->front.busy));
}

size_t weir__cache_empty(weir_cache *cache) {
    uint32_t count = cache_count(cache);
    weir__depot_put_loose(cache->depot, cache->objects, count);
    cache_set_count(cache, 0);
    /* Objects are short. Caches that took a whole batch at once would soon force another drain. */
    cache->appetite = 1;
    return count;
}

/* weir_leave_() must follow, whatever this returns. */
static bool enter_gate(weir_cache *cache) {
    store_relaxed(as_atomic(&cache->front.busy), 1);
    /* Pairs with the fence in weir__drain_shut(): either it sees `busy`, or we see the gate shut.
     */
    if (cache->fenced)
        full_fence();
    else
        light_fence();
    /* Acquire: pairs with the release in weir__cache_set_gate(). */
    return load_acquire(&cache->open);
}

static uint32_t refill(weir_cache *cache) {
    uint32_t count =
        weir__depot_get_batch(cache->depot, &cache->shelf, cache->objects, cache->appetite);
    cache->appetite = (uint32_t)min_size(2 * cache->appetite, cache->depot->batch);
    cache_draw(cache, count);
    return count;
}

static uint32_t spill(weir_cache *cache) {
    uint32_t left = cache->size - cache->depot->batch;
    weir__depot_put_batch(cache->depot, &cache->shelf, cache->objects + left);
    cache_draw(cache, -(size_t)cache->depot->batch);
    return left;
}

static ALWAYS_INLINE void copy_pointers(void **to, void *const *from, size_t n) {
    if (n == 1)
        *to = *from;
    else
        memcpy(to, from, n * sizeof *to);
}

static void store_objects(weir_cache *cache, void *const *objects, size_t n) {
    uint32_t count = cache_count(cache);
    for (size_t run; n; objects += run, n -= run, count += (uint32_t)run) {
        if (count == cache->size)
            count = spill(cache);
        run = min_size(n, cache->size - count);
        copy_pointers(cache->objects + count, objects, run);
    }
    cache_set_count(cache, count);
}

size_t weir__cache_take(weir_cache *cache, void **out, size_t least, size_t most) {
    size_t taken = 0;
    if (enter_gate(cache)) {
        uint32_t count = cache_count(cache);
        for (size_t run; taken < most && (count || (count = refill(cache))); taken += run) {
            run = min_size(count, most - taken);
            count -= (uint32_t)run;
            copy_pointers(out + taken, cache->objects + count, run);
        }
        cache_set_count(cache, count);
        /* No drain can finish while we are busy, so nobody fails for want of these. */
        if (taken < least) {
            store_objects(cache, out, taken);
            memset(out, 0, taken * sizeof *out);
            taken = 0;
        }
    }
    weir_leave_(&cache->front);
    return taken;
}

bool weir__cache_put(weir_cache *cache, void *const *objects, size_t n) {
    bool open = enter_gate(cache);
    if (open)
        store_objects(cache, objects, n);
    weir_leave_(&cache->front);
    return open;
}

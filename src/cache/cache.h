/* One cache: an array of free objects behind a gate.
 *
 * Its owner sets `busy`, looks at the gate, and touches the array only if that is open. The holder
 * of the pool's lock may shut the gate, fence, and take the array over once `busy` is clear. Only
 * it moves the gate, so an owner that holds the lock needs no gate.
 *
 * The inline code in <weir/cache.h> has a gate of its own, in `front`, which opens only where
 * that code is enough. All zeros is a cache with both gates shut. */
#ifndef WEIR_SRC_CACHE_H
#define WEIR_SRC_CACHE_H

#include "depot.h"
#include <weir/cache.h>

/* A cache starts by taking few objects at a time, so that a thread that needs few builds few. */
enum { FIRST_APPETITE = 32 };

struct weir_cache {
    _Alignas(CACHE_LINE) struct weir_front_ front;
    void **objects;
    _Atomic uint32_t open;
    uint32_t appetite; /* how many single objects a refill takes; guarded as the array is */
    _Alignas(8) _Atomic uint64_t exhausted; /* its owners' share of the pool's count */

    /* Other threads read this line as they look for batches. */
    _Alignas(CACHE_LINE) struct shelf shelf;
    weir_pool *pool; /* NULL until it is set up */
    struct depot *depot;
    /* Objects that its owners took from the rest of the pool, less those they gave. It wraps. */
    _Atomic size_t drawn;
    uint32_t size;
    bool fenced;   /* real fences stand in for the heavy one */
    bool emptied;  /* by the drain in progress */
    bool separate; /* allocated by weir_cache_open(), with its array behind it */
    bool idle;     /* and closed since */
};

_Static_assert(sizeof(weir_cache) == WEIR_ARRAY_OFFSET_, "the inline code must find the array");

static inline weir_cache *cache_of(struct shelf *shelf) {
    return shelf ? container_of(shelf, weir_cache, shelf) : NULL;
}

#define for_each_cache(cache, depot)                                                               \
    for (weir_cache * (cache) = cache_of(depot_shelves(depot)); (cache);                           \
         (cache) = cache_of((cache)->shelf.next))

static inline uint32_t cache_count(const weir_cache *cache) {
    return load_relaxed(as_atomic(&cache->front.count));
}

static inline void cache_set_count(weir_cache *cache, uint32_t count) {
    store_relaxed(as_atomic(&cache->front.count), count);
}

/* Only its owner writes it, so this needs no read-modify-write. */
static inline void cache_draw(weir_cache *cache, size_t n) {
    store_relaxed(&cache->drawn, load_relaxed(&cache->drawn) + n);
}

/* For the owner. All are lock-free. */

/* A cache hit, in a pool for which the inline code is enough. False if it is not one. */
static ALWAYS_INLINE bool cache_pop(weir_cache *cache, void **object) {
    return weir_pop_(&cache->front, cache->objects, object);
}

static ALWAYS_INLINE bool cache_push(weir_cache *cache, void *object) {
    return weir_push_(&cache->front, cache->objects, object);
}

/* Takes from `least` to `most` objects, refilling as needed, or none. Returns how many. */
size_t weir__cache_take(weir_cache *cache, void **out, size_t least, size_t most);
/* Stores all `n`, spilling as needed. False if the gate is shut. */
bool weir__cache_put(weir_cache *cache, void *const *objects, size_t n);

/* Lets the inline code recognise the objects that lie near this one, in its extent. */
static inline void cache_remember(weir_cache *cache, const void *object,
                                  const struct extent *extent) {
    cache->front.base[weir_window_(object)] = (uintptr_t)extent->base;
    cache->front.slots[weir_window_(object)] = extent_used(extent);
}

/* For the holder of the pool's lock. */

/* Sets up a cache with its gate shut: in a zeroed place, or else separately. NULL if out of memory.
 */
weir_cache *weir__cache_create(weir_cache *place, struct depot *depot, bool fenced);
void weir__cache_destroy(weir_cache *cache);
void weir__cache_set_gate(weir_cache *cache, bool open);
bool weir__cache_busy(const weir_cache *cache);
/* Moves every object to the loose stack, and returns how many. The owner must be out. */
size_t weir__cache_empty(weir_cache *cache);

#endif

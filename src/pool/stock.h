/* The count of objects against the capacity. Everything here needs the pool's lock.
 *
 * Room is taken by objects that are built, those being constructed, and waiters for which it is
 * kept. Memory is provided for all of the first two, so giving one a slot cannot fail. */
#ifndef WEIR_STOCK_H
#define WEIR_STOCK_H

#include "state.h"

static inline size_t stock_built(const weir_pool *pool) {
    return load_relaxed(&pool->built);
}

static inline size_t stock_promised(const weir_pool *pool) {
    return stock_built(pool) + pool->constructing + pool->waiters.kept.count;
}

static inline size_t stock_limit(const weir_pool *pool) {
    return pool->capacity ? pool->capacity : pool->settings.most_objects;
}

/* How many more objects may exist. Doomed ones are on top of the capacity that they make way for,
 * but count against one that has been raised again since. */
static inline size_t stock_room(const weir_pool *pool) {
    size_t limit = stock_limit(pool), promised = stock_promised(pool);
    return max_size(excess(limit, promised),
                    excess(min_size(limit, pool->lowered_to), promised - pool->doomed));
}

/* How many an acquire may build. */
static inline size_t stock_room_to_grow(const weir_pool *pool) {
    return pool->settings.config.growth == WEIR_GROW_NEVER ? 0 : stock_room(pool);
}

/* Provides memory for `n` more objects, for which there is room. False if out of memory. */
bool weir__stock_provide(weir_pool *pool, size_t n);
void weir__stock_count_built(weir_pool *pool, size_t n);
/* Builds `n` unplaced objects, in a pool without `construct`. False if out of memory. */
bool weir__stock_add(weir_pool *pool, size_t n);
/* Gives an unplaced object a slot. It is free, and the caller holds it. `wanted` is false if
 * it is probably about to be destructed. */
struct slot weir__stock_place(weir_pool *pool, bool wanted);
/* Forgets an object that has been destructed. */
void weir__stock_remove(weir_pool *pool, struct slot slot);

/* Brings the mode word up to date. Every critical section ends with this. One that frees room and
 * then takes a loose object calls it in between, or others would fail for want of two. */
void weir__stock_publish(weir_pool *pool);

#endif

/* Changes the counts, and tells threads without the lock what they add up to. */
#include "stock.h"

bool weir__stock_provide(weir_pool *pool, size_t n) {
    size_t total = stock_built(pool) + pool->constructing + n;
    return weir__depot_provide(&pool->depot, total) && weir__slots_provide(&pool->slots, total);
}

void weir__stock_count_built(weir_pool *pool, size_t n) {
    size_t built = stock_built(pool) + n;
    store_relaxed(&pool->built, built);
    if (built > pool->counts.peak_built)
        pool->counts.peak_built = built;
}

bool weir__stock_add(weir_pool *pool, size_t n) {
    if (!weir__stock_provide(pool, n))
        return false;
    weir__stock_count_built(pool, n);
    pool->unplaced += n;
    return true;
}

struct slot weir__stock_place(weir_pool *pool, bool wanted) {
    pool->unplaced--;
    return weir__slots_occupy(&pool->slots, wanted);
}

void weir__stock_remove(weir_pool *pool, struct slot slot) {
    weir__slots_vacate(&pool->slots, slot);
    store_relaxed(&pool->built, stock_built(pool) - 1);
    weir__stock_publish(pool);
}

void weir__stock_publish(weir_pool *pool) {
    uint64_t facts = pool->gates;
    if (!pool->unplaced && !stock_room_to_grow(pool) && !pool->lapsed)
        facts |= MODE_FULL;
    if (pool->shut_down)
        facts |= MODE_SHUT_DOWN;
    uint64_t mode = load_relaxed(&pool->mode);
    if (mode % MODE_EPOCH != facts)
        /* Release: pairs with the acquire in take_loose(). A thread that reads "scarce and full"
         * must find on the loose stack all that we put there first. */
        store_release(&pool->mode, mode - mode % MODE_EPOCH + MODE_EPOCH + facts);
}

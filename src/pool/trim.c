/* Destructs free objects and gives their pages back, while other threads go on working. */
#include "drain.h"
#include "object.h"
#include "stock.h"
#include <errno.h>

/* Puts every free object on the loose stack. Unplaced ones go on top, and so are trimmed first. */
static void gather_free_objects(weir_pool *pool) {
    weir__drain(pool);
    struct chain chain = {0};
    while (pool->unplaced)
        chain_append(&chain, &pool->slots.links, weir__stock_place(pool, false).index);
    weir__depot_put_chain(&pool->depot, chain);
}

/* Called with the lock, which it drops meanwhile. */
static void trim_slot(weir_pool *pool, uint32_t index) {
    struct slot slot = slots_at(&pool->slots, index);
    pool_unlock(pool);
    weir__object_destruct(pool, slot);
    pool_lock(pool);
    weir__stock_remove(pool, slot);
    pool->counts.trimmed++;
}

static void finish_trim(weir_pool *pool, bool was_open) {
    weir__slots_give_back(&pool->slots);
    if (was_open)
        weir__drain_reopen(pool);
    pool_unlock(pool);
}

static size_t free_above(weir_pool *pool, size_t keep_free) {
    size_t free_objects = stock_built(pool) - weir_in_use(pool);
    return excess(excess(free_objects, pool->earmarked + pool->doomed), keep_free);
}

size_t weir_trim(weir_pool *pool, size_t keep_free) {
    size_t trimmed = 0;
    pool_lock(pool);
    bool was_open = pool->gates == GATES_OPEN;
    if (free_above(pool, keep_free)) {
        gather_free_objects(pool);
        size_t surplus = free_above(pool, keep_free);
        /* One at a time: those that we held would be neither free nor room, and acquires could
         * fail for want of them. */
        for (pool->earmarked += surplus; trimmed < surplus; trimmed++, pool->earmarked--) {
            uint32_t index = stack_pop_one(&pool->depot.loose, &pool->slots.links);
            if (index == NO_INDEX)
                break;
            trim_slot(pool, index);
        }
        pool->earmarked -= surplus - trimmed;
    }
    finish_trim(pool, was_open);
    return trimmed;
}

int weir_set_capacity(weir_pool *pool, size_t capacity) {
    if (capacity > pool->settings.most_objects)
        return EINVAL;
    if (!capacity && pool->settings.config.memory)
        capacity = pool->settings.most_objects;

    pool_lock(pool);
    bool was_open = pool->gates == GATES_OPEN;
    size_t surplus = capacity ? excess(stock_promised(pool) - pool->doomed, capacity) : 0;
    struct chain doomed = {0};
    if (surplus)
        gather_free_objects(pool);
    /* All in one step, which decides between the new capacity and EBUSY. */
    bool fits = stack_pop(&pool->depot.loose, &pool->slots.links, surplus, surplus, &doomed);
    if (fits) {
        pool->capacity = capacity;
        if (surplus)
            pool->lowered_to = capacity;
        for (pool->doomed += surplus; doomed.count; pool->doomed--)
            trim_slot(pool, chain_shift(&doomed, &pool->slots.links));
    }
    finish_trim(pool, was_open);
    return fits ? 0 : EBUSY;
}

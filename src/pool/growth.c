/* The growth policies, and weir_reserve(). */
#include "growth.h"

#include "object.h"
#include "stock.h"
#include <errno.h>

/* weir_reserve() pages in this much at a time, so that it never holds the lock for long. */
enum { RESERVE_STEP_BYTES = 1 << 20 };

static int construct_in_new_slot(weir_pool *pool, bool page_in, struct slot *slot) {
    if (!weir__stock_provide(pool, 1))
        return ENOMEM;
    *slot = weir__slots_occupy(&pool->slots, true);
    slots_set_in_hook(&pool->slots, slot->index, true);
    pool->constructing++;
    pool_unlock(pool);
    if (page_in)
        weir__object_page_in(pool, slot->object);
    int error = weir__object_construct(pool, slot->object);
    pool_lock(pool);
    pool->constructing--;
    if (error) {
        pool->counts.construct_failures++;
        weir__slots_vacate(&pool->slots, *slot);
    } else {
        slots_set_in_hook(&pool->slots, slot->index, false);
        weir__stock_count_built(pool, 1);
    }
    return error;
}

/* Each is published before the next takes room, so the call never withholds more than one. */
static int construct_free_object(weir_pool *pool, bool page_in) {
    struct slot slot;
    int error = construct_in_new_slot(pool, page_in, &slot);
    if (!error)
        weir__depot_put_loose(&pool->depot, &slot.object, 1);
    return error;
}

int weir__grow_one(weir_pool *pool, void **object) {
    struct slot slot;
    int error = construct_in_new_slot(pool, false, &slot);
    if (!error) {
        pool->counts.grows++;
        *object = slot.object;
    }
    return error;
}

static size_t ask_grow_hook(weir_pool *pool) {
    const weir_config *config = &pool->settings.config;
    size_t built = stock_built(pool);
    pool_unlock(pool);
    size_t count = config->grow(built, config->context);
    pool_lock(pool);
    return count;
}

static size_t policy_count(weir_pool *pool, size_t least) {
    const weir_config *config = &pool->settings.config;
    switch (config->growth) {
    case WEIR_GROW_GEOMETRIC: /* not from 1, where objects cost nothing to build */
        return max_size(stock_built(pool),
                        config->construct ? 1 : min_size(FIRST_APPETITE, pool->depot.batch));
    case WEIR_GROW_STEP:
        return (least + config->grow_step - 1) / config->grow_step * config->grow_step;
    case WEIR_GROW_CUSTOM:
        return ask_grow_hook(pool);
    default:
        return least;
    }
}

int weir__grow(weir_pool *pool, size_t least) {
    size_t built = stock_built(pool);
    size_t count = max_size(policy_count(pool, least), least);
    count = min_size(count, stock_room(pool));
    if (!count || stock_built(pool) > built) /* somebody else grew it while `grow` ran */
        return 0;

    int error = 0;
    if (pool->settings.config.construct) {
        for (size_t i = 0; i < count && !error && stock_room(pool) && !pool->shut_down; i++) {
            error = construct_free_object(pool, false);
            pool->counts.grows += !i && !error;
        }
        return error;
    }
    /* Where memory is short, make do with less. */
    while (!weir__stock_add(pool, count)) {
        if (count <= least)
            return ENOMEM;
        count = max_size(count / 2, least);
    }
    pool->counts.grows++;
    return 0;
}

/* Puts some unplaced objects on the loose stack, where even a real-time thread can reach them. */
static void page_in_some(weir_pool *pool) {
    struct chain chain = {0};
    size_t stride = pool->settings.layout.stride;
    while (pool->unplaced && chain.count * stride < RESERVE_STEP_BYTES) {
        struct slot slot = weir__stock_place(pool, true);
        weir__object_page_in(pool, slot.object);
        chain_append(&chain, &pool->slots.links, slot.index);
    }
    weir__depot_put_chain(&pool->depot, chain);
}

/* Returns EINPROGRESS while there is more to do. */
static int reserve_step(weir_pool *pool, size_t total) {
    if (pool->shut_down)
        return ECANCELED;
    if (total > stock_limit(pool))
        return ENOBUFS;
    size_t missing = excess(total, stock_promised(pool));
    int error = 0;
    if (missing && pool->settings.config.construct)
        error = construct_free_object(pool, true);
    else if (missing)
        error = weir__stock_add(pool, missing) ? 0 : ENOMEM;
    else if (pool->unplaced && stock_built(pool) - pool->unplaced < total)
        page_in_some(pool);
    else
        return 0;
    return error ? error : EINPROGRESS;
}

int weir_reserve(weir_pool *pool, size_t total) {
    int error;
    do {
        pool_lock(pool);
        error = reserve_step(pool, total);
        pool_unlock(pool);
    } while (error == EINPROGRESS);
    return error;
}

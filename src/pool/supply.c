/* First the loose stack, without a lock. Then, under it: shelves, growth, and a drain. */
#include "supply.h"

#include "../base/tuning.h"
#include "drain.h"
#include "growth.h"
#include "stock.h"
#include <errno.h>

enum { UNDECIDED = -1 };

static uint32_t calm_operations(weir_pool *pool) {
    uint32_t since = load_relaxed(&pool->calm_since);
    return stack_changes(&pool->depot.loose) - since;
}

static bool is_calm(weir_pool *pool) {
    return calm_operations(pool) >= WEIR_CALM_OPERATIONS;
}

/* Chores for a thread that found its gate shut. None is worth waiting for the lock. A cache still
 * holds objects if a drain could not fence. */
static ALWAYS_INLINE bool has_chores(weir_pool *pool, weir_cache *cache) {
    return (load_relaxed(&pool->mode) & MODE_GATES) != GATES_OPEN &&
           ((cache && cache_count(cache)) || is_calm(pool));
}

static NOINLINE void do_chores(weir_pool *pool, weir_cache *cache) {
    if (!sync_trylock(&pool->waiters.lock))
        return;
    if (is_calm(pool)) {
        drain_note_shortage(pool); /* so that, if they must stay shut, we do not keep trying */
        weir__drain_reopen(pool);
    }
    if (cache && pool->gates != GATES_OPEN) {
        weir__drain_cache(pool, cache);
        weir__depot_unshelve(&pool->depot, SIZE_MAX);
    }
    pool_unlock(pool);
}

static ALWAYS_INLINE int take_loose(weir_pool *pool, struct request *request) {
    /* Acquire: pairs with the release in weir__stock_publish(). */
    uint64_t mode = load_acquire(&pool->mode);
    if (mode & MODE_SHUT_DOWN)
        return ECANCELED;
    if (weir__depot_get_loose(&pool->depot, request->out, request->least, request->most,
                              &request->taken)) {
        pool_draw(pool, request->cache, request->taken);
        return 0;
    }
    /* Had the pool reopened, the pop's acquire would make this load see it. */
    bool exact =
        mode % MODE_EPOCH == (GATES_SCARCE | MODE_FULL) && load_relaxed(&pool->mode) == mode;
    return exact ? ENOBUFS : UNDECIDED;
}

/* Neighbours go to one thread, which then seldom needs the lock. */
static void stock_cache(weir_pool *pool, weir_cache *cache) {
    enum { MOST_PLACED = 128 }; /* each is paged in, under the lock, and may never be used */

    uint32_t count = (uint32_t)min_size(pool->unplaced, min_size(cache->appetite, MOST_PLACED) - 1);
    for (uint32_t i = count; i--;)
        cache->objects[i] = weir__stock_place(pool, true).object;
    cache_set_count(cache, count);
    cache_draw(cache, count);
}

/* Takes from the loose stack and the unplaced objects. Returns how many too few there were. */
static size_t take_built(weir_pool *pool, struct request *request) {
    if (!weir__depot_get_loose(&pool->depot, request->out, excess(request->least, pool->unplaced),
                               request->most, &request->taken))
        return request->least - request->taken - pool->unplaced;
    while (request->taken < request->most && pool->unplaced)
        request->out[request->taken++] = weir__stock_place(pool, true).object;
    pool_draw(pool, request->cache, request->taken);
    if (request->cache && pool->gates == GATES_OPEN)
        stock_cache(pool, request->cache);
    return 0;
}

static int take_locked(weir_pool *pool, struct request *request) {
    const weir_config *config = &pool->settings.config;
    bool frugal = config->growth == WEIR_GROW_DEFAULT; /* builds only when all others are in use */
    bool kept = request->kept && weir__waiters_remove(&pool->waiters, request->kept);
    if (request->cache && cache_count(request->cache))
        weir__drain_cache(pool, request->cache);

    for (int error = 0; !pool->shut_down;) {
        weir__stock_publish(pool); /* kept room, or that of a failed `construct`, is free again */
        if (pool->gates != GATES_SCARCE)
            weir__depot_unshelve(&pool->depot, request->least);
        size_t missing = take_built(pool, request);
        if (!missing)
            return 0;

        bool can_grow = !error && missing <= stock_room_to_grow(pool);
        if (frugal || !can_grow) {
            drain_note_shortage(pool);
            if (weir__drain_some(pool))
                continue;
        }
        if (!can_grow)
            return error ? error : ENOBUFS;

        if (growth_has_hook(pool))
            request->cache = NULL;
        if (request->least > 1 || !(frugal || kept)) {
            error = weir__grow(pool, missing);
        } else if (!(error = weir__grow_one(pool, request->out))) {
            pool_draw(pool, NULL, request->taken = 1);
            return 0;
        }
    }
    return ECANCELED;
}

/* A spent pool is asked again and again, so this avoids writing to anything shared. */
static void count_failure(weir_pool *pool, weir_cache *cache) {
    if (cache)
        store_relaxed(&cache->exhausted, load_relaxed(&cache->exhausted) + 1);
    else
        add_relaxed(&pool->exhausted, 1);
    if (calm_operations(pool) > WEIR_CALM_OPERATIONS / 8)
        drain_note_shortage(pool);
}

int weir__supply_take(weir_pool *pool, struct request *request) {
    if (has_chores(pool, request->cache))
        do_chores(pool, request->cache);
    int error = request->kept ? UNDECIDED : take_loose(pool, request);
    if (error == UNDECIDED) {
        pool_lock(pool);
        error = take_locked(pool, request);
        pool_unlock(pool);
    }
    if (error)
        request->taken = 0;
    if (error == ENOBUFS)
        count_failure(pool, request->cache);
    return error;
}

void weir__supply_give(weir_pool *pool, weir_cache *cache, struct slot slot) {
    pool_draw(pool, cache, (size_t)-1);
    if (!weir__depot_put_chain(&pool->depot, (struct chain){slot.index, slot.index, 1})) {
        pool_lock(pool);
        drain_note_shortage(pool);
        pool_unlock(pool);
    } else if (has_chores(pool, cache)) {
        do_chores(pool, cache);
    }
}

/* The drain is what makes the capacity exact although hits take no lock. It changes the mode, so
 * that no miss opens a gate again; shuts every gate; fences; and takes what each cache holds.
 * Whatever is released after that goes to the loose stack, where the holder of the lock can find
 * it. */
#include "drain.h"

#include "../os/os.h"

static void set_phase(weir_pool *pool, unsigned phase) {
    pool->drain.phase = phase;
    pool->drain.reopen &= phase != MODE_OPEN;
    weir__ledger_publish(pool);
}

static bool is_this_threads(const weir_pool *pool, const weir_cache *cache) {
    return cache->thread && pool->threads.runtime->has_id(cache->thread);
}

static void begin_drain(weir_pool *pool) {
    struct drain *drain = &pool->drain;
    set_phase(pool, MODE_DRAINING);
    /* Pairs with the fence in a cache's enter(): either we see it BUSY, or it sees this mode. */
    full_fence();
    bool others_may_hit = false;
    drain->caches_left = caches_count(pool);
    for (uint32_t i = 0; i < drain->caches_left; i++)
        if (weir__cache_shut(caches_at(pool, i)) && !others_may_hit)
            others_may_hit = !is_this_threads(pool, caches_at(pool, i));
    /* These pair with the real fence and the compiler fence in a hit: either we see its move, or it
     * sees its gate shut. */
    full_fence();
    bool try_again = pool->no_heavy_fence && !(pool->settings.config.flags & WEIR_NO_MEMBARRIER);
    if (others_may_hit || (try_again && drain->caches_left))
        pool->no_heavy_fence = !weir__os_heavy_fence();
    /* From now on hits have real fences, so the slow one is needed only this once. */
    drain->hits_seen = !others_may_hit || !pool->no_heavy_fence || weir__os_slow_fence();
    drain->skipped = false;
}

void weir__shut_caches(weir_pool *pool) {
    /* A drain that had to skip a cache starts again, as the fence or that owner may be back. */
    if (pool->drain.phase == MODE_OPEN || (pool->drain.skipped && !pool->drain.caches_left))
        begin_drain(pool);
}

static void take_cache(weir_pool *pool, struct call *call, weir_cache *cache,
                       struct slot_list *into) {
    struct slot_list taken;
    /* Its thread has exited, so it is closed: caches of the past cost later drains nothing. */
    if (cache->thread && !pool->drain.for_fork && pool->threads.runtime->take_id(cache->thread)) {
        size_t id = cache->thread;
        call->work += weir__close_cache(pool, cache, into);
        pool->threads.runtime->give_id(id);
    } else if (weir__cache_drain(cache, pool->drain.hits_seen || is_this_threads(pool, cache),
                                 &taken)) {
        pool_draw(pool, NULL, -taken.count);
        slot_list_join(into, &pool->slots.links, taken);
        call->work += taken.count;
    } else {
        pool->drain.skipped = true;
    }
}

bool weir__take_caches(weir_pool *pool, struct call *call, struct slot_list *into) {
    struct drain *drain = &pool->drain;
    drain->reopen |= drain->phase == MODE_OPEN;
    weir__shut_caches(pool);
    /* From the last down, so that closing one, which moves the last to its place, hides none. */
    drain->caches_left = (uint32_t)min_size(drain->caches_left, caches_count(pool));
    for (; drain->caches_left && call->work < WEIR_STEP; call->work++)
        take_cache(pool, call, caches_at(pool, --drain->caches_left), into);
    return !drain->caches_left;
}

static bool gather_batch(weir_pool *pool, struct call *call, struct slot_list *into) {
    bool found =
        pool->drain.phase != MODE_DRAINED && weir__depot_unshelve_to_list(&pool->depot, into);
    call->work += found ? pool->depot.batch : 0;
    return found;
}

bool weir__drain(weir_pool *pool, struct call *call, struct slot_list *into) {
    pool->counts.drains += pool->drain.phase == MODE_OPEN;
    note_shortage(pool);
    bool taken = weir__take_caches(pool, call, into);
    pool->drain.reopen = false;
    if (!taken || gather_batch(pool, call, into))
        return false;
    if (!pool->drain.skipped)
        set_phase(pool, MODE_DRAINED);
    return true;
}

bool weir__gather(weir_pool *pool, struct call *call, struct slot_list *into, size_t wanted) {
    if (gather_batch(pool, call, into))
        return true;
    /* Beside a busy neighbour only short pops win, and a long one would walk its links in vain. */
    size_t most = min_size(wanted, call->last_pop ? 2 * call->last_pop : WEIR_STEP);
    struct slot_list loose = depot_pop_loose(&pool->depot, min_size(most, WEIR_STEP));
    call->last_pop = loose.count;
    slot_list_join(into, &pool->slots.links, loose);
    call->work += loose.count;
    return loose.count;
}

void weir__reopen_caches(weir_pool *pool) {
    /* A release into an open cache never looks for waiters. */
    if (pool->settings.batch && !pool->waiters.first && !pool->shut_down &&
        !pool->drain.stays_shut && !pool->ledger.held[GATHERING] &&
        !load_relaxed(&pool->kept_drained))
        set_phase(pool, MODE_OPEN);
}

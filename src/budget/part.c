/* The steps of an acquire and a release, for a budget. */
#include "part.h"

#include "../pool/object.h"
#include "../pool/shrink.h"

static void *take_one_loose(weir_pool *pool) {
    void *object;
    if (!weir__depot_get_loose(&pool->depot, &object, 1))
        return NULL;
    pool_draw(pool, NULL, 1);
    return weir__pool_finish_take(pool, NULL, object);
}

/* Puts what one step of the drain finds on the loose stack. True if that was the last. */
static bool drain_one_step(weir_pool *pool) {
    struct call call;
    begin_call(pool, &call);
    weir__call_hold(pool, &call, GATHERING, 1);
    bool done = weir__drain(pool, &call, &pool->ledger.hot);
    end_call(pool, &call);
    return done;
}

/* A cache that is smaller than a batch cannot take one, and some threads have no cache. A part's
 * batches never change their size, so this needs no lock. */
static bool loosen_a_batch(weir_pool *pool) {
    struct slot_list batch = {0};
    if (!weir__depot_unshelve_to_list(&pool->depot, &batch))
        return false;
    weir__depot_put_loose(&pool->depot, batch);
    return true;
}

NOINLINE void *weir__pool_reclaim(weir_pool *pool) {
    void *object;
    /* The cache comes last. Taking turns with its owner would leave a few survivors on each page.
     */
    if (!pool_is_kept_drained(pool)) {
        while (!(object = take_one_loose(pool)) && loosen_a_batch(pool))
            continue;
        return object || !find_thread_cache(pool) ? object : pool_take_free(pool, own_front(pool));
    }
    /* Relaxed: only the budget drains the pool, and it makes one call at a time. */
    bool done = (load_relaxed(&pool->depot.mode) & MODE_PHASE) == MODE_DRAINED;
    while (!(object = take_one_loose(pool)) && !done)
        done = drain_one_step(pool);
    return object;
}

size_t weir__pool_build(weir_pool *pool, void **objects, size_t most) {
    size_t n = 0;
    weir__pool_meet(pool);
    pool_lock(pool);
    weir__ledger_add_unplaced(pool, most);
    for (struct slot slot; n < most && weir__ledger_place(pool, &slot); n++)
        objects[n] = slot.object;
    pool_draw(pool, NULL, n);
    unlock_and_serve(pool);
    for (size_t i = 0; i < n; i++)
        weir__object_begin_use(pool, objects[i]);
    return n;
}

size_t weir__pool_set_aside_free(weir_pool *pool, struct slot_list *aside, size_t most) {
    const struct table *links = &pool->slots.links;
    size_t n = 0;
    while (n < most) {
        struct slot_list newest = stack_pop(&pool->depot.loose, links, most - n);
        if (!newest.count && !loosen_a_batch(pool))
            break;
        n += newest.count;
        slot_list_join(&newest, links, *aside);
        *aside = newest;
    }
    return n;
}

void weir__pool_discard_aside(weir_pool *pool, struct slot_list *aside, size_t n) {
    pool_lock(pool);
    while (n--)
        weir__ledger_remove(pool,
                            slots_at(&pool->slots, slot_list_shift(aside, &pool->slots.links)));
    unlock_and_serve(pool);
}

NOINLINE bool weir__pool_picks_stray(weir_pool *pool, const void *object) {
    struct slot slot;
    weir_cache *cache = find_thread_cache(pool);
    return cache && pool->settings.has_windows && slots_find(&pool->slots, object, &slot) &&
           slot.index >= load_relaxed(&pool->slots.first_blank) &&
           ++cache->above_blank % WEIR_STRAYS == 0;
}

NOINLINE void weir__pool_set_aside(weir_pool *pool, struct slot_list *aside, void *object) {
    struct slot slot = slot_of(pool, object);
    object_end_use(pool, slot);
    object_put_away(pool, object, false);
    pool_draw(pool, find_thread_cache(pool), SIZE_MAX);
    struct slot_list newest = {slot.index, slot.index, 1};
    slot_list_join(&newest, &pool->slots.links, *aside);
    *aside = newest;
}

NOINLINE void *weir__pool_take_aside(weir_pool *pool, struct slot_list *aside) {
    struct slot slot = slots_at(&pool->slots, slot_list_shift(aside, &pool->slots.links));
    pool_draw(pool, find_thread_cache(pool), 1);
    return weir__pool_finish_take(pool, NULL, slot.object);
}

int weir__pool_finish_push(weir_pool *pool, void *object, enum push push, bool *kept_drained) {
    int error = push == PUSH_REFUSED ? weir_finish_push_(pool, NULL)
                                     : weir_release_slow_(pool, NULL, object);
    /* The drain finds an object that went to a cache. For one that went to the loose stack, this
     * pairs with the fence below: either the budget finds it there, or we see the flag. */
    fence_after_swap();
    *kept_drained = pool_is_kept_drained(pool);
    return error;
}

void *weir__pool_take_back(weir_pool *pool) {
    weir_cache *cache = weir__find_thread_cache(pool);
    void *object = ((void **)load_relaxed(as_atomic_address(&cache_front(cache)->top)))[-1];
    return weir__cache_take_back(cache, 1) ? object : NULL;
}

void weir__pool_keep_drained(weir_pool *pool, bool keep) {
    if (pool_is_kept_drained(pool) == keep)
        return;
    store_relaxed(&pool->kept_drained, keep);
    if (!keep)
        return;
    /* Pairs with the fence in weir__pool_finish_push(). */
    full_fence();
    pool_lock(pool);
    weir__shut_caches(pool);
    note_shortage(pool);
    unlock_and_serve(pool);
}

void weir__pool_empty_caches(weir_pool *pool) {
    struct call call;
    begin_call(pool, &call);
    weir__empty_caches(pool, &call);
    end_call(pool, &call);
}

size_t weir__pool_built(const weir_pool *pool) {
    return ledger_built(&pool->ledger);
}

/* Of the tables, it counts the entries that have been used. The rest are mostly untouched pages. */
size_t weir__pool_bytes(weir_pool *pool) {
    weir__pool_meet(pool);
    pool_lock(pool);
    size_t bytes = pool->bytes + weir__slots_bytes(&pool->slots) +
                   weir__slots_link_bytes(&pool->slots) +
                   load_relaxed(&pool->depot.batches_used) * pool->depot.batches.entry_size +
                   weir__trays_bytes(&pool->depot.trays);
    for (uint32_t i = caches_count(pool); i--;)
        bytes += sizeof(weir_cache) + caches_at(pool, i)->allocated * sizeof(void *);
    lock_drop(&pool->arbiter.lock); /* nothing has changed */
    return bytes;
}

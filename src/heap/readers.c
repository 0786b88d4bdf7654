/* A thread that reads a freed block says so first, and one that would unmap its chunk asks first.
 * readers.h has the argument. */
#include "readers.h"

#include "../pool/caches.h"

static _Atomic uint32_t *readers_of(const struct size_class *cls) {
    weir_heap *heap = heap_of(cls->budget);
    return &heap->readers[cls - heap->classes];
}

static int check_mark(weir_pool *pool, const void *pointer) {
    int error = weir_check(pool, pointer);
    light_fence();
    if (!error && slots_is_vacant(&pool->slots, slot_of(pool, (void *)pointer).index))
        return EALREADY;
    return error;
}

/* NULL if there is no cache, or it has a front of its own. */
static struct weir_cell_ *cell_of(weir_cache *cache) {
    if (!cache || cache_front(cache) == &cache->start.front)
        return NULL;
    return container_of(cache_front(cache), struct weir_cell_, front);
}

int weir__class_check(struct size_class *cls, const void *pointer) {
    /* Not by the row. It may have come from a thread that has exited, with a cell whose cache has
     * since been closed, and weir__class_may_be_read() would not look there. */
    struct weir_cell_ *cell = cell_of(weir__find_thread_cache(class_pool(cls)));
    if (cell) {
        cell_announce(cell, pointer);
        return check_mark(class_pool(cls), pointer);
    }
    add_relaxed(readers_of(cls), 1);
    /* Pairs with the full fence in weir__class_may_be_read(). */
    fence_after_swap();
    int error = check_mark(class_pool(cls), pointer);
    /* Release: pairs with the acquire there, after which the mark may be unmapped. */
    add_release(readers_of(cls), UINT32_MAX);
    return error;
}

bool weir__class_may_be_read(const struct slots *slots, const char *start, size_t size) {
    const weir_pool *pool = container_of(slots, weir_pool, slots);
    /* Pairs with the fence in weir__class_check(). */
    full_fence();
    /* Acquire: pairs with the release there. */
    if (load_acquire(readers_of(pool->settings.config.context)))
        return true;
    bool fenced = false;
    for (uint32_t i = caches_count(pool); i--;) {
        weir_cache *cache = caches_at(pool, i);
        const struct weir_cell_ *cell = cell_of(cache);
        if (!cell || pool->threads.runtime->has_id(cache->thread))
            continue;
        /* Pairs with the light fence in cell_announce(). Without it we cannot tell. */
        if (!fenced && (pool->no_heavy_fence || !weir__os_heavy_fence()))
            return true;
        fenced = true;
        if (load_relaxed(as_atomic_address(&cell->checking)) - (uintptr_t)start < size)
            return true;
    }
    return false;
}

void weir__readers_forget(struct budget *budget) {
    for_each_class (cls, budget)
        store_relaxed(readers_of(cls), 0);
}

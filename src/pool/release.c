/* Every way to give an object back.
 *
 * A release marks the object free, and then pushes it. If the gate refuses that, the object goes to
 * the depot, still with no lock. Only two things make it lock: the loose stack is marked, because
 * somebody waits; or the object is unfit, and must be destructed. */
#include "../os/os.h"
#include "object.h"
#include "shrink.h"

static NOINLINE bool any_is_unfit(const weir_pool *pool, void *const *objects, size_t n) {
    struct slot slot;
    while (n--)
        if (slots_find(&pool->slots, objects[n], &slot) && weir__judge_by_mode(pool, slot) != FIT)
            return true;
    return false;
}

/* For objects that are back in the pool: a retirement or a shrink may have missed them on their
 * way. */
static ALWAYS_INLINE bool turned_unfit(const weir_pool *pool, void *const *objects, size_t n) {
    return !likely(!pool_has_unfit(pool)) && any_is_unfit(pool, objects, n);
}

static NOINLINE void finish_under_lock(weir_pool *pool, void *const *objects, size_t n) {
    pool_lock(pool);
    note_shortage(pool);
    if (turned_unfit(pool, objects, n))
        weir__purge(pool);
    unlock_and_serve(pool);
}

/* For free objects that the gate refused, or that have no cache. Lock-free, unless somebody waits
 * or they have turned unfit; then it returns false. */
static ALWAYS_INLINE bool put_back(weir_pool *pool, weir_cache *cache, size_t moved,
                                   void *const *objects, size_t n) {
    bool must_serve = false;
    if (!cache || !weir__cache_put(cache, moved, objects, n)) {
        pool_draw(pool, cache, -n);
        must_serve =
            weir__depot_put_loose(&pool->depot, weir__depot_chain_of(&pool->depot, objects, n));
    }
    if (must_serve || turned_unfit(pool, objects, n)) {
        finish_under_lock(pool, objects, n);
        return false;
    }
    tend_caches(pool, cache);
    return true;
}

/* The same for objects that may be unfit. The move is taken back first, unless a drain has them. */
static NOINLINE void screen_and_put_back(weir_pool *pool, weir_cache *cache, void *const *objects,
                                         size_t n) {
    if (cache && !weir__cache_take_back(cache, n)) {
        finish_under_lock(pool, objects, n);
        return;
    }
    for (size_t i = 0; i < n; i++) {
        struct slot slot;
        bool found = slots_find(&pool->slots, objects[i], &slot);
        enum verdict verdict = found ? weir__judge_by_mode(pool, slot) : FIT;
        if (verdict != FIT)
            weir__dispose(pool, slot, verdict);
        if (verdict != FIT || !put_back(pool, cache, 0, &objects[i], 1))
            cache = NULL; /* a fiber may have moved during `destruct` */
    }
}

/* Finishes a push of `n` objects that the gate refused; or, with no cache, stands in for one. */
static ALWAYS_INLINE void finish_push(weir_pool *pool, weir_cache *cache, void *const *objects,
                                      size_t n) {
    if (likely(!pool_has_unfit(pool)))
        put_back(pool, cache, n, objects, n);
    else
        screen_and_put_back(pool, cache, objects, n);
}

static NOINLINE int finish_push_of_one(weir_pool *pool, weir_cache *cache) {
    void *object = ((void **)load_relaxed(as_atomic_address(&cache_front(cache)->top)))[-1];
    finish_push(pool, cache, &object, 1);
    return 0;
}

NOINLINE int weir_finish_push_(weir_pool *pool, struct weir_front_ *front) {
    weir_cache *cache = explicit_cache(pool, front);
    return finish_push_of_one(pool, cache ? cache : find_thread_cache(pool));
}

/* Checks the pointer, and ends its use. Returns 0 or the error of a misuse. */
static ALWAYS_INLINE int begin_release(weir_pool *pool, void *object, struct slot *slot,
                                       const struct extent **extent, enum verdict *verdict) {
    int error = object_check(pool, object, slot, extent);
    if (error)
        return error;
    *verdict = pool->settings.observed ? object_released(pool, *slot) : FIT;
    object_end_use(pool, *slot);
    return 0;
}

static void discard_slot(weir_pool *pool, struct slot slot, enum verdict verdict) {
    object_put_away(pool, slot.object, pool->settings.config.destruct);
    if (verdict == WITHHELD)
        pool->upkeep->withhold(pool, slot);
    else
        weir__dispose(pool, slot, verdict);
}

/* As a hook is run, but for holding off cancellation, which would cost more than most resets. */
static bool reset_spoils(const weir_pool *pool, void *object) {
    const weir_config *config = &pool->settings.config;
    int saved = errno;
    if (pool->settings.watched)
        weir__annotate_arguments();
    bool spoiled = config->reset(object, config->context);
    weir__os_set_errno(saved);
    return spoiled;
}

/* All that follows begin_release(). With no `cache`, the object goes to the thread's. */
static ALWAYS_INLINE int reset_and_free(weir_pool *pool, weir_cache *cache, struct slot slot,
                                        const struct extent *extent, enum verdict verdict) {
    void *object = slot.object;
    if (pool->settings.config.reset && reset_spoils(pool, object))
        verdict = SPOILED;
    if (verdict != FIT) {
        discard_slot(pool, slot, verdict);
        return 0;
    }
    object_put_away(pool, object, false);
    if (pool->settings.ordered) {
        weir__dispose(pool, slot, FIT);
        return 0;
    }
    if (!cache)
        cache = thread_cache(pool); /* only now: a fiber may have moved during `reset` */
    if (!cache) {
        finish_push(pool, NULL, &object, 1);
        return 0;
    }
    if (pool->settings.has_windows)
        weir__cache_aim(cache, extent, slot.index);
    return weir_push_(cache_front(cache), object) ? 0 : finish_push_of_one(pool, cache);
}

static NOINLINE int release_slowly(weir_pool *pool, weir_cache *cache, void *object) {
    if (!object)
        return 0;
    const struct extent *extent;
    struct slot slot;
    enum verdict verdict;
    int error = begin_release(pool, object, &slot, &extent, &verdict);
    return error ? error : reset_and_free(pool, cache, slot, extent, verdict);
}

int weir_begin_release_slow_(weir_pool *pool, void *object) {
    const struct extent *extent;
    struct slot slot;
    enum verdict verdict;
    return begin_release(pool, object, &slot, &extent, &verdict) ? -1 : ticket_of(verdict);
}

int weir_end_release_slow_(weir_pool *pool, struct weir_front_ *front, void *object, int ticket) {
    struct slot slot = {0, object};
    const struct extent *extent = slots_find(&pool->slots, object, &slot);
    return extent
               ? reset_and_free(pool, explicit_cache(pool, front), slot, extent, verdict_in(ticket))
               : weir__misuse_pointer(pool, WEIR_MISUSE_FOREIGN, object);
}

int weir_release_slow_(weir_pool *pool, struct weir_front_ *front, void *object) {
    return release_slowly(pool, explicit_cache(pool, front), object);
}

/* The hit, as the library makes it. */
static ALWAYS_INLINE int give_to_thread(weir_pool *pool, void *object) {
    struct weir_front_ *front = own_front(pool);
    if (!front || !weir_mark_free_(front, object, false))
        return release_slowly(pool, NULL, object);
    return weir_push_(front, object) ? 0 : weir_finish_push_(pool, NULL);
}

NOINLINE int weir_release_by_id_(weir_pool *pool, void *object) {
    return give_to_thread(pool, object);
}

NOINLINE int weir_release(weir_pool *pool, void *object) {
    return give_to_thread(pool, object);
}

int weir_cache_release(weir_cache *cache, void *object) {
    return weir_give_(cache->start.pool, &cache->start.front, object);
}

/* Marks objects free and stores them at `top`, for as long as a hit could. Returns how many. */
static ALWAYS_INLINE size_t mark_run(const struct weir_front_ *front, void **top,
                                     void *const *objects, size_t n) {
    size_t i = 0;
    if (front->shape == WEIR_NO_MARK_) {
        while (i < n && objects[i])
            i++;
        memcpy(top, objects, i * sizeof *objects);
        return i;
    }
    /* Copies stay in registers, where the originals would be read again after every store. */
    uintptr_t base = front->base, limit = load_relaxed(as_atomic_address(&front->limit));
    uintptr_t inverse = front->inverse;
    uint32_t shape = (uint32_t)front->shape;
    uint64_t free_mark = front->free_mark;
    size_t at = shape >> WEIR_SHIFT_BITS_;
    UNROLLED
    for (; i < n; i++) {
        void *object = objects[i];
        if (!likely(weir_divide_((uintptr_t)object - base, inverse, shape) < limit) ||
            !likely(load_relaxed(mark_in_slot(object, at)) != free_mark))
            break;
        store_relaxed(mark_in_slot(object, at), free_mark);
        top[i] = object;
    }
    return i;
}

/* As weir_push_(), for as many as fit and need nothing more. Returns how many that was. */
static NOINLINE size_t push_run(weir_pool *pool, void *const *objects, size_t n) {
    struct weir_front_ *front = own_front(pool);
    if (!front)
        return 0;
    _Atomic uintptr_t *ceiling = as_atomic_address(&front->ceiling);
    uintptr_t top = load_relaxed(as_atomic_address(&front->top));
    n = min_size(n, excess(load_relaxed(ceiling), top) / sizeof *objects);
    if (!n || !(n = mark_run(front, (void **)top, objects, n)))
        return 0;
    top += n * sizeof *objects;
    /* Release: pairs with the acquire in weir__cache_drain(), which may take the objects. */
    store_release(as_atomic_address(&front->top), top);
    light_fence();
    if (!likely(top <= load_relaxed(ceiling)))
        finish_push(pool, find_thread_cache(pool), objects, n);
    return n;
}

int weir_release_many(weir_pool *pool, void *const *objects, size_t n) {
    int first_error = 0;
    for (size_t i = 0; i < n && (i += push_run(pool, objects + i, n - i)) < n; i++) {
        int error = weir_release_by_id_(pool, objects[i]);
        if (!first_error)
            first_error = error;
    }
    return first_error;
}

int weir_discard(weir_pool *pool, void *object) {
    if (!object)
        return 0;
    const struct extent *extent;
    struct slot slot;
    enum verdict verdict;
    int error = begin_release(pool, object, &slot, &extent, &verdict);
    if (!error)
        discard_slot(pool, slot, SPOILED);
    return error;
}

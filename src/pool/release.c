/* Every way to give an object back.
 *
 * A release marks the object free, and then pushes it. If the gate refuses that, the object goes to
 * the depot, still with no lock. Only two things make it lock: the loose stack is marked, because
 * somebody waits; or the object is unfit, and must be destructed. */
#include "release.h"

#include "object.h"
#include "shrink.h"

void weir__finish_under_lock(weir_pool *pool, void *const *objects, size_t n) {
    pool_lock(pool);
    note_shortage(pool);
    if (pool_has_unfit(pool))
        weir__screen.purge(pool, objects, n);
    unlock_and_serve(pool);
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

/* The first half of a release checks the pointer, and ends the object's use. Returns 0 or the error
 * of a misuse. */
static ALWAYS_INLINE int begin_release(weir_pool *pool, void *object, struct slot *slot,
                                       const struct extent **extent) {
    int error = object_check(pool, object, slot, extent);
    if (error)
        return error;
    if (pool->settings.observed)
        weir__screen.released(pool, *slot);
    object_end_use(pool, *slot);
    return 0;
}

static NOINLINE int discard_slot(weir_pool *pool, struct slot slot) {
    struct call call;
    object_put_away(pool, slot.object, pool->settings.config.destruct);
    begin_call(pool, &call);
    pool_draw(pool, NULL, SIZE_MAX);
    weir__destruct_released(pool, &call, slot);
    pool->counts.discarded++;
    end_call(pool, &call);
    return 0;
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

/* The second half. With no `cache`, the object goes to the thread's. */
static ALWAYS_INLINE int finish_release(weir_pool *pool, weir_cache *cache, struct slot slot,
                                        const struct extent *extent) {
    void *object = slot.object;
    if (pool->settings.config.reset && reset_spoils(pool, object))
        return discard_slot(pool, slot);
    if (pool->settings.observed && weir__screen.takes_over(pool, slot))
        return 0;
    object_put_away(pool, object, false);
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
    int error = begin_release(pool, object, &slot, &extent);
    return error ? error : finish_release(pool, cache, slot, extent);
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

int weir_discard(weir_pool *pool, void *object) {
    if (!object)
        return 0;
    const struct extent *extent;
    struct slot slot;
    int error = begin_release(pool, object, &slot, &extent);
    return error ? error : discard_slot(pool, slot);
}

/* The halves one at a time, for C++, which runs a destructor between them. */

bool weir_begin_release_slow_(weir_pool *pool, void *object) {
    const struct extent *extent;
    struct slot slot;
    return !begin_release(pool, object, &slot, &extent);
}

int weir_end_release_slow_(weir_pool *pool, struct weir_front_ *front, void *object) {
    struct slot slot = {0, object};
    const struct extent *extent = slots_find(&pool->slots, object, &slot);
    return extent ? finish_release(pool, explicit_cache(pool, front), slot, extent)
                  : weir__misuse_pointer(pool, WEIR_MISUSE_FOREIGN, object);
}

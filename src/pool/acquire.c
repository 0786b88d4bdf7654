/* The acquires that never wait. Each tries the inline code first.
 *
 * Those that find the thread's cache are never inlined, even by LTO: the compiler would keep the
 * address of the thread's id while a fiber moves to another thread. */
#include "acquire.h"

#include "object.h"
#include "owner.h"
#include <errno.h>

static ALWAYS_INLINE void hand_out_all(weir_pool *pool, void *const *objects, size_t n) {
    uintptr_t trailer = pool->settings.layout.trailer;
    if (!pool->settings.plain_acquire)
        for (size_t i = 0; i < n; i++)
            weir__object_hand_out(pool, objects[i]);
    else if (trailer)
        for (size_t i = 0; i < n; i++)
            weir_mark_in_use_(objects[i], trailer);
}

int weir__acquire(weir_pool *pool, struct request *request) {
    if (!request->cache)
        request->cache = weir__thread_cache(pool);
    request->taken = 0;
    if (request->cache && !request->kept)
        request->taken =
            weir__cache_take(request->cache, request->out, request->least, request->most);
    int error = request->taken ? 0 : weir__supply_take(pool, request);
    hand_out_all(pool, request->out, request->taken);
    return error;
}

static NOINLINE void *acquire_slowly(weir_pool *pool, weir_cache *cache) {
    void *object = NULL;
    struct request request = {.out = &object, .least = 1, .most = 1, .cache = cache};
    int error = weir__acquire(pool, &request);
    if (error)
        errno = error;
    return object;
}

NOINLINE void *weir_acquire(weir_pool *pool) {
    void *object;
    return cache_pop(thread_cache_place(pool), &object) ? object : acquire_slowly(pool, NULL);
}

/* cache_pop() for `n` objects, or none, through one opening of the gate. */
static ALWAYS_INLINE bool pop_run(weir_cache *cache, void **out, size_t n) {
    bool hit = weir_enter_(&cache->front, &cache->front.pop_limit) && n <= cache_count(cache);
    if (hit) {
        uint32_t left = cache_count(cache) - (uint32_t)n;
        memcpy(out, cache->objects + left, n * sizeof *out);
        cache_set_count(cache, left);
    }
    weir_leave_(&cache->front);
    return hit;
}

NOINLINE int weir_acquire_many(weir_pool *pool, void **out, size_t n) {
    if (!n)
        return 0;
    if (!pop_run(thread_cache_place(pool), out, n))
        return weir__acquire(pool, &(struct request){.out = out, .least = n, .most = n});
    hand_out_all(pool, out, n);
    return 0;
}

size_t weir_acquire_some(weir_pool *pool, void **out, size_t n) {
    size_t taken = 0;
    while (taken < n) {
        struct request request = {.out = out + taken, .least = 1, .most = n - taken};
        int error = weir__acquire(pool, &request);
        if (error) {
            errno = error;
            break;
        }
        taken += request.taken;
    }
    return taken;
}

void *(weir_cache_acquire)(weir_cache *cache) {
    void *object;
    return cache_pop(cache, &object) ? object : acquire_slowly(cache->pool, cache);
}

void *(weir_cache_try_acquire)(weir_cache *cache) {
    weir_pool *pool = cache->pool;
    void *object = NULL;
    size_t taken = weir__cache_take(cache, &object, 1, 1);
    if (!taken && !(load_relaxed(&pool->mode) & MODE_SHUT_DOWN) &&
        weir__depot_get_loose(&pool->depot, &object, 1, 1, &taken))
        cache_draw(cache, taken);
    hand_out_all(pool, &object, taken);
    return object;
}

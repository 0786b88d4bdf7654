/* Acquires and releases of many objects at once. They pass the gate as a hit does, with one move of
 * `top` for all, and after a miss go the same way as a single object. */
#include "acquire.h"
#include "object.h"
#include "release.h"

static NOINLINE int acquire_several(weir_pool *pool, struct request *request) {
    request->cache = thread_cache(pool);
    int error = weir__take(pool, request);
    return error ? error : screen_taken(pool, request);
}

/* As weir_pop_(), but it looks first: a move past the floor would hide objects from a drain. */
NOINLINE int weir_acquire_many(weir_pool *pool, void **out, size_t n) {
    struct weir_front_ *front = own_front(pool);
    size_t moved = 0;
    if (!n)
        return 0;
    if (front && !pool->settings.observed) {
        _Atomic uintptr_t *floor = as_atomic_address(&front->floor);
        uintptr_t top = load_relaxed(as_atomic_address(&front->top));
        if (n <= excess(top, load_relaxed(floor)) / sizeof *out) {
            top -= n * sizeof *out;
            store_relaxed(as_atomic_address(&front->top), top);
            light_fence();
            if (likely(top >= load_relaxed(floor))) {
                objects_begin_use(pool, memcpy(out, (void **)top, n * sizeof *out), n);
                return 0;
            }
            moved = n;
        }
    }
    struct caller caller = {.site = RETURN_ADDRESS()};
    return acquire_several(
        pool,
        &(struct request){.out = out, .least = n, .most = n, .caller = &caller, .moved = moved});
}

NOINLINE size_t weir_acquire_some(weir_pool *pool, void **out, size_t n) {
    size_t taken = 0;
    while (taken < n) {
        struct caller caller = {.site = RETURN_ADDRESS()};
        struct request request = {
            .out = out + taken, .least = 1, .most = n - taken, .caller = &caller};
        int error = acquire_several(pool, &request);
        if (error) {
            weir__os_set_errno(error);
            break;
        }
        taken += request.taken;
    }
    return taken;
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

/* The acquires that wait: both try as any other does, then join the queue of a scarce pool. If an
 * object came free in between, the end of that critical section serves them. */
#include "acquire.h"
#include "drain.h"
#include "owner.h"
#include <errno.h>

static int acquire_for(weir_pool *pool, struct waiter *waiter, void **out) {
    struct request request = {.out = out, .least = 1, .most = 1};
    if (waiter && load_relaxed(&waiter->owner))
        request.kept = waiter;
    *out = NULL;
    return weir__acquire(pool, &request);
}

int weir_acquire_async(weir_pool *pool, weir_waiter *waiter, void **out) {
    void *object = NULL; /* `*out` may be gone once `ready` can run */
    *out = NULL;
    int error = weir__waiter_begin(&pool->waiters, waiter);
    if (error)
        return error;
    struct waiter *inner = waiter_of(waiter);
    error = acquire_for(pool, inner, &object);
    if (error != ENOBUFS) {
        store_relaxed(&inner->answered, UNANSWERED);
        *out = object;
        return error;
    }
    pool_lock(pool);
    weir__drain(pool);
    weir__waiters_add(&pool->waiters, inner);
    pool_unlock(pool);
    return EINPROGRESS;
}

static void give_back_granted(struct waiters *waiters, void *object) {
    weir_release(container_of(waiters, weir_pool, waiters), object);
}

static NOINLINE int acquire_or_wait(weir_pool *pool, int64_t timeout_ns, void **out) {
    int error = acquire_for(pool, NULL, out);
    if (error != ENOBUFS || timeout_ns <= 0)
        return error;
    int64_t deadline = weir__deadline(timeout_ns);
    while (error == ENOBUFS) {
        struct waiter waiter = {0};
        pool_lock(pool);
        weir__drain(pool);
        error = weir__waiters_block(&pool->waiters, &waiter, deadline, give_back_granted);
        *out = waiter.object;
        if (error == EAGAIN)
            error = acquire_for(pool, &waiter, out);
    }
    return error;
}

NOINLINE int weir_acquire_timed(weir_pool *pool, int64_t timeout_ns, void **out) {
    return cache_pop(thread_cache_place(pool), out) ? 0 : acquire_or_wait(pool, timeout_ns, out);
}

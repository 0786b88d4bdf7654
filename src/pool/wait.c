/* The acquires that wait: both try as any other does, then join the queue of a drained pool. If an
 * object came free in between, the end of that critical section serves them. */
#include "../os/annotate.h"
#include "acquire.h"
#include "drain.h"
#include <errno.h>

/* Returns with the lock. A waiter would never hear of an object that lay in a cache. */
static void lock_drained(weir_pool *pool) {
    struct call call;
    weir__call_begin(pool, &call);
    if (pool->drain.phase != MODE_DRAINED)
        weir__call_hold(pool, &call, GATHERING, 1);
    while (!weir__drain(pool, &call, &pool->ledger.hot))
        end_step(pool, &call);
    weir__call_forget(pool, &call);
}

int weir_acquire_async(weir_pool *pool, weir_waiter *waiter, void **out) {
    void *object; /* `*out` may be gone once `ready` can run, or a cancel has returned */
    *out = NULL;
    weir__annotate_written(out, sizeof *out);
    int error = weir__waiter_begin(&pool->monitor, waiter);
    if (error)
        return error;
    error = weir__acquire_one(pool, waiter_of(waiter), &object);
    if (error == ENOBUFS) {
        lock_drained(pool);
        weir__queue_add(&pool->waiters, waiter_of(waiter));
        unlock_and_serve(pool);
        return EINPROGRESS;
    }
    if (!weir__waiter_end(waiter, object, error))
        return EINPROGRESS;
    *out = object;
    return error;
}

static void give_back_granted(struct monitor *monitor, void *object) {
    weir_release(container_of(monitor, weir_pool, monitor), object);
}

int weir_acquire_timed(weir_pool *pool, int64_t timeout_ns, void **out) {
    int error = weir__acquire_one(pool, NULL, out);
    if (error != ENOBUFS || timeout_ns <= 0)
        return error;
    int64_t deadline = weir__deadline(timeout_ns);
    while (error == ENOBUFS) {
        struct waiter waiter = {0};
        lock_drained(pool);
        error = weir__queue_block(&pool->waiters, &waiter, deadline, give_back_granted);
        *out = waiter.object;
        if (error == EAGAIN)
            error = weir__acquire_one(pool, &waiter, out);
    }
    return error;
}

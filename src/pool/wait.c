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

static bool must_wait(int error) {
    return error == ENOBUFS || error == EAGAIN;
}

/* Returns with the lock, unless there are too many waiters already. */
static bool lock_to_queue(weir_pool *pool, struct waiter *waiter, struct asker *asker) {
    size_t limit = pool->settings.config.max_waiters;
    asker_may_build(pool, asker);
    lock_drained(pool);
    if (limit && pool->waiters.count >= limit && !waiter->ticket) {
        pool->counts.waits_refused++;
        unlock_and_serve(pool);
        return false;
    }
    waiter->site = asker->site;
    waiter->wanted = asker->since;
    return true;
}

static struct asker asker_of(const struct waiter *waiter) {
    return (struct asker){waiter->site, true, (uint32_t)waiter->wanted};
}

/* The waiter gets its place back before an unfit object goes, so the room of that is its own. */
bool weir__screen_answer(struct monitor *monitor, struct waiter *waiter) {
    weir_pool *pool = container_of(monitor, weir_pool, monitor);
    struct slot slot = slot_of(pool, waiter->object);
    struct asker asker = asker_of(waiter);
    enum verdict verdict = weir__judge_acquired(pool, slot, &asker);
    if (verdict == FIT) {
        weir__accept(pool, slot, &asker);
        return true;
    }
    lock_drained(pool);
    weir__queue_add(&pool->waiters, waiter);
    unlock_and_serve(pool);
    weir__reject(pool, slot, verdict);
    return false;
}

NOINLINE int weir_acquire_async(weir_pool *pool, weir_waiter *waiter, void **out) {
    struct asker asker = {.site = RETURN_ADDRESS()};
    void *object; /* `*out` may be gone once `ready` can run, or a cancel has returned */
    *out = NULL;
    weir__annotate_written(out, sizeof *out);
    int error = weir__waiter_begin(&pool->monitor, waiter);
    if (error)
        return error;
    error = weir__acquire_one(pool, waiter_of(waiter), &asker, &object);
    if (must_wait(error) && lock_to_queue(pool, waiter_of(waiter), &asker)) {
        weir__queue_add(&pool->waiters, waiter_of(waiter));
        unlock_and_serve(pool);
        return EINPROGRESS;
    }
    error = must_wait(error) ? ENOBUFS : error;
    if (!weir__waiter_end(waiter, object, error))
        return EINPROGRESS;
    *out = object;
    return error;
}

static void give_back_granted(struct monitor *monitor, void *object) {
    weir_pool *pool = container_of(monitor, weir_pool, monitor);
    weir__reject(pool, slot_of(pool, object), FIT);
}

/* Returns ENOBUFS if the object that the thread was given is unfit, and it must queue again. */
static int take_answer(weir_pool *pool, struct waiter *waiter, struct asker *asker, void **out) {
    if (waiter->screen_by) {
        struct slot slot = slot_of(pool, waiter->object);
        enum verdict verdict = weir__judge_acquired(pool, slot, asker);
        if (verdict != FIT) {
            weir__reject(pool, slot, verdict);
            return ENOBUFS;
        }
        weir__accept(pool, slot, asker);
    }
    *out = waiter->object;
    return 0;
}

NOINLINE int weir_acquire_timed(weir_pool *pool, int64_t timeout_ns, void **out) {
    struct asker asker = {.site = RETURN_ADDRESS()};
    int error = weir__acquire_one(pool, NULL, &asker, out);
    if (!must_wait(error) || timeout_ns <= 0)
        return error;
    int64_t deadline = weir__deadline(timeout_ns);
    for (uint64_t ticket = 0; must_wait(error);) {
        struct waiter waiter = {.ticket = ticket};
        if (!lock_to_queue(pool, &waiter, &asker))
            return ENOBUFS;
        error = weir__queue_block(&pool->waiters, &waiter, deadline, give_back_granted);
        ticket = waiter.ticket;
        if (!error)
            error = take_answer(pool, &waiter, &asker, out);
        else if (error == EAGAIN)
            error = weir__acquire_one(pool, &waiter, &asker, out);
    }
    return error;
}

int weir_wait_idle(weir_pool *pool, int64_t timeout_ns) {
    if (!(load_relaxed(&pool->depot.mode) & MODE_SHUT_DOWN))
        return EINVAL;
    int64_t deadline = weir__deadline(later(timeout_ns, 0));
    int error;
    do {
        struct waiter waiter = {.ticket = 1}; /* so that it does not count as an acquire's wait */
        lock_drained(pool);
        error = weir__queue_block(&pool->idlers, &waiter, deadline, give_back_granted);
    } while (error == ENOBUFS);
    return error;
}

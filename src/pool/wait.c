/* The acquires that wait: both try as any other does, then join the queue of a drained pool. If an
 * object came free in between, the end of that critical section serves them. */
#include "acquire.h"

enum {
    SHORTEST_LINGERING_NS = 1000000, /* lingering could overrun a shorter timeout */
    BUSY_FACTOR = 4,
};

/* Returns with the lock. Others that wait have drained the pool already, and keep it so. */
static void lock_drained(weir_pool *pool) {
    pool_lock(pool);
    if (pool->waiters.first && pool->drain.phase == MODE_DRAINED) {
        note_shortage(pool);
        pool->drain.reopen = false;
        return;
    }
    struct call call;
    weir__call_list(pool, &call);
    drain_fully(pool, &call);
    weir__call_forget(pool, &call);
}

/* After a try, these say that there is no room, or that nothing can be built at once. */
static bool must_wait(int error) {
    return error == ENOBUFS || error == EAGAIN;
}

/* Returns with the lock, unless there are too many waiters already. */
static bool lock_to_queue(weir_pool *pool, struct waiter *waiter, struct caller *caller) {
    size_t limit = pool->settings.config.max_waiters;
    caller_start(pool, caller);
    lock_drained(pool);
    if (limit && pool->waiters.count >= limit && !waiter->arrival) {
        pool->counts.waits_refused++;
        unlock_and_serve(pool);
        return false;
    }
    waiter->site = caller->site;
    waiter->serial = caller->since;
    return true;
}

NOINLINE int weir_acquire_async(weir_pool *pool, weir_waiter *waiter, void **out) {
    struct caller caller = {.site = RETURN_ADDRESS(), .by_callback = true};
    void *object; /* `*out` may be gone once `ready` can run, or a cancel has returned */
    *out = NULL;
    weir__annotate_written(out, sizeof *out);
    int error = weir__waiter_begin(&pool->arbiter, waiter);
    if (error)
        return error;
    error = acquire_again(pool, waiter_of(waiter), &caller, &object);
    if (must_wait(error) && lock_to_queue(pool, waiter_of(waiter), &caller)) {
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

/* Starts with the lock. Returns as weir__queue_block(), but 0 only with an object that is fit. */
static int block(weir_pool *pool, struct waiter *waiter, const struct caller *caller) {
    do {
        int error =
            weir__queue_block(&pool->waiters, waiter, caller->time_limit, weir__screen.give_back);
        if (error || !waiter->screen_by ||
            weir__screen.accept_or_lock(pool, waiter->object, caller))
            return error;
    } while (!caller_is_late(caller));
    pool->arbiter.timeouts++;
    unlock_and_serve(pool);
    return ETIMEDOUT;
}

static int look_again(weir_pool *pool, struct caller *caller, void **out) {
    return stack_is_empty(&pool->depot.loose) ? ENOBUFS : weir__acquire_one(pool, caller, out);
}

static void spin(int times) {
    while (times--)
        cpu_relax();
}

/* Sleeping costs more than most objects are held for, so a thread spins first, unless others wait
 * already. While objects change hands quickly, it goes on for longer and looks less often: each
 * look takes cache lines from a thread that is getting work done, and to wake us would cost that
 * more. */
static int linger(weir_pool *pool, struct caller *caller, void **out) {
    int error = ENOBUFS;
    for (int left = WEIR_LINGER_LOOKS * BUSY_FACTOR; left > 0 && error == ENOBUFS;) {
        if (pool->settings.cpus == 1)
            weir__os_yield();
        if (load_relaxed(&pool->depot.mode) & MODE_WAITERS || pool->settings.cpus == 1 ||
            caller_is_late(caller))
            return look_again(pool, caller, out);
        uint32_t changes = stack_changes(&pool->depot.loose);
        spin(WEIR_LINGER_SPINS);
        bool busy = stack_changes(&pool->depot.loose) - changes > 2 * BUSY_FACTOR;
        spin(busy ? (BUSY_FACTOR - 1) * WEIR_LINGER_SPINS : 0);
        left -= busy ? 1 : BUSY_FACTOR;
        error = look_again(pool, caller, out);
    }
    return error;
}

/* `error` is that of the first try. */
static NOINLINE int wait_for_one(weir_pool *pool, int error, int64_t timeout_ns,
                                 struct caller *caller, void **out) {
    caller_start(pool, caller);
    /* A thread that lingers is not counted, so `max_waiters` could not refuse it at once. */
    if (error == ENOBUFS && timeout_ns >= SHORTEST_LINGERING_NS &&
        !pool->settings.config.max_waiters && !pool->settings.ordered)
        error = linger(pool, caller, out);
    struct waiter waiter = {.comes_back = true};
    while (must_wait(error)) {
        if (!lock_to_queue(pool, &waiter, caller))
            return ENOBUFS;
        error = block(pool, &waiter, caller);
        /* From the queue, EAGAIN says that room is promised to us. ENOBUFS says that we left it to
         * run callbacks, and so we join it again. */
        if (!error)
            *out = waiter.object;
        else if (error == EAGAIN)
            error = acquire_again(pool, &waiter, caller, out);
    }
    return error;
}

NOINLINE int weir_acquire_timed(weir_pool *pool, int64_t timeout_ns, void **out) {
    struct caller caller = {.site = RETURN_ADDRESS(), .time_limit = timeout_ns};
    int error = weir__acquire_one(pool, &caller, out);
    return likely(!must_wait(error)) || timeout_ns <= 0
               ? error
               : wait_for_one(pool, error, timeout_ns, &caller, out);
}

int weir_wait_idle(weir_pool *pool, int64_t timeout_ns) {
    if (!(load_relaxed(&pool->depot.mode) & MODE_SHUT_DOWN))
        return EINVAL;
    int64_t deadline = weir__deadline(later(timeout_ns, 0));
    int error;
    do {
        struct waiter waiter = {.not_an_acquire = true};
        lock_drained(pool);
        error = weir__queue_block(&pool->idlers, &waiter, deadline, NULL);
    } while (error == ENOBUFS);
    return error;
}

/* Steps that wait for an object. A waiter holds nothing else, so a hang is the pool's fault. */
#include "stress.h"

#include <stdlib.h>

int64_t some_timeout(struct worker *worker) {
    return one_in(&worker->random, 2) ? WEIR_FOREVER
                                      : (int64_t)below(&worker->random, 200 * MICROSECOND);
}

static void wait_and_use(struct worker *worker, int64_t timeout) {
    struct rig *rig = worker->rig;
    struct entry entry = ledger_enter(&rig->objects, 1, true);
    int64_t start = now();
    int error = weir_acquire_timed(rig->pool, timeout, worker->hand);
    if (error) {
        CHECK(error != ETIMEDOUT || now() - start >= timeout, "a wait timed out early");
        CHECK(error != ENOBUFS || timeout <= 0, "a wait ended with ENOBUFS");
        refused(worker, &rig->objects, entry, error);
    } else {
        own(worker, worker->hand, 1);
        relaxed_add(&rig->served, 1);
        if (one_in(&worker->random, 2))
            yield();
        give(worker, 1);
    }
    ledger_settle(&rig->objects, 1);
}

void wait_timed(struct worker *worker) {
    wait_and_use(worker, some_timeout(worker));
}

void wait_forever(struct worker *worker) {
    wait_and_use(worker, WEIR_FOREVER);
}

/* Nobody goes on until everyone has had a turn, so no later release can make up for a lost
 * wake-up. */
void wait_then_meet(struct worker *worker) {
    struct rig *rig = worker->rig;
    wait_forever(worker);
    uint64_t meeting = relaxed_add(&rig->arrivals, 1) / rig->threads;
    while (relaxed_load(&rig->arrivals) / rig->threads == meeting && !relaxed_load(&rig->stop))
        yield();
}

/* Holds the only object until a waiter is past its first millisecond, then tries to overtake it.
 * A waiter that has been woken cannot insist until it gets a CPU, so each try gives it longer. */
void hog(struct worker *worker) {
    struct rig *rig = worker->rig;
    struct entry entry = ledger_enter(&rig->objects, 1, true);
    size_t n = take(worker, entry), served = relaxed_load(&rig->served);
    if (!n) {
        yield();
    } else if (one_in(&worker->random, 64) && stats_of(rig).waiters) {
        for (int64_t hold = 2 * MILLISECOND; n && relaxed_load(&rig->served) == served; hold *= 4) {
            CHECK(hold < 10 * SECOND, "a waiter is still being overtaken after ten seconds");
            nap(hold);
            give(worker, n);
            n = take(worker, entry);
        }
    }
    give(worker, n);
    ledger_settle(&rig->objects, 1);
}

static void ready(weir_waiter *waiter, void *object, int error) {
    struct request *request = waiter->context;
    CHECK(atomic_exchange_explicit(&request->expected, false, memory_order_relaxed),
          "`ready` ran twice, or after a cancel that returned true");
    CHECK(!object || !error, "`ready` got both an object and an error");
    request->object = object;
    request->error = error;
    if (object) {
        /* Touching it here, before the semaphore orders anything, is what TSan needs to see. */
        mark(request->worker, object);
        if (request->release_at_once) {
            unmark(request->worker, object);
            succeeds(weir_release(request->worker->rig->pool, object), "weir_release in `ready`");
        }
    }
    semaphore_post(request->answered);
}

/* Precedes a call that may queue the waiter. */
void request_arm(struct request *request) {
    request->waiter.ready = ready;
    request->waiter.context = request;
    relaxed_store(&request->expected, true);
}

/* Follows a call that promised that `ready` will not run. */
void request_disarm(struct request *request) {
    CHECK(atomic_exchange_explicit(&request->expected, false, memory_order_relaxed),
          "`ready` ran for a request that was cancelled or never queued");
}

/* Waits for `ready`, unless it cancels the request first. */
bool request_await(struct request *request, bool may_cancel) {
    struct worker *worker = request->worker;
    if (may_cancel && one_in(&worker->random, 2)) {
        if (one_in(&worker->random, 2))
            yield();
        if (weir_waiter_cancel(&request->waiter)) {
            request_disarm(request);
            worker->counts[CANCELLED]++;
            return false;
        }
    }
    semaphore_wait(request->answered);
    return true;
}

int request_finish_notify(struct request *request, int error) {
    if (error != EINPROGRESS) {
        request_disarm(request);
        return error;
    }
    request->worker->counts[NOTIFIES]++;
    return request_await(request, true) ? request->error : 0;
}

/* Asks for an object. Either way the answer comes through `ready`. */
static void submit(struct request *request, struct entry entry) {
    struct worker *worker = request->worker;
    void *object = NULL;
    request_arm(request);
    int error = weir_acquire_async(worker->rig->pool, &request->waiter, &object);
    request->queued = error == EINPROGRESS;
    if (request->queued)
        refused(worker, &worker->rig->objects, entry, error);
    else
        ready(&request->waiter, object, error);
}

static void finish(struct request *request, struct entry entry, bool may_cancel) {
    struct worker *worker = request->worker;
    struct rig *rig = worker->rig;
    while (request_await(request, may_cancel && request->queued)) {
        if (request->error == EAGAIN) {
            if (!may_cancel || !one_in(&worker->random, 4)) {
                submit(request, entry);
                continue;
            }
            CHECK(!weir_waiter_cancel(&request->waiter), "a cancel denied that `ready` had run");
        } else if (request->error) {
            refused(worker, &rig->objects, entry, request->error);
        } else if (!request->release_at_once) {
            worker->hand[0] = request->object;
            count_held(&rig->objects, 1);
            worker->counts[ACQUIRED]++;
            give(worker, 1);
        }
        break;
    }
    ledger_settle(&rig->objects, 1);
}

void wait_async(struct worker *worker) {
    struct entry entry = ledger_enter(&worker->rig->objects, 1, true);
    worker->requests[0].release_at_once = one_in(&worker->random, 4);
    submit(&worker->requests[0], entry);
    finish(&worker->requests[0], entry, true);
}

/* Queues two requests. Once the younger has its object, the older must have left the queue. */
void wait_in_order(struct worker *worker) {
    struct request *older = &worker->requests[0], *younger = &worker->requests[1];
    struct entry entries[2];
    for (size_t i = 0; i < 2; i++) {
        entries[i] = ledger_enter(&worker->rig->objects, 1, true);
        worker->requests[i].release_at_once = true;
        submit(&worker->requests[i], entries[i]);
    }
    yield();
    if (semaphore_try(younger->answered)) {
        /* With hooks a cancel would give up the room that is kept, which finish() counts on. */
        if (older->queued && younger->object && !(worker->rig->traits & HOOKS))
            CHECK(!weir_waiter_cancel(&older->waiter), "an async waiter was overtaken");
        semaphore_post(younger->answered);
    }
    finish(older, entries[0], false);
    finish(younger, entries[1], false);
}

/* A waiter whose `ready` gives its object back and asks again, on whichever thread it runs. */
struct relay {
    struct worker *worker;
    _Atomic size_t legs_left, running;
    _Atomic bool cancelled, over;
};

static void relay_pass_on(struct worker *worker, struct object *object, size_t leg) {
    mark(worker, object);
    unmark(worker, object);
    succeeds((leg % 2 ? weir_discard : weir_release)(worker->rig->pool, object), "a release");
}

static void relay_ask(struct relay *relay, weir_waiter *waiter) {
    void *object;
    int error = weir_acquire_async(relay->worker->rig->pool, waiter, &object);
    if (error == EINPROGRESS)
        return;
    if (!error)
        relay_pass_on(relay->worker, object, 0);
    else if (error != CONSTRUCT_FAILED && error != ECANCELED)
        succeeds(error, "weir_acquire_async in `ready`");
    /* Release: pairs with the acquire in ask_again(), which frees the waiter. */
    atomic_store_explicit(&relay->over, true, memory_order_release);
}

static void relay_ready(weir_waiter *waiter, void *object, int error) {
    struct relay *relay = waiter->context;
    CHECK(!relaxed_load(&relay->cancelled), "`ready` ran after a cancel that returned true");
    relaxed_add(&relay->running, 1);
    size_t left = error == EAGAIN ? 1 : relaxed_sub(&relay->legs_left, 1) - 1;
    if (object)
        relay_pass_on(relay->worker, object, left);
    if (left)
        relay_ask(relay, waiter);
    else /* Release: as in relay_ask(). */
        atomic_store_explicit(&relay->over, true, memory_order_release);
    /* Release: pairs with the acquire in ask_again(), whose frame holds the relay. */
    atomic_fetch_sub_explicit(&relay->running, 1, memory_order_release);
}

/* Cancels a relay, and frees its waiter the moment that a cancel returns true. */
void ask_again(struct worker *worker) {
    struct relay relay = {.worker = worker, .legs_left = 1 + below(&worker->random, 8)};
    weir_waiter *waiter = malloc(sizeof *waiter);
    CHECK(waiter, "out of memory");
    *waiter = (weir_waiter){.ready = relay_ready, .context = &relay};
    ledger_enter(&worker->rig->objects, 1, true);
    relay_ask(&relay, waiter);
    /* Acquire: pairs with relay_ask() and relay_ready(). */
    while (!atomic_load_explicit(&relay.over, memory_order_acquire)) {
        /* Cancelling at once would nearly always find the first request still queued. */
        size_t legs = relaxed_load(&relay.legs_left);
        for (size_t turns = below(&worker->random, 64); turns; turns--)
            if (relaxed_load(&relay.legs_left) == legs)
                yield();
        if (weir_waiter_cancel(waiter)) {
            relaxed_store(&relay.cancelled, true);
            worker->counts[CANCELLED]++;
            break;
        }
    }
    free(waiter);
    /* Acquire: pairs with relay_ready(). */
    while (atomic_load_explicit(&relay.running, memory_order_acquire))
        yield();
    ledger_settle(&worker->rig->objects, 1);
}

/* Shuts down while holding all that it can get, so that only the shutdown can end others' waits. */
void shut_down(struct worker *worker) {
    struct rig *rig = worker->rig;
    if (rig->lasting || !one_in(&worker->random, 8))
        return;
    struct entry entry = ledger_enter(&rig->objects, rig->objects.limit, true);
    size_t n = take(worker, entry), buffers = take_buffers(worker, MOST_BUFFERS, true);
    for (size_t naps = below(&worker->random, 8); naps; naps--)
        nap(20 * MICROSECOND);
    relaxed_store(&rig->closing, true);
    fence(); /* pairs with ledger_overloaded(), in refused() */
    weir_shutdown(rig->pool);
    CHECK(!weir_acquire(rig->pool) && errno == ECANCELED, "an acquire outlived the shutdown");
    weir_bufpool_shutdown(rig->bufpool);

    relaxed_store(&rig->stop, true);
    while (relaxed_load(&rig->finished) < rig->threads - 1)
        nap(50 * MICROSECOND);
    give_buffers(worker, buffers);
    give(worker, n);
    ledger_settle(&rig->objects, entry.amount);
}

/* Queues, answers and cancels waiters. */
#include "waiters.h"

#include "../base/base.h"
#include "../os/os.h"
#include <errno.h>

_Static_assert(sizeof(struct waiter) <= sizeof((weir_waiter *)0)->private_, "a waiter must fit");

/* Callbacks that this thread is yet to run. One that releases may answer another, which then waits
 * here, so the stack does not grow with the length of the queue. */
struct backlog {
    struct waiter *first, *last;
    bool running;
};

static SYNC_TLS struct backlog PER_THREAD(callback_backlog);

static void list_append(struct waiter_list *list, struct waiter *waiter) {
    waiter->next = NULL;
    waiter->previous = list->last;
    *(list->last ? &list->last->next : &list->first) = waiter;
    list->last = waiter;
    list->count++;
}

static void list_unlink(struct waiter_list *list, struct waiter *waiter) {
    *(waiter->previous ? &waiter->previous->next : &list->first) = waiter->next;
    *(waiter->next ? &waiter->next->previous : &list->last) = waiter->previous;
    list->count--;
}

void weir__waiters_init(struct waiters *waiters, void (*serve)(struct waiters *)) {
    *waiters = (struct waiters){.serve = serve};
    sync_mutex_init(&waiters->lock);
}

int64_t weir__deadline(int64_t timeout_ns) {
    int64_t now = weir__os_now();
    return timeout_ns > INT64_MAX - now ? INT64_MAX : now + timeout_ns;
}

void weir__waiters_catch_up(void) {
    struct backlog *backlog = &this_thread(callback_backlog);
    if (!backlog->first)
        return;
    int held = weir__os_hold_cancel();
    bool was_running = backlog->running;
    backlog->running = true;
    for (struct waiter *waiter; (waiter = backlog->first);) {
        backlog->first = waiter->next_answered;
        weir_waiter *outer = container_of(waiter, weir_waiter, private_);
        void (*ready)(weir_waiter *, void *, int) = outer->ready;
        void *object = waiter->object;
        int error = waiter->error;
        /* Release: pairs with the acquire in weir__waiter_begin(), after which it is reused. */
        store_release(&waiter->answered, ANSWERED);
        ready(outer, object, error);
    }
    backlog->running = was_running;
    weir__os_restore_cancel(held);
}

void weir__waiters_unlock(struct waiters *waiters) {
    waiters->serve(waiters);
    sync_unlock(&waiters->lock);
    if (!this_thread(callback_backlog).running)
        weir__waiters_catch_up();
}

void weir__waiters_add(struct waiters *waiters, struct waiter *waiter) {
    store_relaxed(&waiter->answered, UNANSWERED);
    store_relaxed(&waiter->owner, waiters);
    waiter->since = weir__os_now();
    if (!waiters->queue.first)
        waiters->first_since = waiter->since;
    list_append(&waiters->queue, waiter);
    waiters->callbacks += !waiter->sleeper;
    waiters->waits++;
}

static void dequeue(struct waiters *waiters, struct waiter *waiter) {
    int64_t now = weir__os_now();
    if (waiter == waiters->queue.first)
        waiters->first_since = now;
    list_unlink(&waiters->queue, waiter);
    waiters->callbacks -= !waiter->sleeper;
    waiters->wait_ns += (uint64_t)(now - waiter->since);
}

static void disown(struct waiter *waiter) {
    /* Release: pairs with the acquire in owner_of(), whose caller reads `answered` or reuses it. */
    store_release(&waiter->owner, NULL);
}

static struct waiters *owner_of(struct waiter *waiter) {
    /* Acquire: pairs with the release in disown(). */
    return load_acquire(&waiter->owner);
}

static void deliver(struct waiters *waiters, struct waiter *waiter, void *object, int error) {
    dequeue(waiters, waiter);
    waiter->object = object;
    waiter->error = error;
    store_relaxed(&waiter->answered, waiter->sleeper ? ANSWERED : CALLBACK_OWED);
    if (waiter->sleeper) {
        sync_signal(waiter->sleeper);
        return;
    }
    struct backlog *backlog = &this_thread(callback_backlog);
    waiter->next_answered = NULL;
    *(backlog->first ? &backlog->last->next_answered : &backlog->first) = waiter;
    backlog->last = waiter;
}

void weir__waiters_answer(struct waiters *waiters, struct waiter *waiter, void *object, int error) {
    deliver(waiters, waiter, object, error);
    disown(waiter);
}

void weir__waiters_keep(struct waiters *waiters, struct waiter *waiter) {
    deliver(waiters, waiter, NULL, EAGAIN);
    list_append(&waiters->kept, waiter);
}

bool weir__waiters_remove(struct waiters *waiters, struct waiter *waiter) {
    if (load_relaxed(&waiter->owner) != waiters)
        return false;
    if (load_relaxed(&waiter->answered))
        list_unlink(&waiters->kept, waiter);
    else
        dequeue(waiters, waiter);
    disown(waiter);
    return true;
}

void weir__waiters_forget(struct waiters *waiters) {
    while (waiters->queue.first)
        weir__waiters_remove(waiters, waiters->queue.first);
    while (waiters->kept.first)
        weir__waiters_remove(waiters, waiters->kept.first);
}

bool weir_waiter_cancel(weir_waiter *waiter) {
    struct waiter *inner = waiter_of(waiter);
    for (struct waiters *owner; (owner = owner_of(inner));) {
        sync_lock(&owner->lock);
        bool answered = load_relaxed(&inner->answered);
        bool removed = weir__waiters_remove(owner, inner);
        weir__waiters_unlock(owner);
        if (removed)
            return !answered;
    }
    return !load_relaxed(&inner->answered);
}

int weir__waiter_begin(struct waiters *waiters, weir_waiter *waiter) {
    if (!waiter || !waiter->ready)
        return EINVAL;
    struct waiter *inner = waiter_of(waiter);
    struct waiters *owner = owner_of(inner);
    /* Acquire: pairs with the release in weir__waiters_catch_up(), which has read the answer. */
    uint32_t answered = load_acquire(&inner->answered);
    if (answered == CALLBACK_OWED || (owner && answered == UNANSWERED))
        return EBUSY;
    if (owner == waiters)
        return 0;
    if (owner)
        weir_waiter_cancel(waiter);
    store_relaxed(&inner->answered, UNANSWERED);
    return 0;
}

struct blocked {
    struct waiters *waiters;
    struct waiter *waiter;
    void (*give_back)(struct waiters *, void *);
    sync_cond cond;
};

static void abandon_wait(void *argument) {
    struct blocked *blocked = argument;
    weir__waiters_remove(blocked->waiters, blocked->waiter);
    weir__waiters_unlock(blocked->waiters);
    sync_cond_destroy(&blocked->cond);
    if (blocked->waiter->object && blocked->give_back)
        blocked->give_back(blocked->waiters, blocked->waiter->object);
}

/* Returns 0 once it is answered, or the reason to stop waiting. */
static int await_answer(struct blocked *blocked, int64_t deadline) {
    struct waiters *waiters = blocked->waiters;
    struct waiter *waiter = blocked->waiter;
    for (;;) {
        waiter->awake = true;
        waiters->serve(waiters);
        waiter->awake = false;
        if (load_relaxed(&waiter->answered))
            return 0;
        /* Callbacks may hold the very objects that we would sleep for. They may also wait, and so
         * must not find us ahead of them in the queue. */
        if (this_thread(callback_backlog).first)
            return ENOBUFS;
        if (deadline < INT64_MAX && weir__os_now() >= deadline)
            return ETIMEDOUT;
        sync_wait(&blocked->cond, &waiters->lock, deadline, abandon_wait, blocked);
    }
}

int weir__waiters_block(struct waiters *waiters, struct waiter *waiter, int64_t deadline,
                        void (*give_back)(struct waiters *, void *object)) {
    struct blocked blocked = {.waiters = waiters, .waiter = waiter, .give_back = give_back};
    if (!sync_cond_init(&blocked.cond)) {
        weir__waiters_unlock(waiters);
        return ENOMEM;
    }
    waiter->sleeper = &blocked.cond;
    weir__waiters_add(waiters, waiter);
    int error = await_answer(&blocked, deadline);
    if (error)
        weir__waiters_remove(waiters, waiter);
    waiters->timeouts += error == ETIMEDOUT;
    waiter->sleeper = NULL;
    weir__waiters_unlock(waiters);
    sync_cond_destroy(&blocked.cond);
    if (error == ENOBUFS)
        weir__waiters_catch_up();
    return error ? error : waiter->error;
}

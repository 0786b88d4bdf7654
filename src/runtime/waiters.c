/* Moves waiters between the states of waiters.h. */
#include "waiters.h"

#include "../os/annotate.h"
#include "../os/os.h"
#include "registry.h"
#include <errno.h>

_Static_assert(sizeof(struct waiter) <= sizeof((weir_waiter *)0)->private_, "a waiter must fit");

/* Callbacks that this thread is yet to run. One that releases may answer another, which then waits
 * here, so the stack does not grow with the length of the queue. */
struct owed {
    struct waiter *first, *last;
    bool running; /* the thread is inside one, and will come to the rest when that returns */
    int deferred; /* how many weir__defer_callbacks() are in force */
    const struct member *offered_by; /* see weir__running_callback_offered_by() */
};

enum { EXTENSION_NS = 1000000 };

static SYNC_TLS struct owed PER_THREAD(owed_callbacks);

static enum waiter_state state_of(struct waiter *waiter) {
    /* Acquire: pairs with the release in set_state(). The caller may free or reuse the waiter. */
    return (enum waiter_state)load_acquire(&waiter->state);
}

static void set_state(struct waiter *waiter, enum waiter_state state) {
    /* Release: pairs with the acquire in state_of(). */
    store_release(&waiter->state, state);
}

static struct queue *queue_of(struct waiter *waiter) {
    /* Acquire: pairs with the release in set_queue(). A cancel goes by the state next. */
    return load_acquire(&waiter->queue);
}

static void set_queue(struct waiter *waiter, struct queue *queue) {
    /* Release: pairs with the acquire in queue_of(). */
    store_release(&waiter->queue, queue);
}

int64_t weir__deadline(int64_t timeout_ns) {
    int64_t now = weir__os_now();
    return timeout_ns > INT64_MAX - now ? INT64_MAX : now + timeout_ns;
}

/* Never inlined: a fiber may have moved to another thread during a hook. */
static NOINLINE struct owed *own_callbacks(void) {
    light_fence(); /* nor may the compiler take two calls for one */
    return &this_thread(owed_callbacks);
}

void weir__arbiter_init(struct arbiter *arbiter, serve_function *serve) {
    *arbiter = (struct arbiter){.serve = serve, .owed_by_serve = own_callbacks};
    weir__lock_init(&arbiter->lock);
}

static void append_owed(struct waiter *first, struct waiter *last) {
    struct owed *owed = own_callbacks();
    *(owed->first ? &owed->last->next_owed : &owed->first) = first;
    owed->last = last;
}

void weir__owe_callback(struct waiter *waiter) {
    waiter->next_owed = NULL;
    append_owed(waiter, waiter);
    set_state(waiter, WAITER_OWED);
}

/* If the owner's copy is running its list, it will come to them, unless this thread is about to
 * sleep. */
void weir__adopt_callbacks(struct arbiter *arbiter) {
    struct owed *left = arbiter->owed_by_serve();
    if (left->first && left != own_callbacks() && (!left->running || arbiter->serving)) {
        append_owed(left->first, left->last);
        left->first = NULL;
    }
}

static bool serve_as_owner(struct arbiter *arbiter) {
    bool more = arbiter->serve(arbiter);
    weir__adopt_callbacks(arbiter);
    return more;
}

void weir__run_owed_callbacks(void) {
    struct owed *owed = own_callbacks();
    if (!owed->first)
        return;
    struct os_caller caller = weir__os_enter_hook();
    bool was_running = owed->running;
    const struct member *outer = owed->offered_by;
    owed->running = true;
    for (struct waiter *waiter; (waiter = owed->first);) {
        owed->first = waiter->next_owed;
        struct arbiter *screen_by = waiter->screen_by;
        waiter->screen_by = NULL;
        if (screen_by && !screen_by->screen(screen_by, waiter))
            continue;
        weir_waiter *whole = container_of(waiter, weir_waiter, private_);
        void (*ready)(weir_waiter *, void *, int) = whole->ready;
        void *object = waiter->object;
        int error = waiter->error;
        /* Relaxed: this thread stored them, and they are only compared. */
        owed->offered_by = load_relaxed(&waiter->offer) ? load_relaxed(&waiter->offered_by) : NULL;
        set_state(waiter, WAITER_ANSWERED);
        weir__annotate_arguments();
        ready(whole, object, error);
        owed->offered_by = outer;
    }
    owed->running = was_running;
    weir__os_leave_hook(caller);
}

const struct member *weir__running_callback_offered_by(void) {
    return own_callbacks()->offered_by;
}

void weir__defer_callbacks(bool defer) {
    own_callbacks()->deferred += defer ? 1 : -1;
}

void weir__run_due_callbacks(void) {
    struct owed *owed = own_callbacks();
    if (owed->first && !owed->running && !owed->deferred)
        weir__run_owed_callbacks();
}

static void pause_for_others(struct arbiter *arbiter) {
    lock_drop(&arbiter->lock);
    weir__lock_give_way(&arbiter->lock);
    weir__lock_take(&arbiter->lock);
}

void weir__unlock_and_serve(struct arbiter *arbiter, serve_function *serve) {
    while (serve(arbiter))
        pause_for_others(arbiter);
    lock_drop(&arbiter->lock);
    weir__run_due_callbacks();
}

void weir__let_others_in(struct arbiter *arbiter, serve_function *serve) {
    weir__unlock_and_serve(arbiter, serve);
    weir__lock_give_way(&arbiter->lock);
    weir__lock_take(&arbiter->lock);
}

static void link_waiter(struct queue *queue, struct waiter *waiter, struct waiter *ahead) {
    list_insert(queue, waiter, ahead, next, previous);
    queue->count++;
    queue->arbiter->linked++;
    queue->callbacks += !waiter->sleeper;
    set_queue(waiter, queue);
    if (queue->arbiter->moved)
        queue->arbiter->moved(queue->arbiter, waiter, true);
}

static void end_wait(struct arbiter *arbiter, struct waiter *waiter, int64_t now) {
    waiter->counted = false;
    arbiter->wait_ns += (uint64_t)(now - waiter->since);
    record_wait_end(&arbiter->record, now - waiter->since);
}

void weir__waiter_stay_away(struct arbiter *arbiter, struct waiter *waiter) {
    if (waiter->counted)
        end_wait(arbiter, waiter, weir__os_now());
}

static void unlink_waiter(struct queue *queue, struct waiter *waiter, bool wait_goes_on) {
    if (state_of(waiter) == WAITER_QUEUED) {
        int64_t now = weir__os_now();
        if (waiter == queue->first)
            queue->first_since = now;
        queue->arbiter->record.waiting -= waiter->counted;
        if (waiter->counted && !wait_goes_on)
            end_wait(queue->arbiter, waiter, now);
    }
    list_remove(queue, waiter, next, previous);
    if (queue->arbiter->came_back == waiter)
        queue->arbiter->came_back = waiter->previous;
    queue->count--;
    queue->arbiter->linked--;
    queue->callbacks -= !waiter->sleeper;
    if (queue->arbiter->moved)
        queue->arbiter->moved(queue->arbiter, waiter, false);
}

/* Those that come back mostly do so in the order in which they left, so the search for a place
 * starts at the last one's. */
static void link_in_order(struct queue *queue, struct waiter *waiter) {
    struct waiter *ahead = queue->last;
    if (ahead && ahead->arrival > waiter->arrival) {
        struct waiter *hint = queue->arbiter->came_back;
        ahead = hint && queue_of(hint) == queue ? hint : queue->first;
        if (queue->first->arrival > waiter->arrival)
            ahead = NULL;
        while (ahead && ahead->arrival > waiter->arrival)
            ahead = ahead->previous;
        while (ahead && ahead->next->arrival <= waiter->arrival)
            ahead = ahead->next;
        queue->arbiter->came_back = waiter;
    }
    link_waiter(queue, waiter, ahead);
}

static void begin_wait(struct queue *queue, struct waiter *waiter) {
    struct arbiter *arbiter = queue->arbiter;
    int64_t now = weir__os_now();
    if (!waiter->not_an_acquire && !waiter->counted) {
        waiter->counted = true;
        waiter->since = now;
        arbiter->waits++;
    }
    if (waiter->counted)
        record_wait_start(&arbiter->record);
    if (!waiter->arrival)
        waiter->arrival = arbiter->waits;
    link_in_order(queue, waiter);
    if (waiter == queue->first)
        queue->first_since = now;
}

void weir__queue_add(struct queue *queue, struct waiter *waiter) {
    begin_wait(queue, waiter);
    set_state(waiter, WAITER_QUEUED);
}

/* False if a cancel has made a promise first. */
static bool move_on(struct waiter *waiter, enum waiter_state from, enum waiter_state to) {
    for (uint32_t state = from; state == (uint32_t)from;)
        /* Release: pairs with the acquire in state_of(), as in set_state(). */
        if (cas_release(&waiter->state, &state, to))
            return true;
    return false;
}

void weir__queue_again(struct queue *queue, struct waiter *waiter) {
    begin_wait(queue, waiter);
    if (move_on(waiter, WAITER_OWED, WAITER_QUEUED))
        return;
    /* Whoever cancelled may be waiting for the callback, with no time limit left. Another object
     * could be unfit too, and nobody would give up room that was kept. */
    set_state(waiter, WAITER_QUEUED);
    weir__waiter_answer(waiter, NULL, ETIMEDOUT, NULL);
}

void weir__waiter_answer(struct waiter *waiter, void *object, int error, struct queue *kept) {
    unlink_waiter(queue_of(waiter), waiter, false);
    waiter->object = object;
    waiter->error = error;
    if (waiter->sleeper) {
        set_state(waiter, WAITER_ANSWERED);
        sync_signal(waiter->sleeper);
    } else {
        weir__owe_callback(waiter);
    }
    if (kept)
        link_waiter(kept, waiter, kept->last);
    else
        set_queue(waiter, NULL);
}

static void leave_queue(struct queue *queue, struct waiter *waiter, bool wait_goes_on) {
    unlink_waiter(queue, waiter, wait_goes_on);
    if (state_of(waiter) == WAITER_QUEUED)
        set_state(waiter, WAITER_IDLE);
    set_queue(waiter, NULL);
}

bool weir__queue_remove(struct queue *queue, struct waiter *waiter) {
    if (queue_of(waiter) != queue)
        return false;
    leave_queue(queue, waiter, false);
    return true;
}

void weir__queue_forget(struct queue *queue) {
    while (queue->first)
        weir__queue_remove(queue, queue->first);
}

bool weir__waiter_is_in_a_queue(struct waiter *waiter) {
    return queue_of(waiter);
}

/* Another thread may move the waiter on at any time, so this looks again until it has a state that
 * it can answer for. Its queue and its state are not one snapshot: the second look at the queue is
 * for a waiter that was queued, and then answered with room kept, between the two loads. */
static bool withdraw_request(struct waiter *waiter) {
    for (;; cpu_relax()) {
        struct queue *queue = queue_of(waiter);
        uint32_t state = state_of(waiter);
        if (state == WAITER_ASKING) {
            if (cas_relaxed(&waiter->state, &state, WAITER_PROMISED))
                return false;
        } else if (queue) {
            struct arbiter *arbiter = queue->arbiter;
            weir__lock_take(&arbiter->lock);
            state = state_of(waiter);
            bool removed = state != WAITER_ASKING && weir__queue_remove(queue, waiter);
            weir__unlock_and_serve(arbiter, serve_as_owner);
            if (removed)
                return state == WAITER_QUEUED;
        } else if (state == WAITER_OWED) {
            cas_relaxed(&waiter->state, &state, WAITER_PROMISED);
        } else if (state != WAITER_QUEUED && !queue_of(waiter)) {
            return state == WAITER_IDLE;
        }
    }
}

struct declined {
    const struct member *by;
    uintptr_t offer;
};

static int decline_if_member(struct member *member, void *context) {
    const struct declined *declined = context;
    if (member == declined->by && member->decline)
        member->decline(member, declined->offer);
    return member == declined->by;
}

bool weir_waiter_cancel(weir_waiter *whole) {
    struct waiter *waiter = waiter_of(whole);
    bool withdrawn = withdraw_request(waiter);
    /* Relaxed: these are only compared with what exists. The budget may have been destroyed since
     * it answered, so it is looked for in the registry. */
    struct declined declined = {swap_relaxed(&waiter->offered_by, NULL),
                                load_relaxed(&waiter->offer)};
    if (declined.by) {
        weir__defer_callbacks(true);
        weir__registry_visit(MAINTAINED, decline_if_member, &declined);
        weir__defer_callbacks(false);
        weir__run_due_callbacks();
    }
    return withdrawn;
}

int weir__waiter_begin(struct arbiter *arbiter, weir_waiter *whole) {
    if (!whole || !whole->ready)
        return EINVAL;
    struct waiter *waiter = waiter_of(whole);
    enum waiter_state state = state_of(waiter);
    if (state != WAITER_IDLE && state != WAITER_ANSWERED)
        return EBUSY;
    struct queue *queue = queue_of(waiter);
    bool comes_for_room = queue && queue->arbiter == arbiter;
    if (queue && !comes_for_room)
        weir_waiter_cancel(whole);
    if (!comes_for_room)
        waiter->arrival = 0;
    store_relaxed(&waiter->offered_by, NULL);
    set_state(waiter, WAITER_ASKING);
    return 0;
}

bool weir__waiter_end(weir_waiter *whole, void *object, int error) {
    struct waiter *waiter = waiter_of(whole);
    if (move_on(waiter, WAITER_ASKING, WAITER_IDLE))
        return true;
    waiter->object = object;
    waiter->error = error;
    weir__owe_callback(waiter);
    weir__run_due_callbacks();
    return false;
}

struct blocked {
    struct queue *queue;
    struct waiter *waiter;
    void (*give_back)(struct arbiter *, void *);
    sync_cond cond;
};

/* The thread was cancelled in its sleep. */
static void abandon_wait(void *argument) {
    struct blocked *blocked = argument;
    struct arbiter *arbiter = blocked->queue->arbiter;
    weir__lock_await_thaw(&arbiter->lock);
    struct queue *queue = queue_of(blocked->waiter);
    if (queue)
        weir__queue_remove(queue, blocked->waiter);
    weir__unlock_and_serve(arbiter, serve_as_owner);
    sync_cond_destroy(&blocked->cond);
    if (blocked->waiter->object)
        blocked->give_back(arbiter, blocked->waiter->object);
}

/* Returns 0 once it is answered, or the reason to stop waiting. */
static int await_answer(struct blocked *blocked, int64_t deadline) {
    struct arbiter *arbiter = blocked->queue->arbiter;
    while (state_of(blocked->waiter) == WAITER_QUEUED) {
        bool expired = deadline < INT64_MAX && weir__os_now() >= deadline;
        arbiter->serving = blocked->waiter;
        arbiter->expiring = expired;
        blocked->waiter->wake_at = 0;
        bool more = serve_as_owner(arbiter);
        arbiter->serving = NULL;
        if (expired && !arbiter->expiring) {
            expired = false;
            deadline = weir__deadline(EXTENSION_NS);
        }
        arbiter->expiring = false;
        int64_t wake_at = blocked->waiter->wake_at;
        if (state_of(blocked->waiter) != WAITER_QUEUED)
            break;
        if (more)
            pause_for_others(arbiter);
        /* Callbacks may hold the very objects that we would sleep for. They may also wait, and so
         * must not find us ahead of them in the queue. */
        else if (own_callbacks()->first)
            return ENOBUFS;
        else if (expired)
            return ETIMEDOUT;
        else
            weir__lock_sleep(&arbiter->lock, &blocked->cond,
                             wake_at && wake_at < deadline ? wake_at : deadline, abandon_wait,
                             blocked);
    }
    return 0;
}

int weir__queue_block(struct queue *queue, struct waiter *waiter, int64_t deadline,
                      void (*give_back)(struct arbiter *, void *object)) {
    struct arbiter *arbiter = queue->arbiter;
    struct blocked blocked = {.queue = queue, .waiter = waiter, .give_back = give_back};
    if (!sync_cond_init(&blocked.cond)) {
        weir__waiter_stay_away(arbiter, waiter);
        weir__unlock_and_serve(arbiter, serve_as_owner);
        return ENOMEM;
    }
    waiter->sleeper = &blocked.cond;
    waiter->object = NULL;
    waiter->screen_by = NULL;
    weir__queue_add(queue, waiter);
    int error = await_answer(&blocked, deadline);
    if (error)
        leave_queue(queue, waiter, error == ENOBUFS && waiter->comes_back);
    arbiter->timeouts += error == ETIMEDOUT && !waiter->not_an_acquire;
    weir__unlock_and_serve(arbiter, serve_as_owner);
    sync_cond_destroy(&blocked.cond);
    if (error == ENOBUFS)
        weir__run_owed_callbacks();
    return error ? error : waiter->error;
}

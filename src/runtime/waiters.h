/* Waiters, their queues, and the arbiter whose lock guards both. Pools and budgets each own one.
 *
 * A waiter is a blocked thread, which is signalled under the lock, or a callback, which runs after
 * the lock is dropped. Its state belongs to its latest request:
 *
 *   state     a cancel finds that            and returns  leaves for
 *   IDLE      no callback is to come         true         ASKING, by a new request
 *   ASKING    the request's call is running  false        IDLE, if that call has the answer;
 *                                                         PROMISED, by a cancel; QUEUED
 *   PROMISED  an earlier one came too late   false        OWED; ANSWERED; QUEUED, if it was ASKING
 *   QUEUED    it lies in a queue             true         IDLE, by that cancel; OWED
 *   OWED      the callback is yet to start   false        ANSWERED; PROMISED, by a cancel;
 *                                                         QUEUED, if its object is unfit
 *   ANSWERED  the callback has started       false        ASKING, by a new request
 *
 * PROMISED keeps a cancel's word: having heard "it will run", the caller may be waiting for it.
 * It is the callback that is promised, and not room, as in an upkeep's `promised` queue.
 * A blocked thread goes straight from IDLE to QUEUED, and from there to ANSWERED or back.
 *
 * A waiter that is in a queue without being QUEUED has been answered, and room is kept for it. */
#ifndef WEIR_WAITERS_H
#define WEIR_WAITERS_H

#include "../base/base.h"
#include "lock.h"
#include "wait_record.h"
#include <weir/weir.h>

enum waiter_state {
    WAITER_IDLE,
    WAITER_ASKING,
    WAITER_PROMISED,
    WAITER_QUEUED,
    WAITER_OWED,
    WAITER_ANSWERED,
};

/* The private part of a weir_waiter. */
struct MAY_ALIAS waiter {
    _Atomic uint32_t state;
    int error; /* the answer, with `object` */
    void *object;
    _Atomic(struct queue *) queue;
    struct waiter *next, *previous; /* in that queue */
    struct waiter *next_owed;
    sync_cond *sleeper; /* NULL for a callback */
    uint32_t serial;    /* for a pool's use: its caller's `since` */
    const void *site;   /* likewise */
    /* Set if a budget's answer counts on this waiter to come for its room. A cancel then calls that
     * member's `decline` with `offer`. Either may be stale, so neither is ever followed. */
    _Atomic(struct member *) offered_by;
    _Atomic uintptr_t offer;
    int64_t since;
    int64_t wake_at;  /* if not 0, a blocked thread runs `serve` again at this time */
    uint64_t arrival; /* its number in the queue, or 0; it keeps that if it must queue again */
    struct arbiter *screen_by; /* whose `screen` is to see the answer first, or NULL */
    bool not_an_acquire;       /* so it stays out of the arbiter's figures */
    bool counted;              /* its wait is in those figures as begun, but not as ended */
    bool hides_object;         /* a pool's walks are to pass over the object that it is given */
    bool comes_back;           /* after ENOBUFS from weir__queue_block(), so its wait goes on */
};

/* Oldest first. Zero all but `arbiter` to make one. */
struct queue {
    struct arbiter *arbiter;
    struct waiter *first, *last;
    uint32_t count;
    uint32_t callbacks;  /* how many of them are not blocked threads */
    int64_t first_since; /* when `first` became so */
};

/* Answers whoever can be answered, with the lock. True if it stopped after a step's worth. */
typedef bool serve_function(struct arbiter *);

/* A lock, with what it takes to queue waiters under it and to serve them. */
struct arbiter {
    struct lock lock;
    size_t linked;                       /* waiters in all of its queues */
    serve_function *serve;               /* for a wait or a cancel, which do not know the owner */
    struct owed *(*owed_by_serve)(void); /* where that leaves the calling thread's callbacks */
    /* Runs with no lock, before a callback. False if it has queued the waiter again instead. */
    bool (*screen)(struct arbiter *, struct waiter *);
    /* Runs with the lock, after a waiter has joined or left any of its queues. May be NULL. */
    void (*moved)(struct arbiter *, struct waiter *, bool joined);
    const struct waiter *serving; /* the blocked thread that is running `serve`, or NULL */
    bool expiring;                /* and its time is up; `serve` may clear this to extend it */
    struct waiter *came_back;     /* the last to take its old place, or one ahead of it, or NULL */
    uint64_t waits, wait_ns, timeouts;
    struct wait_record record;
};

static inline struct waiter *waiter_of(weir_waiter *waiter) {
    return (struct waiter *)(void *)waiter->private_;
}

void weir__arbiter_init(struct arbiter *arbiter, serve_function *serve);
/* The time that is `timeout_ns` from now, or INT64_MAX. */
int64_t weir__deadline(int64_t timeout_ns);

/* These are called with no lock. */

/* Starts a request. EINVAL without a callback; EBUSY if the last one is not over. Room that another
 * arbiter keeps for the waiter is given up. weir__waiter_end() or weir__queue_add() must follow. */
int weir__waiter_begin(struct arbiter *arbiter, weir_waiter *whole);
/* Ends a request that was not queued. False if the answer had to go to the callback instead, and
 * the call is to return EINPROGRESS. The waiter may be gone afterwards. */
bool weir__waiter_end(weir_waiter *whole, void *object, int error);
/* Whether it is queued, or has room kept for it. If not, no other thread will touch it. */
bool weir__waiter_is_in_a_queue(struct waiter *waiter);
/* Runs the callbacks that this thread has put off because it is inside one. */
void weir__run_owed_callbacks(void);
/* The same, unless it is inside one or has deferred them. */
void weir__run_due_callbacks(void);
/* Between true and false, this thread's unlocks run no callbacks, as they must not while it holds
 * an outer lock. Such pairs nest. Neither call runs any. */
void weir__defer_callbacks(bool defer);
/* Who has offered room to the callback that this thread is inside, or NULL. It is only to be
 * compared, and this call may be made with a lock too. */
const struct member *weir__running_callback_offered_by(void);

/* The rest need the lock. */

/* Has this thread run a callback, which is in no queue, once it has dropped the lock. */
void weir__owe_callback(struct waiter *waiter);
/* Follows a call through one of the owner's function pointers that may answer waiters. That may
 * lead to another static copy of the library, which puts their callbacks on a list of its own. */
void weir__adopt_callbacks(struct arbiter *arbiter);
/* Ends a critical section, so that nothing that frees room can forget to wake a waiter. It runs
 * callbacks, and so any of the user's code. */
void weir__unlock_and_serve(struct arbiter *arbiter, serve_function *serve);
/* The same between two steps of a long call, which has the lock again afterwards. */
void weir__let_others_in(struct arbiter *arbiter, serve_function *serve);

/* A waiter that has an `arrival` gets its old place. If it had an answer, it begins another wait.
 */
void weir__queue_add(struct queue *queue, struct waiter *waiter);
/* The same for one that is OWED. After a cancel, it is answered at once with ETIMEDOUT. */
void weir__queue_again(struct queue *queue, struct waiter *waiter);
/* Queues the calling thread, sleeps, and unlocks. The waiter is zeroed, or as the last such call
 * left it. Returns the answer's error, ETIMEDOUT, ENOMEM, or ENOBUFS if it left to run callbacks
 * and must start again. If the thread is cancelled after it was given an object, that goes to
 * `give_back`, which runs with no lock. */
int weir__queue_block(struct queue *queue, struct waiter *waiter, int64_t deadline,
                      void (*give_back)(struct arbiter *, void *object));
/* For a thread that was to come back after ENOBUFS, and need not. */
void weir__waiter_stay_away(struct arbiter *arbiter, struct waiter *waiter);
/* Takes a waiter out of its queue, with its answer. Unless `kept` is NULL, it moves there. */
void weir__waiter_answer(struct waiter *waiter, void *object, int error, struct queue *kept);
/* Takes a waiter out of a queue, with no answer. False if it is not in that one. */
bool weir__queue_remove(struct queue *queue, struct waiter *waiter);
/* Removes every waiter, for the child of a fork. */
void weir__queue_forget(struct queue *queue);

#endif

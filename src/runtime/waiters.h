/* A mutex, and the queue of waiters that it guards. Pools and buffer pools each own one.
 *
 * Every critical section ends by running the owner's `serve`, so nothing that frees room can forget
 * to wake a waiter. A waiter is a blocked thread, which is signalled under the lock, or a callback,
 * which runs after the lock is dropped. */
#ifndef WEIR_WAITERS_H
#define WEIR_WAITERS_H

#include "../base/sync.h"
#include <weir/weir.h>

enum answer { UNANSWERED, CALLBACK_OWED, ANSWERED };

/* The private part of a weir_waiter. */
struct __attribute__((may_alias)) waiter {
    void *object;
    int error;
    _Atomic(struct waiters *) owner; /* while it is queued or kept */
    _Atomic uint32_t answered;       /* an enum answer, for its last request */
    struct waiter *next, *previous;  /* in the queue, or among the kept */
    struct waiter *next_answered;
    sync_cond *sleeper; /* NULL for a callback */
    bool awake;         /* the blocked thread is the one running `serve` */
    size_t wanted;      /* for the owner's use */
    int64_t since;
};

struct waiter_list {
    struct waiter *first, *last;
    size_t count;
};

struct waiters {
    sync_mutex lock;
    void (*serve)(struct waiters *); /* answers whoever can be answered; the lock is held */
    struct waiter_list queue;        /* oldest first */
    struct waiter_list kept;         /* answered, and room is kept for them */
    size_t callbacks;                /* how many in the queue are not blocked threads */
    int64_t first_since;             /* when the first in the queue became so */
    uint64_t waits, wait_ns, timeouts;
};

static inline struct waiter *waiter_of(weir_waiter *waiter) {
    return (struct waiter *)(void *)waiter->private_;
}

void weir__waiters_init(struct waiters *waiters, void (*serve)(struct waiters *));

/* Starts a new request. EINVAL without a callback; EBUSY if the last one is not over. Room that
 * another owner keeps for the waiter is given up. No lock is held. */
int weir__waiter_begin(struct waiters *waiters, weir_waiter *waiter);
/* Runs the callbacks that this thread has put off because it is inside one. No lock is held. */
void weir__waiters_catch_up(void);

/* The rest need the lock. */

/* Serves, unlocks, and runs the callbacks that were answered. */
void weir__waiters_unlock(struct waiters *waiters);
/* Queues a callback. */
void weir__waiters_add(struct waiters *waiters, struct waiter *waiter);
/* Queues the calling thread with a zeroed waiter, unlocks, and sleeps. Returns the answer's error,
 * ETIMEDOUT, ENOMEM, or ENOBUFS if it left to run callbacks and must start again. If the thread is
 * cancelled after it was given an object, that object goes to `give_back`, which runs unlocked and
 * may be NULL for an owner that gives none. */
int weir__waiters_block(struct waiters *waiters, struct waiter *waiter, int64_t deadline,
                        void (*give_back)(struct waiters *, void *object));
/* Takes a waiter out of the queue, with its answer. */
void weir__waiters_answer(struct waiters *waiters, struct waiter *waiter, void *object, int error);
/* Answers EAGAIN, and counts the waiter among the kept until it is removed. */
void weir__waiters_keep(struct waiters *waiters, struct waiter *waiter);
/* Takes a waiter out of the queue or the kept, unanswered. False if it is in neither. */
bool weir__waiters_remove(struct waiters *waiters, struct waiter *waiter);
/* Removes every waiter, for the child of a fork. */
void weir__waiters_forget(struct waiters *waiters);

/* The time that is `timeout_ns` from now, or INT64_MAX. */
int64_t weir__deadline(int64_t timeout_ns);

#endif

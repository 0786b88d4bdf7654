/* The lock of a pool or a budget: a mutex, with four additions.
 *
 * Long work goes in steps, and lets others in between them. A mutex alone would not, since the
 * thread that has just dropped it nearly always gets it again first.
 *
 * Across a fork it is frozen rather than held, because ThreadSanitizer can follow only 64 locks.
 *
 * Its holder can lend it to a fork while it calls an allocator. To all but a fork it stays taken.
 *
 * It can stand for another lock, so that several arbiters share one. */
#ifndef WEIR_LOCK_H
#define WEIR_LOCK_H

#include "../base/sync.h"

struct lock {
    sync_mutex mutex;
    struct lock *shared;   /* the one that it stands for, or NULL; set before its first use */
    sync_mutex *frozen_by; /* held by the thread that is forking, or NULL */
    sync_mutex lender;     /* held by the lock's holder for as long as it is `lent` */
    bool lent;
    void (*arrive)(void);   /* weir__thread_arrive() in the copy of the library that made it */
    _Atomic uint32_t asked; /* times that a thread found it taken, and waited */
    _Atomic uint32_t got;   /* times that such a thread then got it */
};

static inline struct lock *real_lock(struct lock *lock) {
    return likely(!lock->shared) ? lock : lock->shared;
}

void weir__lock_init(struct lock *lock);
void weir__lock_destroy(struct lock *lock);
void weir__lock_take(struct lock *lock);
/* Never waits. */
bool weir__lock_try(struct lock *lock);

static inline void lock_drop(struct lock *lock) {
    sync_unlock(&real_lock(lock)->mutex);
}

/* Without the lock: gives a thread that is waiting for it a moment to get it. */
void weir__lock_give_way(struct lock *lock);
/* Sleeps as sync_wait() does. `cancelled` must call weir__lock_await_thaw() first. */
void weir__lock_sleep(struct lock *lock, sync_cond *cond, int64_t deadline,
                      void (*cancelled)(void *), void *argument);
/* With the mutex, which it drops for as long as the lock is frozen or lent. */
void weir__lock_await_thaw(struct lock *lock);

void weir__lock_lend(struct lock *lock);
void weir__lock_take_back(struct lock *lock);

/* Takes it even if it is lent, for a fork handler. */
static inline void lock_borrow(struct lock *lock) {
    sync_lock(&real_lock(lock)->mutex);
}

/* For the fork handlers. Freezing drops the lock, which nobody can take until it is thawed; the
 * caller holds `fork_lock` until then. Thawing returns with the lock taken. */
void weir__lock_freeze(struct lock *lock, sync_mutex *fork_lock);
void weir__lock_thaw(struct lock *lock, bool in_child);

#endif

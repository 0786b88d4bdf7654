/* Takes, shares out and freezes a lock. */
#include "lock.h"

#include "../base/tuning.h"
#include "../os/os.h"
#include "thread.h"

/* A waiting thread may not be running at all, so it gets this many naps and no more. */
enum { MOST_NAPS = 8 };

void weir__lock_init(struct lock *lock) {
    *lock = (struct lock){.arrive = weir__thread_arrive};
    sync_mutex_init(&lock->mutex);
    sync_mutex_init(&lock->lender);
}

void weir__lock_destroy(struct lock *lock) {
    sync_mutex_destroy(&lock->mutex);
    sync_mutex_destroy(&lock->lender);
}

/* Drops the mutex until another one is free. */
static void await_mutex(struct lock *lock, sync_mutex *other) {
    sync_unlock(&lock->mutex);
    sync_lock(other);
    sync_unlock(other);
    sync_lock(&lock->mutex);
}

void weir__lock_await_thaw(struct lock *lock) {
    lock = real_lock(lock);
    while (lock->frozen_by || lock->lent)
        await_mutex(lock, lock->frozen_by ? lock->frozen_by : &lock->lender);
}

/* `lender` comes before the mutex, so it is only tried here. A thread that has it now has woken
 * from an earlier loan, and is about to drop it. */
void weir__lock_lend(struct lock *lock) {
    lock = real_lock(lock);
    for (unsigned tries = 0; !sync_trylock(&lock->lender); tries++) {
        if (tries < WEIR_DRAIN_SPINS)
            cpu_relax();
        else
            weir__os_nap();
    }
    lock->lent = true;
    sync_unlock(&lock->mutex);
}

void weir__lock_take_back(struct lock *lock) {
    lock = real_lock(lock);
    sync_lock(&lock->mutex);
    while (lock->frozen_by)
        await_mutex(lock, lock->frozen_by);
    lock->lent = false;
    sync_unlock(&lock->lender);
}

/* The code of both copies may run under the lock. */
static void arrive_at(const struct lock *lock) {
    weir__thread_arrive();
    if (lock->arrive != weir__thread_arrive)
        lock->arrive();
}

static bool spin_for(sync_mutex *mutex) {
    for (int looks = 0; looks < WEIR_LOCK_LOOKS; looks++) {
        for (int i = 0; i < WEIR_LOCK_SPINS; i++)
            cpu_relax();
        if (sync_trylock(mutex))
            return true;
    }
    return false;
}

void weir__lock_take(struct lock *lock) {
    lock = real_lock(lock);
    arrive_at(lock);
    if (!sync_trylock(&lock->mutex)) {
        add_relaxed(&lock->asked, 1);
        if (!spin_for(&lock->mutex))
            sync_lock(&lock->mutex);
        store_relaxed(&lock->got, load_relaxed(&lock->got) + 1);
    }
    weir__lock_await_thaw(lock);
}

bool weir__lock_try(struct lock *lock) {
    lock = real_lock(lock);
    arrive_at(lock);
    if (!sync_trylock(&lock->mutex))
        return false;
    if (!lock->frozen_by && !lock->lent)
        return true;
    sync_unlock(&lock->mutex);
    return false;
}

void weir__lock_give_way(struct lock *lock) {
    lock = real_lock(lock);
    uint32_t got = load_relaxed(&lock->got);
    if (load_relaxed(&lock->asked) != got)
        for (int naps = 0; naps < MOST_NAPS && load_relaxed(&lock->got) == got; naps++)
            weir__os_nap();
}

void weir__lock_sleep(struct lock *lock, sync_cond *cond, int64_t deadline,
                      void (*cancelled)(void *), void *argument) {
    lock = real_lock(lock);
    sync_wait(cond, &lock->mutex, deadline, cancelled, argument);
    weir__lock_await_thaw(lock);
}

void weir__lock_freeze(struct lock *lock, sync_mutex *fork_lock) {
    lock = real_lock(lock);
    lock->frozen_by = fork_lock;
    sync_unlock(&lock->mutex);
}

void weir__lock_thaw(struct lock *lock, bool in_child) {
    lock = real_lock(lock);
    /* A thread that the child lacks may have held the mutex, only to find it frozen; or have
     * lent the lock. */
    if (in_child)
        weir__lock_init(lock);
    sync_lock(&lock->mutex);
    lock->frozen_by = NULL;
}

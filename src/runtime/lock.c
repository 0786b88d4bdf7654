/* Takes, shares out and freezes a lock. */
#include "lock.h"

#include "../os/os.h"

/* A waiting thread may not be running at all, so it gets this many naps and no more. */
enum { MOST_NAPS = 8 };

void weir__lock_init(struct lock *lock) {
    *lock = (struct lock){.frozen_by = NULL};
    sync_mutex_init(&lock->mutex);
}

void weir__lock_await_thaw(struct lock *lock) {
    for (sync_mutex *fork_lock; (fork_lock = lock->frozen_by);) {
        sync_unlock(&lock->mutex);
        sync_lock(fork_lock);
        sync_unlock(fork_lock);
        sync_lock(&lock->mutex);
    }
}

void weir__lock_take(struct lock *lock) {
    if (!sync_trylock(&lock->mutex)) {
        add_relaxed(&lock->asked, 1);
        sync_lock(&lock->mutex);
        store_relaxed(&lock->got, load_relaxed(&lock->got) + 1);
    }
    weir__lock_await_thaw(lock);
}

bool weir__lock_try(struct lock *lock) {
    if (!sync_trylock(&lock->mutex))
        return false;
    if (!lock->frozen_by)
        return true;
    sync_unlock(&lock->mutex);
    return false;
}

void weir__lock_give_way(struct lock *lock) {
    uint32_t got = load_relaxed(&lock->got);
    if (load_relaxed(&lock->asked) != got)
        for (int naps = 0; naps < MOST_NAPS && load_relaxed(&lock->got) == got; naps++)
            weir__os_nap();
}

void weir__lock_sleep(struct lock *lock, sync_cond *cond, int64_t deadline,
                      void (*cancelled)(void *), void *argument) {
    sync_wait(cond, &lock->mutex, deadline, cancelled, argument);
    weir__lock_await_thaw(lock);
}

void weir__lock_freeze(struct lock *lock, sync_mutex *fork_lock) {
    lock->frozen_by = fork_lock;
    sync_unlock(&lock->mutex);
}

void weir__lock_thaw(struct lock *lock, bool in_child) {
    /* A thread that the child lacks may have held the mutex, only to find it frozen. */
    if (in_child)
        weir__lock_init(lock);
    sync_lock(&lock->mutex);
    lock->frozen_by = NULL;
}

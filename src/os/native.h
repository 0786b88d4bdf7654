/* The system's mutex, condition variable and thread-local storage. Only base/sync.h includes this,
 * and the model checker replaces it.
 *
 * A variable with a copy for each thread is declared as `type PER_THREAD(name)` with SYNC_TLS, has
 * no initialiser, and is reached through this_thread(name).
 *
 * sync_wait() sleeps until signalled, until `deadline` by weir__os_now(), or for no reason.
 * INT64_MAX is no deadline. If the thread is cancelled, it runs `cancelled` with the mutex held.
 * A deadline needs a condition variable from sync_cond_init(), which gives it that clock. One from
 * SYNC_COND_INIT serves for the other waits. */
#ifndef WEIR_OS_NATIVE_H
#define WEIR_OS_NATIVE_H

#define PER_THREAD(name) name

#ifdef _WIN32
#include "windows/native.h"
#else
#include "posix/native.h"
#endif

static inline void sync_mutex_init(sync_mutex *mutex) {
    *mutex = (sync_mutex)SYNC_MUTEX_INIT;
}

/* For the child of a fork, where it may list sleepers that do not exist. */
static inline void sync_cond_reset(sync_cond *cond) {
    *cond = (sync_cond)SYNC_COND_INIT;
}

#endif

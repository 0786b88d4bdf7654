/* Times the library's locks, by standing between it and the C library.
 *
 * A hold runs from a thread's first lock to its last unlock, less any wait on a condition. It is
 * measured in the thread's processor time, so a preemption does not count. Nor does a sleep. */
#include "scaling.h"

#include <dlfcn.h>
#include <time.h>

/* Relaxed throughout: these publish nothing else. */
static atomic_bool watching;
static _Atomic uint64_t longest;

static _Thread_local unsigned depth;
static _Thread_local uint64_t since; /* 0 if this hold is not being timed */

static int (*real_lock)(pthread_mutex_t *), (*real_trylock)(pthread_mutex_t *);
static int (*real_unlock)(pthread_mutex_t *);
static int (*real_wait)(pthread_cond_t *, pthread_mutex_t *);
static int (*real_timedwait)(pthread_cond_t *, pthread_mutex_t *, const struct timespec *);

/* On x86, dlsym() may find the condition variables of before glibc 2.3.2. */
static void *next(const char *name) {
    void *found = dlvsym(RTLD_NEXT, name, "GLIBC_2.3.2");
    return found ? found : dlsym(RTLD_NEXT, name);
}

/* The first lock comes before the first thread, and perhaps from a library's constructor. */
static void find_real_ones(void) {
    if (real_lock)
        return;
    real_trylock = next("pthread_mutex_trylock");
    real_unlock = next("pthread_mutex_unlock");
    real_wait = next("pthread_cond_wait");
    real_timedwait = next("pthread_cond_timedwait");
    real_lock = next("pthread_mutex_lock");
}

static void start_hold(void) {
    if (depth++ == 0)
        since = atomic_load_explicit(&watching, memory_order_relaxed) ? thread_cpu_ns() : 0;
}

static void end_hold(void) {
    if (--depth || !since)
        return;
    uint64_t held = thread_cpu_ns() - since;
    uint64_t seen = atomic_load_explicit(&longest, memory_order_relaxed);
    while (held > seen && !atomic_compare_exchange_weak_explicit(
                              &longest, &seen, held, memory_order_relaxed, memory_order_relaxed)) {
    }
}

static int held_unless(int error) {
    if (!error)
        start_hold();
    return error;
}

int pthread_mutex_lock(pthread_mutex_t *mutex) {
    find_real_ones();
    return held_unless(real_lock(mutex));
}

int pthread_mutex_trylock(pthread_mutex_t *mutex) {
    find_real_ones();
    return held_unless(real_trylock(mutex));
}

int pthread_mutex_unlock(pthread_mutex_t *mutex) {
    end_hold();
    return real_unlock(mutex);
}

int pthread_cond_wait(pthread_cond_t *cond, pthread_mutex_t *mutex) {
    end_hold();
    int error = real_wait(cond, mutex);
    start_hold();
    return error;
}

int pthread_cond_timedwait(pthread_cond_t *cond, pthread_mutex_t *mutex,
                           const struct timespec *abstime) {
    end_hold();
    int error = real_timedwait(cond, mutex, abstime);
    start_hold();
    return error;
}

void watch_locks(bool on) {
    find_real_ones();
    atomic_store_explicit(&watching, on, memory_order_relaxed);
}

uint64_t take_longest_hold(void) {
    return atomic_exchange_explicit(&longest, 0, memory_order_relaxed);
}

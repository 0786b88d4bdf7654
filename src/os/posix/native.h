/* POSIX threads' mutex and condition variable. */
#ifndef WEIR_OS_POSIX_NATIVE_H
#define WEIR_OS_POSIX_NATIVE_H

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <time.h>

#define SYNC_TLS _Thread_local
#define this_thread(name) (name)

typedef pthread_mutex_t sync_mutex;
#define SYNC_MUTEX_INIT PTHREAD_MUTEX_INITIALIZER

static inline void sync_mutex_destroy(sync_mutex *mutex) {
    pthread_mutex_destroy(mutex);
}

static inline void sync_lock(sync_mutex *mutex) {
    pthread_mutex_lock(mutex);
}

static inline bool sync_trylock(sync_mutex *mutex) {
    return pthread_mutex_trylock(mutex) == 0;
}

static inline void sync_unlock(sync_mutex *mutex) {
    pthread_mutex_unlock(mutex);
}

typedef pthread_cond_t sync_cond;
#define SYNC_COND_INIT PTHREAD_COND_INITIALIZER

static inline struct timespec as_timespec(int64_t ns) {
    return (struct timespec){.tv_sec = (time_t)(ns / 1000000000),
                             .tv_nsec = (long)(ns % 1000000000)};
}

#ifdef __APPLE__
/* A condition variable cannot be given a clock, and the wait that takes an interval is no
 * cancellation point. The ordinary one turns its date into an interval before it sleeps. */
static inline bool sync_cond_init(sync_cond *cond) {
    return !pthread_cond_init(cond, NULL);
}

static inline void wait_until(sync_cond *cond, sync_mutex *mutex, int64_t deadline) {
    struct timespec now = {0}, date = {0};
    clock_gettime(CLOCK_MONOTONIC, &now);
    clock_gettime(CLOCK_REALTIME, &date);
    int64_t left = deadline - ((int64_t)now.tv_sec * 1000000000 + now.tv_nsec);
    date = as_timespec((int64_t)date.tv_sec * 1000000000 + date.tv_nsec + (left > 0 ? left : 0));
    pthread_cond_timedwait(cond, mutex, &date);
}
#else
static inline bool sync_cond_init(sync_cond *cond) {
    pthread_condattr_t attributes;
    if (pthread_condattr_init(&attributes))
        return false;
    bool done = !pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC) &&
                !pthread_cond_init(cond, &attributes);
    pthread_condattr_destroy(&attributes);
    return done;
}

static inline void wait_until(sync_cond *cond, sync_mutex *mutex, int64_t deadline) {
    struct timespec until = as_timespec(deadline);
    pthread_cond_timedwait(cond, mutex, &until);
}
#endif

static inline void sync_cond_destroy(sync_cond *cond) {
    pthread_cond_destroy(cond);
}

static inline void sync_signal(sync_cond *cond) {
    pthread_cond_signal(cond);
}

static inline void sync_broadcast(sync_cond *cond) {
    pthread_cond_broadcast(cond);
}

static inline void sync_wait(sync_cond *cond, sync_mutex *mutex, int64_t deadline,
                             void (*cancelled)(void *), void *argument) {
    pthread_cleanup_push(cancelled, argument);
    if (deadline / 1000000000 >= INT32_MAX) /* 68 years of uptime; time_t may be that narrow */
        pthread_cond_wait(cond, mutex);
    else
        wait_until(cond, mutex, deadline);
    pthread_cleanup_pop(0);
}

#endif

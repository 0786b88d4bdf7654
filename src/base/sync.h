/* Atomics, fences, the mutex and thread-local storage: the one seam that the model checker
 * replaces. Nothing else in src/ names a C11 atomic operation or a pthread lock. */
#ifndef WEIR_SYNC_H
#define WEIR_SYNC_H

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <time.h>

#ifdef WEIR_SYNC_PORT
#include WEIR_SYNC_PORT
#else

#define SYNC_LOAD(at, order) atomic_load_explicit(at, order)
#define SYNC_STORE(at, value, order) atomic_store_explicit(at, value, order)
#define SYNC_ADD(at, value, order) atomic_fetch_add_explicit(at, value, order)
#define SYNC_SWAP(at, value, order) atomic_exchange_explicit(at, value, order)
#define SYNC_CAS(at, expected, value, order)                                                       \
    atomic_compare_exchange_weak_explicit(at, expected, value, order, memory_order_relaxed)

/* Stops only the compiler. Its partner is weir__os_heavy_fence(). */
#define light_fence() atomic_signal_fence(memory_order_seq_cst)
#define full_fence() atomic_thread_fence(memory_order_seq_cst)
/* A full fence, right after a read-modify-write. On x86 that was one already. */
#if defined(__x86_64__) || defined(__i386__)
#define fence_after_swap() light_fence()
#else
#define fence_after_swap() full_fence()
#endif

/* A variable with a copy for each thread, declared as `type PER_THREAD(name)` with SYNC_TLS. */
#define SYNC_TLS _Thread_local
#define PER_THREAD(name) name
#define this_thread(name) (name)

static inline void cpu_relax(void) {
#if defined(__x86_64__) || defined(__i386__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("isb");
#else
    light_fence();
#endif
}

typedef pthread_mutex_t sync_mutex;
#define SYNC_MUTEX_INIT PTHREAD_MUTEX_INITIALIZER

static inline void sync_mutex_init(sync_mutex *mutex) {
    *mutex = (sync_mutex)SYNC_MUTEX_INIT;
}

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

static inline bool sync_cond_init(sync_cond *cond) {
    pthread_condattr_t attributes;
    if (pthread_condattr_init(&attributes))
        return false;
    bool done = !pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC) &&
                !pthread_cond_init(cond, &attributes);
    pthread_condattr_destroy(&attributes);
    return done;
}

static inline void sync_cond_destroy(sync_cond *cond) {
    pthread_cond_destroy(cond);
}

static inline void sync_signal(sync_cond *cond) {
    pthread_cond_signal(cond);
}

/* Sleeps until signalled, until `deadline` by weir__os_now(), or for no reason. INT64_MAX is no
 * deadline. If the thread is cancelled, it runs `cancelled` with the mutex held. */
static inline void sync_wait(sync_cond *cond, sync_mutex *mutex, int64_t deadline,
                             void (*cancelled)(void *), void *argument) {
    pthread_cleanup_push(cancelled, argument);
    if (deadline / 1000000000 >= INT32_MAX) { /* 68 years of uptime; time_t may be that narrow */
        pthread_cond_wait(cond, mutex);
    } else {
        struct timespec until = {(time_t)(deadline / 1000000000), (long)(deadline % 1000000000)};
        pthread_cond_timedwait(cond, mutex, &until);
    }
    pthread_cleanup_pop(0);
}

#endif

#define load_relaxed(at) SYNC_LOAD(at, memory_order_relaxed)
#define load_acquire(at) SYNC_LOAD(at, memory_order_acquire)
#define store_relaxed(at, value) SYNC_STORE(at, value, memory_order_relaxed)
#define store_release(at, value) SYNC_STORE(at, value, memory_order_release)

/* These return the old value. To subtract, add the negation. */
#define add_relaxed(at, value) SYNC_ADD(at, value, memory_order_relaxed)
#define add_acquire(at, value) SYNC_ADD(at, value, memory_order_acquire)
#define add_release(at, value) SYNC_ADD(at, value, memory_order_release)
#define add_acq_rel(at, value) SYNC_ADD(at, value, memory_order_acq_rel)
#define swap_relaxed(at, value) SYNC_SWAP(at, value, memory_order_relaxed)

/* Weak: these may fail for no reason. A failure updates *expected and orders nothing. */
#define cas_relaxed(at, expected, value) SYNC_CAS(at, expected, value, memory_order_relaxed)
#define cas_acquire(at, expected, value) SYNC_CAS(at, expected, value, memory_order_acquire)
#define cas_release(at, expected, value) SYNC_CAS(at, expected, value, memory_order_release)

/* For sync_wait(), where cancellation is held off. */
static inline void sync_never_cancelled(void *argument) {
    (void)argument;
}

/* For a word that inline code in a public header shares, and so cannot declare _Atomic. */
static inline _Atomic uint32_t *as_atomic(const uint32_t *word) {
    return (_Atomic uint32_t *)(uintptr_t)word;
}

static inline _Atomic uintptr_t *as_atomic_address(const uintptr_t *word) {
    return (_Atomic uintptr_t *)(uintptr_t)word;
}

#endif

/* Atomics, fences, the mutex and thread-local storage: the one seam that the model checker
 * replaces. Nothing else in src/ names a C11 atomic operation or a lock of the system's. */
#ifndef WEIR_SYNC_H
#define WEIR_SYNC_H

#include "compiler.h"
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#ifdef WEIR_SYNC_PORT
#include WEIR_SYNC_PORT
#else

#include "../os/native.h"
#include <weir/builtins.h>

#define SYNC_LOAD(at, order) atomic_load_explicit(at, order)
#define SYNC_STORE(at, value, order) atomic_store_explicit(at, value, order)
#define SYNC_ADD(at, value, order) atomic_fetch_add_explicit(at, value, order)
#define SYNC_SWAP(at, value, order) atomic_exchange_explicit(at, value, order)
#define SYNC_CAS(at, expected, value, order)                                                       \
    atomic_compare_exchange_weak_explicit(at, expected, value, order, memory_order_relaxed)

/* Stops only the compiler. Its partner is weir__os_heavy_fence(). */
#define light_fence() atomic_signal_fence(memory_order_seq_cst)
#define full_fence() WEIR_FULL_FENCE_()
/* A full fence, right after a read-modify-write. On x86 that was one already. */
#if defined(__x86_64__) || defined(__i386__)
#define fence_after_swap() light_fence()
#else
#define fence_after_swap() full_fence()
#endif

static inline void cpu_relax(void) {
#if defined(__x86_64__) || defined(__i386__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("isb");
#elif defined(_M_ARM64)
    __yield();
#elif defined(_M_X64) || defined(_M_IX86)
    _mm_pause();
#else
    light_fence();
#endif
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
#define cas_acq_rel(at, expected, value) SYNC_CAS(at, expected, value, memory_order_acq_rel)
#define cas_release(at, expected, value) SYNC_CAS(at, expected, value, memory_order_release)

/* For sync_wait(), where cancellation is held off. */
static inline void sync_never_cancelled(void *argument) {
    (void)argument;
}

/* For a word that inline code in a public header shares, and so cannot declare _Atomic. */
static inline _Atomic uintptr_t *as_atomic_address(const uintptr_t *word) {
    return (_Atomic uintptr_t *)(uintptr_t)word;
}

#endif

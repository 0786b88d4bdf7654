/* The whole port. os/common.c holds what POSIX provides; os/linux.c or os/posix.c adds the rest.
 * Nothing here is a cancellation point. */
#ifndef WEIR_OS_H
#define WEIR_OS_H

#include <limits.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Initial-exec makes a thread-local variable one load away. It is safe only in libweir.so on
 * glibc: on musl, or in a plugin's static copy, it can make dlopen() fail. */
#if defined(WEIR_SHARED) && defined(__GLIBC__)
#define OS_FAST_TLS __attribute__((tls_model("initial-exec")))
#else
#define OS_FAST_TLS
#endif

#define OS_HUGE_PAGE ((size_t)2 << 20)

size_t weir__os_page_size(void);
size_t weir__os_cpu_count(void);

/* Address space that cannot be touched yet, or NULL. `size` is whole pages. `wish` is where it
 * should be if that is free, or 0. */
void *weir__os_reserve(size_t size, size_t alignment, uintptr_t wish);
void weir__os_unreserve(void *start, size_t size);
/* Asks for, or rules out, huge pages. Only a hint. */
void weir__os_advise_huge(void *start, size_t size, bool huge);
/* Makes reserved pages usable. They read as zero. */
bool weir__os_commit(void *start, size_t size);
/* Gives committed pages back. They stay usable, and afterwards may read as zero. */
bool weir__os_give_back(void *start, size_t size);

/* Whether weir__os_heavy_fence() is to be had. */
bool weir__os_has_heavy_fence(void);
/* Acts as a full fence on every thread of the process. A sandbox can refuse it at any time. */
bool weir__os_heavy_fence(void);

/* Monotonic nanoseconds. */
int64_t weir__os_now(void);
/* Sleeps for a moment, to let a preempted thread run. */
void weir__os_nap(void);

/* Keeps pthread_cancel() from acting inside a hook, which would strand the pool's bookkeeping. */
int weir__os_hold_cancel(void);
void weir__os_restore_cancel(int held);

/* Has the calling thread run `hook` when it exits. Every caller passes the same hook. */
bool weir__os_on_thread_exit(void (*hook)(void));
bool weir__os_on_fork(void (*before)(void), void (*in_parent)(void), void (*in_child)(void));

#endif

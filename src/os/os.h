/* What a port provides, along with native.h and descriptor.h. The ports are in posix/ and windows/.
 * Nothing here is a cancellation point, or changes errno. */
#ifndef WEIR_OS_H
#define WEIR_OS_H

#include "load.h"
#include <errno.h>
#include <limits.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* 1. Memory. */

size_t weir__os_page_size(void);
size_t weir__os_huge_page_size(void);

/* From the C library's heap, or NULL. `size` is a multiple of `alignment`. */
void *weir__os_alloc(size_t size, size_t alignment);
void weir__os_free(void *block);

/* Sizes are whole pages from here on. */

/* Usable pages that read as zero, or NULL. Neighbouring ones count as one mapping. */
void *weir__os_map(size_t size);
/* The next three take any part of what that or weir__os_remap() gave. If the system refuses, as it
 * may at its limit on mappings, they change nothing and return false or NULL. */
bool weir__os_unmap(void *start, size_t size);
/* Gives pages back. They stay usable, and read as zero. */
bool weir__os_clear(void *start, size_t size);
/* Makes them the start of a larger mapping, with no copy. Only Linux can. */
void *weir__os_remap(void *start, size_t size, size_t new_size);
/* Address space that cannot be touched yet, or NULL. With `apart`, it tries to leave room behind
 * it for weir__os_extend(). */
void *weir__os_reserve(size_t size, size_t alignment, bool apart);
/* About where the addresses that may be reserved end. */
uint64_t weir__os_top_address(void);

/* Whether there is so much address space that `apart` has any effect. */
static inline bool os_can_extend(void) {
    return weir__os_top_address() >> 35;
}

/* Reserves exactly there, if that is free. */
bool weir__os_extend(void *start, size_t size);
void weir__os_unreserve(void *start, size_t size);
/* Whether the system would commit this much more. Touches no page. */
bool weir__os_could_commit(size_t size);
/* Makes reserved or decommitted pages usable. They read as zero throughout. */
bool weir__os_commit(void *start, size_t size, bool huge, bool lock);
/* Gives committed pages back, locked or not. They stay usable, and afterwards may read as zero. */
bool weir__os_give_back(void *start, size_t size);
/* Gives their commit charge back too. They read as zero throughout, and cannot be written. Sets
 * `*locked` if they were locked, and so are to be again when they are committed. False if the
 * system cannot do that. */
bool weir__os_decommit(void *start, size_t size, bool *locked);

/* 2. The heavy fence. */

/* Whether weir__os_heavy_fence() is to be had. */
bool weir__os_has_heavy_fence(void);
/* Acts as a full fence on every thread of the process. A sandbox can refuse it at any time. */
bool weir__os_heavy_fence(void);
/* The same by slower means, for once that has been refused. These too can be. */
bool weir__os_slow_fence(void);

/* 3. Time. */

/* Monotonic nanoseconds. */
int64_t weir__os_now(void);
/* The same clock, but quicker to read, and up to 10 ms behind. */
int64_t weir__os_coarse_now(void);
/* For less than a second. */
void weir__os_sleep(long ns);

/* Lets another thread have this processor, if one is ready. */
void weir__os_yield(void);

enum { NAP_NS = 20000 };

/* Lets a preempted thread run, which a yield would not if that has a lower priority. */
static inline void weir__os_nap(void) {
    weir__os_sleep(NAP_NS);
}

/* 4. The user's threads. */

/* How many processors the process may run on. */
size_t weir__os_cpu_count(void);

/* Goes around the user's code. It keeps errno, and holds off pthread_cancel(), which would strand
 * the pool's bookkeeping. */
struct os_caller {
    int cancel_state, error;
};

struct os_caller weir__os_enter_hook(void);
void weir__os_leave_hook(struct os_caller caller);
/* Sets the errno of the thread that is running now, even in a fiber that has moved. */
void weir__os_set_errno(int error);

/* Fills in what it can of a head, for inline code to find weir_thread_: see <weir/thread_inline.h>.
 */
struct weir_head_;
void weir__os_locate_thread(struct weir_head_ *head, bool has_places);
/* Tells the calling thread from all others that are running, in every copy of the library. It stays
 * the same in the child of a fork, and reads no thread-local variable of ours. */
const void *weir__os_thread_self(void);
/* The number by which a debugger knows the calling thread. */
uint64_t weir__os_thread_number(void);
/* Words the call that has a return address, as FILE+OFFSET where the system can say. */
void weir__os_describe_call(const void *return_address, char *text, size_t size);

/* Has the calling thread run `hook` when it exits. Every caller passes the same hook. */
bool weir__os_on_thread_exit(void (*hook)(void));
bool weir__os_on_fork(void (*before)(void), void (*in_parent)(void), void (*in_child)(void));

/* 5. The library's own threads. None of these may be called with a lock: they may allocate, or wait
 * for the loader while that runs constructors. */

struct os_thread {
    void (*run)(struct os_thread *);
    uintptr_t handle; /* the port's */
};

/* Starts a thread that takes no signals, but for those of its own faults. Where an unloading could
 * not wait for it, it keeps the library loaded. 0 or an error number. */
int weir__os_start_thread(struct os_thread *thread);
/* Waits for it to exit, unless it is the caller, and at most until `deadline` by weir__os_now().
 * INT64_MAX is no deadline. Whenever it exits, it leaves nothing behind. */
void weir__os_join_thread(struct os_thread *thread, int64_t deadline);
/* Whether the caller is such a thread, even if `run` has returned and it is running destructors. */
bool weir__os_is_own_thread(void);
/* Tells AT_UNLOAD that the process is ending, and so that no code will be unmapped. It is asked
 * once, and may be false when in doubt or if no thread was ever started. */
bool weir__os_is_exiting(void);

/* 6. For the ports' own files. */

/* Evaluates a call to a POSIX libc, and puts errno back. */
#define KEEPING_ERRNO(call)                                                                        \
    __extension__({                                                                                \
        int saved_ = errno;                                                                        \
        __typeof__(call) result_ = (call);                                                         \
        errno = saved_;                                                                            \
        result_;                                                                                   \
    })

/* Where to reserve, in an address space that ends at `top`. */
void *weir__os_place_apart(uint64_t top, size_t alignment);
/* Asks for, or rules out, huge pages. Only a hint. */
void weir__os_advise_huge(void *start, size_t size, bool huge);

#endif

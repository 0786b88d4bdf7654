/* Small ids for threads. A thread owns nothing else: whatever is kept under its id passes to the
 * next thread with that id, so thread exit and pool destruction never meet.
 *
 * A function that reads these variables is never inlined, even by LTO: the compiler would keep
 * their address while a fiber moves to another thread. */
#ifndef WEIR_THREAD_H
#define WEIR_THREAD_H

#include "../base/base.h"
#include "../base/sync.h"
#include "../base/tuning.h"
#include "../os/load.h"
#include <weir/weir.h>

/* thread_key() plus the offset of the thread's front in a pool, or 0. See <weir/inline.h>. */
extern EXPORTED_TLS SYNC_TLS uintptr_t PER_THREAD(weir_thread_);

/* Only its address matters. It is as long as the range of weir_thread_, and as long again. */
extern char weir__key_space[2 * WEIR_FRONTS_SIZE_];

/* No other copy of the library in the process has a key near this one. */
static inline uintptr_t thread_key(void) {
    return (uintptr_t)weir__key_space;
}

/* Processors fetch lines in pairs, so ids share a pair only once each has been used. */
static inline size_t thread_front_offset(size_t id) {
    return (id - 1) % 32 * 2 * CACHE_LINE + (id - 1) / 32 * CACHE_LINE;
}

/* The calling thread's id, below WEIR_MAX_THREADS. 0 is none. */
size_t weir__thread_id(void);
/* The same, but gives it one if it can. Lock-free. */
size_t weir__thread_identify(void);
/* Tells the calling thread from all others that are running, even if it has no id. */
const void *weir__thread_self(void);
/* weir__os_thread_number(), remembered. */
uint64_t weir__thread_number(void);
/* Takes a given id if no thread has it, and with it all that its last thread left. */
bool weir__thread_take_id(size_t id);
void weir__thread_give_id(size_t id);
/* Frees the ids of the threads that a fork left behind. */
void weir__thread_forget_others(void);

#endif

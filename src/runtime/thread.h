/* Small ids for threads. A thread owns nothing else: whatever is kept under its id passes to the
 * next thread with that id, so thread exit and pool destruction never meet. */
#ifndef WEIR_THREAD_H
#define WEIR_THREAD_H

#include "../base/sync.h"
#include "../base/tuning.h"
#include "../os/os.h"

/* The thread's id times THREAD_STRIDE, the size of a cache, which saves a hit the multiplication.
 * Ids are below WEIR_MAX_THREADS, and 0 is none. */
enum { THREAD_STRIDE = 192 };
extern SYNC_TLS size_t PER_THREAD(weir__thread_offset)
OS_FAST_TLS
__attribute__((visibility("hidden")));

/* Gives the calling thread an id if it has none. False if the thread is exiting or
 * there is none to be had. Lock-free. */
bool weir__thread_identify(void);
/* Takes a given id if no thread has it, and with it all that its last thread left. */
bool weir__thread_take_id(size_t id);
void weir__thread_give_id(size_t id);
/* Frees the ids of the threads that a fork left behind. */
void weir__thread_forget_others(void);

#endif

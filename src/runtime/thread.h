/* Small ids for threads. A thread owns nothing else: whatever is kept under its id passes to the
 * next thread with that id, so thread exit and pool destruction never meet.
 *
 * The lowest ids also have a place: the same cache line in every pool, where inline code finds the
 * thread's cache with no lookup. See <weir/thread_inline.h>.
 *
 * A function that reads weir_thread_ is never inlined, even by LTO: the compiler would keep its
 * address while a fiber moves to another thread. */
#ifndef WEIR_THREAD_H
#define WEIR_THREAD_H

#include "../base/base.h"
#include "../base/sync.h"
#include "../base/tuning.h"
#include "../os/load.h"
#include <weir/weir.h>

extern EXPORTED_TLS SYNC_TLS struct weir_local_ PER_THREAD(weir_thread_);

/* A process may have several static copies of the library, and each names threads in its own way.
 * So a pool points to the runtime of the copy that made it, and every copy goes through that. */
struct runtime {
    /* The calling thread's id, below WEIR_MAX_THREADS. 0 is none. */
    size_t (*id)(void);
    /* The same, but gives it one if it can. Places begin at `start` in a pool. Lock-free. */
    size_t (*identify)(size_t start);
    /* Takes a given id if no thread has it, and with it all that its last thread left. */
    bool (*take_id)(size_t id);
    void (*give_id)(size_t id);
    /* Whether the calling thread has that id. It reads no thread-local variable. */
    bool (*has_id)(size_t id);
};

extern const struct runtime weir__runtime;

/* How a pool or a heap knows its threads. */
struct threads {
    const struct runtime *runtime;
    uintptr_t where; /* as in a head that has places */
};

struct threads weir__own_threads(void);

static inline size_t id_in(uint64_t keyed_id) {
    return (size_t)(keyed_id >> 32);
}

/* runtime->id(), without a call where that can be. Even the compiler's own way to a thread-local
 * variable is a call in a shared library. */
static ALWAYS_INLINE size_t thread_id(const struct threads *threads) {
#ifdef WEIR_READ_LOCAL_
    if (likely(threads->where != WEIR_NOWHERE_)) {
        uint64_t keyed_id;
        WEIR_READ_LOCAL_(WEIR_LOCAL_AT_(threads->where), 8 - 1, keyed_id);
        return id_in(keyed_id);
    }
    return threads->runtime->id();
#else
    return likely(threads->runtime == &weir__runtime) ? id_in(this_thread(weir_thread_).keyed_id)
                                                      : threads->runtime->id();
#endif
}

/* The distance from a pool to the thread's place in it, as inline code finds it. False if there is
 * none, or it cannot be found that way. */
static ALWAYS_INLINE bool thread_place(const struct threads *threads, const struct weir_head_ *head,
                                       size_t *place) {
    uint64_t word = 0;
#ifdef WEIR_READ_LOCAL_
    if (likely(threads->where != WEIR_NOWHERE_))
        WEIR_READ_LOCAL_(WEIR_LOCAL_AT_(threads->where), 0 - 1, word);
#else
    (void)threads;
#endif
    *place = (size_t)(word >> 32);
    return likely((uint32_t)word == head->key);
}

enum { MOST_PLACES = 1024 };

/* Ids from 1 to this have a place. It never changes, since inline code checks no bound. */
size_t weir__place_count(void);

/* Processors fetch lines in pairs, so places share a pair only once each pair has been used. */
static inline size_t place_offset(size_t id, size_t places) {
    size_t pairs = (places + 1) / 2;
    return (id - 1) % pairs * 2 * CACHE_LINE + (id - 1) / pairs * CACHE_LINE;
}

static inline size_t place_bytes(size_t places) {
    return round_up(places, 2) * CACHE_LINE;
}

/* The head of a pool or a heap. Without places, it sends all inline code to the library. */
struct weir_head_ weir__head(bool has_places);

/* In a library that was loaded late, a thread's first use of a thread-local variable may call
 * malloc, whose own fork handler may have locked it. So this makes that use, before a lock is taken
 * that a fork waits for; and the fork handlers use none at all. */
void weir__thread_arrive(void);
/* weir__os_thread_number(), remembered. */
uint64_t weir__thread_number(void);
/* Frees the ids of the threads that a fork left behind. */
void weir__thread_forget_others(void);

#endif

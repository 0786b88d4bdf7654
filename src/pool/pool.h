/* A plain pool: objects of one size, under an exact capacity.
 *
 * A free object lies in a cache, in the depot, or in the ledger. Hits and most misses reach the
 * first two with no lock. The lock guards the ledger, and whoever has it can drain the caches, so
 * that nothing free is out of its reach. docs/design.md has the words and the whole argument.
 *
 *   hit, miss  a call that needs only its own cache, and any other
 *   front      the part of a cache that a hit reads; a thread's lies in its `place` behind the pool
 *   gate       the bounds in a front that a hit checks; while it is shut, every call is a miss
 *   depot      the lock-free stacks behind the caches: shelves of batches, and one of loose objects
 *   ledger     the counts under the lock, and the free objects that only its holder can reach
 *   drain      shut every gate, and take what the caches and the shelves hold
 *   mode       one word that tells lock-free code what the holder of the lock knows
 *   gather     move free objects from the depot to the ledger
 *   unplaced   built as far as the counts go, but with no slot or memory yet
 *   call       a library call that may drop the lock midway; the ledger lists what it holds
 *   step       as much work as is done before the lock is dropped for others
 *   serve      answer the waiters that can be answered
 *   unfit      said of an object that must not be handed out again; the `screen` catches those
 *
 * Each file calls only those before it:
 *
 *   caches.c     who has which cache, and how large it is
 *   object.c     an object's marks, and the reports of misuse
 *   ledger.c     the counts that the capacity rests on, and the mode that sums them up
 *   drain.c      takes free objects out of every cache
 *   serve.c      ends a critical section, by giving waiters what has come free
 *   shrink.c     destructs objects, for a discard, a trim or a lower capacity
 *   grow.c       builds them
 *   acquire.c    every acquire that does not wait
 *   release.c    every way to give one back
 *   bulk.c       both, for many objects at once
 *   wait.c       the acquires that wait
 *   fork.c       what a fork does to a pool
 *   lifecycle.c  creation, the counters and destruction */
#ifndef WEIR_POOL_H
#define WEIR_POOL_H

#include "../cache/cache.h"
#include "../os/annotate.h"
#include "../os/os.h"
#include "../runtime/registry.h"
#include "../runtime/thread.h"
#include "../runtime/waiters.h"
#include "upkeep.h"
#include <limits.h>

/* Returned in place of 0 or an error by a part of a call that leaves the result to the next part.
 * It is far from both, since a hook's error may be -1 or the like. */
enum { UNDECIDED = INT_MIN };

/* Gives the calling thread, which has that id and the pool's lock, a front outside the pool; or
 * NULL. The pool's own inline calls then miss, and the lender makes the hits. */
typedef struct weir_front_ *front_lender(weir_pool *pool, size_t thread);

/* Threads' caches, by id. A longer one replaces it, and it is kept for those that still read it. */
struct thread_table {
    struct thread_table *older;
    size_t length;
    weir_cache *caches[];
};

/* The pool's caches. They change under its lock; pool/caches.c does that. */
struct caches {
    _Atomic(struct thread_table *) by_thread; /* or NULL */
    struct table open;                        /* of pointers to them */
    _Atomic uint32_t count;                   /* how many of those may be read */
    _Atomic uint32_t size;                    /* how many objects each may hold */
    _Atomic uint32_t array_size; /* how many of those a thread's can have any use for */
    uint32_t places;             /* how many lie behind the pool */
    uint32_t ever_opened;
    front_lender *lend_front; /* or NULL */
    weir_cache *closed;       /* kept, since weir_in_use() may still be reading one */
};

/* How far a drain has got. drain.c changes it, under the pool's lock. */
struct drain {
    unsigned phase;       /* MODE_OPEN, MODE_DRAINING or MODE_DRAINED */
    uint32_t caches_left; /* to take */
    /* The drain can see every hit that has succeeded, since its heavy fence worked or was not
     * needed. Without this it must not touch a cache whose owner may be in a hit. */
    bool hits_seen;
    /* It had to leave such a cache to its owner. The phase then stays MODE_DRAINING, so that nobody
     * fails without the lock, and the next shortage starts the drain again. */
    bool skipped;
    /* No shortage called for it, so the caches open as soon as nobody is gathering. Otherwise they
     * stay shut until the pool has been calm for a while. It is false while they are open. */
    bool reopen;
    bool stays_shut; /* the upkeep wants every thread to take the object that was last released */
    bool for_fork;   /* so it must close no cache, since that calls the allocator */
};

struct weir_pool {
    /* Seldom or never written. Inline code reads the first two, and the places behind this struct.
     */
    struct weir_head_ head;
    struct weir_directory_ directory;
    struct threads threads;
    struct settings settings;
    struct upkeep *upkeep; /* NULL in a plain pool */
    struct slots slots;
    struct caches caches;
    /* Set by a budget, under its own lock, for as long as every release must tell it. It may stay
     * set after the need has passed; that only costs time. */
    _Atomic uint32_t kept_drained;

    struct depot depot;

    /* Written without the lock, on slow paths. */
    _Alignas(CACHE_LINE) _Atomic uint32_t calm_since; /* stack_changes() at the last shortage */
    _Alignas(8) _Atomic uint64_t misuses;
    /* Refused acquires, and objects taken from the depot or the ledger less those put back. Each
     * cache counts both for its owner, and these count the rest. The objects in use are the sum of
     * every `drawn`, less those that lie in caches. */
    _Alignas(8) _Atomic uint64_t exhausted;
    _Atomic size_t drawn;
    _Alignas(8) _Atomic uint64_t stamps; /* the next for a handle */
    _Atomic uint32_t serial; /* of the last object that was built, if the upkeep counts */
    struct streaks streaks;  /* only under a budget */

    /* Guarded by the arbiter's lock, which is the pool's lock. */
    _Alignas(CACHE_LINE) struct arbiter arbiter;
    struct queue waiters;
    struct queue idlers; /* in weir_wait_idle() */
    struct ledger ledger;
    struct drain drain;
    bool is_part;   /* of a buffer pool or a heap; it never changes */
    bool shut_down; /* for good; the caches are shut from the same critical section on */
    /* The heavy fence is not wanted, or was refused at the last drain. A cache hears of a change in
     * its next miss, so its own state says which fence its hits have. */
    bool no_heavy_fence;
    weir_stats counts; /* those that nothing else holds */
    struct memory memory;
    size_t bytes; /* of this struct, with all that lies behind it */
    struct member member;
};

/* The calling thread's cache, or NULL. Lock-free. Its caller is NOINLINE, and runs none of the
 * user's code first: see runtime/thread.h. */
static ALWAYS_INLINE weir_cache *find_thread_cache(const weir_pool *pool) {
    size_t id = thread_id(&pool->threads);
    /* Acquire: pairs with the release in provide_thread_entry(), which filled the table in. */
    const struct thread_table *table = load_acquire(&pool->caches.by_thread);
    return likely(table) && likely(id < table->length) ? table->caches[id] : NULL;
}

/* The calling thread's front, or NULL. A thread that has a place gets that, even with no cache
 * behind it: to go by the cache takes three more loads, each of which waits for the last. */
static ALWAYS_INLINE struct weir_front_ *own_front(const weir_pool *pool) {
    size_t place;
    if (thread_place(&pool->threads, &pool->head, &place)) {
        struct weir_front_ *front = (struct weir_front_ *)((uintptr_t)pool + place);
        if (!front)
            WEIR_UNREACHABLE_();
        return front;
    }
    weir_cache *cache = find_thread_cache(pool);
    struct weir_front_ *front = likely(cache) ? cache_front(cache) : NULL;
    if (cache && !front)
        WEIR_UNREACHABLE_();
    return front;
}

/* An empty pool that is not listed yet, or NULL if out of memory. It gets a copy of `upkeep`,
 * unless that is NULL. */
weir_pool *weir__pool_create(struct settings *settings, const struct upkeep *upkeep,
                             size_t upkeep_size);
/* An empty, plain pool that is part of a buffer pool or a heap, and so is not listed by itself.
 * With a lender it has no places. NULL if out of memory. */
weir_pool *weir__create_part(const weir_config *config, front_lender *lend_front);

/* For such a pool: finishes a hit as weir_finish_acquire_() does, but goes no further than the
 * depot. `front` is NULL if no pop was tried. */
void *weir__pool_finish_take(weir_pool *pool, struct weir_front_ *front, void *object);

/* A pool's `notify` in the registry. */
void weir__pool_event(struct member *member, enum process_event event);

static inline void pool_lock(weir_pool *pool) {
    weir__lock_take(&pool->arbiter.lock);
}

static inline bool pool_is_kept_drained(const weir_pool *pool) {
    return load_relaxed(&pool->kept_drained);
}

/* Whether the mode says that some objects are retired or surplus. No cache has hits meanwhile. */
static inline bool pool_has_unfit(const weir_pool *pool) {
    /* Relaxed: a call that comes after a retirement sees both this and the retired bits. One that
     * overlaps it may take an old object in any case. */
    return load_relaxed(&pool->depot.mode) & (MODE_RETIRING | MODE_SURPLUS);
}

static inline bool call_is_this_threads(const struct call *call) {
    return load_relaxed(&call->thread) == weir__os_thread_self();
}

/* The slot of one of the pool's own objects. */
static inline struct slot slot_of(const weir_pool *pool, void *object) {
    struct slot slot = {0, object};
    slots_find(&pool->slots, object, &slot);
    return slot;
}

/* Tells TSan that the pool's creation came first. It cannot see the atomic through which a part of
 * a budget was found, and would take the pool's allocation and its lock for a race. */
static inline void weir__pool_meet(const weir_pool *pool) {
    if (!likely(!pool->settings.watched))
        weir__annotate_happens_after(&pool->head);
}

/* Counts objects that leave the depot, or with -n enter it. `cache` is the caller's, or NULL. */
static inline void pool_draw(weir_pool *pool, weir_cache *cache, size_t n) {
    if (cache) {
        cache_draw(cache, n);
    } else {
        add_relaxed(&pool->drawn, n);
        depot_gauge(&pool->depot, n);
    }
}

#endif

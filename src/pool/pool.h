/* Everything that a pool is. docs/design.md has the words, and how the parts work together. */
#ifndef WEIR_POOL_H
#define WEIR_POOL_H

#include "../cache/cache.h"
#include "../runtime/registry.h"
#include "../runtime/thread.h"
#include "../runtime/waiters.h"
#include "ledger.h"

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

/* How far a drain has got. pool/drain.c changes it, under the pool's lock. */
struct drain {
    unsigned phase;       /* MODE_OPEN, MODE_DRAINING or MODE_DRAINED */
    uint32_t caches_left; /* to take */
    bool hits_seen;       /* its heavy fence worked, or was not needed */
    bool skipped;         /* it had to leave a cache to its owner */
    bool reopen;          /* no shortage called for it, so caches open once nobody is gathering */
    bool for_fork;        /* so it must not call free(), whose own handler may have locked it */
};

/* pool/construct.c changes this, under the pool's lock. */
struct pace {
    int64_t pause;        /* between attempts, since one failed; 0 once one has succeeded */
    int64_t next_attempt; /* if there is a pause */
    size_t goal;          /* `start_construct` is called until so many are built; then 0 */
    size_t idle_lacking;  /* and until so many more are, which `min_idle` lacked at the last look */
    struct construction *spare;
};

/* When each part of maintenance is next due: see pool/maintain.c. */
struct schedule {
    int64_t ageing, leaks, unplaced_until;
    size_t built; /* when this interval began */
    size_t idle;  /* how many of those are yet to be trimmed */
};

struct weir_pool {
    /* Seldom or never written. Inline code reads the head, and the places behind this struct. */
    struct weir_head_ head;
    struct threads threads;
    struct settings settings;
    struct slots slots;
    struct caches caches;
    _Atomic uint32_t kept_drained; /* by a budget: see pool/budgeted.h */

    struct depot depot;

    /* Written without the lock, on slow paths. */
    _Alignas(CACHE_LINE) _Atomic uint32_t calm_since; /* stack_changes() at the last shortage */
    _Alignas(8) _Atomic uint64_t misuses;
    /* As a cache's, for all that no cache's owner does. The objects in use are the sum of every
     * `drawn`, less those that lie in caches. */
    _Alignas(8) _Atomic uint64_t exhausted;
    _Atomic size_t drawn;
    _Alignas(8) _Atomic uint64_t stamps; /* the next for a handle */
    _Atomic uint32_t serial; /* of the last object that was built, if they have records */

    /* Guarded by the monitor's lock, which is the pool's lock. */
    _Alignas(CACHE_LINE) struct monitor monitor;
    struct queue waiters;
    struct queue kept;   /* answered with EAGAIN, and room is kept for them */
    struct queue idlers; /* in weir_wait_idle() */
    struct ledger ledger;
    struct pace pace;
    struct schedule schedule;
    struct drain drain;
    bool shut_down;
    bool no_heavy_fence; /* it is not wanted, or was refused when last tried */
    weir_stats counts;   /* those that nothing else holds */
    struct member member;
};

/* The calling thread's cache, or NULL. Lock-free. Its caller is NOINLINE, and runs none of the
 * user's code first: see runtime/thread.h. */
static ALWAYS_INLINE weir_cache *find_thread_cache(const weir_pool *pool) {
    size_t id = thread_id(&pool->threads);
    /* Acquire: pairs with the release in provide_entry(), which filled the table in. */
    const struct thread_table *table = load_acquire(&pool->caches.by_thread);
    return likely(table) && likely(id < table->length) ? table->caches[id] : NULL;
}

/* Its front, or NULL. */
static ALWAYS_INLINE struct weir_front_ *own_front(const weir_pool *pool) {
    weir_cache *cache = find_thread_cache(pool);
    struct weir_front_ *front = likely(cache) ? cache_front(cache) : NULL;
    if (cache && !front)
        WEIR_UNREACHABLE_();
    return front;
}

/* weir_create(), for a part of a buffer pool or a heap, which is not listed by itself. */
weir_pool *weir__create_part(const weir_config *config);

/* Answers the waiters that can be answered, and brings the mode up to date: see pool/serve.c. */
serve_function weir__serve;
/* The part of that which answers nobody and runs nothing, for a pool in which nobody waits. */
void weir__settle(weir_pool *pool);
/* The monitor's `screen`: see pool/wait.c. */
bool weir__screen_answer(struct monitor *monitor, struct waiter *waiter);

static inline void pool_lock(weir_pool *pool) {
    weir__lock_take(&pool->monitor.lock);
}

/* It may run callbacks, and so any of the user's code. */
static inline void unlock_and_serve(weir_pool *pool) {
    weir__unlock_and_serve(&pool->monitor, weir__serve);
}

/* Drops the lock for a moment, as above, if a call has done a step's worth of work. True if so. */
static inline bool end_step(weir_pool *pool, struct call *call) {
    if (call->work < WEIR_STEP)
        return false;
    call->work = 0;
    weir__let_others_in(&pool->monitor, weir__serve);
    return true;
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

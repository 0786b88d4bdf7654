/* The layer that looks after objects that are costly to build, such as connections.
 *
 * A plain pool counts objects and hands them out. This adds what only such objects need, through
 * the seam of pool/upkeep.h. A pool whose config asks for none of it has no upkeep.
 *
 *   order.c      keeps free objects in order of age, in the pools that need that
 *   group.c      one limit over many pools
 *   construct.c  when a constructor runs: for whom, how many at once, and after a failure
 *   screen.c     what is noted as an object is acquired and released, and whether it is still fit
 *   meter.c      the times and counts that the metrics show
 *   reset.c      resets that end after their release has returned
 *   leaks.c      reports of objects that are held for long
 *   age.c        what falls due as time passes
 *   config.c     the fields of weir_config that ask for all this, and weir_create() */
#ifndef WEIR_UPKEEP_H
#define WEIR_UPKEEP_H

#include "age.h"
#include "group.h"
#include "meter.h"

#define BEING_RESET INT64_MIN

/* What is known of one object. Its holder writes it, and maintenance glances at it. It has a cache
 * line to itself, as its neighbour's may be hot. */
struct record {
    /* Above 0 only if it is free. Otherwise 0, BEING_RESET, or the meter's stamp, negated. */
    _Alignas(CACHE_LINE) _Atomic int64_t free_since;
    _Atomic int64_t expires;
    _Atomic int64_t held_since; /* 0 unless it is in use, and the next two say by whom */
    _Atomic uint64_t thread;
    _Atomic(const void *) site;
    struct construction *construction; /* that weir_constructed() is to end; under the lock */
    uint32_t serial;                   /* it was the pool's so-manyth object */
    uint32_t uses;             /* it sticks at its highest bit, so it is 0 only for a new object */
    _Atomic uint32_t reported; /* the low half of a `held_since` that was reported as a leak */
};

/* In an `ordered` pool, this lies behind each record. */
struct rank {
    _Alignas(CACHE_LINE) uint64_t number; /* lower is older; its holder zeroes it as it is used */
    uint32_t newer;
    int64_t checked_at; /* when it was last validated for `keepalive_ns` */
};

/* It lies behind its pool. All that changes is guarded by the pool's lock. */
struct upkeep {
    struct upkeep_ops ops;
    /* Each object's times are recorded. Otherwise no hook tells objects apart, so they age as a
     * whole, and a hit reads no clock. */
    bool timed;
    bool metered; /* acquires are counted, and uses timed */
    bool coarse;  /* the coarse clock is good enough for those times */

    /* Waiters that were answered with EAGAIN. Room for one object is promised to each, until it
     * asks again or leaves. */
    struct queue promised;
    int64_t pause;             /* between attempts, since one failed; 0 once one has succeeded */
    int64_t next_attempt;      /* only if there is a pause */
    struct waiter *timekeeper; /* NULL, or a blocked thread that wakes for each `next_attempt` */
    size_t goal;               /* `start_construct` is called until so many are built; then 0 */
    size_t idle_lacking; /* and until so many more are, which `min_idle` lacked at the last look */
    struct construction *spare; /* records of attempts, kept for reuse */
    size_t unbegun;             /* attempts whose `start_construct` is yet to be called */
    size_t aside; /* attempts that no waiter is to count on, since that hook may hang */

    uint64_t numbered; /* the last object's rank, unless a group counts for it */
    uint32_t finger;   /* one of the ordered objects, if there are any */
    struct seat seat;

    struct schedule schedule;
    struct meter meter;
};

static inline struct upkeep *upkeep_of(const weir_pool *pool) {
    return container_of(pool->upkeep, struct upkeep, ops);
}

/* Only in a pool whose settings have a `record_size`. */
static inline struct record *record_of(const weir_pool *pool, uint32_t index) {
    return table_at(&pool->slots.records, index);
}

static inline struct rank *rank_of(const weir_pool *pool, uint32_t index) {
    return (struct rank *)(record_of(pool, index) + 1);
}

/* The room that waiters are coming for, or that calls are making in other pools. */
static inline size_t promised_room(const weir_pool *pool) {
    return upkeep_of(pool)->promised.count + pool->ledger.held[EXPECTING];
}

/* Has a blocked thread serve the queue at a time. */
static inline void wake_waiter_at(weir_pool *pool, struct waiter *waiter, int64_t at) {
    if (waiter->wake_at != at && pool->monitor.serving != waiter)
        sync_signal(waiter->sleeper);
    waiter->wake_at = at;
}

/* order.c, for an `ordered` pool. All need the lock. */

/* The first two give an index, or NO_INDEX. */
uint32_t weir__idle_oldest(const weir_pool *pool);
uint32_t weir__idle_newer(const weir_pool *pool, uint32_t index);
/* The oldest whose rank is above a number, or NO_INDEX. It is quick for about the same number
 * again. */
uint32_t weir__idle_after(weir_pool *pool, uint64_t number);
/* The caller then holds the object. weir__keep_if_fit() returns it to its place. */
struct slot weir__idle_remove(weir_pool *pool, uint32_t index);
/* The `take` of pool/upkeep.h. */
struct slot weir__idle_take(weir_pool *pool, bool oldest);
/* Puts in order the objects that have come free. */
void weir__idle_file(weir_pool *pool);

/* construct.c. The first four need the lock. */

/* Whether `max_constructing` and the back-off allow one more now, and a group has room that nobody
 * has a claim to. The pool's own room is another matter. */
bool weir__may_construct(const weir_pool *pool);
/* When the back-off next allows one, or INT64_MAX if that is not what stands in the way. */
int64_t weir__next_attempt(const weir_pool *pool);
/* Constructs one free object, for which there is room. Drops the lock meanwhile. */
int weir__construct_ahead(weir_pool *pool, struct call *call);
/* Gives up the constructions that have yet to end, and frees what is kept for the next ones. */
void weir__constructions_give_up(weir_pool *pool);
/* The `screen` of a group's member. */
bool weir__screen_for_member(struct monitor *monitor, struct waiter *waiter);
void weir__waiter_moved(struct monitor *monitor, struct waiter *waiter, bool joined);
void weir__construct_ops(struct upkeep_ops *ops);

/* screen.c. */

/* The clock by which objects age. It is never 0. */
int64_t weir__ageing_now(const weir_pool *pool);
/* Runs `validate`. The caller holds the object, and has no lock. */
bool weir__fails_validation(weir_pool *pool, void *object);
void weir__screen_ops(struct upkeep_ops *ops);

/* leaks.c. Reports each use once, if it has lasted `leak_after_ns`. Returns when the next will
 * have. Lock-free. */
int64_t weir__report_new_leaks(weir_pool *pool, int64_t now);

/* reset.c. The `withhold` of the seam. */
void weir__start_reset(weir_pool *pool, struct slot slot);

#endif

/* The layer that looks after objects that are costly to build, such as connections.
 *
 * A plain pool counts objects and hands them out. This adds what only such objects need, through
 * the seams of pool/upkeep.h. A pool whose config asks for none of it has no upkeep. It has a
 * screen even so, since the user may retire the objects of any pool.
 *
 * Each file calls only those before it:
 *
 *   order.c      keeps free objects in order of age, in the pools that need that
 *   meter.c      the times and counts that the metrics show
 *   group.c      one limit over many pools: the sums, evictions, and whose turn it is
 *   members.c    a group's creation, capacity and end, and how pools join and leave it
 *   retire.c     destructs objects that are unfit
 *   record.c     what is noted of each object, and whether by that it is still fit
 *   reset.c      resets that end after their release has returned
 *   leaks.c      reports of objects that are held for long
 *   screen.c     keeps unfit objects from the user, and from the caches
 *   pace.c       how soon a constructor may run: how many at once, and after a failure
 *   construct.c  runs it
 *   supply.c     an acquire that needs a new object
 *   promise.c    a waiter that does
 *   age.c        what falls due as time passes
 *   ops.c        the table through which the pool calls all this
 *   config.c     the fields of weir_config that ask for it, and weir_create() */
#ifndef WEIR_UPKEEP_H
#define WEIR_UPKEEP_H

#include "age.h"
#include "group.h"
#include "meter.h"
#include "retire.h"

/* What a call can hold, besides those of pool/ledger.h. */
enum {
    ARRIVING = UPKEEP_HOLDING, /* 1: as well as BUILDING, until weir_constructed() */
    MAINTAINING,               /* which part of maintenance it is at: see age.c */
    EXPECTING, /* 1: room that it is making, by evicting an object of another member */
    YIELDING,  /* 1: as well as DESTRUCTING, if the room is for another member */
    KEEPING,   /* so many objects that other members must leave to it */
};

_Static_assert((int)KEEPING + 1 == (int)HOLDINGS, "the ledger must count them all");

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
    return pool->upkeep;
}

/* Only in a pool whose settings have a `record_size`. */
static inline struct record *record_of(const weir_pool *pool, uint32_t index) {
    return table_at(&pool->slots.records, index);
}

static inline struct rank *rank_of(const weir_pool *pool, uint32_t index) {
    return (struct rank *)(record_of(pool, index) + 1);
}

/* For an object whose release has begun, in a pool that has `max_lifetime_ns`. */
static inline bool expired_in_use(const struct record *record) {
    return load_relaxed(&record->free_since) >= load_relaxed(&record->expires);
}

static inline struct seat *seat_of(const weir_pool *pool) {
    return &upkeep_of(pool)->seat;
}

static inline bool in_group(const weir_pool *pool) {
    return seat_of(pool)->group;
}

/* The caller for which a waiter was queued. */
static inline struct caller caller_of(const struct waiter *waiter) {
    return (struct caller){.site = waiter->site, .started = true, .since = waiter->serial};
}

/* The room that waiters are coming for, or that calls are making in other pools. */
static inline size_t promised_room(const weir_pool *pool) {
    return upkeep_of(pool)->promised.count + pool->ledger.held[EXPECTING];
}

/* Has a blocked thread serve the queue at a time. */
static inline void wake_waiter_at(weir_pool *pool, struct waiter *waiter, int64_t at) {
    if (waiter->wake_at != at && pool->arbiter.serving != waiter)
        sync_signal(waiter->sleeper);
    waiter->wake_at = at;
}

/* order.c, for an `ordered` pool. All need the lock. */

/* The first two give an index, or NO_INDEX. */
uint32_t weir__ordered_oldest(const weir_pool *pool);
uint32_t weir__ordered_newer(const weir_pool *pool, uint32_t index);
/* The oldest whose rank is above a number, or NO_INDEX. It is quick for about the same number
 * again. */
uint32_t weir__ordered_after(weir_pool *pool, uint64_t number);
/* The caller then holds the object. weir__keep_if_fit() returns it to its place. */
struct slot weir__ordered_remove(weir_pool *pool, uint32_t index);
/* The `take` of pool/upkeep.h. */
struct slot weir__ordered_take(weir_pool *pool, bool oldest);
/* Puts in order the objects that have come free. */
void weir__ordered_file(weir_pool *pool);

/* record.c. The first two need the lock. The callers of the rest hold the object, and have none. */

void weir__note_built(weir_pool *pool, struct slot slot);
void weir__note_destructing(weir_pool *pool, struct slot slot);
void weir__note_acquired(weir_pool *pool, struct slot slot, const struct caller *caller);
void weir__note_released(weir_pool *pool, struct slot slot);
/* Whether it is too old, or fails validation, in a pool that asks for either. */
enum verdict weir__judge_by_record(weir_pool *pool, struct slot slot, const struct caller *caller);
bool weir__fails_validation(weir_pool *pool, void *object);
/* The clock by which objects age. It is never 0. */
int64_t weir__ageing_now(const weir_pool *pool);

/* reset.c. Runs `start_reset` on an object that has been released. */
void weir__start_reset(weir_pool *pool, struct slot slot);

/* leaks.c. Reports each use once, if it has lasted `leak_after_ns`. Returns when the next will
 * have. Lock-free. */
int64_t weir__report_new_leaks(weir_pool *pool, int64_t now);

/* screen.c. The `screen` of a pool's arbiter, which sees an answer before the callback does. */
bool weir__screen_answer(struct arbiter *arbiter, struct waiter *waiter);

/* supply.c and promise.c: see pool/upkeep.h. */
int weir__supply(weir_pool *pool, struct request *request);
int weir__supply_promised(weir_pool *pool, struct waiter *waiter, struct caller *caller,
                          void **out);
int weir__supply_ahead(weir_pool *pool, struct call *call, size_t total);
bool weir__offer_room(weir_pool *pool);
size_t weir__count_promised(const weir_pool *pool, bool only_callbacks);
void weir__served(weir_pool *pool, bool starved);
/* The `screen` of a group's member, and the `moved` of every pool that has an upkeep. */
bool weir__screen_for_member(struct arbiter *arbiter, struct waiter *waiter);
void weir__waiter_moved(struct arbiter *arbiter, struct waiter *waiter, bool joined);

#endif

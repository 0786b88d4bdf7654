/* A group: one exact limit over many pools.
 *
 * The locking. All members use the group's lock as their own, so whoever has one member's lock has
 * them all, and every count here is exact. There is no second lock to order. No hook runs under it.
 * A call that will touch another member after dropping the lock takes a reference to that one
 * first, and a member's destruction waits until there is none.
 *
 * The limit. Free objects are only a cache, which any member may turn into room. What is scarce is
 * a permit, which is an object that is not free, or room that is promised. Whenever the lock is
 * free,
 *
 *     permits   <=  capacity    so a member takes even its own free object only if one is spare
 *     existing  <=  capacity    counting those that are being constructed or destructed
 *
 * unless the capacity was lowered. So whoever has a permit, and finds that too many exist, also
 * finds a free object to evict: to destruct, on its own thread, and construct in its room. A permit
 * is all that one member ever gives to another's waiter, so a release never runs `destruct` for a
 * thread that could do so itself.
 *
 * The turns. A member is hungry if only the group keeps it from serving a waiter. Each critical
 * section ends by giving the spare permits to the hungry, longest waiting first. */
#ifndef WEIR_UPKEEP_GROUP_H
#define WEIR_UPKEEP_GROUP_H

#include "../pool/acquire.h"
#include "ranking.h"
#include <weir/group.h>

/* What a group adds up over its members. */
enum tallied {
    SUM_PERMITS,
    SUM_SPOKEN_FOR, /* objects that exist, and room that is promised; an eviction counts once */
    SUM_BUILT,
    SUM_BUILDING,
    SUM_FREE,
    SUM_CLOSING, /* in `destruct` */
    SUM_EVICTED, /* those of them whose room is for another member */
    SUM_WAITERS,
    SUMS,
};

/* A member's part. It lies in the pool's upkeep. */
struct seat {
    weir_group *group; /* NULL unless the pool has joined one */
    weir_pool *pool;
    struct seat *next, *previous;
    size_t tally[SUMS];     /* as of the end of its last critical section */
    struct ranked idle;     /* by the number of its oldest free object, if that may be evicted */
    struct ranked hungry;   /* by the time from which it may evict */
    size_t hungry_permits;  /* its permits, if it is hungry */
    bool tells_room;        /* its callbacks expect EAGAIN, since the user gave it `construct` */
    bool patient;           /* that time allows for a release of its own */
    bool fresh;             /* an object has been constructed in this critical section */
    bool leaving;           /* it is being destroyed, and sees to its own objects */
    int64_t short_since;    /* it has not had an object to spare since it was hungry then; or 0 */
    int64_t last_turn;      /* when it was last given one */
    int64_t hurried_until;  /* the end of the latest wait that is too short for patience */
    int64_t next_look;      /* maintenance is to come by then, and so is a timer for callbacks */
    int64_t look_due;       /* when it was last told to come, timer or not; or 0 */
    int64_t punctual_since; /* it has not been late since */
    size_t references;      /* calls on other members that are yet to touch it */
};

struct weir_group {
    struct lock lock;
    size_t capacity; /* 0: no limit */
    size_t sums[SUMS];
    struct ranking idle, hungry;
    size_t hungry_permits; /* the sum over the members */
    size_t ranking_length; /* of each one's array; they are one allocation */

    struct {
        struct seat *first, *last;
    } seats;

    size_t members;
    uint64_t numbered; /* see order.c */
    bool dealing;      /* turns are being given, so the serves that they make give none */
    struct seat *turn; /* may promise one permit to a waiter */
    size_t stepping;   /* calls that will deal until none is left, so that others need not */
    bool destroyed;    /* by its user; the last member frees it */
    uint64_t moved, peak_built;
    struct memory memory;
    struct member member;
    size_t bytes;
    char name[];
};

/* For weir_create(), with no lock. False if out of memory. */
bool weir__group_join(weir_pool *pool);
/* For weir_destroy(), with no lock. The first waits until no other call will touch the member. */
void weir__group_withdraw(weir_pool *pool);
void weir__group_leave(weir_pool *pool);
/* With no lock, once maintenance has stopped: no callback may go on waiting for it. */
void weir__groups_lose_timer(void);

/* These three are for members.c, and need the lock. */

/* Gives the spare permits to the hungry. True if it has left some to a call that deals in steps. */
bool weir__group_deal(weir_group *group);
/* Destructs a free object if more exist than the capacity allows, and drops the lock meanwhile.
 * False if it did not. */
bool weir__group_shed_one(weir_group *group);
/* In the child of a fork. */
void weir__group_forget_threads(weir_group *group);

/* The rest are for members only, and need the lock. */

/* How many permits are spare. */
size_t weir__group_spare(const weir_pool *pool);
/* Whether one more object may exist without an eviction. `promised` says that the caller has a
 * permit; if not, it must leave alone the room of those that have. */
bool weir__group_has_room(const weir_pool *pool, bool promised);
/* Whether more objects are staying than the capacity allows. */
bool weir__group_is_crowded(const weir_pool *pool);
/* Whether a caller should wait for a release rather than evict at once. */
bool weir__group_should_wait(weir_pool *pool, const struct caller *caller);
/* Destructs the object that has been idle longest, for a call that holds EXPECTING. Drops the lock
 * meanwhile. False if there is none. */
bool weir__group_evict(weir_pool *pool);
/* True, once, if it is the member's turn to promise a permit to a waiter. */
bool weir__group_take_turn(weir_pool *pool);
/* These come before and after a member serves its waiters. `hungry` is false if a permit would be
 * of no use to them. */
void weir__group_serving(weir_pool *pool);
void weir__group_served(weir_pool *pool, bool hungry);
/* These two are for any pool that has an upkeep. The first is told when maintenance means to come
 * again, and returns when it must. */
int64_t weir__group_maintained(weir_pool *pool, int64_t now, int64_t next);
void weir__group_unreference(weir_pool *pool);

#endif

/* The ledger: every count that the capacity rests on. All of it needs the pool's lock.
 *
 * Whenever that lock is free:
 *
 *     built + BUILDING      =  unplaced + slots that hold an object
 *     promised              =  built + BUILDING - SHEDDING + what the upkeep has promised waiters
 *     promised + room       =  capacity + surplus
 *     TAKING              <=  gathered
 *
 * Names in capitals are sums over the calls in progress. There is a surplus only after the capacity
 * was lowered, and then no room; untaken objects make it up first, and then those that are
 * released. weir__ledger_check() asserts all this in test builds.
 *
 * An object is unplaced if it counts as built but has no slot yet. It is gathered if a call has
 * moved it from a cache or the depot into one of the lists here. Both are free, but only the
 * holder of the lock can reach them. Any call may take those that are not being taken or surplus,
 * so a long call makes no other fail. */
#ifndef WEIR_LEDGER_H
#define WEIR_LEDGER_H

#include "../base/tuning.h"
#include "../store/slots.h"

/* What a call can hold while it drops the lock. */
enum {
    BUILDING,    /* 1: room, and a slot that is being filled */
    DESTRUCTING, /* 1: a built object, in whose slot `destruct` is running */
    SHEDDING,    /* 1: the same, but a lowered capacity already leaves it out */
    TAKING,      /* so many of the gathered objects, which it is going to acquire */
    TRIMMING,    /* so many free objects that it means to destruct, unless others take them first */
    WANTING,     /* so many, which a bulk acquire is collecting; no trim may start on them */
    RESERVING,   /* likewise, for weir_reserve() */
    GATHERING,   /* 1: gathered objects stay gathered, and caches stay shut */
    LOWERING,    /* 1: it has lowered the capacity, and is getting rid of the surplus */
    RELEASING_ALL,  /* 1: waiters are not served yet */
    UPKEEP_HOLDING, /* the first of those that mean nothing to the pool itself */
    HOLDINGS = UPKEEP_HOLDING + 5,
};

/* A call in progress, on its caller's stack. The child of a fork undoes those of other threads. */
struct call {
    size_t holds[HOLDINGS];
    struct slot slot;             /* that a hook is running in */
    size_t old_capacity;          /* if it is LOWERING */
    size_t built;                 /* objects that it has built, if it is RESERVING */
    size_t last_pop;              /* how many its last pop of the loose stack won */
    size_t work;                  /* in objects, since it last dropped the lock */
    _Atomic(const void *) thread; /* NULL if any thread may end it */
    /* Or NULL. In the child of a fork, it returns what the call has that `holds` does not list. */
    void (*undo)(weir_pool *, struct call *);
    struct call *next, *previous;
};

struct ledger {
    size_t capacity;      /* 0: no limit */
    _Atomic size_t built; /* atomic only for weir_in_use() */
    size_t unplaced;      /* built, but given no slot or memory yet, so that growing is quick */
    /* The gathered objects. A trim gathers into `cold`, moves those that it spares to `hot`, and
     * takes from `cold`, which stays gathered while any call is TRIMMING. Others take `hot` first.
     */
    struct slot_list hot, cold;
    /* Where the upkeep of an `ordered` pool moves them, in place of the depot. */
    struct slot_list ordered;

    struct {
        struct call *first, *last;
    } calls;

    size_t held[HOLDINGS]; /* the sums over `calls` */
};

/* Sets how much of one kind a call holds. */
void weir__call_hold(weir_pool *pool, struct call *call, int kind, size_t n);
/* Lists a call that holds nothing yet; and unlists one, which then holds nothing. */
void weir__call_list(weir_pool *pool, struct call *call);
void weir__call_forget(weir_pool *pool, struct call *call);

static inline size_t ledger_built(const struct ledger *ledger) {
    return load_relaxed(&ledger->built);
}

/* The capacity; or, with none, the most objects that the pool could have. */
size_t weir__ledger_limit(const weir_pool *pool);
/* How many more objects may exist; and how many of those an acquire may build. */
size_t weir__ledger_room(const weir_pool *pool);
size_t weir__ledger_room_to_grow(const weir_pool *pool);
/* How many objects are yet to be destructed, to get down to a limit. */
size_t weir__ledger_surplus_over(const weir_pool *pool, size_t limit);
size_t weir__ledger_surplus(const weir_pool *pool);
/* Whether there is a surplus that no call in progress is going to get rid of. */
bool weir__ledger_sheds_on_release(const weir_pool *pool);
/* Unplaced and gathered objects that are not being taken; those of them that are not surplus
 * either; and those of these that have a slot. */
size_t weir__ledger_untaken(const weir_pool *pool);
size_t weir__ledger_available(const weir_pool *pool);
size_t weir__ledger_ready(const weir_pool *pool);

void weir__ledger_set_capacity(weir_pool *pool, size_t capacity);
/* Builds `n` unplaced objects, or destructs them, which takes nothing but counting. */
void weir__ledger_add_unplaced(weir_pool *pool, size_t n);
void weir__ledger_remove_unplaced(weir_pool *pool, size_t n);
/* Gives a slot to an unplaced object, which the caller then holds. Out of memory, it returns false
 * and removes all unplaced objects, since none of them can be had. */
bool weir__ledger_place(weir_pool *pool, struct slot *slot);
/* Takes room and a slot for a call that is to fill that with no lock, or returns false for want of
 * memory. */
bool weir__ledger_begin_building(weir_pool *pool, struct call *call);
void weir__ledger_end_building(weir_pool *pool, struct call *call, bool succeeded);
/* Forgets an object that has been destructed. */
void weir__ledger_remove(weir_pool *pool, struct slot slot);
/* Takes one of the gathered objects, of which there are some. */
struct slot weir__ledger_take(weir_pool *pool, bool cold_first);
/* Moves the hot list to the front of the cold one. */
void weir__ledger_make_all_cold(weir_pool *pool);
/* Puts gathered objects that no call has a use for on the loose stack, which is not marked. */
void weir__ledger_return_gathered(weir_pool *pool);

/* Brings the mode word up to date. Every critical section that changes anything ends with this. */
void weir__ledger_publish(weir_pool *pool);
void weir__ledger_check(const weir_pool *pool);

#endif

/* The depot holds the free objects that are in no cache: whole batches on shelves, and single
 * objects on the loose stack. All of it is lock-free, except where the pool's lock is named.
 *
 * Each cache has a shelf and looks there first, so objects tend to stay on the core that last wrote
 * them. A batch is stored as an array of pointers, so moving one touches none of its objects. A
 * pool that limits its batches keeps the rest in trays, which lie on the shelves too. */
#ifndef WEIR_DEPOT_H
#define WEIR_DEPOT_H

#include "../base/stack.h"
#include "trays.h"

/* The mode: one word that says what a thread may conclude without the pool's lock. pool/ledger.c
 * writes it before the lock is dropped, so only a thread that lacks the lock can see it stale. */
enum {
    /* The phase. It leaves MODE_OPEN before any gate is shut, so a miss that reads MODE_OPEN while
     * its cache is BUSY may open its gate: the drain waits for it, and shuts that afterwards. */
    MODE_OPEN = 0,
    MODE_DRAINING = 1, /* no cache may be used, but some and the shelves may still hold objects */
    MODE_DRAINED =
        2, /* they are all empty, so the loose stack and the ledger have all that is free */
    MODE_PHASE = 3, /* the mask for those three */
    /* The pool cannot grow, and has no free object under its lock. If it is drained too, an acquire
     * that finds the loose stack empty can fail without locking. So this must be cleared before any
     * call moves objects from that stack to the ledger. Left clear, it only costs time. */
    MODE_FULL = 4,
    MODE_SHUT_DOWN = 8, /* never cleared */
    /* Somebody is queued. A release that finds the stack marked needs no such bit; it is for one
     * that lands on an object that was left there for a waiter. */
    MODE_WAITERS = 16,
    /* Each gate that opens from now on has a real fence. Whichever a miss sees, a drain is safe,
     * since it goes by each cache's state. */
    MODE_NO_HEAVY_FENCE = 32,
    /* Some objects must not be used again; or more exist than the capacity allows. Both keep gates
     * shut, so that the library judges every object. A drain follows the setting of either, and a
     * release looks at them again after its push, so no object slips past. */
    MODE_RETIRING = 64,
    MODE_SURPLUS = 128,
    MODE_EPOCH = 256, /* every change adds this, so that an equal mode means no change between */
};

struct shelf {
    struct stack full, empty; /* of batches */
    struct stack trays;
    char apart[2 * CACHE_LINE - 3 * sizeof(struct stack)];
};

struct depot {
    /* Marked while releases must go to waiters. What it then refuses goes to `for_waiters`. */
    _Alignas(CACHE_LINE) struct stack loose;
    struct stack for_waiters;
    /* Free objects with this index or more lie at the bottom of the loose stack, lowest on top, as
     * weir_release_all() left them. If it is too high, that call only takes longer. */
    _Atomic uint32_t sorted_from;
    /* Only if it is `gauged`: objects in use or in caches, and the most since that was reset. */
    _Atomic size_t out, peak_out;

    _Alignas(CACHE_LINE) _Atomic uint64_t mode;
    const struct slots *slots;
    bool gauged;
    uint32_t batch;       /* it changes only while the mode is MODE_DRAINED */
    uint32_t shelf_count; /* a power of two */
    _Atomic uint32_t batches_used, batches_provided;
    struct shelf *shelves; /* once a batch is provided */
    struct table batches;
    struct trays trays;
};

/* Which shelves one cache looks at first. They are taken modulo the count. */
struct shelf_choice {
    uint32_t own, supplier;
};

/* Counts objects that leave the depot, or with -n enter it. The peak is only an estimate. */
static inline void depot_gauge(struct depot *depot, size_t n) {
    if (!likely(!depot->gauged)) {
        size_t out = add_relaxed(&depot->out, n) + n;
        if (out <= WEIR_MAX_OBJECTS && out > load_relaxed(&depot->peak_out))
            store_relaxed(&depot->peak_out, out);
    }
}

static inline void depot_forget_order(struct depot *depot) {
    store_relaxed(&depot->sorted_from, NO_INDEX);
}

/* As stack_pop(). Of sorted objects, the last that it takes is the highest. */
static ALWAYS_INLINE struct slot_list depot_pop_loose(struct depot *depot, size_t most) {
    struct slot_list list = stack_pop(&depot->loose, &depot->slots->links, most);
    uint32_t from = list.count ? load_relaxed(&depot->sorted_from) : NO_INDEX;
    while (from <= list.last && !cas_relaxed(&depot->sorted_from, &from, list.last + 1))
        continue;
    return list;
}

/* Ageing by intervals, as in libumem: objects that stayed in a gauged depot for a whole interval
 * were not needed. Its owner's lock guards it. */
struct demand {
    size_t built;    /* when this interval began */
    size_t unneeded; /* in the last one, and yet to be trimmed */
};

/* What lies in a cache counts as needed, so the caller has just emptied them all. */
static inline void demand_begin(struct demand *demand, struct depot *depot, size_t built) {
    demand->built = built;
    store_relaxed(&depot->peak_out, load_relaxed(&depot->out));
}

/* Objects that have gone since the interval began need not be trimmed again. */
static inline void demand_end(struct demand *demand, const struct depot *depot, size_t built) {
    demand->unneeded = excess(min_size(demand->built, built), load_relaxed(&depot->peak_out));
}

void weir__depot_init(struct depot *depot, const struct slots *slots);
void weir__depot_destroy(struct depot *depot);
/* Makes room to shelve so many objects, with the pool's lock. False if out of memory. */
bool weir__depot_provide(struct depot *depot, size_t objects);
/* Changes the size of a batch, with the pool's lock and in MODE_DRAINED. The depot then has no room
 * on its shelves until the next weir__depot_provide(). */
void weir__depot_set_batch(struct depot *depot, size_t batch);

/* Both move one batch. False if there is no room for it, or none to be had. */
bool weir__depot_shelve(struct depot *depot, const struct shelf_choice *choice,
                        void *const *objects);
bool weir__depot_unshelve(struct depot *depot, struct shelf_choice *choice, void **objects,
                          bool search);
/* For objects that make no batch, or find no room for one: they go to trays, or else loose. */
void weir__depot_put_singly(struct depot *depot, const struct shelf_choice *choice,
                            void *const *objects, size_t n);
/* As weir__trays_get(): from the cache's own shelf, or with `search` from any other. */
size_t weir__depot_get_sorted(struct depot *depot, const struct shelf_choice *choice,
                              void **objects, size_t most, bool search);
/* Appends one batch, or some trays, from any shelf to a list. False if there is none. */
bool weir__depot_unshelve_to_list(struct depot *depot, struct slot_list *list);

/* Links an array of objects, its last first. */
struct slot_list weir__depot_list_of(const struct depot *depot, void *const *objects, size_t n);
/* True if the caller must now take the pool's lock, to serve waiters. */
bool weir__depot_put_loose(struct depot *depot, struct slot_list list);
/* Takes up to `most`, and none only if the loose stack was empty. Its top comes last. */
size_t weir__depot_get_loose(struct depot *depot, void **objects, size_t most);

/* The same with its top first, which is the order in which a pool hands out new objects. */
static inline size_t depot_get_loose_in_order(struct depot *depot, void **objects, size_t most) {
    size_t count = weir__depot_get_loose(depot, objects, most);
    for (size_t i = 0; i < count / 2; i++) {
        void *object = objects[i];
        objects[i] = objects[count - 1 - i];
        objects[count - 1 - i] = object;
    }
    return count;
}

#endif

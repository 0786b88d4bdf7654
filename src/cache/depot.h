/* The depot holds the free objects that are in no cache: whole batches on shelves, and single
 * objects on the loose stack. All of it is lock-free, except where the pool's lock is named.
 *
 * Each cache has a shelf and looks there first, so objects tend to stay on the core that last wrote
 * them. A batch is stored as an array of pointers, so moving one touches none of its objects. */
#ifndef WEIR_DEPOT_H
#define WEIR_DEPOT_H

#include "../base/stack.h"
#include "../store/slots.h"

/* The mode word: what a thread may conclude without the lock. pool/ledger.c writes it. */
enum {
    MODE_OPEN = 0,     /* caches may be used */
    MODE_DRAINING = 1, /* they may not, but some of them and the shelves may still hold objects */
    MODE_DRAINED = 2,  /* they and the shelves are empty */
    MODE_PHASE = 3,    /* the mask for those three */
    MODE_FULL = 4,     /* the lock would get an acquire nothing more */
    MODE_SHUT_DOWN = 8,
    MODE_WAITERS = 16,
    MODE_NO_HEAVY_FENCE = 32, /* each hit pays for a real fence */
    MODE_RETIRING = 64, /* there are no hits at all while some objects must not be used again, */
    MODE_SURPLUS = 128, /* or more exist than the capacity allows */
    MODE_EPOCH = 256,   /* every change adds this */
};

struct shelf {
    struct stack full, empty; /* of batches */
    char apart[2 * CACHE_LINE - 2 * sizeof(struct stack)];
};

struct depot {
    /* Marked while releases must go to waiters. What it then refuses goes to `for_waiters`. */
    _Alignas(CACHE_LINE) struct stack loose;
    struct stack for_waiters;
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

void weir__depot_init(struct depot *depot, const struct slots *slots);
void weir__depot_destroy(struct depot *depot);
/* Makes room to shelve so many objects, with the pool's lock. False if out of memory. */
bool weir__depot_provide(struct depot *depot, size_t objects);
/* Changes the size of a batch, with the pool's lock and in MODE_DRAINED. If memory is short, the
 * depot does without shelves until the pool next grows. */
void weir__depot_set_batch(struct depot *depot, size_t batch, size_t objects);

/* Both move one batch. False if there is no room for it, or none to be had. */
bool weir__depot_shelve(struct depot *depot, const struct shelf_choice *choice,
                        void *const *objects);
bool weir__depot_unshelve(struct depot *depot, struct shelf_choice *choice, void **objects,
                          bool search);
/* Appends one batch from any shelf to a chain. False if there is none. */
bool weir__depot_unshelve_to_chain(struct depot *depot, struct chain *chain);

/* Links an array of objects, its last first. */
struct chain weir__depot_chain_of(const struct depot *depot, void *const *objects, size_t n);
/* True if the caller must now take the pool's lock, to serve waiters. */
bool weir__depot_put_loose(struct depot *depot, struct chain chain);
/* Takes up to `most`, and none only if the loose stack was empty. Its top comes last. */
size_t weir__depot_get_loose(struct depot *depot, void **objects, size_t most);

#endif

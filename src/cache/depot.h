/* The depot holds the free objects that are in no cache: whole batches on shelves, and single
 * objects on the loose stack. All of it is lock-free, except where the pool's lock is named.
 *
 * Each cache has a shelf and looks there first, so objects tend to stay on the core that last wrote
 * them. A batch lies in a crate, an array of pointers, so moving one touches none of its objects.
 */
#ifndef WEIR_DEPOT_H
#define WEIR_DEPOT_H

#include "../base/stack.h"
#include "../store/slots.h"

struct shelf {
    struct stack full, empty; /* of crates */
    struct shelf *next;       /* never changes */
    struct shelf *supplier;   /* the last other shelf that had a batch; only for its owner */
};

struct depot {
    /* Marked while releases must go to waiters. What it refuses goes to `strays`, which the end of
     * every critical section empties. */
    _Alignas(CACHE_LINE) struct stack loose;
    struct stack strays;

    _Alignas(CACHE_LINE) const struct slots *slots;
    uint32_t batch;
    _Atomic uint32_t crates_used, crates_provided;
    _Atomic(struct shelf *) shelves;
    struct table crates;
};

static inline struct shelf *depot_shelves(const struct depot *depot) {
    /* Acquire: pairs with the release in weir__depot_add_shelf(), after its cache was set up. */
    return load_acquire(&depot->shelves);
}

void weir__depot_init(struct depot *depot, const struct slots *slots, uint32_t batch);
void weir__depot_destroy(struct depot *depot);
/* These two need the pool's lock. */
void weir__depot_add_shelf(struct depot *depot, struct shelf *shelf);
bool weir__depot_provide(struct depot *depot, size_t objects);

/* Stores one batch. */
void weir__depot_put_batch(struct depot *depot, struct shelf *own, void *const *objects);
/* Fetches a batch, or up to `most_loose` loose objects. Returns how many; the last is to go first.
 */
uint32_t weir__depot_get_batch(struct depot *depot, struct shelf *own, void **objects,
                               uint32_t most_loose);
/* Moves batches to the loose stack until `wanted` objects have gone. Returns how many did. */
size_t weir__depot_unshelve(struct depot *depot, size_t wanted);

/* False if they went to `strays`: the pool's lock must then be taken, to pass them on. */
bool weir__depot_put_chain(struct depot *depot, struct chain chain);
bool weir__depot_put_loose(struct depot *depot, void *const *objects, size_t n);
/* As stack_pop(): `*count` is how many were stored, or else how many there were. */
bool weir__depot_get_loose(struct depot *depot, void **objects, size_t least, size_t most,
                           size_t *count);

#endif

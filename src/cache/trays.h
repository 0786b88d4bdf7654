/* Trays sort free objects by address, for a pool that has more of them than its shelves hold.
 *
 * A stack hands objects out in the order in which they came back. A program that builds a large
 * structure and frees it, again and again, would so get it ever more scattered, and mixed with
 * other threads' objects. A tray is a word with a bit for each of some neighbouring slots, so
 * neighbours leave together and in order, however they came.
 *
 * A tray that has any bit set is on one stack, or about to be pushed by the thread that set its
 * first bit or that has popped it. That thread's cache is BUSY, or it has the lock that a drain
 * needs. So no drain ends while an object lies in a tray that is on no stack. All is lock-free. */
#ifndef WEIR_TRAYS_H
#define WEIR_TRAYS_H

#include "../base/tuning.h"
#include "../store/slots.h"

struct trays {
    _Atomic uint32_t count; /* once it is not 0, every slot has a tray */
    struct table *table;    /* NULL until then, since most pools never have trays */
};

static inline bool trays_exist(const struct trays *trays) {
    /* Acquire: pairs with the release in weir__trays_provide(). We use its table next. */
    return load_acquire(&trays->count);
}

void weir__trays_free(struct trays *trays, const struct slots *slots);
/* Sees to a tray for every slot, and for the next one. Needs the pool's lock. False if out of
 * memory. */
bool weir__trays_provide(struct trays *trays, const struct slots *slots);
size_t weir__trays_bytes(const struct trays *trays);

/* Sorts objects into their trays, and pushes those that were empty. */
void weir__trays_put(struct trays *trays, const struct slots *slots, struct stack *onto,
                     void *const *objects, size_t n);
/* Takes up to `most` objects, and none only if the stack was empty. The one to use first is last.
 */
size_t weir__trays_get(struct trays *trays, const struct slots *slots, struct stack *from,
                       void **objects, size_t most);

#endif

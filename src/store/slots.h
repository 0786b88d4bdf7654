/* Slots: the places where objects lie, numbered from 0 across the pool's extents.
 *
 * A slot is vacant or holds an object. In a checked pool it has a generation, which is odd while
 * the object is in use and never goes back. The inline functions are lock-free; the rest need the
 * pool's lock. */
#ifndef WEIR_SLOTS_H
#define WEIR_SLOTS_H

#include "../base/stack.h"
#include "../base/table.h"
#include "config.h"
#include "extent.h"
#include <weir/cache.h>

/* Set in the link of a vacant slot, and of one whose object is in `construct` or `destruct`. */
#define LINK_VACANT (UINT32_C(1) << INDEX_BITS)
#define LINK_IN_HOOK (UINT32_C(2) << INDEX_BITS)

struct slots {
    const struct settings *settings;
    _Atomic(struct extent *) newest;
    struct table links;
    /* In a pool with trailers, this only keeps a vacant slot's, whose page may be given back. */
    struct table generations;

    uint32_t used;   /* slots from here on have never held an object */
    uint32_t vacant; /* the first in a list of the vacant slots below `used` */
    bool vacated;    /* since pages were last given back */
};

struct slot {
    uint32_t index;
    void *object;
};

static inline struct extent *slots_newest(const struct slots *slots) {
    /* Acquire: pairs with the release in add_extent(), which filled the extent in. */
    return load_acquire(&slots->newest);
}

static inline uint32_t extent_used(const struct extent *extent) {
    /* Acquire: pairs with the release in weir__slots_occupy(), which prepared the slot. */
    return load_acquire(&extent->used);
}

/* The extent that has, or would have, a slot. NULL only if there are none. */
static inline struct extent *slots_extent(const struct slots *slots, uint32_t index) {
    struct extent *extent = slots_newest(slots);
    while (extent && index < extent->first)
        extent = extent->older;
    return extent;
}

/* A slot that has been used, by its index. */
static inline struct slot slots_at(const struct slots *slots, uint32_t index) {
    struct extent *extent = slots_newest(slots);
    while (index < extent->first)
        extent = extent->older;
    size_t offset = (index - extent->first) * slots->settings->layout.stride;
    return (struct slot){index, extent->base + offset};
}

/* Whether a slot has ever been used. */
static inline bool slots_has(const struct slots *slots, uint32_t index) {
    struct extent *extent = slots_extent(slots, index);
    return extent && index - extent->first < extent_used(extent);
}

/* Finds the slot that starts at a pointer, and returns its extent. NULL if no used slot does. */
static inline struct extent *slots_find(const struct slots *slots, const void *pointer,
                                        struct slot *slot) {
    const struct layout *layout = &slots->settings->layout;
    for (struct extent *extent = slots_newest(slots); extent; extent = extent->older) {
        uintptr_t offset = (uintptr_t)pointer - (uintptr_t)extent->base;
        uintptr_t position = weir_divide_(offset, layout->inverse, layout->shift);
        if (position < extent_used(extent)) {
            *slot = (struct slot){extent->first + (uint32_t)position, (void *)pointer};
            return extent;
        }
    }
    return NULL;
}

/* Only in a checked pool. Whoever holds the object writes it, so relaxed accesses will do. */
static inline _Atomic uint32_t *slots_generation(const struct slots *slots, struct slot slot) {
    size_t trailer = slots->settings->layout.trailer;
    return trailer ? as_atomic(weir_trailer_(slot.object, trailer))
                   : table_at(&slots->generations, slot.index);
}

static inline bool slots_is_vacant(const struct slots *slots, uint32_t index) {
    return load_relaxed(link_at(&slots->links, index)) & LINK_VACANT;
}

/* For the slot's holder. After a fork, the hook may never return. */
static inline void slots_set_in_hook(const struct slots *slots, uint32_t index, bool in_hook) {
    link_set(&slots->links, index, NO_INDEX | (in_hook ? LINK_IN_HOOK : 0));
}

static inline bool slots_is_built(const struct slots *slots, uint32_t index) {
    return !(load_relaxed(link_at(&slots->links, index)) & (LINK_VACANT | LINK_IN_HOOK));
}

void weir__slots_init(struct slots *slots, const struct settings *settings);
void weir__slots_destroy(struct slots *slots);

/* Commits memory, so that `total` slots can be occupied at once. False if out of memory. */
bool weir__slots_provide(struct slots *slots, size_t total);
/* Takes one of the slots provided: a vacant one if there is any. Unless it is `wanted` for use, a
 * fresh one is left untouched. */
struct slot weir__slots_occupy(struct slots *slots, bool wanted);
/* The caller holds the slot, and its generation is even. */
void weir__slots_vacate(struct slots *slots, struct slot slot);
/* Gives back every page that holds only vacant slots. */
void weir__slots_give_back(struct slots *slots);

size_t weir__slots_bytes(const struct slots *slots);
/* Lifts the memory checker's guard from every slot. */
void weir__slots_reveal(const struct slots *slots);

#endif

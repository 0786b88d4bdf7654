/* Slots: the places where objects lie, numbered from 0 across the pool's extents.
 *
 * A slot is vacant or holds an object. The lowest vacant one is filled first, which keeps objects
 * close together after a trim. But a pool that may take no more pages fills the lowest *warm* one,
 * whose pages it has already.
 *
 * In a buffer pool each slot also has a *payload*: bytes that lie apart from its object, in a
 * second plane. Their pages come and go with the slot, just as the object's do.
 *
 * The inline functions are lock-free; the rest need the pool's lock. */
#ifndef WEIR_SLOTS_H
#define WEIR_SLOTS_H

#include "../base/stack.h"
#include "../base/table.h"
#include "extent.h"

enum { GROUP_SLOTS = 32 };

/* A bit for each of some neighbouring slots. */
struct group {
    _Atomic uint32_t vacant;
    _Atomic uint32_t retired; /* its object is never to be handed out again */
    /* One entry of a binary heap, of all groups that have any vacant. The first has some. */
    uint32_t ranked : INDEX_BITS;
    uint32_t is_ranked : 1; /* this group is in that heap */
    uint32_t has_links : 1; /* a page of links starts with its slots', and is resident */
};

enum { OBJECTS, PAYLOADS };

struct slots;

/* Whether another thread may be about to read the mark of a vacant slot in that range, which must
 * then stay mapped. The caller has the pool's lock, and no window reaches the range any more. */
typedef bool may_be_read_function(const struct slots *, const char *start, size_t size);

struct slots {
    const struct settings *settings;
    struct memory *memory;
    struct plane planes[2];
    size_t slot_bytes; /* the strides of the planes together */
    struct table links, groups;
    struct table marks;   /* only with MARKS_IN_TABLE */
    struct table records; /* only if the settings have a `record_size` */
    struct table live;    /* only with WEIR_TRACK_LIVE: a word of bits for each 64 slots */
    /* In a compact pool, no slot below this lies on a page that was given back. It is lowered
     * before pages go, and raised as slots are filled. */
    _Atomic uint32_t first_blank;
    /* Not 0 once a handle has been asked for, and from then on no page is made read-only. */
    _Atomic uint32_t keeps_writable;
    may_be_read_function *may_be_read; /* NULL unless the objects' plane `unmaps` */

    uint32_t plane_count;   /* 2 if there are payloads, and otherwise 1 */
    uint32_t used;          /* slots from here on have never held an object */
    uint32_t vacant;        /* how many below that hold none now */
    uint32_t retired;       /* how many have that bit set */
    uint32_t ranked_groups; /* how many entries that heap has */
    uint32_t first_warm;    /* no vacant slot below this is warm */
    uint32_t links_per_page;
    size_t link_bytes;   /* of the pages that groups have noted */
    struct chunk *dirty; /* chunks that may have pages to give back */
};

struct slot {
    uint32_t index;
    void *object;
};

static inline struct extent *slots_newest(const struct slots *slots) {
    return plane_newest(&slots->planes[OBJECTS]);
}

static inline struct extent *slots_extent(const struct slots *slots, uint32_t index) {
    return plane_extent(&slots->planes[OBJECTS], index);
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

static inline _Atomic uint64_t *mark_in_slot(const void *object, size_t offset) {
    return (_Atomic uint64_t *)((uintptr_t)object + offset);
}

/* Only where there are marks. They order nothing, so relaxed accesses do. */
static inline _Atomic uint64_t *slots_mark(const struct slots *slots, struct slot slot) {
    const struct layout *layout = &slots->settings->layout;
    return likely(layout->marks == MARKS_IN_SLOT) ? mark_in_slot(slot.object, layout->mark_at)
                                                  : table_at(&slots->marks, slot.index);
}

/* From now on, a mark that is seen to be in use lies on a page that stays writable. */
static inline void slots_keep_writable(struct slots *slots) {
    /* Acquire, both: they pair with the release in may_decommit(). If that came first, we see that
     * the objects on its pages are free. */
    if (!likely(load_acquire(&slots->keeps_writable)))
        add_acquire(&slots->keeps_writable, 1);
}

static inline struct group *slots_group(const struct slots *slots, uint32_t index) {
    return table_at(&slots->groups, index / GROUP_SLOTS);
}

static inline bool slots_is_vacant(const struct slots *slots, uint32_t index) {
    /* Acquire: pairs with the release in fill_vacancy(). The caller may read the mark next. */
    return load_acquire(&slots_group(slots, index)->vacant) >> index % GROUP_SLOTS & 1;
}

/* The next slot that holds an object, or else the start of the next group. Slots that were never
 * used count as holding one. */
static inline uint32_t slots_after(const struct slots *slots, uint32_t index) {
    uint32_t place = index % GROUP_SLOTS;
    uint32_t occupied = ~load_relaxed(&slots_group(slots, index)->vacant) >> place >> 1;
    return index + (occupied ? 1 + lowest_bit(occupied) : GROUP_SLOTS - place);
}

static inline bool slots_is_retired(const struct slots *slots, uint32_t index) {
    return load_relaxed(&slots_group(slots, index)->retired) >> index % GROUP_SLOTS & 1;
}

static inline _Atomic uint64_t *slots_live_word(const struct slots *slots, uint32_t index) {
    return table_at(&slots->live, index / 64);
}

void weir__slots_init(struct slots *slots, const struct settings *settings, struct memory *memory);
/* Gives each slot a payload, which is laid out as an object of a pool with that config would be.
 * It comes before the first slot is filled. False if no pool could have such objects. */
bool weir__slots_add_payloads(struct slots *slots, const weir_config *like);
/* That of a slot that has been used. Lock-free. */
void *weir__slots_payload(const struct slots *slots, uint32_t index);
void weir__slots_destroy(struct slots *slots);
/* For the child of a fork, which inherits no locks on memory. */
void weir__slots_forget_locks(struct slots *slots);

/* False if the system would never give memory for `n` more objects, so that it is no use to start.
 */
bool weir__slots_could_hold(const struct slots *slots, size_t n);
/* Takes a slot for a free object: a vacant one if there is any. False if out of memory. As a guide
 * to the size of an extent, `expected` slots are to be taken soon, and `limit` in all. */
bool weir__slots_occupy(struct slots *slots, size_t expected, size_t limit, struct slot *slot);
/* The caller holds the slot, which is marked free. */
void weir__slots_vacate(struct slots *slots, struct slot slot);
/* Retires every object of the group that starts at an index. */
void weir__slots_retire_group(struct slots *slots, uint32_t first);
/* Comes before pages are given back. True if it has lowered `first_blank`. */
bool weir__slots_expect_blank(struct slots *slots);
/* Gives back those pages of the first dirty chunk that hold only vacant slots. Returns as
 * weir__chunk_give_back(). */
size_t weir__slots_give_back(struct slots *slots);

/* At least as many as there are chunks. */
size_t weir__slots_chunks(const struct slots *slots);
size_t weir__slots_bytes(const struct slots *slots);
size_t weir__slots_link_bytes(const struct slots *slots);
/* Lifts the memory checker's guard from every slot. */
void weir__slots_reveal(const struct slots *slots);

#endif

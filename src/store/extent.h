/* The address space of a pool's slots, and the account of its pages.
 *
 *   plane   an array with an element for each slot; it is spread over one or more extents
 *   extent  one stretch of address space, which grows in place where it can
 *   chunk   2 MiB of an extent, or one huge page
 *
 * A page that has held a slot stays readable until the pool is destroyed, so that handles and walks
 * need no lock. But a plane that `unmaps` has neither, and makes holes of its vacant chunks.
 *
 * The inline functions that find an extent are lock-free. The rest need the pool's lock. */
#ifndef WEIR_EXTENT_H
#define WEIR_EXTENT_H

#include "../base/sync.h"
#include "../base/table.h"
#include "../runtime/bookkeeping.h"
#include "config.h"

enum extent_kind {
    EXTENT_BORROWED,  /* the caller's own memory, of which no account is kept */
    EXTENT_ALLOCATED, /* from the caller's allocator; likewise */
    EXTENT_SMALL,     /* committed whole, so that it can share a mapping with its neighbours */
    EXTENT_APART,     /* far from others, so that it can grow; committed as it is used */
};

enum { CHUNK_PAGES = 512 };

/* A piece of an extent, which is committed as a growing prefix and decommitted whole. */
struct chunk {
    struct extent *extent;
    size_t start;
    size_t committed;   /* bytes; always 0 unless it is in an EXTENT_APART */
    size_t hole;        /* how many bytes are unmapped, from its second page on */
    uint32_t warm_from; /* as the slots' `first_warm`, for those that start in it */
    struct chunk *next_dirty;
    bool dirty;  /* a slot in it was left vacant since its pages were last looked at */
    bool locked; /* it was, before it was decommitted */
    /* Pages that have held an object since they were given back. */
    uint64_t backed[CHUNK_PAGES / 64];
};

struct extent {
    /* These may be read with no lock. */
    struct extent *older;
    char *base;
    uint32_t first;        /* the index of its first slot */
    _Atomic uint32_t used; /* how many slots have ever held an object */

    const struct plane *plane;
    enum extent_kind kind;
    bool may_have_holes; /* it never changes */
    bool has_locked;     /* some chunk may be `locked` */
    size_t size;
    unsigned page_bits, chunk_bits;
    size_t bytes_backed;
    struct table chunks;
};

struct plane {
    _Atomic(struct extent *) newest;
    const struct settings *settings;
    struct memory *memory;
    struct mapping_counts *counts; /* those of the copy of the library that made it */
    size_t stride, alignment;
    bool huge;
    bool unmaps;   /* its owner sets this, if no vacant slot is read unannounced */
    bool is_apart; /* it has been granted an EXTENT_APART early, and is in `counts` */
};

static inline struct extent *plane_newest(const struct plane *plane) {
    /* Acquire: pairs with the release in weir__plane_extend(), which filled the extent in. */
    return load_acquire(&plane->newest);
}

#define for_each_extent(extent, plane)                                                             \
    for (struct extent * (extent) = plane_newest(plane); (extent); (extent) = (extent)->older)

/* The extent that has, or would have, a slot. NULL only if there are none. */
static inline struct extent *plane_extent(const struct plane *plane, uint32_t index) {
    struct extent *extent = plane_newest(plane);
    while (extent && index < extent->first)
        extent = extent->older;
    return extent;
}

/* From the extent's base to a slot. */
static inline size_t extent_offset(const struct extent *extent, uint32_t index) {
    return (index - extent->first) * extent->plane->stride;
}

static inline uint32_t extent_used(const struct extent *extent) {
    /* Acquire: pairs with the release in fill_slot(), which prepared the slot. */
    return load_acquire(&extent->used);
}

/* Whether its pages are ours: zeroed at first, and fit to be given back. */
static inline bool extent_is_mapped(const struct extent *extent) {
    return extent->kind == EXTENT_SMALL || extent->kind == EXTENT_APART;
}

static inline struct chunk *extent_chunk(const struct extent *extent, size_t offset) {
    return table_at(&extent->chunks, (uint32_t)(offset >> extent->chunk_bits));
}

/* Its elements are laid out as the objects of a pool with the settings `like` would be. */
void weir__plane_init(struct plane *plane, const struct settings *settings, struct memory *memory,
                      const struct settings *like);
void weir__plane_destroy(struct plane *plane);
/* For the child of a fork, which inherits no locks on memory. */
void weir__plane_forget_locks(struct plane *plane);
/* Makes sure that the newest extent has address space for one more slot. False if out of memory.
 * The counts are as for weir__slots_occupy(). */
bool weir__plane_extend(struct plane *plane, size_t expected, size_t limit);

/* Commits and counts the pages that a slot touches. False if out of memory, perhaps after some. */
bool weir__extent_back(struct extent *extent, uint32_t index);
/* Whether all of them are counted already. */
bool weir__extent_is_backed(const struct extent *extent, uint32_t index);
/* Adds the chunks that a slot touches to a list. It may have got only some of its pages. */
void weir__extent_mark_dirty(struct extent *extent, uint32_t index, struct chunk **dirty);
/* Gives back each page of a chunk for which `is_vacant` holds. They may then read as zero. With
 * `decommit`, the chunk is all vacant and has pages `committed`, and their commit charge goes too.
 * Returns how many system calls and pages that came to. */
size_t weir__chunk_give_back(struct chunk *chunk, bool decommit,
                             bool (*is_vacant)(const void *context, const struct extent *,
                                               size_t start, size_t end),
                             const void *context);

#endif

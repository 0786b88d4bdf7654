/* One stretch of address space for slots, and the account of its pages.
 *
 * It grows in place where it can. A page that has held a slot stays readable until the pool is
 * destroyed, so that handles and walks need no lock; but a pool that `unmaps` has neither, and
 * makes holes of its vacant chunks. Everything here needs the pool's lock, but for the first four
 * fields.
 */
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
    size_t start, committed;
    size_t hole;        /* how many bytes are unmapped, from its second page on */
    uint32_t warm_from; /* as the slots' `first_warm`, for those that start in it */
    struct chunk *next_dirty;
    bool dirty;  /* a slot in it was vacated since its pages were last looked at */
    bool locked; /* it was, before it was decommitted */
    /* Pages that have held an object since they were given back. */
    uint64_t backed[CHUNK_PAGES / 64];
};

struct extent {
    struct extent *older;
    char *base;
    uint32_t first;        /* the index of its first slot */
    _Atomic uint32_t used; /* how many slots have ever held an object */

    enum extent_kind kind;
    bool huge;
    bool has_locked; /* some chunk may be `locked` */
    size_t size;
    unsigned page_bits, chunk_bits;
    size_t bytes_backed;
    struct table chunks;
    _Atomic size_t *holes; /* counts those of all extents; NULL if this one may have none */
};

static inline uint32_t extent_used(const struct extent *extent) {
    /* Acquire: pairs with the release in weir__slots_occupy(), which prepared the slot. */
    return load_acquire(&extent->used);
}

/* Whether its pages are ours: zeroed at first, and fit to be given back. */
static inline bool extent_is_mapped(const struct extent *extent) {
    return extent->kind == EXTENT_SMALL || extent->kind == EXTENT_APART;
}

static inline struct chunk *extent_chunk(const struct extent *extent, size_t offset) {
    return table_at(&extent->chunks, (uint32_t)(offset >> extent->chunk_bits));
}

/* The extent that follows `older`, which is full or NULL. NULL if out of memory. */
struct extent *weir__extent_create(const struct settings *settings, struct memory *memory,
                                   struct extent *older, enum extent_kind kind, size_t size);
void weir__extent_destroy(const struct settings *settings, struct extent *extent);
/* For the child of a fork, which inherits no locks on memory. */
void weir__extent_forget_locks(struct extent *extent);
/* Grows it in place, to at least `size`. False if something else lies there. */
bool weir__extent_grow(struct extent *extent, size_t size);

/* These take offsets in bytes. */

/* Commits and counts the pages that a range touches. False if out of memory. */
bool weir__extent_back(struct extent *extent, size_t start, size_t end);
/* Whether all of them are counted already. */
bool weir__extent_is_backed(const struct extent *extent, size_t start, size_t end);
/* Adds the chunks that a range touches to a list. */
void weir__extent_mark_dirty(struct extent *extent, size_t start, size_t end, struct chunk **dirty);
/* Gives back each page of a chunk for which `is_vacant` holds, and if that is all of them and
 * it `may_decommit`, their commit charge. They may then read as zero. Returns how many system calls
 * and pages that came to. */
size_t weir__chunk_give_back(struct chunk *chunk, bool may_decommit,
                             bool (*is_vacant)(const void *context, const struct extent *,
                                               size_t start, size_t end),
                             const void *context);

#endif

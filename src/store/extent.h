/* One stretch of address space for slots, and the account of its pages.
 *
 * It is reserved whole, committed as a growing prefix, and never unmapped before its pool is
 * destroyed. Everything here needs the pool's lock; others read only the first five fields. */
#ifndef WEIR_EXTENT_H
#define WEIR_EXTENT_H

#include "../base/sync.h"
#include "config.h"

struct extent {
    struct extent *older;
    char *base;
    uint32_t first;        /* the index of its first slot */
    uint32_t slots;        /* how many it has room for */
    _Atomic uint32_t used; /* how many have ever held an object */

    bool borrowed; /* the caller's own memory */
    size_t size, committed;
    size_t page;            /* the unit of the account, and of giving back */
    size_t pages_backed;    /* the bits set in `backed` */
    unsigned char backed[]; /* pages that have held an object since they were last given back */
};

/* The extent that follows `older`, which may be NULL. NULL if out of memory. */
struct extent *weir__extent_create(const struct settings *settings, struct extent *older,
                                   size_t slots);
void weir__extent_destroy(struct extent *extent);

/* These take offsets in bytes. */
bool weir__extent_commit(struct extent *extent, size_t end);
/* Counts the pages that a range touches. */
void weir__extent_back(struct extent *extent, size_t start, size_t end);
/* Gives back the pages that lie wholly in a range. They may then read as zero. */
void weir__extent_give_back(struct extent *extent, size_t start, size_t end);

#endif

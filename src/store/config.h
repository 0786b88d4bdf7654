/* Checks a caller's config, and works out everything that follows from it. */
#ifndef WEIR_CONFIG_H
#define WEIR_CONFIG_H

#include "footprint.h"
#include <weir/weir.h>

/* Where a pool keeps each object's mark: the 64-bit word that says whether it is in use. */
enum marks { MARKS_NONE, MARKS_IN_SLOT, MARKS_IN_TABLE };

/* The mark of a free object, unless it is the first word. It is what a trimmed page reads as. */
enum { MARK_FREE = 0 };

/* How objects lie in memory. */
struct layout {
    size_t size, alignment, stride;
    size_t mark_at;     /* from an object to its mark, if that is in its slot */
    uint64_t used_mark; /* what an acquire writes there; any other but the free mark is a handle */
    uintptr_t inverse;  /* for weir_divide_() */
    uint32_t shift;
    enum marks marks;
    /* The mark is the object's first word: a secret while the object is free, and the user's own
     * while it is in use. So a page of zeros looks like objects in use. */
    bool compact;
    bool has_handles;
    bool guarded; /* a memory checker is watching, so slots have red zones */
};

/* Asks for extents at addresses that have these `bits` under `mask`. It may not be granted. */
struct address_wish {
    uint64_t mask, bits;
};

struct settings {
    weir_config config; /* `growth` is WEIR_GROW_DEFAULT only if objects are `supplied` */
    struct layout layout;
    struct address_wish wish;    /* none if its mask is 0 */
    struct footprint *footprint; /* its budget's, or NULL */
    size_t most_objects;         /* the highest that the capacity can be */
    size_t cpus;
    size_t most_shelved; /* objects; any more go to trays. 0: no limit */
    uint32_t batch;      /* the largest; 0: no caches */
    uint32_t cache_size; /* the most; with `shared_out`, a cache may get as few as two batches */
    size_t shared_out;   /* how many objects all caches together should hold at most, or 0 */
    bool watched;        /* some tool needs annotations */

    /* The layer above the pool sets these, if it has anything to do: see pool/upkeep.h. */
    bool supplied;      /* it builds the objects, so none is ever unplaced */
    bool observed;      /* it sees every acquire and release */
    bool gauged;        /* the depot keeps a high-water mark of the objects that are out */
    bool ordered;       /* it keeps all free objects under the lock, in its own order */
    struct lock *lock;  /* that the pool shares with others, or NULL */
    size_t record_size; /* of what it keeps for each slot, or 0 */

    const char *given_name;
    weir_allocator allocator; /* `config` points here */
    uint64_t secret;          /* random, but never like a pointer or a small number */
    struct weir_front_ front; /* what each cache's starts as */
    bool has_windows;         /* a release can check and mark an object inline */
    bool only_prototype;      /* that is all that keeps an acquire from being inline */
};

/* Returns NULL, or what is wrong. Leaves the rest to weir__settings_finish(). */
const char *weir__settings_from(struct settings *settings, const weir_config *config);
/* weir_memory_needed(), as far as a plain pool can judge the config. */
size_t weir__memory_needed(const weir_config *config);
/* Fills in what depends on the machine and the tools. */
void weir__settings_finish(struct settings *settings);

#endif

/* A buffer pool, and the one budget that its classes share.
 *
 * Only building a block is charged to the budget. While the pool is *open*, free blocks lie in
 * their class's caches, and taking or giving one touches nothing shared.
 *
 * When the budget has no room to build, the pool turns *tight*: the blocks in the caches, and
 * those released from then on, become *spares*, under the lock. The bytes in use are then exactly
 * those built less the spares, which is what ENOBUFS and every wake-up are decided on. Waiters
 * exist only in a tight pool. It opens again after a run of acquires that all found room.
 *
 * Lock order: the registry, a buffer pool, its classes' pools. */
#ifndef WEIR_BUF_BUDGET_H
#define WEIR_BUF_BUDGET_H

#include "../base/base.h"
#include "../runtime/registry.h"
#include "../runtime/waiters.h"
#include "classes.h"

/* Reasons to leave the fast path. */
enum {
    BUFPOOL_TIGHT = 1,
    BUFPOOL_SHUT = 2,
    BUFPOOL_WIPE = 4,
    BUFPOOL_WATCHED = 8, /* by a sanitizer or Valgrind */
    BUFPOOL_FENCED = 16, /* there is no heavy fence, so a release needs a real one */
};

/* A table has the first class to try for each step of sizes. Larger ones use its last entry. */
#define SIZE_TABLE_STEP 256
#define SIZE_TABLE_LAST ((size_t)64 << 10)

struct weir_bufpool {
    _Atomic uint32_t mode;       /* changes under the lock */
    _Atomic(size_t) quick_below; /* sizes that may take the fast path: none, unless `mode` is 0 */
    struct size_class *largest;
    struct size_class *by_size[SIZE_TABLE_LAST / SIZE_TABLE_STEP + 1];
    struct size_class classes[WEIR_MAX_CLASSES];
    size_t budget; /* SIZE_MAX if there is none */
    size_t resume_bytes;
    char *name;
    struct member member;

    struct monitor monitor; /* its lock guards the rest */
    struct queue waiters;
    struct tally tally;
    bool swept;          /* it is tight, and no free block is known to lie in a cache */
    size_t calm_left;    /* acquires until it opens */
    size_t least_wanted; /* no waiter can be answered with less room than this */
    uint64_t exhausted;
};

/* The smallest class that holds `size`, looking from the table's entry for `from`. */
static inline struct size_class *class_from(const weir_bufpool *pool, size_t from, size_t size) {
    struct size_class *cls = pool->by_size[(from + SIZE_TABLE_STEP - 1) / SIZE_TABLE_STEP];
    while (!likely(size <= cls->size))
        cls++;
    return cls;
}

/* The smallest class that holds `size`, which the largest does. */
static inline struct size_class *class_holding(const weir_bufpool *pool, size_t size) {
    return class_from(pool, min_size(size, SIZE_TABLE_LAST), size);
}

/* Sets up the lock, the budget and the mode, once the classes have their sizes. */
void weir__budget_init(weir_bufpool *pool, const weir_bufpool_config *config);

/* Takes a free block of `cls`, or failing that of the largest class down to `least` that has room.
 * If none has, waits up to `timeout_ns` for `least`. */
int weir__budget_take(weir_bufpool *pool, struct size_class *cls, struct size_class *least,
                      int64_t timeout_ns, struct block **out);
/* Takes back a free block, in a pool that was seen to be tight. */
void weir__budget_give(weir_bufpool *pool, struct block *block);
/* Sweeps again, for a release that the first sweep may have missed. */
void weir__budget_resweep(weir_bufpool *pool);

/* Puts a free block in a cache, in a pool that was seen to be open. */
static ALWAYS_INLINE void budget_cache(weir_bufpool *pool, struct block *block, bool fenced) {
    weir_release(block->cls->blocks, block);
    /* Pairs with the fence in tighten(): its sweep finds the block, or we see the pool tight. */
    if (fenced)
        full_fence();
    else
        light_fence();
    if (!likely(!(load_relaxed(&pool->mode) & BUFPOOL_TIGHT)))
        weir__budget_resweep(pool);
}

#endif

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

#include "../base.h"
#include "../registry.h"
#include "../waiters.h"
#include "classes.h"

/* Reasons to leave the fast path. */
enum {
    BUFPOOL_TIGHT = 1,
    BUFPOOL_SHUT = 2,
    BUFPOOL_WIPE = 4,
    BUFPOOL_WATCHED = 8, /* by a sanitizer or Valgrind */
    BUFPOOL_FENCED = 16, /* there is no heavy fence, so a release needs a real one */
};

struct weir_bufpool {
    _Atomic uint32_t mode; /* changes under the lock */
    struct size_class *largest;
    struct size_class *by_width[32]; /* where to start looking, by size_width() */
    struct size_class classes[WEIR_MAX_CLASSES];
    size_t budget; /* SIZE_MAX if there is none */
    size_t resume_bytes;
    char *name;
    struct member member;

    struct waiters waiters; /* its lock guards the rest */
    struct tally tally;
    bool swept;          /* it is tight, and no free block is known to lie in a cache */
    size_t calm_left;    /* acquires until it opens */
    size_t least_wanted; /* no waiter can be answered with less room than this */
    uint64_t exhausted;
};

/* The base-2 logarithm of a size up to 1 GiB, rounded up. 0 wraps round, to a width of 31. */
static inline unsigned size_width(size_t size) {
    return 31 ^ (unsigned)__builtin_clz((uint32_t)size * 2 - 1);
}

/* The smallest class that holds `size`, which the largest does. */
static inline struct size_class *class_holding(const weir_bufpool *pool, size_t size) {
    struct size_class *cls = pool->by_width[size_width(size)];
    while (!likely(size <= cls->size))
        cls++;
    return cls;
}

/* Sets up the lock, the budget and the mode. */
void weir__budget_init(weir_bufpool *pool, const weir_bufpool_config *config);

/* Takes a free block of `cls`, or failing that of the largest class down to `least` that has room.
 * If none has, waits up to `timeout_ns` for `least`. */
int weir__budget_take(weir_bufpool *pool, struct size_class *cls, struct size_class *least,
                      int64_t timeout_ns, struct block **out);
/* Takes back a free block, in a pool that was seen to be tight. */
void weir__budget_give(weir_bufpool *pool, struct block *block);
/* Sweeps again, for a release that the first sweep may have missed. */
void weir__budget_resweep(weir_bufpool *pool, struct size_class *cls);

/* Puts a free block in a cache, in a pool that was seen to be open. */
static ALWAYS_INLINE void budget_cache(weir_bufpool *pool, struct block *block, bool fenced) {
    struct size_class *cls = block->cls;
    weir_release(cls->blocks, block);
    /* Pairs with the fence in tighten(): its sweep finds the block, or we see the pool tight. */
    if (fenced)
        full_fence();
    else
        light_fence();
    if (!likely(!(load_relaxed(&pool->mode) & BUFPOOL_TIGHT)))
        weir__budget_resweep(pool, cls);
}

#endif

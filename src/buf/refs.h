/* A block's count of references. It is 0 while the block is free.
 *
 * Only a holder can make another reference, so a holder that reads 1 knows that nobody else can
 * change the count. That is why the sole reference is dropped without a locked instruction.
 *
 * The top bit says that a chain awaits space in the block. It shares a word with the count, so a
 * holder that lets go either sees the bit, or has gone before that chain looks at the count. */
#ifndef WEIR_BUF_REFS_H
#define WEIR_BUF_REFS_H

#include "../base/sync.h"
#include <stddef.h>

#define REFS_AWAITED (~(SIZE_MAX >> 1))

struct refs {
    _Atomic(size_t) count;
};

static inline void refs_set(struct refs *refs, size_t count) {
    store_relaxed(&refs->count, count);
}

static inline bool refs_any(const struct refs *refs) {
    return load_relaxed(&refs->count) != 0;
}

/* The caller holds a reference. Whatever hands the new one to another thread orders this. */
static inline void refs_add(struct refs *refs) {
    add_relaxed(&refs->count, 1);
}

/* Whether there are just `count`, for a caller that holds as many. Nobody else can then change it.
 */
static inline bool refs_are(const struct refs *refs, size_t count) {
    /* Acquire: pairs with the release in refs_drop(), so earlier holders have finished reading. */
    return (load_acquire(&refs->count) & ~REFS_AWAITED) == count;
}

/* Whether the caller's reference is the only one, so that it may write to the block. */
static inline bool refs_sole(const struct refs *refs) {
    return refs_are(refs, 1);
}

/* Gives up a reference that may not be the only one. Returns the word as it was. */
static inline size_t refs_drop(struct refs *refs) {
    /* Release: pairs with the acquire here or in refs_are(), after which the block is reused. */
    return add_acq_rel(&refs->count, SIZE_MAX);
}

static inline bool refs_awaited(const struct refs *refs) {
    return load_relaxed(&refs->count) & REFS_AWAITED;
}

/* The caller holds a reference. */
static inline void refs_await(struct refs *refs, bool awaited) {
    size_t word = load_relaxed(&refs->count);
    while (!(word & REFS_AWAITED) == awaited &&
           !cas_relaxed(&refs->count, &word, word ^ REFS_AWAITED))
        continue;
}

#endif

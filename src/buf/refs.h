/* A block's count of references. It is 0 while the block is free.
 *
 * Only a holder can make another reference, so a holder that reads 1 knows that nobody else can
 * change the count. That is why the sole reference is dropped without a locked instruction. */
#ifndef WEIR_BUF_REFS_H
#define WEIR_BUF_REFS_H

#include "../base/sync.h"
#include <stddef.h>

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

/* Whether the caller's reference is the only one, so that it may write to the block. */
static inline bool refs_sole(const struct refs *refs) {
    /* Acquire: pairs with the release in refs_drop(), so earlier holders have finished reading. */
    return load_acquire(&refs->count) == 1;
}

/* Whether there are just `count`, for a caller that holds as many. Nobody else can then change it.
 */
static inline bool refs_are(const struct refs *refs, size_t count) {
    /* Acquire: as in refs_sole(). */
    return load_acquire(&refs->count) == count;
}

/* Gives up a reference. True if it was the last. */
static inline bool refs_drop(struct refs *refs) {
    if (refs_sole(refs)) {
        refs_set(refs, 0);
        return true;
    }
    /* Release: pairs with the acquire here or in refs_sole(), after which the block is reused. */
    return add_acq_rel(&refs->count, SIZE_MAX) == 1;
}

#endif

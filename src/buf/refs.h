/* A block's count of references. It is 0 while the block is free.
 *
 * Only a holder can make another reference, so a holder that reads 1 knows that nobody else can
 * change the count. That is why the sole reference is dropped without a locked instruction.
 *
 * The top bit marks the block as awaited: a chain that was refused a block could reuse this one if
 * other holders left it, and its account is to be told when they do. See reuse.h. The mark shares a
 * word with the count, so a holder either sees it, or has gone before that chain looks. It may stay
 * set after the chain has ceased to wait, which costs one needless telling. */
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

/* Whether the caller's two are the only ones, and nobody waits for one of them to go. */
static inline bool refs_are_two(const struct refs *refs) {
    /* Acquire: as in refs_are(). */
    return load_acquire(&refs->count) == 2;
}

/* How many of its pieces a chain searches for a gap. A block with more references than this cannot
 * be found to be one chain's alone, so nobody is told until it has fewer. */
#define REFS_SEARCHED 16

enum refs_left { REFS_NONE_LEFT, REFS_OTHERS_LEFT, REFS_AWAITER_LEFT };

/* Gives up a reference. After REFS_AWAITER_LEFT the mark is off, and the caller tells the account.
 */
static inline enum refs_left refs_drop(struct refs *refs) {
    for (;;) {
        /* Acquire: as in refs_are(). */
        size_t word = load_acquire(&refs->count), left = (word & ~REFS_AWAITED) - 1;
        if (!left) {
            refs_set(refs, 0);
            return REFS_NONE_LEFT;
        }
        bool tells = word & REFS_AWAITED && left <= REFS_SEARCHED;
        /* Release: pairs with the acquire above or in refs_are(), after which the block is reused.
         */
        if (cas_release(&refs->count, &word, tells ? left : word - 1))
            return tells ? REFS_AWAITER_LEFT : REFS_OTHERS_LEFT;
    }
}

/* Sets the mark, unless the caller's `own` references are all that there are. */
static inline void refs_await(struct refs *refs, size_t own) {
    size_t word = load_relaxed(&refs->count);
    while (word > own && word < REFS_AWAITED &&
           !cas_relaxed(&refs->count, &word, word | REFS_AWAITED))
        continue;
}

#endif

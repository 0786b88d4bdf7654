/* The fast paths of a buffer, which chains use inline too. */
#ifndef WEIR_BUF_BUFFER_H
#define WEIR_BUF_BUFFER_H

#include "../budget/space.h"
#include "../os/annotate.h"
#include "bufpool.h"

static inline struct block *block_of(const weir_buf *buf) {
    return (struct block *)buf->private_;
}

/* Whether a buffer from the user holds a reference, and lies within its block. */
static inline bool buf_is_sound(const weir_buf *buf) {
    const struct block *block = block_of(buf);
    return block && refs_any(&block->refs) && buf->data >= block->start &&
           buf->data <= block->end && buf->len <= (size_t)(block->end - buf->data);
}

/* Whether the caller holds the only reference, and so may write anywhere in the block. */
static inline bool block_is_sole(const struct block *block) {
    if (!refs_sole(&block->refs))
        return false;
    if (!likely(!(block->extras & BLOCK_WATCHED)))
        weir__annotate_happens_after(block);
    return true;
}

/* weir_buf_tailroom() of a sound buffer. */
static inline size_t buf_room(const weir_buf *buf) {
    const struct block *block = block_of(buf);
    return block_is_sole(block) ? (size_t)(block->end - buf->data) - buf->len : 0;
}

/* Tells MSan of a reference to `block` that the caller has been given. */
static inline void note_written(const struct block *block, weir_buf *out) {
    if (!likely(!(block->extras & BLOCK_WATCHED)))
        weir__annotate_written(out, sizeof *out);
}

static ALWAYS_INLINE int hand_out_block(struct block *block, size_t len, weir_buf *out) {
    refs_set(&block->refs, 1);
    *out = (weir_buf){block->data, len, block};
    return 0;
}

/* The same for a block that may be watched, or smaller than `size`. */
static inline int hand_out_any_block(struct block *block, size_t size, weir_buf *out) {
    if (block->extras & BLOCK_WATCHED)
        weir__annotate_reveal(block->start, block->cls->cost);
    note_written(block, out);
    return hand_out_block(block, min_size(size, block->cls->size), out);
}

static inline int refuse_buf(int error, weir_buf *out) {
    *out = (weir_buf){NULL, 0, NULL};
    weir__annotate_written(out, sizeof *out);
    return error;
}

/* Acquires up to `size` bytes: fewer if that is above the largest class, or the budget is short. In
 * the first case the caller is to come for the rest, and any room that is held for it stays so. */
int weir__buf_acquire_some(weir_bufpool *pool, size_t size, weir_buf *out);
/* The same through an account, whose limits may make it fewer too. */
int weir__account_acquire_some(weir_account *account, size_t size, weir_buf *out);

void weir__block_release_slowly(struct block *block);
/* class_release() as a call, for callers that may themselves be inlined. */
void weir__block_free(struct block *block);

/* True if it was the last reference. */
static ALWAYS_INLINE bool block_count_down(struct block *block) {
    if (refs_sole(&block->refs)) {
        refs_set(&block->refs, 0);
        return true;
    }
    /* Beforehand, since the block may be another's afterwards. */
    struct size_class *cls = block->cls;
    weir_account *account = block->account;
    enum refs_left left = refs_drop(&block->refs);
    if (!likely(left != REFS_AWAITER_LEFT))
        weir__space_tell(cls->budget, account);
    return left == REFS_NONE_LEFT;
}

/* Gives up a reference. True if the block is then the caller's to free. */
static ALWAYS_INLINE bool block_drop(struct block *block) {
    if (likely(refs_any(&block->refs) && !block->extras))
        return block_count_down(block);
    weir__block_release_slowly(block);
    return false;
}

static ALWAYS_INLINE void block_release(struct block *block) {
    if (block_drop(block))
        weir__block_free(block);
}

#endif

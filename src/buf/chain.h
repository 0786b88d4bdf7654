/* A chain is a queue of bytes. It holds them as a list of pieces, each of which is one reference to
 * some bytes of a block. Three rules hold for every call:
 *
 *   - No piece is empty.
 *   - It writes only to bytes that no other chain or buffer can refer to.
 *   - If it fails it changes nothing: it gets all that it needs first, or undoes its work.
 *
 * A chain has one user at a time, and no lock. What threads share is a block's count of references,
 * which is in refs.h. Each file calls only those above it here.
 *
 *   outside.c  blocks whose memory is in no class: the user's, or a large one from malloc()
 *   list.c     where the list of pieces lies, and who pays for it
 *   reuse.c    what a chain does when it is refused a block, and who is told afterwards
 *   consume.c  the front of a chain: looking at bytes, making them contiguous, and dropping them
 *   fill.c     copying new bytes in
 *   chain.c    passing pieces in, and from one chain to another
 *   io.c       reading and writing descriptors */
#ifndef WEIR_BUF_CHAIN_H
#define WEIR_BUF_CHAIN_H

#include "buffer.h"
#include <errno.h>

#define CHAIN_INLINE_PIECES 4

/* What a chain knows of a list that is too long to lie in the chain itself: see list.h. */
struct long_list {
    size_t capacity;     /* in pieces */
    size_t front;        /* the position of the chain's first byte */
    struct block *block; /* in which the list lies, or NULL if it is from malloc() */
    /* Set by each call that brings pieces and may not be refused, until the chain needs no long
     * list. Only then may the list pass the limits of the chain's account. */
    bool may_overdraw;
};

/* A weir_chain, with its private part. Nothing points into it, so the user can move it. */
struct MAY_ALIAS byte_chain {
    size_t len;
    weir_bufpool *pool;    /* which gives it new blocks, or NULL */
    weir_account *account; /* which pays for them, or NULL */
    size_t head, tail;     /* the pieces are those from index `head` up to `tail` */
    weir_buf *long_list;   /* the long list, or NULL if the pieces are in `few` */
    size_t scanned;        /* bytes at the front that are known to hold no LF; it may be too low */
    uint16_t account_mark; /* tells `account` from a later one at its address */
    /* Hints from its last read. The next may be of another descriptor. */
    bool not_socket;
    bool left_message; /* for want of room */
    /* It was refused a block, and its account has not been told of a change since: see reuse.h. It
     * is never set without an account. */
    bool refused;

    union {
        weir_buf few[CHAIN_INLINE_PIECES];
        struct long_list list;
    };
};

static inline struct byte_chain *chain_of(const weir_chain *chain) {
    return (struct byte_chain *)(uintptr_t)chain;
}

static inline weir_buf *chain_pieces(struct byte_chain *chain) {
    return chain->long_list ? chain->long_list : chain->few;
}

static inline size_t chain_count(const struct byte_chain *chain) {
    return chain->tail - chain->head;
}

static inline weir_buf *chain_first(struct byte_chain *chain) {
    return &chain_pieces(chain)[chain->head];
}

static inline weir_buf *chain_last(struct byte_chain *chain) {
    return &chain_pieces(chain)[chain->tail - 1];
}

static inline unsigned char *piece_end(const weir_buf *piece) {
    return piece->data + piece->len;
}

/* How many bytes may be written straight after the last piece, which ends at `*at`. */
static inline size_t chain_tailroom(struct byte_chain *chain, unsigned char **at) {
    *at = NULL;
    if (!chain->len)
        return 0;
    const weir_buf *last = chain_last(chain);
    *at = piece_end(last);
    return buf_room(last);
}

/* The bytes that a new buffer can have in a block, without its headroom. */
static inline size_t usable_bytes(const struct block *block) {
    return (size_t)(block->end - block->data);
}

/* consume.c. Drops the first `n` bytes, which the chain has, and tells no waiter. */
void weir__chain_drop(struct byte_chain *chain, size_t n);

/* fill.c. Copies a piece of another chain to the end of this one, whose list has room for one more.
 * False if that cannot be done. It clears `*may_acquire` once it has been refused a block. */
bool weir__chain_absorb(struct byte_chain *chain, const weir_buf *piece, bool *may_acquire);

#endif

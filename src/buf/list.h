/* A chain's list of pieces, and the steps that change it.
 *
 * The list is an array. Up to four pieces lie in the chain itself, and more in a long list. That is
 * followed by an index, in which to search for an offset: for each piece but the first, it has the
 * position of its first byte. A position less `list.front` is an offset, even where positions wrap
 * round. So to take bytes from the front changes no entry, and a search writes nothing. */
#ifndef WEIR_BUF_LIST_H
#define WEIR_BUF_LIST_H

#include "chain.h"

/* The slow parts of the inline functions below. */
int weir__chain_extend(struct byte_chain *chain, size_t pieces);
int weir__chain_extend_charged(struct byte_chain *chain, size_t pieces);
void weir__chain_shrink(struct byte_chain *chain);
const weir_buf *weir__chain_seek(struct byte_chain *chain, size_t *offset);

/* Puts a piece before the first. After ENOMEM the caller still has it. */
int weir__chain_push_front(struct byte_chain *chain, const weir_buf *piece);

/* Acquires the block that `claim` describes, for a call that may overlap or follow the close of the
 * chain's account. The claim names that account, or none. A closed one gives ENOBUFS. */
int weir__chain_acquire_if_open(struct byte_chain *chain, struct claim *claim, weir_buf *out);

static inline size_t chain_capacity(const struct byte_chain *chain) {
    return chain->long_list ? chain->list.capacity : CHAIN_INLINE_PIECES;
}

static inline size_t *chain_index(struct byte_chain *chain) {
    return (size_t *)(chain->long_list + chain->list.capacity);
}

/* The piece that holds the byte at `*offset`, which then counts from the start of that piece. */
static ALWAYS_INLINE const weir_buf *chain_seek(struct byte_chain *chain, size_t *offset) {
    const weir_buf *first = chain_first(chain);
    return likely(*offset < first->len) ? first : weir__chain_seek(chain, offset);
}

/* These three make sure that so many more pieces and bytes can be pushed, and may move the pieces.
 * They differ in who pays for the list, as list.c explains. */

/* For blocks that the chain acquires itself. Fails only with ENOMEM or EOVERFLOW. */
static inline int chain_prepare(struct byte_chain *chain, size_t pieces, size_t bytes) {
    if (!likely(bytes <= SIZE_MAX - chain->len))
        return EOVERFLOW;
    if (likely(pieces <= chain_capacity(chain) - chain->tail))
        return 0;
    return weir__chain_extend(chain, pieces);
}

/* For pieces that the chain is given, and may not refuse. Fails in the same ways. */
static inline int chain_prepare_to_accept(struct byte_chain *chain, size_t pieces, size_t bytes) {
    if (chain->long_list)
        chain->list.may_overdraw = true;
    return chain_prepare(chain, pieces, bytes);
}

static inline bool list_is_charged(const struct byte_chain *chain) {
    return chain->list.block && chain->list.block->account == chain->account;
}

/* For a share. Fails as an acquire does, too. */
static inline int chain_prepare_to_share(struct byte_chain *chain, size_t pieces, size_t bytes) {
    if (!chain->pool || bytes > SIZE_MAX - chain->len)
        return chain_prepare(chain, pieces, bytes);
    if (pieces <= chain_capacity(chain) - chain->tail &&
        (!chain->long_list || list_is_charged(chain)))
        return 0;
    return weir__chain_extend_charged(chain, pieces);
}

/* Puts a piece at the end of a list that has been prepared, and takes over its reference. It copies
 * field by field: the caller has often just written one, and a wider load would stall on that. */
static inline void chain_push(struct byte_chain *chain, const weir_buf *piece) {
    if (chain->long_list)
        chain_index(chain)[chain->tail] = chain->list.front + chain->len;
    weir_buf *slot = &chain_pieces(chain)[chain->tail++];
    size_t len = piece->len;
    slot->data = piece->data;
    slot->private_ = piece->private_;
    chain->len += len;
    slot->len = len;
}

/* Extends the last piece over the `n` bytes that follow it. */
static inline void chain_lengthen(struct byte_chain *chain, size_t n) {
    if (n) {
        chain_last(chain)->len += n;
        chain->len += n;
    }
}

/* Whether a buffer begins just where the last piece ends. */
static inline bool chain_adjoins(struct byte_chain *chain, const weir_buf *buf) {
    const weir_buf *last = chain->len ? chain_last(chain) : NULL;
    return last && last->private_ == buf->private_ && piece_end(last) == buf->data;
}

/* Puts the first `n` bytes of a buffer at the end of a list that has been prepared, and zeroes the
 * buffer. If they adjoin the last piece, they become part of it. */
static inline void chain_take_in(struct byte_chain *chain, weir_buf *buf, size_t n) {
    if (chain_adjoins(chain, buf)) {
        chain_lengthen(chain, n);
        weir_buf_release(buf);
        return;
    }
    chain_push(chain, &(weir_buf){buf->data, n, buf->private_});
    *buf = (weir_buf){NULL, 0, NULL};
}

/* Keeps offsets right when the first `n` bytes leave. The caller sees to the pieces and `len`. */
static inline void chain_advance(struct byte_chain *chain, size_t n) {
    chain->scanned = excess(chain->scanned, n);
    if (chain->long_list)
        chain->list.front += n;
}

/* Follows any removal of pieces: shrinks a list that is mostly unused, and frees an empty one. */
static inline void chain_fit(struct byte_chain *chain) {
    if (chain->long_list)
        weir__chain_shrink(chain);
    else if (chain->head == chain->tail)
        chain->head = chain->tail = 0;
}

#endif

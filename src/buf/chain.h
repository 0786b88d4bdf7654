/* A chain's list of pieces: an array, in use from `head` to `tail`. No piece is empty.
 *
 * A few pieces fit in the chain itself, and more go on the heap. Nothing points into the struct, so
 * it can be moved. A list of pieces that each have a block to themselves is small beside those
 * blocks, and comes from malloc(). But any number of chains can refer to one block, so a list of
 * shared pieces lies in a block itself, which is charged like any other.
 *
 * A list on the heap is followed by an index, in which to search for an offset. Each piece but the
 * first has there the position of its first byte. Positions may wrap; less `front`, they are
 * offsets. So taking bytes from the front changes no entry, and a search writes nothing.
 *
 *   large.c    blocks of a size that no class suits
 *   list.c     where the list lies, and who pays for it
 *   reuse.c    space in a chain's own blocks, and who is told of it
 *   chain.c    the calls that pass pieces on
 *   fill.c     the calls that write new bytes
 *   scan.c     the calls that read them
 *   pullup.c   the calls that make them contiguous
 *   outside.c  pieces whose memory is not a buffer pool's
 *   io.c       reads and writes, whose system calls are in descriptor.c
 *
 * A call that can fail gets all that it needs before it changes anything, or undoes its work. */
#ifndef WEIR_BUF_CHAIN_H
#define WEIR_BUF_CHAIN_H

#include "../budget/account.h"
#include "../budget/space.h"
#include "buffer.h"
#include <errno.h>
#include <stdlib.h>
#include <weir/account.h>

#define CHAIN_INLINE_PIECES 4
#define CHAIN_MOST_GROWTH 8192 /* the largest block that is taken for bytes yet to come */

/* A weir_chain, with its private part. */
struct MAY_ALIAS byte_chain {
    size_t len;
    weir_bufpool *pool;
    weir_account *account; /* which pays for its new blocks, or NULL */
    size_t head, tail;
    weir_buf *heap;
    size_t scanned;        /* bytes at the front that are known to hold no LF */
    uint16_t account_mark; /* see mark_of_account() */
    bool not_socket;       /* of the descriptor that it last read; only a hint */
    bool refused;          /* and its account has not been told of a change since: see reuse.c */

    union {
        weir_buf few[CHAIN_INLINE_PIECES];

        struct {
            size_t heap_capacity;
            size_t front;             /* the position of the first byte */
            struct block *list_block; /* in which `heap` lies, or NULL if it is from malloc() */
        };
    };
};

/* malloc() may change errno even when it works. */
static inline void *allocate_quietly(size_t size) {
    int saved = errno;
    void *memory = malloc(size);
    errno = saved;
    return memory;
}

static inline struct byte_chain *chain_of(const weir_chain *chain) {
    return (struct byte_chain *)(uintptr_t)chain;
}

static inline weir_buf *chain_pieces(struct byte_chain *chain) {
    return chain->heap ? chain->heap : chain->few;
}

static inline size_t chain_capacity(const struct byte_chain *chain) {
    return chain->heap ? chain->heap_capacity : CHAIN_INLINE_PIECES;
}

static inline size_t *chain_index(struct byte_chain *chain) {
    return (size_t *)(chain->heap + chain->heap_capacity);
}

void weir__chain_shrink(struct byte_chain *chain);

/* Frees the list of a chain that is empty, and shrinks one that is mostly unused. */
static inline void chain_fit(struct byte_chain *chain) {
    if (chain->heap)
        weir__chain_shrink(chain);
    else if (chain->head == chain->tail)
        chain->head = chain->tail = 0;
}

int weir__chain_extend(struct byte_chain *chain, size_t pieces);
/* The same, but the list ends up in the chain itself or charged to it, or else this fails. */
int weir__chain_extend_charged(struct byte_chain *chain, size_t pieces);
/* Puts a piece before the first. After ENOMEM the caller still has it. */
int weir__chain_push_front(struct byte_chain *chain, const weir_buf *piece);
/* The piece that holds the byte at `*offset`, in O(log pieces); `*offset` is then within it. */
const weir_buf *weir__chain_seek(struct byte_chain *chain, size_t *offset);

static inline weir_buf *chain_first(struct byte_chain *chain) {
    return &chain_pieces(chain)[chain->head];
}

static inline weir_buf *chain_last(struct byte_chain *chain) {
    return &chain_pieces(chain)[chain->tail - 1];
}

/* The calls that write new bytes get their blocks through these two. */
static inline int chain_acquire(struct byte_chain *chain, size_t size, weir_buf *out) {
    if (chain->account)
        return weir_account_acquire(chain->account, size, out);
    return chain->pool ? weir_buf_acquire(chain->pool, size, out) : EINVAL;
}

static inline int chain_acquire_some(struct byte_chain *chain, size_t size, weir_buf *out) {
    if (chain->account)
        return weir__account_acquire_some(chain->account, size, out);
    return weir__buf_acquire_some(chain->pool, size, out);
}

/* The same for the calls that only pass pieces on, which may overlap or follow a close of the
 * chain's account. `payer` is that, or NULL for the budget alone. The block is of `cls`, or with
 * NULL is a large one. */
int weir__chain_acquire_if_open(struct byte_chain *chain, weir_account *payer,
                                struct size_class *cls, size_t size, weir_buf *out);

static inline bool list_is_charged(const struct byte_chain *chain) {
    return chain->list_block && chain->list_block->account == chain->account;
}

/* Makes sure that so many more pieces and bytes can be pushed. May move the pieces. */
static inline int chain_prepare(struct byte_chain *chain, size_t pieces, size_t bytes) {
    if (!likely(bytes <= SIZE_MAX - chain->len))
        return EOVERFLOW;
    return likely(pieces <= chain_capacity(chain) - chain->tail)
               ? 0
               : weir__chain_extend(chain, pieces);
}

/* Field by field: the caller has often just written one, and a wider load would stall on that. */
static inline void chain_push(struct byte_chain *chain, const weir_buf *piece) {
    if (chain->heap)
        chain_index(chain)[chain->tail] = chain->front + chain->len;
    weir_buf *slot = &chain_pieces(chain)[chain->tail++];
    size_t len = piece->len;
    slot->data = piece->data;
    slot->private_ = piece->private_;
    chain->len += len;
    slot->len = len;
}

/* The room that follows the last piece. */
static inline size_t chain_room(struct byte_chain *chain, unsigned char **at) {
    *at = NULL;
    if (!chain->len)
        return 0;
    const weir_buf *last = chain_last(chain);
    *at = last->data + last->len;
    return buf_room(last);
}

/* The size to ask for, to put `n` bytes after a last piece that has too little room. A chain that
 * fills its own blocks gets larger ones, but never one that would more than double it. */
static inline size_t next_block_size(struct byte_chain *chain, size_t n) {
    if (n >= CHAIN_MOST_GROWTH || n >= chain->len || !chain->pool)
        return n;
    const weir_buf *last = chain_last(chain);
    if (!block_is_sole(block_of(last)))
        return n;
    size_t most = min_size(min_size(chain->len, 4 * last->len), CHAIN_MOST_GROWTH);
    const struct size_class *cls =
        class_holding(chain->pool, min_size(most, chain->pool->largest->size));
    if (cls->size > most && cls > chain->pool->classes)
        cls--;
    return max_size(n, cls->size);
}

/* large.c. Takes `size` bytes of malloc()'s, and charges them as a block. `account` may be NULL.
 */
int weir__acquire_large(weir_bufpool *pool, weir_account *account, size_t size, weir_buf *out);

/* reuse.c, for a chain that has been refused a block. */

/* How many bytes from `at` on are in none of its pieces but `besides`, which may be NULL. 0 unless
 * the block is the chain's alone. */
size_t weir__chain_unused(struct byte_chain *chain, const struct block *block,
                          const unsigned char *at, const weir_buf *besides);
/* Comes before the last search for space, after which the call may fail with ENOBUFS. */
void weir__chain_watch(struct byte_chain *chain);
/* Does that, and gives unused bytes of a block that the chain is paying for already, as a new
 * reference. The chain then wraps round in that block, so no byte has to move. If there are fewer
 * than `least`, which is not 0, it is zeroed. With `has_room`, it leaves out what chain_room()
 * gives. */
weir_buf weir__chain_wrap_round(struct byte_chain *chain, size_t least, bool has_room);
/* Leaves word for a notify, before a refused addition of `n` bytes is undone. `fitted` of them went
 * into the piece at that end. */
void weir__chain_note_addition(struct byte_chain *chain, size_t n, size_t fitted);
/* How much of its own space to fill, as weir__space_stint() says, but so that O_DIRECT still works.
 */
size_t weir__chain_stint(struct byte_chain *chain, size_t least, size_t most);
COLD void weir__chain_tell(struct byte_chain *chain);

/* Ends every call that may be refused. */
static inline int chain_outcome(struct byte_chain *chain, int error) {
    if (likely(!error))
        return 0;
    if (error == ENOBUFS)
        chain->refused = chain->account;
    else if (error == ENOMEM && chain->pool)
        weir__space_undone(&chain->pool->budget);
    return error;
}

/* Ends every call that has taken bytes out, or put pieces in that the chain did not acquire. */
static inline void chain_changed(struct byte_chain *chain) {
    if (!likely(!chain->refused))
        weir__chain_tell(chain);
}

/* Takes in `n` bytes that were written to the room after the last piece. */
static inline void chain_fill(struct byte_chain *chain, size_t n) {
    if (n) {
        chain_last(chain)->len += n;
        chain->len += n;
    }
}

/* Whether a buffer begins just where the last piece ends. */
static inline bool chain_adjoins(struct byte_chain *chain, const weir_buf *buf) {
    const weir_buf *last = chain->len ? chain_last(chain) : NULL;
    return last && last->private_ == buf->private_ && last->data + last->len == buf->data;
}

/* Takes over a buffer, whose first `n` bytes have been written, and zeroes it. It extends the last
 * piece if they adjoin. The list has room for another. */
static inline void chain_take_in(struct byte_chain *chain, weir_buf *buf, size_t n) {
    if (chain_adjoins(chain, buf)) {
        chain_fill(chain, n);
        weir_buf_release(buf);
        return;
    }
    chain_push(chain, &(weir_buf){buf->data, n, buf->private_});
    *buf = (weir_buf){NULL, 0, NULL};
}

/* The first `n` bytes are leaving. */
static inline void advance_front(struct byte_chain *chain, size_t n) {
    chain->scanned = excess(chain->scanned, n);
    if (chain->heap)
        chain->front += n;
}

/* Drops `n` bytes that the chain has, and keeps its list. */
static ALWAYS_INLINE void drop_bytes(struct byte_chain *chain, size_t n) {
    while (n) {
        weir_buf *first = chain_first(chain);
        if (n < first->len) {
            first->data += n;
            first->len -= n;
            chain->len -= n;
            return;
        }
        n -= first->len;
        chain->len -= first->len;
        chain->head++;
        block_release(block_of(first));
    }
}

/* Copies `n` bytes that the chain has, from `offset` in `piece` on. */
static ALWAYS_INLINE void copy_out(const weir_buf *piece, size_t offset, void *to, size_t n) {
    for (size_t done = 0; done < n; piece++, offset = 0) {
        size_t part = min_size(piece->len - offset, n - done);
        memcpy((unsigned char *)to + done, piece->data + offset, part);
        done += part;
    }
}

#endif

/* The calls that pass pieces on: into a chain, out of it, and from one to another. */
#include "chain.h"

_Static_assert(sizeof(struct byte_chain) <= sizeof(weir_chain), "the private part must fit");

void weir_chain_init(weir_chain *chain, weir_bufpool *pool) {
    *chain = (weir_chain){0};
    chain_of(chain)->pool = pool;
    weir__annotate_written(chain, sizeof *chain);
}

void weir_chain_init_account(weir_chain *chain, weir_account *account) {
    weir_chain_init(chain, account ? weir_account_pool(account) : NULL);
    chain_of(chain)->account = account;
    chain_of(chain)->account_mark = account ? mark_of_account(account) : 0;
}

void weir_chain_consume(weir_chain *queue, size_t n) {
    struct byte_chain *chain = chain_of(queue);
    n = min_size(n, chain->len);
    advance_front(chain, n);
    drop_bytes(chain, n);
    chain_fit(chain);
    if (n)
        chain_changed(chain);
}

void weir_chain_clear(weir_chain *chain) {
    chain_of(chain)->refused = false;
    weir_chain_consume(chain, SIZE_MAX);
}

int weir_chain_append(weir_chain *queue, weir_buf *buf) {
    struct byte_chain *chain = chain_of(queue);
    if (!likely(buf->len)) {
        weir_buf_release(buf);
        return 0;
    }
    int error = likely(buf_is_sound(buf)) ? chain_prepare(chain, 1, buf->len) : EINVAL;
    if (!likely(!error))
        return error;
    chain_push(chain, buf);
    *buf = (weir_buf){NULL, 0, NULL};
    chain_changed(chain);
    return 0;
}

/* As weir__chain_seek(), but counting from `piece`, one at a time. */
static const weir_buf *seek_piece(const weir_buf *piece, size_t *offset) {
    for (; *offset >= piece->len; piece++)
        *offset -= piece->len;
    return piece;
}

const weir_buf *weir__chain_seek(struct byte_chain *chain, size_t *offset) {
    const weir_buf *first = chain_first(chain);
    if (!chain->heap || *offset < first->len)
        return seek_piece(first, offset);
    const size_t *positions = chain_index(chain);
    size_t low = chain->head + 1, high = chain->tail;
    while (high - low > 1) {
        size_t middle = low + (high - low) / 2;
        if (positions[middle] - chain->front <= *offset)
            low = middle;
        else
            high = middle;
    }
    *offset -= positions[low] - chain->front;
    return &chain->heap[low];
}

/* How many pieces `n` bytes touch, from `offset` in `piece` on. `n` is not 0. */
static size_t count_pieces(const weir_buf *piece, size_t offset, size_t n) {
    size_t last = offset + n - 1;
    return (size_t)(seek_piece(piece, &last) - piece) + 1;
}

/* Pushes another reference to part of a piece, or extends the last piece if they adjoin. */
static void push_slice(struct byte_chain *chain, const weir_buf *piece, size_t offset, size_t n) {
    weir_buf slice = {piece->data + offset, n, piece->private_};
    if (chain_adjoins(chain, &slice)) {
        chain_fill(chain, n);
    } else {
        refs_add(&block_of(piece)->refs);
        chain_push(chain, &slice);
    }
}

/* As chain_prepare(), for pieces that the chain must pay for, if it has a buffer pool. */
static int prepare_to_share(struct byte_chain *chain, size_t pieces, size_t bytes) {
    if (!chain->pool || bytes > SIZE_MAX - chain->len)
        return chain_prepare(chain, pieces, bytes);
    if (pieces <= chain_capacity(chain) - chain->tail && (!chain->heap || list_is_charged(chain)))
        return 0;
    return weir__chain_extend_charged(chain, pieces);
}

int weir_chain_share(weir_chain *to, const weir_chain *source, size_t offset, size_t n) {
    struct byte_chain *from = chain_of(source);
    if (offset > from->len || n > from->len - offset)
        return EINVAL;
    if (!n)
        return 0;
    const weir_buf *first = chain_first(from);
    const weir_buf *piece = weir__chain_seek(from, &offset);
    size_t skipped = (size_t)(piece - first);
    int error = prepare_to_share(chain_of(to), count_pieces(piece, offset, n), n);
    if (error)
        return chain_outcome(chain_of(to), error);
    /* Found again, since `to` may be the same chain, whose pieces may just have moved. */
    for (piece = &chain_pieces(from)[from->head + skipped]; n; piece++, offset = 0) {
        size_t part = min_size(piece->len - offset, n);
        push_slice(chain_of(to), piece, offset, part);
        n -= part;
    }
    chain_changed(chain_of(to));
    return 0;
}

/* Gives a whole list on the heap to an empty chain, in O(1). */
static void pass_heap(struct byte_chain *to, struct byte_chain *from) {
    to->len = from->len;
    to->head = from->head;
    to->tail = from->tail;
    to->heap = from->heap;
    to->heap_capacity = from->heap_capacity;
    to->front = from->front;
    to->list_block = from->list_block;
    from->len = from->head = from->tail = from->scanned = 0;
    from->heap = NULL;
}

/* Whether to copy `n` bytes of a piece, and not keep their whole block in use for them. The front
 * of a long piece is likely to be followed by the rest. If it is not, the bytes before it make up
 * for the waste. */
static bool is_crumb(struct byte_chain *to, const weir_buf *piece, size_t n) {
    const struct block *block = block_of(piece);
    const weir_buf *last = chain_last(to);
    size_t quarter = (size_t)(block->end - block->data) / 4;
    return block != block_of(last) && n < quarter && (piece->len < quarter || last->len < quarter);
}

/* Copies a piece to the end of a chain whose list has room for another, if that can be done. Bytes
 * stay in their own buffer pool, which may wipe them, and the user's memory is never copied.
 * `*may_acquire` is cleared once a block has been refused. */
static NOINLINE bool absorb_crumb(struct byte_chain *chain, const weir_buf *piece,
                                  bool *may_acquire) {
    const struct block *block = block_of(piece);
    weir_bufpool *pool = block_pool(block);
    size_t n = piece->len;
    if (!pool || n > pool->largest->size)
        return false;
    unsigned char *at;
    if (n <= chain_room(chain, &at) && at && block_pool(block_of(chain_last(chain))) == pool) {
        memcpy(at, piece->data, n);
        chain_fill(chain, n);
        return true;
    }
    if (!*may_acquire || chain->pool != pool)
        return false;
    size_t size = min_size(next_block_size(chain, n), (size_t)(block->end - block->data));
    weir_buf buf;
    if (!(*may_acquire = size <= pool->largest->size &&
                         !weir__chain_acquire_if_open(chain, chain->account,
                                                      class_holding(pool, size), size, &buf)))
        return false;
    chain_push(chain, &(weir_buf){memcpy(buf.data, piece->data, n), n, buf.private_});
    return true;
}

#define SLIDE_BYTES 256 /* a piece that is shorter costs much beside its place in a list */
#define SLIDE_PIECES 64 /* nor is a block to be left in more pieces than about this */

/* Counts a block's pieces among `count`. False if one of them has bytes from `start` to `end`. */
static bool lie_apart(const weir_buf *pieces, size_t count, const struct block *block,
                      const unsigned char *start, const unsigned char *end, size_t *references) {
    for (const weir_buf *piece = pieces; piece < pieces + count; piece++) {
        if (block_of(piece) != block)
            continue;
        ++*references;
        if (piece->data < end && piece->data + piece->len > start)
            return false;
    }
    return true;
}

/* Tiny frames whose headers are dropped would need a list many times the size of their block. So if
 * the bytes in between are nobody's, this moves the first `n` of `piece` down to the last of `to`.
 * It needs no room. `piece` is the first of `left` in its chain. */
static bool slide_crumb(struct byte_chain *to, const weir_buf *piece, size_t left, size_t n) {
    const struct block *block = block_of(piece);
    const weir_buf *last = chain_last(to);
    unsigned char *at = last->data + last->len;
    size_t size = (size_t)(block->end - block->data);
    if (block != block_of(last) || at >= piece->data || block->extras & BLOCK_OUTSIDE ||
        n >= min_size(size / 4, max_size(size / SLIDE_PIECES, SLIDE_BYTES)))
        return false;
    size_t references = 0, count = min_size(to->tail - to->head, SLIDE_PIECES + REFS_SEARCHED);
    if (!lie_apart(last + 1 - count, count, block, at, at + n, &references) ||
        !lie_apart(piece + 1, min_size(left - 1, REFS_SEARCHED), block, at, at + n, &references) ||
        !refs_are(&block->refs, references + 1))
        return false;
    weir__annotate_happens_after(block);
    memmove(at, piece->data, n);
    chain_fill(to, n);
    return true;
}

/* True if the first `n` bytes of a piece of `from` have been copied to `to`, which is not empty. */
static bool copy_crumb(struct byte_chain *to, struct byte_chain *from, const weir_buf *piece,
                       size_t n, bool *may_acquire) {
    if (is_crumb(to, piece, n))
        return absorb_crumb(to, &(weir_buf){piece->data, n, piece->private_}, may_acquire);
    return slide_crumb(to, piece, (size_t)(chain_last(from) - piece) + 1, n);
}

static NOINLINE int move_bytes(struct byte_chain *to, struct byte_chain *from, size_t n) {
    /* Pieces pile up only behind others, so a chain that keeps up with its input copies nothing. */
    bool all = n == from->len, piles_up = to->len, may_acquire = true;
    if (all && from->heap && !piles_up && (!from->list_block || from->pool == to->pool)) {
        pass_heap(to, from);
        chain_changed(to);
        return 0;
    }
    weir_buf *first = chain_first(from), *piece = first;
    int error = chain_prepare(to, all ? from->tail - from->head : count_pieces(first, 0, n), n);
    if (error)
        return error;
    from->len -= n;
    advance_front(from, n);
    for (; n && n >= piece->len; piece++) {
        n -= piece->len;
        if (piles_up && copy_crumb(to, from, piece, piece->len, &may_acquire))
            weir_buf_release(piece);
        else if (piles_up)
            chain_take_in(to, piece, piece->len);
        else
            chain_push(to, piece);
    }
    from->head += (size_t)(piece - first);
    if (n) {
        if (!(piles_up && copy_crumb(to, from, piece, n, &may_acquire)))
            push_slice(to, piece, 0, n);
        piece->data += n;
        piece->len -= n;
    }
    chain_fit(from);
    chain_changed(from);
    chain_changed(to);
    return 0;
}

int weir_chain_move(weir_chain *destination, weir_chain *source, size_t n) {
    struct byte_chain *to = chain_of(destination), *from = chain_of(source);
    if (to == from || n > from->len)
        return EINVAL;
    if (!n)
        return 0;
    /* Frames that are cut from one piece join up again, and then only the border moves. */
    weir_buf *first = chain_first(from);
    if (n >= first->len || !chain_adjoins(to, first) || n > SIZE_MAX - to->len ||
        !likely(!to->refused && !from->refused))
        return move_bytes(to, from, n);
    chain_fill(to, n);
    first->data += n;
    first->len -= n;
    from->len -= n;
    advance_front(from, n);
    return 0;
}

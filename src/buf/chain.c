/* The calls that pass pieces on: into a chain, and from one chain to another.
 *
 * They pass references, not bytes. The one exception is in a move, which copies crumbs: pieces that
 * are so short that they would waste a block, or a place in the list. */
#include "list.h"
#include "outside.h"
#include "reuse.h"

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

int weir_chain_append(weir_chain *queue, weir_buf *buf) {
    struct byte_chain *chain = chain_of(queue);
    if (!likely(buf->len)) {
        weir_buf_release(buf);
        return 0;
    }
    int error = likely(buf_is_sound(buf)) ? chain_prepare_to_accept(chain, 1, buf->len) : EINVAL;
    if (!likely(!error))
        return error;
    chain_push(chain, buf);
    *buf = (weir_buf){NULL, 0, NULL};
    chain_changed(chain);
    return 0;
}

int weir_chain_wrap(weir_chain *queue, const void *bytes, size_t n, void (*release)(void *context),
                    void *context) {
    struct byte_chain *chain = chain_of(queue);
    if (!n) {
        weir__outside_wrap_nothing(release, context);
        return 0;
    }
    if (!bytes)
        return EINVAL;
    if (n > PTRDIFF_MAX || n > UINTPTR_MAX - (uintptr_t)bytes)
        return EOVERFLOW;
    int error = chain_prepare_to_accept(chain, 1, n);
    if (error)
        return error;
    struct block *block = wrap_outside(bytes, n, release, context);
    if (!block)
        return ENOMEM;
    chain_push(chain, &(weir_buf){block->data, n, block});
    return 0;
}

/* Sharing. */

/* How many pieces `n` bytes touch, from `offset` in `piece` on. `n` is not 0. */
static size_t count_pieces(const weir_buf *piece, size_t offset, size_t n) {
    size_t count = 1;
    for (size_t end = offset + n; end > piece->len; end -= piece++->len)
        count++;
    return count;
}

/* Pushes another reference to part of a piece, or extends the last piece if they adjoin. */
static void push_slice(struct byte_chain *chain, const weir_buf *piece, size_t offset, size_t n) {
    weir_buf slice = {piece->data + offset, n, piece->private_};
    if (chain_adjoins(chain, &slice)) {
        chain_lengthen(chain, n);
    } else {
        refs_add(&block_of(piece)->refs);
        chain_push(chain, &slice);
    }
}

int weir_chain_share(weir_chain *to, const weir_chain *source, size_t offset, size_t n) {
    struct byte_chain *from = chain_of(source);
    if (offset > from->len || n > from->len - offset)
        return EINVAL;
    if (!n)
        return 0;
    const weir_buf *first = chain_first(from);
    const weir_buf *piece = chain_seek(from, &offset);
    size_t skipped = (size_t)(piece - first);
    int error = chain_prepare_to_share(chain_of(to), count_pieces(piece, offset, n), n);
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

/* Moving. A parser that passes on the payloads of frames leaves crumbs of two kinds. */

/* The first kind comes from a slow sender: a few bytes that would keep a whole block in use. The
 * front of a long piece is likely to be followed by the rest, so it is no crumb if the piece before
 * it is long too, and makes up for the waste. */
static bool wastes_block(struct byte_chain *to, const weir_buf *piece, size_t n) {
    const struct block *block = block_of(piece);
    const weir_buf *last = chain_last(to);
    size_t quarter = usable_bytes(block) / 4;
    return block != block_of(last) && n < quarter && (piece->len < quarter || last->len < quarter);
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

/* The second kind comes from tiny frames in one block. Once their headers are dropped, they would
 * need a list many times the size of that block. So this moves the first `n` bytes of `piece` down
 * to the last piece of `to`, over the header. It may write there only if it can find every
 * reference to the block in the two chains, and none has those bytes. `piece` is the first of
 * `left` in its chain. */
static bool slide_crumb(struct byte_chain *to, const weir_buf *piece, size_t left, size_t n) {
    const struct block *block = block_of(piece);
    const weir_buf *last = chain_last(to);
    unsigned char *at = piece_end(last);
    size_t size = usable_bytes(block);
    if (block != block_of(last) || at >= piece->data || block->extras & BLOCK_OUTSIDE ||
        n >= min_size(size / 4, max_size(size / SLIDE_PIECES, SLIDE_BYTES)))
        return false;
    size_t references = 0, count = min_size(chain_count(to), SLIDE_PIECES + REFS_SEARCHED);
    if (!lie_apart(last + 1 - count, count, block, at, at + n, &references) ||
        !lie_apart(piece + 1, min_size(left - 1, REFS_SEARCHED), block, at, at + n, &references) ||
        !refs_are(&block->refs, references + 1))
        return false;
    weir__annotate_happens_after(block);
    memmove(at, piece->data, n);
    chain_lengthen(to, n);
    return true;
}

/* True if the first `n` bytes of a piece of `from` have been copied to `to`, which is not empty. */
static bool copy_crumb(struct byte_chain *to, struct byte_chain *from, const weir_buf *piece,
                       size_t n, bool *may_acquire) {
    if (wastes_block(to, piece, n))
        return weir__chain_absorb(to, &(weir_buf){piece->data, n, piece->private_}, may_acquire);
    return slide_crumb(to, piece, (size_t)(chain_last(from) - piece) + 1, n);
}

/* Gives a whole long list to an empty chain, in O(1). */
static void pass_list(struct byte_chain *to, struct byte_chain *from) {
    to->len = from->len;
    to->head = from->head;
    to->tail = from->tail;
    to->long_list = from->long_list;
    to->list = from->list;
    from->len = from->head = from->tail = from->scanned = 0;
    from->long_list = NULL;
}

static NOINLINE int move_bytes(struct byte_chain *to, struct byte_chain *from, size_t n) {
    /* Crumbs pile up only behind other bytes, so a chain that keeps up copies nothing. */
    bool all = n == from->len, piles_up = to->len, may_acquire = true;
    if (all && from->long_list && !piles_up && (!from->list.block || from->pool == to->pool)) {
        pass_list(to, from);
        chain_changed(to);
        return 0;
    }
    weir_buf *first = chain_first(from), *piece = first;
    int error = chain_prepare_to_accept(to, all ? chain_count(from) : count_pieces(first, 0, n), n);
    if (error)
        return error;
    from->len -= n;
    chain_advance(from, n);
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
    if (n) { /* the last piece is split between the two */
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
    chain_lengthen(to, n);
    first->data += n;
    first->len -= n;
    from->len -= n;
    chain_advance(from, n);
    return 0;
}

/* The front of a chain: dropping bytes, looking at them, and making them contiguous.
 *
 * Only a pullup can fail for want of a block. So a program can always take bytes out, and so make
 * room. */
#include "list.h"
#include "outside.h"
#include "reuse.h"

/* Dropping bytes. */

/* Takes `n` bytes that the chain has out of its pieces and its length. */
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

static ALWAYS_INLINE void drop_front(struct byte_chain *chain, size_t n) {
    chain_advance(chain, n);
    drop_bytes(chain, n);
    chain_fit(chain);
}

void weir__chain_drop(struct byte_chain *chain, size_t n) {
    drop_front(chain, n);
}

void weir_chain_consume(weir_chain *queue, size_t n) {
    struct byte_chain *chain = chain_of(queue);
    n = min_size(n, chain->len);
    if (!n)
        return;
    drop_front(chain, n);
    chain_changed(chain);
}

void weir_chain_clear(weir_chain *chain) {
    chain_of(chain)->refused = false;
    weir_chain_consume(chain, SIZE_MAX);
}

/* Looking at bytes. */

/* Copies `n` bytes that the chain has, from `offset` in `piece` on. */
static ALWAYS_INLINE void copy_out(const weir_buf *piece, size_t offset, void *to, size_t n) {
    for (size_t done = 0; done < n; piece++, offset = 0) {
        size_t part = min_size(piece->len - offset, n - done);
        memcpy((unsigned char *)to + done, piece->data + offset, part);
        done += part;
    }
}

size_t weir_chain_peek(const weir_chain *queue, size_t offset, void *to, size_t n) {
    struct byte_chain *chain = chain_of(queue);
    n = min_size(n, excess(chain->len, offset));
    if (n) {
        const weir_buf *piece = chain_seek(chain, &offset);
        copy_out(piece, offset, to, n);
    }
    return n;
}

/* Whether `n` bytes that the chain has, from `offset` in `piece` on, are these. */
static bool pieces_match(const weir_buf *piece, size_t offset, const unsigned char *bytes,
                         size_t n) {
    /* The last byte settles most false starts without a call. */
    if (n <= piece->len - offset && piece->data[offset + n - 1] != bytes[n - 1])
        return false;
    for (size_t part; n; piece++, offset = 0, bytes += part, n -= part) {
        part = min_size(piece->len - offset, n);
        if (memcmp(piece->data + offset, bytes, part) != 0)
            return false;
    }
    return true;
}

/* The first offset from `from` up to `end` at which the bytes start, or SIZE_MAX. `n` is not 0, and
 * the chain has `n` bytes at each of those offsets. */
static ALWAYS_INLINE size_t search_chain(struct byte_chain *chain, size_t from, size_t end,
                                         const unsigned char *bytes, size_t n) {
    if (from >= end)
        return SIZE_MAX;
    size_t at = from;
    const weir_buf *piece = chain_seek(chain, &at);
    for (size_t start = from - at; start < end; start += piece++->len, at = 0) {
        size_t stop = min_size(piece->len, end - start);
        for (const unsigned char *found;
             at < stop && (found = memchr(piece->data + at, *bytes, stop - at)); at++) {
            at = (size_t)(found - piece->data);
            if (n == 1 || pieces_match(piece, at, bytes, n))
                return start + at;
        }
    }
    return SIZE_MAX;
}

size_t weir_chain_find(const weir_chain *chain, size_t offset, const void *bytes, size_t n) {
    if (n > chain->len || offset > chain->len - n)
        return SIZE_MAX;
    return n ? search_chain(chain_of(chain), offset, chain->len - n + 1, bytes, n) : offset;
}

/* How long the first `n` bytes are without a CR that ends them. */
static ALWAYS_INLINE size_t without_return(struct byte_chain *chain, size_t n) {
    if (!n)
        return 0;
    size_t offset = n - 1;
    const weir_buf *piece = chain_seek(chain, &offset);
    return n - (piece->data[offset] == '\r');
}

int weir_chain_read_line(weir_chain *queue, char *line, size_t size, size_t *len) {
    struct byte_chain *chain = chain_of(queue);
    if (!size)
        return EINVAL;
    /* The longest line has its CR at `size - 1`, and its LF at `size`. */
    size_t end = size < chain->len ? size + 1 : chain->len;
    size_t found = search_chain(chain, chain->scanned, end, (const unsigned char *)"\n", 1);
    size_t length = without_return(chain, min_size(found, end));
    if (length >= size || found == SIZE_MAX) {
        chain->scanned = max_size(chain->scanned, min_size(found, end));
        return length >= size ? EMSGSIZE : EAGAIN;
    }
    copy_out(chain_first(chain), 0, line, length);
    line[length] = '\0';
    weir__annotate_written(line + length, 1);
    if (len) {
        *len = length;
        weir__annotate_written(len, sizeof *len);
    }
    weir_chain_consume(queue, found + 1);
    return 0;
}

/* Making bytes contiguous. */

/* Copies the first `n` bytes, which span pieces, to `to.data`, and makes them one piece. `to` is a
 * new block, or else a place in the first piece's own block, and then no reference of its own. */
static void gather_front(struct byte_chain *chain, size_t n, weir_buf to) {
    weir_buf old = *chain_first(chain);
    if (to.data != old.data)
        memmove(to.data, old.data, old.len);
    size_t gained = n - old.len;
    copy_out(chain_first(chain) + 1, 0, to.data + old.len, gained);
    /* Set the first piece aside, drop what it has gained, and put the whole in its place. No byte
     * changes its offset, but the second piece may have a new start. */
    chain->head++;
    drop_bytes(chain, gained);
    if (chain->long_list && chain->head < chain->tail)
        chain_index(chain)[chain->head] = chain->list.front + n;
    chain_pieces(chain)[--chain->head] = (weir_buf){to.data, n, to.private_};
    chain->len += gained;
    chain_fit(chain);
    if (old.private_ != to.private_)
        block_release(block_of(&old));
    chain_changed(chain);
}

/* Finds a place in the first piece's own block where it can grow to `n` bytes. */
static bool widen_in_place(struct byte_chain *chain, size_t n, weir_buf *out) {
    *out = *chain_first(chain);
    struct block *block = block_of(out);
    if (n > (size_t)(block->end - block->start))
        return false;
    if (block->extras & BLOCK_LARGE) {
        if (!refs_are(&block->refs, 2)) /* the chain's, and the extra one: see outside.c */
            return false;
        weir__annotate_happens_after(block);
        return n <= (size_t)(block->end - out->data);
    }
    if (!block_is_sole(block)) {
        /* The other references may be the chain's own, if it has reused a gap. */
        out->data = block->end - n;
        return weir__chain_gap_at(chain, block, out->data, chain_first(chain)) >= n;
    }
    /* It stays where it is if it can, and uses up the headroom only if it must. */
    if (n > (size_t)(block->end - out->data))
        out->data = n <= usable_bytes(block) ? block->data : block->start;
    return true;
}

/* Its own block comes first, so that a frame can be completed when the budget is spent. */
static int widen_first_piece(struct byte_chain *chain, size_t n, weir_buf *out) {
    int error = widen_in_place(chain, n, out) ? 0 : chain_acquire(chain, n, out);
    if (error != ENOBUFS)
        return error;
    weir__chain_watch(chain);
    return widen_in_place(chain, n, out) ? 0 : error; /* another holder may just have left */
}

int weir_chain_pullup(weir_chain *queue, size_t n, const void **out) {
    struct byte_chain *chain = chain_of(queue);
    if (n > chain->len)
        return EINVAL;
    if (n && n > chain_first(chain)->len) {
        weir_buf whole;
        int error = widen_first_piece(chain, n, &whole);
        if (error)
            return chain_outcome(chain, error);
        gather_front(chain, n, whole);
    }
    *out = chain->len ? chain_first(chain)->data : NULL;
    weir__annotate_written(out, sizeof *out);
    return 0;
}

/* A chain that is pulled up again is likely to go on growing. It gets space to grow into, as much
 * of it as fits, so that each byte is copied O(1) times. */
int weir_chain_pullup_large(weir_chain *queue, size_t n, const void **out) {
    struct byte_chain *chain = chain_of(queue);
    int error = weir_chain_pullup(queue, n, out);
    if (error != EMSGSIZE)
        return error;
    const weir_buf *first = chain_first(chain);
    size_t spare = block_of(first)->extras & BLOCK_LARGE ? min_size(first->len, SIZE_MAX - n) : 0;
    weir_buf whole;
    while ((error = weir__acquire_large(chain->pool, chain->account, n + spare, &whole)) && spare)
        spare /= 4;
    if (error)
        return chain_outcome(chain, error);
    gather_front(chain, n, whole);
    *out = whole.data;
    weir__annotate_written(out, sizeof *out);
    return 0;
}

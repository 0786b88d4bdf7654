/* The calls that read a chain's bytes: copying them out, searching them and cutting them in lines.
 */
#include "chain.h"

/* Most searches begin in the first piece. */
static ALWAYS_INLINE const weir_buf *piece_at(struct byte_chain *chain, size_t *offset) {
    const weir_buf *first = chain_first(chain);
    return likely(*offset < first->len) ? first : weir__chain_seek(chain, offset);
}

size_t weir_chain_peek(const weir_chain *queue, size_t offset, void *to, size_t n) {
    struct byte_chain *chain = chain_of(queue);
    n = min_size(n, excess(chain->len, offset));
    if (n) {
        const weir_buf *piece = piece_at(chain, &offset);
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
    const weir_buf *piece = piece_at(chain, &at);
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
    const weir_buf *piece = piece_at(chain, &offset);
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

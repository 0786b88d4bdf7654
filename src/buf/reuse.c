/* A chain that is refused a block looks for space in those that it has, and wraps round in them.
 * A pullup looks there first.
 *
 * So a chain can gain space though its account gains no room: when it consumes, or when another
 * holder lets go of a block. It marks its blocks as awaited, and either event then tells the
 * account's waiters. */
#include "chain.h"

static unsigned char *end_of(const weir_buf *piece) {
    return piece->data + piece->len;
}

/* How many bytes from `at` on are in no piece but `besides`, which may be NULL. 0 unless the pieces
 * that are searched are the only references to the block. */
static size_t unused_from(struct byte_chain *chain, const struct block *block,
                          const unsigned char *at, const weir_buf *besides) {
    const unsigned char *end = block->end;
    size_t references = 0;
    for (size_t i = 0; i < few_pieces(chain); i++) {
        const weir_buf *piece = one_of_few(chain, i);
        if (block_of(piece) != block)
            continue;
        references++;
        if (piece != besides && end_of(piece) > at && piece->data < end)
            end = piece->data > at ? piece->data : at;
    }
    if (block->extras & BLOCK_OUTSIDE || !refs_are(&block->refs, references))
        return 0;
    weir__annotate_happens_after(block);
    return (size_t)(end - at);
}

weir_buf weir__chain_wrap_round(struct byte_chain *chain, size_t least, bool has_room) {
    bool was_awaited[CHAIN_SEARCHED] = {false}, best_was_awaited = false;
    for (size_t i = 0; i < few_pieces(chain); i++)
        was_awaited[i] = refs_awaited(&block_of(one_of_few(chain, i))->refs);
    weir__chain_await_space(chain); /* first, or another holder could leave unnoticed */
    weir_buf best = {NULL, 0, NULL};
    for (size_t i = 0; i < 2 * few_pieces(chain); i++) {
        const weir_buf *piece = one_of_few(chain, i / 2);
        struct block *block = block_of(piece);
        unsigned char *at = i % 2 ? end_of(piece) : block->start;
        bool adjoins = i % 2 && piece == chain_last(chain);
        if (adjoins && has_room)
            continue;
        size_t len = unused_from(chain, block, at, NULL);
        if (len >= least && (len > best.len || adjoins)) {
            best = (weir_buf){at, len, block};
            best_was_awaited = was_awaited[i / 2];
        }
    }
    if (best.len) {
        chain->awaiting_paused |= best_was_awaited;
        refs_await(&block_of(&best)->refs, false);
        refs_add(&block_of(&best)->refs);
    }
    chain->refused |= !best.len && chain->account;
    return best;
}

/* Finds room for the first piece to grow to `n` bytes in its own block. */
static bool widen_in_place(struct byte_chain *chain, size_t n, weir_buf *out) {
    *out = *chain_first(chain);
    struct block *block = block_of(out);
    if (n > (size_t)(block->end - block->start))
        return false;
    if (block->extras & BLOCK_LARGE) {
        if (!refs_are(&block->refs, 2)) /* see outside.c */
            return false;
        weir__annotate_happens_after(block);
        return n <= (size_t)(block->end - out->data);
    }
    if (!block_is_sole(block)) {
        /* The other references may be the chain's own, if it has wrapped round. */
        out->data = block->end - n;
        return unused_from(chain, block, out->data, chain_first(chain)) >= n;
    }
    if (n > (size_t)(block->end - out->data))
        out->data = n <= (size_t)(block->end - block->data) ? block->data : block->start;
    return true;
}

/* Its own block comes first, so that a frame can be completed when the budget is spent. */
static int widen_first_piece(struct byte_chain *chain, size_t n, weir_buf *out) {
    int error = widen_in_place(chain, n, out) ? 0 : chain_acquire(chain, n, out);
    if (error != ENOBUFS)
        return error;
    weir__chain_await_space(chain);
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
            return error;
        weir__chain_gather(chain, n, whole);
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
        return error;
    weir__chain_gather(chain, n, whole);
    *out = whole.data;
    weir__annotate_written(out, sizeof *out);
    return 0;
}

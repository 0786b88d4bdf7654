/* Finding gaps in a chain's own blocks. reuse.h has the idea.
 *
 * A search looks only at the first few pieces and the last, so its cost is bounded. That is all of
 * a chain that holds little, which is the one that cannot make room by sending. */
#include "reuse.h"

#include "shortfall.h"

static size_t few_pieces(struct byte_chain *chain) {
    return min_size(chain_count(chain), REFS_SEARCHED);
}

static const weir_buf *one_of_few(struct byte_chain *chain, size_t index) {
    return index + 1 == few_pieces(chain) ? chain_last(chain) : chain_first(chain) + index;
}

static size_t own_references(struct byte_chain *chain, const struct block *block) {
    size_t count = 0;
    for (size_t i = 0; i < few_pieces(chain); i++)
        count += block_of(one_of_few(chain, i)) == block;
    return count;
}

size_t weir__chain_gap_at(struct byte_chain *chain, const struct block *block,
                          const unsigned char *at, const weir_buf *besides) {
    if (block->extras & BLOCK_OUTSIDE || !refs_are(&block->refs, own_references(chain, block)))
        return 0;
    weir__annotate_happens_after(block);
    const unsigned char *end = block->end;
    for (size_t i = 0; i < few_pieces(chain); i++) {
        const weir_buf *piece = one_of_few(chain, i);
        if (block_of(piece) == block && piece != besides && piece_end(piece) > at &&
            piece->data < end)
            end = piece->data > at ? piece->data : at;
    }
    return (size_t)(end - at);
}

/* A holder that leaves tells the account that pays for the block, so only the chain's own account's
 * blocks are marked. Another's takes none of this chain's room. */
void weir__chain_watch(struct byte_chain *chain) {
    for (size_t i = 0; chain->account && i < few_pieces(chain); i++) {
        struct block *block = block_of(one_of_few(chain, i));
        if (!(block->extras & BLOCK_OUTSIDE) && block->account == chain->account)
            refs_await(&block->refs, own_references(chain, block));
    }
}

/* The gap after the last piece if it has `least` bytes, since that needs no new piece; or else the
 * widest that has. A gap starts where a block does, or where a piece ends. */
static weir_buf find_gap(struct byte_chain *chain, size_t least, bool has_tailroom) {
    weir_buf best = {NULL, 0, NULL};
    for (size_t i = 0; i < few_pieces(chain); i++) {
        const weir_buf *piece = one_of_few(chain, i);
        struct block *block = block_of(piece);
        size_t len = weir__chain_gap_at(chain, block, block->start, NULL);
        if (len >= least && len > best.len)
            best = (weir_buf){block->start, len, block};
        bool is_last = piece == chain_last(chain);
        if (is_last && has_tailroom)
            break;
        len = weir__chain_gap_at(chain, block, piece_end(piece), NULL);
        if (len >= least && (len > best.len || is_last))
            best = (weir_buf){piece_end(piece), len, block};
    }
    return best;
}

int weir__chain_take_gap(struct byte_chain *chain, size_t least, bool has_tailroom, weir_buf *out) {
    weir__chain_watch(chain);
    *out = find_gap(chain, least, has_tailroom);
    if (!out->len)
        return ENOBUFS;
    refs_add(&block_of(out)->refs);
    return 0;
}

/* A search prefers the gap that follows the last piece, so it takes a second to find a wider one.
 */
void weir__chain_note_addition(struct byte_chain *chain, size_t n, size_t fitted) {
    size_t gap = find_gap(chain, 1, false).len;
    gap = max_size(gap, find_gap(chain, gap + 1, false).len);
    weir__own_note()->shortfall = (struct shortfall){
        .budget = &chain->pool->budget, .account = chain->account, .most = n, .own = fitted + gap};
}

/* It keeps to a large alignment, so that O_DIRECT still works. */
size_t weir__chain_stint(struct byte_chain *chain, size_t least, size_t most) {
    weir_bufpool *pool = chain->pool;
    size_t size = weir__space_stint(&pool->budget, chain->account, least, most);
    return pool->alignment > CACHE_LINE ? min_size(round_up(size, pool->alignment), most) : size;
}

/* An empty chain has no gaps. It keeps its flag, since it may yet be given pieces that have. */
void weir__chain_tell(struct byte_chain *chain) {
    if (!chain->len)
        return;
    chain->refused = false;
    weir__space_tell(&chain->pool->budget, chain->account);
}

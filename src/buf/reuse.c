/* A chain that is refused a block looks for space in those that it has, and wraps round in them. So
 * it can come to succeed though its account gains no room, and the account's waiters must be told.
 *
 * A chain gains space only through a call on itself, or when another holder leaves one of its
 * blocks. For the first, a refusal sets `refused`, and the next call that may give it space clears
 * that and tells. For the second, it marks its shared blocks before it searches them, so a holder
 * either has left by then, or clears the mark and tells. A waiter that is told tries again, and a
 * refusal sets both anew, so none is missed. Nothing tells but a change that the program made, and
 * each flag tells once, so no loop spins and a refusal costs a bounded number of locks. */
#include "chain.h"

#include "../budget/space.h"
#include "shortfall.h"

static unsigned char *end_of(const weir_buf *piece) {
    return piece->data + piece->len;
}

/* A search looks at the first few pieces and the last, which is all of a chain that holds little.
 */
static size_t few_pieces(struct byte_chain *chain) {
    return min_size(chain->tail - chain->head, REFS_SEARCHED);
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

size_t weir__chain_unused(struct byte_chain *chain, const struct block *block,
                          const unsigned char *at, const weir_buf *besides) {
    if (block->extras & BLOCK_OUTSIDE || !refs_are(&block->refs, own_references(chain, block)))
        return 0;
    weir__annotate_happens_after(block);
    const unsigned char *end = block->end;
    for (size_t i = 0; i < few_pieces(chain); i++) {
        const weir_buf *piece = one_of_few(chain, i);
        if (block_of(piece) == block && piece != besides && end_of(piece) > at && piece->data < end)
            end = piece->data > at ? piece->data : at;
    }
    return (size_t)(end - at);
}

/* A holder tells the account that pays for the block. Another's takes none of this chain's room. */
void weir__chain_watch(struct byte_chain *chain) {
    for (size_t i = 0; chain->account && i < few_pieces(chain); i++) {
        struct block *block = block_of(one_of_few(chain, i));
        if (!(block->extras & BLOCK_OUTSIDE) && block->account == chain->account)
            refs_await(&block->refs, own_references(chain, block));
    }
}

static weir_buf find_gap(struct byte_chain *chain, size_t least, bool has_room) {
    weir_buf best = {NULL, 0, NULL};
    for (size_t i = 0; i < 2 * few_pieces(chain); i++) {
        const weir_buf *piece = one_of_few(chain, i / 2);
        struct block *block = block_of(piece);
        unsigned char *at = i % 2 ? end_of(piece) : block->start;
        bool adjoins = i % 2 && piece == chain_last(chain);
        size_t len = adjoins && has_room ? 0 : weir__chain_unused(chain, block, at, NULL);
        if (len >= least && (len > best.len || adjoins))
            best = (weir_buf){at, len, block};
    }
    return best;
}

weir_buf weir__chain_wrap_round(struct byte_chain *chain, size_t least, bool has_room) {
    weir__chain_watch(chain);
    weir_buf best = find_gap(chain, least, has_room);
    if (best.len)
        refs_add(&block_of(&best)->refs);
    return best;
}

/* A search prefers the gap that follows the last piece, so it takes a second to find a wider one.
 */
void weir__chain_note_addition(struct byte_chain *chain, size_t n, size_t fitted) {
    size_t gap = find_gap(chain, 1, false).len;
    gap = max_size(gap, find_gap(chain, gap + 1, false).len);
    weir__own_note()->shortfall = (struct shortfall){
        .budget = &chain->pool->budget, .account = chain->account, .most = n, .own = fitted + gap};
}

size_t weir__chain_stint(struct byte_chain *chain, size_t least, size_t most) {
    weir_bufpool *pool = chain->pool;
    size_t size = weir__space_stint(&pool->budget, chain->account, least, most);
    return pool->alignment > CACHE_LINE ? min_size(round_up(size, pool->alignment), most) : size;
}

/* An empty chain has no space, but may yet be given some. */
void weir__chain_tell(struct byte_chain *chain) {
    if (!chain->len)
        return;
    chain->refused = false;
    weir__space_tell(&chain->pool->budget, chain->account);
}

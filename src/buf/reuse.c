/* A chain that is refused a block looks for space in those that it has, and wraps round in them.
 * Two things follow.
 *
 * It can gain space though its account gains no room: when it consumes, or when another holder lets
 * go of a block. So it marks its blocks as awaited, and either event tells the account's waiters.
 *
 * A stream whose reads end in the middle of a message could keep one block for ever. Bytes that the
 * user has seen must not move, and there is no room for a second block. So while others wait, the
 * last few new bytes go to a bridge, outside the budget. Once the chain has been consumed as far as
 * that, the block is free, and the chain waits its turn for the next. */
#include "chain.h"

#include "../budget/account.h"
#include <stdlib.h>

#define BRIDGE_BYTES 256

/* It looks at its first few pieces and its last, which is all of a chain that holds little. */
static size_t few_pieces(struct byte_chain *chain) {
    return min_size(chain->tail - chain->head, CHAIN_SEARCHED);
}

static const weir_buf *one_of_few(struct byte_chain *chain, size_t index) {
    return index + 1 == few_pieces(chain) ? chain_last(chain) : chain_first(chain) + index;
}

static unsigned char *end_of(const weir_buf *piece) {
    return piece->data + piece->len;
}

size_t weir__chain_unused_from(struct byte_chain *chain, const struct block *block,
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

void weir__chain_await_space(struct byte_chain *chain) {
    for (size_t i = 0; chain->account && i < few_pieces(chain); i++) {
        struct block *block = block_of(one_of_few(chain, i));
        if (!(block->extras & BLOCK_OUTSIDE) && block->account == chain->account)
            refs_await(&block->refs, true);
    }
}

void weir__block_gained_space(struct block *block) {
    refs_await(&block->refs, false);
    weir__account_tell_of_space(block->cls, block->account);
}

weir_buf weir__chain_wrap_round(struct byte_chain *chain, size_t least, bool has_room) {
    weir__chain_await_space(chain); /* first, or another holder could leave unnoticed */
    weir_buf best = {NULL, 0, NULL};
    for (size_t i = 0; i < 2 * few_pieces(chain); i++) {
        const weir_buf *piece = one_of_few(chain, i / 2);
        struct block *block = block_of(piece);
        unsigned char *at = i % 2 ? end_of(piece) : block->start;
        bool adjoins = i % 2 && piece == chain_last(chain);
        if (adjoins && has_room)
            continue;
        size_t len = weir__chain_unused_from(chain, block, at, NULL);
        if (len >= least && (len > best.len || adjoins))
            best = (weir_buf){at, len, block};
    }
    if (best.len) {
        refs_await(&block_of(&best)->refs, false);
        refs_add(&block_of(&best)->refs);
    }
    return best;
}

static void free_bridge(void *bytes) {
    free(bytes);
}

/* One at a time, which bounds the memory that no limit counts. */
static bool may_have_bridge(struct byte_chain *chain) {
    for (size_t i = 0; i < few_pieces(chain); i++) {
        struct block *block = block_of(one_of_few(chain, i));
        if (block->extras & BLOCK_OUTSIDE &&
            container_of(block, struct outside, block)->release == free_bridge)
            return true;
    }
    return few_pieces(chain) == CHAIN_SEARCHED;
}

/* If memory is short, the bytes stay where they are. */
void weir__chain_step_out(struct byte_chain *chain, size_t n) {
    struct block *block = block_of(chain_last(chain));
    if (may_have_bridge(chain) || !weir__budget_is_wanted(block->cls->budget, block->account))
        return;
    int saved = errno;
    n = min_size(n, BRIDGE_BYTES);
    void *copy = malloc(n);
    weir_chain bridge = {0};
    if (copy && !chain_prepare(chain, 1, 0) &&
        !weir_chain_wrap(&bridge, memcpy(copy, end_of(chain_last(chain)) - n, n), n, free_bridge,
                         copy)) {
        chain->len -= n;
        bool emptied = !(chain_last(chain)->len -= n);
        chain->tail -= emptied;
        chain_push(chain, chain_first(chain_of(&bridge)));
        if (emptied)
            block_release(block);
    } else {
        free(copy);
    }
    errno = saved;
}

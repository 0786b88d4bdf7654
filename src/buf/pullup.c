/* The calls that make the front of a chain contiguous. */
#include "chain.h"

/* Moves the first `n` bytes, which span pieces, to the start of `to`, which becomes one piece. */
static void gather_front(struct byte_chain *chain, size_t n, weir_buf to) {
    weir_buf old = *chain_first(chain);
    if (to.data != old.data)
        memmove(to.data, old.data, old.len);
    size_t missing = n - old.len;
    copy_out(chain_first(chain) + 1, 0, to.data + old.len, missing);
    /* Set the first piece aside, drop what it has gained, and put the whole in its place. */
    chain->head++;
    drop_bytes(chain, missing);
    if (chain->heap && chain->head < chain->tail)
        chain_index(chain)[chain->head] = chain->front + n;
    chain_pieces(chain)[--chain->head] = (weir_buf){to.data, n, to.private_};
    chain->len += missing;
    chain_fit(chain);
    if (old.private_ != to.private_)
        block_release(block_of(&old));
    chain_changed(chain);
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
        return weir__chain_unused(chain, block, out->data, chain_first(chain)) >= n;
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

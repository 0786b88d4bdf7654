/* How a chain gets a block, and what it does when it is refused one.
 *
 * It then looks for a gap in the blocks that it has: bytes that none of its pieces covers, in a
 * block to which nobody else refers. So a few bytes that are left in a large block do not stop a
 * stream, and no byte has to move.
 *
 * A refused chain can therefore come to succeed though its account gains no room, and the account's
 * waiters must be told when it may. A gap opens in only two ways:
 *
 *   - Through a call on the chain. A refusal sets `refused`, and the next call that may open a gap
 *     clears that and tells.
 *   - When another holder leaves one of its blocks. The chain marks its shared blocks as awaited
 *     before it searches them. So a holder either has left by then, or clears the mark and tells.
 *
 * A waiter that is told tries again, and a refusal sets both anew, so none is missed. Only a change
 * that the program made tells, and each flag tells once, so no loop spins. */
#ifndef WEIR_BUF_REUSE_H
#define WEIR_BUF_REUSE_H

#include "../budget/space.h"
#include "chain.h"

static inline int chain_acquire(struct byte_chain *chain, size_t size, weir_buf *out) {
    if (chain->account)
        return weir_account_acquire(chain->account, size, out);
    return chain->pool ? weir_buf_acquire(chain->pool, size, out) : EINVAL;
}

/* The same, but it gives fewer bytes if room is short, or `size` is above the largest class. */
static inline int chain_acquire_some(struct byte_chain *chain, size_t size, weir_buf *out) {
    if (chain->account)
        return weir__account_acquire_some(chain->account, size, out);
    return weir__buf_acquire_some(chain->pool, size, out);
}

/* Marks the chain's shared blocks. It comes before the last search that may end in ENOBUFS. */
void weir__chain_watch(struct byte_chain *chain);
/* How long the gap is that starts `at`, if the piece `besides` is left out; that may be NULL. */
size_t weir__chain_gap_at(struct byte_chain *chain, const struct block *block,
                          const unsigned char *at, const weir_buf *besides);
/* Watches, and gives a gap of at least `least` bytes as a new reference; or ENOBUFS, with `*out`
 * zeroed. `least` is not 0. A caller that `has_tailroom` already is given another gap than that. */
int weir__chain_take_gap(struct byte_chain *chain, size_t least, bool has_tailroom, weir_buf *out);
/* How much of its own space a stream should fill, from `least` to `most`: see weir__space_stint().
 */
size_t weir__chain_stint(struct byte_chain *chain, size_t least, size_t most);
/* Tells the next notify what a refused addition of `n` bytes lacks, before that is undone. `fitted`
 * of them went into the piece at that end. */
void weir__chain_note_addition(struct byte_chain *chain, size_t n, size_t fitted);
COLD void weir__chain_tell(struct byte_chain *chain);

/* Ends every call that may be refused. */
static inline int chain_outcome(struct byte_chain *chain, int error) {
    if (likely(!error))
        return 0;
    if (error == ENOBUFS)
        chain->refused = chain->account != NULL;
    else if (error == ENOMEM && chain->pool)
        weir__space_undone(&chain->pool->budget);
    return error;
}

/* Ends every call that has taken bytes out, or put in pieces that the chain did not acquire. */
static inline void chain_changed(struct byte_chain *chain) {
    if (!likely(!chain->refused))
        weir__chain_tell(chain);
}

#endif

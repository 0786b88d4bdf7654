/* How much room a notify waits for.
 *
 * It is given only a size. A buffer of that size needs one block, and a charge just those bytes.
 * But a chain makes do with smaller blocks and with the space that it has. To wait for too much may
 * be to wait for ever, and to wait for too little is to spin. So a chain that is refused leaves
 * word for its thread's next notify. The word may be stale, or meant for another waiter. So it only
 * ever shortens a wait, and is used once: a request that is tried too early then waits as usual. */
#ifndef WEIR_BUF_SHORTFALL_H
#define WEIR_BUF_SHORTFALL_H

#include "bufpool.h"

struct shortfall {
    const weir_bufpool *pool; /* these two are only compared */
    const weir_account *account;
    size_t most;        /* bytes to be put in; a message may have fewer, as the notify says */
    size_t own;         /* of them, those that need no new block */
    size_t most_blocks; /* that one read can fill; 0 for an addition */
};

void weir__shortfall_note(const struct shortfall *shortfall);
/* The room that is needed for `size` bytes, or SIZE_MAX if no amount is enough. `*is_addition` says
 * whether they are known to be for an add or a prepend. */
size_t weir__shortfall_cost(weir_bufpool *pool, const weir_account *account, size_t size,
                            bool *is_addition);

#endif

/* How much room a notify waits for.
 *
 * It is given only a size. A buffer of that size needs one block, and a charge just those bytes.
 * But a chain makes do with smaller blocks and with the space that it has. To wait for too much may
 * be to wait for ever, and to wait for too little is to spin. So a chain that is refused leaves
 * word for its thread's next notify. That is used once, so a request that is mistaken for the
 * chain's and tried too early then waits as usual. */
#ifndef WEIR_BUF_SHORTFALL_H
#define WEIR_BUF_SHORTFALL_H

#include "bufpool.h"

struct shortfall {
    const weir_bufpool *pool; /* these two are only compared */
    const weir_account *account;
    /* The bytes to be put in. They differ for a message, whose length the notify estimates. */
    size_t least, most;
    size_t own;         /* of them, those that need no new block */
    size_t most_blocks; /* that one read can fill; 0 for an addition */
};

void weir__shortfall_note(const struct shortfall *shortfall);
/* The room that is needed for `size` bytes, or SIZE_MAX if no amount is enough. `*is_chains` says
 * whether they are known to be for a chain. */
size_t weir__shortfall_cost(weir_bufpool *pool, const weir_account *account, size_t size,
                            bool *is_chains);

#endif

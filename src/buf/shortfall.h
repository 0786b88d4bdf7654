/* How much room a notify waits for.
 *
 * It is given only a size. A buffer of that size needs one block, and a charge just those bytes.
 * But a chain makes do with smaller blocks and with the space that it has, and a reader does not
 * know how long the next message is. To wait for too much may be to wait for ever, and to wait for
 * too little is to spin. So a chain that is refused leaves its shortfall in the thread's note. */
#ifndef WEIR_BUF_SHORTFALL_H
#define WEIR_BUF_SHORTFALL_H

#include "../budget/note.h"
#include "bufpool.h"

/* The room that is needed for `size` bytes, or SIZE_MAX if no amount is enough. `*is_addition` says
 * whether they are known to be for an add or a prepend. */
size_t weir__shortfall_cost(weir_bufpool *pool, const weir_account *account, size_t size,
                            bool *is_addition);

#endif

/* What a refused call leaves for the notify that follows it on the same thread.
 *
 * A notify is given only a size and a waiter, and nothing ties it to the call that was refused. So
 * a note may be stale, or meant for another waiter, and its pointers are only ever compared. Each
 * half is used once. */
#ifndef WEIR_BUDGET_NOTE_H
#define WEIR_BUDGET_NOTE_H

#include "budget.h"

/* What a chain lacked, in bytes. buf/shortfall.c works out from this how much room to wait for. */
struct shortfall {
    const struct budget *budget; /* NULL if there is none */
    const weir_account *account;
    /* The bytes to be put in are from `least` to `most`; between those, the notify's size counts.
     * Only `least` can lengthen a wait, so any later claim on the thread sets it to 0. */
    size_t least, most;
    size_t own;         /* of them, those that need no new block */
    size_t most_blocks; /* that one read can fill; 0 for an addition */
};

struct note {
    struct shortfall shortfall;
    /* The account that was refused, or NULL, and its count of news at the time: see news.c. */
    const weir_account *refused;
    uint32_t news;
};

/* The calling thread's. A fiber must not keep the pointer across any of the user's code. */
struct note *weir__own_note(void);

#endif

/* The waiters of accounts. Everything here needs the budget's lock. */
#ifndef WEIR_BUDGET_BLOCKED_H
#define WEIR_BUDGET_BLOCKED_H

#include "share.h"

/* Follows whatever may bring a waiter of this account, or of one within it, nearer to its answer.
 * Needs the family's lock too. */
void weir__blocked_update(weir_account *account);
/* Looks into the first family that waits for the budget, whose key is at most `room`. */
void weir__blocked_serve(struct budget *budget, size_t room, size_t *steps);
/* Gives ECANCELED to an account's waiters, until `*steps` runs out. */
void weir__blocked_cancel(weir_account *account, size_t *steps);

/* These need only the budget's lock. */

/* Queues a waiter; weir__blocked_update() must follow. False if out of memory. */
bool weir__blocked_add(weir_account *account, struct waiter *waiter, size_t cost);
size_t weir__blocked_count(const weir_account *account);
/* For an account that is going, and has no waiter. */
void weir__blocked_free(weir_account *account);

#endif

/* Who is served, and for whom room is kept. Everything here needs the budget's lock, and unless it
 * says otherwise, must not have a family's. An `account` of NULL is the budget alone. */
#ifndef WEIR_BUDGET_WAIT_H
#define WEIR_BUDGET_WAIT_H

#include "offers.h"

/* Has the monitor tell the lines of each waiter that joins or leaves. */
void weir__wait_init(struct budget *budget);

/* Answers the waiters that can be answered. It is the budget's serve_function. */
bool weir__wait_serve(struct monitor *monitor);
/* Ends the offers, and the keeping, whose time is up. The next to serve may then run callbacks, so
 * calls that only read do not come here. */
void weir__wait_expire(struct budget *budget);
/* For the child of a fork. */
void weir__wait_forget(struct budget *budget);
/* After a lower limit: has the waiters that cost more than all of it refused. */
void weir__wait_check_all(struct budget *budget);
/* Notes that a claim has taken `bytes`. `covered` is the account whose guarantee met the last of
 * them, or NULL. The caller refreshes the claim's line afterwards. */
void weir__wait_overtake(struct budget *budget, weir_account *account, const weir_account *covered,
                         size_t bytes);
/* Notes that a line has refused a claim only because its room is kept or held. */
void weir__line_lose_patience(struct line *line);
#endif

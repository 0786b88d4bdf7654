/* The room that callbacks have been told of. Everything here needs the budget's lock, and must not
 * have a family's. An `account` of NULL is the budget alone. */
#ifndef WEIR_BUDGET_OFFERS_H
#define WEIR_BUDGET_OFFERS_H

#include "turns.h"

/* The offer that a claim has come for. `bytes` is 0 if there was none. */
struct invitation {
    struct line *line; /* that made it */
    size_t bytes;
    enum offer_kind kind;
    bool challenged; /* the claim may not take room that is offered */
};

/* Tells a callback that there is room, with an offer of that kind. */
void weir__line_tell(struct claimant *callback, enum offer_kind kind);

/* For claims, in the order in which they call them. */

/* Withdraws one offer from the claim's own line, or else the nearest above that has any, so that
 * the claim can have that room. */
struct invitation weir__line_arrive(struct budget *budget, const struct claim *claim);
/* Undoes that, for a claim that must drop the lock and start again. */
void weir__line_put_back(struct invitation offer);
/* Ends a claim, whose result is `error`. */
void weir__line_depart(struct budget *budget, const struct claim *claim,
                       struct invitation invitation, int error);

/* The other ways in which offers end. */

/* The `decline` of the budget's member, but with the lock. */
void weir__line_decline(struct budget *budget, weir_account *account, enum offer_kind kind);
/* Gives ECANCELED to an account's own waiters, and withdraws their offers. False if it stopped
 * after a step's worth. */
bool weir__line_cancel(weir_account *account);
/* Ends all that a line has offered. */
void weir__line_lapse(struct line *line);

#endif

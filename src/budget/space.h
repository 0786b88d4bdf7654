/* What chains need of a budget, besides blocks. These take the budget's lock themselves, but for
 * the hook weir__space_construct(), the inline functions, and those that say that they need it.
 * An `account` of NULL is the budget alone. */
#ifndef WEIR_BUDGET_SPACE_H
#define WEIR_BUDGET_SPACE_H

#include "account.h"

/* Charges a large block, whose memory the caller sees to. Like any block, and unlike a charge, it
 * keeps a closed account alive. Returns as weir_account_acquire(). */
int weir__space_take(struct budget *budget, weir_account *account, size_t bytes);
void weir__space_give_back(struct budget *budget, weir_account *account, size_t bytes);
/* The `construct_large` of a budget whose large blocks all come from weir__space_take(). */
void *weir__space_construct(struct budget *budget, size_t cost, size_t alignment);

/* Enough to tell an account from those that have its address later. */
static inline uint16_t mark_of_account(const weir_account *account) {
    return (uint16_t)account->opened;
}

/* For an account that may have gone, under the lock. False too while it opens or closes. */
static inline bool is_open_still(struct budget *budget, const weir_account *account) {
    return account && !weir_check(budget->accounts, account) && account->opened;
}

/* Claims a block through an account that may have gone, or that another thread may be closing. It
 * gives ENOBUFS unless that is open and has the mark. */
int weir__space_claim_if_open(struct budget *budget, struct claim *claim, uint16_t mark);

/* Unbudgeted bytes are a block that a chain must have, though the budget has no room for it. They
 * come off the limits of an account and its parents, and change no other count, so they touch no
 * other account's guarantee. They keep a closed account alive. False unless the account is open and
 * has the mark. */
bool weir__space_add_unbudgeted(struct budget *budget, weir_account *account, uint16_t mark,
                                size_t bytes);
void weir__space_remove_unbudgeted(struct budget *budget, weir_account *account, size_t bytes);

/* For a call on a chain that has failed with ENOMEM, and has given back the blocks that it had got.
 * A notify must not take those for memory that the program has freed: see bound.h. */
COLD void weir__space_undone(struct budget *budget);

/* The most that an account could ever use, while the limits and others' guarantees stand. */
size_t weir__space_ceiling(struct budget *budget, const weir_account *account);

/* How much of its own space a chain should fill, from `least` to `most` bytes. A stream gives its
 * block up only when it is empty, and to fill all the space each time can keep it for ever in the
 * middle of a message. So while others wait for that block, the amount varies. */
size_t weir__space_stint(struct budget *budget, const weir_account *account, size_t least,
                         size_t most);

/* news.c. */

/* Has all of an account's waiters try again, since one of its chains may have gained space: see
 * buf/reuse.c. The account may have gone since. At worst, another's waiter tries in vain. */
COLD void weir__space_tell(struct budget *budget, weir_account *account);

/* These two need the lock, and an account. Every refusal is noted, but for a notify's. */
void weir__space_note_refusal(const weir_account *account);
/* For every notify. True if one that `would_wait` is to try again instead, since it may have missed
 * that news. The account then has a line. */
bool weir__space_hears(weir_account *account, weir_waiter *waiter, bool would_wait);

#endif

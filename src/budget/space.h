/* What chains need of a budget, besides blocks. These take the budget's lock themselves, and an
 * `account` of NULL is the budget alone. */
#ifndef WEIR_BUDGET_SPACE_H
#define WEIR_BUDGET_SPACE_H

#include "account.h"

/* Charges a large block, whose memory the caller sees to. Like any block, and unlike a charge, it
 * keeps a closed account alive. Returns as weir_account_acquire(). */
int weir__space_take(struct budget *budget, weir_account *account, size_t bytes);
void weir__space_give_back(struct budget *budget, weir_account *account, size_t bytes);
/* The `construct_large` of a budget whose large blocks all come from weir__space_take(). */
void *weir__space_construct(struct budget *budget, size_t cost, size_t alignment);

#endif

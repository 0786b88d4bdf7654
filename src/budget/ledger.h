/* The only code that changes a budget's counts. Everything here needs the budget's lock. */
#ifndef WEIR_BUDGET_LEDGER_H
#define WEIR_BUDGET_LEDGER_H

#include "budget.h"

/* Builds a block, for which there is room, and which the caller holds. NULL if out of memory. */
void *weir__class_build(struct size_class *cls);
/* Turns a block that the caller holds into room, and leaves it idle. */
void weir__class_unbuild(struct size_class *cls, void *block);
/* Destructs one idle block. Its pages are then the caller's to give back. */
void weir__class_destruct_idle(struct size_class *cls);

/* Whether idle blocks hold memory further above the limit than the slack allows. */
static inline bool budget_is_over(const struct budget *budget) {
    return excess(budget->idle, budget->room) > budget->slack;
}

/* Takes the slack back to where it starts. */
void weir__budget_reset_slack(struct budget *budget);
bool weir__budget_balances(const struct budget *budget);

#endif

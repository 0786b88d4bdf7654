/* The only code that changes a budget's counts. Everything here needs the budget's lock. */
#ifndef WEIR_BUDGET_LEDGER_H
#define WEIR_BUDGET_LEDGER_H

#include "budget.h"

static inline size_t budget_room(const struct budget *budget) {
    return excess(budget->limit, budget->spent);
}

/* What is spent above a limit that was lowered. */
static inline size_t budget_surplus(const struct budget *budget) {
    return excess(budget->spent, budget->limit);
}

/* Whether every release must come to the lock, and become room: somebody waits for that, or the
 * limit has been lowered past what is in use. */
static inline bool budget_is_short(const struct budget *budget) {
    return budget->waited_on || budget->blocked || budget->blocked_drained ||
           budget_surplus(budget);
}

/* Builds a block, which the caller holds. NULL if out of memory. The caller sees to the room. */
void *weir__class_build(struct size_class *cls);
/* Turns a block that the caller holds into room, and leaves it idle. */
void weir__class_unbuild(struct size_class *cls, void *block);
/* Destructs one idle block. Its pages are then the caller's to give back. */
void weir__class_destruct_idle(struct size_class *cls);

/* Changes what is held back for one family of accounts. */
void weir__budget_reserve(struct budget *budget, size_t before, size_t after);
void weir__budget_forget_large(struct budget *budget, size_t bytes);

/* Whether idle blocks hold memory further above the limit than the slack allows. */
static inline bool budget_is_over(const struct budget *budget) {
    return excess(budget->idle, budget_room(budget)) > budget->slack;
}

/* Takes the slack back to where it starts. */
void weir__budget_reset_slack(struct budget *budget);
bool weir__budget_balances(const struct budget *budget);

#endif

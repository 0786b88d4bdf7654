/* Keeps a budget's memory near its limit. */
#ifndef WEIR_BUDGET_TRIM_H
#define WEIR_BUDGET_TRIM_H

#include "budget.h"

/* For whoever has built a block, and so may have added memory: gives that of the idle blocks back,
 * if they hold more than the slack. Needs the lock, and drops it meanwhile. */
void weir__budget_give_back_excess(struct budget *budget);
/* The `maintain` of a budget that has `max_idle_ns`. */
int64_t weir__budget_maintain(struct member *member);

#endif

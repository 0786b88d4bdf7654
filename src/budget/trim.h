/* Keeps a budget's memory near its limit. */
#ifndef WEIR_BUDGET_TRIM_H
#define WEIR_BUDGET_TRIM_H

#include "budget.h"

/* For whoever has built a block, and so may have added memory: gives that of the idle blocks back,
 * if they hold more than the slack. Needs the lock, and drops it meanwhile. */
void weir__budget_give_back_excess(struct budget *budget);
/* Ends a release that took the lock, and unlocks. `surplus` is budget_surplus() before it. Few
 * blocks are built during a surplus, so it falls to releases to give memory back. */
void weir__budget_end_release(struct budget *budget, size_t surplus);
/* The `maintain` of a budget that has `max_idle_ns`. */
int64_t weir__budget_maintain(struct member *member);

#endif

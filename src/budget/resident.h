/* The times when a budget gives memory back unasked. All need its lock, and pause. */
#ifndef WEIR_BUDGET_RESIDENT_H
#define WEIR_BUDGET_RESIDENT_H

#include "budget.h"

/* At the end of each critical section. */
void weir__budget_tidy(struct budget *budget);
/* After a claim has failed with ENOMEM: gives back all that is free, so that it can try again.
 * False, with no pause, once that is of no more use. */
bool weir__budget_relieve(struct budget *budget, struct claim *claim);
/* In place of a release that pool_should_drop() has picked. The next block that is built lies
 * lower. False, with nothing done, if it is not in use. */
bool weir__class_drop_stray(struct size_class *cls, void *block);

#endif

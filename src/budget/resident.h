/* How and when a budget gives memory back. All of it needs the budget's lock, and may pause. */
#ifndef WEIR_BUDGET_RESIDENT_H
#define WEIR_BUDGET_RESIDENT_H

#include "budget.h"

/* Gives back up to `most` of a class's idle blocks, spare ones first, and then the pages that no
 * block is on. It leaves `keep` blocks free. Returns how many went. The class has a pool. */
size_t weir__class_shed(struct size_class *cls, size_t most, size_t keep);

/* Clears `struct usage`. It does not pause. */
void weir__budget_forget_usage(struct budget *budget);
/* At the end of each critical section. */
void weir__budget_tidy(struct budget *budget);
/* After a claim has failed with ENOMEM: gives back all that is free, so that it can try again.
 * False, with no pause, once that is of no more use. */
bool weir__budget_relieve(struct budget *budget, struct claim *claim);
/* In place of a release that pool_should_drop() has picked. The next block that is built lies
 * lower. False, with nothing done, if it is not in use. */
bool weir__class_drop_stray(struct size_class *cls, void *block);

#endif

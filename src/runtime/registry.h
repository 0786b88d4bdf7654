/* The list of everything that must hear of a fork, or of the process's exit. */
#ifndef WEIR_REGISTRY_H
#define WEIR_REGISTRY_H

#include <stdbool.h>

enum process_event { BEFORE_FORK, AFTER_FORK_IN_PARENT, AFTER_FORK_IN_CHILD, PROCESS_EXIT };

/* The newest member hears first, so one that locks its parts while it holds its own lock joins
 * after them. `notify` runs under the registry's lock. */
struct member {
    void (*notify)(struct member *, enum process_event);
    struct member *older, *newer;
};

/* False if out of memory. */
bool weir__registry_join(struct member *member);
void weir__registry_leave(struct member *member);

#endif

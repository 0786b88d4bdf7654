/* The list of everything that must hear of a fork, or of the process's exit. */
#ifndef WEIR_REGISTRY_H
#define WEIR_REGISTRY_H

#include "lock.h"

enum process_event { BEFORE_FORK, AFTER_FORK_IN_PARENT, AFTER_FORK_IN_CHILD, PROCESS_EXIT };

/* `notify` runs under the registry's lock, which comes before every other. It must run no hook or
 * callback. Before a fork it takes its own lock and calls weir__registry_freeze(). */
struct member {
    void (*notify)(struct member *, enum process_event);
    /* It takes pools' locks while it holds its own, so it is frozen before them and thawed after.
     */
    bool outer;
    struct registry *registry; /* that of the copy of the library that it joined */
    struct member *next, *previous;
};

/* False if out of memory. */
bool weir__registry_join(struct member *member);
void weir__registry_leave(struct member *member);
void weir__registry_freeze(struct lock *lock);

#endif

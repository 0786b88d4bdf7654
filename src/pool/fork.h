/* What a pool does when the process forks or exits. */
#ifndef WEIR_FORK_H
#define WEIR_FORK_H

#include "pool.h"

/* The `notify` of a pool's place in the registry. */
void weir__process_event(struct member *member, enum process_event event);

#endif

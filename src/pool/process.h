/* What a pool does when the process forks or exits. */
#ifndef WEIR_PROCESS_H
#define WEIR_PROCESS_H

#include "state.h"

/* The `notify` of a pool's place in the registry. */
void weir__process_event(struct member *member, enum process_event event);

#endif

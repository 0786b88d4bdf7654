/* One round of maintenance, for every member that has any. */
#ifndef WEIR_MONITOR_MAINTAIN_H
#define WEIR_MONITOR_MAINTAIN_H

#include "../runtime/registry.h"

struct round {
    int64_t next_ns; /* as weir_maintain() returns it */
    int64_t rest_ns; /* the least pause that keeps such rounds a small part of one processor */
};

/* Unless it is NULL, `through` calls each member's `maintain`, and returns as that does. */
struct round weir__maintain_all(int64_t (*through)(struct member *, void *), void *context);

#endif

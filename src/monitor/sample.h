/* Copies of every listed member's counts, which can be written out at leisure. */
#ifndef WEIR_SAMPLE_H
#define WEIR_SAMPLE_H

#include "../upkeep/meter.h"
#include <weir/account.h>
#include <weir/group.h>
#include <weir/monitor.h>

/* What a metric describes. A sample has a bit for each of these that it has counts of. */
enum scope {
    OF_POOL = 1 << 0,
    OF_CONSTRUCTING_POOL = 1 << 1,
    OF_METERED_POOL = 1 << 2,
    OF_GROUP = 1 << 3,
    OF_BUDGET = 1 << 4, /* a buffer pool or a heap */
    OF_CLASS = 1 << 5,
    OF_ACCOUNT = 1 << 6,
    OF_BOTH = OF_POOL | OF_BUDGET,
    OF_ANY_POOL = OF_POOL | OF_CONSTRUCTING_POOL | OF_METERED_POOL,
};

/* `size` is in bytes, and the rest in blocks. */
struct class_sample {
    uint64_t size, in_use, built, peak_built;
};

/* Of an account that has a name. */
struct account_sample {
    weir_account_stats stats;
    uint64_t number; /* no other account of its budget has it at the same time */
    struct account_sample *next;
    size_t bytes; /* of this allocation */
    char name[];
};

/* A budget's counts go where a pool's do, but in bytes. */
struct sample {
    weir_kind kind;
    uint64_t id;
    unsigned scopes;
    weir_stats stats; /* its name lies behind the classes */
    uint64_t object_size, real_fences, peak_waiters, accounts, reserved, pinned, refused_pinned;
    uint64_t longest_wait_ns, acquires;
    struct durations waits, constructions, held;
    weir_group_stats group; /* but for its name */
    struct account_sample *named;
    struct sample *next;
    size_t bytes; /* of this allocation */
    size_t class_count;
    struct class_sample classes[]; /* those that have been used, each size once */
};

/* Oldest first. 0, or ENOMEM with nothing to free. */
int weir__samples_take(struct sample **first);
void weir__samples_free(struct sample *first);

#endif

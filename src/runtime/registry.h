/* Everything that must hear of a fork or of the process's exit, and the lists that can be visited.
 *
 * A member's life goes: join, list, unlist, leave. It is listed only while it is whole, and only if
 * it is the user's own: a pool that is part of a buffer pool or a heap just joins and leaves. */
#ifndef WEIR_REGISTRY_H
#define WEIR_REGISTRY_H

#include "../base/base.h"
#include "lock.h"
#include <weir/monitor.h>

#define MAINTAIN_AT_LEAST_EVERY_NS INT64_C(1000000000)

enum process_event { BEFORE_FORK, AFTER_FORK_IN_PARENT, AFTER_FORK_IN_CHILD, PROCESS_EXIT };

/* Each holds some of the one before. Only the last two are visited, and those are in order of id.
 */
enum roster { JOINED, LISTED, MAINTAINED, ROSTERS };

/* `notify` runs under the registry's lock, which comes before every other. It must run no hook or
 * callback. Before a fork it takes its own lock and calls weir__registry_freeze(). */
struct member {
    void (*notify)(struct member *, enum process_event);
    /* It takes pools' locks while it holds its own, so it is frozen first and thawed last. */
    bool outer;
    uint32_t keepers; /* maintenance threads that are in it; under the registry's lock */
    /* As weir_maintain(). Set before it is listed, and only if it can ever have anything to do. */
    int64_t (*maintain)(struct member *);
    /* NULL, or hears that a waiter will not come for the room that it was told of. */
    void (*decline)(struct member *, uintptr_t offer);

    weir_listing listing;      /* `kind` is 0 unless it is listed */
    struct registry *registry; /* that of the copy of the library that it joined */
    struct member *next[ROSTERS], *previous[ROSTERS];
};

/* False if out of memory. */
bool weir__registry_join(struct member *member);
/* The last step of a creation. A buffer pool's or a heap's is the member of a struct budget. */
void weir__registry_list(struct member *member, weir_kind kind, void *pool, const char *name);
/* The first step of a destruction, with no lock held: waits for other threads' visits to it. Does
 * nothing if it is not listed. */
void weir__registry_unlist(struct member *member);
void weir__registry_leave(struct member *member);
void weir__registry_freeze(struct lock *lock);

/* Calls `visitor`, with no lock held, for each member that is on a roster from now until its turn.
 * Returns its first result that is not 0. Keeps errno, and holds off cancellation. */
int weir__registry_visit(enum roster roster, int (*visitor)(struct member *, void *context),
                         void *context);

/* The maintenance thread keeps its state under the registry's lock, and these run under it. */
struct registry_watcher {
    void (*more_to_maintain)(void);
    void (*in_child)(void);
};

sync_mutex *weir__registry_mutex(void);
/* With that lock. False if out of memory. */
bool weir__registry_watch(const struct registry_watcher *watcher);

#endif

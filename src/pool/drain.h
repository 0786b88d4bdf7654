/* Brings free objects within reach of the lock, which is what makes the capacity exact: shuts the
 * caches, gathers what they and the depot hold, and opens them again.
 *
 * Everything here needs the pool's lock, and keeps it. A call that gathers holds GATHERING, and
 * lets others in between steps. */
#ifndef WEIR_DRAIN_H
#define WEIR_DRAIN_H

#include "caches.h"

/* Starts a drain, unless one is under way or done: no cache has a hit from now on. */
void weir__shut_caches(weir_pool *pool);
/* One step of emptying the caches into a list of the ledger's. True once that is done. They
 * open again as soon as no call is gathering. */
bool weir__take_caches(weir_pool *pool, struct call *call, struct slot_list *into);
/* The same for a shortage, so that they stay shut until the pool is calm; and then the shelves.
 * Once it is done, every free object is loose, set aside for waiters, or in the ledger. The one
 * exception is a cache that had to be `skipped`, since the system has come to refuse every fence.
 */
bool weir__drain(weir_pool *pool, struct call *call, struct slot_list *into);
/* Gathers about `wanted` objects from the shelves and the loose stack, or a step's worth. False if
 * there were none. */
bool weir__gather(weir_pool *pool, struct call *call, struct slot_list *into, size_t wanted);
/* Lets caches be used again, unless something needs them shut. */
void weir__reopen_caches(weir_pool *pool);

/* The rest need no lock. */

/* While the caches are shut every call changes the loose stack, so its count serves as a clock. */
static inline uint32_t calls_since_shortage(const weir_pool *pool) {
    uint32_t since = load_relaxed(&pool->calm_since);
    return stack_changes(&pool->depot.loose) - since;
}

static inline void note_shortage(weir_pool *pool) {
    store_relaxed(&pool->calm_since, stack_changes(&pool->depot.loose));
}

#endif

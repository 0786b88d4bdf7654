/* Shuts the caches and takes back what they hold, which is what makes the capacity exact; and opens
 * them again. Everything here needs the pool's lock, and keeps it. */
#ifndef WEIR_DRAIN_H
#define WEIR_DRAIN_H

#include "state.h"

/* Leaves the pool scarce. May sleep until a preempted thread has left its cache. */
void weir__drain(weir_pool *pool);
/* The same, but if it finds any object before it would have to wait, it stops there. False if
 * the pool was scarce already, and nothing has changed. */
bool weir__drain_some(weir_pool *pool);
/* Shuts the caches. Owners may still be inside. */
void weir__drain_shut(weir_pool *pool);
/* Shuts the caches, and waits until every owner is out. Moves nothing. */
void weir__drain_quiesce(weir_pool *pool);
/* Empties a cache whose owner is out, or is the caller. Returns how many objects it held. */
size_t weir__drain_cache(weir_pool *pool, weir_cache *cache);
/* Opens the caches, unless something needs them shut. */
void weir__drain_reopen(weir_pool *pool);

/* Starts the count of calm operations anew. Needs no lock. */
static inline void drain_note_shortage(weir_pool *pool) {
    store_relaxed(&pool->calm_since, stack_changes(&pool->depot.loose));
}

#endif

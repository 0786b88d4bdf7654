/* The parts of a trim that other calls use too. They need the lock, and drop it between steps. */
#ifndef WEIR_CAPACITY_H
#define WEIR_CAPACITY_H

#include "screen.h"

/* Free objects that no call in progress is going to take. Exact once the caches are drained. */
size_t weir__count_free(const weir_pool *pool);
/* weir_trim(), of at most so many. */
size_t weir__trim(weir_pool *pool, struct call *call, size_t keep_free, size_t most);
/* Moves what the caches hold to the loose stack, and leaves them open if they were. */
void weir__empty_caches(weir_pool *pool, struct call *call);
/* Shows `judge` every free object, hottest first, and destructs up to `most` that are not FIT.
 * Returns how many. */
size_t weir__sweep(weir_pool *pool, struct call *call,
                   enum verdict (*judge)(weir_pool *, struct slot, void *context), void *context,
                   size_t most);
/* Destructs the free objects that are retired or surplus. The caller then serves. */
void weir__purge(weir_pool *pool);

#endif

/* Destructs objects: one at a time, or many at once. These need the lock, and drop it between steps
 * and around `destruct`. */
#ifndef WEIR_SHRINK_H
#define WEIR_SHRINK_H

#include "serve.h"

/* Destructs a free object and vacates its slot. The call holds the object as `kind` meanwhile, so
 * its room is not free until the hook has returned. */
void weir__destruct(weir_pool *pool, struct call *call, struct slot slot, int kind);
/* The same for one that has just come back, and so may make up for a surplus. */
void weir__destruct_released(weir_pool *pool, struct call *call, struct slot slot);
/* Free objects that no call in progress is going to take. Exact once the caches are drained. */
size_t weir__count_free(const weir_pool *pool);
/* weir_trim(), of at most so many. */
size_t weir__trim(weir_pool *pool, struct call *call, size_t keep_free, size_t most);
/* Moves what the caches hold to the loose stack, and leaves them open if they were. */
void weir__empty_caches(weir_pool *pool, struct call *call);
/* Gives back the pages that hold only vacant slots. */
void weir__give_pages_back(weir_pool *pool, struct call *call);
/* weir_set_capacity(), which takes the lock itself. With `even_if_in_use` it never gives EBUSY, and
 * leaves a surplus for the screen to get rid of. */
int weir__set_capacity(weir_pool *pool, size_t capacity, bool even_if_in_use);

#endif

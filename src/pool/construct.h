/* The pace of construction: how many may be in progress, the back-off after a failure, and
 * constructions that end later. All of it needs the pool's lock. */
#ifndef WEIR_CONSTRUCT_H
#define WEIR_CONSTRUCT_H

#include "pool.h"

/* Whether the limit and the back-off allow one more now. Room is another matter. */
bool weir__may_construct(const weir_pool *pool);
/* When the back-off next allows one, or INT64_MAX if that is not what stands in the way. */
int64_t weir__next_attempt(const weir_pool *pool);
/* One has begun, or been promised to a waiter. True if it is a retry after a failure. */
bool weir__attempt_begun(weir_pool *pool);
void weir__attempt_ended(weir_pool *pool, bool retry, int error);

/* How many should be in progress, if callers lack so many: weir_reserve() or `min_idle` may want
 * more, and the growth policy none. */
size_t weir__constructions_wanted(const weir_pool *pool, size_t asked_for);
/* Has this thread call `start_construct` once it has dropped the lock, as often as it may, until
 * that many are. */
void weir__start_constructions(weir_pool *pool, size_t asked_for);
/* Forgets one that will never end. The call has been undone and unlisted. */
void weir__abandon_construction(weir_pool *pool, struct slot slot);
/* Gives up all that are in progress, and frees what is kept for the next ones. */
void weir__constructions_give_up(weir_pool *pool);

#endif

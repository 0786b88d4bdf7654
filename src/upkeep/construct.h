/* An attempt is one run of `construct` or `start_construct`. Everything here needs the lock. */
#ifndef WEIR_CONSTRUCT_H
#define WEIR_CONSTRUCT_H

#include "upkeep.h"

enum { MOST_STARTED_AT_ONCE = 64 }; /* each one that ends starts more */

/* As UNDECIDED, but the acquire may have dropped the lock, and must begin another pass. */
enum { LOOK_AGAIN = UNDECIDED + 1 };

static inline bool fails_fast(const weir_pool *pool) {
    return pool->settings.config.flags & WEIR_FAIL_FAST;
}

/* How many attempts are in progress that waiters may count on. */
static inline size_t attempts_to_come(const weir_pool *pool) {
    return excess(pool->ledger.held[ARRIVING], upkeep_of(pool)->aside);
}

/* pace.c. */

bool weir__is_backing_off(const weir_pool *pool);
/* Whether `max_constructing` and the back-off allow one more attempt now. */
bool weir__pace_allows(const weir_pool *pool);
/* The same, if a group also has room that nobody has a permit for. The pool's own room is another
 * matter. */
bool weir__may_construct(const weir_pool *pool);
/* When the back-off next allows one, or INT64_MAX if that is not what stands in the way. */
int64_t weir__next_attempt(const weir_pool *pool);
/* An attempt has begun, or been promised to a waiter. If there is a pause, that begins again. True
 * if it is a retry after a failure. */
bool weir__attempt_begun(weir_pool *pool);
/* Follows the end of one, which the ledger no longer counts as being built. */
void weir__attempt_ended(weir_pool *pool, bool retry, int error);
/* A hook's error, or EIO if an acquire gives that number a meaning of its own. */
int weir__error_for_caller(int error);
/* The same for the error of the last attempt. */
int weir__last_error(const weir_pool *pool);
/* Answers waiters with that error, newest first. It leaves one waiting for each object that may yet
 * come free, and `more` besides. */
void weir__fail_waiters(weir_pool *pool, size_t more);

/* construct.c, for `construct`. Each needs room, drops the lock, and returns 0 or an error. */

/* Builds one object, which is then free. */
int weir__construct_free_object(weir_pool *pool, struct call *call, bool page_in);
/* Builds as many as the growth policy says, and at least `least`, while the pace allows. */
int weir__construct_by_policy(weir_pool *pool, struct call *call, size_t least);
/* Builds the one that a request is for, which then has it. */
int weir__construct_for(weir_pool *pool, struct call *call, struct request *request);

/* construct.c, for `start_construct`. The hook runs once this thread has dropped the lock. */

/* Starts one, for which there is room. False if out of memory. */
bool weir__start_one(weir_pool *pool);
/* How many should be in progress, if callers lack so many objects. */
size_t weir__constructions_wanted(const weir_pool *pool, size_t asked_for);
/* Starts as many as it may, until that many are in progress. */
void weir__start_constructions(weir_pool *pool, size_t asked_for);
/* Gives up those that have yet to end. With `keep_own`, it leaves those whose hook this thread is
 * yet to run. */
void weir__abandon_constructions(weir_pool *pool, bool keep_own);
/* Gives up all, and frees what is kept for the next ones. */
void weir__constructions_give_up(weir_pool *pool);

#endif

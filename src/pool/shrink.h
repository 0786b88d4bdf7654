/* Gets rid of objects: one at a time as they prove unfit, or many at once.
 *
 * An unfit object is caught on release where that can be, and always on acquire. So no race between
 * a release and a change of mind lets one through. */
#ifndef WEIR_SHRINK_H
#define WEIR_SHRINK_H

#include "serve.h"

/* These need no lock. The caller holds the object. */

/* Whether the mode says that some objects are retired or surplus. No cache has hits meanwhile. */
static inline bool pool_has_unfit(const weir_pool *pool) {
    /* Relaxed: a call that comes after a retirement sees both this and the retired bits. One that
     * overlaps it may take an old object in any case. */
    return load_relaxed(&pool->depot.mode) & (MODE_RETIRING | MODE_SURPLUS);
}

/* Whether a free object is one of those. */
enum verdict weir__judge_by_mode(const weir_pool *pool, struct slot slot);
/* Gets rid of a free object that still counts as the caller's. Takes the lock. */
void weir__dispose(weir_pool *pool, struct slot slot, enum verdict verdict);
/* The same for one that is marked in use, but that the user has not seen. If it is FIT after all,
 * it is made free again. */
void weir__reject(weir_pool *pool, struct slot slot, enum verdict verdict);
/* The same, but it returns with the lock, in a call that the caller ends. */
void weir__begin_rejecting(weir_pool *pool, struct call *call, struct slot slot,
                           enum verdict verdict);

/* The rest need the lock, and drop it between steps and around `destruct`. */

/* Destructs a free object and vacates its slot. The call holds the object as `kind` meanwhile, so
 * its room is not free until the hook has returned. */
void weir__destruct(weir_pool *pool, struct call *call, struct slot slot, enum holding kind);
/* Gathers a free object that the call holds, or destructs it if it is unfit, by the verdict or by
 * what has happened since. */
void weir__keep_if_fit(weir_pool *pool, struct call *call, struct slot slot, enum verdict verdict);
/* Free objects that no call in progress is going to take. Exact once the caches are drained. */
size_t weir__count_free(const weir_pool *pool);
/* weir_trim(), of at most so many. */
size_t weir__trim(weir_pool *pool, struct call *call, size_t keep_free, size_t most);
/* Moves what the caches hold to the loose stack, and leaves them open if they were. */
void weir__empty_caches(weir_pool *pool, struct call *call);
/* A sweep shows `judge` every free object, hottest first, and destructs those that are not FIT. It
 * comes in steps, which different calls may take, so long as one call is GATHERING throughout. The
 * first is repeated until it is true, and then says how many are `left`. The last judges one of
 * those, and is true if it destructed it. */
bool weir__sweep_gather(weir_pool *pool, struct call *call, size_t *left);
bool weir__sweep_has_next(const weir_pool *pool, size_t left);
bool weir__sweep_next(weir_pool *pool, struct call *call, size_t *left,
                      enum verdict (*judge)(weir_pool *, struct slot, void *context),
                      void *context);
/* Gives back the pages that hold only vacant slots. */
void weir__give_pages_back(weir_pool *pool, struct call *call);
/* Destructs the free objects that are retired or surplus. The caller then serves. */
void weir__purge(weir_pool *pool);

#endif

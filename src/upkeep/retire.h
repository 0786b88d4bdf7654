/* Gets rid of objects that must not be used again: one at a time, or all that are free. */
#ifndef WEIR_RETIRE_H
#define WEIR_RETIRE_H

#include "../pool/shrink.h"

/* Why an object is not to be used again. */
enum verdict {
    FIT,
    SPOILED, /* its reset has failed */
    RETIRED, /* by weir_retire_all(), or for its age */
    INVALID, /* `validate` said so */
    SURPLUS, /* the pool, or its group, has more than it is to have */
};

/* These need no lock. The caller holds the object. */

/* As weir__keep_if_fit(), for a free object that still counts as the caller's. Takes the lock. */
void weir__dispose(weir_pool *pool, struct slot slot, enum verdict verdict);
/* The same, but it returns with the lock, in a call that the caller ends. */
void weir__begin_disposing(weir_pool *pool, struct call *call, struct slot slot,
                           enum verdict verdict);

/* The rest need the lock, and drop it between steps and around `destruct`. */

/* Gathers a free object that the call holds, or destructs it if it is unfit, by the verdict or by
 * what has happened since. */
void weir__keep_if_fit(weir_pool *pool, struct call *call, struct slot slot, enum verdict verdict);
/* A sweep shows `judge` every free object, hottest first, and destructs those that are not FIT. It
 * comes in steps, which different calls may take, so long as one call is GATHERING throughout. The
 * first is repeated until it is true, and then says how many are `left`. The last judges one of
 * those, and is true if it destructed it. */
bool weir__sweep_gather(weir_pool *pool, struct call *call, size_t *left);
bool weir__sweep_has_next(const weir_pool *pool, size_t left);
bool weir__sweep_next(weir_pool *pool, struct call *call, size_t *left,
                      enum verdict (*judge)(weir_pool *, struct slot, void *context),
                      void *context);
/* Destructs the free objects that are retired or surplus. The caller then serves. */
void weir__purge(weir_pool *pool);

#endif

/* What happens to one object as it is built, acquired, released and destructed: its marks, the
 * hooks, and what the tools are told. The caller holds the object, and unless it says so, no lock.
 */
#ifndef WEIR_OBJECT_H
#define WEIR_OBJECT_H

#include "pool.h"

/* Returns 0, or the error for the acquire. */
int weir__object_construct(weir_pool *pool, void *object);
/* For an object that holds nothing yet. It may be called under the lock. */
void weir__object_page_in(weir_pool *pool, void *object);

/* Lets a hook touch a free object, and forbids that again. They may be called under the lock. */
void weir__object_uncover(weir_pool *pool, void *object);
void weir__object_cover(weir_pool *pool, void *object);

/* From free to in use. It may be called under the lock. */
void weir__object_begin_use(weir_pool *pool, void *object);
/* False for a free object, and if the pool keeps no marks that could tell. */
bool weir__object_is_held(const weir_pool *pool, struct slot slot);
/* Finds the slot of an object in use. Returns 0, or the error of a misuse that it has reported. */
int weir__object_check(weir_pool *pool, const void *object, struct slot *slot,
                       const struct extent **extent);
/* From in use to free takes two steps, with `reset` or nothing between them. The second leaves the
 * contents alone if `destruct` is yet to see them. */
void weir__object_end_use(weir_pool *pool, struct slot slot);
void weir__object_put_away(weir_pool *pool, void *object, bool to_be_destructed);

/* Destructs a free object and vacates its slot. Called with the lock, which it drops around the
 * hook; the call holds the object as `kind` meanwhile, so its room is not yet free. */
void weir__object_destruct(weir_pool *pool, struct call *call, struct slot slot, enum holding kind);
/* Clears what a `destruct` leaves, or one that never returned. It may be called under the lock. */
void weir__object_scrub(weir_pool *pool, void *object);

#endif

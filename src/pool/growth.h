/* Builds objects. These are called with the pool's lock, and drop it around every hook. */
#ifndef WEIR_GROWTH_H
#define WEIR_GROWTH_H

#include "pool.h"

/* Builds free objects, as many as the policy says and at least `least`, room permitting. */
int weir__grow(weir_pool *pool, struct call *call, size_t least);
/* Constructs one object, for which there is room. It is free, and the caller holds it. */
int weir__grow_one(weir_pool *pool, struct call *call, void **object);
/* One step of weir_reserve(), in a pool that has room and may construct. */
int weir__build_toward(weir_pool *pool, struct call *call, size_t total);
/* Gives slots to `wanted` unplaced objects, or a step's worth, and gathers them. False if memory
 * ran out. */
bool weir__place(weir_pool *pool, struct call *call, size_t wanted);

#endif

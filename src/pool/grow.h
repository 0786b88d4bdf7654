/* Makes a pool larger. These are called with its lock, and drop it between steps and around `grow`.
 */
#ifndef WEIR_GROW_H
#define WEIR_GROW_H

#include "serve.h"

/* How many objects to build now: what the policy says and at least `least`, room permitting. It is
 * 0 if there is no room, or if another call has built some while the `grow` hook ran. */
size_t weir__growth_wanted(weir_pool *pool, struct call *call, size_t least);
/* Builds that many, unplaced. 0 or ENOMEM. */
int weir__grow(weir_pool *pool, struct call *call, size_t least);
/* Gives slots to `wanted` unplaced objects, or a step's worth, and gathers them. False if memory
 * ran out. */
bool weir__place(weir_pool *pool, struct call *call, size_t wanted);
/* One step of weir_reserve(), in a pool that has room and builds its own objects. 0 or ENOMEM. */
int weir__build_ahead(weir_pool *pool, struct call *call, size_t total);

#endif

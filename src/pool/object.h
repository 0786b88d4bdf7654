/* What happens to one object as it is built, acquired, released and destructed: its generation, the
 * hooks, and what the tools are told. The caller holds the object. Only weir__object_hand_out() may
 * be called under the pool's lock. */
#ifndef WEIR_OBJECT_H
#define WEIR_OBJECT_H

#include "state.h"

/* Returns 0, or the error for the acquire. */
int weir__object_construct(weir_pool *pool, void *object);
void weir__object_destruct(weir_pool *pool, struct slot slot);
/* For an object that holds nothing yet. */
void weir__object_page_in(weir_pool *pool, void *object);

/* From free to in use. */
void weir__object_hand_out(weir_pool *pool, void *object);

/* From in use to free takes two steps, with `reset` or nothing between them. The first checks the
 * pointer, and returns 0 or the error of a misuse that it has reported. */
int weir__object_end_use(weir_pool *pool, void *object, struct slot *slot,
                         const struct extent **extent);
void weir__object_put_away(weir_pool *pool, void *object);

#endif

/* Takes and gives free objects when a cache cannot. This is where an acquire may fail, and it fails
 * only if at some instant too few objects were free and there was no room for the rest. */
#ifndef WEIR_SUPPLY_H
#define WEIR_SUPPLY_H

#include "state.h"

struct request {
    void **out;
    size_t least, most;
    size_t taken;
    /* The caller's own, or NULL. It is dropped before a hook runs, since a fiber may then move. */
    weir_cache *cache;
    struct waiter *kept; /* a waiter whose kept room this request uses up, or NULL */
};

/* Returns 0, having taken from `least` to `most` free objects, or an error, having taken none. */
int weir__supply_take(weir_pool *pool, struct request *request);
/* Lock-free, unless somebody waits. */
void weir__supply_give(weir_pool *pool, weir_cache *cache, struct slot slot);

#endif

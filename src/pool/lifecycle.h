/* How the layers above make a pool. */
#ifndef WEIR_LIFECYCLE_H
#define WEIR_LIFECYCLE_H

#include "pool.h"

/* An empty pool that is not listed yet, or NULL if out of memory. Unless `upkeep` is NULL, so many
 * bytes that start with it are copied into the pool. */
weir_pool *weir__pool_create(struct settings *settings, const struct upkeep_ops *upkeep,
                             size_t upkeep_size);

#endif

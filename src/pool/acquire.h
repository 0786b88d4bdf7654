/* The one general acquire, behind every public form. */
#ifndef WEIR_ACQUIRE_H
#define WEIR_ACQUIRE_H

#include "supply.h"

/* As weir__supply_take(), but it tries the cache first, and the objects come back in use. A NULL
 * cache means the calling thread's. */
int weir__acquire(weir_pool *pool, struct request *request);

#endif

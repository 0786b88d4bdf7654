/* What weir_create() needs of handles. */
#ifndef WEIR_HANDLES_H
#define WEIR_HANDLES_H

#include <weir/weir.h>

/* For a new pool, which no other thread has seen. */
void weir__handles_init(weir_pool *pool);

#endif

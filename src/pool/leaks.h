/* Reports of objects that have been held for long. Lock-free. */
#ifndef WEIR_LEAKS_H
#define WEIR_LEAKS_H

#include "pool.h"

/* Reports each use once, if it has lasted `leak_after_ns`. Returns when the next will have. */
int64_t weir__report_new_leaks(weir_pool *pool, int64_t now);

#endif

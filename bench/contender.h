/* Brings in the contender that this program is compiled for, so that its calls are direct.
 *
 * Each header in contenders/ defines:
 *   pool_t, pool_create(capacity, spare)   `spare` of the objects are never all needed at once
 *   local_t, local_open(pool)              what one thread keeps
 *   get(local), put(local, object)         get() returns NULL when it has nothing
 * and, if it defines the macro:
 *   HAS_START    contender_start()         once, before any thread or measurement
 *   HAS_FINISH   pool_finish(pool)         checks and reports, when the threads have ended
 *   HAS_BULK     get_many(), put_many() */
#ifndef BENCH_CONTENDER_H
#define BENCH_CONTENDER_H

#include "harness.h"

#include CONTENDER

#ifndef HAS_START
INLINE void contender_start(void) {}
#endif

#ifndef HAS_FINISH
INLINE void pool_finish(pool_t pool) {
    (void)pool;
}
#endif

/* More than any contender's cache holds, so that none runs short because of the others. */
enum { SPARE_PER_THREAD = 1024 };

/* The one write that every object gets. */
INLINE void *written(void *object, size_t value) {
    if (__builtin_expect(!object, 0))
        die("an acquire failed while objects were free");
    *(size_t *)object = value;
    escape(object);
    return object;
}

/* In latency.c. */
void latency_steady(void);
void latency_growing(void);
void latency_draining(void);

#endif

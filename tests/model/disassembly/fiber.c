/* A fiber may be on another thread after any call, so each hit must ask afresh which it is on. */
#ifdef WITHOUT_VOLATILE
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#define __volatile__
#endif

#include <weir/weir.h>

void switch_fibers(void);

int across_a_switch(weir_pool *pool) {
    /* With -fPIC, only a compiler that knows that the head stays as it is could merge the reads. */
    uintptr_t where = ((const struct weir_head_ *)pool)->where;
    void *object = weir_acquire(pool);
    switch_fibers();
    ((struct weir_head_ *)pool)->where = where;
    return weir_release(pool, object);
}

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
    void *object = weir_acquire(pool);
    switch_fibers();
    return weir_release(pool, object);
}

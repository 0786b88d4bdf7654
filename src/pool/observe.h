/* What a pool notes as an object is built, acquired and released, if its config asks: times, the
 * holder, the bit for walks, and the trace. The caller holds the object. */
#ifndef WEIR_OBSERVE_H
#define WEIR_OBSERVE_H

#include "../os/os.h"
#include "pool.h"

/* The clock by which objects age. It is never 0. */
static inline int64_t ageing_now(const struct settings *settings) {
    const weir_config *config = &settings->config;
    if (!config->max_idle_ns && !config->max_lifetime_ns && !config->validate_after_ns)
        return 1;
    return later(settings->coarse ? weir__os_coarse_now() : weir__os_now(), 1);
}

/* With the lock. */
void weir__observe_built(weir_pool *pool, struct slot slot);
/* These two run hooks, and are only for a pool that is `observed`. The second returns whether the
 * object's lifetime is over. */
void weir__observe_acquired(weir_pool *pool, struct slot slot, const void *site);
bool weir__observe_released(weir_pool *pool, struct slot slot);

#endif

/* One pool's maintenance. */
#ifndef WEIR_MAINTAIN_H
#define WEIR_MAINTAIN_H

#include "pool.h"

#define MAINTAIN_AT_LEAST_EVERY_NS INT64_C(1000000000)

/* Whether its config gives maintenance anything to do. */
static inline bool pool_needs_maintenance(const weir_pool *pool) {
    const weir_config *config = &pool->settings.config;
    return config->min_idle || config->max_idle_ns || config->max_lifetime_ns ||
           config->backoff_ns || config->leak_after_ns;
}

/* weir_maintain() for a pool that is not NULL. */
int64_t weir__maintain_pool(weir_pool *pool);
/* The same, as the `maintain` of its place in the registry. */
int64_t weir__maintain_member(struct member *member);

#endif

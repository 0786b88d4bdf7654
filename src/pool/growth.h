/* Builds objects. These are called with the pool's lock, and drop it around every hook. */
#ifndef WEIR_GROWTH_H
#define WEIR_GROWTH_H

#include "state.h"

/* Whether growing runs a hook. */
static inline bool growth_has_hook(const weir_pool *pool) {
    const weir_config *config = &pool->settings.config;
    return config->construct || config->growth == WEIR_GROW_CUSTOM;
}

/* Builds free objects, as many as the policy says and at least `least`, room permitting. */
int weir__grow(weir_pool *pool, size_t least);
/* Constructs one object, for which there is room. It is free, and the caller holds it. */
int weir__grow_one(weir_pool *pool, void **object);

#endif

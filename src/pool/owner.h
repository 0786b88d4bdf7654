/* Gives caches to their owners: to threads, by id, and to callers of weir_cache_open(). */
#ifndef WEIR_OWNER_H
#define WEIR_OWNER_H

#include "state.h"

_Static_assert(sizeof(weir_cache) == THREAD_STRIDE, "a thread's offset must find its cache");

/* The calling thread's place among the pool's caches. Until it is set up, its gate is shut. */
static ALWAYS_INLINE weir_cache *thread_cache_place(weir_pool *pool) {
    return (weir_cache *)(void *)((char *)pool->caches + this_thread(weir__thread_offset));
}

/* The calling thread's cache, or NULL if it must do without for now. Never waits. It is not inline,
 * so that a fiber that moved during a hook cannot be left with its old thread's. */
weir_cache *weir__thread_cache(weir_pool *pool);

#endif

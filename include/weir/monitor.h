/* Every pool, buffer pool and heap in the process: a list of them, their metrics, and a thread that
 * maintains them.
 *
 * These calls may overlap with any other, weir_destroy() included. Their callbacks run outside
 * every lock, with cancellation held off. They must return, and must not switch fibers. */
#ifndef WEIR_MONITOR_H
#define WEIR_MONITOR_H

#include <weir/weir.h>

#ifdef __cplusplus
extern "C" {
#endif

/** What a listed pool is. Later versions may add kinds. */
typedef enum weir_kind {
    WEIR_KIND_POOL = 1, /* a weir_pool */
    WEIR_KIND_BUFPOOL,  /* a weir_bufpool */
    WEIR_KIND_HEAP      /* a weir_heap */
} weir_kind;

/** What weir_each_pool() tells its visitor. Valid only during the call. */
typedef struct weir_listing {
    weir_kind kind;
    void *pool;       /* of the type that `kind` names */
    const char *name; /* never NULL; valid until the pool is destroyed */
    uint64_t id;      /* counts from 1 in order of creation, and is never used again */
} weir_listing;

/**
 * Shows a visitor every pool, buffer pool and heap, oldest first.
 *
 * Those created during the call are left out, as are those destroyed before their turn, and the
 * pools that buffer pools and heaps are made of. The visitor may make any call: it may fork, or
 * destroy the pool that it is shown. A destroy on another thread waits until the visitor has
 * returned, so the visitor must not wait for that thread. Locks briefly between visits.
 *
 * @return 0; the first result of `visit` that is not 0, which ends the call; or EINVAL if `visit`
 *         is NULL.
 */
WEIR_API_ int weir_each_pool(int (*visit)(const weir_listing *listing, void *context),
                             void *context);

#ifdef __cplusplus
}
#endif

#endif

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
    WEIR_KIND_HEAP,     /* a weir_heap */
    WEIR_KIND_GROUP     /* a weir_group */
} weir_kind;

/** What weir_each_pool() tells its visitor. Valid only during the call. */
typedef struct weir_listing {
    weir_kind kind;
    void *pool;       /* of the type that `kind` names */
    const char *name; /* never NULL; valid until the pool is destroyed */
    uint64_t id;      /* counts from 1 in order of creation, and is never used again */
} weir_listing;

/** The forms that weir_write_metrics() can write. Both are UTF-8. */
typedef enum weir_format {
    WEIR_FORMAT_PROMETHEUS = 1, /* the text format, version 0.0.4 */
    WEIR_FORMAT_JSON
} weir_format;

/**
 * Shows a visitor every pool, group, buffer pool and heap, oldest first.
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

/**
 * Writes the metrics of every pool, group, buffer pool and heap.
 *
 * It first copies them all, locking each pool briefly and draining none. So `write` may be slow,
 * and holds nobody up. `write` is given the text in pieces, which are not terminated, and returns 0
 * once it has taken all `size` bytes.
 *
 * @return 0; the first result of `write` that is not 0, which ends the call; or with nothing
 *         written, ENOMEM, or EINVAL if `format` is unknown or `write` is NULL.
 */
WEIR_API_ int weir_write_metrics(weir_format format,
                                 int (*write)(const char *text, size_t size, void *context),
                                 void *context);

/**
 * Starts a thread that calls weir_maintain() for every pool, whenever that is due.
 *
 * A second one stands by, and takes over if a hook holds the first up; and so on. Starts are
 * counted, so that each part of a program can have its own. Hooks and callbacks run on these
 * threads, with every signal blocked but those of a fault. The child of a fork has none, and a
 * count of 0. Unloading a module that has a static copy of the library stops them as the last
 * weir_stop_maintenance() would. So does exit, but it waits only a moment. A hook may call this.
 *
 * @return 0; or, changing nothing, EAGAIN or ENOMEM if the system refused, or ECANCELED once the
 *         library is being unloaded.
 */
WEIR_API_ int weir_start_maintenance(void);

/**
 * Takes back one weir_start_maintenance().
 *
 * The last one waits until the threads have exited, or another start has come. So the caller must
 * hold nothing that a hook may wait for. On one of those threads it does not wait.
 *
 * @return 0, or EALREADY if there was no start to take back.
 */
WEIR_API_ int weir_stop_maintenance(void);

#ifdef __cplusplus
}
#endif

#endif

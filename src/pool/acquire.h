/* The parts of an acquire that waits, budgets and the upkeep build on. */
#ifndef WEIR_ACQUIRE_H
#define WEIR_ACQUIRE_H

#include "serve.h"

/* An acquire that has missed. */
struct request {
    void **out;
    size_t least, most;
    size_t taken;
    struct caller *caller;
    weir_cache *cache; /* the caller's own, or NULL; a fiber may lose it during a hook */
    size_t moved;      /* by how many objects the caller has moved its `top` in vain */
    /* A waiter to which the upkeep has promised room, and that comes for it; or NULL. */
    struct waiter *promised_to;

    /* Under the lock. */
    bool drained; /* the pool was, and the lock has been held ever since */
    int error;    /* why growing has failed. A drain may still find an object, so it must wait. */
};

/* Notes that objects may be built for a caller from now on, and starts its time. */
static inline void caller_may_build(const weir_pool *pool, struct caller *caller) {
    if (caller->has_locked)
        return;
    caller->has_locked = true;
    caller->since = load_relaxed(&pool->serial);
    caller->time_limit = caller->time_limit > 0 ? weir__deadline(caller->time_limit) : 0;
}

/* After that. Hooks may be slow, so a caller whose time is up goes on to no further object. */
static inline bool caller_is_late(const struct caller *caller) {
    return caller->time_limit && weir__os_now() >= caller->time_limit;
}

static inline struct caller caller_of(const struct waiter *waiter) {
    return (struct caller){
        .site = waiter->site, .has_locked = true, .since = (uint32_t)waiter->wanted};
}

/* Finishes a hit as weir_finish_acquire_() does, but goes no further than the depot. `front` is
 * NULL if no pop was tried. */
void *weir__pool_finish_take(weir_pool *pool, struct weir_front_ *front, void *object);
/* As weir_acquire(), but returns the error. */
int weir__acquire_one(weir_pool *pool, struct caller *caller, void **out);
/* The same, but it uses up any room that has been promised to a waiter. */
int weir__acquire_again(weir_pool *pool, struct waiter *waiter, struct caller *caller, void **out);

/* These two are for an object that is marked in use, but that the user has not seen. Both may run
 * hooks, and need no lock. */
enum verdict weir__judge(weir_pool *pool, struct slot slot, const struct caller *caller);
void weir__accept(weir_pool *pool, struct slot slot, const struct caller *caller);

#endif

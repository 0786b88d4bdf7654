/* Compares a pool with what the headers promise, on configs and calls that are read from bytes.
 * Shared by the seeded tests and the fuzzer. A difference aborts. */
#ifndef TESTS_POOL_MODEL_H
#define TESTS_POOL_MODEL_H

#include <weir/weir.h>

/* A small valid pool, and a sequence of calls on it. */
void pool_model_run(const uint8_t *data, size_t size);

/* One hostile config: it is refused with a reason, or it gives a pool that works. */
void config_model_run(const uint8_t *data, size_t size);

/* The rest is for a test that forks in the middle of the model's calls. */

/* As pool_model_run(), with a dozen objects or so. Every hook and `ready` calls `in_hook`. */
void pool_model_run_small(const uint8_t *data, size_t size, void (*in_hook)(void));

/* The name of the call that the model is making, or NULL between calls and in a child. */
const char *pool_model_call(void);

/* A child forgets the room that is kept for waiters, which could change the step's result. */
bool pool_model_can_finish_step(void);
/* For a child that a hook has forked. The step ends as usual, and `then` runs in place of more. */
void pool_model_finish_step(void (*then)(void));

/* What a child inherits. */
struct pool_model_remains {
    weir_pool *pool;
    const weir_config *config;
    size_t in_use;                  /* objects that the model holds */
    size_t may_lose;                /* more that the unfinished call may count as using */
    size_t capacity, next_capacity; /* before and after that call */
    size_t most;                    /* what the caller's memory holds, or 0 */
    bool shut_down;
    void (*hold)(void *object); /* checks an object that was acquired, and lists it */
    void *(*let_go)(void);      /* takes any off the list, or returns NULL */
};

/* For a child in which the model goes no further. From now on its hooks do nothing unusual. */
struct pool_model_remains pool_model_abandon(void);

#endif

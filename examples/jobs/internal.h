/* What the parts of the job system share: worker.c, fiber.c, job.c and the two stores.
 *
 * Atomics are sequentially consistent throughout. */
#ifndef JOBS_INTERNAL_H
#define JOBS_INTERNAL_H

#include "../support.h"
#include "context.h"
#include "deque.h"
#include "jobs.h"

/* An entry in one job's list of dependents. It lies in the dependent, so it is never short. */
struct edge {
    struct job *dependent;
    struct edge *next;
};

struct job {
    struct job_spec spec;
    weir_handle handle;
    struct fiber *fiber;     /* that spawned it */
    atomic_uint unmet;       /* jobs that it still waits for, and one while it is being spawned */
    struct edge *dependents; /* under the handle's lock */
    struct edge edges[JOB_MAX_AFTER];
};

struct worker {
    struct deque deque;
    void *cache; /* of job objects; the worker shares it with whichever fiber it is running */
    struct context context;
    struct tally tally;
    pthread_t thread;
};

/* The start of a block of fiber_size() bytes. The room for its stack follows. */
struct fiber {
    struct context context;
    void (*body)(struct fiber *self, void *argument); /* NULL once it has ended */
    void *argument;
    struct worker *worker; /* may differ after every fiber_park() */
    struct fiber *next;    /* in the queue of runnable fibers */
    atomic_uint arrivals;  /* see fiber_wake() */
    atomic_size_t pending; /* its jobs that have not ended, and one unless it is in fiber_wait() */
};

/* The functions behave as the weir calls that store_pool.c makes. */
struct store {
    void (*open)(struct limits limits);
    void (*close)(void);
    void *(*open_cache)(size_t worker);
    struct job *(*acquire_job)(void *cache);
    int (*await_job)(weir_waiter *waiter, void **job);
    void (*release_job)(void *cache, struct job *job);
    weir_handle (*handle_of)(struct job *job);
    struct job *(*resolve)(weir_handle handle);
    bool (*claim)(weir_handle handle);
    struct fiber *(*acquire_fiber)(void);
    void (*release_fiber)(struct fiber *fiber);
};

/* worker.c */
extern const struct store *store;
void schedule_job(struct worker *worker, struct job *job);
void schedule_fiber(struct fiber *fiber);
void count_fibers(int change);

/* fiber.c */
size_t fiber_size(void);
int fiber_construct(void *block, void *unused);
void fiber_destruct(void *block, void *unused);
void fiber_resume(struct worker *worker, struct fiber *fiber);
/* Each park is matched by one wake, which may come first. */
void fiber_park(struct fiber *self);
void fiber_wake(struct fiber *fiber);

/* job.c */
void job_init_locks(void);
void job_execute(struct worker *worker, struct job *job);

#endif

/* A small work-stealing job system: all that a program sees of it.
 *
 * A fiber is the part of a program that may wait. It has a pooled stack, spawns jobs, and goes on
 * with whichever worker is free after each wait. A job is a pooled function call that never waits,
 * and runs on its worker's own stack.
 *
 * Both pools are bounded, yet even one job and one stack cannot deadlock, because waits go one way:
 *
 *     the main thread   waits for a stack, which a fiber frees by ending;
 *     a fiber           waits for a job object, or for its jobs to end;
 *     a job             starts after older jobs, and needs nothing more.
 *
 * So the oldest job can always run, and everything else follows from that. */
#ifndef JOBS_JOBS_H
#define JOBS_JOBS_H

#include <weir/weir.h>

enum { JOB_MAX_AFTER = 2 };

struct fiber;

/* Where jobs and stacks come from. */
extern const struct store pool_store, malloc_store;

struct limits {
    size_t workers, jobs, stacks;
};

struct tally {
    uint64_t completed, cancelled; /* jobs */
    uint64_t stolen;               /* jobs that one worker took from another */
    uint64_t yields;               /* times that a fiber found no job object to be had */
    uint64_t moves;                /* times that a fiber went on with a different worker */
};

/* A job's own copy of its argument: a range of something, and room for a result. */
struct job_data {
    void *subject;
    size_t begin, end;
    uint64_t result;
};

struct job_spec {
    void (*run)(struct job_data *data);
    /* Optional. Publishes the result after `run`, unless job_cancel() won. Runs under a lock. */
    void (*complete)(const struct job_data *data);
    struct job_data data;
    /* Jobs that must end first. Handles of ended or cancelled jobs are ignored, and so is 0. */
    weir_handle after[JOB_MAX_AFTER];
};

/* For the main thread. One scheduler runs at a time. */
void scheduler_start(const struct store *source, struct limits limits);
/* Waits for every fiber to end, and stops the workers. */
struct tally scheduler_finish(void);
/* Waits for a stack if need be. The fiber ends once `body` has returned and its jobs have ended. */
void fiber_start(void (*body)(struct fiber *self, void *argument), void *argument);

/* For fibers. Either may come back on another thread, so keep no thread's state across them. */
weir_handle job_spawn(struct fiber *self, const struct job_spec *spec);
/* Waits until every job that this fiber spawned has ended, cancelled ones too. */
void fiber_wait(struct fiber *self);

/* For anyone, with any handle however old. Returns true if the job will never complete: it is
 * skipped, or if it has started, its `complete` is. Jobs that depend on it still run. */
bool job_cancel(weir_handle handle);

#endif

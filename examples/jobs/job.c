/* The life of a job: spawned, held back by its dependencies, run, and completed or cancelled.
 *
 * Programs hold handles, never pointers, because a job may end at any moment and its object become
 * another job. Ending voids the handle, so a stale one simply means "nothing left to wait for". */
#include "internal.h"

#include <errno.h>

enum { LOCK_BITS = 8 };

/* Resolving a handle does not pin its job, so a lock must, and one inside the job would be released
 * with it. A job ends under its handle's lock; whoever resolves it under that lock may touch it. */
static struct {
    _Alignas(64) pthread_mutex_t mutex;
} locks[1 << LOCK_BITS];

void job_init_locks(void) {
    for (size_t i = 0; i < 1 << LOCK_BITS; i++)
        pthread_mutex_init(&locks[i].mutex, NULL);
}

static pthread_mutex_t *lock_handle(weir_handle handle) {
    pthread_mutex_t *mutex = &locks[handle * 0x9e3779b97f4a7c15u >> (64 - LOCK_BITS)].mutex;
    pthread_mutex_lock(mutex);
    return mutex;
}

/* Lives on the stack of a fiber that waits for a job object. */
struct request {
    struct fiber *fiber;
    void *job;
    int error;
};

/* Runs inside some worker's release, so it only makes the fiber runnable. */
static void answer(weir_waiter *waiter, void *job, int error) {
    struct request *request = waiter->context;
    request->job = job;
    request->error = error;
    fiber_wake(request->fiber);
}

/* With the pool spent, the fiber yields its worker, which runs the jobs that will refill it. */
static struct job *acquire_job(struct fiber *self) {
    struct job *job;
    while (!(job = store->acquire_job(self->worker->cache))) {
        struct request request = {.fiber = self};
        weir_waiter waiter = {.ready = answer, .context = &request};
        void *object;
        int error = store->await_job(&waiter, &object);
        if (error == EINPROGRESS) {
            self->worker->tally.yields++;
            fiber_park(self);
            object = request.job;
            error = request.error;
        }
        if (error != EAGAIN) {
            must(error, "cannot get a job");
            return object;
        }
    }
    return job;
}

static void depend(struct job *job, struct edge *edge, weir_handle handle) {
    pthread_mutex_t *lock = lock_handle(handle);
    struct job *earlier = store->resolve(handle);
    if (earlier) {
        job->unmet++;
        *edge = (struct edge){job, earlier->dependents};
        earlier->dependents = edge;
    }
    pthread_mutex_unlock(lock);
}

static void meet_dependency(struct worker *worker, struct job *job) {
    if (--job->unmet == 0)
        schedule_job(worker, job);
}

weir_handle job_spawn(struct fiber *self, const struct job_spec *spec) {
    struct job *job = acquire_job(self);
    weir_handle handle = store->handle_of(job);
    job->spec = *spec;
    job->handle = handle;
    job->fiber = self;
    job->dependents = NULL;
    atomic_init(&job->unmet, 1);
    self->pending++;
    for (size_t i = 0; i < JOB_MAX_AFTER; i++)
        if (spec->after[i])
            depend(job, &job->edges[i], spec->after[i]);
    meet_dependency(self->worker, job);
    return handle;
}

/* Races with the claim in job_execute(), and exactly one wins. The object stays with the workers
 * either way, since it may be in a deque or running. */
bool job_cancel(weir_handle handle) {
    return store->claim(handle);
}

void job_execute(struct worker *worker, struct job *job) {
    if (store->resolve(job->handle))
        job->spec.run(&job->spec.data);

    /* `complete` runs under the lock, so that whoever finds the handle void sees what it wrote. */
    pthread_mutex_t *lock = lock_handle(job->handle);
    bool completed = store->claim(job->handle);
    if (completed && job->spec.complete)
        job->spec.complete(&job->spec.data);
    pthread_mutex_unlock(lock);
    worker->tally.completed += completed;
    worker->tally.cancelled += !completed;

    for (struct edge *edge = job->dependents, *next; edge; edge = next) {
        next = edge->next; /* the dependent may be gone in a moment, and its edge with it */
        meet_dependency(worker, edge->dependent);
    }
    struct fiber *fiber = job->fiber;
    store->release_job(worker->cache, job);
    if (--fiber->pending == 0)
        fiber_wake(fiber);
}

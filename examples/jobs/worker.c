/* The worker threads. Each runs its own jobs first, then a fiber, then other workers' jobs, and
 * sleeps when there is none of these. Runnable fibers share one queue, which is how they move. */
#include "internal.h"

#include <stdlib.h>

const struct store *store;

static struct worker *workers;
static size_t worker_count;
static atomic_size_t sleepers;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t wake = PTHREAD_COND_INITIALIZER;
/* Written under the lock. */
static _Atomic(struct fiber *) first_runnable;
static struct fiber *last_runnable;
static int live_fibers; /* and one for the main thread, until it finishes */

void schedule_job(struct worker *worker, struct job *job) {
    deque_push(&worker->deque, job);
    /* Pairs with wait_for_work(): either we see the sleeper, or it sees the job. */
    if (sleepers > 0) {
        pthread_mutex_lock(&lock);
        pthread_cond_signal(&wake);
        pthread_mutex_unlock(&lock);
    }
}

void schedule_fiber(struct fiber *fiber) {
    fiber->next = NULL;
    pthread_mutex_lock(&lock);
    if (first_runnable)
        last_runnable->next = fiber;
    else
        first_runnable = fiber;
    last_runnable = fiber;
    pthread_cond_signal(&wake);
    pthread_mutex_unlock(&lock);
}

void count_fibers(int change) {
    pthread_mutex_lock(&lock);
    live_fibers += change;
    if (live_fibers == 0)
        pthread_cond_broadcast(&wake);
    pthread_mutex_unlock(&lock);
}

static struct fiber *take_fiber(void) {
    if (!first_runnable)
        return NULL;
    pthread_mutex_lock(&lock);
    struct fiber *fiber = first_runnable;
    if (fiber)
        first_runnable = fiber->next;
    pthread_mutex_unlock(&lock);
    return fiber;
}

static struct job *steal_job(struct worker *thief) {
    size_t index = (size_t)(thief - workers);
    for (size_t i = 1; i < worker_count; i++) {
        struct job *job = deque_steal(&workers[(index + i) % worker_count].deque);
        if (job) {
            thief->tally.stolen++;
            return job;
        }
    }
    return NULL;
}

static bool there_is_work(void) {
    for (size_t i = 0; i < worker_count; i++)
        if (!deque_is_empty(&workers[i].deque))
            return true;
    return first_runnable != NULL;
}

/* Returns false when there will never be more. The job objects in a sleeping worker's cache need no
 * flushing: the pool fetches them if anyone runs short. */
static bool wait_for_work(void) {
    pthread_mutex_lock(&lock);
    sleepers++;
    while (live_fibers > 0 && !there_is_work())
        pthread_cond_wait(&wake, &lock);
    sleepers--;
    bool more = live_fibers > 0;
    pthread_mutex_unlock(&lock);
    return more;
}

static void *work(void *argument) {
    struct worker *self = argument;
    context_of_thread(&self->context);
    for (;;) {
        struct job *job = deque_pop(&self->deque);
        struct fiber *fiber = job ? NULL : take_fiber();
        if (fiber)
            fiber_resume(self, fiber);
        else if (job || (job = steal_job(self)))
            job_execute(self, job);
        else if (!wait_for_work())
            return NULL;
    }
}

void scheduler_start(const struct store *source, struct limits limits) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, job_init_locks);
    store = source;
    store->open(limits);
    live_fibers = 1;
    worker_count = limits.workers;
    workers = allocate(worker_count, sizeof *workers);
    for (size_t i = 0; i < worker_count; i++) {
        deque_init(&workers[i].deque, limits.jobs);
        workers[i].cache = store->open_cache(i);
    }
    for (size_t i = 0; i < worker_count; i++)
        workers[i].thread = start_thread(work, &workers[i]);
}

struct tally scheduler_finish(void) {
    count_fibers(-1);
    for (size_t i = 0; i < worker_count; i++)
        pthread_join(workers[i].thread, NULL);
    struct tally total = {0};
    for (struct worker *worker = workers; worker < workers + worker_count; worker++) {
        total.completed += worker->tally.completed;
        total.cancelled += worker->tally.cancelled;
        total.stolen += worker->tally.stolen;
        total.yields += worker->tally.yields;
        total.moves += worker->tally.moves;
        deque_free(&worker->deque);
    }
    free_aligned(workers);
    store->close();
    return total;
}

/* Producers pass jobs to consumers, first through a bounded pool and then through malloc. Every job
 * is acquired on one thread and released on another, which is the hard case for an allocator. */
#include "support.h"

#include <errno.h>
#include <inttypes.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <weir/weir.h>

enum { TERMS = 6, RING_SIZE = 1024, ROUNDS = 3 };

/* Asks for the sum of its terms. */
struct job {
    uint64_t id;
    uint64_t terms[TERMS];
};

/* One producer, one consumer, and the ring between them. */
struct lane {
    _Alignas(64) atomic_size_t produced;
    struct job *ring[RING_SIZE]; /* also keeps the two counters on different cache lines */
    atomic_size_t consumed;
    _Alignas(64) weir_pool *pool; /* NULL: use malloc */
    uint64_t first_id;
    pthread_t producer, consumer;
};

static size_t lane_count = 2, jobs_per_lane = 2000000, capacity = 4096;

static struct job *new_job(weir_pool *pool) {
    void *job = pool ? weir_acquire(pool) : malloc(sizeof(struct job));
    /* Backpressure: if every job is in use, sleep until a consumer releases one. */
    if (!job)
        must(pool ? weir_acquire_timed(pool, WEIR_FOREVER, &job) : ENOMEM, "cannot get a job");
    return job;
}

static void delete_job(weir_pool *pool, struct job *job) {
    if (pool)
        must(weir_release(pool, job), "cannot release a job");
    else
        free(job);
}

/* Waits until the other end of a ring has counted past `position`, and returns its count. */
static size_t wait_past(atomic_size_t *counter, size_t position) {
    size_t count;
    /* Acquire: pairs with the release in produce() or consume(), which hands over a ring slot. */
    while ((count = atomic_load_explicit(counter, memory_order_acquire)) <= position)
        sched_yield();
    return count;
}

static void *produce(void *argument) {
    struct lane *lane = argument;
    for (size_t i = 0, room = RING_SIZE; i < jobs_per_lane; i++) {
        if (i == room)
            room = wait_past(&lane->consumed, i - RING_SIZE) + RING_SIZE;
        struct job *job = new_job(lane->pool);
        job->id = lane->first_id + i;
        for (uint64_t term = 0; term < TERMS; term++)
            job->terms[term] = job->id * (term + 1);
        lane->ring[i % RING_SIZE] = job;
        /* Release: pairs with wait_past() in the consumer, which reads the job next. */
        atomic_store_explicit(&lane->produced, i + 1, memory_order_release);
    }
    return NULL;
}

static void *consume(void *argument) {
    struct lane *lane = argument;
    for (size_t i = 0, ready = 0; i < jobs_per_lane; i++) {
        if (i == ready)
            ready = wait_past(&lane->produced, i);
        struct job *job = lane->ring[i % RING_SIZE];
        /* Release: pairs with wait_past() in the producer, which overwrites the slot next. */
        atomic_store_explicit(&lane->consumed, i + 1, memory_order_release);

        uint64_t id = lane->first_id + i, sum = 0;
        for (size_t term = 0; term < TERMS; term++)
            sum += job->terms[term];
        /* Had two producers been given one object, one would have overwritten the other. */
        check(job->id == id && sum == id * (TERMS * (TERMS + 1) / 2), "a job's result is wrong");
        delete_job(lane->pool, job);
    }
    return NULL;
}

/* Runs all of the jobs once, and lowers `best` to the nanoseconds that each took. */
static void run(weir_pool *pool, double *best) {
    struct lane *lanes = allocate(lane_count, sizeof *lanes);
    double start = seconds_now();
    for (size_t i = 0; i < lane_count; i++) {
        lanes[i].pool = pool;
        lanes[i].first_id = (uint64_t)i * jobs_per_lane;
        lanes[i].producer = start_thread(produce, &lanes[i]);
        lanes[i].consumer = start_thread(consume, &lanes[i]);
    }
    for (size_t i = 0; i < lane_count; i++) {
        pthread_join(lanes[i].producer, NULL);
        pthread_join(lanes[i].consumer, NULL);
    }
    double each = (seconds_now() - start) * 1e9 / (double)lane_count / (double)jobs_per_lane;
    if (*best == 0 || each < *best)
        *best = each;
    free_aligned(lanes);
}

static void report_stats(const weir_pool *pool) {
    weir_stats stats;
    weir_get_stats(pool, &stats);
    printf("  The pool's stats\n");
    printf("    capacity    %8" PRIu64 "  objects may exist\n", stats.capacity);
    printf("    peak_built  %8" PRIu64 "  ever did, in %" PRIu64 " KiB\n", stats.peak_built,
           stats.bytes_committed / 1024);
    printf("    in_use      %8" PRIu64 "  are still out\n", stats.in_use);
    printf("    grows       %8" PRIu64 "  times it built more\n", stats.grows);
    printf("    drains      %8" PRIu64 "  times it emptied the threads' caches\n", stats.drains);
    printf("    waits       %8" PRIu64 "  times a producer waited for an object\n", stats.waits);
    printf("    misuses     %8" PRIu64 "  double or foreign releases\n\n", stats.misuses);
    check(stats.peak_built <= capacity, "the pool went above its capacity");
}

int main(int argc, char **argv) {
    read_settings(argc, argv, "Passes jobs between threads through a bounded pool, and by malloc.",
                  (struct setting[]){
                      {"--producers", &lane_count, 1, 256, "threads, each with its own consumer"},
                      {"--jobs", &jobs_per_lane, 1, 1000000000, "for each producer"},
                      {"--capacity", &capacity, 1, WEIR_MAX_OBJECTS, "of the pool"},
                      {0},
                  });
    weir_pool *pool = weir_create(
        &(weir_config){.name = "jobs", .object_size = sizeof(struct job), .capacity = capacity});
    if (!pool)
        fail("cannot create the pool", errno);

    printf("Pipeline: %zu producer and %zu consumer threads pass %" PRIu64 " jobs through a pool "
           "of %zu.\n\n",
           lane_count, lane_count, (uint64_t)lane_count * jobs_per_lane, capacity);
    fflush(stdout);
    double pooled = 0, malloced = 0;
    for (int round = 0; round < ROUNDS; round++) {
        run(pool, &pooled);
        run(NULL, &malloced);
    }

    report_stats(pool);
    check(weir_destroy(pool) == 0, "jobs were left in use");
    printf("  Time for each job, best of %d runs\n", ROUNDS);
    printf("    weir        %8.1f ns\n", pooled);
    printf("    malloc      %8.1f ns, %.1f times as long\n\n", malloced, malloced / pooled);
    printf("  Every result was checked, and every job came back.\n\n");
    return 0;
}

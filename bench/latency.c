/* How long single acquires take. Compiled once for each contender.
 *
 * A sample runs to the end of the first write, so that a page fault counts whether the allocator
 * takes it or leaves it to its caller. It includes one reading of the clock. */
#include "contender.h"

#include <sched.h>
#include <stdlib.h>

enum {
    BYSTANDER_HOLD = 8,
    CALM = 20000, /* operations without a shortage, after which weir has reopened its caches */
};

static pool_t pool;
static uint32_t *samples;
static size_t samples_each;
static atomic_size_t asked, answered;
static atomic_bool finished;

INLINE void timed_burst(local_t *local, void **slots, size_t count, uint32_t *out) {
    for (size_t i = 0; i < count; i++) {
        uint64_t start = now_ns();
        slots[i] = written(get(local), i);
        out[i] = (uint32_t)(now_ns() - start);
    }
}

INLINE void put_burst(local_t *local, void **slots, size_t count) {
    for (size_t i = 0; i < count; i++)
        put(local, slots[i]);
}

INLINE void untimed_burst(local_t *local, void **slots, size_t count) {
    for (size_t i = 0; i < count; i++)
        slots[i] = written(get(local), i);
    put_burst(local, slots, count);
}

static void steady(struct worker *worker) {
    local_t local = local_open(pool);
    void **slots = scratch(options.hold * sizeof *slots);
    uint32_t *out = samples + worker->index * samples_each;
    timed_burst(&local, slots, options.hold, out); /* to warm up: these are overwritten */
    team_barrier();
    for (size_t lap = 0; lap < options.laps; lap++) {
        put_burst(&local, slots, options.hold);
        timed_burst(&local, slots, options.hold, out + lap * options.hold);
    }
}

static void growing(struct worker *worker) {
    local_t local = local_open(pool);
    void **slots = scratch(samples_each * sizeof *slots);
    team_barrier();
    timed_burst(&local, slots, samples_each, samples + worker->index * samples_each);
}

/* Works without pause on a few objects, and fills its cache whenever it is asked to. Relaxed: the
 * counters and the flag only pace the threads. */
static void stand_by(local_t *local, void **slots) {
    for (size_t seen = 0; !atomic_load_explicit(&finished, memory_order_relaxed);) {
        if (seen != atomic_load_explicit(&asked, memory_order_relaxed)) {
            untimed_burst(local, slots, options.hold / options.threads);
            seen++;
            atomic_fetch_add(&answered, 1);
        }
        untimed_burst(local, slots, BYSTANDER_HOLD);
    }
}

/* The first thread keeps taking every object that the others do not hold, some of which lie in
 * their caches. */
static void draining(struct worker *worker) {
    local_t local = local_open(pool);
    void **slots = scratch((options.hold + BYSTANDER_HOLD) * sizeof *slots);
    team_barrier();
    if (worker->index != 0) {
        stand_by(&local, slots);
        return;
    }
    untimed_burst(&local, slots, options.hold);
    for (size_t lap = 0; lap < options.laps; lap++) {
        for (size_t i = 0; i < CALM; i++)
            untimed_burst(&local, slots, 1);
        asked++;
        while (answered != asked * (options.threads - 1))
            sched_yield();
        timed_burst(&local, slots, options.hold, samples + lap * options.hold);
        put_burst(&local, slots, options.hold);
    }
    finished = true;
}

static int ascending(const void *a, const void *b) {
    uint32_t left = *(const uint32_t *)a, right = *(const uint32_t *)b;
    return (left > right) - (left < right);
}

static void sample(void (*body)(struct worker *), size_t samplers, size_t peak, size_t spare) {
    if (!options.laps)
        die("a latency workload needs laps");
    samples_each = options.laps * options.hold;
    size_t count = samplers * samples_each;
    samples = scratch(count * sizeof *samples);
    pool = pool_create(peak + spare, spare);
    run_team(body);
    pool_finish(pool);
    qsort(samples, count, sizeof *samples, ascending);
    size_t p50 = count / 2, p99 = count - 1 - count / 100, p999 = count - 1 - count / 1000;
    report("p50", samples[p50]);
    report("p99", samples[p99]);
    report("p99.9", samples[p999]);
    report("worst", samples[count - 1]);
}

void latency_steady(void) {
    size_t threads = options.threads;
    sample(steady, threads, threads * options.hold, threads * SPARE_PER_THREAD);
}

void latency_growing(void) {
    size_t threads = options.threads;
    sample(growing, threads, threads * options.hold * options.laps, threads * SPARE_PER_THREAD);
}

void latency_draining(void) {
    sample(draining, 1, options.hold + (options.threads - 1) * BYSTANDER_HOLD, 0);
}

/* Runs a team of threads, and times it.
 *
 * Workers count their own operations. The main thread sleeps, and reads the counts at both ends of
 * the window, so that starting and stopping threads is never part of a figure. */
#include "harness.h"
#include "ring.h"

#include <sched.h>
#include <string.h>
#include <time.h>
#include <valgrind/callgrind.h>

static struct worker *workers;
static void (*team_body)(struct worker *);
static pthread_barrier_t among_workers, with_main;
static cpu_set_t allowed;

static struct {
    APART atomic_bool flag;
} stop;

static size_t processors(void) {
    return (size_t)CPU_COUNT(&allowed);
}

static void pin(size_t index) {
    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++) {
        if (CPU_ISSET(cpu, &allowed) && index-- == 0) {
            cpu_set_t one;
            CPU_ZERO(&one);
            CPU_SET(cpu, &one);
            if (sched_setaffinity(0, sizeof one, &one) != 0)
                die("cannot pin a thread to processor %d", cpu);
            return;
        }
    }
}

static void *work(void *argument) {
    struct worker *worker = argument;
    if (options.threads <= processors())
        pin(worker->index);
    team_body(worker);
    return NULL;
}

static void start_team(void (*body)(struct worker *)) {
    if (sched_getaffinity(0, sizeof allowed, &allowed) != 0)
        die("cannot list the processors");
    team_body = body;
    workers = scratch(options.threads * sizeof *workers);
    pthread_barrier_init(&among_workers, NULL, options.threads);
    pthread_barrier_init(&with_main, NULL, options.threads + 1);
    for (size_t i = 0; i < options.threads; i++) {
        workers[i].index = i;
        int error = pthread_create(&workers[i].thread, NULL, work, &workers[i]);
        if (error)
            die("cannot start thread %zu: %s", i + 1, strerror(error));
    }
}

static void join_team(void) {
    for (size_t i = 0; i < options.threads; i++)
        pthread_join(workers[i].thread, NULL);
}

void run_team(void (*body)(struct worker *)) {
    start_team(body);
    join_team();
}

void team_barrier(void) {
    pthread_barrier_wait(&among_workers);
}

/* Tells the tools of counts.py where a thread's laps start and end. */
static void mark_laps(void) {
    VALGRIND_PRINTF("laps\n");
    CALLGRIND_TOGGLE_COLLECT;
}

void start_laps(struct worker *worker) {
    pthread_barrier_wait(&with_main); /* ready */
    pthread_barrier_wait(&with_main); /* go */
    worker->cpu_ns = thread_cpu_ns();
    mark_laps();
}

/* Relaxed throughout: the counts and the flag publish nothing else. */
bool next_lap(struct worker *worker, size_t operations) {
    operations += atomic_load_explicit(&worker->operations, memory_order_relaxed);
    atomic_store_explicit(&worker->operations, operations, memory_order_relaxed);
    if (++worker->laps != options.laps)
        return !atomic_load_explicit(&stop.flag, memory_order_relaxed);
    mark_laps();
    worker->cpu_ns = thread_cpu_ns() - worker->cpu_ns;
    return false;
}

static size_t operations_so_far(void) {
    size_t sum = 0;
    for (size_t i = 0; i < options.threads; i++)
        sum += atomic_load_explicit(&workers[i].operations, memory_order_relaxed);
    return sum;
}

static void sleep_us(size_t us) {
    nanosleep(&(struct timespec){(time_t)(us / 1000000), (long)(us % 1000000 * 1000)}, NULL);
}

enum { RALLIES = 5, STROKES = 400 };

static struct {
    APART atomic_size_t ball;
    APART uint64_t quickest;
} rally;

/* Relaxed: the ball publishes nothing, and the join publishes `quickest`. */
static void *play(void *side) {
    size_t stroke = (size_t)side;
    pin(stroke);
    for (size_t end = STROKES; end <= (size_t)RALLIES * STROKES; end += STROKES) {
        uint64_t start = now_ns();
        for (; stroke < end; stroke += 2) {
            unsigned spins = 0;
            while (atomic_load_explicit(&rally.ball, memory_order_relaxed) != stroke)
                ring_pause(spins++);
            atomic_store_explicit(&rally.ball, stroke + 1, memory_order_relaxed);
        }
        uint64_t took = now_ns() - start;
        if (!side && took < rally.quickest)
            rally.quickest = took;
    }
    return NULL;
}

/* How long a cache line takes from the first processor to the second. Under a hypervisor that
 * changes severalfold, for seconds at a time, so run.py compares only samples that agree on it. */
static void report_crossing(const char *name) {
    if (options.laps || options.threads < 2 || processors() < 2)
        return;
    rally.ball = 0;
    rally.quickest = UINT64_MAX;
    pthread_t players[2];
    for (size_t side = 0; side < 2; side++)
        if (pthread_create(&players[side], NULL, play, (void *)side) != 0)
            die("cannot start a thread");
    for (size_t side = 0; side < 2; side++)
        pthread_join(players[side], NULL);
    report(name, (double)rally.quickest / STROKES);
}

static double time_a_window(void) {
    sleep_us(options.us / 4);
    uint64_t start = now_ns();
    size_t before = operations_so_far(), done;
    do {
        sleep_us(options.us);
        done = operations_so_far() - before;
    } while (!done);
    uint64_t elapsed = now_ns() - start;
    atomic_store_explicit(&stop.flag, true, memory_order_relaxed);
    join_team();
    size_t busy = options.threads < processors() ? options.threads : processors();
    return (double)elapsed * (double)busy / (double)done;
}

static double time_all_laps(void) {
    join_team();
    uint64_t cpu_ns = 0;
    for (size_t i = 0; i < options.threads; i++)
        cpu_ns += workers[i].cpu_ns;
    return (double)cpu_ns / (double)operations_so_far();
}

void time_team(void (*body)(struct worker *)) {
    start_team(body);
    pthread_barrier_wait(&with_main);
    report_crossing("crossing");
    pthread_barrier_wait(&with_main);
    report("ns", options.laps ? time_all_laps() : time_a_window());
    report_crossing("crossing-after");
    report("operations", (double)operations_so_far());
}

/* Measures one cell of the scaling table: `bench-scaling "CALL / SCENE" times=10`.
 * `bench-scaling list` names the rows.
 *
 * Times are processor time, and the least of several trials. Trials take turns to time the call and
 * its locks, since reading the clock at every lock would slow the call. */
#include "scaling.h"

#include <math.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>
#include <weir/cache.h>

enum { MOST_ROWS = 512, MOST_TRIALS = 10, LIMIT_SECONDS = 5 };

size_t many;

static struct row {
    const struct subject *subject;
    const struct scene *scene;
    const struct call *call;
    char name[128];
} rows[MOST_ROWS];

static size_t row_count;
static bool timing_locks;
static uint64_t started, charged;
static double quickest = INFINITY;

void charge(uint64_t ns) {
    charged += ns;
}

void start_stretch(void) {
    charged = 0;
    watch_locks(timing_locks);
    started = thread_cpu_ns();
}

void end_stretch(size_t calls) {
    uint64_t took = thread_cpu_ns() - started + charged;
    watch_locks(false);
    double each = (double)took / (double)calls;
    if (!timing_locks && each < quickest)
        quickest = each;
}

/* Or a library that locked in some other way would seem never to hold a lock. */
static void check_that_locks_are_seen(void) {
    weir_pool *pool = weir_create(&(weir_config){.object_size = 8, .initial = 1});
    CHECK(pool);
    watch_locks(true);
    weir_trim(pool, 0);
    watch_locks(false);
    if (!take_longest_hold())
        die("weir_trim took no lock that this program can see");
    weir_destroy(pool);
}

static void give_up(int signal) {
    (void)signal;
    static const char line[] = "timeout 1\n";
    _exit(write(STDOUT_FILENO, line, sizeof line - 1) < 0);
}

static void measure(const struct row *row) {
    many = row->scene->usual * options.times;
    report("many", (double)many);
    report("proportional", (row->call->proportional & row->scene->bit) != 0);
    fflush(stdout); /* give_up() cannot */
    check_that_locks_are_seen();
    signal(SIGALRM, give_up);
    alarm(LIMIT_SECONDS);
    uint64_t hold = UINT64_MAX, end = now_ns() + options.us * 1000;
    for (size_t trial = 0; trial < MOST_TRIALS; trial++) {
        timing_locks = trial % 2;
        if (trial && !timing_locks && now_ns() > end)
            break;
        row->scene->build();
        row->call->make();
        row->subject->tear_down();
        uint64_t longest = take_longest_hold();
        if (timing_locks && longest < hold)
            hold = longest;
    }
    alarm(0);
    report("ns", quickest);
    report("lock", (double)hold);
}

static void add_rows(const struct subject *subject) {
    for (const struct call *call = subject->calls; call->name; call++) {
        for (const struct scene *scene = subject->scenes; scene->name; scene++) {
            if (!((call->constant | call->proportional) & scene->bit))
                continue;
            CHECK(row_count < MOST_ROWS);
            struct row *row = &rows[row_count++];
            *row = (struct row){subject, scene, call, ""};
            snprintf(row->name, sizeof row->name, "%s / %s", call->name, scene->name);
        }
    }
}

static void list(void) {
    for (size_t i = 0; i < row_count; i++)
        puts(rows[i].name);
}

int main(int argc, char **argv) {
    static struct workload workloads[MOST_ROWS + 1];
    add_rows(&pool_subject);
    add_rows(&buffer_subject);
    add_rows(&chain_subject);
    for (size_t i = 0; i < row_count; i++)
        workloads[i].name = rows[i].name;
    workloads[row_count] = (struct workload){"list", list};
    const struct workload *chosen = parse_arguments(argc, argv, workloads, row_count + 1);
    if (chosen->run)
        chosen->run();
    else
        measure(&rows[chosen - workloads]);
    return 0;
}

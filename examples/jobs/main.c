/* Sorts arrays on the job system, checks them, and compares pools with malloc. Start reading at
 * jobs.h; the calls to weir are in store_pool.c. */
#include "../support.h"
#include "sort.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

static size_t arrays = 500;

static void run(const char *title, const struct store *source, struct limits limits) {
    struct order *orders = allocate(arrays, sizeof *orders);
    double start = seconds_now();
    scheduler_start(source, limits);
    for (size_t i = 0; i < arrays; i++) {
        orders[i].seed = i;
        fiber_start(sort_array, &orders[i]);
    }
    struct tally tally = scheduler_finish();
    double elapsed = seconds_now() - start;

    uint64_t spawned = 0, cancelled = 0;
    for (size_t i = 0; i < arrays; i++) {
        check(orders[i].correct, "an array failed its audit");
        spawned += orders[i].spawned;
        cancelled += orders[i].cancelled;
    }
    check(tally.cancelled == cancelled && tally.completed == spawned - cancelled,
          "a job did not end exactly once");
    free_aligned(orders);

    printf("  %-7s %7zu %7.0f ms %10" PRIu64 " %10" PRIu64 " %8" PRIu64 " %8" PRIu64 " %8" PRIu64
           "\n",
           title, limits.jobs, elapsed * 1e3, tally.completed, tally.cancelled, tally.stolen,
           tally.yields, tally.moves);
    fflush(stdout);
}

int main(int argc, char **argv) {
    struct limits limits = {.workers = 4, .jobs = 16384, .stacks = 8};
    size_t tight = 64, only_weir = 0, only_malloc = 0;
    read_settings(argc, argv, "Sorts arrays on a work-stealing job system with fibers.",
                  (struct setting[]){
                      {"--arrays", &arrays, 1, 1000000, "to sort, each on a fiber"},
                      {"--workers", &limits.workers, 1, 256, "threads"},
                      {"--stacks", &limits.stacks, 1, 1000, "fibers that may exist at once"},
                      {"--jobs", &limits.jobs, 1, 1000000, "jobs that may exist at once"},
                      {"--tight", &tight, 0, 1000000, "the same, for one more run; 0 for none"},
                      {"--weir", &only_weir, 0, 0, "run only on pools"},
                      {"--malloc", &only_malloc, 0, 0, "run only on malloc"},
                      {0},
                  });
    check(!(only_weir && only_malloc), "--weir and --malloc exclude each other");
    check(only_weir || limits.jobs >= limits.workers,
          "--jobs must be at least --workers, except with --weir");

    printf("Job system: %zu worker threads sort %zu arrays of %d numbers. Each array has a fiber,\n"
           "on one of %zu stacks, that splits it into jobs.\n\n",
           limits.workers, arrays, ARRAY_LENGTH, limits.stacks);
    printf("  %-7s %7s %10s %10s %10s %8s %8s %8s\n", "memory", "limit", "time", "completed",
           "cancelled", "stolen", "yields", "moves");
    if (!only_malloc)
        run("weir", &pool_store, limits);
    if (!only_weir)
        run("malloc", &malloc_store, limits);
    limits.jobs = tight;
    if (!only_malloc && tight)
        run("weir", &pool_store, limits);

    printf("\n  limit   jobs that may exist at once; a tight one costs time, but never deadlocks\n"
           "  stolen  jobs that an idle worker took from a busy one\n"
           "  yields  times a fiber met the limit, and stepped aside until a job ended\n"
           "  moves   times a fiber went on with a different thread\n\n"
           "  Every array is in order, and every job ended exactly once.\n");
    return 0;
}

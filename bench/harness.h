/* What every benchmark program shares: options, a team of threads, clocks and the report.
 *
 * A program makes one measurement: `PROGRAM WORKLOAD [OPTION=NUMBER]...` prints one "name value"
 * line for each figure. bench/run.py repeats, interleaves and compares them. */
#ifndef BENCH_HARNESS_H
#define BENCH_HARNESS_H

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define INLINE static inline __attribute__((always_inline))
#define COUNT(array) (sizeof(array) / sizeof *(array))
/* Two cache lines, since processors fetch them in pairs. */
#define APART _Alignas(128)

extern struct options {
    size_t threads;
    size_t size;      /* of an object */
    size_t hold;      /* objects that each thread holds at its peak */
    size_t capacity;  /* of each pool; 0: POOL_CAPACITY, or more if the workload needs it */
    size_t pools;     /* 1 or 8, used in turn */
    size_t ballast;   /* objects that stay in use throughout */
    size_t us;        /* how long to measure, */
    size_t laps;      /* or else how many laps each thread runs */
    size_t unbounded; /* weir: give the pool no capacity */
    size_t compact;   /* weir: WEIR_COMPACT */
    size_t unchecked; /* weir: WEIR_UNCHECKED */
    size_t fenced;    /* weir: WEIR_NO_MEMBARRIER */
    size_t budget;    /* weir: of a buffer pool */
    size_t peer;      /* in a program that has both: do the work without weir */
    size_t rank;      /* cliffs: time this thread or pool, counting from 1 */
    size_t tracked;   /* walks: WEIR_TRACK_LIVE */
    size_t runs;      /* walks: weir_next_many() */
} options;

struct workload {
    const char *name;
    void (*run)(void);
};

struct worker {
    APART atomic_size_t operations;
    size_t index;
    size_t laps;
    uint64_t cpu_ns;
    pthread_t thread;
};

/* Reads the command line, and returns the workload that it names. If BENCH_SYMBOL is set, fails
 * unless that function comes from a library with BENCH_LIBRARY in its path. */
const struct workload *parse_arguments(int argc, char **argv, const struct workload *workloads,
                                       size_t count);

_Noreturn void die(const char *format, ...) __attribute__((format(printf, 1, 2), cold));
/* Ends the program, and tells run.py to leave this cell empty. */
_Noreturn void unsupported(void);
void report(const char *name, double value);
uint64_t now_ns(void);
uint64_t thread_cpu_ns(void);
size_t resident_bytes(void);

/* Zeroed and paged in, and not from the allocator being measured. Lasts until the process ends. */
void *scratch(size_t bytes);

/* Seeded, so that every contender sees the same sequence. */
size_t random_below(uint64_t *state, size_t bound);

/* Runs `body` on options.threads threads, pinned if each can have a processor. */
void run_team(void (*body)(struct worker *));
void team_barrier(void);

/* As run_team(), for a body that calls start_laps() and then next_lap() after every lap. Reports
 * "ns" per operation per busy core; with options.laps, processor time per operation. */
void time_team(void (*body)(struct worker *));
void start_laps(struct worker *worker);
bool next_lap(struct worker *worker, size_t operations);

/* The compiler must assume that the memory is used, so it can drop no allocation and no write. */
INLINE void escape(const void *pointer) {
    __asm__ volatile("" : : "r"(pointer) : "memory");
}

#endif

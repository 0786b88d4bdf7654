/* What the larger examples share: options, failing loudly, threads and a clock. */
#ifndef EXAMPLES_SUPPORT_H
#define EXAMPLES_SUPPORT_H

#include <pthread.h>
#include <stdbool.h>
#include <stddef.h>

/* --name N, or with a `max` of 0 a plain --name that sets the value to 1. */
struct setting {
    const char *name;
    size_t *value; /* holds the default */
    size_t min, max;
    const char *help;
};

/* Reads the command line into `settings`, which end with a NULL name. Exits on --help or a
 * mistake. */
void read_settings(int argc, char **argv, const char *about, const struct setting *settings);

/* Exits with a message, and with the text of `error` unless that is 0. */
_Noreturn void fail(const char *what, int error);

static inline void check(bool holds, const char *problem) {
    if (!holds)
        fail(problem, 0);
}

/* For a call that returns an error number. */
static inline void must(int error, const char *what) {
    if (error)
        fail(what, error);
}

/* Returns NULL if there is no memory. */
void *malloc_aligned(size_t alignment, size_t size);
void free_aligned(void *memory);

/* Zeroed, and aligned to a cache line; for free_aligned(). Exits if there is no memory. */
void *allocate(size_t count, size_t size);

pthread_t start_thread(void *(*run)(void *), void *argument);

double seconds_now(void);

#endif

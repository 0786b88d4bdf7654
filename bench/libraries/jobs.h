/* A job for each of several libraries that take an allocator hook. The benchmark times them, and
 * tests/heap/libraries.c runs them out of memory.
 *
 * With ON_WEIR they allocate from `job_heap`. Otherwise they get malloc() itself, and so whichever
 * allocator the program is linked with. */
#ifndef BENCH_JOBS_H
#define BENCH_JOBS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct job {
    const char *name;
    /* Makes the input, and gives the library its hooks. One thread calls it, once. */
    void (*start)(void);
    /* False if the library said that it was out of memory. Any number of threads may run it. */
    bool (*run)(void);
    /* Has the library free what it keeps between jobs. May be NULL. */
    void (*stop)(void);
};

extern const struct job sqlite_job, lua_job, zstd_job, xml_job, curl_job, jansson_job, zlib_job;

enum { JOBS = 7 };

#define ALL_JOBS &sqlite_job, &lua_job, &zstd_job, &xml_job, &curl_job, &jansson_job, &zlib_job

/* A wrong result ends the program. */
#define EXPECT(condition)                                                                          \
    ((condition)                                                                                   \
         ? (void)0                                                                                 \
         : (fprintf(stderr, "%s:%d: not true: %s\n", __FILE__, __LINE__, #condition), abort()))

/* Seeded words and numbers, which compress about as a log does. */
void write_text(char *text, size_t size);

#ifdef ON_WEIR
#include <weir/heap.h>

extern weir_heap *job_heap;

static inline void *job_malloc(size_t size) {
    return weir_alloc(job_heap, size);
}

static inline void *job_calloc(size_t count, size_t size) {
    return weir_alloc_zeroed(job_heap, count, size);
}

static inline void *job_realloc(void *block, size_t size) {
    return weir_realloc(job_heap, block, size);
}

static inline void job_free(void *block) {
    weir_free(job_heap, block);
}

#define job_usable_size(block) weir_usable_size(job_heap, block)
#define job_good_size(size) weir_good_size(job_heap, size)
#else
#include <malloc.h>

#define job_malloc malloc
#define job_calloc calloc
#define job_realloc realloc
#define job_free free
#define job_usable_size malloc_usable_size
#define job_good_size(size) (((size) + 7) & ~(size_t)7) /* as SQLite's own hooks have it */
#endif

static inline char *job_strdup(const char *text) {
    size_t size = strlen(text) + 1;
    char *copy = job_malloc(size);
    return copy ? memcpy(copy, text, size) : NULL;
}

#endif

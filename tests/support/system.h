/* What tests ask of the system: the clock, memory figures, and threads that do as they are told. */
#ifndef TESTS_SYSTEM_H
#define TESTS_SYSTEM_H

#include "check.h"
#include <fcntl.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdbool.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#if defined(__SANITIZE_ADDRESS__)
#define UNDER_ASAN 1
#elif defined(__clang__)
#define UNDER_ASAN __has_feature(address_sanitizer)
#else
#define UNDER_ASAN 0
#endif

#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)
#define MILLISECOND INT64_C(1000000)
#define LENGTH(array) (sizeof(array) / sizeof *(array))

/* Polls a condition that nothing signals. The test's timeout ends a wait that never would. */
#define AWAIT(condition)                                                                           \
    while (!(condition))                                                                           \
    usleep(100)

static inline int64_t now_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
}

/* Reads a figure such as "VmSize:" from a file in /proc, without allocating. */
static inline size_t proc_bytes(const char *path, const char *label) {
    char text[4096] = {0};
    int file = open(path, O_RDONLY);
    CHECK(file >= 0 && read(file, text, sizeof text - 1) > 0);
    close(file);
    const char *line = strstr(text, label);
    CHECK(line);
    return strtoul(line + strlen(label), NULL, 10) * KIB;
}

/* From smaps_rollup, which counts pages; the figure in `status` is an estimate. */
static inline size_t resident_bytes(void) {
    return proc_bytes("/proc/self/smaps_rollup", "Anonymous:");
}

static inline size_t mapped_bytes(void) {
    return proc_bytes("/proc/self/status", "VmSize:");
}

static inline bool all_bytes_are(const void *start, size_t size, unsigned char byte) {
    const unsigned char *bytes = start;
    return !size || (bytes[0] == byte && !memcmp(bytes, bytes + 1, size - 1));
}

static inline pthread_t thread_start(void *(*run)(void *), void *argument) {
    pthread_t thread;
    CHECK_EQ(pthread_create(&thread, NULL, run, argument), 0);
    return thread;
}

static inline void *thread_join(pthread_t thread) {
    void *result;
    CHECK_EQ(pthread_join(thread, &result), 0);
    return result;
}

/* Runs a function on a thread that has exited by the time this returns. */
static inline void *on_new_thread(void *(*run)(void *), void *argument) {
    return thread_join(thread_start(run, argument));
}

/* Runs a function on several threads at once, and waits for them. */
static inline void on_threads(size_t count, void *(*run)(void *), void *argument) {
    pthread_t threads[64];
    CHECK(count <= LENGTH(threads));
    for (size_t i = 0; i < count; i++)
        threads[i] = thread_start(run, argument);
    for (size_t i = 0; i < count; i++)
        thread_join(threads[i]);
}

/* A thread that sleeps between the calls that it is given, and so keeps its caches. */
struct worker {
    pthread_t thread;
    sem_t asked, done;
    void *(*call)(void *);
    void *value;
};

static inline void *worker_loop(void *argument) {
    struct worker *worker = argument;
    for (;;) {
        AWAIT(sem_wait(&worker->asked) == 0);
        if (!worker->call)
            return NULL;
        worker->value = worker->call(worker->value);
        sem_post(&worker->done);
    }
}

static inline void worker_start(struct worker *worker) {
    sem_init(&worker->asked, 0, 0);
    sem_init(&worker->done, 0, 0);
    worker->thread = thread_start(worker_loop, worker);
}

static inline void *worker_call(struct worker *worker, void *(*call)(void *), void *argument) {
    worker->call = call;
    worker->value = argument;
    sem_post(&worker->asked);
    AWAIT(sem_wait(&worker->done) == 0);
    return worker->value;
}

static inline void worker_stop(struct worker *worker) {
    worker->call = NULL;
    sem_post(&worker->asked);
    thread_join(worker->thread);
}

#endif

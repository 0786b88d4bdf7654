/* Steps that many tests of a pool share. Each fails the test unless it works. */
#ifndef TESTS_POOLS_H
#define TESTS_POOLS_H

#include "system.h"
#include <errno.h>
#include <stdatomic.h>
#include <weir/cache.h>

/* Takes the fields of a weir_config. Objects have 64 bytes unless it says otherwise. */
#define CREATE(...) create((weir_config){__VA_ARGS__})

/* For a call that reports failure with NULL or 0, and errno. */
#define CHECK_FAILS(call, error) (errno = 0, CHECK(!(call)), CHECK_EQ(errno, error))

static inline weir_pool *create(weir_config config) {
    if (!config.object_size)
        config.object_size = 64;
    weir_pool *pool = weir_create(&config);
    CHECK_EQ(pool ? 0 : errno, 0);
    CHECK(pool);
    return pool;
}

static inline void destroy(weir_pool *pool) {
    CHECK_EQ(weir_destroy(pool), 0);
}

static inline void *acquire(weir_pool *pool) {
    void *object = weir_acquire(pool);
    CHECK_EQ(object ? 0 : errno, 0);
    CHECK(object);
    return object;
}

static inline void release(weir_pool *pool, void *object) {
    CHECK_EQ(weir_release(pool, object), 0);
}

static inline weir_stats stats_of(const weir_pool *pool) {
    weir_stats stats;
    weir_get_stats(pool, &stats);
    return stats;
}

/* Acquires objects one at a time, into an array that release_each() frees. */
static inline void **acquire_each(weir_pool *pool, size_t count) {
    void **objects = calloc(count + 1, sizeof *objects);
    CHECK(objects);
    for (size_t i = 0; i < count; i++)
        objects[i] = acquire(pool);
    return objects;
}

static inline void release_each(weir_pool *pool, void **objects, size_t count) {
    for (size_t i = 0; i < count; i++)
        release(pool, objects[i]);
    free(objects);
}

static inline int compare_addresses(const void *a, const void *b) {
    uintptr_t x = (uintptr_t)((void *const *)a)[0], y = (uintptr_t)((void *const *)b)[0];
    return (x > y) - (x < y);
}

/* Sorts objects by address, and returns the least distance between two. */
static inline size_t least_gap(void **objects, size_t count) {
    qsort(objects, count, sizeof *objects, compare_addresses);
    size_t least = SIZE_MAX;
    for (size_t i = 1; i < count; i++) {
        size_t gap = (uintptr_t)objects[i] - (uintptr_t)objects[i - 1];
        least = gap < least ? gap : least;
    }
    return least;
}

/* Exactly `count` more objects are to be had, and no two overlap. */
static inline void check_room(weir_pool *pool, size_t count) {
    void **objects = acquire_each(pool, count);
    CHECK_FAILS(weir_acquire(pool), ENOBUFS);
    CHECK(least_gap(objects, count) >= weir_object_size(pool));
    release_each(pool, objects, count);
}

/* Leaves a free object in the calling thread's cache. Shaped to be a thread's function. */
static inline void *use_once(void *pool) {
    release(pool, acquire(pool));
    return NULL;
}

static inline void *acquire_on_thread(void *pool) {
    return acquire(pool);
}

/* Marks an object as the caller's, and fails if anybody else has it too. */
static inline void check_unshared(void *object) {
    volatile uintptr_t *owner = object;
    uintptr_t self = (uintptr_t)&owner;
    *owner = self;
    for (int i = 0; i < 16; i++)
        CHECK_EQ(*owner, self);
}

/* An async waiter that records its answer. */
struct request {
    weir_waiter waiter;
    void *object;
    int error;
    int answers;
};

static inline void request_ready(weir_waiter *waiter, void *object, int error) {
    struct request *request = waiter->context;
    request->object = object;
    request->error = error;
    request->answers++;
}

static inline void request_init(struct request *request) {
    *request = (struct request){.waiter = {.ready = request_ready, .context = request}};
}

static inline void request_queue(struct request *request, weir_pool *pool) {
    void *object;
    request_init(request);
    CHECK_EQ(weir_acquire_async(pool, &request->waiter, &object), EINPROGRESS);
}

/* A thread that is blocked in weir_acquire_timed(). */
struct sleeper {
    pthread_t thread;
    weir_pool *pool;
    void *object;
    int error;
};

static inline void *sleeper_wait(void *argument) {
    struct sleeper *sleeper = argument;
    sleeper->error = weir_acquire_timed(sleeper->pool, WEIR_FOREVER, &sleeper->object);
    return NULL;
}

/* Returns once the thread is in the queue. */
static inline void sleeper_start(struct sleeper *sleeper, weir_pool *pool) {
    uint64_t ahead = stats_of(pool).waiters;
    *sleeper = (struct sleeper){.pool = pool};
    sleeper->thread = thread_start(sleeper_wait, sleeper);
    AWAIT(stats_of(pool).waiters > ahead);
}

/* Returns the object that the thread was given. */
static inline void *sleeper_join(struct sleeper *sleeper, int expected_error) {
    thread_join(sleeper->thread);
    CHECK_EQ(sleeper->error, expected_error);
    CHECK_EQ(sleeper->object == NULL, expected_error != 0);
    return sleeper->object;
}

#endif

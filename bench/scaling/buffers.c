/* The scenes and calls of buffer pools. Every scene starts with the whole budget held. */
#include "scaling.h"

#include <errno.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <weir/buf.h>

enum {
    BLOCKS = 1,
    LARGE_BLOCKS = 2,
    LIVING = 4,
    EXITED = 8,
    POOLS = 16,
    WAITERS = 32,
    BLOCKED = 64,
    UNRELATED = BLOCKS | EXITED | POOLS,
    WAITING = WAITERS | BLOCKED,
};

enum { SMALL = 256, LARGE = 65536, POPULATION = 4096, BURST = 500 };

static weir_bufpool *pool, **other_pools;
static size_t block_size, population, held_count, other_count, answered;
static weir_buf *held;
static weir_waiter *waiters;

static weir_bufpool_stats stats(void) {
    weir_bufpool_stats now;
    weir_bufpool_get_stats(pool, &now);
    return now;
}

static void take(size_t n) {
    while (n--)
        CHECK(!weir_buf_acquire(pool, block_size, &held[held_count++]));
}

static void give(size_t n) {
    while (n--)
        weir_buf_release(&held[--held_count]);
}

static void populate(size_t blocks, size_t size) {
    block_size = size, population = blocks;
    CHECK((pool = weir_bufpool_create(&(weir_bufpool_config){.budget = blocks * size})));
    CHECK((held = calloc(blocks + many, sizeof *held)));
    take(blocks);
    for (size_t i = 0; i < blocks; i++)
        memset(held[i].data, 1, size);
}

static void with_blocks(void) {
    populate(many, SMALL);
}

static void with_large_blocks(void) {
    populate(many, LARGE);
}

static void release_one(size_t thread) {
    (void)thread;
    give(1);
}

static void with_living_threads(void) {
    populate(POPULATION, SMALL);
    start_threads(release_one, true);
}

static void with_exited_threads(void) {
    with_living_threads();
    join_threads();
    take(many);
}

static void with_pools(void) {
    CHECK((other_pools = calloc(many, sizeof(weir_bufpool *))));
    for (; other_count < many; other_count++)
        CHECK((other_pools[other_count] = weir_bufpool_create(&(weir_bufpool_config){0})));
    populate(POPULATION, SMALL);
}

static void count_answer(weir_waiter *waiter, void *object, int error) {
    (void)waiter, (void)object, (void)error;
    answered++;
}

static void queue(weir_waiter *waiter, size_t size) {
    waiter->ready = count_answer;
    CHECK(weir_bufpool_notify(pool, size, waiter) == EINPROGRESS);
}

/* They want more than one release gives. */
static void with_waiters(void) {
    populate(POPULATION, SMALL);
    CHECK((waiters = calloc(many, sizeof *waiters)));
    for (size_t i = 0; i < many; i++)
        queue(&waiters[i], LARGE);
}

static void block(size_t thread) {
    weir_buf_acquire_timed(pool, SMALL, WEIR_FOREVER, &held[population + thread]);
}

static void with_blocked_threads(void) {
    populate(POPULATION, SMALL);
    start_threads(block, false);
    while (stats().waiters < many)
        sched_yield();
}

static void tear_down(void) {
    if (pool)
        weir_bufpool_shutdown(pool);
    join_threads();
    for (size_t i = 0; i < population + many; i++)
        weir_buf_release(&held[i]);
    CHECK(!weir_bufpool_destroy(pool));
    while (other_count)
        weir_bufpool_destroy(other_pools[--other_count]);
    free(other_pools), free(waiters), free(held);
    other_pools = NULL, waiters = NULL, held_count = 0;
}

static void create_and_destroy(void) {
    const weir_bufpool_config config = {0};
    TIME_OFTEN(weir_bufpool *made = weir_bufpool_create(&config);
               CHECK(made && !weir_bufpool_config_error(&config)); weir_bufpool_destroy(made));
}

static void destroy(void) {
    give(held_count);
    TIME(1, CHECK(!weir_bufpool_destroy(pool)));
    pool = NULL;
}

static void shut_down(void) {
    TIME(1, weir_bufpool_shutdown(pool));
}

static void acquire_and_release(void) {
    give(population / 2);
    for (size_t i = 0; i < STRETCHES; i++)
        TIME(BURST, take(BURST); give(BURST));
}

static void acquire_failing(void) {
    weir_buf buf;
    take(population - held_count);
    TIME_OFTEN(CHECK(weir_buf_acquire(pool, SMALL, &buf) == ENOBUFS));
}

/* The budget is all in free blocks of the wrong class. */
static void acquire_another_class(void) {
    give(held_count);
    for (size_t i = 0; i < 3; i++)
        TIME(1, CHECK(!weir_buf_acquire(pool, LARGE, &held[held_count++])));
}

static void time_out(void) {
    weir_buf buf;
    TIME_OFTEN(CHECK(weir_buf_acquire_timed(pool, SMALL, 1, &buf) == ETIMEDOUT));
}

static void notify_and_cancel(void) {
    weir_waiter waiter = {0};
    TIME_OFTEN(queue(&waiter, LARGE); CHECK(weir_waiter_cancel(&waiter)));
}

static void release_to_one_waiter(void) {
    for (size_t i = 0; i < STRETCHES; i++) {
        weir_waiter small = {0};
        queue(&small, SMALL);
        answered = 0;
        TIME(1, give(1));
        CHECK(answered == 1);
        take(1);
    }
}

static void release_for_all(void) {
    answered = 0;
    TIME(1, give(held_count));
    CHECK(answered == many);
}

static void release_to_a_thread(void) {
    for (size_t i = 1; i <= STRETCHES; i++) {
        TIME(1, give(1));
        while (stats().waiters > many - i)
            sched_yield();
    }
}

static void reshape(void) {
    weir_buf *buf = &held[held_count - 1], part;
    TIME_OFTEN(CHECK(!weir_buf_slice(buf, 1, 1, &part)); weir_buf_release(&part);
               CHECK(!weir_buf_slice(buf, 1, 1, buf));
               CHECK(!weir_buf_grow_front(buf, weir_buf_headroom(buf)));
               CHECK(!weir_buf_grow_back(buf, weir_buf_tailroom(buf))));
}

static void trim_one(void) {
    give(held_count);
    for (size_t i = 1; i <= STRETCHES; i++)
        TIME(1, CHECK(weir_bufpool_trim(pool, (population - i) * block_size) == block_size));
}

static void trim_all(void) {
    give(held_count);
    TIME(1, CHECK(weir_bufpool_trim(pool, 0) == population * block_size));
}

static void count(void) {
    TIME_OFTEN(CHECK(stats().bytes_in_use == held_count * block_size));
}

static void short_lived_thread(void) {
    for (size_t i = 0; i < STRETCHES; i++)
        time_thread(release_one);
}

static const struct scene scenes[] = {
    {BLOCKS, "blocks", 1000, with_blocks},
    {LARGE_BLOCKS, "blocks of 64 KiB", 10, with_large_blocks},
    {LIVING, "threads", 10, with_living_threads},
    {EXITED, "exited threads", 10, with_exited_threads},
    {POOLS, "other buffer pools", 10, with_pools},
    {WAITERS, "waiters", 500, with_waiters},
    {BLOCKED, "blocked threads", 30, with_blocked_threads},
    {0},
};

static const struct call calls[] = {
    {"weir_bufpool_create and destroy", create_and_destroy, POOLS, 0},
    {"weir_bufpool_destroy", destroy, POOLS, BLOCKS},
    {"weir_bufpool_shutdown", shut_down, BLOCKS | EXITED, LIVING | WAITING},
    {"weir_buf_acquire and release", acquire_and_release, UNRELATED | LIVING, 0},
    {"weir_buf_acquire that fails", acquire_failing, UNRELATED | LIVING | WAITING, 0},
    {"weir_buf_acquire that trims a class", acquire_another_class, BLOCKS | EXITED, LIVING},
    {"weir_buf_acquire_timed that times out", time_out, BLOCKS | WAITING, 0},
    {"weir_bufpool_notify and cancel", notify_and_cancel, BLOCKS | WAITING, 0},
    {"weir_buf_release that answers one", release_to_one_waiter, WAITERS, 0},
    {"weir_buf_release until all are answered", release_for_all, 0, WAITERS},
    {"weir_buf_release to a waiter", release_to_a_thread, BLOCKED, 0},
    {"weir_buf_slice; room; grow", reshape, BLOCKS, 0},
    {"weir_bufpool_trim of one", trim_one, BLOCKS | LARGE_BLOCKS | EXITED, LIVING},
    {"weir_bufpool_trim of all", trim_all, 0, BLOCKS | LARGE_BLOCKS},
    {"weir_bufpool_get_stats", count, UNRELATED | WAITING, LIVING},
    {"a thread's first buffer call and exit", short_lived_thread, POOLS | EXITED, 0},
    {"fork with buffers", time_fork, 0, POOLS | WAITERS},
    {0},
};

const struct subject buffer_subject = {scenes, calls, tear_down};

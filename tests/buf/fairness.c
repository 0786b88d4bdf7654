/* A thread that waits for a large block, beside later requests for small ones. */
#include "waiters.h"
#include <criterion/criterion.h>

enum { SMALL = 256, LARGE = 1024, OVERTAKES = 16 };

static weir_bufpool *pool;
static weir_chain held;
static struct blocked large;

static void set_up(void) {
    pool = BUFPOOL(.budget = 2 * LARGE);
    held = take_all(pool, SMALL);
    block(&large, pool, LARGE);
}

static void tear_down(void) {
    weir_chain_clear(&held);
    CHECK_EQ(room_for(pool, SMALL), 2 * LARGE / SMALL);
    destroy_bufpool(pool);
}

TestSuite(fairness, .init = set_up, .fini = tear_down, .timeout = 60);

/* Leaves room for one small block, which is kept. */
static void starve(void) {
    weir_chain_consume(&held, SMALL);
    weir_buf buf;
    for (int i = 0; i < OVERTAKES; i++) {
        buf = take(pool, SMALL);
        weir_buf_release(&buf);
    }
    CHECK_EQ(weir_buf_acquire(pool, SMALL, &buf), ENOBUFS);
}

Test(fairness, running_threads_overtake_a_waiter_only_so_often) {
    starve();
    weir_chain_consume(&held, 2 * SMALL);
    CHECK_EQ(room_for(pool, SMALL), 0);
    CHECK_EQ(weir_chain_add(&held, "x", 1), ENOBUFS);
    weir_chain_consume(&held, SMALL);
    CHECK_EQ(bytes_of(pool).waiters, 0);
    join_served(&large);
}

Test(fairness, so_do_later_waiters) {
    struct blocked small;
    for (int i = 0; i < OVERTAKES; i++) {
        block(&small, pool, SMALL);
        weir_chain_consume(&held, SMALL);
        thread_join(small.thread);
        CHECK_EQ(weir_chain_append(&held, &small.buf), 0);
    }
    block(&small, pool, SMALL);
    weir_chain_consume(&held, LARGE - SMALL);
    CHECK_EQ(bytes_of(pool).waiters, 2);
    weir_chain_consume(&held, SMALL);
    CHECK_EQ(bytes_of(pool).waiters, 1);
    join_served(&large);
    join_served(&small);
}

Test(fairness, the_oldest_that_fits_goes_first_whatever_its_class) {
    weir_chain_consume(&held, LARGE);
    thread_join(large.thread);
    weir_buf room = large.buf; /* enough for either of two waiters, but not for both */
    for (int large_first = 0; large_first < 2; large_first++) {
        struct blocked older, newer;
        block(&older, pool, large_first ? LARGE : SMALL);
        block(&newer, pool, large_first ? SMALL : LARGE);
        weir_buf_release(&room);
        thread_join(older.thread);
        CHECK_EQ(bytes_of(pool).waiters, 1);
        weir_buf_release(&older.buf);
        join_served(&newer);
        room = take(pool, LARGE);
    }
    weir_buf_release(&room);
}

Test(fairness, kept_room_counts_as_in_use) {
    starve();
    CHECK_EQ(bytes_of(pool).bytes_in_use, 2 * LARGE);
    weir_buf none;
    CHECK_EQ(weir_buf_acquire_timed(pool, SMALL, 1, &none), ETIMEDOUT);
    struct request request;
    ask(&request, pool, SMALL);
    weir_chain_consume(&held, LARGE - SMALL);
    CHECK_EQ(request.answers, 0);
    join_served(&large);
    CHECK_EQ(request.answers, 1);
}

Test(fairness, kept_room_goes_to_others_when_its_waiter_leaves) {
    starve();
    struct blocked small;
    block(&small, pool, SMALL);
    pthread_cancel(large.thread);
    thread_join(large.thread);
    join_served(&small);
    CHECK_EQ(bytes_of(pool).bytes_in_use, 2 * LARGE - SMALL);
}

Test(fairness, a_class_that_is_first_used_during_a_wait_wakes_it_too) {
    weir_chain_consume(&held, 2 * SMALL);
    weir_buf middle = take(pool, 2 * SMALL);
    weir_chain_consume(&held, 2 * SMALL);
    weir_buf_release(&middle);
    CHECK_EQ(bytes_of(pool).waiters, 0);
    join_served(&large);
}

/* WEIR_FAIL_FAST, and waits that slow hooks must not drag out. Each runs alone and in a group. */
#include "backends.h"

static weir_group *group;

#define ALONE_AND_IN_A_GROUP                                                                       \
    for (int member_ = 0;                                                                          \
         weir_group_destroy(group), member_ < 2 && (group = member_ ? create_group(99) : NULL, 1); \
         member_++)

Test(failing, an_acquire_gets_the_error_and_so_do_others_until_the_back_off_ends) {
    ALONE_AND_IN_A_GROUP {
        for (enum way way = BLOCKING; way <= AT_ONCE; way++) {
            struct backend backend;
            struct request request;
            void *objects[2];
            weir_pool *pool = OPEN_BACKEND(&backend, way, .group = group, .flags = WEIR_FAIL_FAST,
                                           .backoff_ns = SECOND);
            backend.error = EACCES;
            CHECK_EQ(weir_acquire_timed(pool, WEIR_FOREVER, objects), EACCES);
            CHECK_EQ(weir_acquire_timed(pool, WEIR_FOREVER, objects), EACCES);
            CHECK_FAILS(weir_acquire(pool), EACCES);
            CHECK_EQ(weir_acquire_many(pool, objects, 2), EACCES);
            request_init(&request);
            CHECK_EQ(weir_acquire_async(pool, &request.waiter, objects), EACCES);
            CHECK_EQ(backend.attempts, 1);
            backend.error = 0;
            advance_clock(SECOND);
            CHECK_EQ(weir_acquire_timed(pool, WEIR_FOREVER, objects), 0);
            release(pool, *objects);
            destroy(pool);
        }
    }
}

Test(failing, one_waiter_stays_for_each_object_that_may_yet_come) {
    ALONE_AND_IN_A_GROUP {
        struct backend backend;
        struct request requests[3];
        struct sleeper last;
        weir_pool *pool = OPEN_BACKEND(&backend, LATER, .group = group, .flags = WEIR_FAIL_FAST,
                                       .max_constructing = 2, .initial = 1);
        finish_attempt(&backend);
        void *held = acquire(pool);
        for (size_t i = 0; i < 3; i++)
            request_queue(&requests[i], pool);
        sleeper_start(&last, pool);
        backend.error = EHOSTUNREACH;
        finish_attempt(&backend);
        sleeper_join(&last, EHOSTUNREACH);
        CHECK(requests[2].error == EHOSTUNREACH && !requests[1].answers);
        finish_attempt(&backend);
        CHECK(requests[1].error == EHOSTUNREACH && !requests[0].answers);
        CHECK_EQ(weir_discard(pool, held), 0);
        CHECK_EQ(requests[0].error, EHOSTUNREACH);
        destroy(pool);
    }
}

Test(failing, a_free_object_is_handed_out_and_the_next_attempt_is_waited_for) {
    ALONE_AND_IN_A_GROUP {
        struct backend backend;
        struct request request;
        weir_pool *pool =
            OPEN_BACKEND(&backend, LATER, .group = group, .flags = WEIR_FAIL_FAST, .initial = 2);
        finish_attempt(&backend);
        backend.error = EAGAIN; /* which would tell a waiter that it had room */
        finish_attempt(&backend);
        weir_trim(pool, 1);
        void *held = acquire(pool);
        CHECK_FAILS(weir_acquire(pool), EIO);
        CHECK_EQ(weir_discard(pool, held), 0);
        advance_clock(SECOND);
        request_queue(&request, pool);
        CHECK_FAILS(weir_acquire(pool), EIO);
        backend.error = 0;
        finish_attempt(&backend);
        release(pool, collect(&request, &backend));
        destroy(pool);
    }
}

Test(failing, a_backend_that_is_down_keeps_one_waiter_in_a_full_group) {
    struct backend down, up;
    struct request first, second;
    group = create_group(1);
    OPEN_BACKEND(&down, AT_ONCE, .group = group, .flags = WEIR_FAIL_FAST);
    OPEN_BACKEND(&up, AT_ONCE, .group = group);
    down.error = ECONNREFUSED;
    CHECK_FAILS(weir_acquire(down.pool), ECONNREFUSED);
    void *held = acquire(up.pool);
    advance_clock(SECOND);
    request_queue(&first, down.pool);
    request_queue(&second, down.pool);
    CHECK(!first.answers && second.error == ECONNREFUSED);
    release(up.pool, held);
    CHECK_EQ(first.error, ECONNREFUSED);
    check_room(up.pool, 1);
    destroy(down.pool);
    destroy(up.pool);
    weir_group_destroy(group);
}

Test(failing, its_next_attempt_has_the_first_room_that_comes_free) {
    for (enum way way = BLOCKING; way <= AT_ONCE; way++) {
        struct backend down, up;
        struct request retry, older;
        group = create_group(1);
        OPEN_BACKEND(&down, way, .group = group, .flags = WEIR_FAIL_FAST, .backoff_ns = SECOND);
        OPEN_BACKEND(&up, AT_ONCE, .group = group);
        down.error = ECONNREFUSED;
        CHECK_FAILS(weir_acquire(down.pool), ECONNREFUSED);
        void *held = acquire(up.pool);
        advance_clock(SECOND);
        request_queue(&older, up.pool);
        advance_clock(100 * MILLISECOND);
        request_queue(&retry, down.pool);
        release(up.pool, held);
        CHECK_EQ(retry.error, way == BLOCKING ? EAGAIN : ECONNREFUSED);
        weir_waiter_cancel(&retry.waiter);
        release(up.pool, collect(&older, &up));
        destroy(down.pool);
        destroy(up.pool);
        weir_group_destroy(group);
    }
}

Test(failing, a_timed_acquire_begins_no_close_once_its_time_is_up) {
    ALONE_AND_IN_A_GROUP {
        FOR_EACH_WAY () {
            struct backend backend;
            void *object;
            weir_pool *pool = OPEN_BACKEND(&backend, way, .group = group, .capacity = 40);
            make_idle(pool, 40);
            backend.dead = true;
            backend.slow_ns = 50 * MILLISECOND;
            CHECK_EQ(weir_acquire_timed(pool, 120 * MILLISECOND, &object), ETIMEDOUT);
            CHECK(!object && backend.closed == 3 && stats_of(pool).timeouts == 1);
            destroy(pool);
        }
    }
}

static void *wait_a_second(void *pool) {
    void *object;
    CHECK_EQ(weir_acquire_timed(pool, SECOND, &object), ETIMEDOUT);
    return NULL;
}

Test(failing, nor_does_one_that_is_handed_dead_objects_as_it_waits) {
    struct backend backend;
    weir_pool *pool = OPEN_BACKEND(&backend, BLOCKING, .capacity = 3);
    free(acquire_each(pool, 3));
    pthread_t thread = thread_start(wait_a_second, pool);
    AWAIT(stats_of(pool).waiters);
    backend.dead = true;
    backend.slow_ns = SECOND;
    weir_release_all(pool);
    thread_join(thread);
    CHECK(backend.closed == 1 && stats_of(pool).timeouts == 1);
    destroy(pool);
}

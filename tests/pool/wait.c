/* Threads that block for an object, and shutting a pool down. */
#include "fixture.h"
#include "freeze.h"

Test(wait, a_timeout_of_zero_or_less_is_a_plain_acquire_without_errno) {
    static const int64_t timeouts[] = {0, -1, INT64_MIN};
    weir_pool *pool = CREATE(.capacity = 1);
    for (size_t i = 0; i < LENGTH(timeouts); i++) {
        void *object, *none = pool;
        CHECK_EQ(weir_acquire_timed(pool, timeouts[i], &object), 0);
        CHECK_EQ(weir_acquire_timed(pool, timeouts[i], &none), ENOBUFS);
        CHECK(!none);
        release(pool, object);
    }
    CHECK_EQ(stats_of(pool).waits, 0);
    destroy(pool);
}

Test(wait, it_runs_out_no_sooner_than_asked) {
    weir_pool *pool = CREATE(.capacity = 1);
    void *object = acquire(pool), *none = pool;
    int64_t start = now_ns();
    CHECK_EQ(weir_acquire_timed(pool, 30 * MILLISECOND, &none), ETIMEDOUT);
    CHECK(now_ns() - start >= 30 * MILLISECOND && !none);
    CHECK_EQ(weir_acquire_timed(pool, 1, &none), ETIMEDOUT);
    CHECK_EQ(stats_of(pool).timeouts, 2);
    CHECK_EQ(stats_of(pool).waiters, 0);
    release(pool, object);
    check_room(pool, 1);
    destroy(pool);
}

static void *wait_almost_for_ever(void *pool) {
    void *object;
    CHECK_EQ(weir_acquire_timed(pool, WEIR_FOREVER - 1, &object), 0);
    return object;
}

Test(wait, a_huge_timeout_does_not_wrap_round) {
    weir_pool *pool = CREATE(.capacity = 1);
    void *object = acquire(pool);
    pthread_t thread = thread_start(wait_almost_for_ever, pool);
    AWAIT(stats_of(pool).waiters);
    release(pool, object);
    release(pool, thread_join(thread));
    destroy(pool);
}

Test(wait, one_release_is_enough_to_wake_a_waiter) {
    weir_config config;
    FOR_EACH_PATH(config) {
        config.capacity = 1;
        weir_pool *pool = create(config);
        for (int i = 0; i < 40; i++) {
            void *object = acquire(pool);
            /* The release lands before, while or after the thread queues. */
            pthread_t thread = thread_start(wait_almost_for_ever, pool);
            for (int64_t until = now_ns() + i * 5000; now_ns() < until;)
                continue;
            release(pool, object);
            release(pool, thread_join(thread));
        }
        destroy(pool);
    }
}

Test(wait, threads_and_callbacks_share_one_queue_oldest_first) {
    weir_pool *pool = CREATE(.capacity = 1);
    void *object = acquire(pool);
    struct sleeper sleepers[3];
    struct request requests[3];
    for (size_t i = 0; i < 3; i++) {
        sleeper_start(&sleepers[i], pool);
        request_queue(&requests[i], pool);
    }
    for (size_t i = 0; i < 3; i++) {
        release(pool, object);
        CHECK(sleeper_join(&sleepers[i], 0) == object && !requests[i].answers);
        release(pool, object);
        CHECK(requests[i].object == object);
    }
    release(pool, object);
    destroy(pool);
}

Test(wait, a_raised_capacity_wakes_as_many_as_fit) {
    weir_pool *pool = CREATE(.capacity = 1);
    acquire(pool);
    struct sleeper sleepers[3];
    for (size_t i = 0; i < 3; i++)
        sleeper_start(&sleepers[i], pool);
    CHECK_EQ(weir_set_capacity(pool, 3), 0);
    sleeper_join(&sleepers[0], 0);
    void *object = sleeper_join(&sleepers[1], 0);
    CHECK_EQ(stats_of(pool).waiters, 1);
    CHECK_EQ(weir_discard(pool, object), 0);
    sleeper_join(&sleepers[2], 0);
    CHECK_EQ(weir_release_all(pool), 3);
    destroy(pool);
}

Test(wait, a_waiter_constructs_for_itself_and_a_failure_wakes_the_next) {
    struct probe probe = {.fail_every = 2, .error = EMFILE, .discard_every = 1};
    weir_pool *pool = CREATE(HOOKED_TO(&probe), .capacity = 1);
    void *object = acquire(pool);
    struct sleeper unlucky, next;
    sleeper_start(&unlucky, pool);
    sleeper_start(&next, pool);
    release(pool, object);
    sleeper_join(&unlucky, EMFILE);
    object = sleeper_join(&next, 0);
    CHECK(pthread_equal(probe.constructor, next.thread));
    release(pool, object);
    destroy(pool);
}

/* Lets a waiter pass its first millisecond, and then releases and tries to take the object back.
 * The waiter cannot run meanwhile, so it gets the object only by being handed it. */
static void check_is_handed(struct sleeper *sleeper, void *object) {
    int64_t start = now_ns();
    AWAIT(now_ns() - start > 2 * MILLISECOND);
    freeze(sleeper->thread);
    release(sleeper->pool, object);
    CHECK_FAILS(weir_acquire(sleeper->pool), ENOBUFS);
    thaw();
    release(sleeper->pool, sleeper_join(sleeper, 0));
}

Test(wait, after_a_millisecond_a_waiter_is_not_overtaken) {
    weir_config config;
    FOR_EACH_PATH(config) {
        config.capacity = 1;
        weir_pool *pool = create(config);
        void *object = acquire(pool);
        struct sleeper sleeper;
        sleeper_start(&sleeper, pool);
        check_is_handed(&sleeper, object);
        destroy(pool);
    }
}

Test(wait, a_waiter_that_was_overtaken_keeps_its_place_and_is_handed_the_next) {
    weir_pool *pool = CREATE(.capacity = 1);
    /* On a busy machine the first millisecond may be over before we can overtake. */
    for (bool overtaken = false; !overtaken;) {
        void *object = acquire(pool);
        struct sleeper first, second;
        sleeper_start(&first, pool);
        freeze(first.thread);
        release(pool, object);
        overtaken = weir_acquire(pool);
        if (overtaken)
            sleeper_start(&second, pool);
        thaw();
        if (overtaken) {
            check_is_handed(&first, object);
            release(pool, sleeper_join(&second, 0));
        } else {
            release(pool, sleeper_join(&first, 0));
        }
    }
    destroy(pool);
}

Test(shutdown, it_ends_every_wait) {
    weir_pool *pool = CREATE(.growth = WEIR_GROW_NEVER);
    struct sleeper sleepers[2];
    struct request request;
    sleeper_start(&sleepers[0], pool);
    request_queue(&request, pool);
    sleeper_start(&sleepers[1], pool);
    weir_shutdown(pool);
    sleeper_join(&sleepers[0], ECANCELED);
    sleeper_join(&sleepers[1], ECANCELED);
    weir_shutdown(pool);
    CHECK(request.answers == 1 && request.error == ECANCELED);
    destroy(pool);
}

Test(shutdown, every_later_acquire_fails_and_releases_still_work) {
    weir_config config;
    FOR_EACH_PATH(config) {
        weir_pool *pool = create(config);
        void **objects = acquire_each(pool, 100), *none;
        struct request request;
        request_init(&request);
        use_once(pool);
        weir_shutdown(pool);
        release_each(pool, objects, 100);
        for (int i = 0; i < 20000; i++) /* long enough for caches to want to reopen */
            CHECK_FAILS(weir_acquire(pool), ECANCELED);
        CHECK_FAILS(weir_acquire_some(pool, &none, 1), ECANCELED);
        CHECK_EQ(weir_acquire_many(pool, &none, 1), ECANCELED);
        CHECK_EQ(weir_acquire_timed(pool, WEIR_FOREVER, &none), ECANCELED);
        CHECK_EQ(weir_acquire_async(pool, &request.waiter, &none), ECANCELED);
        CHECK_EQ(weir_reserve(pool, 100000), ECANCELED);
        CHECK_EQ(request.answers, 0);
        destroy(pool);
    }
}

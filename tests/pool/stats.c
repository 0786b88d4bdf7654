/* The counters. */
#include "fixture.h"

Test(stats, in_use_is_exact_in_a_quiet_pool) {
    weir_config config;
    FOR_EACH_PATH(config) {
        weir_pool *pool = create(config);
        void *objects[700];
        for (size_t i = 0; i < LENGTH(objects); i++) {
            CHECK_EQ(weir_in_use(pool), i);
            objects[i] = i % 100 ? acquire(pool) : on_new_thread(acquire_on_thread, pool);
        }
        for (size_t i = LENGTH(objects); i--;) {
            release(pool, objects[i]);
            CHECK_EQ(stats_of(pool).in_use, i);
        }
        destroy(pool);
    }
}

Test(stats, each_event_moves_its_own_counter) {
    struct probe probe = {.fail_every = 5, .error = EMFILE};
    weir_pool *pool = CREATE(HOOKED_TO(&probe), .initial = 2, .capacity = 6);
    void **objects = acquire_each(pool, 4), *none;
    CHECK_FAILS(weir_acquire(pool), EMFILE);
    void *fifth = acquire(pool), *sixth = acquire(pool);
    CHECK_FAILS(weir_acquire(pool), ENOBUFS);
    CHECK_EQ(weir_acquire_many(pool, &none, 1), ENOBUFS);
    CHECK_EQ(weir_acquire_timed(pool, 20 * MILLISECOND, &none), ETIMEDOUT);
    struct request request;
    request_queue(&request, pool);
    CHECK_EQ(stats_of(pool).waiters, 1);
    release(pool, fifth);
    CHECK_EQ(weir_discard(pool, sixth), 0);
    release_each(pool, objects, 4);
    CHECK_EQ(weir_trim(pool, 1), 3);
    CHECK_EQ(weir_release(pool, &probe), EINVAL);

    weir_stats stats = stats_of(pool);
    CHECK_EQ(stats.capacity, 6);
    CHECK_EQ(stats.built, 2);
    CHECK_EQ(stats.peak_built, 6);
    CHECK_EQ(stats.in_use, 1);
    CHECK_EQ(stats.waiters, 0);
    CHECK(stats.bytes_committed >= 2 * 64);
    CHECK_EQ(stats.grows, 4);
    CHECK_EQ(stats.exhausted, 4);
    CHECK(stats.waits == 2 ||
          stats.waits == 1); /* a stalled thread's time is up before it queues */
    CHECK(stats.wait_ns > 0);
    CHECK_EQ(stats.timeouts, 1);
    CHECK_EQ(stats.construct_failures, 1);
    CHECK_EQ(stats.discarded, 1);
    CHECK_EQ(stats.trimmed, 3);
    CHECK_EQ(stats.misuses, 1);
    release(pool, request.object);
    destroy(pool);
}

Test(stats, wait_time_is_that_of_finished_waits) {
    weir_pool *pool = CREATE(.growth = WEIR_GROW_NEVER);
    struct request request;
    int64_t before = now_ns();
    request_queue(&request, pool);
    int64_t queued = now_ns();
    AWAIT(now_ns() > queued + MILLISECOND);
    CHECK_EQ(stats_of(pool).wait_ns, 0);
    weir_shutdown(pool);
    int64_t waited = (int64_t)stats_of(pool).wait_ns;
    CHECK(waited >= MILLISECOND && waited <= now_ns() - before);
    destroy(pool);
}

Test(stats, reading_them_never_drains) {
    weir_pool *pool = CREATE(.initial = 1000);
    on_new_thread(use_once, pool);
    use_once(pool);
    CHECK_EQ(stats_of(pool).in_use, 0);
    CHECK_EQ(stats_of(pool).drains, 0);
    destroy(pool);
}

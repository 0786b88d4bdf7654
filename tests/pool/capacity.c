/* The capacity is exact, wherever the free objects lie, and can be changed. */
#include "fixture.h"

Test(capacity, exactly_that_many_objects_are_to_be_had) {
    static const size_t capacities[] = {1, 2, 31, 32, 33, 1000, 5000};
    weir_config config;
    FOR_EACH_PATH(config) {
        for (size_t i = 0; i < LENGTH(capacities); i++) {
            config.capacity = capacities[i];
            weir_pool *pool = create(config);
            check_room(pool, capacities[i]);
            check_room(pool, capacities[i]);
            CHECK_EQ(stats_of(pool).peak_built, capacities[i]);
            destroy(pool);
        }
    }
}

static void *keep_one_of_two(void *pool) {
    void *kept = acquire(pool);
    use_once(pool);
    return kept;
}

Test(capacity, objects_in_a_sleeping_threads_cache_are_still_available) {
    struct worker worker;
    worker_start(&worker);
    weir_config config;
    FOR_EACH_PATH(config) {
        config.capacity = 32;
        weir_pool *pool = create(config);
        void *kept = worker_call(&worker, keep_one_of_two, pool);
        check_room(pool, 31);
        release(pool, kept);
        destroy(pool);
    }
    worker_stop(&worker);
}

Test(capacity, objects_in_the_cache_of_a_thread_that_exited_are_still_available) {
    weir_pool *pool = CREATE(.capacity = 1024);
    on_threads(8, use_once, pool);
    check_room(pool, 1024);
    destroy(pool);
}

Test(capacity, it_stays_exact_as_caches_close_and_reopen) {
    weir_pool *pool = CREATE(.capacity = 256);
    struct worker worker;
    worker_start(&worker);
    for (int round = 0; round < 5; round++) {
        for (int i = 0; i < 50000; i++)
            use_once(pool);
        worker_call(&worker, use_once, pool);
        check_room(pool, 256);
    }
    CHECK(stats_of(pool).drains >= 5);
    worker_stop(&worker);
    destroy(pool);
}

Test(capacity, a_spent_pool_does_not_drain_again_for_each_failure) {
    weir_pool *pool = CREATE(.capacity = 32);
    void **objects = acquire_each(pool, 32);
    CHECK_FAILS(weir_acquire(pool), ENOBUFS);
    uint64_t drains = stats_of(pool).drains;
    for (int i = 0; i < 100000; i++)
        CHECK_FAILS(weir_acquire(pool), ENOBUFS);
    CHECK_EQ(stats_of(pool).drains, drains);
    release_each(pool, objects, 32);
    destroy(pool);
}

static void *take_a_share_of_four(void *pool) {
    for (int round = 0; round < 5000; round++) {
        void *objects[4];
        for (size_t i = 0; i < LENGTH(objects); i++)
            check_unshared(objects[i] = acquire(pool));
        CHECK_EQ(weir_release_many(pool, objects, LENGTH(objects)), 0);
    }
    return NULL;
}

Test(capacity, threads_whose_needs_add_up_to_it_never_fail) {
    weir_config config;
    FOR_EACH_PATH(config) {
        config.capacity = 16;
        weir_pool *pool = create(config);
        on_threads(4, take_a_share_of_four, pool);
        check_room(pool, 16);
        destroy(pool);
    }
}

Test(capacity, raising_it_makes_room_at_once) {
    weir_pool *pool = CREATE(.capacity = 4);
    void **objects = acquire_each(pool, 4);
    check_room(pool, 0);
    for (size_t capacity = 5; capacity < 100000; capacity *= 7) {
        CHECK_EQ(weir_set_capacity(pool, capacity), 0);
        CHECK_EQ(stats_of(pool).capacity, capacity);
        check_room(pool, capacity - 4);
    }
    release_each(pool, objects, 4);
    destroy(pool);
}

Test(capacity, it_can_be_raised_by_one_thousands_of_times) {
    weir_pool *pool = CREATE(.object_size = 4096, .capacity = 1);
    for (size_t capacity = 1; capacity <= 3000; capacity++) {
        CHECK_EQ(weir_set_capacity(pool, capacity), 0);
        acquire(pool);
    }
    CHECK_EQ(weir_release_all(pool), 3000);
    destroy(pool);
}

Test(capacity, zero_lifts_it) {
    weir_pool *pool = CREATE(.capacity = 4);
    check_room(pool, 4);
    CHECK_EQ(weir_set_capacity(pool, 0), 0);
    CHECK_EQ(stats_of(pool).capacity, 0);
    release_each(pool, acquire_each(pool, 10000), 10000);
    destroy(pool);
}

Test(capacity, lowering_it_destructs_the_excess) {
    struct probe probe = {0};
    weir_pool *pool = CREATE(HOOKED_TO(&probe), .initial = 20);
    void **objects = acquire_each(pool, 5);
    CHECK_EQ(weir_set_capacity(pool, 8), 0);
    CHECK_EQ(probe.destructs, 12);
    CHECK_EQ(stats_of(pool).trimmed, 12);
    check_room(pool, 3);
    release_each(pool, objects, 5);
    destroy(pool);
}

Test(capacity, a_change_that_is_refused_changes_nothing) {
    weir_pool *pool = CREATE(.initial = 10, .capacity = 10);
    void **objects = acquire_each(pool, 5);
    CHECK_EQ(weir_set_capacity(pool, 4), EBUSY);
    CHECK_EQ(weir_set_capacity(pool, WEIR_MAX_OBJECTS + 1), EINVAL);
    CHECK_EQ(stats_of(pool).capacity, 10);
    CHECK_EQ(stats_of(pool).built, 10);
    check_room(pool, 5);
    CHECK_EQ(weir_set_capacity(pool, 5), 0);
    check_room(pool, 0);
    release_each(pool, objects, 5);
    destroy(pool);
}

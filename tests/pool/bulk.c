/* Acquiring and releasing many objects in one call. */
#include "fixture.h"

Test(bulk, many_gives_all_or_none) {
    weir_config config;
    FOR_EACH_PATH(config) {
        void *objects[101];
        config.capacity = 100;
        weir_pool *pool = create(config);
        CHECK_EQ(weir_acquire_many(pool, objects, 101), ENOBUFS);
        CHECK_EQ(weir_acquire_many(pool, objects, 60), 0);
        CHECK_EQ(weir_acquire_many(pool, objects + 60, 41), ENOBUFS);
        CHECK_EQ(weir_in_use(pool), 60);
        CHECK_EQ(weir_acquire_many(pool, objects + 60, 40), 0);
        CHECK(least_gap(objects, 100) >= 64);
        CHECK_EQ(weir_release_many(pool, objects, 100), 0);
        check_room(pool, 100);
        destroy(pool);
    }
}

Test(bulk, some_gives_what_there_is_and_says_why_not_more) {
    weir_config config;
    FOR_EACH_PATH(config) {
        void *objects[1000];
        config.initial = 128;
        config.growth = WEIR_GROW_NEVER;
        weir_pool *pool = create(config);
        on_new_thread(use_once, pool);
        errno = 0;
        CHECK_EQ(weir_acquire_some(pool, objects, 1000), 128);
        CHECK_EQ(errno, ENOBUFS);
        CHECK_FAILS(weir_acquire_some(pool, objects + 128, 1), ENOBUFS);
        CHECK_EQ(weir_release_many(pool, objects, 128), 0);
        destroy(pool);
    }
}

Test(bulk, a_large_request_grows_the_pool_in_whole_steps) {
    void *objects[1000];
    weir_pool *pool = CREATE(.initial = 128, .growth = WEIR_GROW_STEP, .grow_step = 128);
    CHECK_EQ(weir_acquire_some(pool, objects, 1000), 1000);
    CHECK_EQ(stats_of(pool).built, 1024);
    CHECK_EQ(weir_release_many(pool, objects, 1000), 0);
    CHECK_EQ(weir_acquire_many(pool, objects, 1000), 0);
    CHECK_EQ(stats_of(pool).built, 1024);
    CHECK_EQ(weir_release_many(pool, objects, 1000), 0);
    destroy(pool);
}

Test(bulk, a_count_of_zero_succeeds_even_in_a_spent_pool) {
    weir_pool *pool = CREATE(.growth = WEIR_GROW_NEVER);
    CHECK_EQ(weir_acquire_many(pool, NULL, 0), 0);
    CHECK_EQ(weir_acquire_some(pool, NULL, 0), 0);
    CHECK_EQ(weir_release_many(pool, NULL, 0), 0);
    destroy(pool);
}

Test(bulk, release_goes_on_past_bad_pointers_and_returns_the_first_error) {
    struct probe probe = {0};
    weir_pool *pool = CREATE(WATCHED_BY(&probe), .capacity = 8);
    void *a = acquire(pool), *b = acquire(pool), *c = acquire(pool);
    CHECK_EQ(weir_release_many(pool, (void *[]){a, NULL, a, b, &probe, c}, 6), EALREADY);
    CHECK_EQ(probe.misuses, 2);
    check_room(pool, 8);
    destroy(pool);
}

Test(bulk, a_failed_construct_leaves_many_with_none_and_some_with_the_rest) {
    void *objects[8];
    struct probe probe = {.fail_every = 4, .error = EMFILE};
    weir_pool *pool = CREATE(HOOKED_TO(&probe), .capacity = 8);
    CHECK_EQ(weir_acquire_many(pool, objects, 8), EMFILE);
    CHECK_EQ(weir_in_use(pool), 0);
    CHECK_EQ(weir_acquire_some(pool, objects, 8), 6);
    CHECK_EQ(errno, EMFILE);
    CHECK_EQ(weir_release_many(pool, objects, 6), 0);
    probe.fail_every = 0;
    check_room(pool, 8);
    destroy(pool);
}

static atomic_bool stop;

static void *ask_for_too_many(void *pool) {
    void *objects[8];
    while (!stop)
        CHECK_EQ(weir_acquire_many(pool, objects, 8), ENOBUFS);
    return NULL;
}

Test(bulk, a_request_that_fails_never_makes_another_fail) {
    weir_pool *pool = CREATE(.capacity = 8);
    void *held = acquire(pool);
    pthread_t greedy = thread_start(ask_for_too_many, pool);
    for (int i = 0; i < 200000 || stats_of(pool).exhausted < 1000; i++)
        use_once(pool);
    stop = true;
    thread_join(greedy);
    release(pool, held);
    destroy(pool);
}

Test(bulk, a_request_that_fails_leaves_no_pointer_to_a_free_object) {
    weir_pool *pool = CREATE(.capacity = 4, .initial = 4);
    void *objects[5] = {0};
    CHECK_EQ(weir_acquire_many(pool, objects, LENGTH(objects)), ENOBUFS);
    for (size_t i = 0; i < LENGTH(objects); i++)
        CHECK(!objects[i]);
    destroy(pool);
}

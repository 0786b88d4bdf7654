/* When a pool builds objects, and how many. */
#include "fixture.h"

/* Acquires until the pool has grown `grows` times, and checks how many are built after each. */
static void check_growth(weir_config config, const size_t *expected, size_t grows) {
    weir_pool *pool = create(config);
    size_t held = 0, built = config.initial;
    for (size_t i = 0; i < grows; built = expected[i++]) {
        for (; held < built; held++)
            acquire(pool);
        CHECK_EQ(stats_of(pool).built, built);
        acquire(pool), held++;
        CHECK_EQ(stats_of(pool).built, expected[i]);
        CHECK_EQ(stats_of(pool).grows, i + 1);
    }
    CHECK_EQ(weir_release_all(pool), held);
    destroy(pool);
}

Test(growth, nothing_is_built_until_it_is_wanted) {
    weir_pool *pool = CREATE(.capacity = 1000);
    CHECK_EQ(stats_of(pool).built, 0);
    CHECK_EQ(stats_of(pool).bytes_committed, 0);
    destroy(pool);
}

Test(growth, geometric_doubles_up_to_the_capacity_and_is_the_default) {
    for (weir_growth growth = WEIR_GROW_DEFAULT; growth <= WEIR_GROW_GEOMETRIC; growth++)
        check_growth((weir_config){.initial = 500, .capacity = 3000, .growth = growth},
                     (size_t[]){1000, 2000, 3000}, 3);
}

Test(growth, step_adds_the_same_number_each_time) {
    check_growth(
        (weir_config){.initial = 128, .capacity = 400, .growth = WEIR_GROW_STEP, .grow_step = 128},
        (size_t[]){256, 384, 400}, 3);
}

static size_t grow_from_list(size_t built, void *context) {
    const size_t **next = context;
    CHECK_EQ(built, *(*next)++);
    return *(*next)++;
}

Test(growth, custom_builds_what_the_hook_says_but_at_least_one_and_within_the_capacity) {
    const size_t *built_then_answer = (size_t[]){0, 5, 5, 0, 6, SIZE_MAX};
    check_growth((weir_config){.capacity = 50,
                               .growth = WEIR_GROW_CUSTOM,
                               .grow = grow_from_list,
                               .context = &built_then_answer},
                 (size_t[]){5, 6, 50}, 3);
}

Test(growth, with_construct_the_default_is_one_at_a_time) {
    struct probe probe = {0};
    check_growth((weir_config){HOOKED_TO(&probe)}, (size_t[]){1, 2, 3, 4}, 4);
    CHECK_EQ(probe.constructs, 4);
}

Test(growth, with_construct_a_named_policy_still_holds) {
    struct probe probe = {0};
    check_growth((weir_config){HOOKED_TO(&probe), .growth = WEIR_GROW_STEP, .grow_step = 4},
                 (size_t[]){4, 8}, 2);
    CHECK_EQ(probe.constructs, 8);
}

Test(growth, nothing_is_constructed_while_an_object_lies_in_another_threads_cache) {
    struct probe probe = {0};
    weir_pool *pool = CREATE(HOOKED_TO(&probe));
    struct worker worker;
    worker_start(&worker);
    for (int i = 0; i < 100; i++) {
        worker_call(&worker, use_once, pool);
        use_once(pool);
    }
    CHECK_EQ(probe.constructs, 1);
    worker_stop(&worker);
    destroy(pool);
}

Test(growth, never_leaves_building_to_initial_and_reserve) {
    weir_pool *pool = CREATE(.initial = 3, .capacity = 100, .growth = WEIR_GROW_NEVER);
    check_room(pool, 3);
    CHECK_EQ(weir_reserve(pool, 10), 0);
    check_room(pool, 10);
    CHECK_EQ(weir_discard(pool, acquire(pool)), 0);
    check_room(pool, 9);
    destroy(pool);
}

Test(growth, initial_and_reserve_page_their_objects_in) {
    SKIP_UNDER_ASAN();
    size_t before = resident_bytes();
    weir_pool *pool = CREATE(.object_size = 64 * KIB, .initial = 64);
    CHECK(resident_bytes() - before >= 4 * MIB);
    CHECK_EQ(weir_reserve(pool, 128), 0);
    CHECK(resident_bytes() - before >= 8 * MIB);
    destroy(pool);
}

Test(growth, reserve_counts_objects_in_use_and_never_shrinks) {
    weir_pool *pool = CREATE(.initial = 10);
    void **objects = acquire_each(pool, 10);
    CHECK_EQ(weir_reserve(pool, 25), 0);
    CHECK_EQ(weir_reserve(pool, 5), 0);
    CHECK_EQ(stats_of(pool).built, 25);
    release_each(pool, objects, 10);
    destroy(pool);
}

Test(growth, reserve_above_the_capacity_builds_nothing) {
    weir_pool *bounded = CREATE(.capacity = 10), *unbounded = CREATE(.capacity = 0);
    CHECK_EQ(weir_reserve(bounded, 11), ENOBUFS);
    CHECK_EQ(weir_reserve(unbounded, SIZE_MAX), ENOBUFS);
    CHECK_EQ(stats_of(bounded).built + stats_of(unbounded).built, 0);
    destroy(bounded);
    destroy(unbounded);
}

Test(growth, reserve_keeps_what_it_built_before_an_error) {
    struct probe probe = {.fail_every = 4, .error = EMFILE};
    weir_pool *pool = CREATE(HOOKED_TO(&probe));
    CHECK_EQ(weir_reserve(pool, 10), EMFILE);
    CHECK_EQ(stats_of(pool).built, 3);
    destroy(pool);
    CHECK_EQ(probe.destructs, 3);
}

/* These do what another thread might do while `grow` runs. */
static size_t grow_after_a_reserve(size_t built, void *pool) {
    CHECK_EQ(weir_reserve(*(weir_pool **)pool, built + 3), 0);
    return 100;
}

static size_t grow_after_a_shutdown(size_t built, void *pool) {
    weir_shutdown(*(weir_pool **)pool);
    return built;
}

Test(growth, a_pool_that_grew_while_the_hook_ran_does_not_grow_twice) {
    static weir_pool *pool;
    pool = CREATE(.growth = WEIR_GROW_CUSTOM, .grow = grow_after_a_reserve, .context = &pool);
    use_once(pool);
    CHECK_EQ(stats_of(pool).built, 3);
    destroy(pool);
}

Test(growth, a_shutdown_while_the_hook_ran_fails_the_acquire) {
    static weir_pool *pool;
    pool = CREATE(.growth = WEIR_GROW_CUSTOM, .grow = grow_after_a_shutdown, .context = &pool);
    CHECK_FAILS(weir_acquire(pool), ECANCELED);
    destroy(pool);
}

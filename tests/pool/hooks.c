/* What happens to an object's contents: construct, reset, destruct, prototypes and wiping. */
#include "fixture.h"
#include <limits.h>

Test(hooks, without_any_an_object_keeps_what_its_last_user_left) {
    weir_config config;
    FOR_EACH_PATH(config) {
        config.capacity = 100;
        weir_pool *pool = create(config);
        for (int round = 0; round < 3; round++) {
            void **objects = acquire_each(pool, 100);
            for (size_t i = 0; i < 100; i++) {
                CHECK(!round || all_bytes_are(objects[i], 64, 0xa5));
                memset(objects[i], 0xa5, 64);
            }
            release_each(pool, objects, 100);
        }
        destroy(pool);
    }
}

Test(hooks, construct_and_destruct_run_once_and_reset_on_every_release) {
    for (unsigned flags = 0; flags <= WEIR_UNCHECKED; flags++) {
        struct probe probe = {0};
        weir_pool *pool = CREATE(HOOKED_TO(&probe), .initial = 2, .flags = flags);
        CHECK_EQ(probe.constructs, 2);
        for (int round = 0; round < 10; round++)
            release_each(pool, acquire_each(pool, 3), 3);
        CHECK_EQ(probe.constructs, 3);
        CHECK_EQ(probe.resets, 30);
        CHECK_EQ(probe.destructs, 0);
        destroy(pool);
        CHECK_EQ(probe.destructs, 3);
    }
}

static void count_call(void *object, void *calls) {
    (void)object;
    ++*(size_t *)calls;
}

Test(hooks, without_construct_destruct_still_runs_for_every_object_built) {
    size_t calls = 0;
    weir_pool *pool = CREATE(.growth = WEIR_GROW_STEP, .grow_step = 1000, .destruct = count_call,
                             .context = &calls);
    use_once(pool);
    destroy(pool);
    CHECK_EQ(calls, 1000);
}

Test(hooks, a_failed_construct_fails_that_acquire_with_its_error) {
    struct probe probe = {.fail_every = 1, .error = ECONNREFUSED};
    weir_pool *pool = CREATE(HOOKED_TO(&probe), .capacity = 1);
    CHECK_FAILS(weir_acquire(pool), ECONNREFUSED);
    CHECK_EQ(stats_of(pool).construct_failures, 1);
    CHECK_EQ(stats_of(pool).built, 0);
    destroy(pool);
    CHECK_EQ(probe.destructs, 0);
}

Test(hooks, a_negative_error_comes_back_as_it_is) {
    for (int error = -1; error >= -3; error--) {
        struct probe probe = {.fail_every = 1, .error = error};
        weir_config config = {.object_size = 8, .initial = 1, HOOKED_TO(&probe)};
        CHECK_FAILS(weir_create(&config), error);
        weir_pool *pool = CREATE(HOOKED_TO(&probe));
        void *objects[2];
        CHECK_FAILS(weir_acquire(pool), error);
        CHECK_EQ(weir_acquire_timed(pool, WEIR_FOREVER, objects), error);
        CHECK_EQ(weir_acquire_many(pool, objects, 2), error);
        CHECK_EQ(weir_reserve(pool, 1), error);
        CHECK_EQ(stats_of(pool).construct_failures, 4);
        destroy(pool);
    }
}

Test(hooks, errors_that_mean_something_else_here_become_eio) {
    static const int errors[] = {EINPROGRESS, EAGAIN, ENOBUFS, ECANCELED, INT_MIN, INT_MIN + 1};
    for (size_t i = 0; i < LENGTH(errors); i++) {
        struct probe probe = {.fail_every = 1, .error = errors[i]};
        weir_pool *pool = CREATE(HOOKED_TO(&probe));
        CHECK_FAILS(weir_acquire(pool), EIO);
        destroy(pool);
    }
}

Test(hooks, a_failed_create_destructs_what_it_built) {
    struct probe probe = {.fail_every = 4, .error = EMFILE};
    weir_config config = {.object_size = 8, .initial = 10, HOOKED_TO(&probe)};
    CHECK_FAILS(weir_create(&config), EMFILE);
    CHECK_EQ(probe.destructs, 3);
    CHECK_EQ(probe.misuses, 0);
}

Test(hooks, failures_and_discards_leak_no_capacity) {
    struct probe probe = {.fail_every = 3, .error = EMFILE, .discard_every = 5};
    weir_pool *pool = CREATE(HOOKED_TO(&probe), .capacity = 10);
    for (int round = 0; round < 100; round++) {
        void *objects[10];
        for (size_t i = 0; i < 10; i += objects[i] != NULL)
            CHECK((objects[i] = weir_acquire(pool)) || errno == EMFILE);
        CHECK_FAILS(weir_acquire(pool), ENOBUFS);
        CHECK_EQ(weir_release_many(pool, objects, 10), 0);
    }
    CHECK_EQ(stats_of(pool).discarded, 200);
    CHECK_EQ(probe.destructs, 200);
    destroy(pool);
}

Test(hooks, discard_destructs_without_reset_and_frees_the_room) {
    struct probe probe = {0};
    weir_pool *pool = CREATE(HOOKED_TO(&probe), .capacity = 1);
    CHECK_EQ(weir_discard(pool, NULL), 0);
    CHECK_EQ(weir_discard(pool, acquire(pool)), 0);
    CHECK_EQ(probe.resets, 0);
    CHECK_EQ(probe.destructs, 1);
    check_room(pool, 1);
    CHECK_EQ(probe.constructs, 2);
    destroy(pool);
}

static void acquire_while_destructing(void *object, void *context) {
    weir_pool **pool = context;
    (void)object;
    if (*pool)
        CHECK_FAILS(weir_acquire(*pool), ENOBUFS);
    *pool = NULL;
}

Test(hooks, the_room_is_free_only_once_destruct_has_returned) {
    weir_pool *to_try;
    weir_pool *pool =
        CREATE(.capacity = 1, .destruct = acquire_while_destructing, .context = &to_try);
    to_try = pool;
    CHECK_EQ(weir_discard(pool, acquire(pool)), 0);
    CHECK(!to_try);
    destroy(pool);
}

/* Acquires and releases in every way in turn, dirtying each object, and expects `byte` in all. */
static void check_always_filled(weir_config config, unsigned char byte) {
    weir_pool *pool = create(config);
    weir_cache *cache = weir_cache_open(pool);
    for (int round = 0; round < 20; round++) {
        void *objects[7] = {acquire(pool), weir_cache_acquire(cache)};
        CHECK_EQ(weir_acquire_many(pool, objects + 2, 2), 0);
        CHECK_EQ(weir_acquire_some(pool, objects + 4, 2), 2);
        CHECK_EQ(weir_acquire_timed(pool, WEIR_FOREVER, objects + 6), 0);
        for (size_t i = 0; i < LENGTH(objects); i++) {
            CHECK(all_bytes_are(objects[i], config.object_size, byte));
            memset(objects[i], 0xff, config.object_size);
        }
        release(pool, objects[0]);
        CHECK_EQ(weir_cache_release(cache, objects[1]), 0);
        CHECK_EQ(weir_release_many(pool, objects + 2, 2), 0);
        CHECK_EQ(weir_discard(pool, objects[4]), 0);
        CHECK_EQ(weir_release_all(pool), 2);
        if (round % 8 == 7)
            weir_trim(pool, 2);
    }
    destroy(pool);
}

Test(hooks, a_prototype_fills_the_object_on_every_acquire) {
    check_always_filled((weir_config){.object_size = 7, .prototype = "ppppppp"}, 'p');
}

Test(hooks, a_prototype_is_copied) {
    int prototype = 42;
    weir_pool *pool = CREATE(.object_size = sizeof prototype, .prototype = &prototype);
    memset(&prototype, 0, sizeof prototype);
    int *object = acquire(pool);
    CHECK_EQ(*object, 42);
    release(pool, object);
    destroy(pool);
}

Test(hooks, wipe_leaves_no_stale_bytes) {
    check_always_filled((weir_config){.object_size = 100, .flags = WEIR_WIPE}, 0);
}

Test(hooks, wipe_covers_the_callers_dirty_memory_too) {
    static char memory[8192];
    memset(memory, 0xff, sizeof memory);
    check_always_filled(
        (weir_config){
            .object_size = 100, .flags = WEIR_WIPE, .memory = memory, .memory_size = sizeof memory},
        0);
}

/* Each of these would hang if the outer pool's lock were held. */
static weir_pool *outer, *inner;

static int construct_from_inner(void *object, void *context) {
    (void)context;
    stats_of(outer);
    destroy(CREATE(.initial = 1));
    *(void **)object = acquire(inner);
    return 0;
}

static int reset_with_inner(void *object, void *context) {
    (void)object, (void)context;
    stats_of(outer);
    use_once(inner);
    return 0;
}

static void destruct_into_inner(void *object, void *context) {
    (void)context;
    stats_of(outer);
    destroy(CREATE(.initial = 1));
    release(inner, *(void **)object);
}

static size_t grow_with_inner(size_t built, void *context) {
    (void)context;
    use_once(inner);
    return stats_of(outer).built == built ? 2 : 0;
}

Test(hooks, they_run_outside_every_lock_and_may_use_other_pools) {
    inner = CREATE(.capacity = 9);
    outer = CREATE(.construct = construct_from_inner, .reset = reset_with_inner,
                   .destruct = destruct_into_inner, .growth = WEIR_GROW_CUSTOM,
                   .grow = grow_with_inner);
    release_each(outer, acquire_each(outer, 7), 7);
    CHECK_EQ(weir_in_use(inner), 8);
    CHECK_EQ(weir_discard(outer, acquire(outer)), 0);
    CHECK_EQ(weir_trim(outer, 4), 3);
    CHECK_EQ(weir_set_capacity(outer, 2), 0);
    CHECK_EQ(weir_in_use(inner), 2);
    destroy(outer);
    destroy(inner);
}

static int construct_in_company(void *object, void *barrier) {
    (void)object;
    pthread_barrier_wait(barrier);
    return 0;
}

Test(hooks, a_slow_construct_does_not_hold_up_another) {
    pthread_barrier_t barrier;
    pthread_barrier_init(&barrier, NULL, 3);
    weir_pool *pool = CREATE(.construct = construct_in_company, .context = &barrier);
    on_threads(3, acquire_on_thread, pool);
    CHECK_EQ(weir_release_all(pool), 3);
    destroy(pool);
}

/* weir_retire_all(), weir_shrink() and weir_wait_idle(), on every path through a pool. */
#include "fixture.h"

static void stamp(void **objects, size_t count, int value) {
    for (size_t i = 0; i < count; i++)
        ((int *)objects[i])[4] = value;
}

static void forget_stamp(void *object, void *destructs) {
    ((int *)object)[4] = 0;
    ++*(size_t *)destructs;
}

Test(retiring, no_old_object_is_handed_out_again_wherever_it_lay) {
    weir_config config;
    FOR_EACH_PATH(config) {
        size_t destructs = 0;
        config.capacity = 100, config.destruct = forget_stamp, config.context = &destructs;
        config.reset = NULL, config.construct = NULL;
        weir_pool *pool = create(config);
        weir_cache *cache = weir_cache_open(pool);
        void **old = acquire_each(pool, 100);
        stamp(old, 100, 7);
        for (size_t i = 0; i < 60; i++)
            CHECK_EQ(i % 2 ? weir_cache_release(cache, old[i]) : weir_release(pool, old[i]), 0);
        weir_retire_all(pool);
        CHECK(destructs == 60 && stats_of(pool).built == 40);
        for (int i = 0; i < 10000; i++) /* long enough for the caches to be used again */
            release(pool, acquire(pool));
        CHECK_EQ(weir_release_many(pool, old + 60, 20), 0);
        for (size_t i = 80; i < 100; i++)
            CHECK_EQ(i % 2 ? weir_cache_release(cache, old[i]) : weir_release(pool, old[i]), 0);
        CHECK(destructs == 100 && stats_of(pool).retired == 100);
        free(old);
        void **fresh = acquire_each(pool, 100);
        for (size_t i = 0; i < 100; i++)
            CHECK(((int *)fresh[i])[4] != 7);
        release_each(pool, fresh, 100);
        check_room(pool, 100);
        destroy(pool);
    }
}

Test(shrinking, the_surplus_goes_as_it_comes_back) {
    weir_config config;
    FOR_EACH_PATH(config) {
        config.capacity = 20;
        weir_pool *pool = create(config);
        void **objects = acquire_each(pool, 20);
        CHECK_EQ(weir_release_many(pool, objects + 15, 5), 0);
        CHECK_EQ(weir_set_capacity(pool, 10), EBUSY);
        CHECK_EQ(weir_shrink(pool, 10), 0);
        CHECK(stats_of(pool).built == 15 && stats_of(pool).capacity == 10);
        struct request request;
        request_queue(&request, pool);
        for (size_t i = 15; i-- > 10;) {
            release(pool, objects[i]);
            CHECK(stats_of(pool).built == i && !request.answers);
            CHECK_FAILS(weir_acquire(pool), ENOBUFS);
        }
        release(pool, objects[0]);
        CHECK(request.object == objects[0]);
        release_each(pool, objects, 10);
        check_room(pool, 10);
        destroy(pool);
    }
}

Test(shrinking, raising_the_capacity_again_spares_the_surplus) {
    weir_pool *pool = CREATE(.capacity = 8);
    void **objects = acquire_each(pool, 8);
    CHECK_EQ(weir_shrink(pool, 2), 0);
    CHECK_EQ(weir_set_capacity(pool, 8), 0);
    release_each(pool, objects, 8);
    CHECK(stats_of(pool).built == 8 && weir_shrink(pool, SIZE_MAX) == EINVAL);
    destroy(pool);
}

static atomic_bool idle;

static void *wait_idle(void *pool) {
    CHECK_EQ(weir_wait_idle(pool, WEIR_FOREVER), 0);
    CHECK_EQ(weir_in_use(pool), 0);
    idle = true;
    return NULL;
}

Test(idle, the_wait_ends_when_the_last_object_is_back) {
    weir_config config;
    FOR_EACH_PATH(config) {
        weir_pool *pool = create(config);
        void **objects = acquire_each(pool, 5000);
        CHECK_EQ(weir_wait_idle(pool, 0), EINVAL);
        CHECK_EQ(weir_release_many(pool, objects + 2, 4998), 0);
        weir_shutdown(pool);
        CHECK_EQ(weir_wait_idle(pool, 0), ETIMEDOUT);
        idle = false;
        pthread_t thread = thread_start(wait_idle, pool);
        release(pool, objects[0]);
        CHECK(weir_wait_idle(pool, -1) == ETIMEDOUT && !idle);
        CHECK_EQ(weir_discard(pool, objects[1]), 0);
        thread_join(thread);
        free(objects);
        destroy(pool);
    }
}

Test(shrinking, to_nothing_is_refused_and_does_not_lift_the_limit) {
    weir_pool *pool = CREATE(.capacity = 2);
    CHECK_EQ(weir_shrink(pool, 0), EINVAL);
    check_room(pool, 2);
    destroy(pool);
}

/* Hooks make a call overlap another at a known point. */
static weir_pool *overlapped;
static void (*meanwhile)(void);
static size_t hooks_to_pass;

static int overlap(void *object, void *context) {
    (void)object, (void)context;
    if (meanwhile && !hooks_to_pass--) {
        void (*run)(void) = meanwhile;
        meanwhile = NULL;
        run();
    }
    return 0;
}

static void overlap_destruct(void *object, void *context) {
    overlap(object, context);
}

static void retire_all(void) {
    weir_retire_all(overlapped);
}

static void shrink_to_one(void) {
    CHECK_EQ(weir_shrink(overlapped, 1), 0);
}

static void trim_one(void) {
    CHECK_EQ(weir_trim(overlapped, stats_of(overlapped).built - 2), 1);
}

Test(retiring, an_object_that_was_being_reserved_goes_when_it_is_built) {
    overlapped = CREATE(.construct = overlap);
    meanwhile = retire_all;
    CHECK_EQ(weir_reserve(overlapped, 1), 0);
    CHECK_EQ(stats_of(overlapped).retired, 1);
    destroy(overlapped);
}

Test(shrinking, an_object_that_was_being_reserved_goes_when_it_is_built) {
    overlapped = CREATE(.capacity = 2, .construct = overlap);
    void *held = acquire(overlapped);
    meanwhile = shrink_to_one;
    CHECK_EQ(weir_reserve(overlapped, 2), ENOBUFS);
    CHECK_EQ(stats_of(overlapped).built, 1);
    release(overlapped, held);
    destroy(overlapped);
}

Test(shrinking, what_a_failed_bulk_acquire_gives_back_goes_too) {
    overlapped = CREATE(.capacity = 4, .validate = overlap);
    void *held = acquire(overlapped), *three[3];
    release_each(overlapped, acquire_each(overlapped, 3), 3);
    meanwhile = shrink_to_one, hooks_to_pass = 1;
    CHECK_EQ(weir_acquire_many(overlapped, three, 3), ENOBUFS);
    CHECK_EQ(stats_of(overlapped).built, 1);
    release(overlapped, held);
    destroy(overlapped);
}

Test(retiring, a_trim_meanwhile_spares_none) {
    overlapped = CREATE(.initial = 10, .destruct = overlap_destruct);
    meanwhile = trim_one;
    weir_retire_all(overlapped);
    CHECK_EQ(stats_of(overlapped).built, 0);
    destroy(overlapped);
}

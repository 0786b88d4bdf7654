/* Explicit caches. Built twice: inline, and with WEIR_NO_INLINE. */
#include "fixture.h"

#ifdef WEIR_NO_INLINE
#define CacheTest(name) Test(cache_no_inline, name)
#ifdef weir_cache_acquire
#error "WEIR_NO_INLINE must leave the calls to the library"
#endif
#else
#define CacheTest(name) Test(cache, name)
#endif

static weir_cache *open_cache(weir_pool *pool) {
    weir_cache *cache = weir_cache_open(pool);
    CHECK(cache);
    return cache;
}

static void *use_cache_once(void *cache) {
    void *object = weir_cache_acquire(cache);
    CHECK(object);
    CHECK_EQ(weir_cache_release(cache, object), 0);
    return object;
}

CacheTest(it_reaches_the_whole_capacity) {
    weir_config config;
    FOR_EACH_PATH(config) {
        void *objects[1000];
        config.capacity = LENGTH(objects);
        weir_pool *pool = create(config);
        weir_cache *cache = open_cache(pool), *other = open_cache(pool);
        use_cache_once(other);
        for (size_t i = 0; i < LENGTH(objects); i++)
            CHECK((objects[i] = weir_cache_acquire(cache)));
        CHECK_FAILS(weir_cache_acquire(cache), ENOBUFS);
        CHECK(least_gap(objects, LENGTH(objects)) >= 64);
        for (size_t i = 0; i < LENGTH(objects); i++)
            CHECK_EQ(weir_cache_release(other, objects[i]), 0);
        destroy(pool);
    }
}

CacheTest(what_lies_in_it_is_free_for_everyone) {
    weir_pool *pool = CREATE(.capacity = 100);
    weir_cache *cache = open_cache(pool);
    use_cache_once(cache);
    CHECK_EQ(weir_in_use(pool), 0);
    check_room(pool, 100);
    use_cache_once(cache);
    weir_cache_close(cache);
    destroy(pool);
}

CacheTest(the_object_released_last_comes_back_first) {
    weir_pool *pool = CREATE(.initial = 1000);
    weir_cache *cache = open_cache(pool);
    void *warm = use_cache_once(cache);
    use_once(pool);
    CHECK(use_cache_once(cache) == warm);
    destroy(pool);
}

CacheTest(it_takes_objects_from_any_extent_however_they_were_acquired) {
    weir_pool *pool = CREATE(.object_size = 1000);
    weir_cache *cache = open_cache(pool);
    void **objects = acquire_each(pool, 20000);
    for (size_t i = 0; i < 10000; i++) {
        CHECK_EQ(weir_cache_release(cache, objects[i]), 0);
        CHECK_EQ(weir_cache_release(cache, objects[19999 - i]), 0);
    }
    free(objects);
    release(pool, weir_cache_acquire(cache));
    destroy(pool);
}

CacheTest(it_may_pass_from_thread_to_thread) {
    weir_pool *pool = CREATE(.capacity = 100);
    weir_cache *cache = open_cache(pool);
    for (int i = 0; i < 10; i++) {
        on_new_thread(use_cache_once, cache);
        use_cache_once(cache);
    }
    check_room(pool, 100);
    destroy(pool);
}

CacheTest(closing_it_gives_its_objects_to_the_pool) {
    weir_pool *pool = CREATE(.initial = 1000);
    size_t before = resident_bytes();
    for (int i = 0; i < 10000; i++) {
        weir_cache *cache = open_cache(pool);
        use_cache_once(cache);
        weir_cache_close(cache);
    }
    CHECK_EQ(stats_of(pool).built, 1000);
    CHECK(UNDER_ASAN || resident_bytes() < before + 256 * KIB);
    destroy(pool);
}

CacheTest(hundreds_may_be_open_at_once) {
    weir_pool *pool = CREATE(.capacity = 2000);
    for (int i = 0; i < 500; i++)
        use_cache_once(open_cache(pool));
    check_room(pool, 2000);
    destroy(pool);
}

CacheTest(try_acquire_takes_what_is_built_but_never_grows_or_sets_errno) {
    weir_config config;
    FOR_EACH_PATH(config) {
        void *objects[300];
        config.initial = LENGTH(objects);
        weir_pool *pool = create(config);
        weir_cache *cache = open_cache(pool);
        errno = EDOM;
        for (size_t i = 0; i < LENGTH(objects); i++)
            CHECK((objects[i] = weir_cache_try_acquire(cache)));
        CHECK(!weir_cache_try_acquire(cache));
        CHECK_EQ(errno, EDOM);
        CHECK_EQ(stats_of(pool).built, LENGTH(objects));
        CHECK_EQ(stats_of(pool).drains, 0);
        CHECK_EQ(weir_release_many(pool, objects, LENGTH(objects)), 0);
        destroy(pool);
    }
}

CacheTest(a_hit_runs_the_hooks_and_voids_handles) {
    struct probe probe = {0};
    weir_pool *hooked = CREATE(HOOKED_TO(&probe)), *plain = CREATE(.name = "plain");
    weir_cache *hooked_cache = open_cache(hooked), *cache = open_cache(plain);
    for (int i = 0; i < 10; i++) {
        use_cache_once(hooked_cache);
        void *object = weir_cache_acquire(cache);
        weir_handle handle = weir_handle_of(plain, object);
        CHECK(object && weir_resolve(plain, handle) == object);
        CHECK_EQ(weir_cache_release(cache, object), 0);
        CHECK(!weir_resolve(plain, handle));
    }
    CHECK_EQ(probe.resets, 10);
    destroy(hooked);
    destroy(plain);
}

CacheTest(a_release_into_it_serves_a_waiter) {
    weir_pool *pool = CREATE(.capacity = 64);
    weir_cache *cache = open_cache(pool);
    use_cache_once(cache);
    void **objects = acquire_each(pool, 64);
    struct request request;
    request_queue(&request, pool);
    CHECK_EQ(weir_cache_release(cache, objects[0]), 0);
    CHECK(request.object == objects[0]);
    release_each(pool, objects, 64);
    destroy(pool);
}

CacheTest(it_gives_nothing_after_shutdown) {
    weir_pool *pool = CREATE(.initial = 100);
    weir_cache *cache = open_cache(pool);
    void *object = weir_cache_acquire(cache);
    weir_shutdown(pool);
    CHECK_EQ(weir_cache_release(cache, object), 0);
    CHECK_FAILS(weir_cache_acquire(cache), ECANCELED);
    CHECK(!weir_cache_try_acquire(cache));
    CHECK_FAILS(weir_cache_acquire(open_cache(pool)), ECANCELED);
    destroy(pool);
}

#ifndef WEIR_NO_INLINE
/* The owner has moved `top`, and is stopped before it looks at the gate. */
Test(cache, a_drain_leaves_a_stopped_owner_the_object_that_it_was_popping) {
    weir_pool *pool = CREATE(.capacity = 2, .initial = 2);
    weir_cache *stopped = weir_cache_open(pool);
    void *objects[2];
    CHECK_EQ(weir_acquire_many(pool, objects, 2), 0);
    CHECK(!weir_cache_release(stopped, objects[0]) && !weir_cache_release(stopped, objects[1]));
    ((struct weir_explicit_ *)(void *)stopped)->front.top -= sizeof(void *);
    CHECK(acquire(pool) == objects[0]);
    CHECK_FAILS(weir_acquire(pool), ENOBUFS);
    CHECK(weir_finish_try_(pool, &((struct weir_explicit_ *)(void *)stopped)->front, NULL) ==
          objects[1]);
    CHECK_EQ(weir_release_many(pool, objects, 2), 0);
    destroy(pool);
}

/* A pop that passed the first look would have no fence, and the drain makes no heavy one. */
Test(cache, a_cache_that_holds_more_than_its_new_size_still_fences_every_pop) {
    weir_pool *pool = CREATE(.capacity = 4096, .initial = 4096, .flags = WEIR_NO_MEMBARRIER);
    void **objects = acquire_each(pool, 1000), *object;
    release_each(pool, objects, 1000);
    for (int i = 0; i < 6; i++)
        open_cache(pool);
    CHECK_EQ(weir_acquire_some(pool, &object, 1), 1);
#ifdef WEIR_HAS_INLINE_THREAD_
    struct weir_front_ *front;
    CHECK(weir_find_front_(pool, &front) && front->ceiling && front->top <= front->floor);
#endif
    release(pool, object);
    destroy(pool);
}
#endif

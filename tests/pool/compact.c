/* WEIR_COMPACT: the misuse checks with no trailer. A free object is marked in its first 8 bytes. */
#include "fixture.h"

enum { MARK_SIZE = 8, COUNT = 300 };

#define COMPACT(...) CREATE(.flags = WEIR_COMPACT, __VA_ARGS__)

Test(compact, an_object_takes_only_its_own_size) {
    SKIP_UNDER_ASAN();
    static const size_t sizes[] = {16, 48, 64, 192, 256};
    for (size_t i = 0; i < LENGTH(sizes); i++) {
        weir_pool *pool = COMPACT(.object_size = sizes[i]);
        void **objects = acquire_each(pool, COUNT);
        CHECK_EQ(least_gap(objects, COUNT), sizes[i]);
        release_each(pool, objects, COUNT);
        destroy(pool);
    }
}

Test(compact, an_object_smaller_than_the_mark_has_room_for_it) {
    for (size_t size = 1; size <= 12; size++) {
        struct probe probe = {0};
        weir_pool *pool = COMPACT(.object_size = size, .alignment = 1, WATCHED_BY(&probe));
        void **objects = acquire_each(pool, COUNT);
        for (size_t i = 0; i < COUNT; i++)
            memset(objects[i], 0x77, size);
        for (size_t i = 0; i < COUNT; i += 2)
            release(pool, objects[i]);
        for (size_t i = 0; i < COUNT; i++) {
            CHECK(i % 2 == 0 || all_bytes_are(objects[i], size, 0x77));
            CHECK_EQ(weir_release(pool, objects[i]), i % 2 ? 0 : EALREADY);
        }
        free(objects);
        destroy(pool);
    }
}

Test(compact, all_but_the_first_8_bytes_are_kept_across_a_release) {
    weir_pool *pool = COMPACT(.capacity = COUNT);
    void **objects = acquire_each(pool, COUNT);
    for (size_t i = 0; i < COUNT; i++)
        memset(objects[i], 0x33, 64);
    release_each(pool, objects, COUNT);
    objects = acquire_each(pool, COUNT);
    for (size_t i = 0; i < COUNT; i++)
        CHECK(all_bytes_are((char *)objects[i] + MARK_SIZE, 64 - MARK_SIZE, 0x33));
    release_each(pool, objects, COUNT);
    destroy(pool);
}

Test(compact, no_likely_first_word_makes_an_object_look_free) {
    weir_pool *pool = COMPACT(.capacity = 1);
    uint64_t *object = acquire(pool), address = (uintptr_t)object;
    uint64_t words[] = {0, 1, 2, UINT64_MAX, address, ~address, (uintptr_t)pool, 0xdeadbeef};
    for (size_t i = 0; i < LENGTH(words); i++) {
        *object = words[i];
        release(pool, object);
        CHECK(acquire(pool) == object);
    }
    release(pool, object);
    destroy(pool);
}

static void check_refused(weir_config config, const char *cause) {
    config.object_size = 64;
    const char *message = weir_config_error(&config);
    CHECK(message && strstr(message, "WEIR_COMPACT") && strstr(message, cause));
    CHECK_FAILS(weir_create(&config), EINVAL);
}

Test(compact, it_is_refused_with_construct_or_without_checks) {
    check_refused((weir_config){.flags = WEIR_COMPACT, .construct = probe_construct}, "construct");
    check_refused((weir_config){.flags = WEIR_COMPACT | WEIR_UNCHECKED}, "WEIR_UNCHECKED");
}

Test(compact, there_are_no_handles_or_walks) {
    weir_pool *pool = COMPACT(.capacity = 4);
    void *object = acquire(pool);
    CHECK_FAILS(weir_handle_of(pool, object), EINVAL);
    CHECK_FAILS(weir_release_all(pool), EINVAL);
    errno = 0;
    weir_iter iter = weir_iterate(pool, 0, 1);
    CHECK(errno == EINVAL && !weir_next(&iter));
    for (weir_handle low = 0; low < 4; low++)
        for (weir_handle high = 0; high < 4; high++)
            CHECK(!weir_resolve(pool, high << 32 | low) && !weir_claim(pool, high << 32 | low));
    CHECK_EQ(weir_in_use(pool), 1);
    release(pool, object);
    destroy(pool);
}

static void check_all_are_refused(weir_pool *pool, void **objects, size_t count) {
    weir_cache *cache = weir_cache_open(pool);
    for (size_t i = 0; i < count; i++) {
        CHECK_EQ(weir_release(pool, objects[i]), EALREADY);
        CHECK_EQ(weir_cache_release(cache, objects[i]), EALREADY);
        CHECK_EQ(weir_release_many(pool, &objects[i], 1), EALREADY);
        CHECK_EQ(weir_discard(pool, objects[i]), EALREADY);
    }
    weir_cache_close(cache);
}

Test(compact, a_second_release_is_refused_wherever_the_object_lies) {
    static const size_t cache_sizes[] = {0, 2, WEIR_NO_CACHE};
    for (size_t i = 0; i < LENGTH(cache_sizes); i++) {
        struct probe probe = {0};
        weir_pool *pool =
            COMPACT(.capacity = COUNT, .cache_size = cache_sizes[i], WATCHED_BY(&probe));
        void **objects = acquire_each(pool, COUNT);
        CHECK_EQ(weir_discard(pool, objects[0]), 0);
        CHECK_EQ(weir_release_many(pool, objects + 1, COUNT - 1), 0);
        check_all_are_refused(pool, objects, COUNT);
        CHECK(probe.misuses == (size_t)4 * COUNT && probe.misuse.kind == WEIR_MISUSE_NOT_IN_USE);
        check_room(pool, COUNT);
        free(objects);
        destroy(pool);
    }
}

/* A page that was given back reads as zeros, and so has lost its marks. */
Test(compact, a_second_release_is_refused_after_a_trim) {
    enum { MANY = 5000 };

    for (size_t kept = 0; kept < 2; kept++) {
        struct probe probe = {0};
        weir_pool *pool = COMPACT(.object_size = 256, .capacity = MANY, WATCHED_BY(&probe));
        void **objects = acquire_each(pool, MANY);
        size_t count = MANY - kept; /* the last pins the end of the pool's memory */
        CHECK_EQ(weir_release_many(pool, objects, count), 0);
        CHECK_EQ(weir_trim(pool, 0), count);
        check_all_are_refused(pool, objects, count);
        /* And once the pool is hitting its caches again, with some of those slots rebuilt. */
        for (int i = 0; i < 20000; i++)
            use_once(pool);
        check_all_are_refused(pool, objects, count);
        CHECK_EQ(weir_release_many(pool, objects + count, kept), 0);
        check_room(pool, MANY);
        free(objects);
        destroy(pool);
    }
}

Test(compact, a_pointer_that_was_never_acquired_is_refused) {
    struct probe probe = {0};
    weir_pool *pool = COMPACT(.capacity = 4000, .initial = 1000, WATCHED_BY(&probe));
    weir_pool *other = COMPACT(.capacity = 1);
    char *object = acquire(pool), *foreign = acquire(other);
    uint64_t local = 0;
    CHECK_EQ(weir_release(pool, foreign), EINVAL);
    CHECK_EQ(weir_release(pool, &local), EINVAL);
    for (intptr_t offset = -64000; offset <= 64 * 4000; offset += 8) {
        int error = offset ? weir_release(pool, (void *)((intptr_t)object + offset)) : EINVAL;
        CHECK(error == EINVAL || error == EALREADY);
    }
    release(pool, object);
    release(other, foreign);
    check_room(pool, 4000);
    destroy(pool);
    destroy(other);
}

static int expect_ones_and_discard_some(void *object, void *context) {
    struct probe *probe = context;
    CHECK(all_bytes_are(object, 64, 1));
    return ++probe->resets % 3 == 0;
}

Test(compact, reset_sees_the_whole_object_and_may_discard_it) {
    struct probe probe = {0};
    weir_pool *pool =
        COMPACT(.capacity = 2, .reset = expect_ones_and_discard_some, WATCHED_BY(&probe));
    for (size_t i = 1; i <= 30; i++) {
        void *object = memset(acquire(pool), 1, 64);
        release(pool, object);
        CHECK_EQ(weir_release(pool, object), EALREADY);
        CHECK_EQ(probe.resets, i);
    }
    CHECK_EQ(stats_of(pool).discarded, 10);
    destroy(pool);
}

static void check_each_acquire_gets(weir_config config, unsigned char byte) {
    struct probe probe = {0};
    config.flags |= WEIR_COMPACT;
    config.on_misuse = probe_misuse;
    config.context = &probe;
    weir_pool *pool = create(config);
    for (int round = 0; round < 4; round++) {
        void *objects[COUNT] = {acquire(pool)};
        CHECK_EQ(weir_acquire_many(pool, objects + 1, COUNT - 1), 0);
        for (size_t i = 0; i < COUNT; i++) {
            CHECK(all_bytes_are(objects[i], 64, byte));
            memset(objects[i], 0xff, 64);
        }
        CHECK_EQ(weir_release_many(pool, objects, COUNT), 0);
        check_all_are_refused(pool, objects, COUNT);
        if (round == 2)
            weir_trim(pool, 10);
    }
    destroy(pool);
}

Test(compact, a_wipe_or_a_prototype_covers_the_first_8_bytes_too) {
    unsigned char prototype[64];
    check_each_acquire_gets((weir_config){.flags = WEIR_WIPE}, 0);
    check_each_acquire_gets((weir_config){.prototype = memset(prototype, 9, 64)}, 9);
}

static void expect_twos_after_the_mark(void *object, void *context) {
    struct probe *probe = context;
    CHECK(all_bytes_are((char *)object + MARK_SIZE, 64 - MARK_SIZE, 2));
    probe->destructs++;
}

Test(compact, each_object_is_destructed_once_and_leaks_are_counted) {
    struct probe probe = {0};
    weir_pool *pool =
        COMPACT(.capacity = COUNT, .destruct = expect_twos_after_the_mark, WATCHED_BY(&probe));
    void **objects = acquire_each(pool, COUNT);
    for (size_t i = 0; i < COUNT; i++)
        memset(objects[i], 2, 64);
    CHECK_EQ(weir_discard(pool, objects[0]), 0);
    CHECK_EQ(weir_release_many(pool, objects + 1, COUNT - 8), 0);
    CHECK_EQ(weir_trim(pool, 100), COUNT - 108);
    CHECK_EQ(probe.destructs, COUNT - 107);
    CHECK_EQ(weir_destroy(pool), 7);
    CHECK(probe.destructs == COUNT && probe.misuse.kind == WEIR_MISUSE_LEAKED);
    free(objects);
}

/* The caller's memory may hold anything, the marks of an earlier pool included. */
Test(compact, it_works_in_memory_that_another_pool_has_left) {
    weir_config config = {.object_size = 64, .capacity = COUNT, .flags = WEIR_COMPACT};
    config.memory_size = weir_memory_needed(&config);
    CHECK((config.memory = malloc(config.memory_size)));
    for (int i = 0; i < 3; i++) {
        weir_pool *pool = create(config);
        check_room(pool, COUNT);
        destroy(pool);
    }
    free(config.memory);
}

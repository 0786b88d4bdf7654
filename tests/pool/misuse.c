/* Mistakes are refused and reported, and leave the pool as it was. */
#include "fixture.h"
#include <criterion/redirect.h>
#include <sys/mman.h>

static struct probe probe;

/* Every call that takes an object back must refuse this pointer. */
static void check_refused(weir_pool *pool, void *pointer, int error) {
    size_t misuses = probe.misuses, in_use = weir_in_use(pool);
    weir_cache *cache = weir_cache_open(pool);
    /* A cache that has seen a release takes the inline path. */
    CHECK_EQ(weir_cache_release(cache, weir_cache_acquire(cache)), 0);
    CHECK_EQ(weir_cache_release(cache, pointer), error);
    CHECK_EQ(weir_release(pool, pointer), error);
    CHECK_EQ(weir_release_many(pool, &pointer, 1), error);
    CHECK_EQ(weir_discard(pool, pointer), error);
    weir_cache_close(cache);
    CHECK_EQ(probe.misuses, misuses + 4);
    CHECK_EQ(probe.misuse.kind, error == EINVAL ? WEIR_MISUSE_FOREIGN : WEIR_MISUSE_NOT_IN_USE);
    CHECK(probe.misuse.pool == pool && probe.misuse.pointer == pointer);
    CHECK_EQ(probe.misuse.count, 1);
    CHECK_EQ(weir_in_use(pool), in_use);
}

Test(misuse, a_double_release_is_refused_and_the_object_is_not_handed_out_twice) {
    for (size_t alignment = 64; alignment <= 4096; alignment *= 64) {
        weir_pool *pool = CREATE(WATCHED_BY(&probe), .capacity = 64, .alignment = alignment);
        void *x = acquire(pool), *y = acquire(pool);
        release(pool, x);
        release(pool, y);
        check_refused(pool, x, EALREADY);
        check_room(pool, 64);
        check_refused(pool, x, EALREADY);
        check_room(pool, 64);
        destroy(pool);
    }
}

static void *acquire_and_release(void *pool) {
    void *object = acquire(pool);
    release(pool, object);
    return object;
}

Test(misuse, a_double_release_is_refused_across_threads) {
    weir_pool *pool = CREATE(WATCHED_BY(&probe), .capacity = 64);
    use_once(pool);
    check_refused(pool, on_new_thread(acquire_and_release, pool), EALREADY);
    check_room(pool, 64);
    destroy(pool);
}

Test(misuse, a_foreign_pointer_is_refused_without_being_read) {
    weir_pool *pool = CREATE(WATCHED_BY(&probe), .capacity = 64), *other = CREATE(.capacity = 64);
    void *theirs = acquire(other),
         *unreadable = mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANON, -1, 0);
    void *foreign[] = {&other, theirs, unreadable, (void *)1, (void *)(UINTPTR_MAX - 63), pool};
    for (size_t i = 0; i < LENGTH(foreign); i++) {
        check_refused(pool, foreign[i], EINVAL);
        CHECK(!weir_owns(pool, foreign[i]));
    }
    check_room(pool, 64);
    release(other, theirs);
    destroy(other);
    destroy(pool);
}

Test(misuse, a_pointer_into_an_object_is_refused) {
    weir_pool *pool = CREATE(WATCHED_BY(&probe), .object_size = 40, .capacity = 64);
    char *object = acquire(pool);
    memset(object, 0xff, 40); /* looks like a generation that is in use, at every offset */
    for (size_t offset = 1; offset <= 40; offset++) {
        check_refused(pool, object + offset, EINVAL);
        CHECK(!weir_owns(pool, object + offset));
    }
    release(pool, object);
    check_room(pool, 64);
    destroy(pool);
}

Test(misuse, a_slot_that_is_not_built_is_refused) {
    weir_pool *pool = CREATE(WATCHED_BY(&probe), .initial = 2, .capacity = 100000);
    void **objects = acquire_each(pool, 2);
    size_t stride = least_gap(objects, 2);
    for (size_t slot = 2; slot <= 200000; slot *= 3) {
        void *unbuilt = (void *)((uintptr_t)objects[0] + slot * stride);
        int error = weir_release(pool, unbuilt);
        CHECK(error == EINVAL || error == EALREADY);
        CHECK(!weir_owns(pool, unbuilt));
    }
    CHECK_EQ(weir_in_use(pool), 2);
    release_each(pool, objects, 2);
    destroy(pool);
}

Test(misuse, an_object_that_was_discarded_is_refused_and_no_hook_sees_it_again) {
    weir_pool *pool = CREATE(HOOKED_TO(&probe), .capacity = 2);
    void *discarded = acquire(pool), *released = acquire(pool);
    CHECK_EQ(weir_discard(pool, discarded), 0);
    release(pool, released);
    CHECK(weir_release(pool, discarded) && weir_discard(pool, discarded));
    CHECK(weir_release(pool, released) && weir_discard(pool, released));
    CHECK(!weir_owns(pool, discarded));
    CHECK_EQ(probe.resets, 1);
    CHECK_EQ(probe.destructs, 1);
    CHECK_EQ(stats_of(pool).misuses, 4);
    check_room(pool, 2);
    destroy(pool);
}

Test(misuse, null_is_no_mistake) {
    weir_config config;
    FOR_EACH_PATH(config) {
        config.capacity = 64;
        weir_pool *pool = create(config);
        weir_cache *cache = weir_cache_open(pool);
        use_once(pool);
        CHECK_EQ(weir_cache_release(cache, weir_cache_acquire(cache)), 0);
        CHECK_EQ(weir_release(pool, NULL), 0);
        CHECK_EQ(weir_release_many(pool, (void *[]){NULL, NULL}, 2), 0);
        CHECK_EQ(weir_cache_release(cache, NULL), 0);
        CHECK(!weir_owns(pool, NULL));
        CHECK_EQ(stats_of(pool).misuses, 0);
        check_room(pool, 64);
        destroy(pool);
    }
    weir_cache_close(NULL);
    CHECK_EQ(weir_destroy(NULL), 0);
}

Test(misuse, a_pool_owns_its_objects_whether_free_or_in_use) {
    weir_config config;
    FOR_EACH_PATH(config) {
        weir_pool *pool = create(config);
        void **objects = acquire_each(pool, 20000);
        CHECK_EQ(weir_release_many(pool, objects + 10000, 10000), 0);
        for (size_t i = 0; i < 20000; i++)
            CHECK(weir_owns(pool, objects[i]));
        release_each(pool, objects, 10000);
        destroy(pool);
    }
}

Test(misuse, destroy_reports_objects_in_use_and_destructs_them) {
    for (unsigned flags = 0; flags <= WEIR_UNCHECKED; flags++) {
        probe = (struct probe){0};
        weir_pool *pool =
            CREATE(HOOKED_TO(&probe), .name = "enemies", .initial = 50, .flags = flags);
        free(acquire_each(pool, 37));
        CHECK_EQ(weir_destroy(pool), 37);
        CHECK_EQ(probe.misuses, 1);
        CHECK_EQ(probe.misuse.kind, WEIR_MISUSE_LEAKED);
        CHECK_EQ(probe.misuse.count, 37);
        CHECK(!probe.misuse.pointer && !strcmp(probe.name, "enemies"));
        CHECK(strstr(probe.message, "enemies") && strstr(probe.message, "37"));
        CHECK_EQ(probe.destructs, 50);
    }
}

Test(misuse, a_name_is_text_and_the_message_stays_one_line) {
    weir_pool *pool = CREATE(WATCHED_BY(&probe), .name = "%s%n\nsecond line");
    CHECK_EQ(weir_release(pool, &probe), EINVAL);
    CHECK(strstr(probe.message, "%s%n") && !strchr(probe.message, '\n'));
    destroy(pool);
}

Test(misuse, by_default_the_first_and_a_leak_go_to_stderr) {
    cr_redirect_stderr();
    weir_pool *pool = CREATE(.name = "jobs");
    for (int i = 0; i < 3; i++)
        CHECK_EQ(weir_release(pool, &probe), EINVAL);
    acquire(pool);
    CHECK_EQ(weir_destroy(pool), 1);
    fclose(stderr);

    char line[256];
    int lines = 0;
    for (; fgets(line, sizeof line, cr_get_redirected_stderr()); lines++)
        cr_assert(strstr(line, "jobs"), "%s", line);
    cr_assert_eq(lines, 2);
}

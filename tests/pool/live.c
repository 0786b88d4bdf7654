/* Objects in use: walking them, releasing them all, and naming them by handle. */
#include "fixture.h"

/* Counts each visit in the object itself. */
static size_t walk(weir_pool *pool, size_t part, size_t parts) {
    size_t visited = 0;
    weir_iter iter = weir_iterate(pool, part, parts);
    for (size_t *visits; (visits = weir_next(&iter)); visited++)
        ++*visits;
    CHECK(!weir_next(&iter));
    return visited;
}

Test(iterate, the_parts_visit_every_object_in_use_once_between_them) {
    static const size_t counts[] = {0, 1, 5, 30000}, splits[] = {1, 2, 7, 64};
    for (size_t c = 0; c < LENGTH(counts) * 2; c++) {
        size_t count = counts[c / 2], in_use = count;
        weir_pool *pool = CREATE(.flags = WEIR_WIPE, .alignment = c % 2 ? 256 : 0);
        void **objects = acquire_each(pool, count);
        for (size_t i = 1; i < count; i += 3, in_use--) {
            CHECK_EQ((i % 2 ? weir_release : weir_discard)(pool, objects[i]), 0);
            objects[i] = NULL;
        }
        for (size_t s = 0; s < LENGTH(splits); s++) {
            size_t visited = 0;
            for (size_t part = 0; part < splits[s]; part++)
                visited += walk(pool, part, splits[s]);
            CHECK_EQ(visited, in_use);
            for (size_t i = 0; i < count; i++)
                CHECK(!objects[i] || *(size_t *)objects[i] == s + 1);
        }
        release_each(pool, objects, count);
        destroy(pool);
    }
}

Test(iterate, the_parts_of_a_full_pool_are_about_even) {
    weir_pool *pool = CREATE(.flags = WEIR_WIPE, .initial = 40000);
    void **objects = acquire_each(pool, 40000);
    for (size_t part = 0; part < 4; part++)
        CHECK(walk(pool, part, 4) > 8000);
    release_each(pool, objects, 40000);
    destroy(pool);
}

Test(iterate, objects_may_be_released_during_the_walk) {
    weir_pool *pool = CREATE(.capacity = 1000);
    free(acquire_each(pool, 1000));
    weir_iter iter = weir_iterate(pool, 0, 1);
    for (void *object; (object = weir_next(&iter));)
        release(pool, object);
    destroy(pool);
}

Test(iterate, a_part_that_does_not_exist_is_empty_and_an_error) {
    weir_pool *pool = CREATE(.flags = WEIR_WIPE);
    void *object = acquire(pool);
    CHECK_FAILS(walk(pool, 0, 0), EINVAL);
    CHECK_FAILS(walk(pool, 2, 2), EINVAL);
    CHECK(walk(pool, SIZE_MAX - 1, SIZE_MAX) <= 1);
    release(pool, object);
    destroy(pool);
}

Test(release_all, it_releases_and_resets_exactly_the_objects_in_use) {
    struct probe probe = {0};
    weir_pool *pool = CREATE(HOOKED_TO(&probe), .initial = 100, .capacity = 100);
    free(acquire_each(pool, 60));
    weir_handle handle = weir_handle_of(pool, on_new_thread(acquire_on_thread, pool));
    CHECK_EQ(weir_release_all(pool), 61);
    CHECK_EQ(weir_release_all(pool), 0);
    CHECK_EQ(probe.resets, 61);
    CHECK(!weir_resolve(pool, handle));
    check_room(pool, 100);
    destroy(pool);
}

Test(release_all, objects_that_it_hands_to_waiters_stay_in_use) {
    weir_pool *pool = CREATE(.capacity = 10);
    void **objects = acquire_each(pool, 10);
    struct request requests[4];
    for (size_t i = 0; i < 4; i++)
        request_queue(&requests[i], pool);
    CHECK_EQ(weir_discard(pool, objects[9]), 0);
    free(objects);
    CHECK_EQ(weir_release_all(pool), 10);
    CHECK_EQ(weir_in_use(pool), 3);
    for (size_t i = 1; i < 4; i++)
        release(pool, requests[i].object);
    destroy(pool);
}

Test(unchecked, it_has_no_walks_handles_or_release_all) {
    weir_pool *pool = CREATE(.flags = WEIR_UNCHECKED);
    void *object = acquire(pool);
    CHECK_FAILS(walk(pool, 0, 1), EINVAL);
    CHECK_FAILS(weir_release_all(pool), EINVAL);
    CHECK_FAILS(weir_handle_of(pool, object), EINVAL);
    CHECK(!weir_resolve(pool, 1) && !weir_claim(pool, UINT64_C(1) << 32 | 1));
    release(pool, object);
    destroy(pool);
}

Test(handle, it_names_one_use_of_an_object) {
    weir_pool *pool = CREATE(.capacity = 1);
    void *object = acquire(pool);
    weir_handle handle = weir_handle_of(pool, object);
    CHECK(handle && handle == weir_handle_of(pool, object));
    CHECK(weir_resolve(pool, handle) == object);
    release(pool, object);
    CHECK(!weir_resolve(pool, handle));
    CHECK_FAILS(weir_handle_of(pool, object), EALREADY);
    CHECK_FAILS(weir_handle_of(pool, &handle), EINVAL);
    CHECK_FAILS(weir_handle_of(pool, NULL), EINVAL);
    CHECK(acquire(pool) == object && !weir_resolve(pool, handle) && !weir_claim(pool, handle));
    release(pool, object);
    destroy(pool);
}

Test(handle, it_stays_void_when_its_slot_is_trimmed_and_built_again) {
    for (size_t alignment = 64; alignment <= 4096; alignment *= 64) {
        weir_pool *pool = CREATE(.object_size = 4000, .alignment = alignment, .capacity = 50);
        weir_handle handles[10 * 50];
        for (size_t made = 0; made < LENGTH(handles);) {
            void **objects = acquire_each(pool, 50);
            for (size_t i = 0; i < made; i++)
                CHECK(!weir_resolve(pool, handles[i]));
            for (size_t i = 0; i < 50; i++)
                CHECK((handles[made++] = weir_handle_of(pool, objects[i])));
            release_each(pool, objects, 50);
            CHECK_EQ(weir_trim(pool, 0), 50);
            CHECK(!weir_resolve(pool, handles[made - 1]));
        }
        destroy(pool);
    }
}

Test(handle, one_that_was_never_made_resolves_to_nothing) {
    weir_pool *pool = CREATE(.initial = 4, .capacity = 1000000);
    void *object = acquire(pool);
    weir_handle handle = weir_handle_of(pool, object);
    CHECK(!weir_resolve(pool, 0) && !weir_claim(pool, 0) && !weir_resolve(pool, UINT64_MAX));
    for (int bit = 0; bit < 64; bit++) {
        weir_handle forged = handle ^ UINT64_C(1) << bit;
        CHECK(!weir_resolve(pool, forged) && !weir_claim(pool, forged));
    }
    release(pool, object);
    destroy(pool);
}

/* A free object's mark is 0, and that of one with no handle is a small number. */
Test(handle, no_mark_passes_for_one) {
    static const weir_config configs[] = {{.object_size = 8},
                                          {.object_size = 64},
                                          {.object_size = 1000},
                                          {.object_size = 64, .alignment = 256}};
    for (size_t i = 0; i < LENGTH(configs); i++) {
        weir_config config = configs[i];
        config.capacity = 1100;
        weir_pool *pool = create(config);
        void **objects = acquire_each(pool, 1100);
        for (int in_use = 1; in_use >= 0; in_use--) {
            for (weir_handle mark = 0; mark <= 1024; mark++)
                CHECK(!weir_resolve(pool, mark) && !weir_claim(pool, mark));
            if (in_use)
                release_each(pool, objects, 1100);
        }
        destroy(pool);
    }
}

static int compare_handles(const void *a, const void *b) {
    weir_handle x = *(const weir_handle *)a, y = *(const weir_handle *)b;
    return (x > y) - (x < y);
}

/* Each use gets a handle, through a cache that draws stamps in blocks, or with none. */
Test(handle, it_stays_void_however_its_slot_is_used_again) {
    enum { USES = 200000 };

    static weir_handle handles[USES];
    for (int cached = 0; cached < 2; cached++) {
        weir_pool *pool = CREATE(.capacity = 1, .cache_size = cached ? 0 : WEIR_NO_CACHE);
        for (size_t use = 0; use < USES; use++) {
            void *object = acquire(pool);
            CHECK(!use || !weir_resolve(pool, handles[use - 1]));
            CHECK((handles[use] = weir_handle_of(pool, object)));
            CHECK(use % 3 || weir_claim(pool, handles[use]) == object);
            CHECK_EQ((use % 1000 ? weir_release : weir_discard)(pool, object), 0);
        }
        qsort(handles, USES, sizeof *handles, compare_handles);
        for (size_t use = 1; use < USES; use++)
            CHECK(handles[use - 1] != handles[use]);
        destroy(pool);
    }
}

/* An index takes 10, 16, 22 or 28 bits of a handle. */
Test(handle, it_works_on_both_sides_of_each_width_of_index) {
    enum { COUNT = (1 << 22) + 2 };

    weir_pool *pool = CREATE(.object_size = 8, .capacity = COUNT);
    void **objects = calloc(COUNT, sizeof *objects);
    CHECK(objects && !weir_acquire_many(pool, objects, COUNT));
    for (size_t width = 1 << 10; width < COUNT; width <<= 6) {
        for (size_t index = width - 2; index < width + 2; index++) {
            void *object = weir_object_at(pool, index);
            weir_handle handle = weir_handle_of(pool, object);
            CHECK(object && handle && weir_resolve(pool, handle) == object);
            for (int bit = 0; bit < 64; bit++)
                CHECK(!weir_resolve(pool, handle ^ UINT64_C(1) << bit));
            CHECK(weir_claim(pool, handle) == object && !weir_resolve(pool, handle));
            CHECK(weir_handle_of(pool, object) != handle);
        }
    }
    CHECK_EQ(weir_release_many(pool, objects, COUNT), 0);
    free(objects);
    destroy(pool);
}

Test(handle, another_pool_with_the_same_history_finds_it_void) {
    enum { POOLS = 50 };

    weir_pool *pools[POOLS];
    void *objects[POOLS];
    weir_handle handles[POOLS];
    for (size_t i = 0; i < POOLS; i++) {
        pools[i] = CREATE(.capacity = 1, .flags = i % 10   ? 0
                                                  : i % 20 ? WEIR_COMPACT
                                                           : WEIR_UNCHECKED);
        handles[i] = weir_handle_of(pools[i], objects[i] = acquire(pools[i]));
    }
    for (size_t i = 0; i < POOLS; i++) {
        for (size_t j = 0; j < POOLS; j++)
            CHECK(weir_resolve(pools[i], handles[j]) == (i == j && i % 10 ? objects[i] : NULL));
        release(pools[i], objects[i]);
        destroy(pools[i]);
    }
}

Test(handle, claim_voids_it_and_leaves_the_object_in_use) {
    weir_pool *pool = CREATE(.capacity = 1);
    void *object = acquire(pool);
    weir_handle handle = weir_handle_of(pool, object);
    CHECK(weir_claim(pool, handle) == object);
    CHECK(!weir_claim(pool, handle) && !weir_resolve(pool, handle));
    CHECK(weir_resolve(pool, weir_handle_of(pool, object)) == object);
    CHECK_EQ(weir_in_use(pool), 1);
    release(pool, object);
    destroy(pool);
}

static weir_handle contested[50000];
static atomic_size_t wins;

static void *claim_and_release(void *pool) {
    for (size_t i = 0; i < LENGTH(contested); i++) {
        void *object = weir_claim(pool, contested[i]);
        wins += object != NULL;
        release(pool, object);
    }
    return NULL;
}

Test(handle, of_racing_claims_exactly_one_wins) {
    weir_pool *pool = CREATE(.name = "jobs");
    for (size_t i = 0; i < LENGTH(contested); i++)
        contested[i] = weir_handle_of(pool, acquire(pool));
    on_threads(4, claim_and_release, pool);
    CHECK_EQ(wins, LENGTH(contested));
    destroy(pool);
}

static void *unnamed[LENGTH(contested)];

static void *name_each(void *pool) {
    weir_handle *handles = calloc(LENGTH(unnamed), sizeof *handles);
    CHECK(handles);
    for (size_t i = 0; i < LENGTH(unnamed); i++)
        handles[i] = weir_handle_of(pool, unnamed[i]);
    return handles;
}

Test(handle, threads_that_name_one_object_get_the_same) {
    weir_pool *pool = CREATE(.name = "jobs");
    CHECK_EQ(weir_acquire_many(pool, unnamed, LENGTH(unnamed)), 0);
    pthread_t other = thread_start(name_each, pool);
    weir_handle *ours = name_each(pool), *theirs = thread_join(other);
    for (size_t i = 0; i < LENGTH(unnamed); i++)
        CHECK(ours[i] == theirs[i] && weir_resolve(pool, ours[i]) == unnamed[i]);
    free(ours);
    free(theirs);
    CHECK_EQ(weir_release_all(pool), LENGTH(unnamed));
    destroy(pool);
}

Test(release_handle, it_is_a_whole_release_and_works_once) {
    struct probe probe = {0};
    const weir_config configs[] = {{WATCHED_BY(&probe)},
                                   {HOOKED_TO(&probe)},
                                   {WATCHED_BY(&probe), .flags = WEIR_TRACK_LIVE | WEIR_WIPE},
                                   {WATCHED_BY(&probe), .alignment = 256},
                                   {WATCHED_BY(&probe), .cache_size = WEIR_NO_CACHE}};
    for (size_t i = 0; i < LENGTH(configs); i++) {
        weir_config config = configs[i];
        config.capacity = 1;
        weir_pool *pool = create(config);
        for (int round = 0; round < 3; round++) { /* only later rounds find the cache warm */
            weir_handle handle = weir_handle_of(pool, acquire(pool));
            struct request request;
            if (round == 2)
                request_queue(&request, pool);
            CHECK_EQ(weir_release_handle(pool, handle ^ 1 << 20), EALREADY);
            CHECK_EQ(weir_release_handle(pool, handle), 0);
            CHECK_EQ(weir_release_handle(pool, handle), EALREADY);
            for (weir_handle mark = 0; mark <= 128; mark++)
                CHECK_EQ(weir_release_handle(pool, mark), EALREADY);
            if (round == 2)
                release(pool, request.object);
            CHECK_EQ(walk(pool, 0, 1), 0);
        }
        check_room(pool, 1);
        destroy(pool);
    }
    CHECK(probe.resets == 5 && !probe.misuses);
    weir_pool *compact = CREATE(.flags = WEIR_COMPACT);
    CHECK_EQ(weir_release_handle(compact, 1 << 20), EINVAL);
    destroy(compact);
}

/* Each asks for the handle itself, so a step between the claim and the release would show. */
static void *release_each_by_handle(void *pool) {
    for (size_t i = 0; i < LENGTH(unnamed); i++)
        wins += !weir_release_handle(pool, weir_handle_of(pool, unnamed[i]));
    return NULL;
}

Test(release_handle, of_those_that_race_exactly_one_wins) {
    weir_pool *pool = CREATE(.capacity = LENGTH(unnamed));
    CHECK_EQ(weir_acquire_many(pool, unnamed, LENGTH(unnamed)), 0);
    on_threads(4, release_each_by_handle, pool);
    CHECK_EQ(wins, LENGTH(unnamed));
    check_room(pool, LENGTH(unnamed));
    destroy(pool);
}

Test(iterate, it_skips_what_is_released_ahead_of_it_whichever_way_it_steps) {
    weir_pool *pool = CREATE(.capacity = 999);
    void **objects = acquire_each(pool, 999), *next;
    weir_iter iter = weir_iterate(pool, 0, 1);
    for (size_t i = 0; i < 999; i += 3) {
        if (i % 7)
            next = weir_next(&iter);
        else
            CHECK_EQ(weir_next_many(&iter, &next, 1), 1);
        CHECK(next == objects[i]);
        CHECK_EQ(weir_release_many(pool, objects + i, 3), 0);
    }
    CHECK(!weir_next(&iter));
    free(objects);
    destroy(pool);
}

/* Which object a call picks: for a trim, a handle, or a part of a walk; and what a hook finds. */
#include "fixture.h"

enum { HOT = 0x407 };

static size_t hot_destructed;

static int construct_cold(void *object, void *context) {
    (void)context;
    *(int *)object = 0;
    return 0;
}

static void count_if_hot(void *object, void *context) {
    (void)context;
    hot_destructed += *(int *)object == HOT;
}

/* Builds `built` objects, and then uses only `hot` of them, which it marks. */
static weir_pool *pool_after_a_burst(weir_config config, size_t built, size_t hot) {
    config.construct = construct_cold;
    config.destruct = count_if_hot;
    weir_pool *pool = create(config);
    release_each(pool, acquire_each(pool, built), built);
    for (int round = 200; round--;) {
        void **objects = acquire_each(pool, hot);
        for (size_t i = 0; i < hot; i++)
            *(int *)objects[i] = round ? 0 : HOT;
        release_each(pool, objects, hot);
    }
    hot_destructed = 0;
    return pool;
}

static const struct {
    size_t built, hot;
} bursts[] = {{12, 1}, {70, 7}, {300, 40}, {5000, 25}};

Test(which, a_trim_takes_the_coldest) {
    weir_config config;
    FOR_EACH_PATH(config) {
        for (size_t i = 0; i < 2 * LENGTH(bursts); i++) {
            size_t built = bursts[i / 2].built, hot = bursts[i / 2].hot;
            config.capacity = i % 2 ? built : 0;
            weir_pool *pool = pool_after_a_burst(config, built, hot);
            CHECK_EQ(weir_trim(pool, hot), built - hot);
            CHECK_EQ(hot_destructed, 0);
            destroy(pool);
        }
    }
}

Test(which, so_do_trims_of_a_few_at_a_time) {
    weir_pool *pool = pool_after_a_burst((weir_config){0}, 300, 20);
    for (size_t keep = 293; keep >= 20; keep -= 7)
        CHECK_EQ(weir_trim(pool, keep), 7);
    CHECK_EQ(hot_destructed, 0);
    destroy(pool);
}

Test(which, and_so_does_lowering_the_capacity) {
    for (size_t i = 0; i < LENGTH(bursts); i++) {
        weir_pool *pool = pool_after_a_burst((weir_config){0}, bursts[i].built, bursts[i].hot);
        CHECK_EQ(weir_set_capacity(pool, bursts[i].hot), 0);
        CHECK_EQ(stats_of(pool).built, bursts[i].hot);
        CHECK_EQ(hot_destructed, 0);
        destroy(pool);
    }
}

enum { SECRET = 0x5e, SECRET_SIZE = 200 };

static void expect_the_secret(void *object, void *count) {
    CHECK(all_bytes_are(object, SECRET_SIZE, SECRET));
    ++*(int *)count;
}

static int discard_always(void *object, void *context) {
    (void)object, (void)context;
    return 1;
}

Test(which, destruct_sees_an_object_before_it_is_wiped) {
    enum { DISCARD, RESET, RESET_MANY, RESET_ALL, DESTROY, WAYS };

    for (int way = 0; way < WAYS; way++) {
        int destructs = 0;
        weir_pool *pool =
            CREATE(.object_size = SECRET_SIZE, .capacity = 1, .flags = WEIR_WIPE,
                   .reset = discard_always, .destruct = expect_the_secret, .context = &destructs);
        for (int round = 1; round <= 2; round++) {
            void *object = acquire(pool);
            CHECK(all_bytes_are(object, SECRET_SIZE, 0));
            memset(object, SECRET, SECRET_SIZE);
            if (way == DESTROY)
                break;
            CHECK(way != DISCARD || !weir_discard(pool, object));
            CHECK(way != RESET || !weir_release(pool, object));
            CHECK(way != RESET_MANY || !weir_release_many(pool, &object, 1));
            CHECK(way != RESET_ALL || weir_release_all(pool) == 1);
            CHECK_EQ(destructs, round);
        }
        CHECK_EQ(weir_destroy(pool), way == DESTROY);
        CHECK_EQ(destructs, way == DESTROY ? 1 : 2);
    }
}

enum { HANDLES = 200 };

static weir_pool *pool_with_handles(size_t alignment, weir_handle *handles) {
    weir_pool *pool = CREATE(.object_size = 24, .alignment = alignment);
    for (size_t i = 0; i < HANDLES; i++)
        CHECK((handles[i] = weir_handle_of(pool, acquire(pool))));
    return pool;
}

static void check_all_are_void(weir_pool *pool, const weir_handle *handles) {
    for (size_t i = 0; i < HANDLES; i++)
        CHECK(!weir_resolve(pool, handles[i]) && !weir_claim(pool, handles[i]));
}

static void clear_and_destroy(weir_pool *pool) {
    CHECK_EQ(weir_release_all(pool), HANDLES);
    destroy(pool);
}

Test(which, a_handle_is_void_in_a_pool_with_the_same_history) {
    for (size_t alignment = 8; alignment <= 512; alignment *= 64) {
        weir_handle ours[HANDLES], theirs[HANDLES];
        weir_pool *pool = pool_with_handles(alignment, ours);
        for (int i = 0; i < 20; i++) {
            weir_pool *other = pool_with_handles(alignment, theirs);
            check_all_are_void(other, ours);
            check_all_are_void(pool, theirs);
            clear_and_destroy(other);
        }
        clear_and_destroy(pool);
    }
}

/* The new pool is likely to have the old one's address. */
Test(which, a_handle_is_void_in_the_pool_that_replaces_its_own) {
    weir_handle before[HANDLES], after[HANDLES];
    for (int i = 0; i < 10; i++) {
        clear_and_destroy(pool_with_handles(0, before));
        weir_pool *pool = pool_with_handles(0, after);
        check_all_are_void(pool, before);
        clear_and_destroy(pool);
    }
}

static void check_parts_are_even(weir_pool *pool, size_t in_use, size_t parts) {
    size_t total = 0;
    for (size_t part = 0; part < parts; part++) {
        size_t count = 0;
        for (weir_iter iter = weir_iterate(pool, part, parts); weir_next(&iter);)
            count++;
        CHECK(count <= 2 * in_use / parts + 1);
        total += count;
    }
    CHECK_EQ(total, in_use);
}

Test(which, the_parts_of_a_walk_are_even) {
    static const size_t counts[] = {24, 100, 333, 5000}, parts[] = {3, 4, 8};
    for (size_t i = 0; i < 2 * LENGTH(counts); i++) {
        size_t in_use = counts[i / 2];
        weir_pool *pool = CREATE(.object_size = 40, .initial = i % 2 ? 20 * in_use : 0);
        free(acquire_each(pool, in_use));
        for (size_t j = 0; j < LENGTH(parts); j++)
            check_parts_are_even(pool, in_use, parts[j]);
        CHECK_EQ(weir_release_all(pool), in_use);
        destroy(pool);
    }
}

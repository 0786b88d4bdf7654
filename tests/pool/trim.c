/* Giving objects and their pages back. */
#include "fixture.h"

Test(trim, it_destructs_all_but_the_free_objects_to_keep) {
    struct probe probe = {0};
    weir_pool *pool = CREATE(HOOKED_TO(&probe), .initial = 100);
    void **objects = acquire_each(pool, 10);
    CHECK_EQ(weir_trim(pool, SIZE_MAX), 0);
    CHECK_EQ(weir_trim(pool, 30), 60);
    CHECK_EQ(weir_trim(pool, 30), 0);
    CHECK_EQ(weir_trim(pool, 0), 30);
    CHECK_EQ(probe.destructs, 90);
    CHECK_EQ(stats_of(pool).built, 10);
    release_each(pool, objects, 10);
    destroy(pool);
    CHECK_EQ(probe.destructs, 100);
}

Test(trim, it_reaches_every_cache_and_the_pool_grows_again) {
    struct worker worker;
    worker_start(&worker);
    weir_config config;
    FOR_EACH_PATH(config) {
        config.initial = config.capacity = 1000;
        weir_pool *pool = create(config);
        worker_call(&worker, use_once, pool);
        weir_cache *cache = weir_cache_open(pool);
        CHECK_EQ(weir_cache_release(cache, weir_cache_acquire(cache)), 0);
        CHECK_EQ(weir_trim(pool, 0), 1000);
        CHECK_EQ(stats_of(pool).bytes_committed, 0);
        check_room(pool, 1000);
        destroy(pool);
    }
    worker_stop(&worker);
}

Test(trim, memory_returns_though_a_few_scattered_objects_stay) {
    enum { COUNT = UNDER_ASAN ? 5000 : 50000, SIZE = 4096 };

    size_t before = resident_bytes();
    weir_pool *pool = CREATE(.object_size = SIZE);
    void **objects = acquire_each(pool, COUNT), *kept[10];
    for (size_t i = 0; i < COUNT; i++)
        memset(objects[i], 0x5a, SIZE);
    for (size_t i = 0; i < 10; i++) {
        kept[i] = objects[i * (COUNT / 10) + 7];
        objects[i * (COUNT / 10) + 7] = NULL;
    }
    release_each(pool, objects, COUNT);
    size_t peak = resident_bytes() - before, committed = stats_of(pool).bytes_committed;

    weir_trim(pool, 0);
    CHECK(UNDER_ASAN || resident_bytes() < before + peak / 20);
    CHECK(stats_of(pool).bytes_committed < committed / 20);
    for (size_t i = 0; i < 10; i++) {
        CHECK(all_bytes_are(kept[i], SIZE, 0x5a));
        release(pool, kept[i]);
    }
    destroy(pool);
}

Test(trim, pages_of_discarded_objects_return_too) {
    weir_pool *pool = CREATE(.object_size = 4096, .initial = 100);
    void **objects = acquire_each(pool, 100);
    for (size_t i = 0; i < 100; i++)
        CHECK_EQ(weir_discard(pool, objects[i]), 0);
    free(objects);
    CHECK_EQ(weir_trim(pool, 0), 0);
    CHECK_EQ(stats_of(pool).bytes_committed, 0);
    destroy(pool);
}

Test(trim, growing_and_trimming_in_turn_uses_no_new_addresses) {
    weir_pool *pool = CREATE(.object_size = 4096);
    size_t mapped = 0;
    for (int round = 0; round < 30; round++) {
        release_each(pool, acquire_each(pool, 1000), 1000);
        CHECK(weir_trim(pool, 0) >= 1000);
        mapped = round ? mapped : mapped_bytes();
    }
    CHECK(UNDER_ASAN || mapped_bytes() < mapped + MIB);
    destroy(pool);
}

/* Whether the mapping that holds `address` has a flag, by the two letters that proc(5) gives. */
static bool mapping_has(const void *address, const char *flag) {
    FILE *maps = fopen("/proc/self/smaps", "r");
    CHECK(maps);
    char line[512], *end;
    for (bool inside = false; fgets(line, sizeof line, maps);) {
        uintptr_t start = strtoul(line, &end, 16);
        if (*end == '-')
            inside = start <= (uintptr_t)address && (uintptr_t)address < strtoul(end + 1, NULL, 16);
        else if (inside && strstr(line, "VmFlags:"))
            break;
    }
    fclose(maps);
    return strstr(line, flag);
}

Test(trim, the_lowest_slots_are_filled_first) {
    enum { COUNT = 5000, STEP = 7919 };

    weir_pool *pool = CREATE(.capacity = COUNT, .cache_size = WEIR_NO_CACHE,
                             .growth = WEIR_GROW_STEP, .grow_step = 1);
    void **objects = acquire_each(pool, COUNT);
    for (size_t every = 2; every <= 200; every *= 10) {
        /* In a scattered order, and so that some stay. */
        for (size_t i = 0; i < COUNT; i++)
            if (i * STEP % COUNT % every)
                release(pool, objects[i * STEP % COUNT]);
        CHECK_EQ(weir_trim(pool, 0), COUNT - COUNT / every);
        for (size_t i = 0; i < COUNT; i++)
            CHECK(i % every == 0 || acquire(pool) == objects[i]);
    }
    release_each(pool, objects, COUNT);
    destroy(pool);
}

Test(trim, huge_pages_are_used_only_if_asked_for) {
    if (access("/sys/kernel/mm/transparent_hugepage", F_OK))
        cr_skip_test("this kernel has no transparent huge pages");
    weir_pool *huge = CREATE(.flags = WEIR_HUGE_PAGES), *plain = CREATE(.flags = 0);
    CHECK(mapping_has(acquire(huge), " hg") && mapping_has(acquire(plain), " nh"));
    CHECK_EQ(weir_release_all(huge) + weir_release_all(plain), 2);
    destroy(huge);
    destroy(plain);
}

Test(trim, with_huge_pages_memory_comes_and_goes_two_mebibytes_at_a_time) {
    weir_pool *pool = CREATE(.object_size = 1000, .flags = WEIR_HUGE_PAGES);
    void *kept = acquire(pool);
    CHECK_EQ(stats_of(pool).bytes_committed, 2 * MIB);
    CHECK_EQ(weir_reserve(pool, 5000), 0);
    CHECK_EQ(stats_of(pool).bytes_committed % (2 * MIB), 0);
    weir_trim(pool, 0);
    CHECK_EQ(stats_of(pool).bytes_committed, 2 * MIB);
    release(pool, kept);
    destroy(pool);
}

static atomic_bool stop;

static void *fill_and_check(void *pool) {
    while (!stop) {
        void *objects[20];
        CHECK_EQ(weir_acquire_many(pool, objects, LENGTH(objects)), 0);
        for (size_t i = 0; i < LENGTH(objects); i++)
            memset(objects[i], 0x5a, 3000);
        for (size_t i = 0; i < LENGTH(objects); i++)
            CHECK(all_bytes_are(objects[i], 3000, 0x5a));
        CHECK_EQ(weir_release_many(pool, objects, LENGTH(objects)), 0);
    }
    return NULL;
}

Test(trim, other_threads_go_on_working_and_lose_no_bytes) {
    weir_pool *pool = CREATE(.object_size = 3000);
    pthread_t threads[] = {thread_start(fill_and_check, pool), thread_start(fill_and_check, pool)};
    for (int i = 0; i < 50; i++)
        AWAIT(weir_trim(pool, 0));
    stop = true;
    thread_join(threads[0]);
    thread_join(threads[1]);
    destroy(pool);
}

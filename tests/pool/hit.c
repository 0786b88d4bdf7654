/* What the speed of a hit rests on, where a program can see it: inline calls and padded strides. */
#include "fixture.h"

Test(hit, the_inline_calls_are_functions_too) {
    void *(*volatile acquire_by_address)(weir_pool *) = &weir_acquire;
    int (*volatile release_by_address)(weir_pool *, void *) = weir_release;
    weir_config config;
    FOR_EACH_PATH(config) {
        config.capacity = 100;
        weir_pool *pool = create(config);
        for (int i = 0; i < 100; i++) {
            void *object = acquire_by_address(pool);
            CHECK_EQ(weir_release(pool, object), 0);
            CHECK(weir_acquire(pool) == object);
            CHECK_EQ(release_by_address(pool, object), 0);
            CHECK((weir_acquire)(pool) == object);
            CHECK_EQ((weir_release)(pool, object), 0);
        }
        check_room(pool, 100);
        destroy(pool);
    }
}

static bool memory_is_short;

static void *allocate_unless_short(size_t size, size_t alignment, void *context) {
    (void)context;
    return memory_is_short
               ? NULL
               : aligned_alloc(alignment, (size + alignment - 1) / alignment * alignment);
}

static void deallocate(void *block, size_t size, size_t alignment, void *context) {
    (void)size, (void)alignment, (void)context;
    free(block);
}

static void *exhaust_twice(void *pool) {
    for (int round = 0; round < 2; round++) {
        for (int i = 0; i < 10000; i++)
            use_once(pool);
        check_room(pool, 100);
    }
    return NULL;
}

/* Each pop moves the place's `top` in vain. It is all zeros at first, and later has had a cache. */
Test(hit, a_place_that_gets_no_cache_stays_shut) {
    static const unsigned flags[] = {0, WEIR_COMPACT, WEIR_UNCHECKED, WEIR_NO_MEMBARRIER};
    static const weir_allocator allocator = {allocate_unless_short, deallocate, NULL};
    for (size_t i = 0; i < LENGTH(flags); i++) {
        weir_pool *pool =
            CREATE(.initial = 100, .capacity = 100, .flags = flags[i], .allocator = &allocator);
        for (int had_a_cache = 0; had_a_cache < 2; had_a_cache++) {
            memory_is_short = true;
            on_new_thread(exhaust_twice, pool);
            memory_is_short = false;
            on_new_thread(exhaust_twice, pool);
            on_new_thread(use_once, pool);
            weir_trim(pool, 99); /* its drain closes the cache of a thread that has gone */
            CHECK_EQ(weir_reserve(pool, 100), 0);
        }
        destroy(pool);
    }
}

static size_t stride_of(weir_config config) {
    config.capacity = config.initial = 16;
    weir_pool *pool = create(config);
    void **objects = acquire_each(pool, 16);
    size_t stride = least_gap(objects, 16);
    release_each(pool, objects, 16);
    destroy(pool);
    return stride;
}

/* With such a stride, the objects' first lines would share an eighth of the cache's sets. */
Test(hit, a_stride_that_is_a_multiple_of_512_gains_a_line) {
    SKIP_UNDER_ASAN();
    for (size_t size = 512; size <= 8192; size += 512) {
        CHECK_EQ(stride_of((weir_config){.object_size = size - 8}), size + 64);
        CHECK_EQ(stride_of((weir_config){.object_size = size, .flags = WEIR_COMPACT}), size + 64);
    }
    CHECK_EQ(stride_of((weir_config){.object_size = 440}), 448);
}

Test(hit, but_not_where_that_would_cost_pages_or_the_callers_memory) {
    SKIP_UNDER_ASAN();
    size_t page = (size_t)getpagesize();
    CHECK_EQ(stride_of((weir_config){.object_size = page, .flags = WEIR_UNCHECKED}), page);
    CHECK_EQ(stride_of((weir_config){.object_size = page, .alignment = page}), page);
    CHECK_EQ(stride_of((weir_config){.object_size = 1016, .alignment = 128}), 1024);
    static _Alignas(64) char memory[16 * 1024 + 64];
    CHECK_EQ(stride_of((weir_config){
                 .object_size = 1016, .memory = memory, .memory_size = sizeof memory}),
             1024);
}

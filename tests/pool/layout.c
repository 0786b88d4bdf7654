/* Where objects lie, and what they cost in memory. */
#include "fixture.h"

/* Fills every object to its last byte, so that an overlap with a neighbour or with the pool's own
 * bookkeeping shows. */
static void check_objects(weir_config config, size_t count) {
    weir_pool *pool = create(config);
    CHECK_EQ(weir_object_size(pool), config.object_size);
    CHECK(weir_alignment(pool) >= config.alignment);
    void **objects = acquire_each(pool, count);
    for (size_t i = 0; i < count; i++) {
        CHECK_EQ((uintptr_t)objects[i] % weir_alignment(pool), 0);
        memset(objects[i], (int)(i * 2), config.object_size);
    }
    for (size_t i = 0; i < count; i++)
        CHECK(all_bytes_are(objects[i], config.object_size, (unsigned char)(i * 2)));
    release_each(pool, objects, count);
    destroy(pool);
}

Test(layout, any_size_goes_with_any_alignment) {
    static const size_t sizes[] = {1, 3, 4, 12, 13, 60, 64, 65, 252, 256, 4096, 5000};
    for (size_t i = 0; i < LENGTH(sizes); i++)
        for (size_t alignment = 0; alignment <= 16 * KIB; alignment += alignment + !alignment)
            for (unsigned flags = 0; flags <= WEIR_UNCHECKED; flags++)
                check_objects(
                    (weir_config){.object_size = sizes[i], .alignment = alignment, .flags = flags},
                    40);
}

Test(layout, an_alignment_may_be_far_above_a_page) {
    check_objects((weir_config){.object_size = 100, .alignment = 4 * MIB}, 5);
}

Test(layout, the_default_alignment_is_mallocs_or_a_cache_line) {
    weir_pool *small = CREATE(.object_size = 63), *large = CREATE(.object_size = 64);
    CHECK_EQ(weir_alignment(small), _Alignof(max_align_t));
    CHECK_EQ(weir_alignment(large), 64);
    destroy(small);
    destroy(large);
}

static size_t stride_of(weir_config config) {
    config.capacity = 8;
    weir_pool *pool = create(config);
    void **objects = acquire_each(pool, 8);
    size_t stride = least_gap(objects, 8);
    release_each(pool, objects, 8);
    destroy(pool);
    return stride;
}

#define STRIDE(...) stride_of((weir_config){__VA_ARGS__})

Test(layout, the_stride_is_the_size_and_a_mark_rounded_up) {
    SKIP_UNDER_ASAN();
    CHECK_EQ(STRIDE(.object_size = 8), 16);
    CHECK_EQ(STRIDE(.object_size = 12), 32);
    CHECK_EQ(STRIDE(.object_size = 12, .alignment = 4), 24);
    CHECK_EQ(STRIDE(.object_size = 16), 32);
    CHECK_EQ(STRIDE(.object_size = 64), 128);
    CHECK_EQ(STRIDE(.object_size = 64, .alignment = 16), 80);
    CHECK_EQ(STRIDE(.object_size = 64, .flags = WEIR_UNCHECKED), 64);
}

Test(layout, page_aligned_buffers_do_not_double) {
    SKIP_UNDER_ASAN();
    CHECK_EQ(STRIDE(.object_size = 256, .alignment = 256), 256);
    CHECK_EQ(STRIDE(.object_size = 4096, .alignment = 4096), 4096);
}

Test(layout, objects_never_move_as_the_pool_grows) {
    check_objects((weir_config){.object_size = 200}, 100000);
}

Test(layout, a_pool_may_span_more_than_four_gibibytes) {
    SKIP_UNDER_ASAN();
    if (sizeof(size_t) < 8)
        cr_skip_test("needs 64-bit addresses");
    weir_pool *pool = CREATE(.object_size = MIB, .capacity = 4097);
    check_room(pool, 4097);
    destroy(pool);
}

/* Its link, its share of a batch and a few bits; and its mark, if that lies in a table. */
Test(layout, an_object_costs_its_stride_and_a_few_bytes) {
    SKIP_UNDER_ASAN();

    enum { COUNT = 1 << 17 };

    static void *objects[COUNT];
    static const weir_config configs[] = {
        {.object_size = 12, .initial = COUNT},
        {.object_size = 64, .capacity = COUNT},
        {.object_size = 256, .alignment = 256},
    };
    memset(objects, 1, sizeof objects);
    for (size_t i = 0; i < LENGTH(configs); i++) {
        size_t stride = stride_of((weir_config){.object_size = configs[i].object_size,
                                                .alignment = configs[i].alignment});
        size_t before = resident_bytes();
        weir_pool *pool = create(configs[i]);
        for (size_t j = 0; j < COUNT; j++)
            memset(objects[j] = acquire(pool), 1, configs[i].object_size);
        for (size_t j = 0; j < COUNT; j++)
            release(pool, objects[j]);
        size_t cost = resident_bytes() - before, built = stats_of(pool).built;
        size_t beyond = configs[i].alignment ? 21 : 14;
        cr_assert(cost <= built * (stride + beyond), "%zu bytes for %zu of %zu", cost, built,
                  stride);
        destroy(pool);
    }
}

Test(layout, an_empty_pool_costs_under_sixteen_kibibytes_whatever_its_capacity) {
    SKIP_UNDER_ASAN();

    enum { POOLS = 100 };

    weir_pool *pools[3][POOLS];
    static const size_t capacities[] = {0, 1000, 1000000};
    for (size_t i = 0; i < LENGTH(pools); i++) {
        size_t before = resident_bytes();
        for (size_t j = 0; j < POOLS; j++)
            pools[i][j] = CREATE(.capacity = capacities[i]);
        CHECK(resident_bytes() - before < POOLS * 16 * KIB);
    }
    for (size_t i = 0; i < LENGTH(pools); i++)
        for (size_t j = 0; j < POOLS; j++)
            destroy(pools[i][j]);
}

Test(layout, destroying_a_pool_gives_its_address_space_back) {
    SKIP_UNDER_ASAN();
    check_objects((weir_config){.object_size = 4096}, 1000);
    size_t before = mapped_bytes();
    for (int i = 0; i < 10; i++)
        check_objects((weir_config){.object_size = 4096, .alignment = 8192}, 1000);
    CHECK(mapped_bytes() <= before);
}

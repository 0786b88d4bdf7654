/* A buffer pool's config, classes, budget and memory. */
#include "buffers.h"
#include <criterion/criterion.h>
#include <criterion/redirect.h>

Test(bufpool, a_bad_config_is_refused_with_the_name_of_its_field) {
    static const size_t many[WEIR_MAX_CLASSES + 1] = {1};

    const struct {
        weir_bufpool_config config;
        const char *field;
    } cases[] = {
        {{CLASSES(0)}, "sizes"},
        {{CLASSES(SIZE_MAX - 7)}, "sizes"},
        {{CLASSES(512, 512)}, "sizes"},
        {{.sizes = many}, "size_count"},
        {{.size_count = 1}, "size_count"},
        {{.sizes = many, .size_count = LENGTH(many)}, "size_count"},
        {{.alignment = 48}, "alignment"},
        {{.alignment = SIZE_MAX / 2 + 1}, "alignment"},
        {{.headroom = SIZE_MAX}, "headroom"},
        {{.budget = 255}, "budget"},
        {{CLASSES(256, 4096), .headroom = 1, .budget = 4096}, "budget"},
        {{.budget = 4096, .resume_bytes = 4097}, "resume_bytes"},
        {{.flags = 0x100}, "flags"},
        {{.flags = WEIR_UNCHECKED}, "flags"},
    };

    for (size_t i = 0; i < LENGTH(cases); i++) {
        const char *error = weir_bufpool_config_error(&cases[i].config);
        cr_assert(error && strstr(error, cases[i].field), "case %zu", i);
        CHECK_FAILS(weir_bufpool_create(&cases[i].config), EINVAL);
    }
    CHECK_FAILS(weir_bufpool_create(NULL), EINVAL);
    CHECK(!weir_bufpool_config_error(&(weir_bufpool_config){0}));
    CHECK_EQ(weir_bufpool_destroy(NULL), 0);
}

Test(bufpool, every_size_gets_the_smallest_class_that_holds_it) {
    static const size_t sizes[] = {1, 2, 100, 120, 128, 129, 256, 257, 1500, 9000, 65535, 66000};
    weir_bufpool *pool = BUFPOOL(.sizes = sizes, .size_count = LENGTH(sizes), .headroom = 10);
    for (size_t size = 0, class = 0; size <= 66000; size++) {
        class += size > sizes[class];
        weir_buf buf = take(pool, size);
        CHECK_EQ(size + weir_buf_tailroom(&buf), sizes[class]);
        CHECK_EQ(bytes_of(pool).bytes_in_use, sizes[class] + 10);
        weir_buf_release(&buf);
    }
    weir_buf buf = {.len = 1};
    CHECK_EQ(weir_buf_acquire(pool, 66001, &buf), EMSGSIZE);
    CHECK_EQ(weir_buf_acquire_timed(pool, SIZE_MAX, WEIR_FOREVER, &buf), EMSGSIZE);
    CHECK(!buf.data && !buf.len);
    destroy_bufpool(pool);
}

Test(bufpool, default_classes_stop_at_the_budget) {
    weir_bufpool *pool = BUFPOOL(.budget = 5000);
    weir_buf buf;
    CHECK_EQ(weir_buf_acquire(pool, 4097, &buf), EMSGSIZE);
    CHECK_EQ(room_for(pool, 4096), 1);
    CHECK_EQ(room_for(pool, 1), 5000 / 256);
    destroy_bufpool(pool);
}

Test(bufpool, the_whole_budget_serves_each_class_in_turn) {
    static const unsigned flags[] = {0, WEIR_WIPE, WEIR_NO_MEMBARRIER, WEIR_HUGE_PAGES};
    for (size_t i = 0; i < LENGTH(flags); i++) {
        weir_bufpool *pool = BUFPOOL(.budget = 256 * KIB, .flags = flags[i]);
        for (size_t turn = 0; turn < 18; turn++) {
            size_t size = (size_t)256 << turn * 4 % 9;
            CHECK_EQ(room_for(pool, size), 256 * KIB / size);
            CHECK_EQ(bytes_of(pool).bytes_built, 256 * KIB);
            CHECK_EQ(bytes_of(pool).exhausted, turn + 1);
        }
        destroy_bufpool(pool);
    }
}

static void *cache_some_blocks(void *pool) {
    weir_buf bufs[] = {take(pool, 256), take(pool, 256), take(pool, 4096)};
    for (size_t i = 0; i < LENGTH(bufs); i++)
        weir_buf_release(&bufs[i]);
    return NULL;
}

Test(bufpool, blocks_in_a_sleeping_threads_caches_are_still_available) {
    for (size_t size = 256; size <= 16 * KIB; size *= 4) {
        weir_bufpool *pool = BUFPOOL(.budget = 64 * KIB);
        struct worker worker;
        worker_start(&worker);
        worker_call(&worker, cache_some_blocks, pool);
        CHECK_EQ(room_for(pool, size), 64 * KIB / size);
        worker_stop(&worker);
        destroy_bufpool(pool);
    }
}

Test(bufpool, the_budget_stays_exact_after_a_long_calm) {
    weir_bufpool *pool = BUFPOOL(.budget = 64 * KIB);
    for (size_t size = 256; size <= 64 * KIB; size *= 16) {
        CHECK_EQ(room_for(pool, size), 64 * KIB / size);
        for (int i = 0; i < 7000; i++)
            cache_some_blocks(pool);
    }
    CHECK_EQ(room_for(pool, 1024), 64);
    destroy_bufpool(pool);
}

Test(bufpool, memory_follows_the_budget_from_class_to_class) {
    weir_bufpool *pool = BUFPOOL(.budget = 8 * MIB);
    for (size_t size = 4 * KIB; size <= 64 * KIB; size *= 2) {
        CHECK_EQ(room_for(pool, size), 8 * MIB / size);
        CHECK(bytes_of(pool).bytes_committed < 10 * MIB);
    }
    destroy_bufpool(pool);
}

Test(bufpool, small_blocks_that_gave_way_leave_no_bookkeeping_behind) {
    weir_bufpool *pool = BUFPOOL(CLASSES(256, 64 * KIB), .budget = 8 * MIB);
    CHECK_EQ(room_for(pool, 256), 8 * MIB / 256);
    CHECK_EQ(room_for(pool, 64 * KIB), 8 * MIB / (64 * KIB));
    CHECK(bytes_of(pool).bytes_committed < 9 * MIB);
    destroy_bufpool(pool);
}

Test(bufpool, trim_keeps_what_it_is_told_to_and_what_is_in_use) {
    for (size_t budget = 0; budget <= 4 * MIB; budget += 4 * MIB) {
        weir_bufpool *pool = BUFPOOL(CLASSES(4096, 65536), .budget = budget);
        weir_chain chain = chain_on(pool);
        weir_buf kept = take(pool, 4096);
        memset(kept.data, 7, kept.len);
        for (size_t i = 0; i < 15 + 63; i++) {
            weir_buf buf = take(pool, i < 15 ? 4096 : 65536);
            CHECK_EQ(weir_chain_append(&chain, &buf), 0);
        }
        CHECK(!budget || !room_for(pool, 1));
        weir_chain_clear(&chain);

        CHECK_EQ(weir_bufpool_trim(pool, SIZE_MAX), 0);
        CHECK_EQ(weir_bufpool_trim(pool, 15 * 4096 + 3 * 65536 - 1), 61 * 65536);
        CHECK_EQ(weir_bufpool_trim(pool, 4096), 14 * 4096 + 2 * 65536);
        CHECK_EQ(weir_bufpool_trim(pool, 0), 4096);
        CHECK_EQ(bytes_of(pool).bytes_built, 4096);
        CHECK(all_bytes_are(kept.data, kept.len, 7));
        weir_buf_release(&kept);
        destroy_bufpool(pool);
    }
}

Test(bufpool, aligned_blocks_take_no_extra_memory_and_trim_returns_it) {
    weir_bufpool *pool = BUFPOOL(CLASSES(4096), .alignment = 4096, .budget = 16 * MIB);
    size_t before = resident_bytes();
    weir_chain chain = take_all(pool, 4096);
    CHECK_EQ(chain.len, 16 * MIB);
    /* ASan adds red zones, and memory of its own. */
    CHECK(UNDER_ASAN || resident_bytes() - before < 17 * MIB);
    CHECK(UNDER_ASAN || bytes_of(pool).bytes_committed < 17 * MIB);
    weir_chain_clear(&chain);
    CHECK_EQ(weir_bufpool_trim(pool, 0), 16 * MIB);
    CHECK(UNDER_ASAN || resident_bytes() < before + MIB);
    CHECK(bytes_of(pool).bytes_committed < MIB);
    destroy_bufpool(pool);
}

Test(bufpool, data_is_aligned_whatever_the_headroom) {
    for (size_t alignment = 1; alignment <= 128 * KIB; alignment *= 2) {
        weir_bufpool *pool = BUFPOOL(.alignment = alignment, .headroom = 14);
        weir_buf bufs[] = {take(pool, 1), take(pool, 1), take(pool, 5000)};
        for (size_t i = 0; i < LENGTH(bufs); i++) {
            CHECK_EQ((uintptr_t)bufs[i].data % (alignment < 64 ? 64 : alignment), 0);
            CHECK_EQ((bufs[i].len + weir_buf_tailroom(&bufs[i])) % alignment, 0);
            CHECK(weir_buf_headroom(&bufs[i]) >= 14);
            weir_buf_release(&bufs[i]);
        }
        destroy_bufpool(pool);
    }
}

Test(bufpool, wipe_zeroes_the_whole_block_after_its_last_reference) {
    weir_bufpool *pool =
        BUFPOOL(CLASSES(100, 200), .headroom = 9, .budget = 209, .flags = WEIR_WIPE);
    for (size_t turn = 0; turn < 8; turn++) {
        weir_buf buf = take(pool, turn / 2 % 2 ? 200 : 100);
        CHECK_EQ(weir_buf_grow_front(&buf, 9), 0);
        CHECK(all_bytes_are(buf.data, buf.len, 0));
        memset(buf.data, 0xff, buf.len);
        weir_buf slice = slice_of(&buf, 20, 1);
        weir_buf_release(&buf);
        CHECK_EQ(slice.data[0], 0xff);
        weir_buf_release(&slice);
    }
    destroy_bufpool(pool);
}

Test(bufpool, destroy_counts_and_names_blocks_in_use, .init = cr_redirect_stderr) {
    weir_bufpool *pool = BUFPOOL(.name = "leaky", .budget = 8192);
    weir_buf bufs[] = {take(pool, 1), take(pool, 1), take(pool, 4096)};
    slice_of(&bufs[0], 0, 1);
    room_for(pool, 512);
    CHECK_EQ(weir_bufpool_destroy(pool), 3);
    char report[512] = "";
    fclose(stderr);
    CHECK(fread(report, 1, sizeof report - 1, cr_get_redirected_stderr()));
    CHECK(!strcmp(report, "weir: leaky: destroyed with 3 blocks still in use\n"));
}

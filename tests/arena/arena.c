/* What an arena promises, from a heap and through an account alike. */
#include "sources.h"

#include <criterion/criterion.h>

static struct source source;
static weir_arena arena;

static bool begin(enum source_kind kind, size_t limit, unsigned flags) {
    if (kind == SOURCE_KINDS)
        return false;
    source_open(&source, kind, limit, flags);
    init_from(&arena, &source);
    return true;
}

static void end(void) {
    weir_arena_clear(&arena);
    source_close(&source);
}

#define ON_BOTH(limit, flags)                                                                      \
    for (enum source_kind kind = FROM_HEAP; begin(kind, limit, flags); end(), kind++)

Test(arena, it_holds_nothing_while_it_is_empty) {
    ON_BOTH(MIB, 0) {
        weir_arena_position empty = weir_arena_mark(&arena);
        CHECK_FAILS(weir_arena_alloc(&arena, MIB), ENOBUFS);
        CHECK_EQ(source_in_use(&source), 0);
        fill(&arena, 1, 1);
        CHECK(source_in_use(&source) > 0);
        CHECK_EQ(weir_arena_rewind(&arena, empty), 0);
        CHECK_EQ(source_in_use(&source), 0);
        CHECK(fill(&arena, 0, 1) != fill(&arena, 0, 1));
    }
}

Test(arena, small_allocations_can_use_nearly_all_of_any_limit) {
    static const size_t limits[] = {256, 1024, 5000, 100000, MIB + 12345};
    for (size_t i = 0; i < LENGTH(limits); i++) {
        ON_BOTH(limits[i], 0) {
            size_t got = 0;
            for (errno = 0; weir_arena_alloc(&arena, 64); got += 64 + (UNDER_ASAN ? 16 : 0))
                CHECK_EQ(errno, 0); /* though a larger block may have been refused */
            CHECK_EQ(errno, ENOBUFS);
            CHECK(source_in_use(&source) <= limits[i] && source_in_use(&source) + 256 > limits[i]);
            CHECKF(got >= limits[i] / 4 && got + 2048 >= limits[i] * 9 / 10, "%zu of %zu", got,
                   limits[i]);
        }
    }
}

Test(arena, a_request_above_the_largest_class_counts_and_wastes_no_block) {
    ON_BOTH(4 * MIB, 0) {
        char *small = fill(&arena, 16, 1);
        size_t before = source_in_use(&source);
        fill(&arena, 3 * MIB, 2);
        size_t cost = source_in_use(&source) - before;
        CHECK(cost > 3 * MIB && cost <= 3 * MIB + 64 * KIB);
        CHECK(fill(&arena, 16, 3) - small <= 32);
        CHECK_FAILS(weir_arena_alloc(&arena, MIB), ENOBUFS);
        CHECK(!source.account || weir_account_refused_by(source.account) == source.account);
    }
}

Test(arena, sizes_and_alignments_that_cannot_be_are_refused) {
    ON_BOTH(MIB, 0) {
        for (int round = 0; round < 2; round++, fill(&arena, 1, 1)) {
            for (size_t less = 0; less < 200; less++) {
                CHECK_FAILS(weir_arena_alloc(&arena, SIZE_MAX - less), EOVERFLOW);
                CHECK_FAILS(weir_arena_alloc_aligned(&arena, 64, SIZE_MAX - less), EOVERFLOW);
            }
            CHECK_FAILS(weir_arena_alloc_aligned(&arena, 1 << 30, SIZE_MAX / 8), ENOBUFS);
            CHECK_FAILS(weir_arena_alloc_aligned(&arena, 0, 1), EINVAL);
            CHECK_FAILS(weir_arena_alloc_aligned(&arena, 48, 1), EINVAL);
            CHECK_FAILS(weir_arena_alloc_aligned(&arena, (size_t)1 << 31, 1), EINVAL);
        }
    }
    weir_arena zeroed = {0};
    CHECK_FAILS(weir_arena_alloc(&zeroed, 1), EINVAL);
    weir_arena_clear(&zeroed);
}

Test(arena, marking_and_rewinding_in_a_loop_takes_no_more_each_time) {
    ON_BOTH(0, 0) {
        fill(&arena, 10, 1);
        char *first = NULL;
        size_t peak = 0;
        for (int i = 0; i < 1000; i++) {
            weir_arena_position at = weir_arena_mark(&arena);
            char *bytes = fill(&arena, 10, 2);
            fill(&arena, 5000, 3);
            first = first ? first : bytes;
            peak = peak ? peak : source_in_use(&source);
            CHECK(bytes == first && source_in_use(&source) == peak);
            CHECK_EQ(weir_arena_rewind(&arena, at), 0);
        }
    }
}

static void expect_refusal(weir_arena_position at, weir_misuse_kind kind, const char *words) {
    size_t misuses = source.misuses, in_use = source_in_use(&source);
    CHECK_EQ(weir_arena_rewind(&arena, at), EINVAL);
    CHECK(source.misuses == misuses + 1 && source.kind == kind && source_in_use(&source) == in_use);
    CHECKF(strstr(source.message, words), "%s", source.message);
}

Test(arena, a_stale_mark_is_reported_even_when_the_arena_has_grown_past_it_again) {
    ON_BOTH(0, 0) {
        fill(&arena, 10, 1);
        weir_arena_position outer = weir_arena_mark(&arena);
        fill(&arena, 10, 2);
        weir_arena_position inner = weir_arena_mark(&arena);
        CHECK_EQ(weir_arena_rewind(&arena, outer), 0);
        expect_refusal(inner, WEIR_MISUSE_NOT_IN_USE, "stale mark");
        fill(&arena, 10, 3);
        weir_arena_mark(&arena); /* in the very same place */
        expect_refusal(inner, WEIR_MISUSE_NOT_IN_USE, "stale mark");
        weir_arena_clear(&arena);
        fill(&arena, 100, 4);
        expect_refusal(outer, WEIR_MISUSE_NOT_IN_USE, "stale mark");
    }
}

Test(arena, a_position_that_is_not_its_own_is_reported) {
    ON_BOTH(0, 0) {
        weir_arena other;
        init_from(&other, &source);
        fill(&arena, 10, 1);
        expect_refusal(weir_arena_mark(&other), WEIR_MISUSE_FOREIGN, "not one of its marks");
        expect_refusal((weir_arena_position){0}, WEIR_MISUSE_FOREIGN, "not one of its marks");
        fill(&other, 10, 2);
        weir_arena_mark(&arena);
        expect_refusal(weir_arena_mark(&other), WEIR_MISUSE_NOT_IN_USE, "another arena's");
        weir_arena_clear(&other);
    }
}

Test(arena, its_memory_outlives_its_account_and_still_counts) {
    begin(THROUGH_ACCOUNT, 0, 0);
    char *small = fill(&arena, 100, 1), *large = fill(&arena, MIB, 2);
    size_t in_use = source_in_use(&source);
    weir_account_close(source.account);
    source.account = NULL;
    CHECK(source_in_use(&source) == in_use && !source.misuses);
    CHECK(all_bytes_are(small, 100, 1) && all_bytes_are(large, MIB, 2));
    CHECK_FAILS(weir_arena_alloc(&arena, 5000), EINVAL);
    CHECK_EQ(source.misuses, 1);
    end();
}

Test(arena, it_works_with_any_classes_and_within_a_guarantee) {
    static const size_t classes[][2] = {{8, 24}, {100, 1001}, {512, 16384}};
    for (size_t i = 0; i < LENGTH(classes); i++) {
        weir_bufpool *pool = weir_bufpool_create(&(weir_bufpool_config){
            .sizes = classes[i], .size_count = 2, .headroom = 3, .budget = 64 * KIB});
        weir_account *own = weir_account_open(pool, &(weir_account_config){.guaranteed = 1024});
        weir_account *greedy = weir_account_open(pool, &(weir_account_config){0});
        CHECK_EQ(weir_account_charge(greedy, 63 * KIB), 0);
        weir_arena_init_account(&arena, own);
        for (int j = 0; j < 5; j++)
            fill(&arena, 30, j);
        weir_arena_clear(&arena);
        CHECK_EQ(weir_bufpool_destroy(pool), 0);
    }
}

Test(arena, it_starts_within_a_guarantee) {
    begin(THROUGH_ACCOUNT, 0, 0);
    weir_account *small = weir_account_open(source.pool, &(weir_account_config){.guaranteed = 512});
    weir_arena_init_account(&arena, small);
    fill(&arena, 100, 1);
    CHECK_EQ(source_in_use(&source), 512);
    weir_account_close(small);
    end();
}

Test(arena, a_shutdown_refuses_new_blocks) {
    ON_BOTH(0, 0) {
        source.heap ? weir_heap_shutdown(source.heap) : weir_bufpool_shutdown(source.pool);
        CHECK_FAILS(weir_arena_alloc(&arena, 1), ECANCELED);
        CHECK_FAILS(weir_arena_alloc(&arena, MIB), ECANCELED);
    }
}

/* The heap: what the model does not look at, and the model itself. */
#include "heap_model.h"
#include "heaps.h"
#include "input.h"
#include <criterion/criterion.h>
#include <criterion/redirect.h>
#include <weir/monitor.h>

TestSuite(heap, .timeout = 120);

static weir_heap *heap;

Test(heap, random_calls_agree_with_a_list_of_what_was_given) {
    for (uint64_t seed = 1; seed <= 150; seed++) {
        uint8_t bytes[3000];
        input_from_seed(bytes, sizeof bytes, seed);
        heap_model_run(bytes, sizeof bytes);
    }
}

Test(heap, classes_step_by_16_bytes_and_then_by_a_quarter_or_less) {
    heap = HEAP(.budget = 0);
    for (size_t size = 1, last = 0; size <= 140 * KIB; size = last + 1) {
        void *lowest = allocate(heap, size);
        size_t cost = weir_usable_size(heap, lowest);
        CHECK(last < 128 ? cost == last + 16 : cost > last && cost <= last + last / 4);
        CHECK(weir_good_size(heap, size) == cost && weir_good_size(heap, cost) == cost);
        void *highest = allocate(heap, last = cost);
        CHECK_EQ(heap_stats(heap).bytes_in_use, 2 * cost);
        CHECK(!weir_free_sized(heap, lowest, size) && !weir_free_sized(heap, highest, cost));
    }
    CHECK(weir_good_size(heap, 0) == 16 && weir_good_size(heap, SIZE_MAX) == SIZE_MAX);
    destroy_heap(heap);
}

Test(heap, a_shrink_that_finds_no_room_is_no_refusal) {
    for (size_t size = 64 * KIB; size <= 256 * KIB; size *= 4) {
        heap = HEAP(.budget = size);
        void *block = allocate(heap, size);
        CHECK(weir_realloc(heap, block, 100) == block && !heap_stats(heap).exhausted);
        CHECK(!weir_realloc(heap, block, size + 1) && heap_stats(heap).exhausted == 1);
        CHECK_EQ(weir_heap_destroy(heap), 1);
    }
}

/* A refill, a spill and a drain each leave the hit with a wrong guess at the top of the cache. */
Test(heap, a_block_that_has_left_the_cache_is_not_handed_out_from_it) {
    enum { BLOCKS = 3000 };

    static size_t *blocks[BLOCKS];
    heap = HEAP(.budget = 0);
    for (int round = 0; round < 3; round++) {
        for (size_t i = 0; i < BLOCKS; i++)
            (blocks[i] = allocate(heap, 64))[1] = i;
        for (size_t i = 0; i < BLOCKS; i++)
            CHECK(blocks[i][1] == i && !weir_free(heap, blocks[i]));
        weir_heap_trim(heap, round ? 0 : 64 * KIB);
    }
    destroy_heap(heap);
}

/* Threads with no row of their own share one, and a row's page counts only once a cache uses it. */
Test(heap, measuring_a_block_writes_to_no_cell_that_has_no_cache) {
    heap = HEAP(.budget = 0);
    const struct weir_heap_ *start = (const void *)heap;
    void *large = allocate(heap, MIB);
    for (int has_row = 0; has_row < 2; has_row++) {
        CHECK_EQ(weir_usable_size(heap, large), MIB);
        for (size_t id = 0; id < WEIR_ROWS_; id++) {
            for (size_t zone = 0; start->rows[id] && zone < WEIR_ZONES_; zone++) {
                const struct weir_cell_ *cell =
                    weir_cell_in_(start->rows[id], zone * WEIR_CELL_BYTES_);
                CHECK(cell->front.floor || !cell->checking);
            }
        }
        for (int i = 0; i < 1000; i++)
            CHECK_EQ(weir_free(heap, allocate(heap, 64)), 0);
    }
    CHECK_EQ(weir_free(heap, large), 0);
    destroy_heap(heap);
}

Test(heap, a_bad_config_says_what_is_wrong) {
    CHECK(!weir_heap_config_error(&(weir_heap_config){0}) && weir_heap_config_error(NULL));
    CHECK(strstr(weir_heap_config_error(&(weir_heap_config){.flags = WEIR_UNCHECKED}), "flags"));
    weir_heap_config config = {.budget = 100, .resume_bytes = 101};
    CHECK(strstr(weir_heap_config_error(&config), "resume_bytes"));
    CHECK_FAILS(weir_heap_create(&config), EINVAL);
    CHECK_EQ(weir_heap_destroy(NULL), 0);
}

Test(heap, bad_sizes_and_foreign_pointers_change_nothing, .init = cr_redirect_stderr) {
    heap = HEAP(.name = "jobs", .resume_bytes = 2);
    weir_heap *other = HEAP(.budget = 0);
    char *own = allocate(heap, 64), on_stack[16];
    CHECK_EQ(weir_free(heap, allocate(heap, 64)), 0);
    void *foreign[] = {on_stack, allocate(other, 64), allocate(other, MIB), malloc(1), own + MIB};
    for (size_t i = 0; i < LENGTH(foreign); i++)
        CHECK(weir_free(heap, foreign[i]) == EINVAL &&
              weir_free_sized(heap, foreign[i], 64) == EINVAL);
    CHECK_FAILS(weir_alloc(heap, SIZE_MAX), EOVERFLOW);
    CHECK_FAILS(weir_alloc_zeroed(heap, SIZE_MAX / 2 + 2, 2), EOVERFLOW);
    CHECK_FAILS(weir_alloc_aligned(heap, 48, 1), EINVAL);
    CHECK_FAILS(weir_alloc_aligned(heap, 0, 1), EINVAL);
    if (sizeof(size_t) == 8)
        CHECK_FAILS(weir_alloc(heap, SIZE_MAX / 4), ENOMEM);
    CHECK(!weir_free(heap, NULL) && weir_heap_set_budget(heap, 1) == EINVAL);
    CHECK(heap_stats(heap).bytes_in_use == 64 && heap_stats(heap).misuses == 2 * LENGTH(foreign));
    CHECK(weir_heap_destroy(heap) == 1 && weir_heap_destroy(other) == 2);
    free(foreign[3]);

    char report[512] = "", expected[128];
    fclose(stderr);
    CHECK(fread(report, 1, sizeof report - 1, cr_get_redirected_stderr()));
    snprintf(expected, sizeof expected, "weir: jobs: %p is not one of its allocations\n",
             (void *)on_stack);
    CHECK(!strcmp(report, expected));
}

static void *use_some_sizes(void *unused) {
    for (size_t size = 16; size <= 4096; size *= 2)
        CHECK_EQ(weir_free(heap, allocate(heap, size)), 0);
    return unused;
}

Test(heap, blocks_in_a_sleeping_threads_caches_still_make_room) {
    heap = HEAP(.budget = 256 * KIB);
    struct worker other;
    worker_start(&other);
    static const size_t sizes[] = {48, 4096, 256 * KIB};
    for (size_t i = 0; i < LENGTH(sizes); i++) {
        worker_call(&other, use_some_sizes, NULL);
        CHECK_EQ(heap_room_for(heap, sizes[i]), 256 * KIB / sizes[i]);
    }
    worker_stop(&other);
    destroy_heap(heap);
}

struct blocked {
    pthread_t thread;
    size_t size;
    void *block;
    int error;
};

static void *wait_for_memory(void *argument) {
    struct blocked *self = argument;
    self->error = weir_alloc_timed(heap, self->size, WEIR_FOREVER, &self->block);
    return NULL;
}

static void block(struct blocked *blocked, size_t size) {
    uint64_t ahead = heap_stats(heap).waiters;
    *blocked = (struct blocked){.size = size};
    blocked->thread = thread_start(wait_for_memory, blocked);
    AWAIT(heap_stats(heap).waiters > ahead);
}

static void join(struct blocked *blocked, int error) {
    thread_join(blocked->thread);
    CHECK(blocked->error == error && !blocked->block == !!error);
    CHECK_EQ(weir_free_sized(heap, blocked->block, blocked->size), 0);
}

Test(heap, small_allocations_do_not_starve_a_thread_that_waits_for_a_large_one) {
    heap = HEAP(.budget = 256 * KIB);
    void *held = allocate(heap, 16), *next;
    struct blocked large;
    block(&large, 256 * KIB);
    int overtakes = 0;
    for (; (next = weir_alloc(heap, 16)); held = next, overtakes++)
        weir_free(heap, held);
    CHECK_EQ(overtakes, 16);
    weir_free(heap, held);
    join(&large, 0);
    destroy_heap(heap);
}

Test(heap, a_wait_ends_by_its_time_a_new_budget_or_a_shutdown) {
    heap = HEAP(.budget = MIB);
    void *held = allocate(heap, MIB), *none;
    CHECK_EQ(weir_alloc_timed(heap, 200 * KIB, MILLISECOND, &none), ETIMEDOUT);
    CHECK_EQ(weir_alloc_timed(heap, MIB + 1, WEIR_FOREVER, &none), EMSGSIZE);
    struct blocked small, large, huge;
    block(&huge, MIB);
    block(&large, 200 * KIB);
    block(&small, 1);
    CHECK_EQ(weir_heap_set_budget(heap, 512 * KIB), 0);
    join(&huge, EMSGSIZE);
    CHECK_EQ(weir_heap_set_budget(heap, MIB + 16), 0);
    join(&small, 0);
    weir_heap_shutdown(heap);
    join(&large, ECANCELED);
    CHECK_FAILS(weir_alloc(heap, 1), ECANCELED);
    CHECK(weir_realloc(heap, held, 1) == held && !weir_free(heap, held));
    destroy_heap(heap);
}

Test(heap, resident_memory_follows_the_budget_from_size_to_size_and_goes_with_a_trim) {
    heap = HEAP(.budget = 32 * MIB);
    size_t before = resident_bytes(), mapped = mapped_bytes();
    static const size_t sizes[] = {64, 1000, 200, MIB};
    for (size_t i = 0; i < LENGTH(sizes); i++) {
        void *list = allocate_all(heap, sizes[i]);
        CHECK(UNDER_ASAN || resident_bytes() - before < 32 * MIB * 13 / 10);
        free_list(heap, list);
    }
    weir_heap_trim(heap, 0);
    CHECK_EQ(heap_stats(heap).bytes_built, 0);
    CHECK(UNDER_ASAN || resident_bytes() - before < 5 * MIB);
    allocate_all(heap, 200 * KIB);
    CHECK_EQ(weir_heap_destroy(heap), 32 * MIB / documented_cost(200 * KIB, 1));
    CHECK(UNDER_ASAN || mapped_bytes() < mapped + MIB);
}

Test(heap, resident_memory_follows_a_budget_that_was_lowered_past_what_is_in_use) {
    for (unsigned flags = 0; flags <= WEIR_WIPE; flags += WEIR_WIPE) {
        heap = HEAP(.budget = 16 * MIB, .flags = flags);
        size_t before = resident_bytes();
        void *list = allocate_all(heap, 1000);
        uint64_t full = heap_stats(heap).bytes_committed; /* ASan's red zones double it */
        CHECK_EQ(weir_heap_set_budget(heap, 2 * MIB), 0);
        free_list(heap, list);
        CHECK(heap_stats(heap).bytes_committed < full / 5);
        CHECK(UNDER_ASAN || resident_bytes() < before + 4 * MIB);
        destroy_heap(heap);
    }
}

Test(heap, a_large_free_that_ends_a_surplus_gives_the_rest_of_it_back) {
    heap = HEAP(.budget = 260 * MIB);
    void *large = allocate(heap, 256 * MIB), *list = allocate_all(heap, 1000);
    CHECK_EQ(weir_heap_set_budget(heap, MIB), 0);
    free_list(heap, list);
    CHECK_EQ(weir_free(heap, large), 0);
    CHECK(heap_stats(heap).bytes_committed < 2 * MIB);
    destroy_heap(heap);
}

static void destroy_from_callback(weir_waiter *waiter, void *object, int error) {
    CHECK(!object && !error);
    waiter->context = NULL;
    weir_heap_destroy(heap);
}

/* One of these frees both gives memory back and answers the waiter. */
Test(heap, a_free_that_ends_a_surplus_runs_callbacks_last) {
    for (size_t size = 64 * KIB; size <= 256 * KIB; size *= 4) {
        heap = HEAP(.budget = 4 * MIB);
        void *list = allocate_all(heap, size);
        CHECK_EQ(weir_heap_set_budget(heap, 16 * KIB), 0);
        weir_waiter waiter = {.ready = destroy_from_callback, .context = heap};
        CHECK_EQ(weir_heap_notify(heap, 16, &waiter), EINPROGRESS);
        free_list(heap, list);
        CHECK(!waiter.context);
    }
}

/* As an interpreter that drops its small objects, and then makes fewer with a string for each. */
Test(heap, a_class_that_gives_up_room_while_it_is_used_keeps_its_survivors_together) {
    heap = HEAP(.budget = 32 * MIB);
    CHECK_EQ(heap_room_for(heap, 64), 32 * MIB / 64);
    size_t page = (size_t)sysconf(_SC_PAGESIZE), survivors = 0, pages = 0;
    for (uintptr_t last = 0, small; weir_alloc(heap, 640); last = small, survivors++) {
        small = (uintptr_t)weir_alloc(heap, 64);
        pages += small / page != last / page;
    }
    CHECK(page > 4 * KIB || UNDER_ASAN || pages * page < 3 * survivors * 64);
    weir_heap_destroy(heap);
}

/* As a parser that builds a tree, and frees it in an order of its own. */
Test(heap, blocks_that_are_freed_in_no_order_come_back_beside_their_neighbours) {
    enum { BLOCKS = 100000, SIZE = 64 };

    static char *blocks[BLOCKS];
    heap = HEAP(.budget = 0);
    for (size_t round = 0; round < 3; round++) {
        size_t near = 0;
        for (size_t i = 0; i < BLOCKS; i++) {
            blocks[i] = allocate(heap, SIZE);
            near += i && (uintptr_t)blocks[i] - (uintptr_t)blocks[i - 1] + KIB < 2 * KIB;
        }
        CHECK(near > BLOCKS * 8 / 10);
        for (size_t i = 0; i < BLOCKS; i++)
            CHECK_EQ(weir_free(heap, blocks[i * 7919 % BLOCKS]), 0);
    }
    destroy_heap(heap);
}

static int find_heap_metric(const char *text, size_t size, void *found) {
    static char all[16384];
    strncat(all, text, size);
    *(char **)found = strstr(all, "weir_budget_in_use_bytes{name=\"jobs\",kind=\"heap\"");
    return 0;
}

Test(heap, it_shows_in_the_metrics_and_maintenance_trims_it) {
    heap = HEAP(.name = "jobs", .budget = 4 * MIB, .max_idle_ns = MILLISECOND);
    CHECK_EQ(heap_room_for(heap, 128), 4 * MIB / 128);
    void *held[] = {allocate(heap, 16), allocate(heap, MIB)};
    AWAIT((weir_maintain(NULL), heap_stats(heap).bytes_built == MIB + 16));
    char *line = NULL;
    CHECK_EQ(weir_write_metrics(WEIR_FORMAT_PROMETHEUS, find_heap_metric, &line), 0);
    CHECK(line && strtoul(strchr(line, ' '), NULL, 10) == MIB + 16);
    CHECK(!weir_free(heap, held[0]) && !weir_free(heap, held[1]));
    destroy_heap(heap);
}

/* More classes than may each have addresses of their own. A call that may wait opens a pool. */
Test(heap, a_thousand_heaps_each_know_their_own_blocks) {
    enum { HEAPS = 1000 };

    static weir_heap *heaps[HEAPS];
    static void *blocks[HEAPS][4];
    for (size_t i = 0; i < HEAPS; i++) {
        heaps[i] = HEAP(.budget = 64 * KIB);
        for (size_t j = 0; j < LENGTH(*blocks); j++)
            CHECK_EQ(weir_alloc_timed(heaps[i], 32 << j, 1, &blocks[i][j]), 0);
    }
    for (size_t i = 0; i < HEAPS; i++) {
        for (size_t j = 0; j < LENGTH(*blocks); j++) {
            CHECK(!i || !weir_usable_size(heaps[i - 1], blocks[i][j]));
            CHECK_EQ(weir_usable_size(heaps[i], blocks[i][j]), 32 << j);
            CHECK_EQ(weir_free(heaps[i], blocks[i][j]), 0);
        }
    }
    for (size_t i = 0; i < HEAPS; i++)
        destroy_heap(heaps[i]);
}

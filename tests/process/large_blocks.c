/* What a heap's large blocks cost in page faults, system calls, mappings and work. The linker sends
 * the library's calls for memory here. Some cases have them refused, as other systems do. */
#include "../heap/heaps.h"
#include "cases.h"
#include "input.h"
#include "meter.h"
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <weir/monitor.h>

static weir_heap *heap;
static size_t system_calls, calls_under_a_lock;
static bool refuses_remap, refuses_unmap, refuses_advice;

#define WRAP(type, name, parameters, arguments, refused, failure)                                  \
    type __real_##name parameters;                                                                 \
    type __wrap_##name parameters {                                                                \
        system_calls++;                                                                            \
        calls_under_a_lock += meter.locks_held;                                                    \
        return (refused) ? (errno = ENOMEM, failure) : __real_##name arguments;                    \
    }

/* clang-format off */
WRAP(void *, mmap64, (void *at, size_t size, int access, int flags, int file, off_t offset),
     (at, size, access, flags, file, offset), false, MAP_FAILED)
WRAP(void *, mremap, (void *at, size_t size, size_t new_size, int flags),
     (at, size, new_size, flags), refuses_remap, MAP_FAILED)
WRAP(int, munmap, (void *at, size_t size), (at, size), refuses_unmap, -1)
WRAP(int, madvise, (void *at, size_t size, int advice), (at, size, advice), refuses_advice, -1)
/* clang-format on */

static void start(size_t budget) {
    prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);
    heap = HEAP(.budget = budget);
}

static size_t faulted_bytes(void) {
    struct rusage usage;
    CHECK_EQ(getrusage(RUSAGE_SELF, &usage), 0);
    return (size_t)usage.ru_minflt * (size_t)getpagesize();
}

static size_t mappings(void) {
    FILE *file = fopen("/proc/self/maps", "r");
    size_t lines = 0;
    CHECK(file);
    for (int c; (c = getc(file)) != EOF;)
        lines += c == '\n';
    fclose(file);
    return lines;
}

static char *filled(size_t size, int byte) {
    return memset(allocate(heap, size), byte, size);
}

static char *resized(void *block, size_t size) {
    CHECK((block = weir_realloc(heap, block, size)));
    return block;
}

/* As a compressor's context, a download that grows, and an array that doubles. */
static void one_request(void) {
    char *context = filled(3 * MIB, 1), *download = NULL, *array = NULL;
    char *aligned = weir_alloc_aligned(heap, 64 * KIB, 300 * KIB);
    CHECK(aligned);
    memset(aligned, 2, 300 * KIB);
    for (size_t size = 144 * KIB; size <= 6 * MIB; size += 16 * KIB)
        memset((download = resized(download, size)) + size - 16 * KIB, 3, 16 * KIB);
    for (size_t size = 256 * KIB; size <= 4 * MIB; size *= 2)
        memset(array = resized(array, size), 4, size);
    CHECK(!weir_free(heap, context) && !weir_free(heap, download) && !weir_free(heap, array) &&
          !weir_free(heap, aligned));
}

static void freed_pages_are_used_again(void) {
    for (size_t budget = 0; budget <= 64 * MIB; budget += 64 * MIB) {
        start(budget);
        for (int i = 0; i < 5; i++)
            one_request();
        size_t faulted = faulted_bytes();
        system_calls = 0;
        for (int i = 0; i < 20; i++)
            one_request();
        CHECK_EQ(system_calls, 0);
        CHECK(faulted_bytes() - faulted < MIB);
        destroy_heap(heap);
    }
}

/* Blocks that take turns to grow stand in each other's way. */
static void blocks_that_creep_move_seldom(void) {
    enum { BLOCKS = 8, FIRST = 132 << 10, LAST = 3 << 20, STEP = 1000 };

    for (int refused = 0; refused < 2; refused++) {
        refuses_remap = refused;
        start(BLOCKS * (size_t)LAST);
        char *blocks[BLOCKS];
        for (int i = 0; i < BLOCKS; i++)
            blocks[i] = filled(FIRST, i);
        size_t moved = 0, faulted = faulted_bytes(), size = FIRST;
        for (; size + STEP <= LAST; size += STEP) {
            for (int i = 0; i < BLOCKS; i++) {
                char *grown = resized(blocks[i], size + STEP);
                moved += grown == blocks[i] ? 0 : size;
                memset((blocks[i] = grown) + size, i, STEP);
            }
        }
        CHECK(moved < 4 * BLOCKS * size && faulted_bytes() - faulted < 4 * BLOCKS * size);
        for (int i = 0; i < BLOCKS; i++)
            CHECK(all_bytes_are(blocks[i], size, (unsigned char)i) && !weir_free(heap, blocks[i]));
        destroy_heap(heap);
    }
}

static void a_block_grows_to_the_whole_budget(void) {
    for (int refused = 0; refused < 2; refused++) {
        refuses_remap = refused;
        size_t before = resident_bytes();
        start(64 * MIB);
        char *block = filled(33 * MIB, 'a');
        CHECK_FAILS(weir_realloc(heap, block, 64 * MIB + 1), EMSGSIZE);
        size_t faulted = faulted_bytes();
        block = resized(block, 64 * MIB);
        CHECK(refused || faulted_bytes() - faulted < MIB); /* a copy would touch new pages */
        CHECK(proc_bytes("/proc/self/status", "VmHWM:") < before + 48 * MIB);
        CHECK(all_bytes_are(block, 33 * MIB, 'a') && heap_stats(heap).bytes_in_use == 64 * MIB);
        CHECK(resized(block, MIB) == block && heap_stats(heap).bytes_in_use == MIB);
        CHECK_EQ(weir_heap_destroy(heap), 1);
    }
}

static void a_shrink_gives_up_address_space(void) {
    start(64 * MIB);
    size_t before = mapped_bytes();
    for (int i = 0; i < 200; i++)
        resized(memset(allocate(heap, 16 * MIB), 1, 200 * KIB), 200 * KIB);
    CHECK(mapped_bytes() - before < 256 * MIB);
    CHECK_EQ(weir_heap_destroy(heap), 200);
}

/* Linux counts writable addresses as memory, and refuses a fork if there are too many. */
static void blocks_that_move_take_few_addresses(void) {
    enum { BLOCKS = 100 };

    char *blocks[BLOCKS];
    for (int refused = 0; refused < 2; refused++) {
        refuses_remap = refused;
        start(0);
        size_t before = mapped_bytes();
        for (int i = 0; i < BLOCKS; i++)
            blocks[i] = allocate(heap, MIB / 2);
        for (int i = 0; i < BLOCKS; i++)
            resized(blocks[i], MIB);
        CHECK(mapped_bytes() - before < 3 * MIB * BLOCKS);
        CHECK_EQ(weir_heap_destroy(heap), BLOCKS);
    }
}

static void mappings_stay_few(void) {
    enum { BLOCKS = 4000 };

    static char *blocks[BLOCKS];
    for (size_t alignment = 16; alignment <= 4 * MIB; alignment *= 512) {
        start(0);
        size_t before = mappings(), mapped = mapped_bytes();
        for (size_t i = 0; i < BLOCKS; i++)
            CHECK((blocks[i] = weir_alloc_aligned(heap, alignment, alignment > 16 ? 1 : MIB / 4)));
        CHECK(mappings() < before + 50);
        for (size_t i = 0; i < BLOCKS; i += 2)
            CHECK_EQ(weir_free(heap, blocks[i]), 0);
        weir_heap_trim(heap, 0);
        CHECK(mappings() < before + BLOCKS / 4);
        for (size_t i = 1; i < BLOCKS; i += 2)
            CHECK_EQ(weir_free(heap, blocks[i]), 0);
        weir_heap_trim(heap, 0);
        CHECK(mapped_bytes() < mapped + MIB && heap_stats(heap).bytes_committed < 100 * KIB);
        destroy_heap(heap);
    }
}

static void memory_goes_back_at_the_limit_on_mappings(void) {
    size_t before = resident_bytes(), mapped = mapped_bytes();
    start(32 * MIB);
    char *blocks[32];
    for (size_t i = 0; i < LENGTH(blocks); i++)
        blocks[i] = filled(MIB, 1);
    refuses_unmap = true;
    for (size_t i = 1; i < LENGTH(blocks); i += 2)
        CHECK_EQ(weir_free(heap, blocks[i]), 0);
    weir_heap_trim(heap, 0);
    CHECK(resident_bytes() < before + 17 * MIB);
    refuses_unmap = false;
    CHECK_EQ(weir_heap_destroy(heap), LENGTH(blocks) / 2);
    CHECK(mapped_bytes() < mapped + MIB);
}

static void what_is_kept_is_bounded(void) {
    size_t before = resident_bytes();
    start(0);
    CHECK_EQ(weir_free(heap, filled(100 * MIB, 1)), 0);
    CHECK(resident_bytes() < before + 65 * MIB && heap_stats(heap).bytes_committed > 32 * MIB);
    CHECK_EQ(weir_heap_set_budget(heap, 16 * MIB), 0);
    CHECK(resident_bytes() < before + 17 * MIB);
    CHECK_EQ(weir_heap_trim(heap, 10 * MIB), 6 * MIB);
    CHECK(resident_bytes() < before + 11 * MIB);
    void *small = allocate_all(heap, 1000);
    CHECK(resident_bytes() < before + 18 * MIB);
    free_list(heap, small);
    destroy_heap(heap);

    /* No hole fits the next request, and the budget is far away. */
    start(1024 * MIB);
    for (size_t size = MIB; size < 4 * MIB; size += 64 * KIB) {
        char *block = filled(size, 1);
        CHECK(resized(block, 129 * KIB) == block);
    }
    CHECK(resident_bytes() < before + 20 * MIB);
    weir_heap_destroy(heap);
}

static void maintenance_gives_back_what_was_not_needed(void) {
    heap = HEAP(.max_idle_ns = MILLISECOND);
    CHECK_EQ(weir_free(heap, filled(50 * MIB, 1)), 0);
    size_t faulted = faulted_bytes();
    while (heap_stats(heap).bytes_committed > 3 * MIB) {
        CHECK_EQ(weir_free(heap, filled(2 * MIB, 1)), 0);
        weir_maintain(NULL);
    }
    CHECK(faulted_bytes() - faulted < MIB);
    AWAIT((weir_maintain(NULL), heap_stats(heap).bytes_committed < MIB));
    destroy_heap(heap);
}

static void *wait_for_all(void *unused) {
    void *block;
    CHECK_EQ(weir_alloc_timed(heap, 4 * MIB, WEIR_FOREVER, &block), 0);
    return unused ? unused : memset(block, 2, 4 * MIB);
}

static void a_waiter_gets_the_freed_pages_or_maps_its_own(void) {
    for (size_t size = MIB; size <= 4 * MIB; size *= 4) {
        start(4 * MIB);
        char *held = filled(size, 1);
        pthread_t waiter = thread_start(wait_for_all, NULL);
        AWAIT(heap_stats(heap).waiters);
        size_t faulted = faulted_bytes();
        calls_under_a_lock = 0;
        CHECK(!weir_free(heap, held) && !weir_free(heap, thread_join(waiter)));
        CHECK(faulted_bytes() - faulted < 4 * MIB - size + MIB / 2 && !calls_under_a_lock);
        destroy_heap(heap);
    }
}

static size_t work_beside(size_t blocks) {
    static char *others[10000];
    start(0);
    for (size_t i = 0; i < blocks; i++)
        others[i] = allocate(heap, (132 + i % 16 * 4) * KIB);
    for (size_t i = 0; i < blocks; i += 2)
        CHECK_EQ(weir_free(heap, others[i]), 0);
    size_t work = METERED(for (size_t i = 0; i < 100; i++) CHECK_EQ(
                              weir_free(heap, resized(allocate(heap, 140 * KIB), 132 * KIB)), 0))
                      .blocks;
    weir_heap_destroy(heap);
    return work;
}

static void a_call_costs_little_more_among_many_blocks(void) {
    CHECK(work_beside(10000) < 3 * work_beside(100));
}

/* A block's pages each start with its byte. */
struct marked {
    unsigned char *start, byte;
    size_t size;
};

static void check_pages(const unsigned char *start, size_t size, unsigned char byte) {
    for (size_t at = 0; at < size; at += 4 * KIB)
        CHECK_EQ(start[at], byte);
}

static void change_at_random(struct input *input, struct marked *block, size_t room, bool wipes) {
    size_t way = input_below(input, 4), old = block->size, kept = 0;
    size_t size = way == 3 && old
                      ? old + input_below(input, 64 * KIB)
                      : 129 * KIB + input_below(input, 32 * KIB << input_below(input, 7));
    size = weir_good_size(heap, size);
    check_pages(block->start, old, block->byte);
    if (old && !way) {
        CHECK_EQ(weir_free(heap, block->start), 0);
        *block = (struct marked){0};
        return;
    }
    size_t alignment = old || way ? 1 : 8 * KIB << input_below(input, 8);
    unsigned char *start = old        ? weir_realloc(heap, block->start, size)
                           : way == 1 ? weir_alloc_zeroed(heap, size, 1)
                                      : weir_alloc_aligned(heap, alignment, size);
    CHECK(!start == (size > old + room) && (uintptr_t)start % alignment == 0);
    if (!start)
        return;
    check_pages(start, kept = old < size ? old : size, block->byte);
    if (wipes || (!old && way == 1))
        check_pages(start + kept, size - kept, 0);
    *block = (struct marked){start, (unsigned char)(1 + input_below(input, 255)), size};
    for (size_t at = 0; at < size; at += 4 * KIB)
        start[at] = block->byte;
}

/* With each mix of refusals but the one that leaves no way to give memory back. */
static void random_calls_keep_every_page_and_the_budget(void) {
    const size_t budget = 8 * MIB, before = resident_bytes();
    for (unsigned seed = 0; seed < 12; seed++) {
        uint8_t bytes[3000];
        input_from_seed(bytes, sizeof bytes, seed);
        struct input input = {bytes, sizeof bytes};
        struct marked blocks[24] = {0};
        bool wipes = seed >= 6;
        heap = HEAP(.budget = budget, .flags = wipes ? WEIR_WIPE : 0);
        size_t mapped = mapped_bytes(), used = 0;
        refuses_remap = seed % 2, refuses_unmap = seed % 3 == 1, refuses_advice = seed % 3 == 2;
        calls_under_a_lock = 0;
        while (input.left) {
            struct marked *block = &blocks[input_below(&input, LENGTH(blocks))];
            size_t room = budget - used;
            used -= block->size;
            change_at_random(&input, block, room, wipes);
            used += block->size;
            if (!input_below(&input, 64))
                weir_heap_trim(heap, input_below(&input, 2 * MIB));
            if (!input_below(&input, 16))
                CHECK(heap_stats(heap).bytes_in_use == used &&
                      resident_bytes() < before + budget + MIB);
        }
        CHECK_EQ(calls_under_a_lock, 0);
        refuses_unmap = false;
        weir_heap_destroy(heap);
        CHECK(mapped_bytes() <= mapped);
    }
}

static void sizes_are_found_with_no_search(void) {
    start(0);
    for (size_t size = 16; size <= 128 * KIB; size *= 2) {
        for (int i = 0; i < 300; i++) /* past the starter blocks */
            CHECK_EQ(weir_free(heap, allocate(heap, size)), 0);
        char *block = allocate(heap, size);
        CHECK(METERED(CHECK_EQ(weir_usable_size(heap, block), size)).blocks < 16);
        CHECK(METERED(CHECK(weir_realloc(heap, block, size - 1) == block)).blocks < 24);
    }
    weir_heap_destroy(heap);
}

MAIN(CASE(freed_pages_are_used_again), CASE(blocks_that_creep_move_seldom),
     CASE(a_block_grows_to_the_whole_budget), CASE(a_shrink_gives_up_address_space),
     CASE(blocks_that_move_take_few_addresses), CASE(mappings_stay_few),
     CASE(memory_goes_back_at_the_limit_on_mappings), CASE(what_is_kept_is_bounded),
     CASE(maintenance_gives_back_what_was_not_needed),
     CASE(a_waiter_gets_the_freed_pages_or_maps_its_own),
     CASE(a_call_costs_little_more_among_many_blocks),
     CASE(random_calls_keep_every_page_and_the_budget), CASE(sizes_are_found_with_no_search))

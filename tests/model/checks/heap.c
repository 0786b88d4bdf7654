/* The heap: its own hit, the classes that it shows to that, building ahead, and large blocks. */
#include "common.h"
#include <weir/heap.h>

/* A page is 128 bytes here. An alignment above that of any class makes a block of one page. */
enum { SMALL = 16, MEDIUM = 64, PAGE = 128, FAR_APART = 8192 };

static weir_heap *heap;
static int budget, bytes_held;

static void create_heap(int bytes) {
    budget = bytes;
    heap = weir_heap_create(&(weir_heap_config){
        .budget = (size_t)budget,
        .flags = one_in(3) ? WEIR_NO_MEMBARRIER : 0,
    });
    REQUIRE(heap);
}

static void the_whole_heap_is_free(void) {
    int n = 0;
    while (weir_alloc(heap, MEDIUM))
        REQUIRE(++n * MEDIUM <= budget);
    REQUIRE(n * MEDIUM == budget && weir_heap_destroy(heap) == (size_t)n);
}

static void fill_and_free(unsigned char *block, int cost) {
    REQUIRE(block && model_tally(&bytes_held, cost) <= budget);
    memset(block, model_thread(), SMALL);
    model_step();
    model_tally(&bytes_held, -cost);
    REQUIRE(!(one_in(2) ? weir_free(heap, block) : weir_free_sized(heap, block, (size_t)cost)));
}

static void a_page_for_each(void) {
    create_heap(2 * PAGE);
}

static void use_any_size(int index) {
    for (int rounds = between(1, 3); rounds--;) {
        int size = one_in(2) ? SMALL : MEDIUM;
        if (!index && one_in(4))
            weir_heap_trim(heap, 0);
        else if (one_in(4))
            fill_and_free(weir_alloc_aligned(heap, FAR_APART, 1), PAGE);
        else if (one_in(4))
            fill_and_free(weir_realloc(heap, weir_alloc(heap, SMALL), MEDIUM), MEDIUM);
        else
            fill_and_free(weir_alloc(heap, (size_t)size), size);
    }
}

CHECK(allocations_that_fit_are_never_refused, 2, a_page_for_each, use_any_size,
      the_whole_heap_is_free)

static void room_for_one(void) {
    create_heap(MEDIUM);
}

static void wait_for_memory(int index) {
    (void)index;
    for (int rounds = between(1, 2); rounds--;) {
        int size = one_in(2) ? SMALL : MEDIUM;
        void *block;
        REQUIRE(!weir_alloc_timed(heap, (size_t)size, WEIR_FOREVER, &block));
        fill_and_free(block, size);
    }
}

CHECK(a_free_reaches_a_thread_that_waits, 3, room_for_one, wait_for_memory, the_whole_heap_is_free)

static void lower_or_wait(int index) {
    if (index) {
        wait_for_memory(index);
        return;
    }
    REQUIRE(!weir_heap_set_budget(heap, MEDIUM));
    weir_heap_stats counts;
    weir_heap_get_stats(heap, &counts);
    REQUIRE(counts.bytes_built <= 2 * MEDIUM);
}

static void the_lower_budget_is_free(void) {
    budget = MEDIUM;
    the_whole_heap_is_free();
}

CHECK(a_lowered_budget_takes_back_what_is_freed, 3, a_page_for_each, lower_or_wait,
      the_lower_budget_is_free)

static void room_for_a_page(void) {
    create_heap(PAGE);
}

/* Only a size above the largest class can wait for a large block, so this one is held by a thread
 * that does not wait. */
static void hold_a_page_or_wait(int index) {
    void *page = index ? NULL : weir_alloc_aligned(heap, FAR_APART, 1);
    if (!page) {
        wait_for_memory(index);
        return;
    }
    model_stall();
    fill_and_free(page, PAGE);
}

CHECK(a_large_free_reaches_a_thread_that_waits, 2, room_for_a_page, hold_a_page_or_wait,
      the_whole_heap_is_free)

static void *contested;
static int frees;

static void ignore_misuse(const weir_misuse *misuse, void *context) {
    REQUIRE(misuse->kind == WEIR_MISUSE_NOT_IN_USE && !context);
}

static void one_page_is_held(void) {
    budget = PAGE;
    heap = weir_heap_create(&(weir_heap_config){.budget = PAGE, .on_misuse = ignore_misuse});
    REQUIRE(heap && (contested = weir_alloc_aligned(heap, FAR_APART, 1)));
}

static void free_the_same_page(int index) {
    (void)index;
    int error = weir_free(heap, contested);
    REQUIRE(error == EALREADY || (!error && model_tally(&frees, 1) == 1));
}

CHECK(a_large_block_is_freed_only_once, 2, one_page_is_held, free_the_same_page,
      the_whole_heap_is_free)

/* A heap's large blocks, whose system calls are made with the budget's lock dropped. The model
 * takes a page that goes back for a write, so one that another thread has been given is a data
 * race. */
#include "common.h"
#include <weir/heap.h>

/* A page is 128 bytes here. An alignment above that of any class makes a large block of one. */
enum { PAGE = 128, FAR_APART = 8192, ABOVE_THE_CLASSES = (128 << 10) + PAGE };

static weir_heap *heap;
static bool wipes;

static void create_heap(size_t budget) {
    wipes = one_in(3);
    heap = weir_heap_create(&(weir_heap_config){.budget = budget, .flags = wipes ? WEIR_WIPE : 0});
    REQUIRE(heap);
}

static int *take_pages(size_t pages) {
    int *block = weir_alloc_aligned(heap, FAR_APART, pages * PAGE);
    REQUIRE(block && (!wipes || !*block));
    *block = 1 + model_thread();
    return block;
}

static void check_and_free(int *block) {
    model_step();
    REQUIRE(block && *block == 1 + model_thread() && !weir_free(heap, block));
}

static void use_or_trim(int index) {
    for (int rounds = between(1, 2); rounds--;) {
        if (!index && one_in(2))
            weir_heap_trim(heap, one_in(2) ? PAGE : 0);
        else if (one_in(3))
            check_and_free(weir_realloc(heap, take_pages(2), PAGE));
        else
            check_and_free(take_pages((size_t)between(1, 2)));
    }
}

static void with_freed_pages(void) {
    create_heap(2 * 3 * PAGE);
    check_and_free(take_pages(2));
}

static void nothing_is_left(void) {
    weir_heap_stats counts;
    weir_heap_get_stats(heap, &counts);
    REQUIRE(!counts.bytes_in_use && !weir_heap_destroy(heap));
}

CHECK(pages_that_go_back_are_given_to_nobody, 2, with_freed_pages, use_or_trim, nothing_is_left)

/* Some machines move the block, and on the others it is copied. */
static void with_room_to_grow(void) {
    create_heap(ABOVE_THE_CLASSES + 3 * PAGE);
}

static void grow_or_use(int index) {
    if (index)
        check_and_free(weir_realloc(heap, take_pages(1), ABOVE_THE_CLASSES));
    else
        use_or_trim(index);
}

CHECK(a_block_that_grows_keeps_its_bytes, 2, with_room_to_grow, grow_or_use, nothing_is_left)

static void use_or_fork(int index) {
    if (!index) {
        use_or_trim(index);
        return;
    }
    for (int stalls = between(0, 3); stalls--;)
        model_stall();
    model_fork(true);
    model_excuse_leaks();
    check_and_free(take_pages(2));
    weir_heap_trim(heap, 0);
    check_and_free(take_pages(1));
}

static void leave_the_heap(void) {
    weir_heap_destroy(heap);
}

CHECK(a_child_has_no_use_for_a_busy_run, 2, with_freed_pages, use_or_fork, leave_the_heap)

/* A heap at its bound: who gets ENOMEM, who must not, and blocks above a page that has gone. */
#include "common.h"
#include "heap/layout.h"

enum { SMALL = 16, MIDDLE = 32, MEDIUM = 64, PAGE = 128, ON_A_PAGE = PAGE / SMALL };

static weir_heap *heap;
static void *lone, *crowd[ON_A_PAGE];
static bool frees_a_page;

static weir_heap_stats heap_counts(void) {
    weir_heap_stats counts;
    weir_heap_get_stats(heap, &counts);
    return counts;
}

/* Leaves `crowd` on the second page of small blocks, and `lone` on the first. */
static void pin_two_pages(void) {
    heap = weir_heap_create(&(weir_heap_config){.budget = 2 * PAGE});
    REQUIRE(heap);
    heap->starter.cut = WEIR_STARTER_BYTES;
    heap->budget.bound.allowance = 1024; /* which makes the bound three pages */
    void *blocks[2 * ON_A_PAGE];
    lone = NULL;
    for (int i = 0; i < 2 * ON_A_PAGE; i++)
        REQUIRE(blocks[i] = weir_alloc(heap, SMALL));
    lone = blocks[0];
    for (int i = 1, n = 0; i < 2 * ON_A_PAGE; i++) {
        if ((uintptr_t)blocks[i] / PAGE != (uintptr_t)lone / PAGE)
            crowd[n++] = blocks[i];
        else
            REQUIRE(!weir_free(heap, blocks[i]));
    }
}

/* One more free makes room for a medium block, but only that of `lone` makes a page for it. */
static void pin_three_pages(void) {
    pin_two_pages();
    REQUIRE(weir_alloc(heap, MIDDLE) && weir_alloc(heap, MIDDLE));
    frees_a_page = one_in(2);
}

static void free_or_wait(int index) {
    void *block;
    if (index)
        REQUIRE(weir_alloc_timed(heap, MEDIUM, WEIR_FOREVER, &block) ==
                (frees_a_page ? 0 : ENOMEM));
    else
        REQUIRE(!weir_free(heap, frees_a_page ? lone : crowd[0]));
}

static void only_pins_were_refused(void) {
    REQUIRE(heap_counts().refused_pinned == !frees_a_page);
    weir_heap_destroy(heap);
}

CHECK(a_waiter_gets_enomem_only_while_pages_are_pinned, 2, pin_three_pages, free_or_wait,
      only_pins_were_refused)

/* A medium block's refusal takes every free block, while another thread uses the same holes. */
static void reach_the_bound(void) {
    pin_three_pages();
    REQUIRE(!weir_free(heap, crowd[0]) && !weir_free(heap, crowd[1]));
}

static void ask_or_use_a_hole(int index) {
    for (int rounds = between(1, 2); rounds--;) {
        unsigned char *block = weir_alloc(heap, index ? SMALL : MEDIUM);
        REQUIRE(index ? block != NULL : !block && errno == ENOMEM);
        if (block)
            REQUIRE(!weir_free(heap, memset(block, index, SMALL)));
    }
}

static void destroy_with_pins(void) {
    REQUIRE(weir_heap_destroy(heap) == ON_A_PAGE + 1);
}

CHECK(a_slot_on_a_resident_page_is_never_refused, 2, reach_the_bound, ask_or_use_a_hole,
      destroy_with_pins)

static void blank_the_first_page(void) {
    pin_two_pages();
    REQUIRE(!weir_free(heap, lone));
    weir_heap_trim(heap, 0);
}

static void free_strays(int index) {
    for (int i = index; i < ON_A_PAGE; i += 2) {
        REQUIRE(!weir_free(heap, memset(crowd[i], index, SMALL)));
        if (one_in(3))
            REQUIRE(!weir_free(heap, weir_alloc(heap, SMALL)));
    }
}

static void all_is_room_again(void) {
    weir_heap_trim(heap, 0);
    REQUIRE(!heap_counts().bytes_built && !weir_heap_destroy(heap));
}

CHECK(blocks_above_a_blank_page_become_room, 2, blank_the_first_page, free_strays,
      all_is_room_again)

/* The bound on a heap's memory from the other side: it refuses nothing while it is far off. */
#include "heaps.h"
#include <criterion/criterion.h>

enum { PAGE = 4 * KIB };

/* Frees a list of blocks, but for one on each page. */
static void pin_pages(weir_heap *heap, void *list) {
    uintptr_t pinned = 0;
    for (void *next; list; list = next) {
        next = *(void **)list;
        if (pinned == (uintptr_t)list / PAGE)
            CHECK_EQ(weir_free(heap, list), 0);
        pinned = (uintptr_t)list / PAGE;
    }
}

/* The smallest blocks have the most bookkeeping, so any of it that is counted twice shows here. */
Test(near_bound, pinned_pages_refuse_nothing_below_twice_the_budget, .timeout = 120) {
    if (UNDER_ASAN || sysconf(_SC_PAGESIZE) != PAGE)
        cr_skip_test("red zones and larger pages each move the bound");
    size_t budget = 32 * MIB;
    weir_heap *heap = HEAP(.budget = budget);
    for (size_t size = 16; !heap_stats(heap).refused_pinned; size += 16) {
        void *list = NULL;
        for (void **block; (block = weir_alloc(heap, size)); list = block)
            *block = list;
        if (errno == ENOBUFS)
            pin_pages(heap, list);
    }
    CHECK(heap_stats(heap).bytes_committed > 2 * budget);
}

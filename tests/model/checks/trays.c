/* Trays: a heap's class that has more free blocks than its shelves hold. A tray has four slots here.
 */
#include "common.h"
#include <weir/heap.h>

enum { SIZE = 16, EACH = 5, BLOCKS = 2 * EACH };

static weir_heap *heap;

static void hold_and_free(int n) {
    int *blocks[BLOCKS];
    for (int i = 0; i < n; i++) {
        REQUIRE((blocks[i] = weir_alloc(heap, SIZE)));
        blocks[i][2] = i; /* beside the mark */
    }
    for (int i = 0, first = between(0, n - 1); i < n; i++) {
        int turn_of = (first + i) % n;
        REQUIRE(blocks[turn_of][2]++ == turn_of && !weir_free(heap, blocks[turn_of]));
    }
}

/* With no more budget than that, the threads also drain the class. */
static void all_built_and_free(void) {
    heap = weir_heap_create(&(weir_heap_config){.budget = (one_in(3) ? 1 : 4) * BLOCKS * SIZE});
    REQUIRE(heap);
    hold_and_free(one_in(2) ? BLOCKS : 2);
}

static void hold_some(int index) {
    (void)index;
    for (int rounds = between(2, 3); rounds--;)
        hold_and_free(between(3, EACH));
}

static void no_block_is_lost(void) {
    hold_and_free(BLOCKS);
    REQUIRE(!weir_heap_destroy(heap));
}

CHECK(trays_give_each_block_to_one_thread_and_lose_none, 2, all_built_and_free, hold_some,
      no_block_is_lost)

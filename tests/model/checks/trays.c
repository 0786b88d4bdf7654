/* Trays: a heap's class that has more free blocks than its shelves hold. A tray has four slots
 * here.
 */
#include "common.h"
#include "pool/pool.h"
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
    for (int rounds = between(1, 2); rounds--;)
        hold_and_free(between(3, EACH));
}

static void no_block_is_lost(void) {
    hold_and_free(BLOCKS);
    REQUIRE(!weir_heap_destroy(heap));
}

CHECK(trays_give_each_block_to_one_thread_and_lose_none, 2, all_built_and_free, hold_some,
      no_block_is_lost)

/* Trays alone, for the slots of a plain pool. In a heap, the shelves order much the same steps. */

static struct trays trays;
static struct memory unlocked;
static struct slots unlocked_slots; /* for the calls that allocate, as nobody has the lock */
static struct stack shelf;
static void *neighbours[2];

static void two_objects_and_no_trays(void) {
    create_as_given((weir_config){.capacity = 2});
    REQUIRE(!weir_acquire_many(pool, neighbours, 2));
    stack_init(&shelf);
    unlocked_slots.memory = &unlocked;
    unlocked_slots.used = pool->slots.used;
}

static void put_and_get(int index) {
    if (!index)
        REQUIRE(weir__trays_provide(&trays, &unlocked_slots));
    while (!trays_exist(&trays))
        model_spin();
    void *objects[2] = {use(neighbours[index])};
    weir__trays_put(&trays, &pool->slots, &shelf, objects, 1);
    model_stall();
    for (size_t n = weir__trays_get(&trays, &pool->slots, &shelf, objects, 2); n;)
        REQUIRE(!weir_release(pool, use(objects[--n])));
}

static void the_trays_are_empty(void) {
    weir__trays_free(&trays, &unlocked_slots);
    nothing_is_lost();
}

CHECK(a_tray_passes_on_what_was_written_to_its_objects, 2, two_objects_and_no_trays, put_and_get,
      the_trays_are_empty)

/* Two pushes of one tray must write its link in order. The model never reorders the stores to one
 * atomic word, so a plain word stands in for the link. The two threads share no shelf. */

static int link_as_plain_word;
static int times_emptied;

static void two_objects_and_their_tray(void) {
    two_objects_and_no_trays();
    REQUIRE(weir__trays_provide(&trays, &unlocked_slots));
}

static void push_in_turn(int index) {
    struct stack own;
    void *object;
    stack_init(&own);
    for (; model_tally(&times_emptied, 0) < index; model_step())
        model_spin();
    weir__trays_put(&trays, &pool->slots, &own, &neighbours[index], 1);
    REQUIRE(link_as_plain_word++ == index);
    REQUIRE(weir__trays_get(&trays, &pool->slots, &own, &object, 1) == 1);
    model_tally(&times_emptied, 1);
}

static void both_go_back(void) {
    REQUIRE(!weir_release_many(pool, neighbours, 2));
    the_trays_are_empty();
}

CHECK(each_push_of_a_tray_comes_after_the_last, 2, two_objects_and_their_tray, push_in_turn,
      both_go_back)

/* The lock-free stack, with one operation frozen before each of its atomic steps in turn. What
 * other threads would do meanwhile runs right there, so every run is the same. */
#include "base/sync.h"
#include "check.h"
#include <criterion/criterion.h>

static void before_step(void);

#undef SYNC_LOAD
#undef SYNC_STORE
#undef SYNC_CAS
#define SYNC_LOAD(at, order) (before_step(), atomic_load(at))
#define SYNC_STORE(at, value, order) (before_step(), atomic_store(at, value))
#define SYNC_CAS(at, expected, value, order)                                                       \
    (before_step(), atomic_compare_exchange_strong(at, expected, value))
#include "base/stack.h"

enum { INDICES = 8, ON_STACK = 6 };

static _Atomic uint32_t link_words[INDICES];
static const struct table links = {
    .entry_size = sizeof *link_words, .first_bits = 3, .segments[3] = (char *)link_words};
static struct stack stack;
static bool taken[INDICES];

static int steps_until_freeze;
static void (*meanwhile)(void);

static void before_step(void) {
    if (steps_until_freeze && !--steps_until_freeze)
        meanwhile();
}

static uint32_t take(uint32_t index) {
    CHECK(index < INDICES && !taken[index]);
    taken[index] = true;
    return index;
}

static uint32_t pop(void) {
    return take(stack_pop_one(&stack, &links));
}

static void push(uint32_t index) {
    CHECK(stack_push_one(&stack, &links, index));
    taken[index] = false;
}

/* Returns how many steps the operation has. After each run, no index is lost or there twice. */
static int freeze_at_each_step(void (*operation)(void), void (*others)(void)) {
    meanwhile = others;
    for (int step = 1;; step++) {
        stack_init(&stack);
        for (uint32_t index = 0; index < INDICES; index++)
            taken[index] = true;
        for (uint32_t index = 0; index < ON_STACK; index++)
            push(index);

        steps_until_freeze = step;
        operation();
        if (steps_until_freeze) {
            steps_until_freeze = 0;
            return step - 1;
        }
        while (!stack_is_empty(&stack))
            pop();
        for (uint32_t index = 0; index < INDICES; index++)
            CHECK(taken[index]);
    }
}

static void pop_one(void) {
    pop();
}

static void pop_three(void) {
    struct slot_list list = stack_pop(&stack, &links, 3);
    CHECK(list.count == 3 || (list.count == 2 && !steps_until_freeze)); /* a retry takes fewer */
    steps_until_freeze += steps_until_freeze ? INDICES : 0; /* the walk below is not the stack's */
    while (list.count)
        take(slot_list_shift(&list, &links));
}

static void push_one(void) {
    push(ON_STACK);
}

static uint32_t changes;

/* Ends with the same index on top, but the one that it linked to is gone. */
static void change_and_restore_the_top(void) {
    uint32_t top = pop();
    pop();
    push(ON_STACK + 1);
    for (uint32_t made = 4; made < changes; made += 2)
        push(pop());
    push(top);
}

Test(stack, a_stalled_pop_retries_though_the_same_index_is_back_on_top) {
    for (changes = 4; changes <= 65536; changes *= 2) {
        CHECK(freeze_at_each_step(pop_one, change_and_restore_the_top) >= 3);
        CHECK(freeze_at_each_step(pop_three, change_and_restore_the_top) >= 5);
    }
}

Test(stack, the_tag_has_thirty_six_bits_and_wraps_without_touching_the_index) {
    uint64_t last_tag = ((UINT64_C(1) << 36) - 1) << INDEX_BITS;
    CHECK_EQ(head_after(last_tag - (UINT64_C(1) << INDEX_BITS), 5), last_tag | 5);
    CHECK_EQ(head_after(last_tag | 3, 5), 5);
}

/* Would never return if the frozen operation held anything. */
static void empty_and_refill_in_reverse(void) {
    uint32_t indices[ON_STACK];
    for (size_t i = 0; i < ON_STACK; i++)
        indices[i] = pop();
    for (size_t i = 0; i < ON_STACK; i++)
        push(indices[i]);
}

Test(stack, a_frozen_push_or_pop_holds_nobody_up) {
    CHECK(freeze_at_each_step(push_one, empty_and_refill_in_reverse) >= 3);
    CHECK(freeze_at_each_step(pop_one, empty_and_refill_in_reverse) >= 3);
    CHECK(freeze_at_each_step(pop_three, empty_and_refill_in_reverse) >= 5);
}

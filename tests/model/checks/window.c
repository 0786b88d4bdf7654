/* A compact pool beside trims and refills. A page that was given back reads as "in use", so a
 * second release is refused only if no window covers that page, and the library sees its slot
 * vacant. */
#include "common.h"

enum { COUNT = 4, PAGE = 128 };

static struct object *objects[COUNT]; /* by address */
static weir_cache *cache;
static mailbox trimmed;

static void expect_misuse(const weir_misuse *misuse, void *context) {
    (void)context;
    REQUIRE(misuse->kind == WEIR_MISUSE_NOT_IN_USE);
}

/* Only the lowest stays in use. The cache has yet to aim its window. */
static void one_held_below_three_free(void) {
    pool = weir_create(&(weir_config){.object_size = PAGE,
                                      .initial = COUNT,
                                      .capacity = COUNT,
                                      .cache_size = 2,
                                      .flags = WEIR_COMPACT,
                                      .on_misuse = expect_misuse});
    REQUIRE(pool && (cache = weir_cache_open(pool)));
    for (int i = 0, at; i < COUNT; i++) {
        struct object *object = take();
        for (at = i; at && (uintptr_t)objects[at - 1] > (uintptr_t)object; at--)
            objects[at] = objects[at - 1];
        objects[at] = object;
    }
    for (int i = 1; i < COUNT; i++)
        give(objects[i]);
}

static void release_the_free_ones_again(void) {
    for (int i = 1; i < COUNT; i++)
        REQUIRE(weir_cache_release(cache, objects[i]) == EALREADY);
}

static void trim_or_aim(int index) {
    if (index == 0) {
        weir_trim(pool, 0);
        post(&trimmed, pool);
        return;
    }
    model_stall();
    model_stall_within(12);
    REQUIRE(weir_cache_release(cache, objects[0]) == 0);
    collect(&trimmed);
    release_the_free_ones_again();
}

CHECK(a_window_that_is_aimed_during_a_trim_covers_no_blank_page, 2, one_held_below_three_free,
      trim_or_aim, nothing_is_lost)

/* The owner has stored its limit and seen no blank page, and nothing else tells the trim of it. */
static void trim_after_or_aim(int index) {
    if (index == 0) {
        await_turn(1);
        trim_or_aim(0);
        return;
    }
    model_tally(&turn, between(0, 1));
    REQUIRE(weir_cache_release(cache, objects[0]) == 0);
    model_tally(&turn, 1);
    collect(&trimmed);
    release_the_free_ones_again();
}

CHECK(a_trim_closes_a_window_that_was_aimed_before_it, 2, one_held_below_three_free,
      trim_after_or_aim, nothing_is_lost)

static void one_held_below_three_trimmed(void) {
    one_held_below_three_free();
    REQUIRE(weir_trim(pool, 0) == COUNT - 1);
}

/* The second releases find their slots vacant or free, and must not get a blank mark for either.
 * Without the first release there is no window, and the library judges them all. */
static void refill_or_release_again(int index) {
    if (index == 0) {
        REQUIRE(weir_reserve(pool, (size_t)between(2, COUNT)) == 0);
        model_tally(&turn, 1);
        return;
    }
    bool aims = one_in(2);
    await_turn(between(0, 1));
    REQUIRE(!aims || weir_cache_release(cache, objects[0]) == 0);
    release_the_free_ones_again();
    REQUIRE(aims || weir_cache_release(cache, objects[0]) == 0);
}

CHECK(a_slot_that_is_being_refilled_never_looks_in_use, 2, one_held_below_three_trimmed,
      refill_or_release_again, nothing_is_lost)

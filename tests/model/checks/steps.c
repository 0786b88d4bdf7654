/* Long calls go in steps, here of four objects, and overlap one another in between. */
#include "common.h"

enum { MOST = 12, BULK = 6, ENOUGH = BULK + 2 };

static void twelve(void) {
    weir_config config = {.initial = one_in(3) ? 0 : MOST, .capacity = MOST};
    create(one_in(3) ? with_hooks(config) : config);
}

/* Each of these counts as using one object. */
static void make_a_long_call(void) {
    if (one_in(3))
        weir_trim(pool, (size_t)between(0, 4));
    else if (one_in(2))
        REQUIRE(weir_reserve(pool, (size_t)between(BULK, ENOUGH)) == 0);
    else
        REQUIRE(weir_set_capacity(pool, (size_t)between(ENOUGH, MOST)) == 0);
}

static void take_many_or_make_long_calls(int index) {
    void *objects[BULK];
    for (int rounds = between(1, 2); rounds--;) {
        if (index) {
            make_a_long_call();
            continue;
        }
        REQUIRE(weir_acquire_many(pool, objects, BULK) == 0);
        use_and_release(objects, BULK);
    }
}

CHECK(long_calls_that_overlap_fail_nobody, 3, twelve, take_many_or_make_long_calls, nothing_is_lost)

static void take_half(int index) {
    (void)index;
    void *objects[BULK];
    REQUIRE(weir_acquire_many(pool, objects, BULK) == 0);
    use_and_release(objects, BULK);
}

CHECK(bulk_acquires_in_steps_keep_what_they_claimed, 2, twelve, take_half, nothing_is_lost)

static int trimmed;

static void twelve_built(void) {
    weir_config config = {.initial = MOST, .capacity = MOST};
    create(one_in(2) ? with_hooks(config) : config);
}

static void trim_to_three(int index) {
    (void)index;
    model_tally(&trimmed, (int)weir_trim(pool, 3));
}

static void three_are_left(void) {
    REQUIRE(trimmed == MOST - 3 && stats().built == 3);
    nothing_is_lost();
}

CHECK(trims_that_overlap_keep_what_they_were_told_to, 3, twelve_built, trim_to_three,
      three_are_left)

static void lower_or_use(int index) {
    if (index == 2)
        cycle(1);
    else
        REQUIRE(weir_set_capacity(pool, (size_t)between(2, 9)) == 0);
}

static void no_surplus_is_left(void) {
    REQUIRE(stats().built <= stats().capacity);
    nothing_is_lost();
}

CHECK(lowerings_that_overlap_leave_no_surplus, 3, twelve_built, lower_or_use, no_surplus_is_left)

static void compact(void) {
    create_checked((weir_config){.initial = 4, .capacity = 4, .flags = WEIR_COMPACT});
}

/* A first word of zeros is an object's own here, and a trimmed page's too. */
static void trim_or_release_zeros(int index) {
    for (int round = 0; round < 2; round++) {
        if (index == 0) {
            weir_trim(pool, (size_t)between(0, 1));
            continue;
        }
        struct object *object = try_take();
        REQUIRE(object && !object->user);
        use(object)->user = 0;
        REQUIRE(weir_release(pool, object) == 0);
    }
}

CHECK(a_compact_pool_tells_its_objects_from_blank_pages, 3, compact, trim_or_release_zeros,
      nothing_is_lost)

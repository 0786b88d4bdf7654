/* Narrow windows that only one ordering closes, and that random calls seldom find. Threads take
 * turns through a tally, which orders nothing. */
#include "common.h"

static void two_unbuilt_and_no_caches(void) {
    create((weir_config){
        .capacity = 2, .cache_size = WEIR_NO_CACHE, .growth = WEIR_GROW_STEP, .grow_step = 1});
}

static void reserve_or_take_both(int index) {
    if (index == 0) {
        await_turn(1);
        REQUIRE(weir_reserve(pool, 2) == 0);
        model_tally(&turn, 1);
        return;
    }
    struct object *first = take();
    model_tally(&turn, 1);
    await_turn(2);
    give(take());
    give(first);
}

CHECK(whoever_finds_the_pool_full_finds_what_filled_it, 2, two_unbuilt_and_no_caches,
      reserve_or_take_both, nothing_is_lost)

static weir_cache *older;

static void one_cache_is_open(void) {
    REQUIRE((pool = weir_create(&(weir_config){.object_size = 64, .cache_size = 2})));
    REQUIRE((older = weir_cache_open(pool)));
}

/* Closing a cache moves the newest to its place, where a count that began earlier finds it. */
static void count_or_replace_the_cache(int index) {
    if (index == 0) {
        model_stall_within(3);
        model_tally(&turn, 1);
        REQUIRE(weir_in_use(pool) == 0);
        return;
    }
    await_turn(1);
    REQUIRE(weir_cache_open(pool));
    weir_cache_close(older);
}

CHECK(a_count_can_meet_a_cache_that_is_newer_than_itself, 2, one_cache_is_open,
      count_or_replace_the_cache, destroy)

static weir_waiter waiter;

static void told_of_room(weir_waiter *told, void *object, int error) {
    REQUIRE(told == &waiter && !object && error == EAGAIN);
}

static void room_is_kept(void) {
    create(with_hooks((weir_config){.capacity = 1}));
    void *only = take(), *none;
    waiter.ready = told_of_room;
    REQUIRE(weir_acquire_async(pool, &waiter, &none) == EINPROGRESS);
    REQUIRE(weir_discard(pool, only) == 0);
}

static void shut_down_or_cancel(int index) {
    if (index == 0) {
        weir_shutdown(pool);
        model_tally(&turn, 1);
        return;
    }
    await_turn(between(0, 1));
    REQUIRE(!weir_waiter_cancel(&waiter));
    memset(&waiter, 0, sizeof waiter); /* this races with the pool, if it still looks */
}

CHECK(a_waiter_whose_room_a_shutdown_took_can_be_freed, 2, room_is_kept, shut_down_or_cancel,
      destroy)

static struct object *leaked;
static weir_leak first_report;

static void compare_with_the_first(const weir_leak *leak, void *context) {
    (void)context;
    if (!first_report.site)
        first_report = *leak;
    REQUIRE((leak->site == first_report.site) == (leak->thread == first_report.thread));
}

static void the_only_one_has_been_reported(void) {
    create((weir_config){.capacity = 1, .leak_sample = 1, .on_leak = compare_with_the_first});
    leaked = take();
    REQUIRE(weir_report_leaks(pool, 0) == 1);
}

/* The report has read the old holder's time when the object changes hands. */
static void report_or_take_over(int index) {
    if (index == 0) {
        model_stall_within(8);
        weir_report_leaks(pool, 0);
        return;
    }
    void *object;
    give(leaked);
    REQUIRE(!weir_acquire_many(pool, &object, 1));
    leaked = object;
}

static void give_the_leaked_one(void) {
    give(leaked);
    nothing_is_lost();
}

CHECK(a_leak_report_mixes_no_two_holders, 2, the_only_one_has_been_reported, report_or_take_over,
      give_the_leaked_one)

/* Capacity is exact: while the threads together want no more than there is, none of them fails. */
#include "common.h"

static int each;

static void just_enough(void) {
    each = between(1, 2);
    size_t capacity = 3 * (size_t)each;
    create((weir_config){.initial = capacity, .capacity = capacity});
}

/* Enough rounds for the caches to reopen, and be drained again. */
static void take_a_share(int index) {
    (void)index;
    for (int rounds = between(1, 5); rounds--;)
        cycle(between(1, each));
}

CHECK(no_acquire_fails_while_an_object_is_free, 3, just_enough, take_a_share, nothing_is_lost)

static void just_enough_and_no_heavy_fence(void) {
    model_refuse_heavy_fence(true);
    just_enough();
}

CHECK(capacity_is_exact_with_real_fences, 3, just_enough_and_no_heavy_fence, take_a_share,
      nothing_is_lost)

static void open_and_close_caches(int index) {
    (void)index;
    for (int round = 0; round < 2; round++) {
        weir_cache *cache = weir_cache_open(pool);
        REQUIRE(cache);
        REQUIRE(weir_cache_release(cache, use(weir_cache_acquire(cache))) == 0);
        weir_cache_close(cache);
    }
}

CHECK(caches_open_and_close_during_a_drain, 3, just_enough, open_and_close_caches, nothing_is_lost)

static void too_few(void) {
    create((weir_config){.initial = 2, .capacity = 2});
}

static void compete(int index) {
    (void)index;
    for (int round = 0; round < 4; round++) {
        struct object *object = try_take();
        REQUIRE(object || errno == ENOBUFS);
        if (object)
            give(object);
    }
}

CHECK(a_spent_pool_loses_nothing, 3, too_few, compete, nothing_is_lost)

/* Exactness lapses here, as documented, but no object may be shared. */
static void compete_in_a_sandbox(int index) {
    if (index == 0) {
        model_stall();
        model_refuse_heavy_fence(true);
    }
    compete(index);
}

CHECK(a_refused_heavy_fence_shares_no_object, 3, too_few, compete_in_a_sandbox, destroy)

static struct object *held;

static void give_the_held_one(void) {
    give(held);
    nothing_is_lost();
}

static void two_and_scarce(void) {
    create((weir_config){.initial = 3, .capacity = 3, .cache_size = 4});
    held = take();
    force_a_drain();
}

static int stage;
static bool after_the_mode;

static void await_stage(int wanted) {
    for (; model_tally(&stage, 0) < wanted; model_step())
        model_spin();
}

/* Stops an acquire between its look at the mode and its pop, and again after that pop. */
static bool stop_around_the_pop(const char *site) {
    bool popping = after_the_mode && strstr(site, "base/stack.h");
    after_the_mode = strstr(site, "pool/acquire.c");
    if (!popping && !model_tally(&stage, 0))
        return false;
    int now = model_tally(&stage, 1);
    await_stage(now + 1);
    return now > 1;
}

/* During one acquire the pool reopens, a cache takes both objects, and is drained again. */
static void stall_or_reopen(int index) {
    if (index == 0) {
        model_watch(stop_around_the_pop);
        cycle(1);
        return;
    }
    await_stage(1);
    for (int rounds = between(1, 3); rounds--;)
        cycle(2);
    model_tally(&stage, 1);
    await_stage(3);
    force_a_drain();
    model_tally(&stage, 1);
}

CHECK(a_pool_that_is_scarce_again_is_not_taken_for_unchanged, 2, two_and_scarce, stall_or_reopen,
      give_the_held_one)

static void four(void) {
    weir_config config = {.initial = (size_t)between(0, 4), .capacity = 4};
    create(one_in(3) ? with_hooks(config) : config);
}

static void three_and_one(int index) {
    void *objects[3];
    for (int round = 0; round < (index ? 4 : 2); round++) {
        if (index) {
            cycle(1);
            continue;
        }
        if (one_in(2))
            REQUIRE(weir_acquire_many(pool, objects, 3) == 0);
        else
            REQUIRE(weir_acquire_some(pool, objects, 3) == 3);
        use_and_release(objects, 3);
    }
}

CHECK(a_bulk_acquire_that_fits_succeeds, 2, four, three_and_one, nothing_is_lost)

static void four_for_ever(void) {
    create((weir_config){.initial = 4, .cache_size = WEIR_NO_CACHE, .growth = WEIR_GROW_NEVER});
}

/* The discard rewrites a link that the bulk acquire may be about to follow. */
static void three_or_discard(int index) {
    void *objects[3];
    if (index) {
        REQUIRE(weir_discard(pool, take()) == 0);
        return;
    }
    model_stall_within(32);
    REQUIRE(weir_acquire_many(pool, objects, 3) == 0);
    use_and_release(objects, 3);
}

CHECK(a_stale_walk_fails_no_bulk_acquire, 2, four_for_ever, three_or_discard, nothing_is_lost)

static void four_with_one_held(void) {
    four();
    held = take();
}

static void ask_for_all_four(int index) {
    void *objects[4];
    for (int round = 0; round < 2; round++) {
        if (index)
            cycle(1);
        else
            REQUIRE(weir_acquire_many(pool, objects, 4) == ENOBUFS);
    }
}

CHECK(a_failed_bulk_acquire_fails_nobody_else, 3, four_with_one_held, ask_for_all_four,
      give_the_held_one)

static void compete_in_bulk(int index) {
    (void)index;
    void *objects[3];
    for (int round = 0; round < 2; round++) {
        size_t n = (size_t)between(2, 3);
        if (one_in(2))
            use_and_release(objects, weir_acquire_some(pool, objects, n));
        else if (weir_acquire_many(pool, objects, n) == 0)
            use_and_release(objects, n);
    }
}

CHECK(competing_bulk_acquires_lose_nothing, 3, four, compete_in_bulk, nothing_is_lost)

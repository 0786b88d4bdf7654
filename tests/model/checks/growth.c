/* Objects are built and destructed, and the capacity changes, while other threads work. */
#include "common.h"
#include <string.h>

static size_t grow_by_a_few(size_t built, void *context) {
    (void)built, (void)context;
    model_step();
    return (size_t)between(0, 3);
}

static void unbounded(void) {
    if (one_in(3))
        create((weir_config){.growth = WEIR_GROW_CUSTOM, .grow = grow_by_a_few});
    else
        create((weir_config){.growth = one_in(2) ? WEIR_GROW_GEOMETRIC : WEIR_GROW_DEFAULT});
}

static void cycle_a_few(int index) {
    (void)index;
    cycle(between(1, 4));
    cycle(between(1, 2));
}

CHECK(an_unbounded_pool_grows_under_its_users, 3, unbounded, cycle_a_few, destroy)

static void one_built_and_no_caches(void) {
    create((weir_config){
        .initial = 1, .cache_size = WEIR_NO_CACHE, .growth = WEIR_GROW_STEP, .grow_step = 1});
}

static int steps_in_the_stack;

static bool stop_in_the_stack(const char *site) {
    if (!site || !strstr(site, "stack.h") || --steps_in_the_stack)
        return false;
    model_tally(&turn, 1);
    await_turn(2);
    return true;
}

/* A pop that stalls after reading the head goes on to follow links that others have set since, to
 * objects that did not exist when it began. */
static void walk_or_grow(int index) {
    void *objects[2];
    if (index) {
        await_turn(1);
        cycle(2);
        model_tally(&turn, 1);
        return;
    }
    cycle(1); /* which leaves it on the loose stack */
    steps_in_the_stack = between(1, 3);
    model_watch(stop_in_the_stack);
    REQUIRE(weir_acquire_some(pool, objects, 2) == 2);
    give(objects[0]);
    give(objects[1]);
}

CHECK(a_stalled_pop_can_follow_a_link_to_a_new_object, 2, one_built_and_no_caches, walk_or_grow,
      destroy)

static void three_unbuilt(void) {
    weir_config config = {.capacity = 3};
    if (one_in(2))
        config = (weir_config){.capacity = 3, .growth = WEIR_GROW_STEP, .grow_step = 2};
    create(one_in(2) ? with_hooks(config) : config);
}

static void cycle_one(int index) {
    (void)index;
    for (int rounds = between(1, 3); rounds--;)
        cycle(1);
}

CHECK(growth_stops_at_the_capacity_and_fails_nobody, 3, three_unbuilt, cycle_one, nothing_is_lost)

static void reserve_or_cycle(int index) {
    if (index)
        cycle_one(index);
    else
        REQUIRE(weir_reserve(pool, (size_t)between(1, 3)) == 0);
}

CHECK(reserving_fails_nobody, 3, three_unbuilt, reserve_or_cycle, nothing_is_lost)

static void constructs_fail(void) {
    create(with_hooks((weir_config){.capacity = 3}));
    failing_constructs = between(1, 3);
}

static void put_up_with_failure(int index) {
    (void)index;
    for (int round = 0; round < 2; round++) {
        struct object *object = try_take();
        REQUIRE(object || errno == EDOM);
        if (object)
            give(object);
    }
}

CHECK(a_failed_construct_costs_no_capacity, 3, constructs_fail, put_up_with_failure,
      nothing_is_lost)

static void discard_some(int index) {
    (void)index;
    for (int round = 0; round < 3; round++) {
        if (one_in(2))
            cycle(1);
        else
            REQUIRE(weir_discard(pool, take()) == 0);
    }
}

CHECK(a_discard_frees_its_share_of_the_capacity, 3, three_unbuilt, discard_some, nothing_is_lost)

static int spoil_some(void *object, void *context) {
    (void)context;
    use(object);
    return one_in(2);
}

static void resets_fail(void) {
    create(with_hooks((weir_config){.capacity = 3, .reset = spoil_some}));
}

CHECK(a_failed_reset_costs_no_capacity, 3, resets_fail, cycle_one, nothing_is_lost)

static void four_built(void) {
    weir_config config = {.initial = 4, .capacity = 4};
    create(one_in(2) ? with_hooks(config) : config);
}

/* The trim counts as using one. */
static void trim_or_cycle(int index) {
    for (int round = 0; round < 2; round++) {
        if (index)
            cycle(between(1, index));
        else
            weir_trim(pool, (size_t)between(0, 1));
    }
}

CHECK(a_trim_spares_objects_in_use_and_fails_nobody, 3, four_built, trim_or_cycle, nothing_is_lost)

/* Two threads hold one each, so the capacity can always fall to 2. */
static void resize_or_cycle(int index) {
    if (index) {
        cycle_one(index);
        return;
    }
    REQUIRE(weir_set_capacity(pool, 2) == 0);
    REQUIRE(stats().built <= 2);
    if (one_in(2))
        REQUIRE(weir_set_capacity(pool, 4) == 0);
}

CHECK(lowering_the_capacity_fails_nobody_who_fits, 3, four_built, resize_or_cycle, nothing_is_lost)

static void two_built(void) {
    create((weir_config){.initial = 2, .capacity = 2});
}

/* The new objects lie in a second extent. */
static void raise_or_compete(int index) {
    if (index == 0)
        REQUIRE(weir_set_capacity(pool, 24) == 0);
    void *objects[12];
    size_t n = 0;
    for (size_t wanted = index ? 3 : 12; wanted--;)
        if ((objects[n] = try_take()))
            use(objects[n++]);
    REQUIRE(index || n == 12);
    while (n)
        give(objects[--n]);
}

CHECK(a_raised_capacity_is_there_at_once, 3, two_built, raise_or_compete, nothing_is_lost)

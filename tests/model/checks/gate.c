/* The gate: an owner that is anywhere in a hit or a miss, against a drain. */
#include "common.h"

static struct object *held;

static void give_the_held_one(void) {
    give(held);
    nothing_is_lost();
}

/* Goes through the loose stack until the caches have reopened, and then fills the caller's. */
static void calm_down(void) {
    for (int round = 0; round < WEIR_CALM_OPERATIONS + 4; round++)
        cycle(1);
}

static bool costs_nothing_since(struct costs then) {
    struct costs now = model_costs();
    return now.locks == then.locks && now.tried_locks == then.tried_locks &&
           now.system_calls == then.system_calls && now.locked_steps == then.locked_steps;
}

/* Enough for two threads to hold two each. */
static void four_and_one_held(void) {
    create((weir_config){.initial = 5, .capacity = 5});
    held = take();
}

/* A drain that stays, or that reopens at once as a fork's does. */
static void drain_now_and_then(void) {
    for (int drains = between(1, 3); drains--;) {
        model_stall();
        if (one_in(2))
            force_a_drain();
        else
            model_fork(false);
    }
}

static void hit_or_drain(int index) {
    if (index == 0)
        drain_now_and_then();
    for (int rounds = index ? between(2, 6) : 0; rounds--;)
        cycle(between(1, 2));
}

CHECK(a_drain_settles_whose_every_move_is, 3, four_and_one_held, hit_or_drain, give_the_held_one)

static void roomy_caches(void) {
    create((weir_config){.initial = 6, .capacity = 6, .cache_size = (size_t)between(3, 6)});
    held = take();
}

/* The bulk acquire often asks for more than its cache has, and the other needs all the rest. */
static void move_in_bulk_or_drain(int index) {
    void *objects[3];
    if (index == 0)
        drain_now_and_then();
    for (int rounds = index ? between(2, 4) : 0; rounds--;) {
        size_t n = (size_t)between(1, 1 + index);
        if (one_in(2))
            model_stall_within(4);
        REQUIRE(weir_acquire_many(pool, objects, n) == 0);
        use_and_release(objects, n);
    }
}

CHECK(a_bulk_move_hides_nothing_from_a_drain, 3, roomy_caches, move_in_bulk_or_drain,
      give_the_held_one)

static int steps_to_stop, stopped, resumed;

static bool stop_in_a_hit(const char *site) {
    if (!strstr(site, "weir/inline.h") || model_tally(&steps_to_stop, -1))
        return false;
    model_tally(&stopped, 1);
    for (; !model_tally(&resumed, 0); model_step())
        model_spin();
    return true;
}

static void stop_or_take_the_rest(int index) {
    if (index) {
        cycle(2);
        steps_to_stop = between(1, 12);
        model_watch(stop_in_a_hit);
        while (!model_tally(&stopped, 0))
            cycle(1);
        return;
    }
    for (; !model_tally(&stopped, 0); model_step())
        model_spin();
    cycle(3);
    force_a_drain();
    model_tally(&resumed, 1);
}

CHECK(a_drain_never_waits_for_a_thread_stopped_in_a_hit, 2, four_and_one_held,
      stop_or_take_the_rest, give_the_held_one)

enum { FRESH = -1 };

static int make_fresh(void *object, void *context) {
    (void)context;
    use(object)->user = FRESH;
    return 0;
}

static void needs_the_library(void) {
    static const struct object prototype = {.user = FRESH};
    weir_config config = {.object_size = sizeof prototype, .capacity = 3};
    if (one_in(3))
        config.flags = WEIR_WIPE;
    else if (one_in(2))
        config.reset = make_fresh;
    else
        config.prototype = &prototype;
    create_checked(config);
}

/* An object that is new or wiped is all zeros, so thread 0 uses none. */
static void expect_fresh_objects(int index) {
    if (index == 0) {
        model_fork(false);
        return;
    }
    for (int rounds = between(1, 3); rounds--;) {
        struct object *object = try_take();
        REQUIRE(object && (object->user == FRESH || !object->user));
        give(object);
    }
}

CHECK(a_drain_takes_no_object_before_the_library_has_seen_it, 4, needs_the_library,
      expect_fresh_objects, nothing_is_lost)

static void only_one(void) {
    create((weir_config){.initial = 1, .capacity = 1});
}

static mailbox about_to_release;

/* The object is taken, discarded and its page given back, all before its release has returned. */
static void release_or_snatch(int index) {
    if (index == 0) {
        struct object *object = take();
        post(&about_to_release, object);
        model_stall_within(12);
        give(object);
        return;
    }
    collect(&about_to_release);
    void *object;
    REQUIRE(weir_acquire_timed(pool, WEIR_FOREVER, &object) == 0);
    REQUIRE(weir_discard(pool, use(object)) == 0);
    weir_trim(pool, 0);
}

CHECK(a_releaser_that_is_still_inside_leaves_its_object_alone, 2, only_one, release_or_snatch,
      nothing_is_lost)

static weir_cache *real_time;
static mailbox reopened;

static void with_a_real_time_cache(void) {
    create_as_given(
        (weir_config){.initial = 5, .capacity = 5, .cache_size = (size_t)between(1, 4)});
    REQUIRE((real_time = weir_cache_open(pool)));
    held = take();
}

static bool try_in_real_time(void) {
    struct costs before = model_costs();
    struct object *object = weir_cache_try_acquire(real_time);
    REQUIRE(model_costs().tried_locks == before.tried_locks);
    REQUIRE(!object || weir_cache_release(real_time, use(object)) == 0);
    REQUIRE(model_costs().locks == before.locks);
    REQUIRE(model_costs().system_calls == before.system_calls);
    return object;
}

static void drain_or_keep_time(int index) {
    if (index == 0) {
        drain_now_and_then();
        calm_down();
        post(&reopened, pool);
        return;
    }
    for (int rounds = between(0, 4); rounds--;)
        try_in_real_time();
    collect(&reopened);
    for (int round = 0; round < WEIR_CALM_OPERATIONS; round++)
        REQUIRE(try_in_real_time());
    struct costs before = model_costs();
    REQUIRE(try_in_real_time() && costs_nothing_since(before));
}

CHECK(a_real_time_thread_goes_back_to_hits_with_no_lock, 2, with_a_real_time_cache,
      drain_or_keep_time, give_the_held_one)

static mailbox all_failed;

static void spent(void) {
    only_one();
    REQUIRE((real_time = weir_cache_open(pool)));
    held = take();
    force_a_drain();
}

/* Each refused pop moves `top` again, and the owner must keep putting it back. */
static void fail_again_and_again(int index) {
    if (index == 0) {
        force_a_drain();
        post(&all_failed, pool);
        return;
    }
    REQUIRE(!weir_cache_acquire(real_time));
    struct costs before = model_costs();
    for (int rounds = between(1, 3); rounds--;)
        REQUIRE(!weir_cache_try_acquire(real_time));
    REQUIRE(costs_nothing_since(before));
    collect(&all_failed);
    REQUIRE(weir_cache_release(real_time, held) == 0);
}

CHECK(a_parked_owner_fails_with_no_locked_step, 2, spent, fail_again_and_again, nothing_is_lost)

static void three_with_hits(void) {
    create_as_given(
        (weir_config){.initial = 3, .capacity = 3, .cache_size = (size_t)between(1, 4)});
}

/* Exactness lapses while the fence is refused, as documented. */
static void compete_while_the_fence_comes_and_goes(int index) {
    void *objects[2];
    for (int round = 0; round < 3; round++) {
        if (index == 0)
            model_refuse_heavy_fence(round < 2);
        struct object *object = try_take();
        if (object)
            give(object);
        use_and_release(objects, weir_acquire_some(pool, objects, 2));
    }
}

static void hits_are_back(void) {
    calm_down();
    REQUIRE(weir_trim(pool, 0) == 3); /* each drain tries the heavy fence again */
    calm_down();
    struct costs before = model_costs();
    cycle(1);
    REQUIRE(costs_nothing_since(before));
    nothing_is_lost();
}

CHECK(a_heavy_fence_that_comes_back_brings_back_hits, 3, three_with_hits,
      compete_while_the_fence_comes_and_goes, hits_are_back)

static mailbox all_cached, served;

/* No drain can reach the objects, so their owner's next call must give them up. */
static void hoard_or_wait(int index) {
    if (index == 0) {
        cycle(3);
        model_refuse_heavy_fence(true);
        post(&all_cached, pool);
        while (!load_relaxed(&served)) {
            struct object *object = try_take();
            if (object)
                give(object);
            model_spin();
        }
        return;
    }
    collect(&all_cached);
    void *objects[2];
    for (int i = 0; i < 2; i++)
        REQUIRE(weir_acquire_timed(pool, WEIR_FOREVER, &objects[i]) == 0);
    use_and_release(objects, 2);
    post(&served, pool);
}

static void nothing_is_lost_with_the_fence(void) {
    model_refuse_heavy_fence(false);
    nothing_is_lost();
}

CHECK(a_cache_that_a_drain_had_to_skip_goes_to_the_waiters, 2, three_with_hits, hoard_or_wait,
      nothing_is_lost_with_the_fence)

static void hoard_or_try_twice(int index) {
    if (index == 0) {
        cycle(3);
        post(&all_cached, pool);
        collect(&served);
        return;
    }
    void *objects[3];
    collect(&all_cached);
    model_refuse_heavy_fence(true);
    use_and_release(objects, weir_acquire_some(pool, objects, 3));
    model_refuse_heavy_fence(false);
    cycle(3);
    post(&served, pool);
}

CHECK(a_skipped_cache_is_drained_once_the_fence_is_back, 2, three_with_hits, hoard_or_try_twice,
      nothing_is_lost)

/* Each takes the id and the cache of one that has exited, unless a drain is closing that cache. */
static void start_late_or_drain(int index) {
    if (index == 0)
        drain_now_and_then();
    for (int i = 1; i < index; i++)
        model_stall();
    for (int rounds = index ? between(1, 2) : 0; rounds--;)
        REQUIRE(weir_release(pool, use(weir_acquire(pool))) == 0);
}

CHECK(an_id_passes_on_while_drains_close_its_cache, 4, four_and_one_held, start_late_or_drain,
      give_the_held_one)

/* A thread's array starts with room for 14. */
static void large_caches(void) {
    create(
        (weir_config){.capacity = 18, .cache_size = 16, .growth = WEIR_GROW_STEP, .grow_step = 6});
    held = take();
}

static void outgrow_the_array_or_look(int index) {
    void *objects[16];
    if (index == 1) {
        REQUIRE(weir_release(pool, use(weir_acquire(pool))) == 0);
        REQUIRE(weir_acquire_many(pool, objects, 16) == 0);
        use_and_release(objects, 16);
        return;
    }
    for (int round = 0; round < 3; round++) {
        model_stall();
        if (index)
            REQUIRE(weir_release(pool, use(weir_acquire(pool))) == 0);
        else if (one_in(2))
            model_fork(false);
        else
            REQUIRE(weir_in_use(pool) <= 18);
    }
}

CHECK(a_cache_keeps_its_objects_when_its_array_grows, 3, large_caches, outgrow_the_array_or_look,
      give_the_held_one)

static void with_real_fences(void) {
    create_as_given((weir_config){.initial = 3,
                                  .capacity = 3,
                                  .cache_size = (size_t)between(2, 4),
                                  .flags = WEIR_NO_MEMBARRIER});
    held = take();
}

/* The owner's cache is open when the drain begins, so every move that meets it is a fenced hit. */
static void fenced_hit_or_drain(int index) {
    if (index == 0) {
        await_turn(1);
        force_a_drain();
        cycle(1);
        return;
    }
    cycle(1);
    struct object *object = one_in(2) ? take() : NULL;
    model_tally(&turn, 1);
    model_stall_within(8);
    if (object)
        give(object);
    for (int rounds = between(0, 2); rounds--;)
        cycle(1);
}

CHECK(a_fenced_hit_and_a_drain_see_each_other, 2, with_real_fences, fenced_hit_or_drain,
      give_the_held_one)

static void four_and_no_ids_taken(void) {
    REQUIRE((pool = weir_create(&(weir_config){.object_size = sizeof(struct object),
                                               .initial = 4,
                                               .capacity = 4,
                                               .cache_size = (size_t)between(1, 3),
                                               .flags = one_in(3) ? WEIR_NO_MEMBARRIER : 0})));
}

/* Two threads get places, one an id only, and one neither. The second id outgrows the table of
 * threads' caches, which the others are reading. None exits early, so no id is used twice. */
static void arrive_and_hit(int index) {
    if (one_in(2))
        model_stall();
    cycle(1);
    model_tally(&turn, 1);
    for (int rounds = between(1, 3); rounds--;) {
        if (index == 0 && one_in(2))
            model_fork(false);
        cycle(1);
    }
    await_turn(MODEL_THREADS);
}

CHECK(threads_with_a_place_an_id_or_neither_share_a_pool, 4, four_and_no_ids_taken, arrive_and_hit,
      nothing_is_lost)

/* Its batches hold two objects while one cache is open, and one from the next drain with more. */
static void sized_by_its_capacity(void) {
    create_as_given((weir_config){.initial = 9, .capacity = 9});
    held = take();
    cycle(between(0, 8));
}

static void exchange_batches_or_drain(int index) {
    for (int rounds = between(1, 2); rounds--;) {
        if (index) {
            cycle(between(3, 4));
            continue;
        }
        model_stall();
        force_a_drain();
    }
    if (index) {
        calm_down();
        cycle(4);
    }
}

CHECK(batches_change_their_size_only_while_nobody_exchanges_them, 3, sized_by_its_capacity,
      exchange_batches_or_drain, give_the_held_one)

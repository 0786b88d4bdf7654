/* Maintenance beside a call of it that hangs, keeping alive, resets that end later, and the
 * meter's counts. */
#include "common.h"
#include "upkeep/upkeep.h"
#include <weir/group.h>

enum { AGE_NS = 10000 };

static int alive, hook_calls, let_go, others_done, uses;

/* A tally is no step, so a loop that only reads one needs both. */
static void give_way(void) {
    model_spin();
    model_step();
}

/* The first call lasts until the other threads have had all that they wait for. */
static void hang_if_first(void) {
    if (model_tally(&hook_calls, 1) == 1)
        while (!model_tally(&let_go, 0))
            give_way();
}

static int construct(void *object, void *context) {
    *(struct object *)object = (struct object){0};
    REQUIRE(model_tally(&alive, 1) <= 4);
    if (context)
        hang_if_first();
    return 0;
}

static void destruct(void *object, void *context) {
    (void)context;
    use(object);
    hang_if_first();
    model_tally(&alive, -1);
}

static int wanted; /* how many are built once all but the hung hook's work is done */

static void four_to_build_or_destruct(void) {
    bool builds = one_in(2);
    wanted = builds ? 2 : 1;
    create((weir_config){.capacity = 4,
                         .initial = builds ? 0 : 4,
                         .min_idle = builds ? 3 : 0,
                         .max_idle_ns = builds ? 0 : AGE_NS,
                         .construct = construct,
                         .destruct = destruct,
                         .context = builds ? &wanted : NULL});
}

static void hang_or_go_on(int index) {
    while (!model_tally(&hook_calls, 0)) {
        if (!index)
            weir_maintain(pool);
        give_way();
    }
    if (!index)
        return;
    if (index == 2 && wanted == 1)
        give(use(take()));
    model_tally(&uses, index == 2);
    while (!model_tally(&let_go, 0) &&
           (!model_tally(&uses, 0) || stats().built != (uint64_t)wanted)) {
        weir_maintain(pool);
        give_way();
    }
    model_tally(&let_go, 1);
}

static void none_was_built_twice(void) {
    REQUIRE(stats().built == (wanted == 2 ? 3 : 0));
    nothing_is_lost();
    REQUIRE(!alive);
}

CHECK(a_hook_that_hangs_holds_up_only_its_own_object, 3, four_to_build_or_destruct, hang_or_go_on,
      none_was_built_twice)

static mailbox resetting[2];
static bool dirty[2]; /* plain, so that the pool must order it */

static int start_reset(weir_pool *from, void *object, void *context) {
    (void)context;
    if (one_in(4)) {
        dirty[weir_index_of(from, use(object))] = false; /* for the next object in its slot */
        return EDOM;
    }
    post(&resetting[weir_index_of(from, object)], object);
    return 0;
}

static void few_that_are_reset_later(void) {
    let_go = 1;
    create((weir_config){.capacity = (size_t)between(1, 2),
                         .max_idle_ns = one_in(2) ? AGE_NS : 0,
                         .construct = construct,
                         .destruct = destruct,
                         .start_reset = start_reset});
}

static void end_resets(void) {
    for (int i = 0; i < 2; i++) {
        /* Acquire: pairs with the release in post(). */
        struct object *object = load_acquire(&resetting[i]);
        if (object) {
            store_relaxed(&resetting[i], NULL);
            dirty[weir_index_of(pool, use(object))] = false;
            REQUIRE(!weir_reset_done(pool, object, one_in(4)));
        }
    }
}

static void reset_or_wait(int index) {
    while (!index && (model_tally(&others_done, 0) < 2 || weir_in_use(pool))) {
        end_resets();
        if (one_in(4))
            weir_maintain(pool);
        give_way();
    }
    for (int turns = index ? between(1, 2) : 0; turns--; model_tally(&uses, 1)) {
        void *object;
        REQUIRE(!weir_acquire_timed(pool, WEIR_FOREVER, &object) &&
                !dirty[weir_index_of(pool, use(object))]);
        dirty[weir_index_of(pool, object)] = true;
        give(object);
    }
    model_tally(&others_done, !!index);
}

static void every_use_was_counted(void) {
    end_resets();
    struct durations held = {0};
    REQUIRE(weir__meter_read(&upkeep_of(pool)->meter, &held) == (uint64_t)uses);
    for (unsigned bucket = 0; bucket <= WAIT_BOUNDS; bucket++)
        uses -= (int)held.buckets[bucket];
    REQUIRE(!uses);
    destroy();
    REQUIRE(!alive);
}

CHECK(a_waiter_gets_an_object_only_once_it_is_reset, 3, few_that_are_reset_later, reset_or_wait,
      every_use_was_counted)

static int validate(void *object, void *context) {
    (void)context;
    use(object);
    return one_in(3) && model_tally(&uses, 1) <= 3;
}

static weir_group *group;

static void few_that_are_kept_alive(void) {
    let_go = 1;
    size_t capacity = (size_t)between(1, 3);
    group = one_in(2) ? weir_group_create(&(weir_group_config){.capacity = capacity}) : NULL;
    create((weir_config){.capacity = capacity,
                         .cache_size = WEIR_NO_CACHE,
                         .group = group,
                         .initial = capacity,
                         .min_idle = (size_t)between(0, 1),
                         .keepalive_ns = AGE_NS / 10,
                         .max_idle_ns = one_in(2) ? 10 * AGE_NS : 0,
                         .validate = validate,
                         .construct = construct,
                         .destruct = destruct});
}

static void keep_alive_or_wait(int index) {
    for (int turns = between(1, 3); turns--;) {
        void *object;
        if (index < 2)
            weir_maintain(pool);
        else if (index == 3 && one_in(4))
            weir_retire_all(pool);
        else
            REQUIRE(!weir_acquire_timed(pool, WEIR_FOREVER, &object)), give(use(object));
    }
}

static void all_that_live_are_in_the_pool(void) {
    REQUIRE(stats().built == (uint64_t)alive);
    uses = 3;
    nothing_is_lost();
    REQUIRE(!alive && !weir_group_destroy(group));
}

CHECK(keeping_alive_shares_no_object_and_strands_no_waiter, 4, few_that_are_kept_alive,
      keep_alive_or_wait, all_that_live_are_in_the_pool)

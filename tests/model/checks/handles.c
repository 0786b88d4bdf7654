/* Handles, and the calls that look at a pool without a lock. */
#include "common.h"

static weir_handle handle;
static int winners;

static void one_has_a_handle(void) {
    create_checked((weir_config){.initial = (size_t)between(1, 4), .capacity = 4});
    handle = weir_handle_of(pool, take());
    REQUIRE(handle);
}

/* The winner's release lets the slot be used again, or trimmed, while the losers are still trying.
 */
static void claim(int index) {
    (void)index;
    if (one_in(2))
        model_stall();
    struct object *object = weir_claim(pool, handle);
    if (object) {
        model_tally(&winners, 1);
        give(object);
        if (one_in(2))
            weir_trim(pool, 0);
    }
    REQUIRE(!weir_resolve(pool, handle));
    cycle(1);
}

static void one_won(void) {
    REQUIRE(winners == 1);
    nothing_is_lost();
}

CHECK(one_of_several_claims_wins, 3, one_has_a_handle, claim, one_won)

static struct object *held;

static void one_is_named(void) {
    create_checked((weir_config){.object_size = 64, .capacity = 3});
    handle = weir_handle_of(pool, held = take());
}

/* Nothing is acquired while the object is fought over, so that it has only the one use. */
static void release_claim_or_trim(int index) {
    if (index)
        model_stall_within(12);
    weir_handle own = one_in(2) ? handle : weir_handle_of(pool, held);
    if (weir_release_handle(pool, own) == 0) {
        model_tally(&winners, 1);
        weir_trim(pool, 0);
    }
    REQUIRE(!weir_resolve(pool, handle));
}

CHECK(one_of_several_releases_by_handle_wins, 3, one_is_named, release_claim_or_trim, one_won)

/* A thread whose cache is warm takes the way of the inline code. */
static void warm_up_and_race(int index) {
    REQUIRE(weir_release(pool, take()) == 0);
    if (index)
        model_stall_within(12);
    struct object *object = one_in(3) ? weir_claim(pool, handle) : NULL;
    if (object)
        give(object);
    if (object || weir_release_handle(pool, handle) == 0) {
        model_tally(&winners, 1);
        weir_trim(pool, 0);
    }
}

CHECK(a_release_by_handle_races_with_claims_and_trims, 2, one_is_named, warm_up_and_race, one_won)

static _Atomic weir_handle passed;

static void none_is_named(void) {
    create_checked((weir_config){.capacity = 2});
}

/* The handle comes with nothing to order it, as a stale or foreign one might. */
static void name_or_resolve(int index) {
    if (index == 0) {
        store_relaxed(&passed, weir_handle_of(pool, take()));
    } else {
        await_turn(1);
        void *object = weir_resolve(pool, load_relaxed(&passed));
        REQUIRE(!object || weir_owns(pool, object));
    }
    model_tally(&turn, 1);
}

CHECK(the_directory_is_whole_when_it_is_seen, 2, none_is_named, name_or_resolve, abandon)

static void a_level_with_a_gap(void) {
    create_checked((weir_config){.capacity = 7});
    struct object *objects[7];
    for (int i = 0; i < 7; i++)
        objects[i] = take();
    REQUIRE(weir_discard(pool, objects[between(0, 2)]) == 0);
    for (int i = 3; i < 7; i++)
        if (one_in(2))
            give(objects[i]);
}

/* Maintenance may be trimming while a level ends. */
static void end_the_level_or_trim(int index) {
    if (index)
        weir_trim(pool, (size_t)between(0, 3));
    else
        REQUIRE(weir_release_all(pool) >= 2);
}

static void the_next_level_is_in_order(void) {
    REQUIRE(weir_release_all(pool) == 0);
    for (uint32_t index = 0; index < 7; index++)
        REQUIRE(weir_index_of(pool, weir_acquire(pool)) == index);
    REQUIRE(weir_in_use(pool) == 7 && weir_release_all(pool) == 7);
    nothing_is_lost();
}

CHECK(release_all_sorts_beside_a_trim, 2, a_level_with_a_gap, end_the_level_or_trim,
      the_next_level_is_in_order)

static void unbounded_with_one_held(void) {
    create_checked((weir_config){.growth = WEIR_GROW_STEP, .grow_step = 2});
    held = take();
}

static void look_or_grow(int index) {
    if (index) {
        cycle(between(2, 5));
        return;
    }
    int seen = 0;
    weir_iter walk = weir_iterate(pool, 0, 1);
    for (void *object; (object = weir_next(&walk));) {
        REQUIRE(weir_owns(pool, object));
        seen += object == held;
    }
    REQUIRE(seen == 1);
    REQUIRE(!weir_owns(pool, &seen));
    REQUIRE(weir_in_use(pool) <= stats().built);
    give(held);
}

CHECK(a_walk_is_safe_while_the_pool_grows, 3, unbounded_with_one_held, look_or_grow, destroy)

static void alone_in_its_chunk(void) {
    create_checked((weir_config){.object_size = 64, .capacity = 2});
    handle = weir_handle_of(pool, take());
}

/* The loser may be about to write to the mark, when the winner's trim comes to its page. */
static void claim_and_trim(int index) {
    if (index)
        model_stall_within(12);
    struct object *object = weir_claim(pool, handle);
    if (object) {
        model_tally(&winners, 1);
        REQUIRE(weir_discard(pool, use(object)) == 0);
        weir_trim(pool, 0);
    }
}

CHECK(a_claim_never_writes_to_a_decommitted_page, 2, alone_in_its_chunk, claim_and_trim, one_won)

static weir_handle made[MODEL_THREADS][3];

static void one_held(void) {
    create_checked((weir_config){.capacity = 3});
    held = take();
}

static void name_it(int index) {
    REQUIRE((made[index][0] = weir_handle_of(pool, held)));
}

static void all_agree(void) {
    REQUIRE(made[0][0] == made[1][0] && made[1][0] == made[2][0]);
    REQUIRE(weir_resolve(pool, made[0][0]) == held);
    give(held);
    nothing_is_lost();
}

CHECK(threads_that_name_one_object_get_one_handle, 3, one_held, name_it, all_agree)

static void try_to_name_it(int index) {
    made[index][0] = weir_handle_of(pool, held);
    REQUIRE(made[index][0] || errno == EALREADY);
}

static void release_or_name_it(int index) {
    model_stall_within(6);
    if (index)
        try_to_name_it(index);
    else
        give(held);
}

static void it_is_free_and_has_no_handle(void) {
    REQUIRE(!weir_handle_of(pool, held));
    REQUIRE(!weir_resolve(pool, made[1][0]) && !weir_resolve(pool, made[2][0]));
    nothing_is_lost();
}

CHECK(a_handle_that_races_with_the_release_ends_void, 3, one_held, release_or_name_it,
      it_is_free_and_has_no_handle)

static void alone_and_never_named(void) {
    create_checked((weir_config){.object_size = 64, .capacity = 2});
    held = take();
}

/* The pool's first handle may be asked for at any step of the trim, or after it but unordered. Then
 * the second learns of the trim only through the flag that the first has set. */
static void trim_or_name_it(int index) {
    if (index == 0) {
        REQUIRE(weir_discard(pool, held) == 0);
        weir_trim(pool, 0);
    } else if (one_in(2)) {
        await_turn(index);
        try_to_name_it(index);
    } else {
        model_stall_within(8);
        try_to_name_it(index);
    }
    model_tally(&turn, 1);
}

CHECK(a_new_handle_is_never_written_to_a_decommitted_page, 3, alone_and_never_named,
      trim_or_name_it, it_is_free_and_has_no_handle)

static void only_one(void) {
    create_checked((weir_config){.capacity = 1});
}

/* Each cache draws two stamps at a time here, and a thread with no cache draws one. */
static void name_the_only_slot(int index) {
    if (one_in(4))
        model_refuse_exit_hook();
    for (int round = 0; round < 3; round++) {
        void *object;
        REQUIRE(weir_acquire_timed(pool, WEIR_FOREVER, &object) == 0);
        REQUIRE((made[index][round] = weir_handle_of(pool, object)));
        REQUIRE(weir_release(pool, object) == 0);
    }
}

static void all_differ(void) {
    for (int i = 0; i < 3 * 3; i++)
        for (int j = 0; j < i; j++)
            REQUIRE(made[i / 3][i % 3] != made[j / 3][j % 3]);
    nothing_is_lost();
}

CHECK(no_two_uses_of_a_slot_get_one_handle, 3, only_one, name_the_only_slot, all_differ)

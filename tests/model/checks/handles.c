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

/* The loser may be about to write to the generation, when the winner's trim comes to its page. */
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

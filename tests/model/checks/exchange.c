/* Objects change hands through the stacks and the caches. There are so many that a drain is rare:
 * its fence and mutex would order every thread, and hide an ordering that is too weak. */
#include "common.h"

static void no_caches(void) {
    create((weir_config){.initial = 6, .capacity = 6, .cache_size = WEIR_NO_CACHE});
}

static void cycle_two(int index) {
    (void)index;
    for (int round = 0; round < 2; round++)
        cycle(between(1, 2));
}

CHECK(the_loose_stack_never_shares_an_object, 3, no_caches, cycle_two, nothing_is_lost)

static void plenty(void) {
    create((weir_config){.initial = 24, .capacity = 24, .cache_size = (size_t)between(1, 2)});
}

static void overflow_the_cache(int index) {
    (void)index;
    for (int round = 0; round < 2; round++)
        cycle(between(3, 5));
}

CHECK(batches_move_between_shelves, 3, plenty, overflow_the_cache, nothing_is_lost)

static mailbox conveyor[6];

static void produce_or_consume(int index) {
    for (int i = 0; i < 6; i++) {
        if (index == 0)
            post(&conveyor[i], take());
        else if (index == 1)
            give(collect(&conveyor[i]));
        else if (i % 2)
            cycle(3);
    }
}

CHECK(objects_flow_from_producer_to_consumer, 3, plenty, produce_or_consume, nothing_is_lost)

/* Threads that start late take the ids, and the caches, of those that have exited. */
static void start_late(int index) {
    for (int i = 0; i < index; i++)
        model_stall();
    struct object *object = use(weir_acquire(pool));
    REQUIRE(weir_release(pool, object) == 0);
}

CHECK(a_new_thread_inherits_a_cache, 4, plenty, start_late, nothing_is_lost)

static mailbox passed_cache;

static void pass_a_cache_on(int index) {
    if (index == 2) {
        cycle(4);
        return;
    }
    weir_cache *cache = index ? collect(&passed_cache) : weir_cache_open(pool);
    REQUIRE(cache);
    for (int i = 0; i < 2; i++) {
        struct object *object = weir_cache_try_acquire(cache);
        REQUIRE(weir_cache_release(cache, use(object ? object : weir_cache_acquire(cache))) == 0);
    }
    if (index)
        weir_cache_close(cache);
    else
        post(&passed_cache, cache);
}

CHECK(an_explicit_cache_moves_between_threads, 3, plenty, pass_a_cache_on, nothing_is_lost)

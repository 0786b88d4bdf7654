/* The metrics of constructions and uses, and resets that end later; by a clock that tests move. */
#include "fake_clock.h"
#include "fixture.h"
#include "metric.h"

#define METRIC(name) metric("\nweir_pool_" name)

static int construct_error;
static void *pending;

static int construct_for_a_second(void *object, void *context) {
    (void)object, (void)context;
    advance_clock(SECOND);
    return construct_error;
}

static int leave_pending(weir_pool *pool, void *object, void *context) {
    (void)pool, (void)context;
    pending = object;
    return 0;
}

Test(metering, both_kinds_of_construction_are_timed_even_if_they_fail) {
    weir_pool *pool = CREATE(.construct = construct_for_a_second);
    construct_error = EDOM;
    CHECK_FAILS(weir_acquire(pool), EDOM);
    construct_error = 0;
    use_once(pool);
    CHECK(METRIC("construct_seconds_count") == 2 && METRIC("construct_seconds_sum") == 2);
    destroy(pool);

    pool = CREATE(.start_construct = leave_pending);
    CHECK_FAILS(weir_acquire(pool), EAGAIN);
    advance_clock(3 * SECOND);
    CHECK_EQ(weir_constructed(pool, pending, 0), 0);
    CHECK(METRIC("construct_seconds_count") == 1 && METRIC("construct_seconds_sum") == 3);
    destroy(pool);
}

/* So many objects that some share a tally. */
Test(metering, every_way_to_acquire_and_give_back_is_counted) {
    enum { COUNT = 1000 };

    static void *objects[COUNT];
    weir_pool *pool =
        CREATE(.capacity = COUNT, .max_constructing = 1, .construct = construct_for_a_second);
    CHECK_EQ(weir_acquire_many(pool, objects, COUNT), 0);
    struct request request;
    request_queue(&request, pool);
    CHECK(METRIC("acquires_total") == COUNT && METRIC("held_seconds_count") == 0);
    advance_clock(2 * SECOND);
    CHECK_EQ(weir_release_many(pool, objects, COUNT), 0);
    advance_clock(SECOND);
    CHECK_EQ(weir_discard(pool, request.object), 0);
    CHECK(METRIC("acquires_total") == COUNT + 1 && METRIC("held_seconds_count") == COUNT + 1);
    CHECK(METRIC("held_seconds_sum") == 2 * COUNT + 1);
    destroy(pool);
}

Test(metering, a_long_use_among_very_many_short_ones_is_not_missed) {
    weir_pool *pool = CREATE(.capacity = 1, .construct = construct_for_a_second);
    for (int i = 0; i < 5000; i++)
        use_once(pool);
    void *object = acquire(pool);
    advance_clock(7 * SECOND);
    release(pool, object);
    CHECK(METRIC("acquires_total") == 5001 && METRIC("held_seconds_count") == 5001);
    CHECK(METRIC("held_seconds_sum") == 7 && METRIC("held_seconds_bucket") == 5000);
    destroy(pool);
}

Test(metering, a_pool_that_is_large_or_unmetered_reads_no_clock_in_a_hit) {
    static const size_t capacities[] = {1, 257, 0};
    for (size_t i = 0; i < LENGTH(capacities); i++) {
        weir_pool *pool = CREATE(.capacity = capacities[i], .flags = i ? 0 : WEIR_UNMETERED,
                                 .construct = construct_for_a_second);
        use_once(pool);
        int64_t before = fake_now;
        fake_tick = 1;
        use_once(pool);
        fake_tick = 0;
        CHECK_EQ(fake_now, before);
        destroy(pool);
    }
}

static struct probe probe;

Test(late_reset, nobody_gets_the_object_until_it_has_ended) {
    weir_pool *pool = CREATE(.capacity = 1, .start_reset = leave_pending, HOOKED_TO(&probe));
    void *object = acquire(pool);
    struct request request;
    request_queue(&request, pool);
    CHECK_EQ(weir_reset_done(pool, object, 0), EINVAL);
    release(pool, object);
    CHECK(pending == object && !request.answers && weir_in_use(pool) == 1);
    CHECK_EQ(weir_release(pool, object), EALREADY);
    CHECK_EQ(weir_trim(pool, 0), 0);
    CHECK_EQ(weir_reset_done(pool, object, 0), 0);
    CHECK(request.object == object);

    release(pool, object);
    CHECK_EQ(weir_reset_done(pool, object, EIO), 0);
    CHECK_EQ(weir_reset_done(pool, object, 0), EINVAL);
    CHECK_EQ(weir_reset_done(pool, &request, 0), EINVAL);
    CHECK(probe.destructs == 1 && stats_of(pool).discarded == 1);

    pending = NULL;
    CHECK_EQ(weir_discard(pool, acquire(pool)), 0);
    CHECK(!pending);
    destroy(pool);
}

Test(late_reset, an_object_is_idle_only_from_its_end_and_may_be_retired_before) {
    weir_pool *pool =
        CREATE(.max_idle_ns = SECOND, .start_reset = leave_pending, HOOKED_TO(&probe));
    use_once(pool);
    advance_clock(5 * SECOND);
    weir_maintain(pool);
    CHECK_EQ(weir_reset_done(pool, pending, 0), 0);
    advance_clock(SECOND - 1);
    weir_maintain(pool);
    CHECK_EQ(probe.destructs, 0);
    use_once(pool);
    weir_retire_all(pool);
    CHECK(!probe.destructs && !weir_reset_done(pool, pending, 0) && probe.destructs == 1);
    destroy(pool);
}

static int end_at_once(weir_pool *pool, void *object, void *context) {
    (void)context;
    return construct_error ? construct_error : weir_reset_done(pool, object, 0);
}

Test(late_reset, it_may_end_or_fail_inside_the_hook) {
    weir_pool *pool = CREATE(.start_reset = end_at_once, HOOKED_TO(&probe));
    use_once(pool);
    construct_error = EDOM;
    use_once(pool);
    CHECK(probe.constructs == 1 && probe.destructs == 1);
    destroy(pool);
    weir_config alone = {.object_size = 8, .start_reset = end_at_once};
    CHECK_FAILS(weir_create(&alone), EINVAL);
    CHECK(strstr(weir_config_error(&alone), "start_reset"));
}

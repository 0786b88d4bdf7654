/* Idle times, lifetimes, validation and leak reports, by a clock that the tests move. */
#include "fake_clock.h"
#include "fixture.h"

static struct probe probe;

static void maintain_fully(weir_pool *pool) {
    for (int calls = 0; !weir_maintain(pool); calls++)
        CHECK(calls < 1000);
}

/* Lets time pass as an event loop would: in the steps that weir_maintain() asks for. */
static void run_for(weir_pool *pool, int64_t ns) {
    for (int64_t wait; ns > 0; ns -= wait) {
        wait = weir_maintain(pool);
        CHECK(wait >= 0 && wait <= SECOND);
        advance_clock(wait = wait < ns ? wait : ns);
    }
    maintain_fully(pool);
}

static void use(weir_pool *pool, size_t count) {
    release_each(pool, acquire_each(pool, count), count);
}

Test(ageing, idle_objects_go_at_their_time_and_the_hot_ones_stay) {
    weir_pool *pool = CREATE(.max_idle_ns = 10 * SECOND, .min_idle = 2, HOOKED_TO(&probe));
    use(pool, 100);
    void *hot[3];
    for (int second = 0; second < 9; second++) {
        CHECK_EQ(weir_acquire_many(pool, hot, 3), 0);
        CHECK_EQ(weir_release_many(pool, hot, 3), 0);
        run_for(pool, SECOND);
    }
    CHECK_EQ(probe.destructs, 0);
    run_for(pool, SECOND + SECOND / 2);
    CHECK_EQ(stats_of(pool).built, 3);
    for (int i = 0; i < 3; i++)
        CHECK(weir_owns(pool, hot[i]));
    run_for(pool, 60 * SECOND);
    CHECK_EQ(stats_of(pool).built, 2);
    CHECK_EQ(probe.constructs, 100);
    CHECK_EQ(stats_of(pool).trimmed, 98);
    destroy(pool);
}

Test(ageing, of_objects_that_are_all_idle_the_last_used_stay_for_min_idle) {
    weir_pool *pool = CREATE(.max_idle_ns = SECOND, .min_idle = 2, HOOKED_TO(&probe));
    void **objects = acquire_each(pool, 50), *last[] = {objects[48], objects[49]};
    release_each(pool, objects, 50);
    advance_clock(5 * SECOND);
    CHECK_EQ(weir_maintain(pool), 0); /* one call does only so much */
    CHECK(probe.destructs > 0 && probe.destructs < 48);
    maintain_fully(pool);
    CHECK(stats_of(pool).built == 2 && weir_owns(pool, last[0]) && weir_owns(pool, last[1]));
    destroy(pool);
}

Test(ageing, maintenance_builds_up_to_min_idle_within_the_capacity) {
    for (int costly = 0; costly < 2; costly++) {
        weir_pool *pool = CREATE(.capacity = 12, .min_idle = 10, .growth = WEIR_GROW_NEVER,
                                 .construct = costly ? probe_construct : NULL, .context = &probe);
        maintain_fully(pool);
        CHECK_EQ(stats_of(pool).built, 10);
        void **objects = acquire_each(pool, 5);
        maintain_fully(pool);
        CHECK_EQ(stats_of(pool).built, 12);
        release_each(pool, objects, 5);
        check_room(pool, 12);
        destroy(pool);
    }
}

Test(ageing, a_plain_pool_shrinks_to_what_an_interval_needed) {
    weir_pool *pool = CREATE(.max_idle_ns = SECOND, .min_idle = 10);
    use(pool, 100000);
    for (int round = 0; round < 40; round++) {
        use(pool, 1000);
        run_for(pool, SECOND / 10);
    }
    weir_stats stats = stats_of(pool);
    CHECK(stats.built >= 1000 && stats.built < 2100 && stats.bytes_committed < MIB);
    uint64_t grows = stats.grows;
    use(pool, 1000);
    CHECK_EQ(stats_of(pool).grows, grows);
    run_for(pool, 3 * SECOND);
    CHECK_EQ(stats_of(pool).built, 10);
    destroy(pool);
}

Test(ageing, lifetimes_are_spread_and_never_end_during_a_use) {
    weir_pool *pool = CREATE(.initial = 64, .max_lifetime_ns = 80 * SECOND, HOOKED_TO(&probe));
    void *held = acquire(pool);
    run_for(pool, 69 * SECOND);
    CHECK_EQ(probe.destructs, 0);
    run_for(pool, 7 * SECOND);
    CHECK(probe.destructs > 0 && probe.destructs < 63);
    run_for(pool, 6 * SECOND);
    CHECK_EQ(probe.destructs, 63);
    release(pool, held);
    CHECK(probe.destructs == 64 && stats_of(pool).retired == 64);
    destroy(pool);
}

Test(ageing, an_expired_object_is_not_handed_out_even_with_no_maintenance) {
    weir_pool *pool =
        CREATE(.initial = 4, .capacity = 4, .max_lifetime_ns = SECOND, HOOKED_TO(&probe));
    advance_clock(SECOND);
    check_room(pool, 4);
    CHECK(probe.destructs == 4 && probe.constructs == 8);
    destroy(pool);
}

static size_t validations;
static bool all_are_dead;

/* An object is dead if its last byte says so. */
static int validate(void *object, void *context) {
    (void)context;
    validations++;
    return all_are_dead || ((char *)object)[63];
}

static int construct_alive(void *object, void *context) {
    ((char *)object)[63] = 0;
    return probe_construct(object, context);
}

#define VALIDATED                                                                                  \
    .validate = validate, .construct = construct_alive, .destruct = probe_destruct,                \
    WATCHED_BY(&probe)

static void kill_and_release(weir_pool *pool, void *object) {
    ((char *)object)[63] = 1;
    release(pool, object);
}

Test(validation, it_runs_only_on_an_object_that_lay_free_long_enough) {
    weir_pool *pool = CREATE(.validate_after_ns = SECOND, VALIDATED);
    kill_and_release(pool, acquire(pool));
    advance_clock(SECOND - 1);
    use(pool, 1);
    CHECK_EQ(validations, 0);
    advance_clock(SECOND);
    char *object = acquire(pool);
    CHECK(!object[63] && validations == 1 && probe.destructs == 1 && stats_of(pool).invalid == 1);
    release(pool, object);
    destroy(pool);
}

Test(validation, every_way_to_acquire_passes_over_dead_objects) {
    for (int way = 0; way < 7; way++) {
        weir_pool *pool = CREATE(.capacity = 6, VALIDATED);
        weir_cache *cache = weir_cache_open(pool);
        void **all = acquire_each(pool, 6), *got[3] = {0};
        for (int i = 0; i < 6; i++) {
            ((char *)all[i])[63] = (char)(i > 1);
            CHECK_EQ(way < 2 ? weir_cache_release(cache, all[i]) : weir_release(pool, all[i]), 0);
        }
        free(all);
        struct request request;
        request_init(&request);
        if (way == 0)
            got[0] = weir_cache_try_acquire(cache);
        if (way == 1)
            got[0] = weir_cache_acquire(cache);
        if (way == 2)
            got[0] = acquire(pool);
        CHECK(way != 3 || !weir_acquire_many(pool, got, 3));
        CHECK(way != 4 || weir_acquire_some(pool, got, 3) == 3);
        CHECK(way != 5 || !weir_acquire_timed(pool, SECOND, got));
        CHECK(way != 6 || !weir_acquire_async(pool, &request.waiter, got));
        CHECK(got[0]);
        for (int i = 0; i < 3 && got[i]; i++)
            CHECK(!((char *)got[i])[63]);
        CHECK_EQ(weir_release_many(pool, got, 3), 0);
        check_room(pool, 6);
        destroy(pool);
    }
}

Test(validation, one_that_always_fails_still_lets_an_acquire_end) {
    all_are_dead = true;
    weir_pool *pool = CREATE(.initial = 3, .capacity = 3, VALIDATED);
    release(pool, acquire(pool));
    CHECK(validations == 3 && probe.constructs == 4);
    destroy(pool);
}

Test(validation, a_bulk_acquire_that_cannot_replace_a_dead_object_keeps_none) {
    weir_pool *pool = CREATE(.initial = 3, .growth = WEIR_GROW_NEVER, VALIDATED);
    void *objects[3];
    kill_and_release(pool, acquire(pool));
    CHECK_EQ(weir_acquire_many(pool, objects, 3), ENOBUFS);
    CHECK_EQ(weir_in_use(pool), 0);
    check_room(pool, 2);
    destroy(pool);
}

Test(validation, a_waiter_is_not_given_a_dead_object_and_keeps_its_place) {
    weir_pool *pool = CREATE(.capacity = 1, VALIDATED);
    void *only = acquire(pool);
    struct request first, second;
    request_queue(&first, pool);
    request_queue(&second, pool);
    kill_and_release(pool, only);
    CHECK(first.answers == 1 && first.error == EAGAIN && !second.answers);
    CHECK_EQ(weir_acquire_async(pool, &first.waiter, &only), 0);
    CHECK(weir_waiter_cancel(&second.waiter));

    struct sleeper sleeper;
    sleeper_start(&sleeper, pool);
    kill_and_release(pool, only);
    CHECK(!((char *)(only = sleeper_join(&sleeper, 0)))[63]);
    release(pool, only);
    CHECK_EQ(stats_of(pool).invalid, 2);
    destroy(pool);
}

static struct request doomed;

static void destruct_and_cancel(void *object, void *context) {
    CHECK(!doomed.waiter.ready || doomed.answers || !weir_waiter_cancel(&doomed.waiter));
    probe_destruct(object, context);
}

/* Were it free to leave, the dead object would be nobody's, and another acquire could fail. */
Test(validation, a_dead_object_is_its_waiters_until_it_is_destructed) {
    weir_pool *pool = CREATE(.capacity = 1, .validate = validate, .construct = construct_alive,
                             .destruct = destruct_and_cancel, WATCHED_BY(&probe));
    void *only = acquire(pool);
    request_queue(&doomed, pool);
    kill_and_release(pool, only);
    CHECK(probe.destructs == 1 && doomed.answers == 1 && doomed.error == ETIMEDOUT);
    check_room(pool, 1); /* none is kept for a waiter that has cancelled, and may be gone */
    destroy(pool);
}

Test(validation, a_blocked_thread_gets_the_room_of_the_dead_object_that_it_was_given) {
    weir_pool *pool = CREATE(.capacity = 1, VALIDATED);
    void *only = acquire(pool);
    struct sleeper sleeper;
    struct request younger;
    sleeper_start(&sleeper, pool);
    request_queue(&younger, pool);
    kill_and_release(pool, only);
    only = sleeper_join(&sleeper, 0);
    CHECK(!younger.answers && weir_waiter_cancel(&younger.waiter));
    release(pool, only);
    destroy(pool);
}

static weir_leak leak;
static size_t leaks;

static void on_leak(const weir_leak *report, void *context) {
    (void)context;
    CHECK(strstr(report->message, "\"db\"") && strstr(report->message, "upkeep_tests+0x"));
    leak = *report;
    leaks++;
}

#define LEAK_WATCHED .name = "db", .on_leak = on_leak, WATCHED_BY(&probe)

/* Its code is short, so a site within it is told from any other by its address. */
static __attribute__((noinline)) void *forgetful(weir_pool *pool, int way) {
    void *object = NULL;
    if (way == 0)
        object = weir_acquire(pool);
    else if (way == 1)
        weir_acquire_timed(pool, SECOND, &object);
    else
        weir_acquire_many(pool, &object, 1);
    __asm__ volatile("" ::: "memory"); /* no tail call */
    return object;
}

Test(leaks, an_object_that_is_held_too_long_is_reported_once_with_its_site) {
    weir_pool *pool = CREATE(.leak_sample = 1, .leak_after_ns = 5 * SECOND, LEAK_WATCHED);
    for (int way = 1; way < 3; way++) {
        void *object = forgetful(pool, way);
        leaks = 0;
        run_for(pool, 4 * SECOND);
        use(pool, 3);
        CHECK_EQ(leaks, 0);
        run_for(pool, 20 * SECOND);
        CHECK(leaks == 1 && leak.object == object && leak.thread == (uint64_t)gettid());
        CHECK(leak.held_ns >= 5 * SECOND && leak.held_ns < 6 * SECOND);
        CHECK((uintptr_t)leak.site - (uintptr_t)forgetful < 4096);
        release(pool, object);
    }
    destroy(pool);
}

Test(leaks, those_that_are_left_are_reported_on_request_and_at_the_end) {
    weir_pool *pool = CREATE(.leak_sample = 1, LEAK_WATCHED);
    forgetful(pool, 0);
    advance_clock(SECOND);
    forgetful(pool, 0);
    CHECK(weir_report_leaks(pool, SECOND) == 1 && weir_report_leaks(pool, 0) == 2);
    CHECK_EQ(weir_destroy(pool), 2);
    CHECK(leaks == 5 && probe.misuses == 1);
}

Test(leaks, survivors_among_vacant_slots_are_reported_and_age) {
    enum { COUNT = 200 };

    static const uint32_t survivors[] = {1, 31, 32, 63, 128, 130, COUNT - 1};
    weir_pool *pool = CREATE(.leak_sample = 1, .leak_after_ns = SECOND, .max_idle_ns = SECOND,
                             .construct = probe_construct, LEAK_WATCHED);
    free(acquire_each(pool, COUNT));
    for (uint32_t index = 0, next = 0; index < COUNT; index++) {
        if (index == survivors[next])
            next++;
        else
            CHECK_EQ(weir_discard(pool, weir_object_at(pool, index)), 0);
    }
    CHECK_EQ(weir_report_leaks(pool, 0), LENGTH(survivors));
    run_for(pool, 2 * SECOND);
    CHECK_EQ(leaks, 2 * LENGTH(survivors));
    CHECK_EQ(weir_release_all(pool), LENGTH(survivors));
    run_for(pool, 2 * SECOND);
    CHECK_EQ(stats_of(pool).built, 0);
    destroy(pool);
}

Test(leaks, one_acquire_in_so_many_is_recorded) {
    weir_pool *pool = CREATE(.leak_sample = 10, LEAK_WATCHED);
    size_t recorded = 0;
    for (int i = 0; i < 1000; i++) {
        void *object = acquire(pool);
        recorded += weir_report_leaks(pool, 0);
        release(pool, object);
    }
    CHECK_EQ(recorded, 100);
    destroy(pool);
}

static int start_nothing(weir_pool *pool, void *object, void *context) {
    (void)pool, (void)object, (void)context;
    return 0;
}

Test(upkeep, a_config_that_makes_no_sense_is_refused_by_its_field) {
    static const char zeros[64];
    static const weir_allocator half = {0};

    const struct {
        const char *field;
        weir_config config;
    } wrong[] = {
        {"min_idle", {.capacity = 2, .min_idle = 3}},
        {"max_idle_ns", {.max_idle_ns = -1}},
        {"max_idle_ns", {.max_idle_ns = 1, .growth = WEIR_GROW_NEVER}},
        {"max_lifetime_ns", {.max_lifetime_ns = -1}},
        {"validate_after_ns", {.validate_after_ns = 1}},
        {"validate", {.validate = validate, .prototype = zeros}},
        {"start_construct", {.start_construct = start_nothing, .construct = probe_construct}},
        {"growth", {.start_construct = start_nothing, .growth = WEIR_GROW_GEOMETRIC}},
        {"flags", {.start_construct = start_nothing, .flags = WEIR_COMPACT}},
        {"max_constructing", {.max_constructing = 1}},
        {"backoff_ns", {.backoff_ns = 1}},
        {"max_backoff_ns", {.construct = probe_construct, .backoff_ns = 2, .max_backoff_ns = 1}},
        {"leak_after_ns", {.leak_after_ns = 1}},
        {"on_leak", {.on_leak = on_leak}},
        {"allocator", {.allocator = &half}},
    };

    for (size_t i = 0; i < LENGTH(wrong); i++) {
        weir_config config = wrong[i].config;
        config.object_size = 64;
        CHECK_FAILS(weir_create(&config), EINVAL);
        CHECK(!strncmp(weir_config_error(&config), wrong[i].field, strlen(wrong[i].field)));
    }
}

Test(upkeep, the_longest_times_do_not_overflow) {
    weir_pool *pool = CREATE(.max_idle_ns = WEIR_FOREVER, .max_lifetime_ns = WEIR_FOREVER,
                             .validate_after_ns = WEIR_FOREVER, .backoff_ns = WEIR_FOREVER,
                             .leak_sample = 1, .leak_after_ns = WEIR_FOREVER, VALIDATED);
    use(pool, 2);
    run_for(pool, 100 * SECOND);
    use(pool, 2);
    CHECK(probe.constructs == 2 && !validations);
    destroy(pool);
}

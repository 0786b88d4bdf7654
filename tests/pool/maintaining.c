/* Calls of weir_maintain() that overlap or hang, what one call costs, and what threads' caches hide
 * from it; by a clock that the tests move. */
#include "fake_clock.h"
#include "fixture.h"
#include "hang.h"
#include <sys/wait.h>

static size_t maintain_until_done(weir_pool *pool) {
    size_t calls = 1;
    while (!weir_maintain(pool))
        calls++;
    return calls;
}

static void *maintain_on_thread(void *pool) {
    maintain_until_done(pool);
    return NULL;
}

static pthread_t hang_a_call(weir_pool *pool, struct hang *hang) {
    int stuck = hang->stuck;
    pthread_t thread = thread_start(maintain_on_thread, pool);
    AWAIT(hang->stuck > stuck);
    return thread;
}

Test(hangs, the_next_call_does_the_rest_of_the_same_work) {
    for (enum hook hook = 0; hook < IN_ON_LEAK; hook++) {
        struct hang hang = {.hook = hook, .hangs = 1};
        weir_pool *pool = create_hanging(&hang, SECOND);
        advance_clock(SECOND);
        pthread_t thread = hang_a_call(pool, &hang);
        maintain_until_done(pool);
        CHECK_EQ(hang.calls, HANG_OBJECTS);
        hang.over = true;
        thread_join(thread);
        CHECK_EQ(hang.calls, HANG_OBJECTS);
        destroy_hanging(pool, &hang);
    }
}

Test(hangs, with_every_call_of_one_hook_stuck_the_pool_still_works) {
    for (enum hook hook = 0; hook < HOOKS; hook++) {
        struct hang hang = {.hook = hook, .hangs = INT_MAX};
        weir_config config = hanging_config(&hang, SECOND);
        config.max_idle_ns = 0;
        config.max_lifetime_ns = hook == IN_DESTRUCT ? SECOND : 100 * SECOND;
        config.min_idle = HANG_OBJECTS;
        weir_pool *pool = create(config);
        void *leaked = hook == IN_ON_LEAK ? acquire(pool) : NULL;
        advance_clock(SECOND);
        pthread_t threads[8];
        int most = hook == IN_ON_LEAK ? 1 : 8;
        for (int i = 0; i < most; i++)
            threads[i] = hang_a_call(pool, &hang);

        if (hook == IN_CONSTRUCT) {
            hang.hook = HOOKS;
            use_once(pool);
        }
        advance_clock(hook == IN_DESTRUCT ? 0 : 100 * SECOND);
        maintain_until_done(pool);
        CHECK_EQ(hang.stuck, most);
        weir_stats stats = stats_of(pool);
        if (hook == IN_DESTRUCT) /* those that are being closed have been replaced */
            CHECK_EQ(stats.built, HANG_OBJECTS + 8);
        else
            CHECK_EQ(stats.retired,
                     hook == IN_CONSTRUCT ? 1 : HANG_OBJECTS - (hook == IN_VALIDATE ? 8 : 0));
        hang.over = true;
        for (int i = 0; i < most; i++)
            thread_join(threads[i]);
        release(pool, leaked);
        destroy(pool);
    }
}

static struct probe probe;

/* The hot half lies on top of the idle half, and all must be gathered to get at that. */
Test(bounds, a_large_pool_ages_in_small_calls_and_serves_meanwhile) {
    enum { HALF = 40000 };

    weir_pool *pool = CREATE(.capacity = 2 * HALF, .max_idle_ns = 10 * SECOND, HOOKED_TO(&probe));
    void **idle = acquire_each(pool, HALF), **hot = acquire_each(pool, HALF);
    release_each(pool, idle, HALF);
    advance_clock(9 * SECOND);
    release_each(pool, hot, HALF);
    advance_clock(SECOND);
    size_t quiet_calls = 0;
    for (size_t before = 0; !weir_maintain(pool); before = probe.destructs) {
        CHECK(probe.destructs - before <= 2048);
        quiet_calls += !probe.destructs;
        use_once(pool);
    }
    /* It reads, gathers and judges the hot ones, some 16,000 to a call. */
    CHECK(quiet_calls >= 10 && quiet_calls < 20);
    CHECK(probe.destructs >= HALF - 20 && probe.destructs <= HALF);
    CHECK_EQ(probe.constructs, 2 * HALF);
    check_room(pool, 2 * HALF);
    destroy(pool);
}

Test(bounds, a_pool_may_be_destroyed_or_forked_in_the_middle_of_a_look) {
    enum { COUNT = 20000 };

    weir_pool *pool = CREATE(.initial = COUNT, .max_idle_ns = SECOND, HOOKED_TO(&probe));
    advance_clock(SECOND);
    while (!probe.destructs)
        CHECK_EQ(weir_maintain(pool), 0);
    pid_t child = fork();
    if (!child) {
        maintain_until_done(pool);
        _exit(probe.destructs != COUNT);
    }
    int status;
    CHECK(waitpid(child, &status, 0) == child && !status);
    destroy(pool);
    CHECK_EQ(probe.destructs, COUNT);
}

static atomic_bool levels_over;

static void *maintain_during_levels(void *pool) {
    while (!levels_over)
        weir_maintain(pool);
    return NULL;
}

Test(bounds, objects_that_the_end_of_a_level_is_sorting_count_towards_min_idle) {
    enum { COUNT = 20000 };

    weir_pool *pool =
        CREATE(.flags = WEIR_TRACK_LIVE | WEIR_FIFO, .initial = COUNT, .min_idle = COUNT);
    pthread_t thread = thread_start(maintain_during_levels, pool);
    for (int level = 0; level < 50; level++)
        CHECK_EQ(weir_release_all(pool), 0);
    levels_over = true;
    thread_join(thread);
    CHECK_EQ(stats_of(pool).built, COUNT);
    destroy(pool);
}

enum { WORKERS = 8 };

static void *release_into_cache(void *object) {
    static weir_pool *pool;
    if (!object || !pool)
        pool = object;
    else
        release(pool, object);
    return NULL;
}

static void *use_often(void *pool) {
    for (int i = 0; i < 1000; i++)
        use_once(pool);
    return NULL;
}

/* Threads take turns, so one object would do. Returns how many are left. */
static size_t left_after_turns(int64_t between_rounds) {
    weir_pool *pool = CREATE(.capacity = 50, .max_idle_ns = 5 * between_rounds, HOOKED_TO(&probe));
    struct worker workers[WORKERS];
    void **burst = acquire_each(pool, WORKERS);
    for (int i = 0; i < 10; i++) /* the caches open again after the burst's shortage */
        release(pool, burst[0]), use_often(pool), burst[0] = acquire(pool);
    release_into_cache(pool);
    for (int i = 0; i < WORKERS; i++) {
        worker_start(&workers[i]);
        worker_call(&workers[i], release_into_cache, burst[i]);
    }
    release_into_cache(NULL);
    free(burst);
    for (int round = 0; round < 10; round++, advance_clock(between_rounds)) {
        for (int i = 0; i < WORKERS; i++)
            worker_call(&workers[i], use_often, pool);
        maintain_until_done(pool);
    }
    for (int i = 0; i < WORKERS; i++)
        worker_stop(&workers[i]);
    size_t left = stats_of(pool).built;
    destroy(pool);
    return left;
}

Test(idleness, threads_that_take_turns_keep_one_object_and_not_one_each) {
    CHECK_EQ(left_after_turns(120 * SECOND), 1);
    CHECK_EQ(left_after_turns(20 * MILLISECOND), 1);
}

Test(idleness, under_a_heavy_load_each_keeps_its_cache) {
    CHECK_EQ(left_after_turns(MILLISECOND), WORKERS);
}

/* As in the child of a fork. Only open caches need a drain. */
Test(idleness, a_heavy_load_opens_the_caches_even_if_maintenance_has_stopped) {
    weir_pool *pool = CREATE(.initial = 8, .max_idle_ns = 60 * SECOND, HOOKED_TO(&probe));
    struct worker worker;
    worker_start(&worker);
    worker_call(&worker, use_often, pool);
    for (int i = 0; i < 2; i++, advance_clock(SECOND / 2)) {
        use_once(pool);
        maintain_until_done(pool);
    }
    for (int i = 0; i < 600; i++, advance_clock(MILLISECOND))
        use_often(pool);
    uint64_t drains = stats_of(pool).drains;
    weir_trim(pool, 0);
    CHECK_EQ(stats_of(pool).drains, drains + 1);
    worker_stop(&worker);
    destroy(pool);
}

static size_t validations;

static int is_marked_dead(void *object, void *context) {
    (void)context;
    validations++;
    return ((char *)object)[63];
}

static int construct_alive(void *object, void *context) {
    ((char *)object)[63] = 0;
    return probe_construct(object, context);
}

#define KEPT_ALIVE                                                                                 \
    .keepalive_ns = 10 * SECOND, .validate = is_marked_dead, .validate_after_ns = WEIR_FOREVER,    \
    .construct = construct_alive, .destruct = probe_destruct, WATCHED_BY(&probe)

/* In the steps that weir_maintain() asks for. */
static void let_pass(weir_pool *pool, int64_t ns) {
    for (int64_t wait; ns > 0; ns -= wait) {
        wait = weir_maintain(pool);
        advance_clock(wait = wait < ns ? wait : ns);
    }
    maintain_until_done(pool);
}

Test(keepalive, each_object_is_validated_once_in_each_period_that_it_lies_idle) {
    weir_pool *pool = CREATE(.initial = 40, KEPT_ALIVE);
    void *held = acquire(pool);
    let_pass(pool, 4 * SECOND);
    use_once(pool);
    let_pass(pool, 6 * SECOND - 1);
    CHECK_EQ(validations, 0);
    let_pass(pool, 1);
    CHECK_EQ(validations, 38);
    let_pass(pool, 4 * SECOND);
    CHECK_EQ(validations, 39);
    let_pass(pool, 20 * SECOND);
    CHECK_EQ(validations, 3 * 39);
    release(pool, held);
    destroy(pool);
}

Test(keepalive, maintenance_does_not_spin_until_the_coarse_clock_ticks) {
    fake_lag = 3 * MILLISECOND;
    weir_pool *pool = CREATE(.initial = 1, KEPT_ALIVE);
    for (int64_t wait; validations < 3; advance_clock(wait))
        CHECK((wait = weir_maintain(pool)) > 0);
    destroy(pool);
}

Test(keepalive, dead_objects_are_replaced_up_to_min_idle_before_anybody_asks) {
    weir_pool *pool = CREATE(.min_idle = 3, KEPT_ALIVE);
    void **objects = acquire_each(pool, 5);
    for (int i = 1; i < 5; i++)
        ((char *)objects[i])[63] = 1;
    release_each(pool, objects, 5);
    let_pass(pool, 10 * SECOND);
    CHECK(stats_of(pool).invalid == 4 && stats_of(pool).built == 3 && probe.constructs == 7);
    destroy(pool);
}

Test(keepalive, it_is_no_use_so_objects_keep_their_order_and_still_become_idle) {
    weir_pool *pool = CREATE(.flags = WEIR_FIFO, .max_idle_ns = 35 * SECOND, KEPT_ALIVE);
    void **objects = acquire_each(pool, 3), *first = objects[0];
    release_each(pool, objects, 3);
    let_pass(pool, 30 * SECOND);
    CHECK(validations == 9 && acquire(pool) == first);
    let_pass(pool, 5 * SECOND);
    CHECK_EQ(stats_of(pool).built, 1);
    release(pool, first);
    destroy(pool);
}

Test(keepalive, one_that_is_being_validated_is_not_replaced_and_goes_to_a_waiter) {
    struct hang hang = {.hook = IN_VALIDATE, .hangs = 1};
    weir_config config = hanging_config(&hang, SECOND);
    config.initial = config.min_idle = 1;
    weir_pool *pool = create(config);
    advance_clock(SECOND);
    pthread_t thread = hang_a_call(pool, &hang);
    maintain_until_done(pool);
    CHECK(stats_of(pool).built == 1 && !weir_set_capacity(pool, 1));
    struct sleeper sleeper;
    sleeper_start(&sleeper, pool);
    hang.over = true;
    thread_join(thread);
    release(pool, sleeper_join(&sleeper, 0));
    destroy(pool);
}

Test(keepalive, it_goes_on_while_every_destruct_hangs) {
    struct hang hang = {.hook = IN_DESTRUCT, .hangs = INT_MAX};
    weir_config config = hanging_config(&hang, SECOND);
    config.validate = is_marked_dead;
    config.keepalive_ns = 2 * SECOND;
    weir_pool *pool = create(config);
    advance_clock(SECOND);
    pthread_t threads[8];
    for (size_t i = 0; i < LENGTH(threads); i++)
        threads[i] = hang_a_call(pool, &hang);
    let_pass(pool, SECOND + SECOND / 2);
    CHECK_EQ(validations, HANG_OBJECTS - LENGTH(threads));
    hang.over = true;
    for (size_t i = 0; i < LENGTH(threads); i++)
        thread_join(threads[i]);
    maintain_until_done(pool);
    CHECK_EQ(stats_of(pool).built, 0);
    destroy(pool);
}

Test(keepalive, a_config_that_makes_no_sense_is_refused_by_its_field) {
    const weir_config wrong[] = {
        {.object_size = 8, .keepalive_ns = 1},
        {.object_size = 8, .keepalive_ns = -1, .validate = is_marked_dead},
    };
    for (size_t i = 0; i < LENGTH(wrong); i++) {
        CHECK_FAILS(weir_create(&wrong[i]), EINVAL);
        CHECK(strstr(weir_config_error(&wrong[i]), "keepalive_ns"));
    }
}

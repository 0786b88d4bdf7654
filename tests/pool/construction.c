/* Construction that ends later, its limit and its back-off, and the limit on waiters. */
#include "fake_clock.h"
#include "fixture.h"
#include "metric.h"

static void *pending[64];
static _Atomic size_t started;
static size_t ended, destructs;
static int start_error;
static bool ends_at_once;

static int start(weir_pool *pool, void *object, void *context) {
    (void)context;
    memset(object, 1, 64);
    pending[started % LENGTH(pending)] = object;
    started++;
    if (start_error || ends_at_once)
        ended++;
    return ends_at_once ? weir_constructed(pool, object, 0) : start_error;
}

static void destruct(void *object, void *context) {
    (void)object, (void)context;
    destructs++;
}

#define LATER .start_construct = start, .destruct = destruct

static void *finish(weir_pool *pool, int error) {
    CHECK(ended < started);
    void *object = pending[ended++ % LENGTH(pending)];
    CHECK_EQ(weir_constructed(pool, object, error), 0);
    return object;
}

Test(construction, an_acquire_that_cannot_wait_starts_one_and_says_so) {
    weir_pool *pool = CREATE(.capacity = 1, LATER);
    for (int i = 0; i < 3; i++)
        CHECK_FAILS(weir_acquire(pool), EAGAIN);
    CHECK(started == 1 && stats_of(pool).constructing == 1 && !stats_of(pool).built);
    void *object = finish(pool, 0);
    CHECK_EQ(weir_constructed(pool, object, 0), EINVAL);
    CHECK_EQ(weir_constructed(pool, &object, 0), EINVAL);
    CHECK(acquire(pool) == object);
    CHECK_FAILS(weir_acquire(pool), ENOBUFS);
    release(pool, object);
    destroy(pool);
}

Test(construction, one_that_ends_inside_its_hook_serves_the_same_call) {
    ends_at_once = true;
    weir_pool *pool = CREATE(.capacity = 5, .initial = 2, LATER);
    CHECK_EQ(weir_reserve(pool, 3), 0);
    check_room(pool, 5);
    CHECK_EQ(started, 5);
    destroy(pool);
}

Test(construction, a_waiter_takes_a_release_if_that_comes_first_and_the_late_object_joins) {
    weir_pool *pool = CREATE(.capacity = 2, .initial = 1, LATER);
    void *first = finish(pool, 0);
    CHECK(acquire(pool) == first);
    struct request request;
    request_queue(&request, pool);
    CHECK_EQ(started, 2);
    release(pool, first);
    CHECK(request.object == first);
    release(pool, first);
    finish(pool, 0);
    check_room(pool, 2);
    destroy(pool);
}

Test(construction, waiting_for_idle_covers_those_in_progress) {
    weir_pool *pool = CREATE(.capacity = 4, LATER);
    void *object;
    struct sleeper sleeper;
    sleeper_start(&sleeper, pool);
    AWAIT(started == 1);
    AWAIT(stats_of(pool).waiters == 1);
    CHECK_EQ(weir_acquire_timed(pool, 0, &object), EAGAIN);
    CHECK_EQ(started, 2);
    finish(pool, 0);
    release(pool, sleeper_join(&sleeper, 0));
    weir_shutdown(pool);
    CHECK_EQ(weir_wait_idle(pool, 0), ETIMEDOUT);
    while (ended < started)
        finish(pool, 0);
    CHECK_EQ(weir_wait_idle(pool, 0), 0);
    destroy(pool);
    CHECK_EQ(destructs, started);
}

Test(construction, no_more_than_the_limit_are_in_progress) {
    weir_pool *pool = CREATE(.capacity = 8, .max_constructing = 2, LATER);
    struct request requests[5];
    for (size_t i = 0; i < 5; i++)
        request_queue(&requests[i], pool);
    for (size_t i = 0; i < 5; i++) {
        CHECK_EQ(started, i + 2 < 5 ? i + 2 : 5);
        void *object = finish(pool, 0);
        CHECK(requests[i].object == object);
    }
    CHECK_EQ(weir_release_all(pool), 5);
    destroy(pool);
}

Test(construction, a_dead_server_gets_one_attempt_for_each_growing_pause) {
    weir_pool *pool = CREATE(.capacity = 50, .backoff_ns = 100 * MILLISECOND,
                             .max_backoff_ns = 400 * MILLISECOND, LATER);
    struct request requests[20];
    start_error = ECONNREFUSED;
    for (size_t i = 0; i < LENGTH(requests); i++)
        request_queue(&requests[i], pool);
    CHECK(started == 1 && stats_of(pool).construct_error == ECONNREFUSED);
    static const int64_t pauses[] = {100, 200, 400, 400};
    for (size_t i = 0; i < LENGTH(pauses); i++) {
        advance_clock(pauses[i] * MILLISECOND - 1);
        CHECK_EQ(weir_maintain(pool), 1);
        CHECK_EQ(started, 1 + i);
        advance_clock(1);
        weir_maintain(pool);
        CHECK_EQ(started, 2 + i);
    }
    start_error = 0;
    advance_clock(SECOND);
    weir_maintain(pool);
    while (ended < started)
        finish(pool, 0);
    CHECK(weir_in_use(pool) == 20 && !stats_of(pool).construct_error);
    CHECK_EQ(weir_release_all(pool), 20);
    destroy(pool);
}

Test(construction, a_blocked_thread_makes_the_next_attempt_with_no_maintenance) {
    weir_pool *pool = CREATE(.capacity = 1, .backoff_ns = MILLISECOND, LATER);
    fake_now = SECOND; /* long past by the real clock, so every sleep with a timer ends at once */
    struct sleeper sleeper;
    sleeper_start(&sleeper, pool);
    AWAIT(started == 1);
    finish(pool, ECONNREFUSED);
    advance_clock(MILLISECOND);
    AWAIT(started == 2);
    finish(pool, 0);
    release(pool, sleeper_join(&sleeper, 0));
    destroy(pool);
}

Test(construction, a_blocked_thread_does_so_even_behind_a_callback) {
    weir_pool *pool = CREATE(.capacity = 1, .backoff_ns = MILLISECOND, LATER);
    fake_now = SECOND; /* as above */
    struct request request;
    request_queue(&request, pool);
    struct sleeper sleeper;
    sleeper_start(&sleeper, pool);
    AWAIT(stats_of(pool).waiters == 2);
    for (size_t attempts = 1; attempts < 3; attempts++) {
        finish(pool, ECONNREFUSED);
        advance_clock(SECOND);
        AWAIT(started == attempts + 1);
    }
    void *object = finish(pool, 0);
    CHECK(request.answers == 1 && request.object == object);
    release(pool, object);
    release(pool, sleeper_join(&sleeper, 0));
    destroy(pool);
}

Test(construction, a_wait_is_one_in_the_metrics_however_many_attempts_it_makes) {
    weir_pool *pool = CREATE(.capacity = 1, LATER);
    fake_now = SECOND; /* as above */
    struct sleeper sleeper;
    sleeper_start(&sleeper, pool);
    AWAIT(started == 1);
    finish(pool, ECONNREFUSED);
    advance_clock(SECOND);
    AWAIT(started == 2);
    advance_clock(SECOND);
    finish(pool, 0);
    release(pool, sleeper_join(&sleeper, 0));
    CHECK(metric("\nweir_pool_wait_seconds_count{") == 1);
    CHECK(metric("\nweir_pool_peak_wait_seconds{") == 2);
    CHECK(stats_of(pool).waits == 1 && stats_of(pool).wait_ns == 2 * SECOND);
    destroy(pool);
}

Test(construction, waiting_for_idle_is_not_in_the_metrics) {
    weir_pool *pool = CREATE(.initial = 1, LATER);
    weir_shutdown(pool);
    fake_tick = 1;
    CHECK_EQ(weir_wait_idle(pool, 0), ETIMEDOUT);
    CHECK(!stats_of(pool).waits && !stats_of(pool).wait_ns && !stats_of(pool).timeouts);
    CHECK(!metric("\nweir_pool_wait_seconds_count{") && !metric("\nweir_pool_peak_waiters{"));
    destroy(pool);
}

Test(construction, construct_backs_off_too) {
    struct probe probe = {.fail_every = 1, .error = ECONNREFUSED};
    weir_pool *pool = CREATE(.backoff_ns = SECOND, HOOKED_TO(&probe));
    CHECK_FAILS(weir_acquire(pool), ECONNREFUSED);
    CHECK_FAILS(weir_acquire(pool), EAGAIN);
    CHECK_EQ(weir_reserve(pool, 1), ECONNREFUSED);
    struct request request;
    request_queue(&request, pool);
    CHECK(probe.constructs == 1 && !request.answers);
    probe.fail_every = 0;
    advance_clock(weir_maintain(pool));
    weir_maintain(pool);
    void *object;
    CHECK(request.error == EAGAIN && !weir_acquire_async(pool, &request.waiter, &object));
    release(pool, object);
    destroy(pool);
}

Test(construction, maintenance_starts_what_min_idle_lacks) {
    weir_pool *pool = CREATE(.capacity = 8, .min_idle = 3, LATER);
    for (int i = 0; i < 3; i++)
        weir_maintain(pool);
    CHECK_EQ(started, 3);
    while (ended < started)
        finish(pool, 0);
    CHECK_EQ(weir_discard(pool, acquire(pool)), 0);
    weir_maintain(pool);
    CHECK_EQ(started, 4);
    destroy(pool); /* the one in progress is given up */
    CHECK_EQ(destructs, 3);
}

Test(construction, min_idle_does_not_rebuild_what_a_busier_time_needed) {
    weir_pool *pool = CREATE(.capacity = 8, .min_idle = 1, LATER);
    ends_at_once = true;
    void **objects = acquire_each(pool, 6);
    ends_at_once = false, start_error = ECONNREFUSED;
    weir_maintain(pool);
    for (size_t i = 0; i < 6; i++)
        CHECK_EQ(weir_discard(pool, objects[i]), 0);
    free(objects);
    ends_at_once = true, start_error = 0;
    advance_clock(SECOND);
    weir_maintain(pool);
    CHECK_EQ(stats_of(pool).built, 1);
    destroy(pool);
}

Test(construction, a_blocked_thread_tries_again_for_a_pool_that_never_grows) {
    fake_now = SECOND; /* as above */
    weir_pool *pool = CREATE(.initial = 1, .growth = WEIR_GROW_NEVER, LATER);
    struct sleeper sleeper;
    sleeper_start(&sleeper, pool);
    finish(pool, ECONNREFUSED);
    advance_clock(SECOND);
    AWAIT(started == 2);
    finish(pool, 0);
    release(pool, sleeper_join(&sleeper, 0));
    destroy(pool);
}

static int refuse_at_once(weir_pool *pool, void *object, void *context) {
    (void)pool, (void)object, (void)context;
    CHECK(++started < 100);
    return ECONNREFUSED;
}

Test(construction, a_call_ends_however_short_the_longest_pause_is) {
    fake_tick = 1000;
    destroy(CREATE(.initial = 1, .max_backoff_ns = 1, .start_construct = refuse_at_once));
}

static int end_twice(weir_pool *pool, void *object, void *context) {
    (void)context;
    bool first = !started++;
    if (first)
        weir_retire_all(pool); /* so that the next is begun at once, in the same slot */
    CHECK_EQ(weir_constructed(pool, object, 0), 0);
    CHECK_EQ(weir_constructed(pool, object, 0), EINVAL);
    return 0;
}

Test(construction, a_second_end_is_not_taken_for_that_of_one_yet_to_start) {
    weir_pool *pool = CREATE(.capacity = 1, .initial = 1, .start_construct = end_twice);
    CHECK_EQ(started, 2);
    check_room(pool, 1);
    destroy(pool);
}

Test(construction, one_that_was_in_progress_is_retired_with_the_rest) {
    weir_pool *pool = CREATE(.capacity = 1, LATER);
    struct request request;
    request_queue(&request, pool);
    weir_retire_all(pool);
    finish(pool, 0);
    CHECK(!request.answers && destructs == 1 && started == 2);
    finish(pool, 0);
    release(pool, request.object);
    destroy(pool);
}

static int is_spoiled(void *object, void *context) {
    (void)context;
    return !*(char *)object;
}

Test(construction, waiters_whose_objects_were_unfit_keep_their_order) {
    weir_pool *pool = CREATE(.capacity = 3, .validate = is_spoiled, LATER);
    ends_at_once = true;
    void **objects = acquire_each(pool, 3);
    ends_at_once = false;
    struct request requests[5];
    for (size_t i = 0; i < LENGTH(requests); i++)
        request_queue(&requests[i], pool);
    for (size_t i = 0; i < 3; i++)
        *(char *)objects[i] = 0;
    free(objects);
    CHECK_EQ(weir_release_all(pool), 3);
    for (size_t i = 0; i < 3; i++) {
        void *object = finish(pool, 0);
        CHECK(requests[i].object == object);
    }
    weir_shutdown(pool);
    CHECK(metric("\nweir_pool_wait_seconds_count{") == (double)stats_of(pool).waits);
    CHECK_EQ(weir_release_all(pool), 3);
    destroy(pool);
}

static struct request late;
static int cancels;

static int cancel_and_refuse(void *object, void *context) {
    (void)object, (void)context;
    CHECK(cancels++ || !weir_waiter_cancel(&late.waiter));
    return 1;
}

/* Its caller's time is up, and the next object may never come. */
Test(construction, a_cancel_that_came_too_late_is_answered_though_the_object_is_unfit) {
    weir_pool *pool = CREATE(.capacity = 1, .validate = cancel_and_refuse, LATER);
    request_queue(&late, pool);
    finish(pool, 0);
    void *only = late.object;
    request_queue(&late, pool);
    release(pool, only);
    CHECK(late.answers == 1 && late.error == ETIMEDOUT && !late.object);
    CHECK(!weir_waiter_cancel(&late.waiter) && !stats_of(pool).waiters);
    destroy(pool);
}

Test(construction, a_cancel_that_came_too_late_is_answered_though_two_objects_are_unfit) {
    weir_pool *pool = CREATE(.capacity = 2, .validate = cancel_and_refuse, LATER);
    ends_at_once = true;
    free(acquire_each(pool, 2));
    ends_at_once = false;
    request_queue(&late, pool);
    CHECK_EQ(weir_release_all(pool), 2);
    CHECK(late.answers == 1 && late.error == ETIMEDOUT && !stats_of(pool).waiters);
    destroy(pool);
}

Test(waiter_limit, past_it_a_call_fails_at_once) {
    weir_pool *pool = CREATE(.capacity = 1, .max_waiters = 2);
    void *only = acquire(pool), *none;
    struct request requests[3];
    request_queue(&requests[0], pool);
    request_queue(&requests[1], pool);
    request_init(&requests[2]);
    CHECK_EQ(weir_acquire_async(pool, &requests[2].waiter, &none), ENOBUFS);
    CHECK_EQ(weir_acquire_timed(pool, WEIR_FOREVER, &none), ENOBUFS);
    CHECK_EQ(stats_of(pool).waits_refused, 2);
    CHECK(weir_waiter_cancel(&requests[1].waiter));
    CHECK_EQ(weir_acquire_async(pool, &requests[2].waiter, &none), EINPROGRESS);
    for (int i = 0; i < 3; i++)
        release(pool, only);
    CHECK(requests[0].answers == 1 && requests[2].answers == 1);
    destroy(pool);
}

Test(waiter_limit, one_that_loses_the_room_that_was_kept_for_it_gets_its_place_back) {
    struct probe probe = {0};
    weir_pool *pool = CREATE(.capacity = 2, .max_waiters = 1, HOOKED_TO(&probe));
    void *spoiled = acquire(pool), *other = acquire(pool), *none;
    struct request first, second;
    request_queue(&first, pool);
    CHECK(!weir_discard(pool, spoiled) && first.error == EAGAIN);
    request_queue(&second, pool);
    CHECK_EQ(weir_shrink(pool, 1), 0);
    CHECK_EQ(weir_acquire_async(pool, &first.waiter, &none), EINPROGRESS);
    release(pool, other);
    CHECK(first.object == other && weir_waiter_cancel(&second.waiter));
    release(pool, other);
    destroy(pool);
}

static void *wait_a_second(void *pool) {
    void *object;
    return (void *)(intptr_t)weir_acquire_timed(pool, SECOND, &object);
}

Test(construction, a_timeout_covers_one_that_hangs) {
    weir_pool *pool = CREATE(.capacity = 4, LATER);
    fake_now = 1; /* long past by the real clock, so the thread keeps looking at ours */
    pthread_t thread = thread_start(wait_a_second, pool);
    AWAIT(stats_of(pool).waiters == 1);
    advance_clock(SECOND);
    CHECK_EQ((intptr_t)thread_join(thread), ETIMEDOUT);
    CHECK_EQ(started, 1);
    destroy(pool);
}

/* A call that meets another in progress. The other is held still in a hook, or in a signal handler,
 * for as long as the test needs. */
#include "fixture.h"
#include "freeze.h"

/* The next hook to pass here stops until it is told to go on. */
static atomic_bool stop_next, stopped;

static bool maybe_stop(void) {
    if (!atomic_exchange(&stop_next, false))
        return false;
    stopped = true;
    AWAIT(!stopped);
    return true;
}

static pthread_t start_and_stop(void *(*run)(void *), void *argument) {
    stop_next = true;
    pthread_t thread = thread_start(run, argument);
    AWAIT(stopped);
    return thread;
}

static void *go_on_and_join(pthread_t thread) {
    stopped = false;
    return thread_join(thread);
}

static size_t grow_slowly(size_t built, void *context) {
    (void)built, (void)context;
    maybe_stop();
    return 1;
}

static int construct_or_fail_slowly(void *object, void *context) {
    (void)object, (void)context;
    return maybe_stop() ? EHOSTDOWN : 0;
}

static int construct_slowly(void *object, void *context) {
    (void)object, (void)context;
    maybe_stop();
    return 0;
}

static void destruct_slowly(void *object, void *context) {
    (void)object, (void)context;
    maybe_stop();
}

static struct request request;

static void *ask_on_thread(void *pool) {
    void *object = NULL;
    int error = weir_acquire_async(pool, &request.waiter, &object);
    /* However it ends, a cancel that returned false has promised an answer through `ready`. */
    CHECK_EQ(error, EINPROGRESS);
    CHECK(!object);
    return NULL;
}

/* The request is in `grow`, which is before it has either an object or a place in the queue. */
static void cancel_a_request_in_progress(bool is_first_request, bool finds_an_object) {
    weir_pool *pool = CREATE(.capacity = 1, .growth = WEIR_GROW_CUSTOM, .grow = grow_slowly);
    request_init(&request);
    if (!is_first_request) {
        void *object = acquire(pool);
        request_queue(&request, pool);
        release(pool, object);
        CHECK_EQ(weir_discard(pool, request.object), 0);
        request.answers = 0;
    }
    pthread_t thread = start_and_stop(ask_on_thread, pool);
    CHECK(!weir_waiter_cancel(&request.waiter));
    void *rival = finds_an_object ? NULL : weir_acquire(pool);
    go_on_and_join(thread);
    release(pool, rival);
    CHECK(request.answers == 1 && request.object);
    release(pool, request.object);
    check_room(pool, 1);
    destroy(pool);
}

Test(overlap, a_cancel_that_meets_a_request_in_progress_leaves_the_answer_to_ready) {
    for (int i = 0; i < 4; i++)
        cancel_a_request_in_progress(i & 1, i & 2);
}

Test(overlap, a_cancel_that_meets_a_failing_construct_leaves_the_error_to_ready) {
    weir_pool *pool = CREATE(.capacity = 1, .construct = construct_or_fail_slowly);
    void *object = acquire(pool);
    request_queue(&request, pool);
    CHECK(!weir_discard(pool, object) && request.error == EAGAIN);
    pthread_t thread = start_and_stop(ask_on_thread, pool);
    CHECK(!weir_waiter_cancel(&request.waiter));
    go_on_and_join(thread);
    CHECK(request.answers == 2 && request.error == EHOSTDOWN);
    check_room(pool, 1);
    destroy(pool);
}

static void *wait_a_while(void *pool) {
    void *object;
    CHECK_EQ(weir_acquire_timed(pool, 5000 * MILLISECOND, &object), 0);
    return object;
}

Test(overlap, nobody_times_out_behind_a_waiter_that_is_slow_to_run) {
    enum { THREADS = 5, CAPACITY = 9 };

    for (size_t round = 0; round < 24; round++) {
        size_t slow = round % (THREADS - 1);
        weir_pool *pool = CREATE(.capacity = CAPACITY);
        void **objects = acquire_each(pool, CAPACITY);
        pthread_t threads[THREADS];
        for (size_t i = 0; i < THREADS; i++) {
            threads[i] = thread_start(wait_a_while, pool);
            AWAIT(stats_of(pool).waiters > i);
        }
        freeze(threads[slow]);
        release_each(pool, objects, CAPACITY);
        for (size_t i = 0; i < THREADS; i++)
            if (i != slow)
                thread_join(threads[i]);
        thaw();
        thread_join(threads[slow]);
        CHECK_EQ(weir_release_all(pool), THREADS);
        destroy(pool);
    }
}

static void *try_to_acquire(void *pool) {
    return weir_acquire(pool);
}

static atomic_bool reserved;

static void *reserve_three(void *pool) {
    CHECK_EQ(weir_reserve(pool, 3), 0);
    CHECK(stats_of(pool).built >= 3);
    reserved = true;
    return NULL;
}

/* The reserve may finish at once or wait for the other call. Either way it must tell the truth. */
static void reserve_beside(weir_pool *pool, pthread_t other) {
    reserved = false;
    pthread_t thread = thread_start(reserve_three, pool);
    for (int64_t start = now_ns(); !reserved && now_ns() - start < 20 * MILLISECOND;)
        usleep(100);
    void *object = go_on_and_join(other);
    thread_join(thread);
    CHECK(stats_of(pool).built >= 3);
    release(pool, object);
    destroy(pool);
}

Test(overlap, a_reserve_does_not_count_an_object_that_is_yet_to_be_constructed) {
    for (size_t capacity = 3; capacity <= 4; capacity++) {
        weir_pool *pool = CREATE(.capacity = capacity, .construct = construct_or_fail_slowly);
        reserve_beside(pool, start_and_stop(try_to_acquire, pool));
        pool = CREATE(.capacity = capacity, .construct = construct_slowly);
        reserve_beside(pool, start_and_stop(try_to_acquire, pool));
    }
}

static void *discard_one(void *pool) {
    CHECK_EQ(weir_discard(pool, acquire(pool)), 0);
    return NULL;
}

Test(overlap, a_reserve_does_not_count_an_object_that_is_being_destructed) {
    for (size_t capacity = 3; capacity <= 4; capacity++) {
        weir_pool *pool = CREATE(.capacity = capacity, .initial = 3, .destruct = destruct_slowly);
        reserve_beside(pool, start_and_stop(discard_one, pool));
    }
}

static void *trim_all(void *pool) {
    weir_trim(pool, 0);
    return NULL;
}

Test(overlap, a_trim_that_is_held_up_keeps_at_most_one_object_from_others) {
    weir_pool *pool = CREATE(.capacity = 500, .initial = 500, .destruct = destruct_slowly);
    pthread_t thread = start_and_stop(trim_all, pool);
    void **objects = acquire_each(pool, 499);
    go_on_and_join(thread);
    release_each(pool, objects, 499);
    check_room(pool, 500);
    destroy(pool);
}

static void *lower_to_ten(void *pool) {
    CHECK_EQ(weir_set_capacity(pool, 10), 0);
    return NULL;
}

Test(overlap, a_lowering_that_is_held_up_lets_others_use_the_new_capacity) {
    weir_pool *pool = CREATE(.capacity = 500, .initial = 500, .destruct = destruct_slowly);
    pthread_t thread = start_and_stop(lower_to_ten, pool);
    void *objects[20];
    size_t count = weir_acquire_some(pool, objects, LENGTH(objects));
    CHECK(count >= 9 && count <= 10);
    go_on_and_join(thread);
    CHECK(stats_of(pool).built <= 10);
    CHECK_EQ(weir_release_many(pool, objects, count), 0);
    check_room(pool, 10);
    destroy(pool);
}

/* Waiters that are answered by a callback. */
#include "fixture.h"

Test(async, a_free_object_is_given_at_once_without_the_callback) {
    weir_pool *pool = CREATE(.capacity = 1);
    struct request request;
    request_init(&request);
    void *object;
    CHECK_EQ(weir_acquire_async(pool, &request.waiter, &object), 0);
    release(pool, object);
    CHECK_EQ(request.answers, 0);
    destroy(pool);
}

Test(async, waiters_are_served_oldest_first_and_never_overtaken) {
    weir_config config;
    FOR_EACH_PATH(config) {
        config.capacity = 1;
        weir_pool *pool = create(config);
        void *object = acquire(pool);
        struct request requests[5];
        for (size_t i = 0; i < LENGTH(requests); i++)
            request_queue(&requests[i], pool);
        for (size_t served = 0; served < LENGTH(requests); served++) {
            release(pool, object);
            CHECK_FAILS(weir_acquire(pool), ENOBUFS);
            CHECK(requests[served].object == object && !requests[served].error);
            for (size_t i = 0; i < LENGTH(requests); i++)
                CHECK_EQ(requests[i].answers, i <= served);
        }
        release(pool, object);
        destroy(pool);
    }
}

Test(async, a_waiter_without_a_callback_or_already_waiting_is_refused) {
    weir_pool *pool = CREATE(.growth = WEIR_GROW_NEVER), *other = CREATE(.initial = 1);
    void *object;
    CHECK_EQ(weir_acquire_async(other, &(weir_waiter){0}, &object), EINVAL);
    struct request request;
    request_queue(&request, pool);
    CHECK_EQ(weir_acquire_async(pool, &request.waiter, &object), EBUSY);
    CHECK_EQ(weir_acquire_async(other, &request.waiter, &object), EBUSY);
    CHECK(weir_waiter_cancel(&request.waiter));
    destroy(pool);
    destroy(other);
}

Test(async, cancel_says_whether_the_callback_will_run) {
    weir_pool *pool = CREATE(.capacity = 1);
    void *object = acquire(pool), *none;
    struct request first, middle, last;
    request_queue(&first, pool);
    request_queue(&middle, pool);
    request_queue(&last, pool);
    CHECK(weir_waiter_cancel(&middle.waiter));
    release(pool, object);
    CHECK(!weir_waiter_cancel(&first.waiter));
    release(pool, object);
    CHECK(first.answers == 1 && middle.answers == 0 && last.answers == 1);

    CHECK_EQ(weir_acquire_async(pool, &middle.waiter, &none), EINPROGRESS);
    release(pool, object);
    CHECK(middle.object == object);
    release(pool, object);
    destroy(pool);
}

Test(async, whatever_frees_room_serves_a_waiter) {
    weir_pool *pool = CREATE(.capacity = 1);
    struct request request = {.object = acquire(pool)};
    for (int way = 0; way < 4; way++) {
        void *object = request.object;
        request_queue(&request, pool);
        if (way == 0)
            CHECK_EQ(weir_release_many(pool, &object, 1), 0);
        else if (way == 1)
            CHECK_EQ(weir_discard(pool, object), 0);
        else if (way == 2)
            CHECK_EQ(weir_release_all(pool), 1);
        else
            CHECK_EQ(weir_set_capacity(pool, 2), 0);
        CHECK(request.answers == 1 && request.object);
    }
    CHECK_EQ(weir_release_all(pool), 2);
    destroy(pool);
}

Test(async, reserve_serves_the_waiters_of_a_pool_that_never_grows) {
    weir_pool *pool = CREATE(.growth = WEIR_GROW_NEVER);
    struct request requests[3];
    for (size_t i = 0; i < 3; i++)
        request_queue(&requests[i], pool);
    CHECK_EQ(weir_reserve(pool, 2), 0);
    CHECK(requests[0].object && requests[1].object && weir_waiter_cancel(&requests[2].waiter));
    CHECK_EQ(weir_release_all(pool), 2);
    destroy(pool);
}

Test(async, an_object_handed_over_is_wiped_and_has_a_new_handle) {
    weir_pool *pool = CREATE(.capacity = 1, .flags = WEIR_WIPE);
    void *object = memset(acquire(pool), 0xff, 64);
    weir_handle old = weir_handle_of(pool, object);
    struct request request;
    request_queue(&request, pool);
    release(pool, object);
    CHECK(all_bytes_are(request.object, 64, 0) && !weir_resolve(pool, old));
    release(pool, object);
    destroy(pool);
}

/* Leaves `first` with room kept for it, and `second` in the queue. */
static weir_pool *keep_room(struct probe *probe, struct request *first, struct request *second) {
    weir_pool *pool = CREATE(HOOKED_TO(probe), .capacity = 1);
    void *object = acquire(pool);
    request_queue(first, pool);
    request_queue(second, pool);
    CHECK_EQ(weir_discard(pool, object), 0);
    CHECK(first->error == EAGAIN && !first->object && !second->answers);
    CHECK_EQ(probe->constructs, 1);
    CHECK_FAILS(weir_acquire(pool), ENOBUFS);
    return pool;
}

Test(async, room_is_kept_for_a_waiter_to_construct_on_its_own_thread) {
    struct probe probe = {0};
    struct request first, second;
    weir_pool *pool = keep_room(&probe, &first, &second);
    void *object;
    CHECK_EQ(weir_acquire_async(pool, &first.waiter, &object), 0);
    release(pool, object);
    CHECK(second.object == object);
    release(pool, object);
    destroy(pool);
}

Test(async, kept_room_passes_on_when_the_waiter_cancels) {
    struct probe probe = {0};
    struct request first, second;
    weir_pool *pool = keep_room(&probe, &first, &second);
    CHECK(!weir_waiter_cancel(&first.waiter));
    CHECK_EQ(second.error, EAGAIN);
    CHECK(!weir_waiter_cancel(&second.waiter));
    check_room(pool, 1);
    destroy(pool);
}

Test(async, kept_room_passes_on_when_construct_fails) {
    struct probe probe = {.fail_every = 2, .error = EMFILE};
    struct request first, second;
    weir_pool *pool = keep_room(&probe, &first, &second);
    void *object;
    CHECK_EQ(weir_acquire_async(pool, &first.waiter, &object), EMFILE);
    CHECK_EQ(second.error, EAGAIN);
    CHECK_EQ(weir_acquire_async(pool, &second.waiter, &object), 0);
    release(pool, object);
    destroy(pool);
}

Test(async, kept_room_passes_on_when_the_waiter_asks_another_pool) {
    struct probe probe = {0};
    struct request first, second;
    weir_pool *pool = keep_room(&probe, &first, &second), *other = CREATE(.capacity = 1);
    void *object;
    CHECK_EQ(weir_acquire_async(other, &first.waiter, &object), 0);
    CHECK_EQ(second.error, EAGAIN);
    release(other, object);
    destroy(other);
    destroy(pool);
    CHECK(!weir_waiter_cancel(&second.waiter)); /* must not reach into the destroyed pool */
}

static size_t passed_on;

static void release_at_once(weir_waiter *waiter, void *object, int error) {
    static uintptr_t first_frame;
    uintptr_t frame = (uintptr_t)__builtin_frame_address(0);
    first_frame = first_frame ? first_frame : frame;
    CHECK(!error && frame + 16 * KIB > first_frame);
    stats_of(waiter->context); /* would hang under the pool's lock */
    release(waiter->context, object);
    free(waiter);
    passed_on++;
}

Test(async, a_callback_may_release_and_free_its_waiter_without_growing_the_stack) {
    weir_pool *pool = CREATE(.capacity = 1);
    void *object = acquire(pool), *none;
    for (int i = 0; i < 20000; i++) {
        weir_waiter *waiter = malloc(sizeof *waiter);
        CHECK(waiter);
        *waiter = (weir_waiter){.ready = release_at_once, .context = pool};
        CHECK_EQ(weir_acquire_async(pool, waiter, &none), EINPROGRESS);
    }
    release(pool, object);
    CHECK_EQ(passed_on, 20000);
    destroy(pool);
}

static void ask_again(weir_waiter *waiter, void *object, int error) {
    void *none;
    CHECK_EQ(error, 0);
    if (++passed_on < 100000)
        CHECK_EQ(weir_acquire_async(waiter->context, waiter, &none), EINPROGRESS);
    release(waiter->context, object);
}

Test(async, a_callback_may_queue_its_own_waiter_again) {
    weir_pool *pool = CREATE(.capacity = 1);
    ask_again(&(weir_waiter){.ready = ask_again, .context = pool}, acquire(pool), 0);
    CHECK_EQ(passed_on, 100000);
    destroy(pool);
}

static void release_and_wait(weir_waiter *waiter, void *object, int error) {
    CHECK_EQ(error, 0);
    release(waiter->context, object);
    CHECK_EQ(weir_acquire_timed(waiter->context, WEIR_FOREVER, &object), 0);
    release(waiter->context, object);
}

Test(async, a_callback_may_wait_for_an_object_that_the_next_callback_will_release) {
    weir_pool *pool = CREATE(.capacity = 1);
    void *object = acquire(pool), *none;
    weir_waiter waiters[] = {{.ready = release_and_wait, .context = pool},
                             {.ready = release_and_wait, .context = pool}};
    for (size_t i = 0; i < LENGTH(waiters); i++)
        CHECK_EQ(weir_acquire_async(pool, &waiters[i], &none), EINPROGRESS);
    release(pool, object);
    check_room(pool, 1);
    destroy(pool);
}

Test(async, destroy_cancels_its_waiters) {
    weir_pool *pool = CREATE(.growth = WEIR_GROW_NEVER);
    struct request request;
    request_queue(&request, pool);
    destroy(pool);
    CHECK(request.answers == 1 && request.error == ECANCELED && !request.object);
    CHECK(!weir_waiter_cancel(&request.waiter));
}

/* Hooks and callbacks that call back into the pool while one of its calls is halfway. */
#include "fixture.h"

static weir_pool *pool;
static struct request requests[3];
static void *held[2];

static void release_then_ask_for_the_next(weir_waiter *waiter, void *object, int error) {
    (void)waiter, (void)error;
    release(pool, object); /* answers the next, whose callback has to wait for this one */
    CHECK_EQ(weir_acquire_async(pool, &requests[1].waiter, &object), EBUSY);
}

Test(reentry, a_waiter_cannot_ask_again_before_its_callback_has_run) {
    pool = CREATE(.capacity = 1);
    void *object = acquire(pool);
    request_queue(&requests[0], pool);
    request_queue(&requests[1], pool);
    requests[0].waiter.ready = release_then_ask_for_the_next;
    release(pool, object);
    CHECK(requests[1].answers == 1 && requests[1].object == object);
    release(pool, object);
    destroy(pool);
}

static void wait_for_an_object(void) {
    void *object;
    CHECK_EQ(weir_acquire_timed(pool, WEIR_FOREVER, &object), 0);
    release(pool, object);
}

static void wait_inside_the_wait(weir_waiter *waiter, void *object, int error) {
    (void)error;
    release(waiter->context, object);
    wait_for_an_object();
}

static void *release_both_once_two_wait(void *unused) {
    while (stats_of(pool).waits < 2) { /* no pause: they must be young enough to overtake */
    }
    release(pool, held[0]);
    release(pool, held[1]);
    return unused;
}

/* The first wait runs the second callback, and meanwhile cannot be woken by a signal. */
Test(reentry, a_wait_inside_a_wait_is_served) {
    for (int round = 0; round < 50; round++) {
        pool = CREATE(.capacity = 2);
        weir_pool *other = CREATE(.capacity = 1);
        CHECK_EQ(weir_acquire_many(pool, held, 2), 0);
        void *object = acquire(other), *none;
        weir_waiter waiters[2] = {{.ready = wait_inside_the_wait, .context = other},
                                  {.ready = wait_inside_the_wait, .context = other}};
        for (size_t i = 0; i < LENGTH(waiters); i++)
            CHECK_EQ(weir_acquire_async(other, &waiters[i], &none), EINPROGRESS);
        pthread_t thread = thread_start(release_both_once_two_wait, NULL);
        release(other, object);
        thread_join(thread);
        destroy(other);
        destroy(pool);
    }
}

static int release_the_child(void *object, void *context) {
    (void)context;
    void *child = *(void **)object;
    *(void **)object = NULL;
    return weir_release(pool, child);
}

Test(reentry, release_all_leaves_alone_what_a_reset_freed_for_a_waiter) {
    pool = CREATE(.capacity = 2, .reset = release_the_child);
    CHECK_EQ(weir_acquire_many(pool, held, 2), 0);
    least_gap(held, 2);
    *(void **)held[0] = held[1];
    for (size_t i = 0; i < LENGTH(requests); i++)
        request_queue(&requests[i], pool);
    weir_release_all(pool);
    CHECK(requests[0].object && requests[1].object && requests[0].object != requests[1].object);
    CHECK(weir_waiter_cancel(&requests[2].waiter));
    CHECK_EQ(weir_release_all(pool), 2);
    destroy(pool);
}

static void trim_once_more(void *object, void *context) {
    (void)object;
    if (!(*(int *)context)++)
        weir_trim(pool, 50);
}

Test(reentry, trims_that_overlap_keep_what_each_was_told_to) {
    int destructs = 0;
    pool = CREATE(.initial = 100, .destruct = trim_once_more, .context = &destructs);
    weir_trim(pool, 50);
    CHECK_EQ(stats_of(pool).built, 50);
    destroy(pool);
}

static void discard_and_replace(void *object, void *context) {
    (void)object;
    if ((*(int *)context)++)
        return;
    void **objects = acquire_each(pool, 4);
    CHECK_EQ(weir_discard(pool, objects[0]), 0);
    objects[0] = acquire(pool);
    CHECK_FAILS(weir_acquire(pool), ENOBUFS);
    CHECK_EQ(weir_set_capacity(pool, 8), 0); /* but the one that is on its way out counts */
    void **more = acquire_each(pool, 3);
    CHECK_FAILS(weir_acquire(pool), ENOBUFS);
    release_each(pool, more, 3);
    release_each(pool, objects, 4);
}

Test(reentry, a_capacity_that_is_being_lowered_is_all_there_and_no_more) {
    int destructs = 0;
    pool =
        CREATE(.capacity = 8, .initial = 8, .destruct = discard_and_replace, .context = &destructs);
    CHECK_EQ(weir_set_capacity(pool, 4), 0);
    check_room(pool, 8);
    destroy(pool);
}

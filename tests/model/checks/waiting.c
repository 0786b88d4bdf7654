/* Waiters. A lost wake-up shows as a deadlock, or for a callback as a livelock. */
#include "common.h"

static int wait_either_way(bool impatient, void **out) {
    if (one_in(2))
        return acquire_by_callback(pool, impatient, true, out);
    return weir_acquire_timed(pool, impatient ? PATIENCE_NS : WEIR_FOREVER, out);
}

static void one_or_two(void) {
    size_t capacity = one_in(3) ? 2 : 1;
    weir_config config = {.initial = one_in(2) ? capacity : 0, .capacity = capacity};
    create(one_in(3) ? with_hooks(config) : config);
}

static void block(int index) {
    (void)index;
    for (int rounds = between(1, 3); rounds--;) {
        void *object;
        REQUIRE(weir_acquire_timed(pool, WEIR_FOREVER, &object) == 0);
        give(object);
    }
}

CHECK(every_blocked_thread_is_woken, 3, one_or_two, block, nothing_is_lost)

static void wait_patiently(int index) {
    (void)index;
    for (int rounds = between(1, 2); rounds--;) {
        void *object;
        REQUIRE(wait_either_way(false, &object) == 0);
        give(object);
    }
}

CHECK(callbacks_and_blocked_threads_are_all_served, 3, one_or_two, wait_patiently, nothing_is_lost)

static void give_up_early(int index) {
    if (index == 0) {
        wait_patiently(index);
        return;
    }
    for (int round = 0; round < 2; round++) {
        void *object;
        int error = wait_either_way(true, &object);
        REQUIRE(!error || error == ETIMEDOUT);
        if (!error)
            give(object);
    }
}

CHECK(a_timeout_or_cancel_loses_no_object_or_wake_up, 3, one_or_two, give_up_early, nothing_is_lost)

static void get_cancelled(int index) {
    if (index)
        model_allow_cancel();
    block(index);
}

CHECK(a_cancelled_thread_loses_no_object_or_wake_up, 3, one_or_two, get_cancelled, nothing_is_lost)

static struct object *held;

static void the_only_one_is_held(void) {
    weir_config config = {.capacity = 1};
    create(one_in(2) ? with_hooks(config) : config);
    held = take();
}

static weir_waiter queued[3];
static int served;

/* Releases from inside the callback, which answers the next waiter. */
static void served_in_turn(weir_waiter *waiter, void *object, int error) {
    REQUIRE(!error && waiter == &queued[served++]);
    REQUIRE(weir_release(pool, use(object)) == 0);
}

static void three_callbacks_wait(void) {
    create((weir_config){.capacity = 1});
    held = take();
    for (int i = 0; i < 3; i++) {
        queued[i].ready = served_in_turn;
        REQUIRE(weir_acquire_async(pool, &queued[i], &(void *){NULL}) == EINPROGRESS);
    }
}

static void release_or_try_to_overtake(int index) {
    void *object = NULL;
    if (index == 0)
        give(held);
    else if (index == 1)
        object = try_take();
    else
        REQUIRE(wait_either_way(false, &object) == 0);
    if (object) {
        REQUIRE(served == 3);
        give(object);
    }
}

CHECK(callbacks_are_served_in_order_and_never_overtaken, 3, three_callbacks_wait,
      release_or_try_to_overtake, nothing_is_lost)

static struct object *pair[2];
static void *granted[2];
static int grants;

static void keep_for_later(weir_waiter *waiter, void *object, int error) {
    (void)waiter;
    REQUIRE(!error);
    granted[model_tally(&grants, 1) - 1] = use(object);
}

static void both_held_and_a_callback_waits(void) {
    create((weir_config){.capacity = 2});
    for (int i = 0; i < 2; i++)
        pair[i] = take();
    queued->ready = keep_for_later;
    REQUIRE(weir_acquire_async(pool, queued, &(void *){NULL}) == EINPROGRESS);
}

/* The second answer must not overwrite the first while that is still being read. */
static void release_or_ask_again(int index) {
    if (index < 2) {
        model_stall();
        give(pair[index]);
        return;
    }
    void *object;
    int error;
    while ((error = weir_acquire_async(pool, queued, &object)) == EBUSY)
        model_spin();
    if (error != EINPROGRESS)
        keep_for_later(queued, object, error);
}

static void both_were_granted(void) {
    REQUIRE(grants == 2 && weir_release_many(pool, granted, 2) == 0);
    nothing_is_lost();
}

CHECK(a_waiter_may_ask_again_as_its_callback_starts, 3, both_held_and_a_callback_waits,
      release_or_ask_again, both_were_granted)

static void shut_down_or_wait(int index) {
    void *object;
    if (index == 0) {
        model_stall();
        weir_shutdown(pool);
        REQUIRE(!try_take() && errno == ECANCELED);
    } else if (index == 3) {
        model_stall();
        give(held);
    } else {
        int error;
        while (!(error = wait_either_way(false, &object)) && one_in(2))
            give(object);
        REQUIRE(!error || error == ECANCELED);
        if (!error) {
            /* Keeps it, so that only the shutdown can wake the other waiter. */
            while (stats().waiters)
                model_spin();
            give(object);
        }
    }
}

CHECK(a_shutdown_ends_every_wait, 4, the_only_one_is_held, shut_down_or_wait, destroy)

static void the_only_one_is_held_and_constructs_fail(void) {
    the_only_one_is_held();
    failing_constructs = between(0, 2);
}

static void discard_or_wait(int index) {
    void *object = held;
    int error = index ? wait_either_way(index == 2 && one_in(2), &object) : 0;
    REQUIRE(!error || error == EDOM || (index == 2 && error == ETIMEDOUT));
    model_stall();
    if (!error)
        REQUIRE(weir_discard(pool, use(object)) == 0);
}

CHECK(a_discard_or_failed_construct_wakes_a_waiter, 4, the_only_one_is_held_and_constructs_fail,
      discard_or_wait, nothing_is_lost)

static void one_of_two_is_held(void) {
    weir_config config = {.initial = 2, .capacity = 2};
    create(one_in(2) ? with_hooks(config) : config);
    held = take();
}

/* Only the last change leaves room for the waiters. */
static void resize_or_wait(int index) {
    if (index) {
        wait_patiently(index);
        return;
    }
    int error = weir_set_capacity(pool, 1);
    REQUIRE(!error || error == EBUSY);
    model_stall();
    REQUIRE(weir_set_capacity(pool, 2) == 0);
}

static void give_the_held_one(void) {
    give(held);
    nothing_is_lost();
}

CHECK(a_raised_capacity_wakes_a_waiter, 3, one_of_two_is_held, resize_or_wait, give_the_held_one)

static void trim_or_wait(int index) {
    if (index)
        wait_patiently(index);
    else
        weir_trim(pool, 0);
}

CHECK(a_trim_strands_no_waiter, 3, one_of_two_is_held, trim_or_wait, give_the_held_one)

static int releases;
static mailbox both_released;

static void both_are_held(void) {
    create((weir_config){.capacity = 2});
    for (int i = 0; i < 2; i++)
        pair[i] = take();
}

/* The thread that is woken for the first object may be slow to come, and must hold up nobody. */
static void release_or_block(int index) {
    void *object;
    if (index >= 2) {
        REQUIRE(weir_acquire_timed(pool, WEIR_FOREVER, &object) == 0);
        collect(&both_released);
        give(object);
        return;
    }
    while (stats().waits < 2)
        model_spin();
    give(pair[index]);
    if (model_tally(&releases, 1) == 2) {
        weir_stats now = stats();
        REQUIRE(!now.waiters || now.built - now.in_use <= 1);
        post(&both_released, pool);
    }
}

CHECK(at_most_one_object_is_free_while_anybody_waits, 4, both_are_held, release_or_block,
      nothing_is_lost)

static int requests, callbacks, cancelled;

static void ask_again(weir_waiter *waiter, void *object, int error) {
    REQUIRE(!model_tally(&cancelled, 0) && (!error || error == EAGAIN));
    if (object)
        REQUIRE(weir_release(pool, use(object)) == 0);
    if (model_tally(&callbacks, 1) > 2 && !error)
        return;
    error = weir_acquire_async(pool, waiter, &object);
    model_tally(&requests, error == EINPROGRESS);
    if (error != EINPROGRESS)
        REQUIRE(!error && weir_release(pool, use(object)) == 0);
}

static void a_persistent_callback_waits(void) {
    the_only_one_is_held();
    queued->ready = ask_again;
    REQUIRE(weir_acquire_async(pool, queued, &(void *){NULL}) == EINPROGRESS);
    requests = 1;
}

static void free_or_cancel_or_compete(int index) {
    if (index == 0) {
        REQUIRE((one_in(2) ? weir_discard : weir_release)(pool, held) == 0);
    } else if (index == 1) {
        for (int tries = between(1, 3); tries-- && !model_tally(&cancelled, 0);) {
            model_stall();
            model_tally(&cancelled, weir_waiter_cancel(queued));
        }
    } else {
        wait_patiently(index);
    }
}

static void every_request_was_answered_or_cancelled(void) {
    REQUIRE(callbacks == requests || (cancelled && callbacks == requests - 1));
    nothing_is_lost();
}

CHECK(a_cancel_is_final_though_the_callback_asks_again, 3, a_persistent_callback_waits,
      free_or_cancel_or_compete, every_request_was_answered_or_cancelled)

static mailbox asking;

static int note_the_request(void *object, void *context) {
    (void)object, (void)context;
    post(&asking, pool);
    return 0;
}

static void one_is_free(void) {
    create((weir_config){.capacity = 1, .construct = note_the_request});
    queued->ready = keep_for_later;
}

static void ask_or_cancel(int index) {
    void *object;
    if (index) {
        model_stall();
        /* Acquire: pairs with the release in post(). */
        bool has_asked = load_acquire(&asking);
        cancelled = weir_waiter_cancel(queued);
        if (cancelled && has_asked) /* the waiter is ours again */
            memset(queued, 0, sizeof *queued);
    } else if (weir_acquire_async(pool, queued, &object) == 0) {
        give(object);
    }
}

static void the_callback_ran_unless_cancelled(void) {
    REQUIRE(grants == !cancelled && weir_release(pool, *granted) == 0);
    nothing_is_lost();
}

CHECK(a_cancel_that_fails_is_followed_by_the_callback, 2, one_is_free, ask_or_cancel,
      the_callback_ran_unless_cancelled)

/* The waiter is told of room, and the shutdown takes that away again while it is on its way. */
static void discard_and_shut_down_or_block(int index) {
    void *object;
    if (index == 0) {
        while (!stats().waiters)
            model_spin();
        REQUIRE(weir_discard(pool, held) == 0);
        weir_shutdown(pool);
        return;
    }
    int error = wait_either_way(false, &object);
    REQUIRE(!error || error == ECANCELED);
    if (!error)
        give(object);
}

CHECK(a_shutdown_takes_back_room_that_was_kept, 2, the_only_one_is_held,
      discard_and_shut_down_or_block, destroy)

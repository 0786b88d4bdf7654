/* Groups: the limit, whose room is taken, whose turn it is, and members that come and go. */
#include "backends.h"
#include <sys/wait.h>
#include <weir/monitor.h>

static weir_group *group;
static struct backend a, b, c;

static void set_up(enum way way, size_t capacity) {
    group = create_group(capacity);
    OPEN_BACKEND(&a, way, .group = group);
    OPEN_BACKEND(&b, way, .group = group);
    OPEN_BACKEND(&c, way, .group = group);
}

static void tear_down(void) {
    for (struct backend **each = (struct backend *[]){&a, &b, &c, NULL}; *each; each++) {
        weir_shutdown((*each)->pool);
        weir_release_all((*each)->pool);
        destroy((*each)->pool);
    }
    weir_group_stats stats = group_stats(group);
    CHECK(!stats.members && !stats.built && !stats.constructing && !stats.waiters);
    CHECK_EQ(weir_group_destroy(group), 0);
}

Test(groups, the_object_that_has_been_idle_longest_makes_room) {
    FOR_EACH_WAY () {
        set_up(way, 4);
        void *a1 = acquire(a.pool), *a2 = acquire(a.pool);
        void *b1 = acquire(b.pool), *b2 = acquire(b.pool);
        CHECK_FAILS(weir_acquire(c.pool), ENOBUFS);
        release(b.pool, b2);
        release(a.pool, a1);
        release(b.pool, b1);
        release(a.pool, a2);
        acquire(c.pool);
        CHECK(b.last_closed == b2 && !a.closed);
        acquire(c.pool);
        CHECK(a.last_closed == a1 && b.closed == 1);
        CHECK(acquire(a.pool) == a2); /* its own comes first */
        acquire(a.pool);
        CHECK(b.last_closed == b1);
        CHECK_FAILS(weir_acquire(b.pool), ENOBUFS);
        weir_group_stats stats = group_stats(group);
        CHECK(stats.built == 4 && stats.peak_built == 4 && stats.in_use == 4 && stats.moved == 3);
        tear_down();
    }
}

Test(groups, a_member_keeps_to_its_own_capacity_and_pace) {
    set_up(LATER, 3);
    CHECK_EQ(weir_reserve(a.pool, 3), EINPROGRESS);
    CHECK_FAILS(weir_acquire(b.pool), ENOBUFS);
    for (int i = 0; i < 3; i++)
        finish_attempt(&a);
    struct backend small, slow;
    struct request requests[4];
    OPEN_BACKEND(&small, LATER, .group = group, .capacity = 1);
    OPEN_BACKEND(&slow, LATER, .group = group, .max_constructing = 1);
    for (int i = 0; i < 4; i++)
        request_queue(&requests[i], i % 2 ? small.pool : slow.pool);
    CHECK(small.started == 1 && slow.started == 1 && a.closed == 2);
    destroy(small.pool);
    destroy(slow.pool);
    tear_down();
}

Test(groups, a_bulk_acquire_evicts_for_all_or_for_none) {
    FOR_EACH_WAY () {
        void *objects[5];
        set_up(way, 5);
        acquire(c.pool);
        make_idle(b.pool, 1);
        make_idle(a.pool, 3);
        CHECK_EQ(weir_acquire_many(b.pool, objects, 5), ENOBUFS);
        CHECK_EQ(a.closed, 0);
        CHECK_EQ(weir_acquire_many(b.pool, objects, 3), 0);
        CHECK(a.closed == 2 && !b.closed);
        CHECK_EQ(weir_release_many(b.pool, objects, 3), 0);
        CHECK_EQ(weir_acquire_some(a.pool, objects, 5), 4);
        tear_down();
    }
}

Test(groups, a_release_or_a_discard_serves_another_members_waiter) {
    FOR_EACH_WAY () {
        struct request request;
        struct sleeper sleeper;
        set_up(way, 1);
        void *object = acquire(a.pool);
        for (int discard = 0; discard < 2; discard++) {
            request_queue(&request, b.pool);
            CHECK_EQ((discard ? weir_discard : weir_release)(a.pool, object), 0);
            CHECK_FAILS(weir_acquire(a.pool), ENOBUFS);
            object = collect(&request, &b);
            sleeper_start(&sleeper, a.pool);
            CHECK_EQ((discard ? weir_discard : weir_release)(b.pool, object), 0);
            object = sleeper_join(&sleeper, 0);
        }
        tear_down();
    }
}

Test(groups, a_permit_that_is_given_up_passes_on) {
    struct request first, second;
    set_up(BLOCKING, 1);
    void *object = acquire(a.pool);
    request_queue(&first, b.pool);
    release(a.pool, object);
    CHECK_EQ(first.error, EAGAIN);
    request_queue(&second, a.pool);
    CHECK(!second.answers && !weir_waiter_cancel(&first.waiter));
    CHECK(second.object == object && !a.closed);
    tear_down();
}

Test(groups, a_thread_first_waits_a_moment_for_a_release_of_its_own_pool) {
    FOR_EACH_WAY () {
        struct sleeper sleeper;
        void *object;
        set_up(way, 4);
        void *own = acquire(a.pool);
        make_idle(b.pool, 3);
        sleeper_start(&sleeper, a.pool);
        release(a.pool, own);
        CHECK(sleeper_join(&sleeper, 0) == own && !b.closed);
        sleeper_start(&sleeper, a.pool);
        advance_clock(20 * MILLISECOND);
        weir_trim(c.pool, 0); /* any call will do, as the sleeper's own timer is not fake */
        sleeper_join(&sleeper, 0);
        /* Not if it has little time, or the other object is long idle. */
        CHECK_EQ(weir_acquire_timed(a.pool, MILLISECOND, &object), 0);
        advance_clock(SECOND);
        CHECK_EQ(weir_acquire_timed(a.pool, WEIR_FOREVER, &object), 0);
        CHECK_EQ(b.closed, 3);
        tear_down();
    }
}

/* Fills the group with one object of `a`, which is in use, and three idle ones of `b`. */
static void *fill_and_maintain(int times, int64_t pause_ns) {
    set_up(LATER, 4);
    CHECK_EQ(weir_reserve(a.pool, 1), EINPROGRESS);
    CHECK_EQ(weir_reserve(b.pool, 3), EINPROGRESS);
    for (int i = 0; i < 4; i++)
        finish_attempt(i ? &b : &a);
    void *own = acquire(a.pool);
    for (int i = 0; i < times; i++) {
        advance_clock(pause_ns);
        CHECK_EQ(weir_maintain(a.pool), 50 * MILLISECOND);
    }
    make_idle(b.pool, 3);
    return own;
}

Test(groups, so_does_a_callback_while_maintenance_keeps_the_time) {
    struct request request;
    int64_t next = 50 * MILLISECOND;
    void *own = fill_and_maintain(2, next);
    request_queue(&request, a.pool);
    release(a.pool, own);
    CHECK(request.object == own && !b.closed);
    request_queue(&request, a.pool);
    CHECK(!b.closed);
    advance_clock(next);
    next = weir_maintain(a.pool);
    CHECK_EQ(b.closed, 1);
    finish_attempt(&a);
    collect(&request, &a);
    /* Once maintenance is overdue, nothing is sure to end the wait. */
    advance_clock(next);
    make_idle(b.pool, 2);
    request_queue(&request, a.pool);
    CHECK_EQ(b.closed, 2);
    tear_down();
}

Test(groups, maintenance_that_has_not_come_back_on_time_is_no_timer) {
    for (int i = 0; i < 3; i++) {
        struct request request;
        fill_and_maintain(i ? 2 : 1, i == 2 ? SECOND : 0);
        request_queue(&request, a.pool);
        CHECK_EQ(b.closed, 1);
        tear_down();
    }
}

Test(groups, nor_are_two_calls_by_hand_of_which_the_second_was_not_due) {
    struct request request;
    group = create_group(2);
    for (struct backend **each = (struct backend *[]){&a, &b, &c, NULL}; *each; each++)
        OPEN_BACKEND(*each, BLOCKING, .group = group, .max_idle_ns = 3600 * SECOND);
    CHECK(weir_maintain(a.pool) > 500 * MILLISECOND);
    advance_clock(100 * MILLISECOND);
    acquire(a.pool);
    make_idle(b.pool, 1);
    CHECK_EQ(weir_maintain(a.pool), 50 * MILLISECOND);
    request_init(&request);
    CHECK_EQ(weir_acquire_async(a.pool, &request.waiter, &request.object), 0);
    CHECK_EQ(b.closed, 1);
    tear_down();
}

Test(groups, nor_is_that_of_the_parent_of_a_fork) {
    struct request request;
    fill_and_maintain(2, 50 * MILLISECOND);
    pid_t child = fork();
    if (!child) {
        request_queue(&request, a.pool);
        _exit(b.closed != 1);
    }
    int status;
    CHECK(waitpid(child, &status, 0) == child && status == 0);
    tear_down();
}

Test(groups, no_callback_waits_for_maintenance_that_has_stopped) {
    struct request before, after;
    fill_and_maintain(2, 50 * MILLISECOND);
    request_queue(&before, a.pool);
    CHECK(!b.closed);
    CHECK_EQ(weir_start_maintenance(), 0);
    CHECK_EQ(weir_stop_maintenance(), 0);
    CHECK_EQ(b.closed, 1);
    request_queue(&after, a.pool);
    CHECK_EQ(b.closed, 2);
    tear_down();
}

Test(groups, a_higher_capacity_serves_more_waiters_than_one_step_does) {
    enum { WAITERS = 600 };

    static struct request requests[WAITERS];
    FOR_EACH_WAY () {
        set_up(way, 1);
        acquire(c.pool);
        for (int i = 0; i < WAITERS; i++)
            request_queue(&requests[i], i % 2 ? a.pool : b.pool);
        CHECK_EQ(weir_group_set_capacity(group, WAITERS + 1), 0);
        for (int i = 0; i < WAITERS; i++)
            CHECK(collect(&requests[i], i % 2 ? &a : &b));
        tear_down();
    }
}

Test(groups, an_acquire_that_may_not_queue_does_not_wait_a_moment) {
    struct backend limited;
    struct sleeper sleeper;
    void *object;
    set_up(BLOCKING, 3);
    OPEN_BACKEND(&limited, BLOCKING, .group = group, .max_waiters = 1);
    void *own = acquire(limited.pool);
    make_idle(b.pool, 2);
    sleeper_start(&sleeper, limited.pool);
    CHECK_EQ(weir_acquire_timed(limited.pool, WEIR_FOREVER, &object), 0);
    release(limited.pool, own);
    release(limited.pool, object);
    release(limited.pool, sleeper_join(&sleeper, 0));
    destroy(limited.pool);
    tear_down();
}

Test(groups, an_object_stays_with_its_own_waiters_until_others_have_waited_much_longer) {
    FOR_EACH_WAY () {
        struct request own, others[2];
        set_up(way, 2);
        void *objects[2] = {acquire(a.pool), acquire(a.pool)};
        request_queue(&others[0], b.pool);
        advance_clock(MILLISECOND);
        request_queue(&others[1], c.pool);
        for (int i = 0; i < 4; i++) {
            advance_clock(10 * MILLISECOND);
            request_queue(&own, a.pool);
            release(a.pool, objects[0]);
            CHECK(own.object == objects[0]);
        }
        advance_clock(20 * MILLISECOND);
        request_queue(&own, a.pool);
        release(a.pool, objects[0]);
        collect(&others[0], &b);
        CHECK(!own.answers && !others[1].answers);
        CHECK_EQ(weir_discard(a.pool, objects[1]), 0);
        collect(&others[1], &c);
        tear_down();
    }
}

Test(groups, a_member_whose_waiters_give_up_early_still_gets_its_share) {
    FOR_EACH_WAY () {
        struct request own, other;
        set_up(way, 4);
        void **objects = acquire_each(a.pool, 4);
        size_t left = 4;
        for (int i = 0; i < 50; i++) {
            request_queue(&own, a.pool);
            request_queue(&other, b.pool);
            release(a.pool, objects[left - 1]);
            if (other.answers) {
                collect(&other, &b);
                left--;
            }
            CHECK(weir_waiter_cancel(other.answers ? &own.waiter : &other.waiter));
            advance_clock(10 * MILLISECOND);
        }
        CHECK_EQ(left, 2);
        free((void *)objects);
        tear_down();
    }
}

Test(groups, one_that_is_short_of_its_own_share_gives_way_too) {
    struct request rich, own, other;
    set_up(AT_ONCE, 9);
    free((void *)acquire_each(c.pool, 8));
    void *object = acquire(a.pool);
    request_queue(&own, a.pool);
    advance_clock(SECOND);
    request_queue(&other, b.pool);
    release(a.pool, object);
    advance_clock(SECOND);
    request_queue(&rich, c.pool);
    request_queue(&own, a.pool);
    release(a.pool, object);
    collect(&other, &b);
    tear_down();
}

Test(groups, an_object_that_was_just_built_is_used_before_its_room_moves) {
    struct request old, young;
    set_up(LATER, 1);
    CHECK_FAILS(weir_acquire(a.pool), EAGAIN);
    request_queue(&old, b.pool);
    advance_clock(SECOND);
    request_queue(&young, a.pool);
    finish_attempt(&a);
    release(a.pool, collect(&young, &a));
    finish_attempt(&b);
    collect(&old, &b);
    tear_down();
}

Test(groups, building_ahead_takes_no_room_unless_it_is_asked_for) {
    for (enum way way = BLOCKING; way <= AT_ONCE; way++) {
        struct backend warm;
        set_up(way, 4);
        make_idle(a.pool, 3);
        OPEN_BACKEND(&warm, way, .group = group, .min_idle = 3);
        for (int i = 0; i < 3; i++)
            CHECK(weir_maintain(warm.pool) > 0);
        CHECK(warm.open == 1 && !a.closed);
        CHECK_EQ(weir_reserve(warm.pool, 3), 0);
        CHECK(warm.open == 3 && a.closed == 2);
        acquire(a.pool);
        CHECK_EQ(weir_reserve(warm.pool, 4), ENOBUFS);
        destroy(warm.pool);
        tear_down();
    }
}

Test(groups, the_capacity_changes) {
    FOR_EACH_WAY () {
        struct request request;
        set_up(way, 4);
        void *held[2] = {acquire(a.pool), acquire(a.pool)};
        make_idle(b.pool, 1);
        make_idle(c.pool, 1);
        CHECK_EQ(weir_group_set_capacity(group, 1), EBUSY);
        CHECK_EQ(weir_group_set_capacity(group, 3), 0);
        CHECK(b.closed == 1 && !c.closed);
        CHECK_EQ(weir_group_shrink(group, 1), 0);
        request_queue(&request, c.pool);
        release(a.pool, held[0]);
        CHECK(a.closed == 1 && c.closed == 1 && !request.answers);
        CHECK_EQ(weir_group_set_capacity(group, 2), 0);
        collect(&request, &c);
        CHECK_EQ(weir_group_set_capacity(group, 0), 0);
        free(acquire_each(b.pool, 100));
        tear_down();
    }
}

Test(groups, a_member_that_goes_leaves_its_room_and_the_last_frees_the_group) {
    struct request request;
    struct probe probe = {0};
    group = create_group(1);
    weir_pool *leaky = CREATE(.group = group, WATCHED_BY(&probe)), *other = CREATE(.group = group);
    acquire(leaky);
    request_queue(&request, other);
    CHECK_EQ(weir_group_destroy(group), 2);
    CHECK_EQ(weir_destroy(leaky), 1);
    CHECK_FAILS(weir_acquire(other), ENOBUFS);
    release(other, request.object);
    destroy(other);
}

/* Against a plain list of the free objects, oldest first. */
Test(groups, many_members_agree_with_a_model) {
    enum { MEMBERS = 37, CAPACITY = 50 };
    static struct backend members[MEMBERS];

    struct {
        void *object;
        struct backend *of;
    } idle[CAPACITY], held[CAPACITY];

    size_t idles = 0, helds = 0;
    unsigned seed = 1;
    group = create_group(CAPACITY);
    for (size_t i = 0; i < MEMBERS; i++)
        OPEN_BACKEND(&members[i], (enum way)(i % LATER), .group = group,
                     .flags = i % 2 * WEIR_FIFO);
    for (int step = 0; step < 20000; step++) {
        size_t pick = (size_t)rand_r(&seed);
        if (helds && rand_r(&seed) % 2) {
            idle[idles] = held[pick % helds];
            release(idle[idles].of->pool, idle[idles].object);
            idles++;
            held[pick % helds] = held[helds - 1];
            helds--;
            continue;
        }
        struct backend *member = &members[pick % MEMBERS];
        size_t own = idles;
        for (size_t i = 0; i < idles; i++)
            own = idle[i].of == member && (own == idles || pick % MEMBERS % 2 == 0) ? i : own;
        void *object = weir_acquire(member->pool);
        CHECK_EQ(!object, helds == CAPACITY);
        if (!object)
            continue;
        if (own < idles) {
            CHECK(object == idle[own].object);
        } else if (idles + helds == CAPACITY) {
            own = 0;
            CHECK(idle[0].of->last_closed == idle[0].object);
        }
        if (own < idles)
            memmove(&idle[own], &idle[own + 1], (--idles - own) * sizeof *idle);
        held[helds].object = object;
        held[helds++].of = member;
        CHECK_EQ(group_stats(group).built, idles + helds);
    }
    for (size_t i = 0; i < MEMBERS; i++) {
        weir_release_all(members[i].pool);
        destroy(members[i].pool);
    }
    weir_group_destroy(group);
}

Test(groups, the_child_of_a_fork_has_the_room_of_calls_that_it_lacks) {
    struct sleeper sleeper;
    set_up(BLOCKING, 2);
    make_idle(a.pool, 1);
    void *held = acquire(c.pool);
    a.hang = IN_DESTRUCT;
    pthread_t evicting = thread_start(acquire_on_thread, b.pool);
    AWAIT(a.hung);
    sleeper_start(&sleeper, a.pool);
    pid_t child = fork();
    if (!child) {
        weir_group_stats stats = group_stats(group);
        CHECK(stats.built == 1 && !stats.waiters);
        release(c.pool, held);
        check_room(b.pool, 2);
        tear_down();
        _exit(0);
    }
    int status;
    CHECK(waitpid(child, &status, 0) == child && status == 0);
    a.hung = false;
    release(b.pool, thread_join(evicting));
    sleeper_join(&sleeper, 0);
    tear_down();
}

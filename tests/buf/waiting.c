/* Waiting for room in the budget: callbacks, blocked threads, shutdown and fork. */
#include "metric.h"
#include "waiters.h"
#include <criterion/criterion.h>
#include <sys/wait.h>

Test(notify, it_queues_only_a_good_request_that_has_no_room) {
    weir_bufpool *pool = BUFPOOL(.budget = 1024);
    struct request request;
    request_init(&request);
    CHECK_EQ(weir_bufpool_notify(pool, 1024, &request.waiter), 0);
    CHECK_EQ(weir_bufpool_notify(pool, 1025, &request.waiter), EMSGSIZE);
    CHECK_EQ(weir_bufpool_notify(pool, 1, &(weir_waiter){0}), EINVAL);
    weir_buf buf = take(pool, 256);
    CHECK_EQ(weir_bufpool_notify(pool, 512, &request.waiter), 0);
    ask(&request, pool, 513);
    CHECK_EQ(weir_bufpool_notify(pool, 513, &request.waiter), EBUSY);
    CHECK(weir_waiter_cancel(&request.waiter));
    weir_buf_release(&buf);
    CHECK_EQ(request.answers, 0);
    destroy_bufpool(pool);
}

Test(notify, each_waiter_hears_once_when_its_own_size_fits) {
    weir_bufpool *pool = BUFPOOL(.budget = 4096);
    weir_chain held = take_all(pool, 256);
    struct request large, small[2];
    ask(&large, pool, 1024);
    ask(&small[0], pool, 256);
    ask(&small[1], pool, 256);
    weir_chain_consume(&held, 256);
    CHECK(small[0].answers == 1 && small[1].answers == 1 && !small[0].error && !small[0].object);
    weir_chain_consume(&held, 2 * 256);
    CHECK_EQ(large.answers, 0);
    weir_chain_consume(&held, 256);
    CHECK_EQ(large.answers, 1);
    weir_chain_clear(&held);
    CHECK(large.answers == 1 && small[0].answers == 1 && !weir_waiter_cancel(&large.waiter));
    destroy_bufpool(pool);
}

Test(notify, it_waits_for_resume_bytes_however_long_the_pool_is_busy) {
    weir_bufpool *pool = BUFPOOL(.budget = 4096, .resume_bytes = 2048);
    weir_chain held = take_all(pool, 256);
    struct request request;
    ask(&request, pool, 1);
    weir_chain_consume(&held, 7 * 256);
    for (int i = 0; i < 20000; i++) {
        weir_buf buf = take(pool, 1);
        weir_buf_release(&buf);
    }
    CHECK_EQ(request.answers, 0);
    weir_chain_consume(&held, 256);
    CHECK_EQ(request.answers, 1);
    weir_chain_clear(&held);
    destroy_bufpool(pool);
}

static void use_the_room(weir_waiter *waiter, void *object, int error) {
    CHECK(!object && !error);
    weir_buf buf = take(waiter->context, 256);
    weir_buf_release(&buf);
    waiter->context = NULL;
}

Test(notify, a_callback_may_use_the_pool_while_a_blocked_thread_is_served_too) {
    weir_bufpool *pool = BUFPOOL(.budget = 1024);
    weir_buf buf = take(pool, 1024);
    weir_waiter waiter = {.ready = use_the_room, .context = pool};
    CHECK_EQ(weir_bufpool_notify(pool, 256, &waiter), EINPROGRESS);
    struct blocked blocked;
    block(&blocked, pool, 512);
    weir_buf_release(&buf);
    CHECK(!waiter.context);
    join_served(&blocked);
    destroy_bufpool(pool);
}

static void find_the_room_at_once(weir_waiter *waiter, void *object, int error) {
    CHECK(!object && !error);
    weir_bufpool *pool = waiter->context;
    CHECK_EQ(room_for(pool, 256), 4);
    CHECK_EQ(room_for(pool, 1024), 1);
    waiter->context = NULL;
}

/* More of them than are answered in one step. */
Test(notify, a_callback_finds_room_that_it_has_just_released) {
    weir_bufpool *pool = BUFPOOL(.budget = 1024);
    weir_buf buf = take(pool, 1024);
    static weir_waiter waiters[1000];
    for (size_t i = 0; i < LENGTH(waiters); i++) {
        waiters[i] = (weir_waiter){.ready = find_the_room_at_once, .context = pool};
        CHECK_EQ(weir_bufpool_notify(pool, 256, &waiters[i]), EINPROGRESS);
    }
    weir_buf_release(&buf);
    for (size_t i = 0; i < LENGTH(waiters); i++)
        CHECK(!waiters[i].context);
    destroy_bufpool(pool);
}

Test(timed, it_runs_out_no_sooner_than_asked) {
    weir_bufpool *pool = BUFPOOL(.budget = 256);
    weir_buf buf = take(pool, 1), none = buf;
    CHECK_EQ(weir_buf_acquire_timed(pool, 1, 0, &none), ENOBUFS);
    int64_t start = now_ns();
    CHECK_EQ(weir_buf_acquire_timed(pool, 1, 20 * MILLISECOND, &none), ETIMEDOUT);
    CHECK(now_ns() - start >= 20 * MILLISECOND && !none.data && !bytes_of(pool).waiters);
    weir_buf_release(&buf);
    destroy_bufpool(pool);
}

Test(timed, room_goes_to_the_oldest_that_fits_whatever_resume_bytes_is) {
    weir_bufpool *pool = BUFPOOL(.budget = 4 * 260, .resume_bytes = 4 * 260, .headroom = 4);
    weir_chain held = take_all(pool, 256);
    struct blocked large, older, newer;
    block(&large, pool, 1024);
    block(&older, pool, 256);
    block(&newer, pool, 200);
    weir_chain_consume(&held, 256);
    CHECK_EQ(room_for(pool, 1), 0);
    join_served(&older);
    join_served(&newer);
    weir_chain_clear(&held);
    join_served(&large);
    destroy_bufpool(pool);
}

static struct {
    weir_bufpool *pool;
    weir_buf held;
    struct blocked newer;
    pthread_t releaser;
} detour;

static void *release_to_the_older(void *unused) {
    AWAIT(bytes_of(detour.pool).waiters == 2);
    weir_buf_release(&detour.held);
    return unused;
}

static void let_a_newer_thread_block(weir_waiter *waiter, void *object, int error) {
    CHECK(waiter && !object && !error);
    block(&detour.newer, detour.pool, 256);
    detour.releaser = thread_start(release_to_the_older, NULL);
}

static void block_with_a_callback_owed(weir_waiter *waiter, void *object, int error) {
    CHECK(waiter && !object && !error);
    detour.held = take(detour.pool, 256);
    weir_buf buf;
    CHECK_EQ(weir_buf_acquire_timed(detour.pool, 256, 20000 * MILLISECOND, &buf), 0);
    CHECK_EQ(bytes_of(detour.pool).waiters, waiter->context ? 1 : 0);
    weir_buf_release(&buf);
}

static void release_what_is_held(weir_waiter *waiter, void *object, int error) {
    CHECK(waiter && !object && !error);
    weir_buf_release(&detour.held);
}

/* The first callback blocks, and so has to run the second. */
static void answer_both(weir_waiter waiters[2]) {
    detour.pool = BUFPOOL(.budget = 256);
    weir_buf buf = take(detour.pool, 256);
    for (size_t i = 0; i < 2; i++)
        CHECK_EQ(weir_bufpool_notify(detour.pool, 256, &waiters[i]), EINPROGRESS);
    weir_buf_release(&buf);
}

Test(timed, a_thread_that_leaves_to_run_a_callback_keeps_its_place) {
    answer_both((weir_waiter[]){{.ready = block_with_a_callback_owed, .context = &detour.newer},
                                {.ready = let_a_newer_thread_block}});
    thread_join(detour.releaser);
    join_served(&detour.newer);
    CHECK(metric("\nweir_budget_wait_seconds_count{") == 4);
    destroy_bufpool(detour.pool);
}

Test(timed, a_wait_ends_when_the_callback_that_it_left_to_run_frees_the_room) {
    answer_both(
        (weir_waiter[]){{.ready = block_with_a_callback_owed}, {.ready = release_what_is_held}});
    CHECK(metric("\nweir_budget_wait_seconds_count{") == 3);
    destroy_bufpool(detour.pool);
}

Test(timed, room_that_others_left_free_serves_even_the_shortest_wait) {
    weir_bufpool *pool = BUFPOOL(CLASSES(256, 256 * KIB), .budget = 256 * KIB);
    for (size_t turn = 0; turn < 4; turn++) {
        size_t size = turn % 2 ? 256 : 256 * KIB;
        CHECK(room_for(pool, turn % 2 ? 256 * KIB : 256));
        weir_buf buf;
        CHECK_EQ(weir_buf_acquire_timed(pool, size, 1, &buf), 0);
        weir_buf_release(&buf);
    }
    destroy_bufpool(pool);
}

Test(timed, a_cancelled_thread_keeps_no_block) {
    weir_bufpool *pool = BUFPOOL(.budget = 256);
    for (int turn = 0; turn < 50; turn++) {
        weir_buf buf = take(pool, 1);
        struct blocked blocked;
        block(&blocked, pool, 1);
        pthread_cancel(blocked.thread);
        weir_buf_release(&buf);
        thread_join(blocked.thread);
        weir_buf_release(&blocked.buf);
        CHECK_EQ(bytes_of(pool).waiters, 0);
    }
    destroy_bufpool(pool);
}

Test(shutdown, it_cancels_waiters_and_acquires_but_not_releases) {
    weir_bufpool *pool = BUFPOOL(.budget = 1024);
    weir_buf buf = take(pool, 512), none;
    struct request request;
    struct blocked blocked;
    ask(&request, pool, 1024);
    block(&blocked, pool, 1024);
    weir_bufpool_shutdown(pool);
    thread_join(blocked.thread);
    CHECK(blocked.error == ECANCELED && request.error == ECANCELED && request.answers == 1);
    weir_buf_release(&buf);
    CHECK_EQ(weir_buf_acquire(pool, 512, &none), ECANCELED);
    CHECK_EQ(weir_bufpool_notify(pool, 1, &request.waiter), ECANCELED);
    destroy_bufpool(pool);
}

Test(shutdown, it_stops_acquires_from_a_threads_cache) {
    weir_bufpool *pool = BUFPOOL(.budget = 0);
    weir_buf buf = take(pool, 1);
    weir_buf_release(&buf);
    weir_bufpool_shutdown(pool);
    CHECK_EQ(weir_buf_acquire(pool, 1, &buf), ECANCELED);
    destroy_bufpool(pool);
}

Test(shutdown, no_number_of_releases_opens_the_caches_again) {
    weir_bufpool *pool = BUFPOOL(.budget = 4 * MIB);
    weir_chain held = take_all(pool, 256);
    weir_bufpool_shutdown(pool);
    weir_chain_clear(&held);
    weir_buf none;
    CHECK_EQ(weir_buf_acquire(pool, 256, &none), ECANCELED);
    destroy_bufpool(pool);
}

Test(shutdown, a_trim_still_works_afterwards) {
    weir_bufpool *pool = BUFPOOL(.budget = 4096);
    weir_chain held = take_all(pool, 256);
    weir_chain_consume(&held, 1024);
    weir_bufpool_shutdown(pool);
    weir_chain_clear(&held);
    CHECK_EQ(weir_bufpool_trim(pool, 0), 4096);
    destroy_bufpool(pool);
}

static void spoil_errno(weir_waiter *waiter, void *object, int error) {
    (void)waiter, (void)object, (void)error;
    errno = EIO;
}

Test(side_effects, calls_that_succeed_leave_errno_alone) {
    errno = EDOM;
    weir_bufpool *pool = BUFPOOL(.budget = 256 * KIB);
    for (size_t size = 256; size <= 64 * KIB; size *= 4) {
        weir_chain held = take_all(pool, size);
        weir_waiter waiter = {.ready = spoil_errno};
        CHECK_EQ(weir_bufpool_notify(pool, 1, &waiter), EINPROGRESS);
        weir_chain_consume(&held, size);
        CHECK(!weir_waiter_cancel(&waiter));
        weir_chain_clear(&held);
        CHECK(weir_bufpool_trim(pool, 128 * KIB));
    }
    weir_bufpool_shutdown(pool);
    destroy_bufpool(pool);
    CHECK_EQ(errno, EDOM);
}

static atomic_bool forks_done;

static void *work_at_the_budget(void *pool) {
    for (size_t turn = 0; !forks_done; turn++) {
        weir_buf buf;
        CHECK_EQ(weir_buf_acquire_timed(pool, (size_t)256 << turn % 3, WEIR_FOREVER, &buf), 0);
        weir_buf_release(&buf);
    }
    return NULL;
}

Test(fork, a_child_has_all_of_the_budget_but_what_vanished_threads_held) {
    weir_bufpool *pool = BUFPOOL(CLASSES(256, 512, 1024, 4096), .budget = 4096);
    weir_buf held = take(pool, 1024);
    struct request request;
    ask(&request, pool, 4096);
    pthread_t threads[] = {thread_start(work_at_the_budget, pool),
                           thread_start(work_at_the_budget, pool)};
    for (int i = 0; i < 50; i++) {
        pid_t child = fork();
        if (!child) {
            alarm(60);
            CHECK_EQ(bytes_of(pool).waiters, 0);
            weir_buf_release(&held);
            /* Without a chain: ASan's malloc may be locked for good in this child. */
            weir_buf bufs[4];
            size_t count = 0;
            while (count < LENGTH(bufs) && !weir_buf_acquire(pool, 1024, &bufs[count]))
                count++;
            _exit(count < 2 || request.answers);
        }
        int status;
        CHECK(waitpid(child, &status, 0) == child && status == 0);
    }
    forks_done = true;
    thread_join(threads[0]);
    thread_join(threads[1]);
    weir_buf_release(&held);
    CHECK_EQ(request.answers, 1);
    destroy_bufpool(pool);
}

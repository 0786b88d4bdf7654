/* Buffers: the count of references, and the budget that size classes share. */
#include "common.h"
#include <weir/buf.h>

enum { SMALL = 8, LARGE = 16 };

static weir_bufpool *buffers;
static int budget, bytes_held;

static void create_buffers(int bytes) {
    static const size_t sizes[] = {SMALL, LARGE};
    budget = bytes;
    buffers = weir_bufpool_create(&(weir_bufpool_config){
        .sizes = sizes,
        .size_count = 2,
        .budget = (size_t)budget,
        .flags = (one_in(3) ? WEIR_NO_MEMBARRIER : 0) | (one_in(4) ? WEIR_WIPE : 0),
    });
    REQUIRE(buffers);
}

static void the_whole_budget_is_free(void) {
    weir_buf all[8];
    int n = 0;
    while (budget && !weir_buf_acquire(buffers, SMALL, &all[n]))
        REQUIRE(++n * SMALL <= budget);
    REQUIRE(n * SMALL == budget);
    while (n)
        weir_buf_release(&all[--n]);
    REQUIRE(weir_bufpool_destroy(buffers) == 0);
}

static void fill_and_release(weir_buf *buf) {
    REQUIRE(model_tally(&bytes_held, (int)buf->len) <= budget || !budget);
    memset(buf->data, model_thread(), buf->len);
    model_step();
    model_tally(&bytes_held, -(int)buf->len);
    weir_buf_release(buf);
}

static void cycle_buffer(size_t size) {
    weir_buf buf;
    REQUIRE(weir_buf_acquire(buffers, size, &buf) == 0);
    fill_and_release(&buf);
}

static weir_buf slices[3];

static void one_block_shared(void) {
    create_buffers(0);
    REQUIRE(weir_buf_acquire(buffers, SMALL, &slices[0]) == 0);
    slices[0].data[0] = 'x';
    for (int i = 1; i < 3; i++)
        REQUIRE(weir_buf_slice(&slices[0], 0, 1, &slices[i]) == 0);
}

/* Whoever turns out to be last writes to the block: in place, or by acquiring it again. */
static void read_and_let_go(int index) {
    weir_buf *mine = &slices[index], another = {0};
    if (one_in(3))
        REQUIRE(weir_buf_slice(mine, 0, 1, &another) == 0);
    REQUIRE(mine->data[0] == 'x');
    weir_buf_release(&another);
    if (one_in(2) && weir_buf_grow_back(mine, 1) == 0)
        mine->data[0] = 'y';
    weir_buf_release(mine);
    cycle_buffer(SMALL);
}

CHECK(a_block_is_written_only_after_its_last_reader, 3, one_block_shared, read_and_let_go,
      the_whole_budget_is_free)

static size_t any_size(void) {
    return one_in(2) ? SMALL : LARGE;
}

static void room_for_three(void) {
    create_buffers(3 * LARGE);
}

static void cycle_any_size(int index) {
    (void)index;
    for (int rounds = between(2, 4); rounds--;)
        cycle_buffer(any_size());
}

CHECK(room_in_one_class_serves_another, 3, room_for_three, cycle_any_size, the_whole_budget_is_free)

static void trim_or_cycle(int index) {
    if (index)
        cycle_any_size(index);
    else
        weir_bufpool_trim(buffers, 0);
}

static void room_for_two(void) {
    create_buffers(2 * LARGE);
}

CHECK(trimming_buffers_fails_nobody, 3, room_for_two, trim_or_cycle, the_whole_budget_is_free)

static void count_or_use(int index) {
    weir_bufpool_stats counts;
    if (index) {
        cycle_buffer(SMALL);
        return;
    }
    model_stall();
    weir_bufpool_get_stats(buffers, &counts);
    REQUIRE(counts.bytes_in_use <= 2 * SMALL && counts.bytes_built <= 4 * SMALL);
}

CHECK(a_class_is_whole_when_it_is_first_seen, 3, room_for_two, count_or_use,
      the_whole_budget_is_free)

static void small_blocks_fill_the_budget(void) {
    create_buffers(3 * LARGE);
    weir_buf all[6];
    for (int i = 0; i < 6; i++)
        REQUIRE(weir_buf_acquire(buffers, SMALL, &all[i]) == 0);
    for (int i = 0; i < 6; i++)
        weir_buf_release(&all[i]);
}

/* A large block needs the room of two, which is more than one step unbuilds. */
CHECK(room_that_is_made_in_steps_fails_nobody, 3, small_blocks_fill_the_budget, trim_or_cycle,
      the_whole_budget_is_free)

static void room_for_one(void) {
    create_buffers(LARGE);
}

static void notified(weir_waiter *waiter, void *object, int error) {
    REQUIRE(!object && !error);
    post(waiter->context, waiter);
}

static void acquire_when_notified(size_t size, weir_buf *buf) {
    while (weir_buf_acquire(buffers, size, buf)) {
        mailbox told = NULL;
        weir_waiter waiter = {.ready = notified, .context = &told};
        if (weir_bufpool_notify(buffers, size, &waiter) == EINPROGRESS)
            collect(&told);
    }
}

static void wait_for_room(int index) {
    (void)index;
    for (int rounds = between(1, 2); rounds--;) {
        weir_buf buf;
        if (one_in(2))
            acquire_when_notified(any_size(), &buf);
        else
            REQUIRE(weir_buf_acquire_timed(buffers, any_size(), WEIR_FOREVER, &buf) == 0);
        fill_and_release(&buf);
    }
}

CHECK(a_spent_budget_wakes_its_waiters, 3, room_for_one, wait_for_room, the_whole_budget_is_free)

static weir_buf held;
static mailbox about_to_release;

static void renew_held(int times) {
    while (times--) {
        weir_buf_release(&held);
        REQUIRE(weir_buf_acquire(buffers, LARGE, &held) == 0);
    }
}

static void all_the_room_is_held(void) {
    room_for_one();
    renew_held(1);
    /* After an earlier shortage the caches may be shut still, so that no drain fences for us. */
    if (!one_in(3)) {
        REQUIRE(weir_buf_acquire(buffers, SMALL, &(weir_buf){0}) == ENOBUFS);
        renew_held(between(1, WEIR_CALM_OPERATIONS));
    }
}

/* The block is released just as its class is drained, by a thread that never comes back. */
static void release_or_wait(int index) {
    if (index) {
        weir_buf buf;
        if (one_in(2)) /* nor then is there a gate to fence for it */
            model_refuse_exit_hook();
        collect(&about_to_release);
        model_stall();
        REQUIRE(weir_buf_acquire_timed(buffers, SMALL, WEIR_FOREVER, &buf) == 0);
        weir_buf_release(&buf);
        return;
    }
    renew_held(between(0, 1));
    post(&about_to_release, &held);
    if (one_in(2))
        model_stall_within(32);
    weir_buf_release(&held);
}

CHECK(a_release_that_races_with_a_shortage_is_seen, 2, all_the_room_is_held, release_or_wait,
      the_whole_budget_is_free)

static int large_served;

static void a_small_block_is_held(void) {
    room_for_one();
    REQUIRE(weir_buf_acquire(buffers, SMALL, &held) == 0);
}

static uint64_t waiting_for_room(void) {
    weir_bufpool_stats counts;
    weir_bufpool_get_stats(buffers, &counts);
    return counts.waiters;
}

/* One thread always holds a small block, and takes the next before it releases the last. Time may
 * pass at any step and end the keeping, so the count of those that overtake has only a floor. */
static void overtake_or_wait(int index) {
    weir_buf buf;
    if (index) {
        REQUIRE(weir_buf_acquire_timed(buffers, LARGE, WEIR_FOREVER, &buf) == 0);
        model_tally(&large_served, 1);
        weir_buf_release(&buf);
        return;
    }
    while (!waiting_for_room())
        model_spin();
    int overtakes = 0;
    for (; overtakes < 4 && !weir_buf_acquire(buffers, SMALL, &buf); held = buf, overtakes++)
        weir_buf_release(&held);
    REQUIRE(overtakes >= WEIR_MOST_OVERTAKEN && !model_tally(&large_served, 0));
    weir_buf_release(&held);
}

CHECK(room_that_is_kept_for_a_thread_reaches_it, 2, a_small_block_is_held, overtake_or_wait,
      the_whole_budget_is_free)

static void give_up_on_room(int index) {
    weir_buf buf;
    if (index == 0) {
        wait_for_room(index);
        return;
    }
    model_allow_cancel();
    int error = weir_buf_acquire_timed(buffers, any_size(), PATIENCE_NS, &buf);
    REQUIRE(!error || error == ETIMEDOUT);
    if (!error)
        fill_and_release(&buf);
}

CHECK(an_abandoned_wait_loses_no_budget, 3, room_for_one, give_up_on_room, the_whole_budget_is_free)

static void shut_down_or_wait(int index) {
    if (index) {
        weir_buf buf;
        REQUIRE(weir_buf_acquire_timed(buffers, any_size(), WEIR_FOREVER, &buf) == ECANCELED);
    } else {
        model_stall();
        weir_bufpool_shutdown(buffers);
    }
}

static void release_held_and_destroy(void) {
    weir_buf_release(&held);
    REQUIRE(weir_bufpool_destroy(buffers) == 0);
}

CHECK(a_shutdown_ends_every_wait_for_room, 3, all_the_room_is_held, shut_down_or_wait,
      release_held_and_destroy)

static weir_buf all_small[6];

static void shut_down_with_small_blocks_held(void) {
    create_buffers(6 * SMALL);
    for (int i = 0; i < 6; i++)
        REQUIRE(weir_buf_acquire(buffers, SMALL, &all_small[i]) == 0);
    weir_bufpool_shutdown(buffers);
}

/* These releases are enough to calm a pool. */
static void release_and_try_again(int index) {
    for (int i = index; i < 6; i += 2) {
        weir_buf_release(&all_small[i]);
        REQUIRE(weir_buf_acquire(buffers, SMALL, &all_small[i]) == ECANCELED);
    }
}

CHECK(a_class_that_is_kept_drained_has_no_hits, 2, shut_down_with_small_blocks_held,
      release_and_try_again, release_held_and_destroy)

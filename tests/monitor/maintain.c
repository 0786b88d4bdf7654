/* weir_maintain(NULL), and the ageing of buffer pools. */
#include "cases.h"
#include "fake_clock.h"
#include "pools.h"
#include <weir/account.h>

enum { POOLS = 100 };

#define INTERVAL (100 * MILLISECOND)

static weir_bufpool *buffers;

static void create_buffers(int64_t max_idle_ns) {
    buffers = weir_bufpool_create(&(weir_bufpool_config){.max_idle_ns = max_idle_ns});
    CHECK(buffers);
}

static weir_bufpool_stats buffer_stats(void) {
    weir_bufpool_stats stats;
    weir_bufpool_get_stats(buffers, &stats);
    return stats;
}

static void burst(size_t count, size_t size) {
    weir_buf *held = calloc(count, sizeof *held);
    CHECK(held);
    for (size_t i = 0; i < count; i++)
        CHECK_EQ(weir_buf_acquire(buffers, size, &held[i]), 0);
    for (size_t i = 0; i < count; i++)
        weir_buf_release(&held[i]);
    free(held);
}

static void *small_burst(void *unused) {
    burst(20, 256);
    return unused;
}

static void pass_interval(void) {
    advance_clock(INTERVAL);
    while (!weir_maintain(NULL))
        continue;
}

static void every_pool_is_maintained_and_the_soonest_sets_the_pause(void) {
    CHECK_EQ(weir_maintain(NULL), SECOND);
    weir_pool *first = CREATE(.min_idle = 3, .capacity = 3), *plain = CREATE(.name = "plain");
    weir_pool *last = CREATE(.min_idle = 2, .capacity = 2);
    CHECK_EQ(weir_maintain(NULL), SECOND);
    CHECK(stats_of(first).built == 3 && stats_of(plain).built == 0 && stats_of(last).built == 2);
    create_buffers(INTERVAL);
    CHECK_EQ(weir_maintain(NULL), INTERVAL);
    advance_clock(INTERVAL / 4);
    CHECK_EQ(weir_maintain(NULL), INTERVAL / 4 * 3);
    CHECK_EQ(weir_bufpool_destroy(buffers), 0);
    CHECK_EQ(weir_maintain(NULL), SECOND);
    destroy(first), destroy(plain), destroy(last);
}

static void many_pools_that_are_nearly_due_do_not_make_a_timer_spin(void) {
    weir_pool *pools[POOLS];
    for (size_t i = 0; i < POOLS; i++)
        pools[i] = CREATE(.max_idle_ns = INTERVAL);
    CHECK_EQ(weir_maintain(NULL), INTERVAL);
    advance_clock(INTERVAL - 1);
    CHECK_EQ(weir_maintain(NULL), MILLISECOND);
    for (size_t i = 0; i < POOLS; i++)
        destroy(pools[i]);
}

static void unneeded_blocks_go_after_a_whole_interval(void) {
    create_buffers(INTERVAL);
    weir_maintain(NULL);
    struct worker sleeper;
    worker_start(&sleeper);
    worker_call(&sleeper, small_burst, NULL);
    burst(1000, 16 * KIB);
    weir_buf kept;
    CHECK_EQ(weir_buf_acquire(buffers, KIB, &kept), 0);
    memset(kept.data, 7, KIB);
    uint64_t built = buffer_stats().bytes_built;

    pass_interval();
    advance_clock(INTERVAL - 1);
    weir_maintain(NULL);
    CHECK_EQ(buffer_stats().bytes_built, built);
    advance_clock(1);
    CHECK_EQ(weir_maintain(NULL), INTERVAL);
    CHECK_EQ(buffer_stats().bytes_built, KIB);
    CHECK(buffer_stats().bytes_committed < MIB && all_bytes_are(kept.data, KIB, 7));

    weir_buf_release(&kept);
    worker_stop(&sleeper);
    CHECK_EQ(weir_bufpool_destroy(buffers), 0);
}

static void blocks_that_each_interval_needs_stay(void) {
    create_buffers(INTERVAL);
    burst(5000, KIB);
    for (int i = 0; i < 6; i++) {
        burst(1000, KIB);
        pass_interval();
        /* A cache takes a few more than are asked of it. */
        uint64_t blocks = buffer_stats().bytes_built / KIB;
        CHECK(i ? blocks >= 1000 && blocks <= 1256 : blocks == 5000);
    }
    CHECK_EQ(weir_bufpool_destroy(buffers), 0);
}

static void a_large_surplus_goes_in_several_calls(void) {
    create_buffers(INTERVAL);
    burst(1100, 64 * KIB);
    weir_maintain(NULL);
    advance_clock(INTERVAL);
    CHECK_EQ(weir_maintain(NULL), 0);
    CHECK_EQ(buffer_stats().bytes_built, (1100 - 512) * (64 * KIB));
    CHECK_EQ(weir_maintain(NULL), 0);
    CHECK_EQ(weir_maintain(NULL), INTERVAL);
    CHECK_EQ(buffer_stats().bytes_built, 0);
    CHECK_EQ(weir_bufpool_destroy(buffers), 0);
}

static void the_memory_of_closed_accounts_goes_too(void) {
    enum { ACCOUNTS = 40000 };

    static weir_account *accounts[ACCOUNTS];
    create_buffers(INTERVAL);
    weir_maintain(NULL);
    for (size_t i = 0; i < ACCOUNTS; i++)
        CHECK((accounts[i] = weir_account_open(buffers, &(weir_account_config){0})));
    for (size_t i = 1; i < ACCOUNTS; i++)
        weir_account_close(accounts[i]);
    pass_interval();
    CHECK(buffer_stats().bytes_committed > 4 * MIB);
    pass_interval();
    CHECK(buffer_stats().bytes_committed < MIB);
    CHECK_EQ(weir_account_charge(accounts[0], 1), 0);
    CHECK_EQ(weir_bufpool_destroy(buffers), 0);
}

static void without_a_finite_max_idle_blocks_stay(void) {
    for (int forever = 0; forever < 2; forever++) {
        create_buffers(forever ? WEIR_FOREVER : 0);
        burst(10, KIB);
        for (int i = 0; i < 3; i++, advance_clock(1000 * SECOND))
            CHECK_EQ(weir_maintain(NULL), SECOND);
        CHECK_EQ(buffer_stats().bytes_built, 10 * KIB);
        CHECK_EQ(weir_bufpool_destroy(buffers), 0);
    }
    weir_bufpool_config negative = {.max_idle_ns = -1};
    CHECK(strstr(weir_bufpool_config_error(&negative), "max_idle_ns"));
    CHECK_FAILS(weir_bufpool_create(&negative), EINVAL);
}

MAIN(CASE(every_pool_is_maintained_and_the_soonest_sets_the_pause),
     CASE(many_pools_that_are_nearly_due_do_not_make_a_timer_spin),
     CASE(unneeded_blocks_go_after_a_whole_interval), CASE(blocks_that_each_interval_needs_stay),
     CASE(a_large_surplus_goes_in_several_calls), CASE(the_memory_of_closed_accounts_goes_too),
     CASE(without_a_finite_max_idle_blocks_stay))

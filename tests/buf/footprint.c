/* What a buffer pool holds of the process's memory, and what it says that it holds. */
#include "buffers.h"
#include <criterion/criterion.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <weir/account.h>

static void measure_without_asan(void) {
    if (UNDER_ASAN)
        cr_skip_test("ASan adds red zones, and memory of its own");
}

enum { POOLS = 10000 };

static weir_bufpool *pools[POOLS];

/* What each of the pools adds to resident memory, which is within a factor of 2 of its report. */
static size_t bytes_each(size_t before) {
    size_t each = (resident_bytes() - before) / POOLS;
    size_t reported = bytes_of(pools[POOLS - 1]).bytes_committed;
    cr_assert(reported <= 2 * each && each <= 2 * reported, "%zu held, %zu said", each, reported);
    return each;
}

Test(footprint, ten_thousand_pools_are_small_and_say_what_they_hold) {
    measure_without_asan();
    size_t before = resident_bytes();
    for (size_t i = 0; i < POOLS; i++)
        pools[i] = BUFPOOL(.budget = MIB);
    CHECK(bytes_each(before) < 4 * KIB);
    for (size_t i = 0; i < POOLS; i++) {
        weir_buf buf = take(pools[i], 1500);
        buf.data[0] = 1;
        weir_buf_release(&buf);
    }
    CHECK(bytes_each(before) < 36 * KIB);
    for (size_t i = 0; i < POOLS; i++)
        destroy_bufpool(pools[i]);
}

Test(footprint, a_trim_frees_the_pages_between_blocks_in_use) {
    measure_without_asan();
    size_t page = (size_t)sysconf(_SC_PAGESIZE), budget = 2048 * page;
    weir_bufpool *pool = BUFPOOL(CLASSES(page, 16 * page), .budget = budget);
    size_t before = resident_bytes();
    weir_chain all = take_all(pool, page), kept = chain_on(pool);
    while (all.len) {
        CHECK_EQ(weir_chain_move(&kept, &all, page), 0);
        weir_chain_consume(&all, page);
    }
    CHECK_EQ(weir_bufpool_trim(pool, 0), budget / 2);
    CHECK_EQ(room_for(pool, 16 * page), 64);
    CHECK(resident_bytes() - before < budget + budget / 8);
    CHECK(bytes_of(pool).bytes_committed < budget + budget / 8);
    weir_chain_clear(&kept);
    destroy_bufpool(pool);
}

Test(footprint, a_load_that_moves_to_and_fro_holds_a_bounded_extra_until_a_trim) {
    weir_bufpool *pool = BUFPOOL(CLASSES(16 * KIB, 32 * KIB, 64 * KIB), .budget = 16 * MIB);
    for (size_t turn = 0; turn < 9; turn++) {
        CHECK(room_for(pool, 16 * KIB << turn % 3));
        CHECK(bytes_of(pool).bytes_committed < (turn < 3 ? 17 : 21) * MIB);
    }
    weir_bufpool_trim(pool, 0);
    for (size_t size = 16 * KIB; size <= 64 * KIB; size *= 2) {
        CHECK(room_for(pool, size));
        CHECK(bytes_of(pool).bytes_committed < 17 * MIB);
    }
    destroy_bufpool(pool);
}

/* A release takes another path for each of these. */
Test(footprint, memory_follows_a_budget_that_was_lowered_past_what_is_in_use) {
    enum { PLAIN, CHARGED, WAITED_ON };

    for (int kind = PLAIN; kind <= WAITED_ON; kind++) {
        weir_bufpool *pool = BUFPOOL(CLASSES(16 * KIB), .budget = 16 * MIB);
        weir_account *account = weir_account_open(pool, &(weir_account_config){0});
        weir_chain all = chain_on(pool);
        for (weir_buf buf; !weir_buf_acquire(pool, 16 * KIB, &buf);) {
            CHECK(kind == PLAIN || !weir_account_adopt(account, &buf));
            CHECK_EQ(weir_chain_append(&all, &buf), 0);
        }
        CHECK_EQ(weir_bufpool_set_budget(pool, 2 * MIB), 0);
        struct request request;
        request_init(&request);
        CHECK(kind != WAITED_ON || weir_account_notify(account, 1, &request.waiter) == EINPROGRESS);
        weir_chain_consume(&all, 8 * MIB);
        CHECK(bytes_of(pool).bytes_committed < 9 * MIB);
        weir_chain_clear(&all);
        CHECK(bytes_of(pool).bytes_committed < 3 * MIB);
        CHECK_EQ(request.answers, kind == WAITED_ON);
        weir_account_close(account);
        destroy_bufpool(pool);
    }
}

Test(footprint, memory_follows_a_lowered_budget_when_a_charge_was_the_last_of_the_surplus) {
    for (int by_closing = 0; by_closing < 2; by_closing++) {
        weir_bufpool *pool = BUFPOOL(CLASSES(16 * KIB), .budget = 260 * MIB);
        weir_account *account = weir_account_open(pool, &(weir_account_config){0});
        CHECK_EQ(weir_account_charge(account, 256 * MIB), 0);
        weir_chain all = take_all(pool, 16 * KIB);
        CHECK_EQ(weir_bufpool_set_budget(pool, MIB), 0);
        weir_chain_clear(&all);
        if (by_closing)
            weir_account_close(account);
        else
            CHECK_EQ(weir_account_uncharge(account, 256 * MIB), 0);
        CHECK(bytes_of(pool).bytes_committed < 2 * MIB);
        weir_account_close(by_closing ? NULL : account);
        destroy_bufpool(pool);
    }
}

/* The second time, its slot has been used and given back. */
Test(footprint, the_pages_of_a_block_that_got_only_some_serve_another_class) {
    if (UNDER_ASAN)
        cr_skip_test("ASan's shadow memory would not fit under the limit");
    weir_bufpool *pool = BUFPOOL(CLASSES(MIB, 32 * MIB));
    struct rlimit usual;
    CHECK_EQ(getrlimit(RLIMIT_DATA, &usual), 0);
    for (int turn = 0; turn < 2; turn++) {
        rlim_t most = proc_bytes("/proc/self/status", "VmData:") + 24 * MIB;
        CHECK_EQ(setrlimit(RLIMIT_DATA, &(struct rlimit){most, usual.rlim_max}), 0);
        weir_buf bufs[16];
        CHECK_EQ(weir_buf_acquire(pool, 32 * MIB, bufs), ENOMEM);
        for (size_t i = 0; i < LENGTH(bufs); i++)
            bufs[i] = take(pool, MIB);
        for (size_t i = 0; i < LENGTH(bufs); i++)
            weir_buf_release(&bufs[i]);
        weir_bufpool_trim(pool, 0);
        CHECK_EQ(bytes_of(pool).bytes_pinned, 0);

        CHECK_EQ(setrlimit(RLIMIT_DATA, &usual), 0);
        bufs[0] = take(pool, 32 * MIB);
        weir_buf_release(bufs);
        weir_bufpool_trim(pool, 0);
    }
    destroy_bufpool(pool);
}

Test(footprint, locked_memory_follows_the_budget_from_class_to_class) {
    measure_without_asan();
    size_t before = resident_bytes();
    void *probe = MAP_FAILED; /* reserved space counts against the limit too */
    if (!mlockall(MCL_FUTURE))
        probe = mmap(NULL, 1024 * MIB, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (probe == MAP_FAILED)
        cr_skip_test("the process may not lock memory");
    munmap(probe, 1024 * MIB);
    weir_bufpool *pool = BUFPOOL(.budget = 8 * MIB);
    for (size_t size = 2 * KIB; size <= 64 * KIB; size *= 2) {
        CHECK_EQ(room_for(pool, size), 8 * MIB / size);
        CHECK(resident_bytes() < before + 12 * MIB);
    }
    destroy_bufpool(pool);
}

/* A notify that follows a refusal waits for just the room that would let that call succeed.
 */
#include "waiters.h"
#include <criterion/criterion.h>
#include <fcntl.h>
#include <sys/socket.h>
#include <weir/account.h>
#include <weir/arena.h>

enum { BLOCK = 4096, ROOM = 4 * BLOCK, STEP = 64 };

enum way { ADD, PREPEND, DATAGRAM, WAYS };

static const char zeros[ROOM];
static weir_chain chain;
static struct request request;
static int ends[2];

static int put_in(enum way way, size_t n) {
    if (way != DATAGRAM)
        return (way == ADD ? weir_chain_add : weir_chain_prepend)(&chain, zeros, n);
    return weir_chain_read(&chain, ends[0], ROOM, &n);
}

static weir_account *open_chain(weir_bufpool *pool, weir_account_config config) {
    weir_account *account = weir_account_open(pool, &config);
    CHECK(account);
    weir_chain_init_account(&chain, account);
    request_init(&request);
    return account;
}

/* Room comes a step at a time. The call must fail until the waiter is told, and then succeed. */
static void check_told_in_time(weir_bufpool *pool, bool alone, enum way way, size_t n,
                               size_t held) {
    weir_account *account = open_chain(pool, (weir_account_config){.limit = alone ? 0 : ROOM});
    if (alone)
        weir_chain_init(&chain, pool);
    CHECK_EQ(weir_chain_add(&chain, zeros, held), 0);
    weir_chain_consume(&chain, held / 4);
    while (!weir_account_charge(account, STEP))
        continue;
    CHECK(way != DATAGRAM || write(ends[1], zeros, n) == (ssize_t)n);
    if (put_in(way, n)) {
        CHECK_EQ(alone ? weir_bufpool_notify(pool, n, &request.waiter)
                       : weir_account_notify(account, n, &request.waiter),
                 EINPROGRESS);
        while (!request.answers) {
            CHECK_EQ(put_in(way, n), ENOBUFS);
            CHECK_EQ(weir_account_uncharge(account, STEP), 0);
        }
        /* With no account, room that is held for a waiter may be its own only once it has asked. */
        if (put_in(way, n))
            CHECK(alone && !weir_bufpool_notify(pool, n, &request.waiter) && !put_in(way, n));
    }
    weir_chain_clear(&chain);
    weir_account_close(account);
    destroy_bufpool(pool);
}

TestSuite(shortfall, .timeout = 60);

Test(shortfall, a_waiter_is_told_just_when_its_call_would_succeed) {
    const size_t sizes[] = {300, 1000, 3000, BLOCK, 5000, 9000}, helds[] = {0, 100, 3500};
    CHECK(!socketpair(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK, 0, ends));
    for (size_t i = 0; i < LENGTH(sizes) * LENGTH(helds) * 2; i++) {
        size_t n = sizes[i / 2 % LENGTH(sizes)], held = helds[i / 2 / LENGTH(sizes)];
        bool alone = i % 2;
        size_t budget = alone ? ROOM : 0;
        for (enum way way = 0; way < WAYS; way++) {
            check_told_in_time(BUFPOOL(CLASSES(256, BLOCK), .budget = budget), alone, way, n, held);
            check_told_in_time(BUFPOOL(CLASSES(512, 1408, BLOCK), .headroom = 64, .budget = budget),
                               alone, way, n, held);
        }
    }
}

/* The block that holds the size given to the notify would be above the limit, for some of these. */
Test(shortfall, so_is_one_for_a_charge_or_an_arena) {
    enum { LIMIT = 3 * BLOCK, MARGIN = WEIR_HEAP_ALIGNMENT + 128 };

    const size_t sizes[] = {100,           BLOCK - 120, BLOCK + 1, 2 * BLOCK - 120,
                            2 * BLOCK + 1, LIMIT - 120};
    for (size_t i = 0; i < 4 * LENGTH(sizes); i++) {
        size_t n = sizes[i / 4];
        bool charges = i & 1;
        weir_bufpool *pool = i & 2 ? BUFPOOL(CLASSES(256, BLOCK)) : BUFPOOL(0);
        weir_account *account = open_chain(pool, (weir_account_config){.limit = LIMIT});
        weir_arena arena;
        weir_arena_init_account(&arena, account);
        bool can_fit = charges || i & 2 || n < 2 * BLOCK;
        CHECK_EQ(weir_account_charge(account, LIMIT), 0);
        for (size_t held = LIMIT; can_fit; held -= 4) {
            bool served =
                charges ? !weir_account_charge(account, n) : !!weir_arena_alloc(&arena, n);
            CHECKF(served == !!request.answers, "%zu bytes, with %zu held", n, held);
            if (served)
                break;
            if (held == LIMIT)
                CHECK_EQ(weir_account_notify(account, charges ? n : n + MARGIN, &request.waiter),
                         EINPROGRESS);
            CHECK_EQ(weir_account_uncharge(account, 4), 0);
        }
        weir_arena_clear(&arena);
        weir_account_close(account);
        destroy_bufpool(pool);
    }
}

Test(shortfall, an_arena_can_wait_for_all_of_a_heap) {
    weir_heap *heap = weir_heap_create(&(weir_heap_config){.budget = BLOCK});
    weir_arena arena;
    weir_arena_init(&arena, heap);
    request_init(&request);
    void *other = weir_alloc(heap, 16);
    CHECK_FAILS(weir_arena_alloc(&arena, BLOCK - 120), ENOBUFS);
    CHECK_EQ(weir_heap_notify(heap, BLOCK - 120 + WEIR_HEAP_ALIGNMENT + 128, &request.waiter),
             EINPROGRESS);
    CHECK(!weir_free(heap, other) && request.answers && weir_arena_alloc(&arena, BLOCK - 120));
    weir_arena_clear(&arena);
    CHECK_EQ(weir_heap_destroy(heap), 0);
}

/* The budget could never hold the block at both of its sizes. */
Test(shortfall, a_block_that_grows_waits_only_for_the_difference) {
    weir_heap *heap = weir_heap_create(&(weir_heap_config){.budget = 8 * MIB});
    request_init(&request);
    void *block = weir_alloc(heap, 5 * MIB), *first = weir_alloc(heap, MIB);
    void *second = weir_alloc(heap, 2 * MIB);
    CHECK_FAILS(weir_realloc(heap, block, 7 * MIB - 1), ENOBUFS);
    CHECK_EQ(weir_heap_notify(heap, 7 * MIB - 1, &request.waiter), EINPROGRESS);
    CHECK(!weir_free(heap, first) && !request.answers);
    CHECK(!weir_free(heap, second) && request.answers);
    CHECK((block = weir_realloc(heap, block, 7 * MIB - 1)) && !weir_free(heap, block));
    CHECK_EQ(weir_heap_destroy(heap), 0);
}

Test(shortfall, an_aligned_block_does_not_wait_for_its_alignment) {
    weir_heap *heap = weir_heap_create(&(weir_heap_config){.budget = MIB});
    request_init(&request);
    void *block = weir_alloc(heap, MIB);
    CHECK_FAILS(weir_alloc_aligned(heap, 2 * MIB, 100), ENOBUFS);
    CHECK_EQ(weir_heap_notify(heap, 2 * MIB, &request.waiter), EINPROGRESS);
    CHECK(!weir_free(heap, block) && request.answers);
    CHECK((block = weir_alloc_aligned(heap, 2 * MIB, 100)) && !weir_free(heap, block));
    CHECK_EQ(weir_heap_destroy(heap), 0);
}

Test(shortfall, a_message_is_not_held_up_by_asking_for_too_much) {
    const size_t asked[] = {1500, 3000, 1 << 20};
    CHECK(!socketpair(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK, 0, ends));
    for (size_t i = 0; i < LENGTH(asked); i++) {
        weir_bufpool *pool = BUFPOOL(0);
        weir_account *account = open_chain(pool, (weir_account_config){.limit = 2 * KIB});
        CHECK(!weir_account_charge(account, KIB) && write(ends[1], zeros, 1500) == 1500);
        CHECK_EQ(put_in(DATAGRAM, 0), ENOBUFS);
        CHECK_EQ(weir_account_notify(account, asked[i], &request.waiter), EINPROGRESS);
        CHECK(!weir_account_uncharge(account, KIB) && request.answers && !put_in(DATAGRAM, 0));
        weir_chain_clear(&chain);
        destroy_bufpool(pool);
    }
}

Test(shortfall, a_read_that_nobody_waited_for_does_not_hold_up_another_request) {
    CHECK(!socketpair(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK, 0, ends));
    weir_bufpool *pool = BUFPOOL(0);
    weir_account *account = open_chain(pool, (weir_account_config){.limit = ROOM});
    CHECK(!weir_account_charge(account, ROOM / 2) && write(ends[1], zeros, 9000) == 9000);
    CHECK_EQ(put_in(DATAGRAM, 0), ENOBUFS);
    weir_account_close(account);
    account = open_chain(pool, (weir_account_config){.limit = KIB}); /* at the same address */
    CHECK(!weir_account_charge(account, KIB) && weir_account_charge(account, 100) == ENOBUFS);
    CHECK_EQ(weir_account_notify(account, 100, &request.waiter), EINPROGRESS);
    CHECK(!weir_account_uncharge(account, KIB) && request.answers && !request.error);
    destroy_bufpool(pool);
}

Test(shortfall, an_addition_whose_blocks_could_never_fit_does_not_spin) {
    weir_bufpool *pool = BUFPOOL(CLASSES(BLOCK));
    weir_account *account = open_chain(pool, (weir_account_config){.limit = 10000});
    CHECK_EQ(put_in(ADD, 9000), ENOBUFS);
    CHECK_EQ(weir_account_notify(account, 9000, &request.waiter), EMSGSIZE);
    CHECK_EQ(weir_account_notify(account, 9000, &request.waiter), 0); /* as for a charge */
    destroy_bufpool(pool);
}

Test(shortfall, a_reader_that_asks_for_too_little_waits_for_its_message) {
    for (int is_pipe = 0; is_pipe < 2; is_pipe++) {
        CHECK(is_pipe ? !pipe2(ends, O_DIRECT | O_NONBLOCK)
                      : !socketpair(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK, 0, ends));
        weir_bufpool *pool = BUFPOOL(CLASSES(1024));
        weir_account *account = open_chain(pool, (weir_account_config){.limit = ROOM});
        CHECK(!weir_account_charge(account, ROOM - 1024) && write(ends[1], zeros, 4000) == 4000);
        int waits = 0;
        for (; put_in(DATAGRAM, 0); waits++) {
            request_init(&request);
            CHECK_EQ(weir_account_notify(account, 1, &request.waiter), EINPROGRESS);
            while (!request.answers)
                CHECK_EQ(weir_account_uncharge(account, STEP), 0);
        }
        CHECK_EQ(chain.len, 4000);
        CHECK_EQ(waits, is_pipe ? 3 : 1); /* a pipe does not say how long a packet is */
        weir_chain_clear(&chain);
        weir_account_close(account);
        destroy_bufpool(pool);
    }
}

Test(shortfall, a_message_does_not_lengthen_the_wait_of_a_later_refusal) {
    CHECK(!socketpair(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK, 0, ends));
    weir_bufpool *pool = BUFPOOL(CLASSES(1024));
    weir_account *account = open_chain(pool, (weir_account_config){.limit = ROOM});
    CHECK(!weir_account_charge(account, ROOM - 1024) && write(ends[1], zeros, 9000) == 9000);
    CHECK_EQ(put_in(DATAGRAM, 0), ENOBUFS);
    CHECK_EQ(weir_account_charge(account, 2048), ENOBUFS);
    CHECK_EQ(weir_account_notify(account, 2048, &request.waiter), EINPROGRESS);
    CHECK(!weir_account_uncharge(account, 1024) && request.answers);
    weir_account_close(account);
    destroy_bufpool(pool);
}

Test(shortfall, a_chain_does_not_wait_for_the_message_of_another_descriptor) {
    CHECK(!socketpair(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK, 0, ends));
    weir_bufpool *pool = BUFPOOL(CLASSES(1024));
    weir_account *account = open_chain(pool, (weir_account_config){.limit = ROOM});
    CHECK(!weir_account_charge(account, ROOM - 1024) && write(ends[1], zeros, 9000) == 9000);
    CHECK_EQ(put_in(DATAGRAM, 0), ENOBUFS);
    CHECK(!socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends));
    CHECK(!weir_account_charge(account, 1024) && write(ends[1], zeros, 1) == 1);
    CHECK_EQ(put_in(DATAGRAM, 0), ENOBUFS);
    CHECK_EQ(weir_account_notify(account, 1, &request.waiter), EINPROGRESS);
    CHECK(!weir_account_uncharge(account, 1024) && request.answers && !put_in(DATAGRAM, 0));
    weir_chain_clear(&chain);
    weir_account_close(account);
    destroy_bufpool(pool);
}

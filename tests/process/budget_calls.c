/* Calls on heaps and chains, watched at each point of their way. */
#include "../buf/buffers.h"
#include "../heap/heaps.h"
#include "cases.h"
#include "meter.h"
#include <sys/socket.h>
#include <weir/account.h>

/* A program's first blocks come from no class, and are often those that last. */
static void a_heaps_first_blocks_are_measured_without_a_lock(void) {
    weir_heap *heap = HEAP(.budget = MIB);
    for (size_t size = 16; size <= 128; size += 16) {
        void *block = allocate(heap, size);
        CHECK_EQ(METERED(CHECK_EQ(weir_usable_size(heap, block), size)).longest_hold, 0);
        CHECK_EQ(METERED(CHECK(weir_realloc(heap, block, size - 1) == block)).longest_hold, 0);
        CHECK_EQ(weir_free(heap, block), 0);
    }
    destroy_heap(heap);
}

enum { BLOCK = 256, MESSAGE = BLOCK + BLOCK / 2 };

static struct worker holder;
static weir_chain held;
static size_t points_left;

static void *let_go(void *unused) {
    weir_chain_clear(&held);
    return unused;
}

static void let_go_in_time(void) {
    if (points_left && !meter.locks_held && !--points_left)
        worker_call(&holder, let_go, NULL);
}

/* The message fits only in a new block and the rest of the chain's last one together. That rest is
 * not the chain's to fill while another holds part of the block. Returns whether the read was long
 * enough for the other to leave in the middle of it. */
static bool read_while_a_holder_leaves(const int sockets[2], size_t point) {
    static const char message[MESSAGE];
    weir_bufpool *pool = BUFPOOL(CLASSES(BLOCK));
    weir_account *account = weir_account_open(pool, &(weir_account_config){.limit = 2 * BLOCK});
    CHECK(account);
    weir_chain chain;
    weir_chain_init_account(&chain, account);
    held = chain_on(pool);
    CHECK(!weir_chain_add(&chain, "ab", 2) && !weir_chain_move(&held, &chain, 1));
    CHECK_EQ(send(sockets[1], message, MESSAGE, 0), MESSAGE);

    size_t n;
    points_left = point;
    meter.on_block = let_go_in_time;
    int error = weir_chain_read(&chain, sockets[0], KIB, &n);
    meter.on_block = NULL;

    bool left_midway = !points_left;
    CHECK(left_midway || error);
    if (error) {
        CHECK_EQ(error, ENOBUFS);
        struct request request;
        request_init(&request);
        bool waits = weir_account_notify(account, MESSAGE, &request.waiter) == EINPROGRESS;
        CHECK(waits || left_midway);
        worker_call(&holder, let_go, NULL);
        CHECKF(request.answers == waits, "not told that the holder left, at point %zu", point);
        CHECK_EQ(weir_chain_read(&chain, sockets[0], KIB, &n), 0);
    }
    CHECK_EQ(n, MESSAGE);
    weir_chain_clear(&chain);
    weir_account_close(account);
    destroy_bufpool(pool);
    return left_midway;
}

static void a_refused_read_hears_of_a_holder_that_left_at_any_point(void) {
    int sockets[2];
    CHECK(!socketpair(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK, 0, sockets));
    worker_start(&holder);
    size_t point = 1;
    while (read_while_a_holder_leaves(sockets, point))
        point++;
    CHECK(point > 100);
    worker_stop(&holder);
}

MAIN(CASE(a_heaps_first_blocks_are_measured_without_a_lock),
     CASE(a_refused_read_hears_of_a_holder_that_left_at_any_point))

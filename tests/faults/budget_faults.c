/* The whole life of a heap, and of accounts, with each call to the system failing in turn. */
#include "cases.h"
#include "inject.h"
#include "pools.h"
#include <weir/account.h>
#include <weir/heap.h>

/* Gives a call's error number. If there is none, errno must be as it was. */
#define QUIETLY(call) (errno = ENOTTY, keeps_errno(call))

static int keeps_errno(int error) {
    CHECK(error || errno == ENOTTY);
    return error;
}

static int unless_queued(int error) {
    CHECK(error);
    return error == EINPROGRESS ? 0 : error;
}

static weir_heap *heap;

static size_t heap_in_use(void) {
    weir_heap_stats stats;
    weir_heap_get_stats(heap, &stats);
    return stats.bytes_in_use;
}

static void grow_and_shrink(void) {
    char *block = NULL, *moved;
    for (size_t size = 16, old = 0; size <= 256 * KIB; old = size, size *= 128) {
        MUST_RECOVER(QUIETLY(ERROR_OF(moved = weir_realloc(heap, block, size))),
                     heap_in_use() == old);
        CHECK(all_bytes_are(moved, old, 7));
        block = memset(moved, 7, size);
    }
    for (size_t size = 200 * KIB; size; size /= 100) {
        CHECK(!QUIETLY(ERROR_OF(block = weir_realloc(heap, block, size))));
        CHECK(all_bytes_are(block, size, 7) && heap_in_use() == weir_usable_size(heap, block));
    }
    CHECK(!QUIETLY(weir_free(heap, block)));
}

/* The second block is in the way of the first. */
static void move_a_large_block(void) {
    char *blocks[2], *moved;
    for (size_t i = 0; i < 2; i++)
        MUST_RECOVER(QUIETLY(ERROR_OF(blocks[i] = weir_alloc(heap, 320 * KIB))), true);
    memset(blocks[0], 7, 320 * KIB);
    MUST_RECOVER(QUIETLY(ERROR_OF(moved = weir_realloc(heap, blocks[0], 640 * KIB))),
                 heap_in_use() == 640 * KIB);
    CHECK(all_bytes_are(moved, 320 * KIB, 7));
    CHECK(!QUIETLY(weir_free(heap, moved)) && !QUIETLY(weir_free(heap, blocks[1])));
}

static void fill_the_heap(size_t alignment, size_t size) {
    void *blocks[32];
    for (size_t i = 0; i < MIB / size; i++)
        MUST_RECOVER(QUIETLY(ERROR_OF(blocks[i] = weir_alloc_aligned(heap, alignment, size))),
                     heap_in_use() == i * size);
    CHECK_FAILS(weir_alloc_aligned(heap, alignment, size), ENOBUFS);
    struct request request;
    request_init(&request);
    MUST_RECOVER(QUIETLY(unless_queued(weir_heap_notify(heap, MIB, &request.waiter))), true);
    for (size_t i = 0; i < MIB / size; i++)
        CHECK(!QUIETLY(weir_free(heap, blocks[i])));
    CHECK(request.answers == 1 && !request.error);
}

static void life_of_a_heap(void) {
    MUST_RECOVER(QUIETLY(ERROR_OF(heap = weir_heap_create(&(weir_heap_config){.budget = MIB}))),
                 true);
    move_a_large_block();
    grow_and_shrink();
    fill_the_heap(16, 64 * KIB);
    fill_the_heap(16, 256 * KIB);
    fill_the_heap(64 * KIB, 64 * KIB);
    CHECK(!QUIETLY((weir_heap_trim(heap, 0), 0)));
    CHECK(!heap_in_use() && !weir_heap_destroy(heap));
}

static weir_bufpool *pool;

static weir_bufpool_stats pool_counts(void) {
    weir_bufpool_stats stats;
    weir_bufpool_get_stats(pool, &stats);
    return stats;
}

static weir_account *open_account(weir_account_config config) {
    weir_bufpool_stats before = pool_counts();
    weir_account *account;
    MUST_RECOVER(QUIETLY(ERROR_OF(account = weir_account_open(pool, &config))),
                 pool_counts().accounts == before.accounts &&
                     pool_counts().bytes_in_use == before.bytes_in_use);
    return account;
}

static void life_of_accounts(void) {
    MUST_RECOVER(ERROR_OF(pool = weir_bufpool_create(&(weir_bufpool_config){.budget = MIB})), true);
    weir_account *tenant = open_account((weir_account_config){.name = "tenant", .limit = KIB});
    weir_account *client = open_account((weir_account_config){.parent = tenant, .guaranteed = KIB});
    weir_buf buf;
    MUST_RECOVER(QUIETLY(weir_account_acquire(client, KIB, &buf)),
                 !buf.data && pool_counts().bytes_reserved == KIB);
    struct request requests[3];
    for (size_t i = 0; i < LENGTH(requests); i++) {
        request_init(&requests[i]);
        MUST_RECOVER(
            QUIETLY(unless_queued(weir_account_notify(client, 256 << i, &requests[i].waiter))),
            pool_counts().waiters == i);
    }
    CHECK(!QUIETLY((weir_buf_release(&buf), 0)));
    for (size_t i = 0; i < LENGTH(requests); i++)
        CHECK(requests[i].answers == 1 && !requests[i].error);
    weir_account_close(tenant); /* the other is left to the buffer pool */
    CHECK_EQ(weir_bufpool_destroy(pool), 0);
}

static void a_heap(void) {
    fail_each_call(life_of_a_heap);
}

static void accounts(void) {
    fail_each_call(life_of_accounts);
}

MAIN(CASE(a_heap), CASE(accounts))

/* Setting up a provided-buffer ring, with each call to the system failing in turn. */
#include "../uring/refusal.h"
#include "cases.h"
#include "inject.h"
#include <errno.h>
#include <liburing.h>
#include <weir/uring.h>

static weir_bufpool *pool;

static size_t bytes_in_use(void) {
    weir_bufpool_stats stats;
    weir_bufpool_get_stats(pool, &stats);
    return stats.bytes_in_use;
}

static void whole_life(void) {
    struct io_uring ring;
    weir_uring *uring;
    CHECK_EQ(io_uring_queue_init(4, &ring, 0), 0);
    MUST_RECOVER(ERROR_OF(pool = weir_bufpool_create(&(weir_bufpool_config){0})), true);
    MUST_RECOVER(ERROR_OF(uring = weir_uring_create(&ring, pool, 1, 64, 16 * KIB)),
                 bytes_in_use() == 0);
    CHECK_EQ(bytes_in_use(), 64 * (16 * KIB));
    weir_chain chain = {0};
    struct io_uring_cqe bundle = {.res = 50 * 16 * KIB, .flags = IORING_CQE_F_BUFFER};
    MUST_RECOVER(weir_uring_take_bundle(uring, &bundle, &chain), chain.len == 0);
    CHECK_EQ(chain.len, bundle.res);
    weir_chain_clear(&chain);
    CHECK_EQ(weir_uring_destroy(uring), 0);
    CHECK_EQ(weir_bufpool_destroy(pool), 0);
    io_uring_queue_exit(&ring);
}

int main(void) {
    stop_failing();
    if (uring_refusal())
        skip("the kernel or a sandbox refuses io_uring");
    fail_each_call(whole_life);
}

/* A user's program, built with MSan, against the stock libraries, whose writes MSan cannot see.
 * Nor does it see the kernel's. Every value that a buffer ring gives it is branched on. */
#include "refusal.h"
#include "system.h"
#include <liburing.h>
#include <sys/socket.h>
#include <weir/uring.h>

enum { GROUP = 7, SIZE = 256 };

static struct io_uring ring; /* static, since liburing is not built with MSan either */

static struct io_uring_cqe receive(int from, int to) {
    static struct io_uring_cqe *cqe;
    struct io_uring_sqe *sqe = io_uring_get_sqe(&ring);
    io_uring_prep_recv(sqe, from, NULL, SIZE, 0);
    sqe->flags = IOSQE_BUFFER_SELECT;
    sqe->buf_group = GROUP;
    CHECK(write(to, "hello", 5) == 5 && io_uring_submit(&ring) == 1);
    CHECK(!io_uring_wait_cqe(&ring, &cqe));
    struct io_uring_cqe copy = {.res = cqe->res, .flags = cqe->flags};
    io_uring_cqe_seen(&ring, cqe);
    return copy;
}

int main(void) {
    if (uring_refusal())
        return EXIT_SKIP;
    int ends[2];
    CHECK(!io_uring_queue_init(4, &ring, 0) && !socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
    weir_bufpool *pool = weir_bufpool_create(&(weir_bufpool_config){.budget = SIZE});
    weir_uring *uring = weir_uring_create(&ring, pool, GROUP, 1, SIZE);
    CHECK(uring);
    for (int turn = 0; turn < 4; turn++) {
        struct io_uring_cqe cqe = receive(ends[0], ends[1]);
        weir_buf buf;
        weir_chain chain = {0};
        if (turn % 2) {
            CHECK(!weir_uring_take_bundle(uring, &cqe, &chain) && chain.len == 5);
            CHECK(weir_chain_find(&chain, 0, "hello", 5) == 0);
            weir_chain_clear(&chain);
        } else {
            CHECK(!weir_uring_take(uring, &cqe, &buf) && buf.len == 5 && buf.data[4] == 'o');
            weir_buf_release(&buf);
        }
        /* The next message lands on bytes that the program left uninitialised. */
        char uninitialised[5];
        CHECK(!weir_buf_acquire(pool, SIZE, &buf));
        memcpy(buf.data, uninitialised, sizeof uninitialised);
        weir_buf_release(&buf);
        unsigned available;
        CHECK(!weir_uring_refill(uring, &available) && available == 1);
    }
    CHECK(!weir_uring_destroy(uring) && !weir_bufpool_destroy(pool));
    return 0;
}

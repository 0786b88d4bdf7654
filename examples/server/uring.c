/* The io_uring back end.
 *
 * Receives take their buffers from a ring that weir_uring keeps filled, so an idle connection holds
 * none. They are not multishot, which would go on filling buffers for a client that does not read.
 * One that finds the ring empty is made again, into room of the connection's own.
 *
 * A connection has one request in flight, but for a publisher that is waiting for room, which has
 * none, and a subscriber, which may send while it receives. It is closed only when it has none. */
#include "worker.h"

#include <weir/uring.h>

#include <err.h>
#include <errno.h>
#include <liburing.h>
#include <poll.h>
#include <stdlib.h>

enum { GROUP = 0, SUBMISSIONS = 256, MAX_RING_ENTRIES = 128 };

/* A request's user data is its connection's address plus one of these. */
enum { MAIL, RECEIVE, RECEIVE_OWN, SEND, KIND_MASK = 3 };

struct loop {
    struct io_uring ring;
    weir_uring *buffers;
};

static void check(int result, const char *what) {
    errno = -result;
    if (result < 0 && errno != EINTR && errno != ETIME)
        err(EXIT_FAILURE, "%s", what);
}

static struct io_uring_sqe *new_request(struct loop *loop) {
    struct io_uring_sqe *sqe;
    while (!(sqe = io_uring_get_sqe(&loop->ring)))
        check(io_uring_submit(&loop->ring), "io_uring_submit");
    return sqe;
}

static void await_mail(struct worker *worker) {
    struct io_uring_sqe *sqe = new_request(worker->loop);
    io_uring_prep_poll_add(sqe, worker->wake_fd, POLLIN);
    io_uring_sqe_set_data64(sqe, MAIL);
}

static void start_receive(struct loop *loop, struct connection *connection) {
    struct io_uring_sqe *sqe = new_request(loop);
    io_uring_prep_recv(sqe, connection->fd, NULL, READ_SIZE, 0);
    io_uring_sqe_set_flags(sqe, IOSQE_BUFFER_SELECT);
    io_uring_sqe_set_data64(sqe, (uintptr_t)connection | RECEIVE);
    connection->receiving = true;
    sqe->buf_group = GROUP;
    /* Otherwise an empty ring fails the receive even when there is nothing to read. */
    sqe->ioprio = IORING_RECVSEND_POLL_FIRST;
}

static void start_own_receive(struct loop *loop, struct connection *connection) {
    struct io_uring_sqe *sqe = new_request(loop);
    io_uring_prep_recv(sqe, connection->fd, connection->room.data, connection->room.len, 0);
    io_uring_sqe_set_data64(sqe, (uintptr_t)connection | RECEIVE_OWN);
}

static void start_send(struct loop *loop, struct connection *connection) {
    struct io_uring_sqe *sqe = new_request(loop);
    io_uring_prep_sendmsg(sqe, connection->fd, &connection->message, MSG_NOSIGNAL);
    io_uring_sqe_set_data64(sqe, (uintptr_t)connection | SEND);
    connection->sending = true;
}

static void serve(struct worker *worker, struct connection *connection) {
    if (connection->sending) /* the kernel has its message, and the completion comes back here */
        return;
    enum need need = worker_advance(worker, connection);
    if (need == NEED_CLOSE && connection->receiving)
        shutdown(connection->fd, SHUT_RDWR);
    else if (need == NEED_CLOSE)
        worker_close(connection);
    else if (need == NEED_WRITE)
        start_send(worker->loop, connection);
    else if (need == NEED_READ && !connection->receiving)
        start_receive(worker->loop, connection);
}

static void on_input(struct worker *worker, struct connection *connection, weir_buf *buf,
                     int result) {
    connection->receiving = false;
    if (result <= 0 || weir_chain_commit(connection->input, buf, (size_t)result) != 0) {
        weir_buf_release(buf);
        connection->ended = true;
    }
    serve(worker, connection);
}

static void on_received(struct worker *worker, struct connection *connection,
                        const struct io_uring_cqe *cqe) {
    struct loop *loop = worker->loop;
    weir_buf buf;
    weir_uring_take(loop->buffers, cqe, &buf);
    if (cqe->res == -ENOBUFS && !connection->ended &&
        reserve_to_read(connection->input, &connection->room) == 0) {
        start_own_receive(loop, connection);
        return;
    }
    /* The connection holds no other input, so the block is within its limit. */
    bool received = cqe->res > 0 && weir_account_adopt(connection->input_account, &buf) == 0;
    on_input(worker, connection, &buf, received ? cqe->res : 0);
}

static void on_sent(struct worker *worker, struct connection *connection, int result) {
    connection->sending = false;
    if (result > 0 && !connection->ended) {
        connection_sent(connection, (size_t)result);
        worker_renew(worker, connection);
    } else {
        connection->ended = true;
    }
    serve(worker, connection);
}

static void on_completion(struct worker *worker, const struct io_uring_cqe *cqe) {
    uintptr_t kind = cqe->user_data & KIND_MASK;
    struct connection *connection = (struct connection *)(uintptr_t)(cqe->user_data - kind);
    if (kind == RECEIVE) {
        on_received(worker, connection, cqe);
    } else if (kind == RECEIVE_OWN) {
        on_input(worker, connection, &connection->room, cqe->res);
    } else if (kind == SEND) {
        on_sent(worker, connection, cqe->res);
    } else {
        worker_read_mail(worker);
        await_mail(worker);
    }
}

static void turn(struct worker *worker, int timeout_ms) {
    struct loop *loop = worker->loop;
    struct io_uring_cqe *cqe;
    struct __kernel_timespec timeout = {timeout_ms / 1000, timeout_ms % 1000 * 1000000LL};
    check(io_uring_submit_and_wait_timeout(&loop->ring, &cqe, 1, timeout_ms < 0 ? NULL : &timeout,
                                           NULL),
          "io_uring_submit_and_wait_timeout");

    for (unsigned left = io_uring_cq_ready(&loop->ring);
         left > 0 && io_uring_peek_cqe(&loop->ring, &cqe) == 0; left--) {
        struct io_uring_cqe completion = *cqe;
        io_uring_cqe_seen(&loop->ring, cqe);
        on_completion(worker, &completion);
    }
    weir_uring_refill(loop->buffers, NULL); /* as far as the budget allows */
}

/* An idle worker never gives its posted buffers back. All the rings together get a quarter of
 * the budget, or if that is too little, a buffer each. */
static unsigned ring_entries(const struct options *options) {
    unsigned entries = MAX_RING_ENTRIES;
    while (entries > 1 && options->threads * entries * READ_SIZE > options->budget / 4)
        entries /= 2;
    return entries;
}

static void open_loop(struct worker *worker) {
    const struct options *options = &worker->server->options;
    struct loop *loop = worker->loop = calloc(1, sizeof *loop);
    if (!loop)
        err(EXIT_FAILURE, "cannot set up io_uring");
    /* Room for a completion from every connection, as far as the kernel allows. */
    struct io_uring_params params = {
        .flags = IORING_SETUP_CQSIZE | IORING_SETUP_CLAMP | IORING_SETUP_COOP_TASKRUN,
        .cq_entries = SUBMISSIONS + (unsigned)options->connections,
    };
    errno = -io_uring_queue_init_params(SUBMISSIONS, &loop->ring, &params);
    if (!errno)
        loop->buffers = weir_uring_create(&loop->ring, worker->server->buffers, GROUP,
                                          ring_entries(options), READ_SIZE);
    if (!loop->buffers && (errno == ENOSYS || errno == EPERM || errno == EACCES || errno == EINVAL))
        err(EXIT_FAILURE, "io_uring is unavailable: the kernel or a sandbox refuses it "
                          "(it needs Linux 5.19; try --backend epoll)");
    if (!loop->buffers)
        err(EXIT_FAILURE, "cannot set up io_uring");
    await_mail(worker);
}

static void close_loop(struct worker *worker) {
    struct loop *loop = worker->loop;
    check(-weir_uring_destroy(loop->buffers), "weir_uring_destroy");
    io_uring_queue_exit(&loop->ring);
    free(loop);
}

const struct backend uring_backend = {0, open_loop, serve, turn, close_loop};

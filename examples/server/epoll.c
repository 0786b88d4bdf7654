/* The epoll back end.
 *
 * It is level-triggered and reads once or sends a little for each event, so a fast client cannot
 * keep the worker to itself. A buffer is acquired only when a socket has something to read. */
#include "worker.h"

#include <weir/io.h>

#include <err.h>
#include <errno.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <unistd.h>

enum { EVENTS = 128 };

struct loop {
    int fd;
    struct epoll_event events[EVENTS];
};

static bool watch(struct loop *loop, struct connection *connection, uint32_t events) {
    if (events == connection->events)
        return true;
    int change = !events ? EPOLL_CTL_DEL : connection->events ? EPOLL_CTL_MOD : EPOLL_CTL_ADD;
    struct epoll_event event = {.events = events, .data.ptr = connection};
    connection->events = events;
    return epoll_ctl(loop->fd, change, connection->fd, &event) == 0;
}

static void serve(struct worker *worker, struct connection *connection) {
    static const uint32_t events[] = {
        [NEED_READ] = EPOLLIN, [NEED_WRITE] = EPOLLOUT, [NEED_ROOM] = 0};
    enum need need;
    for (size_t total = 0;
         (need = worker_advance(worker, connection)) == NEED_WRITE && total < TURN_SIZE;) {
        ssize_t sent = sendmsg(connection->fd, &connection->message, MSG_NOSIGNAL);
        if (sent >= 0) {
            connection_sent(connection, (size_t)sent);
            total += (size_t)sent;
            worker_renew(worker, connection);
        } else if (errno == EAGAIN) {
            break;
        } else {
            connection->ended = true;
        }
    }
    if (need == NEED_CLOSE || !watch(worker->loop, connection, events[need]))
        worker_close(connection);
}

static void on_ready(struct worker *worker, struct connection *connection) {
    if (connection->events == EPOLLIN && !connection->ended) {
        size_t n;
        int error = weir_chain_read(connection->input, connection->fd, READ_SIZE, &n);
        connection->ended = error ? error != EAGAIN : n == 0;
    }
    serve(worker, connection);
}

static void turn(struct worker *worker, int timeout_ms) {
    struct loop *loop = worker->loop;
    int count = epoll_wait(loop->fd, loop->events, EVENTS, timeout_ms);
    if (count < 0 && errno != EINTR)
        err(EXIT_FAILURE, "epoll_wait");
    bool has_mail = false;
    for (int i = 0; i < count; i++) {
        if (loop->events[i].data.ptr)
            on_ready(worker, loop->events[i].data.ptr);
        else
            has_mail = true;
    }
    if (has_mail) /* last, or it could close a connection whose event is still to come */
        worker_read_mail(worker);
}

static void open_loop(struct worker *worker) {
    struct loop *loop = worker->loop = malloc(sizeof *loop);
    struct epoll_event mail = {.events = EPOLLIN, .data.ptr = NULL};
    if (!loop || (loop->fd = epoll_create1(EPOLL_CLOEXEC)) < 0 ||
        epoll_ctl(loop->fd, EPOLL_CTL_ADD, worker->wake_fd, &mail) != 0)
        err(EXIT_FAILURE, "cannot set up epoll");
}

static void close_loop(struct worker *worker) {
    struct loop *loop = worker->loop;
    close(loop->fd);
    free(loop);
}

const struct backend epoll_backend = {SOCK_NONBLOCK, open_loop, serve, turn, close_loop};

/* What a worker does under either back end: mail from other threads, timeouts and shutdown.
 * It sleeps until an event or a deadline, and never polls. */
#include "worker.h"

#include <err.h>
#include <errno.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

enum { WAKES_IN_A_TURN = 128 };

static void move_to(struct connection_list *list, struct connection *connection) {
    if (connection->list)
        TAILQ_REMOVE(connection->list, connection, link);
    connection->list = list;
    if (list)
        TAILQ_INSERT_TAIL(list, connection, link);
}

void worker_renew(struct worker *worker, struct connection *connection) {
    connection->deadline_ms = clock_ms() + (int64_t)worker->server->options.timeout_ms;
    move_to(&worker->active, connection);
}

/* A publisher is sent nothing until it has finished, so for it, publishing counts as progress. */
enum need worker_advance(struct worker *worker, struct connection *connection) {
    enum need need = connection_advance(connection);
    if (connection->http.published && !connection->ended)
        worker_renew(worker, connection);
    connection->http.published = false;
    return need;
}

/* Needs the worker's lock. */
static void forget_wake(struct connection *connection) {
    if (connection->woken)
        TAILQ_REMOVE(&connection->worker->mail.woken, connection, woken_link);
    connection->woken = false;
}

void worker_close(struct connection *connection) {
    stream_leave(&connection->http.member); /* first, so that nothing wakes it again */
    pthread_mutex_lock(&connection->worker->lock);
    forget_wake(connection);
    pthread_mutex_unlock(&connection->worker->lock);
    move_to(NULL, connection);
    connection_close(connection);
}

/* Mail */

void worker_give(struct worker *worker, struct connection *connection) {
    pthread_mutex_lock(&worker->lock);
    connection->worker = worker;
    move_to(&worker->mail.arrivals, connection);
    pthread_mutex_unlock(&worker->lock);
    eventfd_write(worker->wake_fd, 1);
}

void worker_wake(struct member *member) {
    struct connection *connection =
        (void *)((char *)member - offsetof(struct connection, http.member));
    struct worker *worker = connection->worker;
    pthread_mutex_lock(&worker->lock);
    bool first = TAILQ_EMPTY(&worker->mail.woken);
    if (!connection->woken)
        TAILQ_INSERT_TAIL(&worker->mail.woken, connection, woken_link);
    connection->woken = true;
    pthread_mutex_unlock(&worker->lock);
    if (first)
        eventfd_write(worker->wake_fd, 1);
}

/* Only so many at a time, since a busy stream wakes its subscribers as fast as they are served. */
static void serve_woken(struct worker *worker) {
    for (int left = WAKES_IN_A_TURN; left > 0; left--) {
        pthread_mutex_lock(&worker->lock);
        struct connection *woken = TAILQ_FIRST(&worker->mail.woken);
        if (woken)
            forget_wake(woken);
        pthread_mutex_unlock(&worker->lock);
        if (!woken)
            return;
        worker->server->options.backend->serve(worker, woken);
    }
    eventfd_write(worker->wake_fd, 1);
}

void worker_read_mail(struct worker *worker) {
    eventfd_t count;
    eventfd_read(worker->wake_fd, &count); /* first, so that later mail wakes the worker again */
    serve_woken(worker);
    for (;;) {
        pthread_mutex_lock(&worker->lock);
        worker->stopping = worker->mail.stop;
        struct connection *arrival = TAILQ_FIRST(&worker->mail.arrivals);
        if (arrival)
            worker_renew(worker, arrival);
        pthread_mutex_unlock(&worker->lock);
        if (!arrival)
            return;
        worker->server->options.backend->serve(worker, arrival);
    }
}

/* The thread */

/* Ends the connections that are overdue, or all of them when stopping. Returns the time until the
 * next deadline, or -1. */
static int expire(struct worker *worker) {
    int64_t now = clock_ms();
    for (struct connection *oldest; (oldest = TAILQ_FIRST(&worker->active));) {
        if (oldest->deadline_ms > now && !worker->stopping)
            return (int)(oldest->deadline_ms - now);
        /* The kernel may be using its buffers, so don't free it: make its I/O finish. */
        oldest->ended = true;
        shutdown(oldest->fd, SHUT_RDWR);
        move_to(&worker->ending, oldest);
        if (oldest->paused) /* and so has no I/O */
            worker->server->options.backend->serve(worker, oldest);
    }
    return -1;
}

static void *run(void *argument) {
    struct worker *worker = argument;
    const struct backend *backend = worker->server->options.backend;
    for (;;) {
        int timeout_ms = expire(worker);
        if (worker->stopping && TAILQ_EMPTY(&worker->ending))
            break;
        backend->turn(worker, timeout_ms);
    }
    backend->close(worker);
    return NULL;
}

void worker_start(struct worker *worker, const struct server *server) {
    *worker = (struct worker){
        .server = server,
        .wake_fd = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC),
        .lock = PTHREAD_MUTEX_INITIALIZER,
    };
    if (worker->wake_fd < 0)
        err(EXIT_FAILURE, "cannot create an eventfd");
    TAILQ_INIT(&worker->active);
    TAILQ_INIT(&worker->ending);
    TAILQ_INIT(&worker->mail.arrivals);
    TAILQ_INIT(&worker->mail.woken);
    server->options.backend->open(worker);
    errno = pthread_create(&worker->thread, NULL, run, worker);
    if (errno)
        err(EXIT_FAILURE, "cannot start a worker");
    pthread_setname_np(worker->thread, "worker");
}

void worker_stop(struct worker *worker) {
    pthread_mutex_lock(&worker->lock);
    worker->mail.stop = true;
    pthread_mutex_unlock(&worker->lock);
    eventfd_write(worker->wake_fd, 1);
    pthread_join(worker->thread, NULL);
    close(worker->wake_fd);
    pthread_mutex_destroy(&worker->lock);
}

/* A worker is a thread that serves its share of the connections through one back end. */
#ifndef WORKER_H
#define WORKER_H

#include "connection.h"

#include <pthread.h>

struct worker {
    const struct server *server;
    pthread_t thread;
    int wake_fd; /* an eventfd, written when `mail` has something new */

    /* Only the worker's own thread touches these. Each of its connections is on one list. */
    struct connection_list active; /* the back end is waiting on the socket; by deadline */
    struct connection_list ending; /* shut down, and the back end is about to notice */
    bool stopping;
    void *loop; /* the back end's own state */

    pthread_mutex_t lock; /* guards `mail` */

    struct {
        struct connection_list arrivals;
        struct connection_list woken; /* through `woken_link` */
        bool stop;
    } mail;
};

struct backend {
    int socket_flags; /* for accept4() */
    /* Runs on the main thread, and exits if the system refuses. */
    void (*open)(struct worker *);
    /* Does what the connection needs next, or arranges to. It may be called at any time. */
    void (*serve)(struct worker *, struct connection *);
    /* Waits for events (-1: without limit), and handles them. */
    void (*turn)(struct worker *, int timeout_ms);
    void (*close)(struct worker *);
};

extern const struct backend epoll_backend, uring_backend;

/* For other threads. */
void worker_start(struct worker *worker, const struct server *server);
void worker_give(struct worker *worker, struct connection *connection);
void worker_stop(struct worker *worker); /* closes its connections, joins it and frees it */
void worker_wake(struct member *member);

/* For back ends. */
void worker_read_mail(
    struct worker *worker); /* when `wake_fd` is readable; may close connections */
enum need worker_advance(struct worker *worker, struct connection *connection);
void worker_renew(struct worker *worker,
                  struct connection *connection); /* active, on a new clock */
void worker_close(struct connection *connection);

#endif

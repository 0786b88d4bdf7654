/* An HTTP server whose connections come from a bounded pool and whose buffers share one budget.
 *
 *   main.c        starts and stops it, and accepts connections
 *   options.c     the command line
 *   worker.c      a thread's connections: timeouts, and the wait for budget
 *   epoll.c       moves their bytes with epoll...
 *   uring.c       ...or with io_uring
 *   connection.c  what a connection needs next: to read, to write or to close
 *   http.c        turns requests into replies
 *
 * A spent budget cannot deadlock it, because a connection that holds a buffer never needs another.
 * It reads only once its input is parsed and its replies are sent; the parser keeps no partial
 * request in a buffer; and replies take nothing from the budget. So a buffer waits only for its own
 * client to read, and the timeout bounds that.
 *
 * This file has what all threads share. It does not change while they run. */
#ifndef SERVER_H
#define SERVER_H

#include <weir/buf.h>
#include <weir/monitor.h>

enum { READ_SIZE = 16 * 1024 }; /* the size of every buffer */

struct options {
    const struct backend *backend;
    const char *address;
    uint64_t port;
    uint64_t threads;
    uint64_t connections;
    uint64_t budget;
    uint64_t max_body;
    uint64_t timeout_ms;
    uint64_t max_idle_ms;
};

struct server {
    struct options options;
    weir_pool *connections;
    weir_bufpool *buffers;
    weir_bufpool *pages; /* for replies too long to be text; one at a time for each connection */
};

/* Exits after --help or a mistake. */
struct options options_parse(int argc, char **argv);

#endif

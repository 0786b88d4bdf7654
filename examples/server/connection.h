/* One client's socket. One worker owns it. It is either reading or writing, except that a stream
 * may give a subscriber something to write while it is reading. */
#ifndef CONNECTION_H
#define CONNECTION_H

#include "http.h"
#include "tls.h"

#include <sys/queue.h>
#include <sys/socket.h>

enum { PIECES = 8 }; /* the most that one send takes */

struct connection {
    TAILQ_ENTRY(connection) link;
    struct connection_list *list; /* the one of its worker's lists that it is on */
    struct worker *worker;
    TAILQ_ENTRY(connection) woken_link; /* these two are under its worker's lock */
    bool woken;
    int64_t deadline_ms;
    int fd;
    uint32_t events;         /* what epoll is watching for */
    bool receiving, sending; /* what io_uring has in flight */
    bool paused;             /* its last need was room */
    bool ended;              /* by end of file, an error, the timeout or shutdown */
    weir_chain *input;       /* where the socket's bytes go: `tls.in` or `http.in` */
    weir_account *input_account;
    weir_buf room; /* of `input`, while io_uring receives into it */
    struct msghdr message;
    struct iovec pieces[PIECES];
    struct tls tls;
    struct http http;
};

TAILQ_HEAD(connection_list, connection);

enum need { NEED_READ, NEED_WRITE, NEED_ROOM, NEED_CLOSE };

int64_t clock_ms(void);

/* Waits for room in the pool. Returns 0, ENOMEM or an error of weir_acquire_timed(). */
int connection_open(const struct server *server, int fd, struct connection **out);
void connection_close(struct connection *connection);

/* Parses what it can, and says what to do next: read into `input`, send `message`, leave the
 * socket alone until it is woken, or close. When it says to read, its chains hold no buffer. */
enum need connection_advance(struct connection *connection);

/* Drops the first `n` bytes of the output. */
void connection_sent(struct connection *connection, size_t n);

#endif

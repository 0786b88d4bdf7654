/* An HTTP and HTTPS server whose connections come from a bounded pool and whose buffers share one
 * budget.
 *
 *   main.c        starts and stops it, and accepts connections
 *   options.c     the command line
 *   accounts.c    each connection's share of the budget
 *   worker.c      a thread's connections: mail and timeouts
 *   epoll.c       moves their bytes with epoll...
 *   uring.c       ...or with io_uring
 *   connection.c  what a connection needs next: to read, to write or to close
 *   tls.c         turns records into bytes and back
 *   request.c     parses requests...
 *   reply.c       ...and answers them
 *   chunk_line.c  checks the extensions of a chunk, for the parser
 *   stream.c      passes what one client sends to many others
 *   shed.c        ends stalled connections that keep a stream waiting
 *
 * Only a stream's publisher ever waits for room. Each chain or arena that acquires is a stage, with
 * an account that is guaranteed one small block. A chain needs a block only when it is empty, or
 * when it can be emptied by sending to its own client. So when others have spent the budget, bytes
 * still move, in smaller steps. Reply heads lie in the connection itself, and what is kept of a
 * request's head fits in the small block, unless its path has over 127 bytes.
 *
 * This file has what all threads share. It does not change while they run. */
#ifndef SERVER_H
#define SERVER_H

#include <weir/account.h>
#include <weir/monitor.h>

enum {
    READ_SIZE = 16 * 1024, /* the largest block */
    GUARANTEE = 512,       /* the smallest */
    TURN_SIZE = 32 * 1024, /* what one connection may send before the others have a turn */
};

/* Plain HTTP has only the first two. */
enum stage { REQUESTS, HEADS, RECORDS_IN, RECORDS_OUT, STAGES };

struct accounts {
    weir_account *all; /* has the connection's limit, and is the parent of the others */
    weir_account *stages[STAGES];
    struct connection *connection; /* that has them and may be shed; under the streams' lock */
};

struct options {
    const struct backend *backend;
    const char *address;
    const char *certificate, *key; /* NULL for plain HTTP */
    uint64_t port;
    uint64_t threads;
    uint64_t connections;
    uint64_t budget;
    uint64_t max_body;
    uint64_t timeout_ms;
    uint64_t patience_ms;
    uint64_t max_idle_ms;
};

struct member;

struct server {
    struct options options;
    weir_pool *connections;
    weir_bufpool *buffers;
    /* Outside the budget: for each connection, one reply that is too long to be text, and for each
     * stream, one small block. */
    weir_bufpool *pages;
    struct accounts *accounts; /* by a connection's index in its pool */
    struct streams *streams;
    void (*wake)(struct member *); /* from any thread: has its worker advance its connection */
    struct ssl_ctx_st *tls;        /* NULL for plain HTTP */
    struct bio_method_st *chain_bio;
};

/* Exits after --help or a mistake. */
struct options options_parse(int argc, char **argv);
/* How many the server needs besides its connections'. */
uint64_t other_descriptors(const struct options *options);

size_t stage_count(const struct options *options);
void accounts_open(struct server *server); /* or exits */
void accounts_close(struct server *server);
/* Room for a whole read or, if the budget is short, for a little. */
int reserve_to_read(weir_chain *chain, weir_buf *room);

void shedder_start(struct server *server); /* or exits */
void shedder_stop(struct server *server);

#endif

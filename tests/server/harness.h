/* Runs the example server as a child process, and talks to it over loopback. A failed case takes
 * its server with it. */
#ifndef TESTS_SERVER_HARNESS_H
#define TESTS_SERVER_HARNESS_H

#include "cases.h"

enum { PATIENCE_S = 60 };

struct server_case {
    struct test_case test;
    const char *scheme; /* the only one that it is for, or NULL */
};

/* Each ends with a zeroed one. */
extern const struct server_case protocol_cases[], stream_cases[], load_cases[];

/* As AWAIT, for a condition that costs the server work: it asks less often, and gives up. */
#define EVENTUALLY(condition)                                                                      \
    for (int64_t end_ = now_ns() + PATIENCE_S * 1000 * MILLISECOND; !(condition); usleep(5000))    \
    CHECKF(now_ns() < end_, "never came true: %s", #condition)

/* process.c: the one server that is running */

extern struct server {
    const char *path, *backend, *scheme;
    bool tls; /* its certificate and key are then in $WEIR_TEST_PEM */
    pid_t pid;
    uint16_t port;
    FILE *output;
    const char *before; /* for the shell that starts it, or NULL */
    bool sandboxed;     /* start it with io_uring refused */
} server;

void server_make_certificate(void);
void server_start(const char *options);
void server_stop(void); /* by SIGTERM; nothing may be left in use */
void server_refuses_to_start(const char *options, const char *message);
/* By SIGUSR1, which needs no budget. */
uint64_t server_metric(const char *metric, const char *pool);
uint64_t server_resident(void); /* anonymous memory, in bytes */
size_t server_descriptors(void);
bool server_sleeps(void); /* no worker runs at all for a while */

/* client.c: requests, through TLS if the server has it */

struct reply {
    int status;
    char head[512];
    char body[64 * KIB]; /* without chunk framing; terminated */
    size_t len;
};

int client_connect(void);
int client_connect_bare(void);   /* with no TLS */
int client_connect_narrow(void); /* bare, with small segments and a window of a few */
/* These two are as send() and recv() with MSG_DONTWAIT. The rest block. */
ssize_t client_try_send(int fd, const void *bytes, size_t len);
ssize_t client_try_read(int fd, void *to, size_t len);
void client_send(int fd, const char *text);
void client_read(int fd, void *to, size_t len);
const struct reply *client_head(int fd);             /* valid until the next one */
const struct reply *client_reply(int fd);            /* the head and the body */
const struct reply *client_ask(const char *request); /* on a connection of its own */
void client_expect_end(int fd);                      /* and closes it */

#define GET(path) "GET " path " HTTP/1.1\r\nHost: test\r\n\r\n"
#define ECHO "POST /echo HTTP/1.1\r\nHost: test\r\n"

#endif

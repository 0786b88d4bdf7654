/* A strict HTTP and HTTPS client. It never reads past the end of a reply. */
#include "harness.h"

#include <errno.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

static struct reply reply;
static SSL *sessions[4096]; /* by descriptor; each lasts until its number is used again */

static int connect_with(int room, int segment) {
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    CHECK(fd >= 0 && (size_t)fd < sizeof sessions / sizeof(SSL *));
    SSL_free(sessions[fd]);
    sessions[fd] = NULL;
    /* Small socket buffers, so that a client that does not read soon holds the server up. */
    int on = 1;
    struct timeval patience = {.tv_sec = PATIENCE_S};
    CHECK(setsockopt(fd, SOL_SOCKET, SO_RCVBUF, &room, sizeof room) == 0);
    CHECK(setsockopt(fd, SOL_SOCKET, SO_SNDBUF, &room, sizeof room) == 0);
    CHECK(setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience) == 0);
    CHECK(setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience) == 0);
    CHECK(setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on) == 0);
    CHECK(setsockopt(fd, IPPROTO_TCP, TCP_MAXSEG, &segment, sizeof segment) == 0);
    struct sockaddr_in address = {
        .sin_family = AF_INET,
        .sin_port = htons(server.port),
        .sin_addr.s_addr = htonl(INADDR_LOOPBACK),
    };
    CHECK(connect(fd, (struct sockaddr *)&address, sizeof address) == 0);
    return fd;
}

int client_connect_bare(void) {
    return connect_with(32 * KIB, 0);
}

int client_connect_narrow(void) {
    return connect_with(2 * KIB, 536);
}

/* Unlike SIG_IGN, this is not passed on to the server. */
static void ignore_signal(int number) {
    (void)number;
}

/* Every third session has TLS 1.2, and the others 1.3. */
int client_connect(void) {
    static SSL_CTX *context;
    static unsigned count;
    int fd = client_connect_bare();
    if (!server.tls)
        return fd;
    if (!context) {
        CHECK(!sigaction(SIGPIPE, &(struct sigaction){.sa_handler = ignore_signal}, NULL));
        CHECK((context = SSL_CTX_new(TLS_client_method())));
        SSL_CTX_set_mode(context, SSL_MODE_ENABLE_PARTIAL_WRITE);
    }
    SSL *ssl = sessions[fd] = SSL_new(context);
    CHECK(ssl && SSL_set_fd(ssl, fd));
    CHECK(SSL_set_max_proto_version(ssl, ++count % 3 ? TLS1_3_VERSION : TLS1_2_VERSION));
    CHECK(SSL_connect(ssl) == 1);
    return fd;
}

/* Ends a call on a session that was not to block, and gives its result as a system call would. */
static ssize_t end_try(int fd, int result) {
    int error = SSL_get_error(sessions[fd], result);
    ERR_clear_error();
    CHECK(fcntl(fd, F_SETFL, 0) == 0);
    errno = error == SSL_ERROR_WANT_READ || error == SSL_ERROR_WANT_WRITE ? EAGAIN : EPIPE;
    return result > 0 ? result : -1;
}

ssize_t client_try_send(int fd, const void *bytes, size_t len) {
    if (!sessions[fd])
        return send(fd, bytes, len, MSG_DONTWAIT | MSG_NOSIGNAL);
    CHECK(fcntl(fd, F_SETFL, O_NONBLOCK) == 0);
    return end_try(fd, SSL_write(sessions[fd], bytes, (int)len));
}

ssize_t client_try_read(int fd, void *to, size_t len) {
    if (!sessions[fd])
        return recv(fd, to, len, MSG_DONTWAIT);
    CHECK(fcntl(fd, F_SETFL, O_NONBLOCK) == 0);
    return end_try(fd, SSL_read(sessions[fd], to, (int)len));
}

void client_send(int fd, const char *text) {
    for (ssize_t left = (ssize_t)strlen(text), n; left > 0; text += n, left -= n) {
        n = sessions[fd] ? SSL_write(sessions[fd], text, (int)left)
                         : send(fd, text, left, MSG_NOSIGNAL);
        CHECK(n > 0);
    }
}

void client_read(int fd, void *to, size_t len) {
    for (ssize_t n; len > 0; to = (char *)to + n, len -= n) {
        n = sessions[fd] ? SSL_read(sessions[fd], to, (int)len) : recv(fd, to, len, 0);
        CHECK(n > 0);
    }
}

static void read_through(int fd, const char *end, char *to, size_t room) {
    memset(to, 0, room);
    for (size_t len = 0; !strstr(to, end); len++) {
        CHECK(len + 1 < room);
        client_read(fd, to + len, 1);
    }
}

const struct reply *client_head(int fd) {
    read_through(fd, "\r\n\r\n", reply.head, sizeof reply.head);
    CHECKF(strncmp(reply.head, "HTTP/1.1 ", 9) == 0, "%s", reply.head);
    reply.status = (int)strtol(reply.head + 9, NULL, 10);
    reply.len = 0;
    return &reply;
}

static void read_body(int fd, size_t len) {
    CHECK(len < sizeof reply.body - reply.len);
    client_read(fd, reply.body + reply.len, len);
    reply.len += len;
    reply.body[reply.len] = '\0';
}

const struct reply *client_reply(int fd) {
    const char *length = strstr(client_head(fd)->head, "\r\nContent-Length: ");
    if (length) {
        read_body(fd, strtoul(strchr(length, ' '), NULL, 10));
        return &reply;
    }
    CHECK(strstr(reply.head, "\r\nTransfer-Encoding: chunked\r\n"));
    for (size_t len = 1; len > 0;) {
        char line[32];
        read_through(fd, "\r\n", line, sizeof line);
        len = strtoul(line, NULL, 16);
        read_body(fd, len);
        read_through(fd, "\r\n", line, 3);
    }
    return &reply;
}

const struct reply *client_ask(const char *request) {
    int fd = client_connect();
    client_send(fd, request);
    client_reply(fd);
    close(fd);
    return &reply;
}

void client_expect_end(int fd) {
    char byte;
    if (sessions[fd])
        CHECK(SSL_get_error(sessions[fd], SSL_read(sessions[fd], &byte, 1)) ==
              SSL_ERROR_ZERO_RETURN);
    CHECK(recv(fd, &byte, 1, 0) == 0);
    close(fd);
}

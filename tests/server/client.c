/* A strict, blocking HTTP client. It never reads past the end of a reply. */
#include "harness.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

static struct reply reply;

int client_connect(void) {
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    CHECK(fd >= 0);
    /* Small socket buffers, so that a client that does not read soon holds the server up. */
    int room = 32 * KIB, on = 1;
    struct timeval patience = {.tv_sec = PATIENCE_S};
    CHECK(setsockopt(fd, SOL_SOCKET, SO_RCVBUF, &room, sizeof room) == 0);
    CHECK(setsockopt(fd, SOL_SOCKET, SO_SNDBUF, &room, sizeof room) == 0);
    CHECK(setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience) == 0);
    CHECK(setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience) == 0);
    CHECK(setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on) == 0);
    struct sockaddr_in address = {
        .sin_family = AF_INET,
        .sin_port = htons(server.port),
        .sin_addr.s_addr = htonl(INADDR_LOOPBACK),
    };
    CHECK(connect(fd, (struct sockaddr *)&address, sizeof address) == 0);
    return fd;
}

void client_send(int fd, const char *text) {
    CHECK(send(fd, text, strlen(text), MSG_NOSIGNAL) == (ssize_t)strlen(text));
}

void client_read(int fd, void *to, size_t len) {
    CHECK(len == 0 || recv(fd, to, len, MSG_WAITALL) == (ssize_t)len);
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
    CHECK(recv(fd, &byte, 1, 0) == 0);
    close(fd);
}

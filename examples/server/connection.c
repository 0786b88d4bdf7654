/* A connection's life, whichever back end moves its bytes. */
#include "connection.h"

#include <weir/io.h>

#include <string.h>
#include <unistd.h>

int connection_open(const struct server *server, int fd, struct connection **out) {
    void *object;
    int error = weir_acquire_timed(server->connections, WEIR_FOREVER, &object);
    if (error)
        return error;
    struct connection *connection = object;
    connection->list = NULL;
    connection->fd = fd;
    connection->events = 0;
    connection->ended = false;
    http_init(&connection->http, server);
    *out = connection;
    return 0;
}

void connection_close(struct connection *connection) {
    weir_chain_clear(&connection->http.in);
    weir_chain_clear(&connection->http.body);
    close(connection->fd);
    weir_release(connection->http.server->connections, connection);
}

enum need connection_advance(struct connection *connection) {
    struct http *http = &connection->http;
    if (connection->ended)
        return NEED_CLOSE;
    http_advance(http);

    if (http->text_len > 0 || http->body.len > 0) {
        connection->pieces[0] = (struct iovec){http->text, http->text_len};
        size_t count = 1 + weir_chain_iovec(&http->body, &connection->pieces[1], 1);
        connection->message = (struct msghdr){.msg_iov = connection->pieces, .msg_iovlen = count};
        return NEED_WRITE;
    }
    /* Closing with input unread would send a reset, which can destroy the last reply. So say that
     * nothing more is coming, and read until the client closes. */
    if (http->finished)
        shutdown(connection->fd, SHUT_WR);
    return NEED_READ;
}

void connection_sent(struct connection *connection, size_t n) {
    struct http *http = &connection->http;
    size_t of_text = n < http->text_len ? n : http->text_len;
    http->text_len -= of_text;
    memmove(http->text, http->text + of_text, http->text_len);
    weir_chain_consume(&http->body, n - of_text);
}

/* A connection's life, whichever back end moves its bytes. */
#include "connection.h"

#include <weir/io.h>

#include <errno.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

int64_t clock_ms(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

static struct accounts *accounts_of(const struct server *server, const void *connection) {
    return &server->accounts[weir_index_of(server->connections, connection)];
}

static void show_to_shedder(struct connection *connection, bool shown) {
    const struct server *server = connection->http.server;
    pthread_mutex_lock(&server->streams->lock);
    accounts_of(server, connection)->connection = shown ? connection : NULL;
    pthread_mutex_unlock(&server->streams->lock);
}

int connection_open(const struct server *server, int fd, struct connection **out) {
    void *object;
    int error = weir_acquire_timed(server->connections, WEIR_FOREVER, &object);
    if (error)
        return error;
    weir_account **stages = accounts_of(server, object)->stages;
    struct connection *connection = object;
    connection->list = NULL;
    connection->fd = fd;
    connection->events = 0;
    connection->woken = connection->receiving = connection->sending = false;
    connection->paused = connection->ended = false;
    connection->input = server->tls ? &connection->tls.in : &connection->http.in;
    connection->input_account = stages[server->tls ? RECORDS_IN : REQUESTS];
    connection->tls = (struct tls){0};
    http_init(&connection->http, server, stages[REQUESTS], stages[HEADS]);
    if (server->tls &&
        !tls_open(&connection->tls, server, stages[RECORDS_IN], stages[RECORDS_OUT])) {
        tls_close(&connection->tls);
        weir_release(server->connections, connection);
        return ENOMEM;
    }
    show_to_shedder(connection, true);
    *out = connection;
    return 0;
}

void connection_close(struct connection *connection) {
    show_to_shedder(connection, false);
    tls_close(&connection->tls);
    http_close(&connection->http);
    close(connection->fd);
    weir_release(connection->http.server->connections, connection);
}

/* Describes the front of the replies, and returns how many of `pieces` that takes. */
static size_t next_replies(struct http *http, struct iovec pieces[PIECES]) {
    pieces[0] = (struct iovec){http->text, http->text_len};
    size_t count = http->text_len > 0;
    return count + weir_chain_iovec(&http->body, &pieces[count], PIECES - count);
}

static void drop_replies(struct http *http, size_t n) {
    size_t of_text = n < http->text_len ? n : http->text_len;
    http->text_len -= of_text;
    memmove(http->text, http->text + of_text, http->text_len);
    weir_chain_consume(&http->body, n - of_text);
}

/* Encrypts some of the replies or, if there are none, decrypts some requests. False if stalled. */
static bool step_tls(struct connection *connection) {
    struct http *http = &connection->http;
    struct tls *tls = &connection->tls;
    struct iovec pieces[PIECES];
    if (tls->over) {
        http->finished = true;
        drop_replies(http, SIZE_MAX);
    }
    http_advance(http);
    if (next_replies(http, pieces) > 0) {
        size_t n = tls_encrypt(tls, pieces[0].iov_base, pieces[0].iov_len);
        drop_replies(http, n);
        return n > 0 || tls->over;
    }
    if (http->blocked)
        return false;
    if (!http->finished)
        return tls_decrypt(tls, &http->in) || tls->over;
    tls_finish(tls);
    return false;
}

/* Describes what is to be sent next, and returns how many pieces that is. */
static size_t next_output(struct connection *connection) {
    if (!connection->tls.ssl) {
        http_advance(&connection->http);
        return next_replies(&connection->http, connection->pieces);
    }
    while (connection->tls.out.len < READ_SIZE && step_tls(connection))
        continue;
    return weir_chain_iovec(&connection->tls.out, connection->pieces, PIECES);
}

enum need connection_advance(struct connection *connection) {
    if (connection->ended)
        return NEED_CLOSE;
    size_t count = next_output(connection);
    connection->paused = count == 0 && connection->http.blocked;
    if (connection->paused)
        return NEED_ROOM;
    if (count > 0) {
        connection->message = (struct msghdr){.msg_iov = connection->pieces, .msg_iovlen = count};
        return NEED_WRITE;
    }
    /* Closing with input unread would send a reset, which can destroy the last reply. So say that
     * nothing more is coming, and read until the client closes. */
    if (connection->http.finished)
        shutdown(connection->fd, SHUT_WR);
    return NEED_READ;
}

void connection_sent(struct connection *connection, size_t n) {
    if (connection->tls.ssl)
        weir_chain_consume(&connection->tls.out, n);
    else
        drop_replies(&connection->http, n);
}

/* The server's replies are the same however its reads and writes are cut up, and it holds no input
 * whenever it asks to read. Loopback seldom cuts a write short, so this plays the back end. */
#include "../../examples/server/connection.h"

#include <err.h>
#include <stdlib.h>
#include <string.h>

#define ECHO "PUT /echo HTTP/1.1\r\nHost: test\r\n"
#define OK "HTTP/1.1 200 OK\r\nContent-Type: application/octet-stream\r\n"
#define SIZED "Content-Length: 10\r\n\r\n0123456789"
#define CHUNKED "Transfer-Encoding: chunked\r\n\r\n3\r\nabc\r\nb\r\ndefghijklmn\r\n0\r\n\r\n"

static const char requests[] = ECHO SIZED ECHO "Expect: 100-continue\r\n" CHUNKED ECHO SIZED;
static const char replies[] = OK SIZED "HTTP/1.1 100 Continue\r\n\r\n" OK CHUNKED OK SIZED;

static size_t at_most(size_t n, size_t limit) {
    return n < limit ? n : limit;
}

/* Takes up to `max` bytes of output, and returns whether they are the next of `*expected`. */
static bool send_some(struct connection *connection, size_t max, const char **expected) {
    size_t sent = 0;
    for (size_t i = 0; i < connection->message.msg_iovlen; i++) {
        struct iovec piece = connection->message.msg_iov[i];
        size_t n = at_most(piece.iov_len, max - sent);
        if (n > strlen(*expected) || memcmp(piece.iov_base, *expected, n) != 0)
            return false;
        *expected += n;
        sent += n;
    }
    connection_sent(connection, sent);
    return true;
}

static uint64_t in_use(const struct connection *connection, enum stage stage) {
    weir_account_stats stats;
    weir_account_get_stats(connection->http.server->accounts[0].stages[stage], &stats);
    return stats.bytes_in_use;
}

static bool converse(struct connection *connection, size_t read_size, size_t write_size) {
    const char *input = requests, *expected = replies;
    for (;;) {
        while (connection_advance(connection) == NEED_WRITE)
            if (!send_some(connection, write_size, &expected))
                return false;
        if (in_use(connection, REQUESTS) > 0 || in_use(connection, HEADS) > GUARANTEE)
            return false;
        size_t n = at_most(strlen(input), read_size);
        if (n == 0)
            return *expected == '\0' && in_use(connection, HEADS) == 0;
        if (weir_chain_add(connection->input, input, n) != 0)
            return false;
        input += n;
    }
}

int main(void) {
    struct server server = {
        .options = {.max_body = 100, .connections = 1},
        .connections =
            weir_create(&(weir_config){.object_size = sizeof(struct connection), .capacity = 1}),
        .buffers = weir_bufpool_create(&(weir_bufpool_config){0}),
    };
    if (!server.connections || !server.buffers)
        err(EXIT_FAILURE, "cannot create the pools");
    accounts_open(&server);
    streams_open(&server);
    for (size_t read_size = 1; read_size < sizeof requests; read_size++) {
        for (size_t write_size = 1; write_size < 128; write_size++) {
            struct connection *connection;
            if (connection_open(&server, -1, &connection) != 0 ||
                !converse(connection, read_size, write_size))
                errx(EXIT_FAILURE, "failed with reads of %zu and writes of %zu", read_size,
                     write_size);
            connection_close(connection);
        }
    }
    streams_close(&server);
    accounts_close(&server);
    return weir_destroy(server.connections) + weir_bufpool_destroy(server.buffers) > 0;
}

/* A request whose end two parsers could put in different places ends its connection, however it is
 * cut into reads. Otherwise a request could be smuggled past a proxy, inside another's body.
 * A head that is sound needs no more than its guarantee, unless its path is long. */
#include "../../examples/server/connection.h"
#include "../support/system.h"

#include <err.h>
#include <stdlib.h>
#include <string.h>

#define HEAD "Host: test\r\n"
#define CODING "Transfer-Encoding: chunked\r\n"
#define CHUNKED HEAD CODING "\r\n"
#define LAST "0\r\n\r\n"
#define HELLO "5\r\nhello\r\n" LAST

/* Each follows a request line. */
static const char *const sound[] = {
    CHUNKED HELLO,
    CHUNKED "05;a;c=\"d e\"\r\nhello\r\n0\r\nTrailer: 1\r\n\r\n",
    CHUNKED "5;a=b;c=\"d e\";f=g;h\r\nhello\r\n0;a=b;c\r\n\r\n",
    CHUNKED "5 ;\ta = b ; c ; d=\"\\\";\\\\\xe9\" ;e=\"\"\r\nhello\r\n" LAST,
    CHUNKED "5\r\n\r\r\n\n \r\n" LAST,
    HEAD "Content-Length: 5 \r\n\r\n\r\r\n\n ",
    HEAD "Content-Length: 5\r\nConnection: upgrade\r\nUpgrade: h2c\r\n\r\nhello",
    HEAD "Connection: upgrade\r\nUpgrade: h2c\r\n\r\n",
};

static const char *const doubtful[] = {
    /* How a chunk ends */
    CHUNKED "5\r\nhelloXX" LAST,
    CHUNKED "5\r\nhello" LAST,
    CHUNKED "5\r\nhello\n" LAST,
    CHUNKED "5\r\nhello\r" LAST,
    CHUNKED "5\r\nhello\rX" LAST,
    CHUNKED "5\r\nhelloX\n" LAST,
    CHUNKED "5\r\nhell\r\n" LAST,
    CHUNKED "5\r\nhello!\r\n" LAST,
    CHUNKED "5\r\nhello\r\n\r\n" LAST,
    /* Its size */
    CHUNKED "\r\nhello\r\n" LAST,
    CHUNKED " 5\r\nhello\r\n" LAST,
    CHUNKED "5 5\r\nhello\r\n" LAST,
    CHUNKED "+5\r\nhello\r\n" LAST,
    CHUNKED "-5\r\nhello\r\n" LAST,
    CHUNKED "0x5\r\nhello\r\n" LAST,
    CHUNKED "5_0\r\nhello\r\n" LAST,
    CHUNKED "10000000000000005\r\nhello\r\n" LAST,
    CHUNKED "5\nhello\r\n" LAST,
    CHUNKED "5\rhello\r\n" LAST,
    CHUNKED "5\rXhello\r\n" LAST,
    CHUNKED "5;a\nb\r\nhello\r\n" LAST,
    CHUNKED "5;a=\"\n\"\r\nhello\r\n" LAST,
    CHUNKED "5;a=\"\r\n\"\r\nhello\r\n" LAST,
    /* Its extensions */
    CHUNKED ";a\r\nhello\r\n" LAST,
    CHUNKED "5;\r\nhello\r\n" LAST,
    CHUNKED "5;=b\r\nhello\r\n" LAST,
    CHUNKED "5;a=\r\nhello\r\n" LAST,
    CHUNKED "5;a b\r\nhello\r\n" LAST,
    CHUNKED "5;a=b\"\r\nhello\r\n" LAST,
    CHUNKED "5;a=\"b\"c\r\nhello\r\n" LAST,
    CHUNKED "5;a=\"\x01\"\r\nhello\r\n" LAST,
    CHUNKED "5;a=\"\\\"\r\nhello\r\n" LAST,
    CHUNKED "5;a=\"\\\r\nhello\r\n" LAST,
    CHUNKED "5\r\nhello\r\n0;a=\"\r\n\r\n",
    /* What follows the last */
    CHUNKED "0\r\n\n",
    CHUNKED "0\r\n\rX",
    CHUNKED "0\r\n",
    CHUNKED "0\r\nTrailer: 1\n\r\n",
    CHUNKED "0\r\nContent-Length: 5\r\n\r\nhello",
    /* Lengths that conflict, or that are not plain numbers */
    HEAD "Content-Length: 5\r\nContent-Length: 0\r\n\r\nhello",
    HEAD "Content-Length: 0\r\nContent-Length: 5\r\n\r\nhello",
    HEAD "Content-Length: 5\r\nContent-Length: 5\r\n\r\nhello",
    HEAD "Content-Length: 5, 0\r\n\r\nhello",
    HEAD "Content-Length: 0 5\r\n\r\nhello",
    HEAD "Content-Length: +5\r\n\r\nhello",
    HEAD "Content-Length: 0x5\r\n\r\nhello",
    HEAD "Content-Length:\r\n\r\n",
    HEAD "Content-Length: 18446744073709551621\r\n\r\nhello",
    HEAD "Content-Length: 15\r\n" CODING "\r\n" HELLO,
    HEAD "Content-Length: 0\r\n" CODING "\r\n" HELLO,
    HEAD CODING "Content-Length: 15\r\n\r\n" HELLO,
    /* Any coding but exactly one "chunked" */
    HEAD CODING CODING "\r\n" HELLO,
    HEAD CODING "Transfer-Encoding: identity\r\n\r\n" HELLO,
    HEAD "Transfer-Encoding:\r\n\r\n",
    HEAD "Transfer-Encoding:\r\nContent-Length: 5\r\n\r\nhello",
    HEAD "Transfer-Encoding: identity\r\nContent-Length: 5\r\n\r\nhello",
    HEAD "Transfer-Encoding: gzip, chunked\r\n\r\n" HELLO,
    HEAD "Transfer-Encoding: chunked, chunked\r\n\r\n" HELLO,
    HEAD "Transfer-Encoding: chunked                         , chunked\r\n\r\n" HELLO,
    HEAD "Transfer-Encoding: chunkedchunked\r\n\r\n" HELLO,
    HEAD "Transfer-Encoding: \"chunked\"\r\n\r\n" HELLO,
    HEAD "Transfer-Encoding: \vchunked\r\n\r\n" HELLO,
    /* Headers that one parser would see and another would not */
    HEAD "Transfer-Encoding : chunked\r\n\r\n" HELLO,
    HEAD "Content-Length\t: 5\r\n\r\nhello",
    HEAD "Transfer-Encoding:\r\n chunked\r\n\r\n" HELLO,
    HEAD "A: b\r\n Content-Length: 5\r\n\r\n",
    " Content-Length: 5\r\n" HEAD "\r\n",
    HEAD "A: b\n" CODING "\r\n" HELLO,
    HEAD "A:\rX" CODING "\r\n" HELLO,
    HEAD "A: b\r" CODING "\r\n" HELLO,
    HEAD ": b\r\n\r\n",
    HEAD "\n",
    HEAD "\rX",
};

static struct server server = {.options = {.max_body = 1000, .connections = 1}};

/* Returns all that the server says to `input`. */
static const char *converse(const char *input, size_t read_size) {
    static char output[4096];
    size_t len = 0;
    struct connection *connection;
    if (connection_open(&server, -1, &connection) != 0)
        errx(EXIT_FAILURE, "cannot open a connection");
    for (size_t n; (n = strnlen(input, read_size)) > 0; input += n) {
        if (weir_chain_add(connection->input, input, n) != 0)
            errx(EXIT_FAILURE, "cannot add input");
        while (connection_advance(connection) == NEED_WRITE) {
            struct iovec piece = connection->pieces[0];
            if (piece.iov_len >= sizeof output - len)
                errx(EXIT_FAILURE, "too much output");
            memcpy(output + len, piece.iov_base, piece.iov_len);
            len += piece.iov_len;
            connection_sent(connection, piece.iov_len);
        }
    }
    connection_close(connection);
    output[len] = '\0';
    return output;
}

/* An echo may have begun, and must then be cut short. Elsewhere the reply must be a 400. */
static bool is_right(const char *path, const char *rest, bool is_sound) {
    char input[512];
    snprintf(input, sizeof input, "POST %s HTTP/1.1\r\n%sGET / HTTP/1.1\r\n" HEAD "\r\n", path,
             rest);
    for (size_t read_size = 1; read_size <= strlen(input); read_size++) {
        const char *output = converse(input, read_size);
        bool served = strstr(output, "Hello from weir"), refused = strstr(output, "HTTP/1.1 400 ");
        bool cut_short = strcmp(path, "/echo") == 0 && !strstr(output, "\r\n" LAST);
        if (is_sound ? !served || refused : served || !(refused || cut_short)) {
            warnx("with reads of %zu,\n%s\ngot\n%s\n", read_size, input, output);
            return false;
        }
    }
    return true;
}

static bool heads_fit_the_guarantee(void) {
    enum { FITS = UNDER_ASAN ? 63 : 127 }; /* there an arena leaves gaps */

    bool right = weir_account_set_limit(server.accounts[0].stages[HEADS], GUARANTEE) == 0;
    for (int path_len = FITS; path_len <= 900; path_len += 900 - FITS) {
        char input[4096];
        snprintf(input, sizeof input, "GET /%0*d?%099d HTTP/1.1\r\n" HEAD "%0999d: %0999d\r\n\r\n",
                 path_len - 1, 0, 0, 0, 0);
        for (size_t read_size = 1; read_size < sizeof input; read_size *= 3) {
            const char *output = converse(input, read_size);
            if (!strstr(output, path_len == FITS ? "HTTP/1.1 404 " : "HTTP/1.1 503 ")) {
                warnx("a path of %d bytes, in reads of %zu, got\n%s", path_len, read_size, output);
                right = false;
            }
        }
    }
    return right;
}

int main(void) {
    server.connections =
        weir_create(&(weir_config){.object_size = sizeof(struct connection), .capacity = 1});
    server.buffers = weir_bufpool_create(&(weir_bufpool_config){0});
    if (!server.connections || !server.buffers)
        err(EXIT_FAILURE, "cannot create the pools");
    accounts_open(&server);
    streams_open(&server);
    static const char *const paths[] = {"/echo", "/missing", "/streams/a"};
    bool right = true;
    for (size_t p = 0; p < sizeof paths / sizeof *paths; p++) {
        for (size_t i = 0; i < sizeof sound / sizeof *sound; i++)
            right &= is_right(paths[p], sound[i], true);
        for (size_t i = 0; i < sizeof doubtful / sizeof *doubtful; i++)
            right &= is_right(paths[p], doubtful[i], false);
    }
    right &= heads_fit_the_guarantee();
    streams_close(&server);
    accounts_close(&server);
    return !right || weir_destroy(server.connections) + weir_bufpool_destroy(server.buffers) > 0;
}

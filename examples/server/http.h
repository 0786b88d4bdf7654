/* HTTP/1.1 with no I/O: bytes come in through a chain, and replies go out as `text`, then `body`.
 *
 * Status lines, headers and short replies are text, which lies in the connection itself and so
 * needs no budget. An echoed body shares the buffers that it arrived in. */
#ifndef HTTP_H
#define HTTP_H

#include "server.h"

#include <http_parser.h>

/* The start of a header's name or value, which the parser delivers in pieces. */
struct token {
    size_t len;
    char text[16];
};

struct request {
    const struct route *route; /* NULL if the path is unknown */
    enum http_status status;   /* of the reply; known once the headers are in */
    uint64_t body_len;         /* as declared so far, by Content-Length or by chunks */
    size_t url_len;
    struct token name, value;
    bool in_value, has_host, expects_continue;
    bool echoing, echo_begun;
};

struct http {
    const struct server *server;
    http_parser parser;
    struct request request;
    const char *piece; /* the front of `in`, while it is being parsed */
    bool finished;     /* the last reply is written, and further input is dropped */
    weir_chain in, body;
    size_t text_len;
    char text[4096];
    char url[1024];
};

/* Call once, before there are threads. */
void http_set_limits(void);

void http_init(struct http *http, const struct server *server, weir_account *account);

/* Parses until `in` is empty, or until some output has to be sent first. */
void http_advance(struct http *http);

#endif

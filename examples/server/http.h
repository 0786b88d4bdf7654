/* HTTP/1.1 with no I/O: bytes come in through a chain, and replies go out as `text`, then `body`.
 *
 * Status lines, headers and short replies are text, which lies in the connection itself and so
 * needs no budget. An echoed body shares the buffers that it arrived in. What has to be kept of a
 * request's head lies in an arena, which is empty between requests. */
#ifndef HTTP_H
#define HTTP_H

#include "chunk_line.h"
#include "stream.h"

#include <llhttp.h>
#include <weir/arena.h>

/* A part of the head, which the parser delivers in pieces. It is a string, in the arena. */
struct field {
    char *text;
    size_t len, size;
};

struct request {
    const struct route *route; /* NULL if the path is unknown */
    const char *argument;      /* what follows the route's own path */
    llhttp_status_t status;    /* of the reply; 0 until the headers are in */
    uint64_t body_len;         /* as declared so far, by Content-Length or by chunks */
    uint64_t body_left;        /* of that, what has yet to be parsed */
    size_t framing_len;        /* the bytes since the last that were body */
    enum chunk_line chunk_line;
    size_t url_len;
    struct field path;             /* the URL, up to its query */
    struct field name, value;      /* of the header on this line */
    weir_arena_position before_it; /* that header */
    bool has_query, has_host, has_coding, expects_continue;
    bool echoing, echo_begun;
};

struct http {
    const struct server *server;
    llhttp_t parser;
    char previous; /* the last byte that was not body */
    struct request request;
    weir_arena arena;
    struct member member;
    bool finished;  /* the last reply is written, and further input is dropped */
    bool blocked;   /* a stream has no room for the front of `in` */
    bool published; /* something, since the worker last cleared this */
    weir_chain in, body;
    size_t text_len;
    char text[4096];
};

/* request.c */

void http_init(struct http *http, const struct server *server, weir_account *input,
               weir_account *head);
void http_close(struct http *http);

/* Parses until `in` is empty, some output has to be sent first, or it is `blocked`. */
void http_advance(struct http *http);

/* reply.c, for request.c */

enum { REPLY_MAX = 512 }; /* the most text that one line or piece of a request brings about */

/* Ends the connection, and returns what makes a callback stop the parser. Once an echo has begun
 * it is too late for a status, and the client sees the reply cut short. */
int reply_refuse(struct http *http, llhttp_status_t status);
void reply_to_head(struct http *http, const char *path);
void reply_to_chunk(struct http *http, uint64_t len);
/* `bytes` are the front of `in`. Returns how many it has dealt with. */
size_t reply_to_body(struct http *http, const char *bytes, size_t len);
void reply_to_chunk_end(struct http *http);
void reply_to_end(struct http *http);

#endif

/* Parses requests, with llhttp.
 *
 * The parser is given one line, or one piece of body, at a time. So this file always knows which of
 * the two comes next, and can stop between any two. It also checks how each line ends: versions of
 * llhttp before 9 let a bare CR or LF pass, which a proxy may read differently. */
#include "http.h"

#include <weir/io.h>

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/uio.h>

enum {
    URL_MAX = 1024,
    FRAMING_MAX = 16 * 1024, /* for a head, a chunk's line, or the trailers */
    WORD_MAX = 24,           /* longer than any header name or value that the server knows */
};

/* Keeping the head */

/* An arena cannot free one allocation, but by doubling, what is left behind stays small. */
static int field_add(struct http *http, struct field *field, const char *at, size_t len) {
    if (field->len + len >= field->size) {
        size_t size = field->size ? field->size : 32;
        while (size <= field->len + len)
            size *= 2;
        char *text = weir_arena_alloc(&http->arena, size);
        if (!text)
            return reply_refuse(http, HTTP_STATUS_SERVICE_UNAVAILABLE);
        if (field->text)
            memcpy(text, field->text, field->len);
        *field = (struct field){text, field->len, size};
    }
    memcpy(field->text + field->len, at, len);
    field->text[field->len += len] = '\0';
    return 0;
}

static bool field_is(const struct field *field, const char *word) {
    return field->text && strcasecmp(field->text, word) == 0;
}

static int on_url(llhttp_t *parser, const char *at, size_t len) {
    struct http *http = parser->data;
    struct request *request = &http->request;
    if ((request->url_len += len) > URL_MAX)
        return reply_refuse(http, HTTP_STATUS_URI_TOO_LONG);
    if (request->has_query)
        return 0;
    const char *query = memchr(at, '?', len);
    request->has_query = query;
    return field_add(http, &request->path, at, query ? (size_t)(query - at) : len);
}

/* Only the start is kept, so that any header fits in the guarantee. If more than blanks is cut off,
 * the start ends in one of those bytes, and so cannot pass for a shorter word. */
static int word_add(struct http *http, struct field *word, const char *at, size_t len) {
    size_t kept = len < WORD_MAX - word->len ? len : WORD_MAX - word->len;
    if (field_add(http, word, at, kept) != 0)
        return -1;
    for (size_t i = kept; i < len; i++)
        if (at[i] != ' ' && at[i] != '\t')
            word->text[WORD_MAX - 1] = at[i];
    return 0;
}

static int on_header_field(llhttp_t *parser, const char *at, size_t len) {
    struct http *http = parser->data;
    if (http->request.status) /* a trailer, after the last chunk, is not a header */
        return 0;
    if (!http->request.name.text)
        http->request.before_it = weir_arena_mark(&http->arena);
    return word_add(http, &http->request.name, at, len);
}

static int on_header_value(llhttp_t *parser, const char *at, size_t len) {
    struct http *http = parser->data;
    return http->request.name.text ? word_add(http, &http->request.value, at, len) : 0;
}

static void end_header(struct http *http) {
    struct request *request = &http->request;
    struct field *name = &request->name, *value = &request->value;
    while (value->len > 0 && isblank((unsigned char)value->text[value->len - 1]))
        value->text[--value->len] = '\0';
    if (field_is(name, "Host")) {
        if (request->has_host)
            reply_refuse(http, HTTP_STATUS_BAD_REQUEST);
        request->has_host = true;
    } else if (field_is(name, "Transfer-Encoding")) {
        /* The parser takes any list that ends with chunked, and ignores an empty one. */
        if (request->has_coding || !field_is(value, "chunked"))
            reply_refuse(http, HTTP_STATUS_BAD_REQUEST);
        request->has_coding = true;
    } else if (field_is(name, "Expect") && http->parser.http_minor > 0) {
        if (!field_is(value, "100-continue"))
            reply_refuse(http, HTTP_STATUS_EXPECTATION_FAILED);
        request->expects_continue = true;
    }
    *name = *value = (struct field){0};
    weir_arena_rewind(&http->arena, request->before_it);
}

/* Drops any scheme and host, and undoes the escapes, in place. NULL if it is malformed. */
static const char *decode_path(char *url) {
    char *host = *url == '/' ? NULL : strstr(url, "://");
    char *path = host ? strchr(host + 3, '/') : url;
    if (!path)
        return "/";
    char *to = path;
    for (const char *from = path; *from; to++) {
        if ((*to = *from++) != '%')
            continue;
        if (!isxdigit((unsigned char)from[0]) || !isxdigit((unsigned char)from[1]) ||
            !(*to = (char)strtol((char[]){from[0], from[1], '\0'}, NULL, 16)))
            return NULL;
        from += 2;
    }
    *to = '\0';
    return path;
}

/* Where the body lies */

static int declare_body(struct http *http, uint64_t len) {
    if (len > http->server->options.max_body - http->request.body_len)
        return reply_refuse(http, HTTP_STATUS_PAYLOAD_TOO_LARGE);
    http->request.body_len += len;
    http->request.body_left = len;
    http->request.framing_len = 0;
    return 0;
}

static int on_headers_complete(llhttp_t *parser) {
    struct http *http = parser->data;
    struct request *request = &http->request;
    parser->upgrade = 0; /* decline it, and go on with HTTP/1.1 */
    bool chunked = parser->flags & F_CHUNKED, sized = parser->flags & F_CONTENT_LENGTH;
    const char *path = request->path.text ? decode_path(request->path.text) : NULL;
    /* HTTP/1.1 requires a host, and HTTP/1.0 has no chunks. What follows a CONNECT is no request.
     */
    if (parser->http_major != 1 || (parser->http_minor > 0 ? !request->has_host : chunked) ||
        chunked != request->has_coding || (chunked && sized) || parser->method == HTTP_CONNECT ||
        !path)
        return reply_refuse(http, HTTP_STATUS_BAD_REQUEST);
    request->chunk_line = chunked ? IN_SIZE : NO_CHUNK_LINE;
    if (declare_body(http, sized ? parser->content_length : 0) == 0)
        reply_to_head(http, path);
    return http->finished ? -1 : 0;
}

static int on_chunk_header(llhttp_t *parser) {
    struct http *http = parser->data;
    http->request.chunk_line = NO_CHUNK_LINE;
    if (declare_body(http, parser->content_length) != 0)
        return -1;
    reply_to_chunk(http, parser->content_length);
    return 0;
}

static int on_chunk_complete(llhttp_t *parser) {
    struct http *http = parser->data;
    http->request.chunk_line = IN_SIZE;
    reply_to_chunk_end(http);
    return 0;
}

static int on_message_complete(llhttp_t *parser) {
    struct http *http = parser->data;
    reply_to_end(http);
    http->finished |= http->member.role != SUBSCRIBER && !llhttp_should_keep_alive(parser);
    http->request = (struct request){0};
    weir_arena_clear(&http->arena);
    return 0;
}

/* Feeding the parser */

static void parse(struct http *http, const char *bytes, size_t len) {
    if (!http->finished && llhttp_execute(&http->parser, bytes, len) != HPE_OK && !http->finished)
        reply_refuse(http, HTTP_STATUS_BAD_REQUEST);
}

/* The parser sees the line without its extensions. */
static void parse_chunk_line(struct http *http, const char *bytes, size_t len) {
    for (size_t i = 0; i < len && !http->finished; i++) {
        enum chunk_line at = chunk_line_next(http->request.chunk_line, bytes[i]);
        http->request.chunk_line = at;
        if (at == NO_CHUNK_LINE)
            reply_refuse(http, HTTP_STATUS_BAD_REQUEST);
        else if (at == IN_SIZE || at == AT_LINE_END)
            parse(http, &bytes[i], 1);
    }
}

/* This and parse_body() return how many bytes they took. */
static size_t parse_line(struct http *http, const char *bytes, size_t len) {
    const char *end = memchr(bytes, '\n', len);
    len = end ? (size_t)(end + 1 - bytes) : len;
    /* A line that starts with a blank would continue the last, and with a colon has no name. */
    bool valid = http->previous != '\n' || (*bytes != ' ' && *bytes != '\t' && *bytes != ':');
    for (size_t i = 0; i < len; http->previous = bytes[i++]) /* CR and LF come only as a pair */
        valid &= (http->previous == '\r') == (bytes[i] == '\n');
    if (!valid)
        reply_refuse(http, HTTP_STATUS_BAD_REQUEST);
    else if ((http->request.framing_len += len) > FRAMING_MAX)
        reply_refuse(http, HTTP_STATUS_REQUEST_HEADER_FIELDS_TOO_LARGE);
    else if (http->request.chunk_line)
        parse_chunk_line(http, bytes, len);
    else
        parse(http, bytes, len);
    if (end && http->request.name.text && !http->finished)
        end_header(http);
    return len;
}

static size_t parse_body(struct http *http, const char *bytes, size_t len) {
    struct request *request = &http->request;
    len = reply_to_body(http, bytes, len < request->body_left ? len : (size_t)request->body_left);
    request->body_left -= len;
    if (len > 0)
        parse(http, bytes, len);
    return len;
}

void http_init(struct http *http, const struct server *server, weir_account *input,
               weir_account *head) {
    static const llhttp_settings_t callbacks = {
        .on_url = on_url,
        .on_header_field = on_header_field,
        .on_header_value = on_header_value,
        .on_headers_complete = on_headers_complete,
        .on_chunk_header = on_chunk_header,
        .on_chunk_complete = on_chunk_complete,
        .on_message_complete = on_message_complete,
    };
    http->server = server;
    http->previous = '\n';
    http->request = (struct request){0};
    http->member = (struct member){.server = server};
    http->finished = http->blocked = http->published = false;
    http->text_len = 0;
    weir_arena_init_account(&http->arena, head);
    weir_chain_init_account(&http->in, input);
    weir_chain_init_account(&http->body, head); /* which pays only for a long list of pieces */
    llhttp_init(&http->parser, HTTP_REQUEST, &callbacks);
    http->parser.data = http;
}

static void stop_reading(struct http *http) {
    stream_leave(&http->member);
    weir_arena_clear(&http->arena);
    weir_chain_clear(&http->in);
}

void http_close(struct http *http) {
    stop_reading(http);
    weir_chain_clear(&http->body);
}

/* Output is text and then body, so no text may be written while there is body to send. */
void http_advance(struct http *http) {
    struct iovec piece;
    http->blocked = false;
    while (!http->finished && !http->blocked && http->member.role != SUBSCRIBER &&
           http->body.len == 0 && http->text_len + REPLY_MAX <= sizeof http->text &&
           weir_chain_iovec(&http->in, &piece, 1) > 0) {
        size_t n = http->request.body_left > 0 ? parse_body(http, piece.iov_base, piece.iov_len)
                                               : parse_line(http, piece.iov_base, piece.iov_len);
        weir_chain_consume(&http->in, n);
    }
    if (http->member.role == SUBSCRIBER && !http->finished) {
        weir_chain_clear(&http->in); /* its reply never ends, so nothing more can be answered */
        http->finished = http->body.len == 0 && !stream_read(&http->member, &http->body);
    }
    if (http->finished)
        stop_reading(http);
}

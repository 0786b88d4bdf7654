/* Turns requests into replies, as callbacks of http-parser.
 *
 * Output is text and then body, so no text may be written while there is body to send. The parser
 * therefore pauses after each piece of body, and after each request, where http_advance() checks
 * that the next reply will fit. */
#include "http.h"

#include <weir/io.h>

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>
#include <sys/uio.h>

enum {
    HEADERS_MAX = 16 * 1024,
    REPLY_MAX = 512, /* the most text written between two pauses */
};

struct route {
    const char *path;
    const char *allow;
    enum http_method methods[2];
    void (*reply)(struct http *); /* once the whole request is in */
};

/* Writing replies */

__attribute__((format(printf, 2, 3))) static void say(struct http *http, const char *format, ...) {
    size_t room = sizeof http->text - http->text_len;
    va_list args;
    va_start(args, format);
    size_t len = (size_t)vsnprintf(http->text + http->text_len, room, format, args);
    va_end(args);
    http->text_len += len < room ? len : room - 1;
}

static void say_head(struct http *http, const char *type, bool chunked, uint64_t len) {
    enum http_status status = http->request.status;
    say(http, "HTTP/1.1 %d %s\r\nContent-Type: %s\r\n", status, http_status_str(status), type);
    if (status == HTTP_STATUS_METHOD_NOT_ALLOWED)
        say(http, "Allow: %s\r\n", http->request.route->allow);
    if (http->finished || !http_should_keep_alive(&http->parser))
        say(http, "Connection: close\r\n");
    else if (http->parser.http_minor == 0)
        say(http, "Connection: keep-alive\r\n");
    if (chunked)
        say(http, "Transfer-Encoding: chunked\r\n\r\n");
    else
        say(http, "Content-Length: %" PRIu64 "\r\n\r\n", len);
}

static void reply(struct http *http, const char *type, const char *text) {
    say_head(http, type, false, strlen(text));
    /* Until the URL begins, the method is only the parser's guess, or the last request's. */
    if (http->parser.method != HTTP_HEAD || http->request.url_len == 0)
        say(http, "%s", text);
}

static void reply_error(struct http *http) {
    char text[64];
    snprintf(text, sizeof text, "%s\n", http_status_str(http->request.status));
    reply(http, "text/plain", text);
}

/* Ends the connection, and returns what makes a callback stop the parser. Once an echo has begun
 * it is too late for a status, and the client sees the reply cut short. */
static int refuse(struct http *http, enum http_status status) {
    http->finished = true;
    http->request.status = status;
    if (!http->request.echo_begun)
        reply_error(http);
    return -1;
}

/* Routes */

static void greet(struct http *http) {
    reply(http, "text/plain", "Hello from weir\n");
}

static int add_to_page(const char *text, size_t size, void *page) {
    return weir_chain_add(page, text, size);
}

static void show_metrics(struct http *http) {
    weir_chain page;
    weir_chain_init(&page, http->server->pages);
    int error = weir_write_metrics(WEIR_FORMAT_PROMETHEUS, add_to_page, &page);
    size_t len = page.len;
    if (!error && http->parser.method != HTTP_HEAD)
        error = weir_chain_move(&http->body, &page, len);
    weir_chain_clear(&page);
    if (error) {
        http->request.status = HTTP_STATUS_SERVICE_UNAVAILABLE;
        reply_error(http);
    } else {
        say_head(http, "text/plain; version=0.0.4", false, len);
    }
}

static void trim(struct http *http) {
    weir_trim(http->server->connections, 0);
    weir_bufpool_trim(http->server->buffers, 0);
    weir_bufpool_trim(http->server->pages, 0);
    reply(http, "text/plain", "Trimmed\n");
}

/* Put off until the body starts, so that a bad first chunk can still get a 4xx. */
static void begin_echo(struct http *http) {
    if (!http->request.echo_begun)
        say_head(http, "application/octet-stream", http->parser.flags & F_CHUNKED,
                 http->request.body_len);
    http->request.echo_begun = true;
}

static const struct route routes[] = {
    {"/", "GET, HEAD", {HTTP_GET, HTTP_HEAD}, greet},
    {"/echo", "POST, PUT", {HTTP_POST, HTTP_PUT}, begin_echo},
    {"/metrics", "GET, HEAD", {HTTP_GET, HTTP_HEAD}, show_metrics},
    {"/trim", "POST", {HTTP_POST, HTTP_POST}, trim},
};

static enum http_status find_route(struct http *http) {
    struct http_parser_url url;
    http_parser_url_init(&url);
    if (http_parser_parse_url(http->url, http->request.url_len, false, &url) != 0)
        return HTTP_STATUS_BAD_REQUEST;
    bool has_path = url.field_set & 1 << UF_PATH; /* "http://host" has none */
    const char *path = has_path ? http->url + url.field_data[UF_PATH].off : "/";
    size_t len = has_path ? url.field_data[UF_PATH].len : 1;
    unsigned method = http->parser.method;

    for (const struct route *r = routes; r < routes + sizeof routes / sizeof *routes; r++) {
        if (strlen(r->path) == len && memcmp(r->path, path, len) == 0) {
            http->request.route = r;
            bool allowed = method == r->methods[0] || method == r->methods[1];
            return allowed ? HTTP_STATUS_OK : HTTP_STATUS_METHOD_NOT_ALLOWED;
        }
    }
    return HTTP_STATUS_NOT_FOUND;
}

/* Reading the head */

static void token_add(struct token *token, const char *at, size_t len) {
    for (size_t i = 0; i < len && token->len < sizeof token->text - 1; i++)
        if (at[i] != ' ' && at[i] != '\t') /* the parser leaves those that end a value */
            token->text[token->len++] = at[i];
}

static int end_header(struct http *http) {
    struct request *request = &http->request;
    if (strcasecmp(request->name.text, "Host") == 0) {
        if (request->has_host)
            return refuse(http, HTTP_STATUS_BAD_REQUEST);
        request->has_host = true;
    }
    if (strcasecmp(request->name.text, "Expect") == 0 && http->parser.http_minor > 0) {
        if (strcasecmp(request->value.text, "100-continue") != 0)
            return refuse(http, HTTP_STATUS_EXPECTATION_FAILED);
        request->expects_continue = true;
    }
    request->name = request->value = (struct token){0};
    request->in_value = false;
    return 0;
}

static int on_url(http_parser *parser, const char *at, size_t len) {
    struct http *http = parser->data;
    if (len > sizeof http->url - http->request.url_len)
        return refuse(http, HTTP_STATUS_URI_TOO_LONG);
    memcpy(http->url + http->request.url_len, at, len);
    http->request.url_len += len;
    return 0;
}

static int on_header_field(http_parser *parser, const char *at, size_t len) {
    struct http *http = parser->data;
    if (parser->flags & F_TRAILING) /* a trailer, after the last chunk, is not a header */
        return 0;
    if (http->request.in_value && end_header(http) != 0)
        return -1;
    if (memchr(at, ' ', len)) /* the parser allows it, but a proxy may read it differently */
        return refuse(http, HTTP_STATUS_BAD_REQUEST);
    token_add(&http->request.name, at, len);
    return 0;
}

static int on_header_value(http_parser *parser, const char *at, size_t len) {
    struct http *http = parser->data;
    http->request.in_value = true;
    token_add(&http->request.value, at, len);
    return 0;
}

static int declare_body(struct http *http, uint64_t len) {
    if (len > http->server->options.max_body - http->request.body_len)
        return refuse(http, HTTP_STATUS_PAYLOAD_TOO_LARGE);
    http->request.body_len += len;
    return 0;
}

static int on_headers_complete(http_parser *parser) {
    struct http *http = parser->data;
    struct request *request = &http->request;
    parser->upgrade = 0; /* decline it, and go on with HTTP/1.1 */
    if (end_header(http) != 0)
        return -1;
    /* HTTP/1.1 requires a host, and HTTP/1.0 has no chunks. */
    bool valid = parser->http_minor > 0 ? request->has_host : !(parser->flags & F_CHUNKED);
    if (parser->http_major != 1 || !valid)
        return refuse(http, HTTP_STATUS_BAD_REQUEST);
    if (parser->flags & F_CONTENTLENGTH && declare_body(http, parser->content_length) != 0)
        return -1;

    request->status = find_route(http);
    if (request->status != HTTP_STATUS_OK)
        return request->expects_continue ? refuse(http, request->status) : 0;
    if (request->expects_continue)
        say(http, "HTTP/1.1 100 Continue\r\n\r\n");
    request->echoing = request->route->reply == begin_echo;
    return 0;
}

/* Reading the body. An echo repeats it chunk for chunk; other requests drop it. */

static int on_chunk_header(http_parser *parser) {
    struct http *http = parser->data;
    if (declare_body(http, parser->content_length) != 0)
        return -1;
    if (http->request.echoing) {
        begin_echo(http);
        say(http, "%" PRIx64 "\r\n", parser->content_length);
    }
    return 0;
}

static int on_body(http_parser *parser, const char *at, size_t len) {
    struct http *http = parser->data;
    if (!http->request.echoing)
        return 0;
    begin_echo(http);
    if (weir_chain_share(&http->body, &http->in, (size_t)(at - http->piece), len) != 0)
        return refuse(http, HTTP_STATUS_SERVICE_UNAVAILABLE);
    http_parser_pause(parser, true);
    return 0;
}

static int on_chunk_complete(http_parser *parser) {
    struct http *http = parser->data;
    if (http->request.echoing)
        say(http, "\r\n");
    return 0;
}

static int on_message_complete(http_parser *parser) {
    struct http *http = parser->data;
    if (http->request.status == HTTP_STATUS_OK)
        http->request.route->reply(http);
    else
        reply_error(http);
    http->finished = !http_should_keep_alive(parser);
    http->request = (struct request){0};
    http_parser_pause(parser, true);
    return 0;
}

void http_set_limits(void) {
    http_parser_set_max_header_size(HEADERS_MAX);
}

void http_init(struct http *http, const struct server *server, weir_account *account) {
    http->server = server;
    http->request = (struct request){0};
    http->finished = false;
    http->text_len = 0;
    weir_chain_init_account(&http->in, account);
    weir_chain_init(&http->body, NULL);
    http_parser_init(&http->parser, HTTP_REQUEST);
    http->parser.data = http;
}

void http_advance(struct http *http) {
    static const http_parser_settings callbacks = {
        .on_url = on_url,
        .on_header_field = on_header_field,
        .on_header_value = on_header_value,
        .on_headers_complete = on_headers_complete,
        .on_chunk_header = on_chunk_header,
        .on_body = on_body,
        .on_chunk_complete = on_chunk_complete,
        .on_message_complete = on_message_complete,
    };
    struct iovec piece;
    while (!http->finished && http->body.len == 0 &&
           http->text_len + REPLY_MAX <= sizeof http->text &&
           weir_chain_iovec(&http->in, &piece, 1) > 0) {
        http->piece = piece.iov_base;
        size_t parsed = http_parser_execute(&http->parser, &callbacks, http->piece, piece.iov_len);
        weir_chain_consume(&http->in, parsed);

        enum http_errno error = HTTP_PARSER_ERRNO(&http->parser);
        if (error == HPE_PAUSED)
            http_parser_pause(&http->parser, false);
        else if (error != HPE_OK && !http->finished)
            refuse(http, error == HPE_HEADER_OVERFLOW ? HTTP_STATUS_REQUEST_HEADER_FIELDS_TOO_LARGE
                                                      : HTTP_STATUS_BAD_REQUEST);
    }
    if (http->finished)
        weir_chain_clear(&http->in);
}

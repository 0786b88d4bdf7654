/* What the server does about each part of a request: its routes, and their replies. */
#include "http.h"

#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

enum { NAME_MAX_LEN = 64 }; /* of a stream */

/* In place of a body's length. */
#define CHUNKED UINT64_MAX
#define ENDLESS (UINT64_MAX - 1)

struct route {
    const char *path;
    bool takes_name; /* after the path */
    const char *allow;
    llhttp_method_t methods[3];
    void (*reply)(struct http *); /* once the whole request is in */
};

/* Writing replies */

static const char *reason_for(llhttp_status_t status) {
    static const char *const reasons[] = {
        [HTTP_STATUS_OK] = "OK",
        [HTTP_STATUS_BAD_REQUEST] = "Bad Request",
        [HTTP_STATUS_NOT_FOUND] = "Not Found",
        [HTTP_STATUS_METHOD_NOT_ALLOWED] = "Method Not Allowed",
        [HTTP_STATUS_CONFLICT] = "Conflict",
        [HTTP_STATUS_PAYLOAD_TOO_LARGE] = "Payload Too Large",
        [HTTP_STATUS_URI_TOO_LONG] = "URI Too Long",
        [HTTP_STATUS_EXPECTATION_FAILED] = "Expectation Failed",
        [HTTP_STATUS_REQUEST_HEADER_FIELDS_TOO_LARGE] = "Request Header Fields Too Large",
        [HTTP_STATUS_SERVICE_UNAVAILABLE] = "Service Unavailable",
    };
    return reasons[status];
}

__attribute__((format(printf, 2, 3))) static void say(struct http *http, const char *format, ...) {
    size_t room = sizeof http->text - http->text_len;
    va_list args;
    va_start(args, format);
    size_t len = (size_t)vsnprintf(http->text + http->text_len, room, format, args);
    va_end(args);
    http->text_len += len < room ? len : room - 1;
}

static void say_head(struct http *http, const char *type, uint64_t len) {
    llhttp_status_t status = http->request.status;
    say(http, "HTTP/1.1 %d %s\r\nContent-Type: %s\r\n", status, reason_for(status), type);
    if (status == HTTP_STATUS_METHOD_NOT_ALLOWED)
        say(http, "Allow: %s\r\n", http->request.route->allow);
    if (http->finished || len == ENDLESS || !llhttp_should_keep_alive(&http->parser))
        say(http, "Connection: close\r\n");
    else if (http->parser.http_minor == 0)
        say(http, "Connection: keep-alive\r\n");
    if (len == ENDLESS)
        say(http, "Cache-Control: no-store\r\n\r\n");
    else if (len == CHUNKED)
        say(http, "Transfer-Encoding: chunked\r\n\r\n");
    else
        say(http, "Content-Length: %" PRIu64 "\r\n\r\n", len);
}

static void reply(struct http *http, const char *type, const char *text) {
    say_head(http, type, strlen(text));
    /* Until the URL begins, the method may be the last request's. */
    if (http->parser.method != HTTP_HEAD || http->request.url_len == 0)
        say(http, "%s", text);
}

static void reply_error(struct http *http, llhttp_status_t status) {
    char text[64];
    snprintf(text, sizeof text, "%s\n", reason_for(status));
    http->request.status = status;
    reply(http, "text/plain", text);
}

int reply_refuse(struct http *http, llhttp_status_t status) {
    http->finished = true;
    if (!http->request.echo_begun)
        reply_error(http, status);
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
    if (error)
        reply_error(http, HTTP_STATUS_SERVICE_UNAVAILABLE);
    else
        say_head(http, "text/plain; version=0.0.4", len);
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
        say_head(http, "application/octet-stream",
                 http->parser.flags & F_CHUNKED ? CHUNKED : http->request.body_len);
    http->request.echo_begun = true;
}

static void subscribe_or_end_publishing(struct http *http) {
    if (http->member.role == PUBLISHER) {
        stream_leave(&http->member);
        reply(http, "text/plain", "Published\n");
    } else if (stream_join(&http->member, http->request.argument, SUBSCRIBER) == 0) {
        say_head(http, "application/octet-stream", ENDLESS);
    } else {
        reply_error(http, HTTP_STATUS_SERVICE_UNAVAILABLE);
    }
}

static const struct route routes[] = {
    {"/", false, "GET, HEAD", {HTTP_GET, HTTP_HEAD, HTTP_HEAD}, greet},
    {"/echo", false, "POST, PUT", {HTTP_POST, HTTP_PUT, HTTP_PUT}, begin_echo},
    {"/metrics", false, "GET, HEAD", {HTTP_GET, HTTP_HEAD, HTTP_HEAD}, show_metrics},
    {"/trim", false, "POST", {HTTP_POST, HTTP_POST, HTTP_POST}, trim},
    {"/streams/",
     true,
     "GET, POST, PUT",
     {HTTP_GET, HTTP_POST, HTTP_PUT},
     subscribe_or_end_publishing},
};

static llhttp_status_t find_route(struct http *http, const char *path) {
    unsigned method = http->parser.method;
    for (const struct route *r = routes; r < routes + sizeof routes / sizeof *routes; r++) {
        if (strncmp(path, r->path, strlen(r->path)) != 0)
            continue;
        const char *rest = path + strlen(r->path);
        if (r->takes_name ? !*rest || strlen(rest) > NAME_MAX_LEN : *rest)
            continue;
        http->request.route = r;
        http->request.argument = rest;
        bool allowed =
            method == r->methods[0] || method == r->methods[1] || method == r->methods[2];
        return allowed ? HTTP_STATUS_OK : HTTP_STATUS_METHOD_NOT_ALLOWED;
    }
    return HTTP_STATUS_NOT_FOUND;
}

/* The parts of a request. An echo repeats the body chunk for chunk, a publisher passes it on, and
 * other requests drop it. */

void reply_to_head(struct http *http, const char *path) {
    struct request *request = &http->request;
    request->status = find_route(http, path);
    if (request->status != HTTP_STATUS_OK) {
        if (request->expects_continue)
            reply_refuse(http, request->status);
        return;
    }
    bool publishes = request->route->takes_name && http->parser.method != HTTP_GET;
    int error = publishes ? stream_join(&http->member, request->argument, PUBLISHER) : 0;
    if (error)
        reply_refuse(http, error == EBUSY ? HTTP_STATUS_CONFLICT : HTTP_STATUS_SERVICE_UNAVAILABLE);
    else if (request->expects_continue)
        say(http, "HTTP/1.1 100 Continue\r\n\r\n");
    request->echoing = request->route->reply == begin_echo;
}

void reply_to_chunk(struct http *http, uint64_t len) {
    if (http->request.echoing) {
        begin_echo(http);
        say(http, "%" PRIx64 "\r\n", len);
    }
}

size_t reply_to_body(struct http *http, const char *bytes, size_t len) {
    bool done = true;
    if (http->request.echoing) {
        begin_echo(http);
        done = weir_chain_share(&http->body, &http->in, 0, len) == 0;
    } else if (http->member.role == PUBLISHER) {
        done = stream_write(&http->member, bytes, &len);
        http->blocked = done && len == 0;
        http->published |= len > 0;
    }
    if (!done)
        reply_refuse(http, HTTP_STATUS_SERVICE_UNAVAILABLE);
    return len;
}

void reply_to_chunk_end(struct http *http) {
    if (http->request.echoing)
        say(http, "\r\n");
}

void reply_to_end(struct http *http) {
    if (http->request.status == HTTP_STATUS_OK)
        http->request.route->reply(http);
    else
        reply_error(http, http->request.status);
}

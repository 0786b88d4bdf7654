/* What the server says: to good requests, to bad ones, and to a bad command line. */
#include "harness.h"

#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#define CHUNKED ECHO "Transfer-Encoding: chunked\r\n\r\n"
#define CONNECTIONS "{name=\"connections\",id=\"1\"}"
#define BUFFERS "{name=\"buffers\",kind=\"bufpool\",id=\"2\"}"
#define HELLO "Hello from weir\n"

/* Requests that all leave the connection open. */
static const struct {
    const char *request;
    int status;
    const char *body; /* NULL for HEAD */
} conversation[] = {
    {GET("/"), 200, HELLO},
    {GET("/?query"), 200, HELLO},
    {GET("http://test/"), 200, HELLO},
    {GET("http://test"), 200, HELLO},
    {GET("http://test?a=/b"), 200, HELLO},
    {"\r\nPUT /%65ch%6F?%zz HTTP/1.1\r\nHost: test\r\nContent-Length: 1\r\n\r\n%", 200, "%"},
    {"PUT /streams/nobody HTTP/1.1\r\nHost: test\r\nContent-Length: 1\r\n\r\n!", 200,
     "Published\n"},
    {GET("/streams/"), 404, "Not Found\n"},
    {ECHO "transfer-encoding:\tChunked \r\n\r\n2\r\n\n \r\n0\r\n\r\n", 200, "\n "},
    {"HEAD / HTTP/1.1\r\nEmpty:\r\nhOsT: test\r\n\r\n", 200, NULL},
    {"HEAD /metrics HTTP/1.1\r\nHost: test\r\n\r\n", 200, NULL},
    {ECHO "Content-Length: 5\r\n\r\nfirst", 200, "first"},
    {ECHO "Content-Length: 1\r\n\r\n1", 200, "1"},
    {ECHO "Content-Length: 0\r\n\r\n", 200, ""},
    {ECHO "\r\n", 200, ""},
    {CHUNKED "3\r\none\r\nA;note=1\r\n and\r\ntwo!\r\n0\r\nTrailer: 1\r\n\r\n", 200,
     "one and\r\ntwo!"},
    {CHUNKED "0\r\n\r\n", 200, ""},
    {CHUNKED "1\r\nt\r\n0\r\nExpect: no header\r\nHost: nor this\r\nLast: 1\r\n\r\n", 200, "t"},
    {GET("/missing"), 404, "Not Found\n"},
    {GET("/echo"), 405, "Method Not Allowed\n"},
    {"PUT / HTTP/1.1\r\nHost: test\r\nContent-Length: 4\r\n\r\nGET ", 405, "Method Not Allowed\n"},
    {"GET / HTTP/1.0\r\nConnection: keep-alive\r\n\r\n", 200, HELLO},
    {ECHO "Connection: Upgrade\r\nUpgrade: h2c\r\nContent-Length: 2\r\n\r\nh1", 200, "h1"},
};

enum { TURNS = sizeof conversation / sizeof *conversation };

static void expect_turn(int fd, size_t turn) {
    const char *body = conversation[turn].body;
    const struct reply *reply = body ? client_reply(fd) : client_head(fd);
    CHECKF(reply->status == conversation[turn].status, "turn %zu: %s", turn, reply->head);
    CHECKF(!body || strcmp(reply->body, body) == 0, "turn %zu: %s", turn, reply->body);
}

static void requests_may_arrive_a_byte_at_a_time(void) {
    server_start("");
    int fd = client_connect();
    for (size_t turn = 0; turn < TURNS; turn++) {
        for (const char *c = conversation[turn].request; *c; c++) {
            client_send(fd, (char[]){*c, '\0'});
            usleep(100); /* only makes it likely that each is read alone */
        }
        expect_turn(fd, turn);
    }
    close(fd);
    server_stop();
}

static void pipelined_requests_are_answered_in_order_even_after_a_half_close(void) {
    enum { ROUNDS = 20, SCRAPES = 50 };

    static char all[40 * KIB];
    char *end = all;
    for (size_t i = 0; i < ROUNDS * TURNS; i++)
        end = stpcpy(end, conversation[i % TURNS].request);
    for (size_t i = 0; i < SCRAPES; i++)
        end = stpcpy(end, GET("/metrics"));

    server_start("");
    int fd = client_connect();
    client_send(fd, all);
    shutdown(fd, SHUT_WR);
    for (size_t i = 0; i < ROUNDS * TURNS; i++)
        expect_turn(fd, i % TURNS);
    for (size_t i = 0; i < SCRAPES; i++)
        CHECK(strstr(client_reply(fd)->body, "\nweir_budget_exhausted_total" BUFFERS " 0\n"));
    CHECK(recv(fd, all, 1, 0) == 0); /* with no goodbye of TLS's, as the client said none */
    close(fd);
    server_stop();
}

static void a_body_streams_back_before_it_has_all_arrived(void) {
    server_start("");
    int fd = client_connect();
    client_send(fd, ECHO "Expect: 100-Continue \r\nContent-Length: 1000\r\n\r\n");
    CHECK(client_head(fd)->status == 100);
    client_send(fd, "start");
    CHECK(client_head(fd)->status == 200);
    char start[6] = "";
    client_read(fd, start, 5);
    CHECK(strcmp(start, "start") == 0);
    close(fd);
    server_stop();
}

/* The request that follows must get no reply. */
static void expect_last_reply(const char *request, int status) {
    int fd = client_connect();
    client_send(fd, request);
    client_send(fd, GET("/"));
    const struct reply *reply = client_reply(fd);
    CHECKF(reply->status == status && strstr(reply->head, "\r\nConnection: close\r\n"),
           "%.60s got %s", request, reply->head);
    client_expect_end(fd);
}

static void the_connection_closes_when_the_client_asks(void) {
    server_start("");
    expect_last_reply("GET / HTTP/1.0\r\n\r\n", 200);
    expect_last_reply(ECHO "Connection: close\r\nContent-Length: 3\r\n\r\nbye", 200);
    server_stop();
}

static const char *padded(const char *start, size_t padding) {
    static char text[MIB];
    char *end = stpcpy(text, start);
    memset(end, 'a', padding);
    end[padding] = '\0';
    return text;
}

static void malformed_and_oversized_requests_get_a_4xx(void) {
    server_start("--max-body 1K");
    expect_last_reply("\x16\x03\x01 not HTTP", 400);
    expect_last_reply("GET /\r\n\r\n", 400);
    expect_last_reply("GET / HTTP/1.1\r\n\r\n", 400);
    expect_last_reply("GET / HTTP/2.0\r\nHost: test\r\n\r\n", 400);
    expect_last_reply("HELLO / HTTP/1.1\r\n\r\n", 400); /* begins like HEAD, but gets a body */
    expect_last_reply(GET("/%"), 400);
    expect_last_reply(GET("/%0g"), 400);
    expect_last_reply(GET("/echo%00"), 400);
    expect_last_reply(ECHO "Host: another\r\n\r\n", 400);
    expect_last_reply(ECHO "No colon\r\n\r\n", 400);
    expect_last_reply(ECHO "Content-Length : 1\r\n\r\n", 400);
    expect_last_reply(ECHO "Content-Length: -1\r\n\r\n", 400);
    expect_last_reply(ECHO "Content-Length: 1\r\nContent-Length: 2\r\n\r\n", 400);
    expect_last_reply(ECHO "Content-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n", 400);
    expect_last_reply(ECHO "Transfer-Encoding: gzip\r\n\r\n", 400);
    expect_last_reply("POST /echo HTTP/1.0\r\nTransfer-Encoding: chunked\r\n\r\n", 400);
    expect_last_reply(CHUNKED "xyz\r\n", 400);
    expect_last_reply("PUT /missing HTTP/1.1\r\nHost: test\r\nExpect: 100-continue\r\n\r\n", 404);
    expect_last_reply(ECHO "Content-Length: 1025\r\nExpect: 100-continue\r\n\r\n", 413);
    expect_last_reply(padded(ECHO "Content-Length: 900000\r\n\r\n", 900000), 413);
    expect_last_reply(CHUNKED "401\r\n", 413);
    expect_last_reply(padded("GET /", 2 * KIB), 414);
    expect_last_reply(ECHO "Expect: 100-continue-and-more\r\n\r\n", 417);
    expect_last_reply(padded(ECHO "Long: ", 100 * KIB), 431);
    CHECK(client_ask(padded(ECHO "Content-Length: 1024\r\n\r\n", KIB))->len == KIB);
    server_stop();
}

static void an_echo_that_goes_wrong_midway_is_cut_short(void) {
    static const char *const requests[] = {CHUNKED "2\r\nok\r\nxyz\r\n",
                                           CHUNKED "2\r\nok\r\n3ff\r\n"};
    server_start("--max-body 1K");
    for (size_t i = 0; i < 2; i++) {
        int fd = client_connect();
        client_send(fd, requests[i]);
        CHECK(client_head(fd)->status == 200);
        char chunk[8] = "";
        client_read(fd, chunk, 7);
        CHECK(strcmp(chunk, "2\r\nok\r\n") == 0);
        client_expect_end(fd);
    }
    server_stop();
}

static void metrics_are_in_the_prometheus_format(void) {
    server_start("--budget 3M --connections 77");
    const struct reply *reply = client_ask(GET("/metrics"));
    CHECK(strstr(reply->head, "\r\nContent-Type: text/plain; version=0.0.4\r\n"));
    CHECK(strstr(reply->body, "\nweir_pool_capacity" CONNECTIONS " 77\n"));
    CHECK(strstr(reply->body, "\nweir_pool_in_use" CONNECTIONS " 1\n"));
    CHECK(strstr(reply->body, " gauge\nweir_budget_limit_bytes" BUFFERS " 3145728\n"));
    CHECK(strstr(reply->body, "\n# TYPE weir_budget_exhausted_total counter\n"));
    server_stop();
}

static void a_size_may_be_written_in_the_usual_ways(void) {
    static const char *const options[] = {"--budget 2m", "--budget 2MiB", "--budget 2048kb",
                                          "--budget 2097152B"};
    for (size_t i = 0; i < sizeof options / sizeof *options; i++) {
        server_start(options[i]);
        CHECK(server_metric("weir_budget_limit_bytes", "buffers") == 2 << 20);
        server_stop();
    }
}

static void the_default_connections_fit_a_limit_of_1024_descriptors(void) {
    server.before = "ulimit -n 1024;";
    server_start("");
    server.before = NULL;
    CHECK(server_metric("weir_pool_capacity", "connections") == 1024 - 20);
    server_stop();
}

/* Each has sent half a request, and the last is answered first. */
static void every_connection_that_a_small_budget_admits_is_served(void) {
    server_start("--budget 64K");
    int fds[64];
    size_t count = server_metric("weir_pool_capacity", "connections");
    CHECK(count == (server.tls ? 16 : 32));
    for (size_t i = 0; i < count; i++)
        client_send(fds[i] = client_connect(), "GET / HTTP/1.1\r\n");
    for (size_t i = count; i--;) {
        client_send(fds[i], "Host: test\r\n\r\n");
        CHECK(client_reply(fds[i])->status == 200);
        close(fds[i]);
    }
    server_stop();
}

static void memory_goes_back_by_itself(void) {
    server_start("--max-idle 20");
    uint64_t posted = server_metric("weir_budget_built_bytes", "buffers");
    CHECK(client_ask(GET("/metrics"))->status == 200);
    CHECK(server_metric("weir_budget_peak_built_bytes", "pages") > 0);
    EVENTUALLY(server_metric("weir_budget_built_bytes", "pages") == 0);
    EVENTUALLY(server_metric("weir_pool_built", "connections") == 0);
    EVENTUALLY(server_metric("weir_budget_built_bytes", "buffers") == posted);
    CHECK(client_ask(GET("/"))->status == 200);
    server_stop();
}

static void curl_gets_its_upload_back(void) {
    static const char *const ways[] = {"--data-binary @\"$FILE\"", "--http2 -T \"$FILE\"",
                                       "-T - <\"$FILE\""};
    server_start("");
    setenv("FILE", server.path, true);
    for (size_t i = 0; i < sizeof ways / sizeof *ways; i++) {
        char command[256];
        snprintf(command, sizeof command,
                 "curl -q -sS -m %d --noproxy '*' %s %s://127.0.0.1:%d/echo %s | cmp - \"$FILE\"",
                 PATIENCE_S, server.tls ? "--cacert \"$WEIR_TEST_PEM\"" : "", server.scheme,
                 server.port, ways[i]);
        CHECKF(system(command) == 0, "%s", command);
    }
    server_stop();
}

static void bytes_that_are_not_tls_end_only_their_own_connection(void) {
    server_start("--threads 1");
    int good = client_connect(), plain = client_connect_bare(), spoilt = client_connect();
    client_send(plain, GET("/"));
    static const char forged[] = "\x17\x03\x03\x00\x20 this record was never encrypted";
    CHECK(send(spoilt, forged, sizeof forged, 0) == sizeof forged);
    char bytes[KIB];
    for (int fd = plain, i = 0; i < 2; fd = spoilt, i++) {
        ssize_t n;
        while ((n = recv(fd, bytes, sizeof bytes, 0)) > 0)
            CHECK(!memmem(bytes, n, "HTTP/", 5));
        CHECK(n == 0 && close(fd) == 0);
    }
    client_send(good, GET("/"));
    CHECK(client_reply(good)->status == 200);
    close(good);
    server_stop();
}

static void a_server_that_cannot_start_says_why(void) {
    server_refuses_to_start("--port 65536", "--port takes a number from 0 to 65535");
    server_refuses_to_start("--threads -1", "--threads takes a number from 1");
    server_refuses_to_start("--budget 8MiBs", "such as 65536, 64K or 8MiB");
    server_refuses_to_start("--timeout 5m", "--timeout takes a number");
    server_refuses_to_start("--budget 99999999999G", "--budget takes a number");
    server_refuses_to_start("--budget 63K", "--budget must be at least 65536");
    server_refuses_to_start("--budget 64K --connections 33", "at least 67584 for 33 connections");
    server_refuses_to_start("--address nowhere", "--address takes an IPv4 or IPv6 address");
    server_refuses_to_start("--backend select", "--backend takes epoll or io_uring");
    server_refuses_to_start("--key /dev/null", "--key needs --cert");
    server_refuses_to_start("--cert /dev/null", "cannot use the certificate in /dev/null");
    server_refuses_to_start("--colour", "--colour");
    server.sandboxed = true;
    server_refuses_to_start("--backend io_uring", "io_uring is unavailable");
    server.sandboxed = false;
}

const struct server_case protocol_cases[] = {
    {CASE(requests_may_arrive_a_byte_at_a_time), NULL},
    {CASE(pipelined_requests_are_answered_in_order_even_after_a_half_close), NULL},
    {CASE(a_body_streams_back_before_it_has_all_arrived), NULL},
    {CASE(the_connection_closes_when_the_client_asks), NULL},
    {CASE(malformed_and_oversized_requests_get_a_4xx), NULL},
    {CASE(an_echo_that_goes_wrong_midway_is_cut_short), NULL},
    {CASE(metrics_are_in_the_prometheus_format), NULL},
    {CASE(a_size_may_be_written_in_the_usual_ways), "http"},
    {CASE(the_default_connections_fit_a_limit_of_1024_descriptors), "http"},
    {CASE(every_connection_that_a_small_budget_admits_is_served), NULL},
    {CASE(memory_goes_back_by_itself), NULL},
    {CASE(curl_gets_its_upload_back), NULL},
    {CASE(bytes_that_are_not_tls_end_only_their_own_connection), "https"},
    {CASE(a_server_that_cannot_start_says_why), "http"},
    {{0}, NULL},
};

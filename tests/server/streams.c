/* One stream to many subscribers, of which some may stop reading. */
#include "harness.h"

#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/socket.h>

#define PUBLISH(name) "POST /streams/" name " HTTP/1.1\r\nHost: test\r\n"

enum { MOST_STALLED = 1000, READERS = 4, BLOCK = 16 * KIB, PERIOD = 65521 };

/* The stream is this, over and over. Its period is a prime, so a lost or repeated block shows. */
static unsigned char noise[PERIOD + BLOCK];

static int subscribe(const char *request) {
    int fd = client_connect();
    client_send(fd, request);
    const struct reply *reply = client_head(fd);
    CHECKF(reply->status == 200 && strstr(reply->head, "Connection: close"), "%s", reply->head);
    return fd;
}

static void expect_text(int fd, const char *text) {
    char got[64] = "";
    client_read(fd, got, strlen(text));
    CHECKF(strcmp(got, text) == 0, "got %s, not %s", got, text);
}

/* A publisher, and subscribers that check every byte. Connections go to the workers in turn. */
static struct {
    size_t total, sent, received[READERS];
    /* Send only what the readers' sockets are sure to hold. Then they cannot stall, however long
     * this process is held up, and the server's patience can be short. */
    bool in_step;
    struct pollfd sockets[READERS + 1]; /* the publisher's is the last */
} flow;

static void flow_start(size_t total) {
    srandom(1);
    for (size_t i = 0; i < sizeof noise; i++)
        noise[i] = i < PERIOD ? (unsigned char)random() : noise[i - PERIOD];
    memset(&flow, 0, sizeof flow);
    flow.total = total;
    for (size_t i = 0; i < READERS; i++)
        flow.sockets[i].fd = subscribe(GET("/streams/news"));
    char head[128];
    snprintf(head, sizeof head, PUBLISH("news") "Content-Length: %zu\r\n\r\n", total);
    client_send(flow.sockets[READERS].fd = client_connect(), head);
}

static void flow_send(void) {
    size_t n = BLOCK - flow.sent % 9973; /* in many sizes, but the same after EAGAIN, for TLS */
    n = flow.in_step ? n / 2 : n;
    n = n < flow.total - flow.sent ? n : flow.total - flow.sent;
    ssize_t sent = client_try_send(flow.sockets[READERS].fd, noise + flow.sent % PERIOD, n);
    CHECK(sent > 0 || errno == EAGAIN);
    flow.sent += sent > 0 ? sent : 0;
}

static void flow_receive(size_t i) {
    unsigned char bytes[BLOCK];
    ssize_t n = client_try_read(flow.sockets[i].fd, bytes, sizeof bytes);
    if (n < 0 && errno == EAGAIN)
        return;
    CHECKF(n > 0, "reader %zu was dropped after %zu bytes", i, flow.received[i]);
    CHECKF(memcmp(bytes, noise + flow.received[i] % PERIOD, n) == 0,
           "reader %zu got wrong bytes after %zu", i, flow.received[i]);
    CHECK((flow.received[i] += n) <= flow.total);
}

static bool readers_have(size_t len) {
    for (size_t i = 0; i < READERS; i++)
        if (flow.received[i] < len)
            return false;
    return true;
}

/* Gives the publisher, and the first so many readers, one turn. Returns how many could take it. */
static int flow_step(size_t readers, int timeout_ms) {
    for (size_t i = 0; i < READERS; i++)
        flow.sockets[i].events = i < readers ? POLLIN : 0;
    bool sends = flow.sent < flow.total && (!flow.in_step || readers_have(flow.sent));
    flow.sockets[READERS].events = sends ? POLLOUT : 0;
    int ready = poll(flow.sockets, READERS + 1, timeout_ms);
    for (size_t i = 0; i < READERS; i++)
        if (flow.sockets[i].revents)
            flow_receive(i);
    if (flow.sockets[READERS].revents)
        flow_send();
    return ready;
}

/* Returns the most memory that the server had resident meanwhile. Others are served throughout. */
static uint64_t flow_finish(void) {
    uint64_t peak = 0;
    int64_t moved = now_ns();
    for (unsigned step = 0; !readers_have(flow.total); step++) {
        bool ready = flow_step(READERS, 50) > 0;
        moved = ready ? now_ns() : moved;
        CHECKF(now_ns() - moved < PATIENCE_S * 1000 * MILLISECOND, "stuck at %zu", flow.sent);
        if (!ready || step % 128 == 0) {
            CHECK(client_ask(GET("/"))->status == 200);
            uint64_t resident = server_resident();
            peak = resident > peak ? resident : peak;
        }
    }
    CHECK(client_reply(flow.sockets[READERS].fd)->status == 200);
    return peak;
}

static void flow_close(void) {
    for (size_t i = 0; i <= READERS; i++)
        close(flow.sockets[i].fd);
}

/* Sends while the last reader does not read, until the publisher has to wait. */
static void flow_block(void) {
    do {
        while (flow_step(READERS - 1, 20) > 0)
            continue;
        CHECK(flow.sent < flow.total);
    } while (server_metric("weir_account_waiters", "buffers") == 0);
}

static bool was_reset(int fd) {
    return poll(&(struct pollfd){.fd = fd}, 1, 0) > 0;
}

static void subscribers_get_what_their_stream_is_sent_after_they_join(void) {
    server_start("");
    int early = subscribe(GET("/streams/caf%C3%A9")), other = subscribe(GET("/streams/other"));
    int publisher = client_connect();
    client_send(publisher, PUBLISH("caf%c3%a9") "Transfer-Encoding: chunked\r\n\r\n3\r\none\r\n");
    expect_text(early, "one");
    client_send(early, GET("/")); /* which gets no reply among the stream's bytes */
    int late = subscribe("GET /streams/c%61f%C3%A9?query HTTP/1.0\r\n\r\n");
    CHECK(client_ask(PUBLISH("caf%C3%A9") "Content-Length: 1\r\n\r\n!")->status == 409);
    client_send(publisher,
                "3\r\ntwo\r\n0\r\n\r\n" PUBLISH("caf%C3%A9") "Content-Length: 1\r\n\r\n3");
    CHECK(client_reply(publisher)->status == 200 && client_reply(publisher)->status == 200);
    CHECK(client_ask(PUBLISH("other") "Content-Length: 4\r\n\r\nfour")->status == 200);
    expect_text(early, "two3");
    expect_text(late, "two3");
    expect_text(other, "four");
    close(early);
    close(late);
    close(publisher);
    EVENTUALLY(server_metric("weir_pool_in_use", "connections") == 1);
    server_stop();
    close(other);
}

static void a_publisher_waits_for_a_slow_subscriber_on_any_budget(void) {
    static const char *const options[] = {"--budget 64K --patience 1000000",
                                          "--budget 1M --patience 1000000"};
    for (size_t i = 0; i < LENGTH(options); i++) {
        server_start(options[i]);
        flow_start(i ? 4 * MIB : MIB);
        flow_block();
        flow_finish();
        flow_close();
        server_stop();
    }
}

static void a_stream_does_not_wait_for_others_that_have_spent_the_budget(void) {
    enum { OTHERS = 6 };

    server_start("--budget 128K --patience 1000000");
    int publishers[OTHERS];
    for (int i = 0; i < OTHERS; i++) {
        char text[128];
        snprintf(text, sizeof text, GET("/streams/%d"), i);
        subscribe(text);
        snprintf(text, sizeof text, PUBLISH("%d") "Content-Length: 1000000000\r\n\r\n", i);
        client_send(publishers[i] = client_connect(), text);
    }
    for (int quiet = 0; quiet < 10; quiet++, usleep(5000))
        for (int i = 0; i < OTHERS; i++)
            while (client_try_send(publishers[i], noise, BLOCK) > 0)
                quiet = 0;
    flow_start(256 * KIB);
    flow_finish();
    server_stop();
}

static void a_waiting_publisher_and_its_subscribers_can_go_at_any_time(void) {
    server_start("--budget 256K --patience 1000000");
    flow_start(64 * MIB);
    flow_block();
    flow_close();
    EVENTUALLY(server_metric("weir_pool_in_use", "connections") == 0);
    CHECK(server_metric("weir_account_in_use_bytes", "buffers") == 0);
    flow_start(64 * MIB);
    flow_block();
    EVENTUALLY(server_sleeps());
    server_stop();
    flow_close();
}

static void a_thousand_stalled_subscribers_are_shed_within_the_budget(void) {
    bool few = SANITIZED || server.tls; /* a thousand handshakes take too long */
    size_t count = few ? MOST_STALLED / 10 : MOST_STALLED, budget = few ? MIB : 4 * MIB;
    struct rlimit limit;
    CHECK(getrlimit(RLIMIT_NOFILE, &limit) == 0);
    limit.rlim_cur = limit.rlim_max;
    CHECK(setrlimit(RLIMIT_NOFILE, &limit) == 0);
    server_start(few ? "--budget 1M --patience 250" : "--budget 4M --patience 250");
    int stalled[MOST_STALLED], idle = subscribe(GET("/streams/quiet"));
    for (size_t i = 0; i < count; i++)
        stalled[i] = subscribe(GET("/streams/news"));
    flow_start(4 * budget);
    flow.in_step = true;
    uint64_t before = server_resident(), peak = flow_finish();
    printf("# resident KiB: %" PRIu64 " with the subscribers, %" PRIu64 " at the peak\n",
           before / KIB, peak / KIB);
    /* A sanitizer's own memory grows with the server's, and so does OpenSSL's. */
    CHECK(few || peak < before + 2 * budget);
    for (size_t i = 0; i < count; i++) {
        EVENTUALLY(was_reset(stalled[i]));
        close(stalled[i]);
    }
    CHECK(!was_reset(idle));
    EVENTUALLY(server_metric("weir_pool_in_use", "connections") == READERS + 2);
    flow_close();
    close(idle);
    server_stop();
}

static void when_the_budget_is_short_the_largest_that_have_stalled_are_shed(void) {
    enum { HOGS = 30 };

    server_start("--budget 128K --connections 40 --patience 250");
    int small = client_connect(), hogs[HOGS];
    client_send(small, "GET / HTTP/1.1\r\n");
    for (size_t i = 0; i < HOGS; i++)
        client_send(hogs[i] = client_connect(), ECHO "Content-Length: 1000000000\r\n\r\n");
    for (bool moved = true; moved; moved = moved || !server_sleeps()) {
        moved = false;
        for (size_t i = 0; i < HOGS; i++)
            moved |= client_try_send(hogs[i], noise, sizeof noise - 997 * i) > 0;
    }
    subscribe(GET("/streams/news")); /* it never reads, so the stream needs more than is left */
    flow_start(64 * MIB);
    flow.in_step = true;
    size_t shed = 0;
    for (int64_t end = now_ns() + PATIENCE_S * 1000 * MILLISECOND; !shed; CHECK(now_ns() < end)) {
        flow_step(READERS, 20);
        for (size_t i = 0; i < HOGS; i++)
            shed += was_reset(hogs[i]);
    }
    client_send(small, "Host: test\r\n\r\n");
    CHECK(client_reply(small)->status == 200);
    server_stop();
}

/* It takes less in the server's patience than would make its socket writable again. */
static void a_subscriber_that_keeps_reading_is_not_shed_even_if_the_server_pauses(void) {
    enum { STEP_MS = 10, PAUSE = 50, RESUME = 85, STEPS = 90 };

    server_start("--budget 256K --patience 300");
    int slow = client_connect_narrow(), publisher = client_connect();
    client_send(slow, GET("/streams/news"));
    CHECK(client_head(slow)->status == 200);
    client_send(publisher, PUBLISH("news") "Content-Length: 1000000000\r\n\r\n");
    int64_t times[STEPS];
    for (int step = 0; step < STEPS; step++) {
        if (step == PAUSE || step == RESUME)
            CHECK(kill(server.pid, step == PAUSE ? SIGSTOP : SIGCONT) == 0);
        client_try_send(publisher, noise, sizeof noise);
        char bytes[400];
        ssize_t n = client_try_read(slow, bytes, sizeof bytes);
        bool dropped = n == 0 || (n < 0 && errno != EAGAIN);
        times[step] = now_ns();
        if (times[step] - times[step < 10 ? 0 : step - 10] > 250 * MILLISECOND)
            skip("this machine is too busy to read steadily");
        CHECKF(!dropped, "dropped at step %d", step);
        usleep(STEP_MS * 1000);
    }
    CHECK(server_metric("weir_pool_in_use", "connections") == 2);
    server_stop();
}

const struct server_case stream_cases[] = {
    {CASE(subscribers_get_what_their_stream_is_sent_after_they_join), NULL},
    {CASE(a_publisher_waits_for_a_slow_subscriber_on_any_budget), NULL},
    {CASE(a_stream_does_not_wait_for_others_that_have_spent_the_budget), NULL},
    {CASE(a_waiting_publisher_and_its_subscribers_can_go_at_any_time), NULL},
    {CASE(a_thousand_stalled_subscribers_are_shed_within_the_budget), NULL},
    {CASE(when_the_budget_is_short_the_largest_that_have_stalled_are_shed), "http"},
    {CASE(a_subscriber_that_keeps_reading_is_not_shed_even_if_the_server_pauses), "http"},
    {{0}, NULL},
};

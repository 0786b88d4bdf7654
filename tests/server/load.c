/* The server with its budget or its connections spent. */
#include "harness.h"

#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

enum {
    BUDGET = 8 * MIB,
    CLIENTS = 1000,
    BODY = 384 * KIB, /* more than the sockets between the server and a client can hold */
    SEND_SIZE = 64 * KIB,
    READ_SIZE = 8 * KIB,
    BLOCK = 16 * KIB, /* what the server reads into */
};

/* A crowd of clients, each echoing its own stretch of the same noise. */
static unsigned char noise[BODY + CLIENTS * 61];
static struct pollfd sockets[CLIENTS];
static size_t crowd_size;

static struct client {
    const unsigned char *body;
    size_t sent, received;
    bool has_head;
} crowd[CLIENTS];

/* With `warm`, each connection first serves a request, which pages its own memory in. Otherwise the
 * budget may be spent before the server has read from some, whose pages then look like growth. */
static void crowd_connect(size_t size, bool warm) {
    struct rlimit limit;
    CHECK(getrlimit(RLIMIT_NOFILE, &limit) == 0);
    limit.rlim_cur = limit.rlim_max;
    CHECK(setrlimit(RLIMIT_NOFILE, &limit) == 0);
    srandom(1);
    for (size_t i = 0; i < sizeof noise; i++)
        noise[i] = (unsigned char)random();

    char head[128];
    snprintf(head, sizeof head, ECHO "Content-Length: %d\r\n\r\n", BODY);
    for (crowd_size = 0; crowd_size < size; crowd_size++) {
        crowd[crowd_size] = (struct client){.body = noise + crowd_size * 61};
        sockets[crowd_size].fd = client_connect();
        if (warm || server.tls) { /* it also reads the session tickets */
            client_send(sockets[crowd_size].fd, GET("/"));
            CHECK(client_reply(sockets[crowd_size].fd)->status == 200);
        }
        client_send(sockets[crowd_size].fd, head);
    }
}

static size_t at_most(size_t n, size_t limit) {
    return n < limit ? n : limit;
}

/* Each sends another amount. If all were alike, each one's echo could block on the few last bytes
 * of a send, which the server keeps in a small block, and the budget would never be spent. */
static void send_some(struct client *client, int fd) {
    size_t size = SEND_SIZE - (size_t)(client - crowd) * 997 % BLOCK;
    ssize_t n =
        client_try_send(fd, client->body + client->sent, at_most(BODY - client->sent, size));
    CHECK(n > 0 || errno == EAGAIN);
    client->sent += n > 0 ? n : 0;
}

static void read_some(struct client *client, int fd) {
    if (!client->has_head) {
        CHECK(client_head(fd)->status == 200);
        client->has_head = true;
        return;
    }
    unsigned char bytes[BLOCK]; /* a whole record, since poll() cannot see the rest of one */
    ssize_t n = client_try_read(fd, bytes, server.tls ? sizeof bytes : READ_SIZE);
    if (n < 0 && errno == EAGAIN)
        return;
    CHECK(n > 0 && client->received + n <= client->sent);
    CHECKF(memcmp(bytes, client->body + client->received, n) == 0,
           "client %td got wrong bytes after %zu", client - crowd, client->received);
    client->received += n;
}

/* Gives each client one turn, in which it sends much and reads little. Returns how many could. */
static int crowd_step(size_t read_until, int timeout_ms) {
    for (size_t i = 0; i < crowd_size; i++)
        sockets[i].events = (short)((crowd[i].sent < BODY ? POLLOUT : 0) |
                                    (crowd[i].received < read_until ? POLLIN : 0));
    int ready = poll(sockets, crowd_size, timeout_ms);
    for (size_t i = 0; i < crowd_size; i++) {
        CHECKF(!(sockets[i].revents & (POLLERR | POLLHUP)), "client %zu was dropped", i);
        if (sockets[i].revents & POLLOUT)
            send_some(&crowd[i], sockets[i].fd);
        if (sockets[i].revents & POLLIN)
            read_some(&crowd[i], sockets[i].fd);
    }
    return ready;
}

/* A block for each stage and worker may be left: the last clients had those only for a moment. */
static bool budget_is_spent(void) {
    return server_metric("weir_budget_in_use_bytes", "buffers") + 7 * BLOCK >
           server_metric("weir_budget_limit_bytes", "buffers");
}

/* Sends without reading, until the budget is spent and the server is asleep. */
static void crowd_block_the_server(void) {
    EVENTUALLY(crowd_step(0, 0) == 0 && budget_is_spent() && server_sleeps());
}

static bool crowd_is_done(void) {
    for (size_t i = 0; i < crowd_size; i++)
        if (sockets[i].fd >= 0 && crowd[i].received < BODY)
            return false;
    return true;
}

/* Returns the most memory that the server had resident meanwhile. */
static uint64_t crowd_finish(uint64_t budget) {
    uint64_t peak = 0;
    for (unsigned step = 0; !crowd_is_done(); step++) {
        CHECKF(crowd_step(BODY, PATIENCE_S * 1000) > 0, "the server is stuck");
        if (step % 4 == 0) {
            CHECK(server_metric("weir_budget_in_use_bytes", "buffers") <= budget);
            CHECK(server_metric("weir_budget_built_bytes", "buffers") <= budget);
            uint64_t resident = server_resident();
            peak = resident > peak ? resident : peak;
        }
    }
    return peak;
}

/* Closes every `stride`th client. With a reply unread, that sends a reset. */
static void crowd_leave(size_t stride) {
    for (size_t i = 0; i < crowd_size; i += stride) {
        if (sockets[i].fd >= 0)
            close(sockets[i].fd);
        sockets[i].fd = -1;
    }
}

static void a_thousand_slow_readers_get_every_byte_within_the_budget(void) {
    server_start("--budget 8M --connections 1000 --timeout 1000000");
    uint64_t at_start = server_resident();
    uint64_t posted = server_metric("weir_budget_in_use_bytes", "buffers");
    crowd_connect(CLIENTS, true);
    crowd_block_the_server();
    CHECK(server_metric("weir_pool_in_use", "connections") == CLIENTS);
    CHECK(server_metric("weir_budget_in_use_bytes", "buffers") > BUDGET - BUDGET / 8);
    uint64_t blocked = server_resident();

    uint64_t peak = crowd_finish(BUDGET);
    crowd_leave(1);
    EVENTUALLY(server_metric("weir_pool_in_use", "connections") == 0);
    CHECK(client_ask("POST /trim HTTP/1.1\r\nHost: test\r\n\r\n")->status == 200);
    uint64_t trimmed = server_resident();
    printf("# resident KiB: %" PRIu64 " at the start, %" PRIu64 " blocked, %" PRIu64
           " at the peak, %" PRIu64 " trimmed\n",
           at_start / KIB, blocked / KIB, peak / KIB, trimmed / KIB);

    CHECK(peak < blocked + blocked / 4); /* while 375 MiB went through */
    /* io_uring's rings keep their blocks, and the pages that those share with their neighbours. */
    uint64_t kept = posted + posted / 4 + MIB;
    CHECK(server_metric("weir_budget_committed_bytes", "buffers") < kept);
    CHECK(server_metric("weir_pool_committed_bytes", "connections") < MIB);
    CHECK(trimmed + BUDGET - posted < peak);
    /* A sanitizer's own memory grows with the server's, and stays. */
    if (!SANITIZED) {
        CHECK(peak < at_start + BUDGET + CLIENTS * 8 * KIB);
        CHECK(trimmed < at_start + kept);
    }
    server_stop();
}

static bool wrk_gets_only_good_replies(void) {
    char text[2 * KIB];
    snprintf(text, sizeof text, "wrk -t1 -c4 -d1s --timeout %ds %s://127.0.0.1:%d/", PATIENCE_S,
             server.scheme, server.port);
    FILE *wrk = popen(text, "r");
    CHECK(wrk);
    text[fread(text, 1, sizeof text - 1, wrk)] = '\0';
    CHECKF(pclose(wrk) == 0 && strstr(text, " requests in ") && !strstr(text, "errors") &&
               !strstr(text, "Non-2xx"),
           "%s", text);
    return !strstr(text, " 0 requests in ");
}

/* No client is ever dropped, so nothing would make room for one that had to wait. bench/server
 * measures how soon the answers come. */
static void others_are_served_while_a_crowd_never_reads_or_only_trickles(void) {
    bool few = SANITIZED || server.tls; /* a thousand handshakes take too long */
    size_t all = few ? CLIENTS / 5 : CLIENTS, trickling = all / 2;
    /* Those that never read hold 4 KiB or more each, which is more than the guarantees leave. */
    server_start(server.tls ? "--budget 864K --timeout 1000000"
                 : few      ? "--budget 640K --timeout 1000000"
                            : "--budget 2M --timeout 1000000");
    int tricklers[CLIENTS / 2];
    crowd_connect(all - trickling, false);
    for (size_t i = 0; i < trickling; i++)
        client_send(tricklers[i] = client_connect(),
                    i % 2 ? ECHO "Slow: " : ECHO "Content-Length: 99\r\n\r\n");
    crowd_block_the_server();

    static char upload[48 * KIB] = ECHO "Content-Length: 40000\r\n\r\n";
    char *body = upload + strlen(upload);
    for (size_t i = 0; i < 40000; i++)
        body[i] = (char)('a' + i % 23);
    for (size_t round = 0; round < 3; round++) {
        for (size_t i = 0; i < trickling; i++)
            client_send(tricklers[i], "x");
        CHECK(strcmp(client_ask(upload)->body, body) == 0);
        CHECK(strstr(client_ask(GET("/metrics"))->body, "\nweir_budget_in_use_bytes{"));
        EVENTUALLY(budget_is_spent());
    }
    EVENTUALLY(wrk_gets_only_good_replies());
    EVENTUALLY(server_metric("weir_pool_in_use", "connections") == all);
    server_stop();
    crowd_leave(1);
    for (size_t i = 0; i < trickling; i++)
        close(tricklers[i]);
}

static void clients_that_disconnect_in_the_middle_leak_nothing(void) {
    server_start("--budget 1M --timeout 1000000");
    size_t descriptors = server_descriptors();
    uint64_t posted = server_metric("weir_budget_in_use_bytes", "buffers");

    static const char *const unfinished[] = {
        "",
        "GE",
        ECHO "Content-Le",
        ECHO "Content-Length: 9\r\n\r\nhalf",
        ECHO "Transfer-Encoding: chunked\r\n\r\n9\r\nhalf",
    };
    for (size_t i = 0; i < sizeof unfinished / sizeof *unfinished; i++) {
        int fd = client_connect();
        client_send(fd, unfinished[i]);
        close(fd);
    }
    /* Of those that leave, some hold a large block and some only their guarantee. */
    crowd_connect(150, false);
    crowd_block_the_server();
    crowd_leave(3);
    for (int i = 0; i < 10; i++)
        crowd_step(BODY, 0);
    crowd_leave(2);
    crowd_finish(MIB);
    crowd_leave(1);

    EVENTUALLY(server_metric("weir_pool_in_use", "connections") == 0);
    /* An idle worker may not have refilled its ring. */
    EVENTUALLY(server_metric("weir_budget_in_use_bytes", "buffers") <= posted);
    CHECK(server_descriptors() == descriptors);
    server_stop();
}

/* Connections go to the workers in turn, so the last worker gets the only request. */
static void idle_workers_do_not_keep_the_budget_from_a_busy_one(void) {
    server_start("--budget 128K --threads 4 --timeout 1000000");
    int silent[3];
    for (size_t i = 0; i < 3; i++)
        silent[i] = client_connect();
    CHECK(client_ask(GET("/"))->status == 200);
    for (size_t i = 0; i < 3; i++)
        close(silent[i]);
    server_stop();
}

static void the_smallest_budget_is_enough_even_beside_unfinished_requests(void) {
    server_start("--budget 64K --timeout 1000000");
    int stalled[10];
    size_t count = server.tls ? 6 : 10; /* with TLS, this budget admits 16 connections */
    for (size_t i = 0; i < count; i++)
        client_send(stalled[i] = client_connect(), "GET / HTTP/1.1\r\nHo");
    crowd_connect(10, false);
    crowd_finish(4 * BLOCK);
    crowd_leave(1);
    for (size_t i = 0; i < count; i++) {
        client_send(stalled[i], "st: test\r\n\r\n");
        CHECK(client_reply(stalled[i])->status == 200);
        close(stalled[i]);
    }
    server_stop();
}

/* Sends without reading. Returns how many clients have been dropped. */
static size_t crowd_push(void) {
    size_t dropped = 0;
    for (size_t i = 0; i < crowd_size; i++)
        dropped += send(sockets[i].fd, noise, SEND_SIZE, MSG_DONTWAIT | MSG_NOSIGNAL) < 0 &&
                   errno != EAGAIN;
    return dropped;
}

static void clients_that_never_read_or_never_send_are_dropped(void) {
    server_start("--budget 64K --timeout 200");
    int silent = client_connect();
    crowd_connect(8, false);
    EVENTUALLY(crowd_push() == crowd_size);
    client_expect_end(silent);
    EVENTUALLY(server_metric("weir_pool_in_use", "connections") == 0);
    crowd_leave(1);
    server_stop();
}

/* It is never silent for long, but neither its head nor its first record ever ends. */
static void a_client_that_trickles_is_dropped_at_the_timeout(void) {
    server_start("--timeout 300");
    int64_t start = now_ns();
    int fd = client_connect_bare();
    client_send(fd, server.tls ? "\x16\x03\x01\x3f\xff" : ECHO "Slow: ");
    EVENTUALLY(send(fd, "x", 1, MSG_NOSIGNAL) < 0);
    CHECK(now_ns() - start > 299 * MILLISECOND);
    close(fd);
    server_stop();
}

static void a_client_beyond_the_pool_waits_for_a_connection_to_close(void) {
    server_start("--connections 2 --timeout 1000000");
    int fds[3];
    for (size_t i = 0; i < 3; i++)
        client_send(fds[i] = client_connect(), GET("/"));
    CHECK(client_reply(fds[0])->status == 200 && client_reply(fds[1])->status == 200);
    EVENTUALLY(server_metric("weir_pool_waiters", "connections") == 1 && server_sleeps());
    CHECK(poll(&(struct pollfd){.fd = fds[2], .events = POLLIN}, 1, 0) == 0);
    close(fds[0]);
    CHECK(client_reply(fds[2])->status == 200);
    close(fds[1]);
    close(fds[2]);
    server_stop();
}

static void sigterm_leaves_nothing_in_use_when_both_pools_are_spent(void) {
    server_start("--budget 256K --connections 40 --timeout 1000000");
    crowd_connect(50, false);
    crowd_block_the_server();
    CHECK(server_metric("weir_pool_waiters", "connections") == 1);
    server_stop();
    crowd_leave(1);
}

const struct server_case load_cases[] = {
    {CASE(a_thousand_slow_readers_get_every_byte_within_the_budget), "http"},
    {CASE(others_are_served_while_a_crowd_never_reads_or_only_trickles), NULL},
    {CASE(clients_that_disconnect_in_the_middle_leak_nothing), "http"},
    {CASE(idle_workers_do_not_keep_the_budget_from_a_busy_one), "http"},
    {CASE(the_smallest_budget_is_enough_even_beside_unfinished_requests), NULL},
    {CASE(clients_that_never_read_or_never_send_are_dropped), "http"},
    {CASE(a_client_that_trickles_is_dropped_at_the_timeout), NULL},
    {CASE(a_client_beyond_the_pool_waits_for_a_connection_to_close), "http"},
    {CASE(sigterm_leaves_nothing_in_use_when_both_pools_are_spent), "http"},
    {{0}, NULL},
};

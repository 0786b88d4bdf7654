/* Runs the server's cases against one back end and one scheme. */
#include "harness.h"

#include "../uring/refusal.h"

static struct test_case cases[64];
static size_t count;

static void add_cases(const struct server_case *each) {
    for (; each->test.name; each++) {
        CHECK(count < LENGTH(cases));
        if (!each->scheme || strcmp(each->scheme, server.scheme) == 0)
            cases[count++] = each->test;
    }
}

int main(int argc, char **argv) {
    if (argc != 4 && argc != 5) {
        fprintf(stderr, "Usage: %s SERVER epoll|io_uring http|https [CASE]\n", argv[0]);
        return 2;
    }
    server.path = argv[1];
    server.backend = argv[2];
    server.scheme = argv[3];
    int refusal = strcmp(server.backend, "io_uring") == 0 ? uring_refusal() : 0;
    if (refusal) {
        printf("1..0 # SKIP the kernel or a sandbox refuses io_uring: %s\n", strerror(refusal));
        return 0;
    }
    if (strcmp(server.scheme, "https") == 0)
        server_make_certificate();
    add_cases(protocol_cases);
    add_cases(stream_cases);
    add_cases(load_cases);
    return argc == 5 ? run_case(cases, count, argv[4]) : run_every_case(cases, count);
}

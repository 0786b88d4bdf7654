/* Runs the server's tests against one back end, and reports in TAP. */
#include "harness.h"

#include "../uring/refusal.h"

#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

static int number;
static const char *running;

void fail(const char *file, int line, const char *format, ...) {
    printf("not ok %d - %s\n# %s:%d: (last error: %s) ", number, running, file, line,
           strerror(errno));
    va_list args;
    va_start(args, format);
    vprintf(format, args);
    va_end(args);
    printf("\nBail out!\n");
    exit(EXIT_FAILURE);
}

double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static void run(const struct test *tests, const char *filter, int refusal) {
    for (const struct test *test = tests; test->name; test++) {
        if (!strstr(test->name, filter) ||
            (test->scheme && strcmp(test->scheme, server.scheme) != 0))
            continue;
        number++;
        running = test->name;
        if (refusal) {
            printf("ok %d - %s # SKIP the kernel or a sandbox refuses io_uring: %s\n", number,
                   running, strerror(refusal));
        } else {
            test->run();
            printf("ok %d - %s\n", number, running);
        }
    }
}

int main(int argc, char **argv) {
    if (argc != 4 && argc != 5) {
        fprintf(stderr, "Usage: %s SERVER epoll|io_uring http|https [PART OF A TEST'S NAME]\n",
                argv[0]);
        return 2;
    }
    setvbuf(stdout, NULL, _IOLBF, 0);
    server.path = argv[1];
    server.backend = argv[2];
    server.scheme = argv[3];
    if (strcmp(server.scheme, "https") == 0)
        server_make_certificate();
    const char *filter = argc == 5 ? argv[4] : "";
    int refusal = strcmp(server.backend, "io_uring") == 0 ? uring_refusal() : 0;
    run(protocol_tests, filter, refusal);
    run(load_tests, filter, refusal);
    printf("1..%d\n", number);
    return number > 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}

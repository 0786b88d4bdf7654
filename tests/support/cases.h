/* The runner for tests that cannot use Criterion: those that run under TSan or another tool, or
 * that need a process with nothing else in it. A case passes if it returns. */
#ifndef TESTS_CASES_H
#define TESTS_CASES_H

#include "system.h"
#include <sys/wait.h>

struct test_case {
    const char *name;
    void (*run)(void);
};

#define CASE(function) {#function, function}

/* The main() of a program whose argument names the case to run. */
#define MAIN(...)                                                                                  \
    int main(int argc, char **argv) {                                                              \
        static const struct test_case cases[] = {__VA_ARGS__};                                     \
        return run_case(cases, LENGTH(cases), argc == 2 ? argv[1] : "");                           \
    }

static inline int run_case(const struct test_case *cases, size_t count, const char *name) {
    for (size_t i = 0; i < count; i++) {
        if (!strcmp(cases[i].name, name)) {
            cases[i].run();
            return 0;
        }
    }
    fputs("Name one of these cases:\n", stderr);
    for (size_t i = 0; i < count; i++)
        fprintf(stderr, "  %s\n", cases[i].name);
    return 2;
}

/* Runs each case in a child process, and reports in TAP. It is for cases that share something
 * costly, such as a server, so it stops at the first failure, which may have left that unfit. */
static inline int run_every_case(const struct test_case *cases, size_t count) {
    printf("1..%zu\n", count);
    for (size_t i = 0; i < count; i++) {
        fflush(stdout);
        pid_t child = fork();
        CHECK(child >= 0);
        if (!child) {
            cases[i].run();
            exit(0); /* not _exit(), which would skip a sanitizer's verdict */
        }
        int status;
        CHECK(waitpid(child, &status, 0) == child);
        bool skipped = WIFEXITED(status) && WEXITSTATUS(status) == EXIT_SKIP;
        bool failed = status && !skipped;
        printf("%s %zu - %s%s\n", failed ? "not ok" : "ok", i + 1, cases[i].name,
               skipped ? " # SKIP" : "");
        if (failed) {
            puts("Bail out!");
            return 1;
        }
    }
    return 0;
}

static inline _Noreturn void skip(const char *reason) {
    printf("# skipped: %s\n", reason);
    exit(EXIT_SKIP);
}

#endif

/* The main() of a program that holds several cases, each of which needs a process of its own. */
#ifndef TESTS_CASES_H
#define TESTS_CASES_H

#include "system.h"

struct test_case {
    const char *name;
    void (*run)(void);
};

#define CASE(function) {#function, function}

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

static inline _Noreturn void skip(const char *reason) {
    printf("skipped: %s\n", reason);
    exit(EXIT_SKIP);
}

#endif

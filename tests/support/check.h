/* Assertions for tests, with or without Criterion. A failure says where, and aborts. */
#ifndef TESTS_CHECK_H
#define TESTS_CHECK_H

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

/* The exit status that Meson reports as a skipped test. */
#define EXIT_SKIP 77

#define CHECK(condition) ((condition) ? (void)0 : check_failed(__FILE__, __LINE__, #condition))
/* The rest is for printf(), and says more about a failure. */
#define CHECKF(condition, ...)                                                                     \
    ((condition) ? (void)0                                                                         \
                 : (fprintf(stderr, __VA_ARGS__), fputc('\n', stderr),                             \
                    check_failed(__FILE__, __LINE__, #condition)))
#define CHECK_EQ(actual, expected)                                                                 \
    check_equal(__FILE__, __LINE__, #actual, (uintmax_t)(actual), (uintmax_t)(expected))

#ifdef __cplusplus
[[noreturn]]
#else
_Noreturn
#endif
static inline void check_failed(const char *file, int line, const char *condition) {
    fprintf(stderr, "%s:%d: not true: %s\n", file, line, condition);
    abort();
}

static inline void check_equal(const char *file, int line, const char *what, uintmax_t actual,
                               uintmax_t expected) {
    if (actual != expected) {
        fprintf(stderr, "%s:%d: %s is %ju, not %ju\n", file, line, what, actual, expected);
        abort();
    }
}

#endif

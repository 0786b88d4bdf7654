/* Makes the library's allocations, mappings and system calls fail, each in turn. */
#ifndef TESTS_FAULTS_INJECT_H
#define TESTS_FAULTS_INJECT_H

#include "check.h"
#include <stdbool.h>

/* Runs the scenario in a fresh process for every call that it makes: once with only that call
 * failing, and once with it and all later ones failing. Afterwards no memory may be left. */
void fail_each_call(void (*scenario)(void));

/* Lets calls succeed from now on. */
void stop_failing(void);

bool membarrier_failed(void);

/* Checks that `error` is ENOMEM and that a failure explains it, then stops failing. */
void excuse(int error);

/* Runs a call that gives an error number. If it fails, that must be ENOMEM, `unchanged` must hold,
 * and it must work the second time. */
#define MUST_RECOVER(call, unchanged)                                                              \
    do {                                                                                           \
        int error_ = (call);                                                                       \
        if (error_) {                                                                              \
            excuse(error_);                                                                        \
            CHECK(unchanged);                                                                      \
            CHECK_EQ(call, 0);                                                                     \
        }                                                                                          \
    } while (0)

/* The error number of a call that returns a pointer. */
#define ERROR_OF(call) ((call) ? 0 : errno)

#endif

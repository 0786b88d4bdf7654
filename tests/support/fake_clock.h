/* A clock that moves only when a test says so. Link with the static library and
 * -Wl,--wrap=clock_gettime. Timed waits still go by the real clock.
 */
#ifndef TESTS_FAKE_CLOCK_H
#define TESTS_FAKE_CLOCK_H

#include <stdatomic.h>
#include <stdint.h>
#include <time.h>

#define MILLISECOND INT64_C(1000000)
#define SECOND (1000 * MILLISECOND)

/* Weak, so that any number of files may include this. */
__attribute__((weak)) _Atomic int64_t fake_now = 1000 * SECOND;
/* What each reading adds. */
__attribute__((weak)) int64_t fake_tick;
/* How far the coarse clock is behind. */
__attribute__((weak)) int64_t fake_lag;

__attribute__((weak)) int __wrap_clock_gettime(clockid_t clock, struct timespec *now) {
    if (fake_tick)
        fake_now += fake_tick;
    int64_t ns = fake_now - (clock == CLOCK_MONOTONIC_COARSE ? fake_lag : 0);
    *now = (struct timespec){.tv_sec = ns / SECOND, .tv_nsec = ns % SECOND};
    return 0;
}

static inline void advance_clock(int64_t ns) {
    fake_now += ns;
}

#endif

/* A timed wait lasts as long as asked, whatever the date does and however many signals arrive. */
#include "cases.h"
#include "pools.h"
#include <signal.h>

#define TIMEOUT (100 * MILLISECOND)

static atomic_bool ended;
static atomic_int signals;

static void *wait_it_out(void *pool) {
    void *none;
    int64_t start = now_ns();
    CHECK_EQ(weir_acquire_timed(pool, TIMEOUT, &none), ETIMEDOUT);
    CHECK(now_ns() - start >= TIMEOUT);
    ended = true;
    return NULL;
}

static void count_signal(int signal) {
    (void)signal;
    signals++;
}

/* The signals go on until the wait ends, so one that restarted its timeout would never end. */
static void wait_under_signals(void (*once_waiting)(void)) {
    weir_pool *pool = CREATE(.growth = WEIR_GROW_NEVER);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = count_signal}, NULL);
    ended = false;
    pthread_t thread = thread_start(wait_it_out, pool);
    AWAIT(stats_of(pool).waiters || ended);
    if (once_waiting)
        once_waiting();
    AWAIT(pthread_kill(thread, SIGUSR1) || ended);
    thread_join(thread);
    destroy(pool);
}

static void signals_arrive(void) {
    while (signals < 10)
        wait_under_signals(NULL);
}

/* libfaketime reads this on every call. */
static char offset[] = "FAKETIME=+99d";

static void jump(void) {
    time_t before = time(NULL);
    char *sign = &offset[strlen("FAKETIME=")];
    *sign = *sign == '+' ? '-' : '+';
    CHECK(labs(time(NULL) - before) > 3600);
}

/* Run under `faketime --exclude-monotonic`. */
static void the_date_jumps(void) {
    putenv(offset);
    wait_under_signals(jump);
    wait_under_signals(jump);
}

MAIN(CASE(signals_arrive), CASE(the_date_jumps))

/* See census.h. The linker's --wrap sends the pool's calls here. The counts are relaxed, so that
 * TSan sees only the orderings that the pool provides. */
#include "census.h"
#include "system.h"

#include <libpq-fe.h>

PGconn *__real_PQconnectStart(const char *conninfo);
PGconn *__real_PQconnectStartParams(const char *const *, const char *const *, int);
PostgresPollingStatusType __real_PQconnectPoll(PGconn *conn);
void __real_PQfinish(PGconn *conn);

struct census census;
static PGconn *_Atomic existing[64], *_Atomic opening[64];

static bool replace(PGconn *_Atomic *set, PGconn *old, PGconn *new) {
    for (size_t i = 0; i < LENGTH(existing); i++)
        if (atomic_compare_exchange_strong_explicit(&set[i], &(PGconn *){old}, new,
                                                    memory_order_relaxed, memory_order_relaxed))
            return true;
    return false;
}

static void enter(PGconn *_Atomic *set, struct gauge *gauge, PGconn *conn) {
    CHECK(replace(set, NULL, conn));
    size_t now = atomic_fetch_add_explicit(&gauge->now, 1, memory_order_relaxed) + 1, peak = 0;
    while (now > peak && !atomic_compare_exchange_weak_explicit(
                             &gauge->peak, &peak, now, memory_order_relaxed, memory_order_relaxed))
        continue;
}

static void leave(struct gauge *gauge) {
    atomic_fetch_sub_explicit(&gauge->now, 1, memory_order_relaxed);
}

static PGconn *count_attempt(PGconn *conn) {
    CHECK(conn);
    enter(existing, &census.existing, conn);
    enter(opening, &census.opening, conn);
    atomic_fetch_add_explicit(&census.attempts, 1, memory_order_relaxed);
    return conn;
}

PGconn *__wrap_PQconnectStart(const char *conninfo) {
    return count_attempt(__real_PQconnectStart(conninfo));
}

PGconn *__wrap_PQconnectStartParams(const char *const *keywords, const char *const *values,
                                    int expand) {
    return count_attempt(__real_PQconnectStartParams(keywords, values, expand));
}

PostgresPollingStatusType __wrap_PQconnectPoll(PGconn *conn) {
    PostgresPollingStatusType status = __real_PQconnectPoll(conn);
    if (status == PGRES_POLLING_OK && replace(opening, conn, NULL))
        leave(&census.opening);
    return status;
}

/* A connection counts until its socket is closed. */
void __wrap_PQfinish(PGconn *conn) {
    bool existed = replace(existing, conn, NULL), was_opening = replace(opening, conn, NULL);
    __real_PQfinish(conn);
    if (existed)
        leave(&census.existing);
    if (was_opening)
        leave(&census.opening);
}

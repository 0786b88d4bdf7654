/* See demo.h. */
#include "demo.h"
#include "../support.h"

#include <inttypes.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#define SECOND INT64_C(1000000000)

struct pg_pool db;
size_t clients = 64, queries = 100;
int64_t timeout_ns;
static atomic_size_t asked, answered;

void demo_open(int argc, char **argv, const char *about) {
    size_t connections = 8, timeout_ms = 5000;
    read_settings(argc, argv, about,
                  (struct setting[]){
                      {"--clients", &clients, 1, MAX_CLIENTS, "that ask at once"},
                      {"--connections", &connections, 2, MAX_CLIENTS, "the pool's capacity"},
                      {"--queries", &queries, 1, 1000000000, "for each client"},
                      {"--timeout", &timeout_ms, 1, 600000, "milliseconds, for every wait"},
                      {0},
                  });
    timeout_ns = (int64_t)timeout_ms * 1000000;
    const char *url = getenv("DATABASE_URL");
    check(url && *url, "set DATABASE_URL to a libpq connection string");
    weir_config config = {
        .name = "postgres",
        .capacity = connections,
        .min_idle = 2,
        .max_idle_ns = 600 * SECOND,
        .max_lifetime_ns = 1800 * SECOND,
        .max_constructing = 2,
        .leak_sample = 1,
        .leak_after_ns = 60 * SECOND,
    };
    must(pg_pool_open(&db, url, timeout_ns, config), "cannot create the pool");
}

/* No two are alike, so an answer that reaches the wrong client shows. */
struct question demo_question(void) {
    size_t number = atomic_fetch_add(&asked, 1);
    struct question question = {.answer = number + 1};
    snprintf(question.sql, sizeof question.sql, "select %zu + 1", number);
    return question;
}

void demo_check(const struct question *question, PGresult *result) {
    if (PQresultStatus(result) == PGRES_TUPLES_OK) {
        check(strtoull(PQgetvalue(result, 0, 0), NULL, 10) == question->answer, "a wrong answer");
        answered++;
    }
    PQclear(result);
}

int demo_close(void) {
    weir_stats stats;
    weir_get_stats(db.pool, &stats);
    printf("%zu of %zu queries were answered, on at most %" PRIu64 " connections\n", answered,
           clients * queries, stats.peak_built);
    printf("%" PRIu64 " waited for a connection; %" PRIu64 " were found dead\n", stats.waits,
           stats.invalid);
    if (stats.construct_error)
        printf("the last attempt to connect failed: %s\n", strerror((int)stats.construct_error));
    check(pg_pool_close(&db) == 0, "connections were left in use");
    return answered != clients * queries;
}

/* What the two programs share: their options, the pool's config, and the questions that they ask.
 */
#ifndef POSTGRES_DEMO_H
#define POSTGRES_DEMO_H

#include "pgpool.h"

enum { MAX_CLIENTS = 1024 };

extern struct pg_pool db;
extern size_t clients, queries; /* each client makes that many */
extern int64_t timeout_ns;      /* for an acquire, and for a query */

/* Reads the command line and DATABASE_URL, and opens `db`. */
void demo_open(int argc, char **argv, const char *about);

struct question {
    size_t answer;
    char sql[64];
};

struct question demo_question(void);

/* Counts a right answer, and clears the result, which may be NULL. Exits on a wrong one. */
void demo_check(const struct question *question, PGresult *result);

/* Prints what happened, closes `db`, and returns the exit status. */
int demo_close(void);

#endif

/* A pool of PostgreSQL connections, for threads and for event loops. Copy this file and pgpool.c.
 *
 * Acquire and release with weir's own calls on `pool`, so that a leak report names your line. A
 * connection that comes back broken, or in the middle of a query or transaction, is closed. Any
 * other has its session reset before it is used again, and the release does not wait for that. */
#ifndef PGPOOL_H
#define PGPOOL_H

#include <libpq-fe.h>
#include <weir/weir.h>

/* The pool's objects. Only `conn` is for their users; it is in non-blocking mode. */
struct pg_connection {
    PGconn *conn;

    PGresult *result; /* of its reset, so far */
    const char *host; /* that it is trying, as PQhost() gave it; NULL once it is open */
    char address[64]; /* and as PQhostaddr() did */
    int64_t deadline;
    struct pg_connection *next;
};

struct pg_pool {
    weir_pool *pool;
    int fd; /* readable when pg_pool_step() has work */
    /* "DISCARD ALL". Before the first acquire you may set another, or NULL for none. That saves a
     * round trip and keeps prepared statements, but passes on roles, settings and temporary tables.
     */
    const char *reset_query;

    const char *conninfo;
    int64_t connect_timeout_ns;
    int requests[2], timer;
    struct pg_connection *pending; /* those that are opening or being reset */
};

/* Fills in the object size, `context` and the hooks that connect, check, reset and close; the rest
 * of `config` is yours. Each address of each host in `conninfo` gets the timeout in turn, and so
 * does each reset. `conninfo` is not copied. libpq blocks to look up a host's name, so give an
 * event loop `hostaddr` or a Unix socket. Returns 0 or an error number. */
int pg_pool_open(struct pg_pool *db, const char *conninfo, int64_t connect_timeout_ns,
                 weir_config config);

/* Advances the connections that are opening or being reset, and maintains the pool. It never waits.
 * One thread calls it, whenever `fd` is readable. Returns false once, for each pg_pool_stop(). */
bool pg_pool_step(struct pg_pool *db);

/* For a program with no event loop: the body of a thread, whose argument is the pool. It steps
 * until pg_pool_stop(). */
void *pg_pool_run(void *argument);
void pg_pool_stop(struct pg_pool *db);

/* Every other call must have returned. Returns how many connections were still in use. */
size_t pg_pool_close(struct pg_pool *db);

/* Sends and reads what it can of a query that PQsendQuery() began, and keeps its last result in
 * `*result`, which starts as NULL. Returns the poll(2) events to wait for, or 0 at the end. A
 * connection that breaks leaves NULL or an error there. */
short pg_query_step(PGconn *conn, PGresult **result);

/* As PQexec(), but gives up and returns NULL after `timeout_ns`. */
PGresult *pg_query(PGconn *conn, const char *sql, int64_t timeout_ns);

/* The monotonic clock, in nanoseconds. */
int64_t pg_now(void);

#endif

/* A PostgreSQL server of the test's own: in a temporary folder, on a Unix socket only, and never
 * run as root. It goes, with its folder, when the test ends in any way. */
#ifndef POSTGRES_SERVER_H
#define POSTGRES_SERVER_H

enum order {
    START,  /* returns once it accepts connections */
    STOP,   /* a fast shutdown; returns once all of its processes have gone */
    CRASH,  /* the same, but an immediate one */
    FREEZE, /* SIGSTOP to each of its processes; returns once all have stopped */
    THAW,
};

/* Makes the cluster, with the programs in `bin`, and returns its connection string. Call it before
 * there are threads. */
const char *server_create(const char *bin);
void server_do(enum order order);
/* Waits for the clean-up. */
void server_destroy(void);

#endif

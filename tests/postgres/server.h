/* A PostgreSQL server of the test's own: in a temporary folder, on a Unix socket only, and never
 * run as root. It goes, with its folder, when the test ends in any way. */
#ifndef POSTGRES_SERVER_H
#define POSTGRES_SERVER_H

#include <sys/types.h>

enum order {
    START,  /* returns once it accepts connections */
    STOP,   /* a fast shutdown; returns once all of its processes have gone */
    CRASH,  /* the same, but an immediate one */
    FREEZE, /* SIGSTOP to each of its processes; returns once all have stopped */
    THAW,
};

struct server {
    char conninfo[128];
    char folder[32];
    pid_t keeper;
    int channel;
};

/* Makes so many clusters, with the programs in `bin`. Call it before there are threads. */
void servers_create(struct server *servers, size_t count, const char *bin);
void server_do(const struct server *server, enum order order);
/* Waits for the clean-up. */
void servers_destroy(struct server *servers, size_t count);

#endif

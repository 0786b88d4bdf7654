/* Named streams: what a stream's publisher sends goes to all of its subscribers, on any worker.
 *
 * A stream keeps one backlog, from its slowest subscriber's position on. The publisher copies into
 * that, and each subscriber shares a little of it at a time, so a thousand cost no more than one.
 * Sharing the publisher's own blocks would save the copy, but they would stay charged to its
 * connection, even once that was another client's.
 *
 * A publisher waits while the backlog has no room. If a subscriber has stalled, shed.c ends it. */
#ifndef STREAM_H
#define STREAM_H

#include "server.h"

#include <pthread.h>
#include <stdatomic.h>
#include <sys/queue.h>

enum role { OUTSIDER, SUBSCRIBER, PUBLISHER };

/* A connection's part in a stream. Only its own worker changes `role` and `stream`. */
struct member {
    const struct server *server;
    enum role role;
    struct stream *stream;

    LIST_ENTRY(member) link, idle_link;
    bool idle;         /* it has had everything, and is to be woken for more */
    uint64_t position; /* of the first byte that it has not finished sending */
    size_t lent;       /* how many it is sending */

    weir_waiter waiter;   /* a publisher's, for room */
    atomic_int callbacks; /* of `waiter`, that are still to come or to finish */
};

struct streams {
    /* Guards the streams, their members, and `connection` in each struct accounts. weir's callbacks
     * may run under it, and take a worker's lock. */
    pthread_mutex_t lock;
    void *by_name;         /* a tree, of tsearch() */
    weir_account *account; /* the parent of each stream's */
    size_t blocked;        /* publishers that are waiting for room */
    size_t starved;        /* those of them that the budget refused, and not their own limit */
    pthread_cond_t first_blocked;
};

void streams_open(struct server *server); /* or exits */
void streams_close(struct server *server);

/* Returns 0, EBUSY if the stream has a publisher already, or ENOMEM. */
int stream_join(struct member *member, const char *name, enum role role);
/* Does nothing for an outsider. Afterwards nothing wakes the member. */
void stream_leave(struct member *member);

/* Gives a subscriber its next bytes, once it has sent the last. If there are none, it is woken when
 * there are. `to` is empty. Returns false if out of memory. */
bool stream_read(struct member *member, weir_chain *to);
/* Takes up to `*n` bytes from a publisher, and sets `*n` to how many. If none, it is woken when
 * there is room. Returns false if out of memory. */
bool stream_write(struct member *member, const void *bytes, size_t *n);

/* These two need the lock. How much of the backlog is kept for a member, and whether its stream's
 * publisher is waiting. */
uint64_t stream_lag(const struct member *member);
bool stream_is_blocked(const struct member *member);

#endif

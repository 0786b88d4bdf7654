/* A thread that ends the connections that hold the most, while a publisher is waiting for room.
 *
 * Only one that has stalled is ever shed, so a client that keeps taking bytes loses none. A
 * thousand that stalled together keep the same blocks, and none of those is free until all have
 * gone. So a round sheds the largest, and with it all that are at least half as large. */
#include "connection.h"

#include <err.h>
#include <errno.h>
#include <inttypes.h>
#include <linux/tcp.h>
#include <netinet/in.h>
#include <stdlib.h>
#include <unistd.h>

static struct {
    pthread_t thread;
    bool stop; /* under the streams' lock */
    pthread_cond_t stopped;
} shedder = {.stopped = PTHREAD_COND_INITIALIZER};

struct round {
    const struct server *server;
    bool shedding; /* otherwise it is still looking for the largest */
    uint64_t largest;
    size_t shed;
};

/* Only the kernel knows. A worker hears of a slow client once in tens of kilobytes, and of none
 * while it is held up itself. */
static bool has_stalled(const struct server *server, int fd) {
    struct tcp_info info = {0};
    return getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){sizeof info}) == 0 &&
           info.tcpi_notsent_bytes > 0 && info.tcpi_last_data_sent >= server->options.patience_ms;
}

/* What ending a connection would free for a publisher. A shared block is charged to the stream
 * alone, so a subscriber's account does not show the backlog that it keeps. */
static uint64_t size_of(const struct round *round, const struct accounts *accounts) {
    if (!accounts->connection)
        return 0;
    const struct member *member = &accounts->connection->http.member;
    if (round->server->streams->starved == 0)
        return stream_is_blocked(member) ? stream_lag(member) : 0;
    weir_account_stats stats;
    weir_account_get_stats(accounts->all, &stats);
    size_t guaranteed = stage_count(&round->server->options) * GUARANTEE;
    return stats.bytes_in_use - guaranteed + stream_lag(member);
}

static int visit(weir_account *account, void *context) {
    struct round *round = context;
    struct accounts *accounts = weir_account_context(account);
    if (!accounts) /* a stage's or a stream's; those that close these may hold the lock */
        return 0;
    pthread_mutex_lock(&round->server->streams->lock);
    uint64_t size = size_of(round, accounts);
    bool chosen = size > (round->shedding ? round->largest / 2 : round->largest) &&
                  has_stalled(round->server, accounts->connection->fd);
    if (chosen && !round->shedding) {
        round->largest = size;
    } else if (chosen) {
        /* Its worker sees the socket fail, and closes it. The reset tells the client that bytes
         * were lost, and frees what the kernel holds for it. */
        int fd = accounts->connection->fd;
        setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){1, 0}, sizeof(struct linger));
        shutdown(fd, SHUT_RDWR);
        accounts->connection = NULL;
        round->shed++;
    }
    pthread_mutex_unlock(&round->server->streams->lock);
    return 0;
}

static void shed_the_largest(const struct server *server) {
    struct round round = {.server = server};
    weir_each_account(server->buffers, visit, &round);
    round.shedding = round.largest > 0;
    if (round.shedding)
        weir_each_account(server->buffers, visit, &round);
    if (round.shed > 0)
        warnx("stalled connections shed: %zu; the largest held %" PRIu64 " bytes", round.shed,
              round.largest);
}

static void *watch(void *argument) {
    const struct server *server = argument;
    struct streams *streams = server->streams;
    pthread_mutex_lock(&streams->lock);
    while (!shedder.stop) {
        if (streams->blocked == 0) {
            pthread_cond_wait(&streams->first_blocked, &streams->lock);
            continue;
        }
        pthread_mutex_unlock(&streams->lock);
        shed_the_largest(server);
        int64_t next = clock_ms() + (int64_t)server->options.patience_ms / 4 + 1;
        struct timespec deadline = {next / 1000, next % 1000 * 1000000};
        pthread_mutex_lock(&streams->lock);
        if (!shedder.stop)
            pthread_cond_clockwait(&shedder.stopped, &streams->lock, CLOCK_MONOTONIC, &deadline);
    }
    pthread_mutex_unlock(&streams->lock);
    return NULL;
}

void shedder_start(struct server *server) {
    errno = pthread_create(&shedder.thread, NULL, watch, server);
    if (errno)
        err(EXIT_FAILURE, "cannot start the thread that sheds");
    pthread_setname_np(shedder.thread, "shedder");
}

void shedder_stop(struct server *server) {
    pthread_mutex_lock(&server->streams->lock);
    shedder.stop = true;
    pthread_cond_signal(&server->streams->first_blocked);
    pthread_cond_signal(&shedder.stopped);
    pthread_mutex_unlock(&server->streams->lock);
    pthread_join(shedder.thread, NULL);
}

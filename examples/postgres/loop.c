/* Many clients of one event loop share a few connections. There is no other thread, and the loop
 * waits nowhere but in poll(). */
#include "../support.h"
#include "demo.h"

#include <errno.h>
#include <poll.h>

static struct client {
    enum { IDLE, WAITING, SERVED, QUERYING } state;

    size_t begun;
    int64_t deadline; /* when to look at it again, whatever its socket does */
    weir_waiter waiter;
    struct pg_connection *connection;
    struct question question;
    PGresult *result;
} all[MAX_CLIENTS];

static struct pollfd fds[MAX_CLIENTS + 1];

/* This runs inside another client's release, or inside pg_pool_step(), so it only takes note. */
static void ready(weir_waiter *waiter, void *object, int error) {
    (void)error;
    struct client *client = waiter->context;
    client->connection = object;
    client->state = object ? SERVED : IDLE;
    client->deadline = 0;
}

static void ask(struct client *client) {
    void *object = NULL;
    client->begun++;
    client->state = WAITING;
    client->deadline = pg_now() + timeout_ns;
    client->waiter.ready = ready;
    client->waiter.context = client;
    int error = weir_acquire_async(db.pool, &client->waiter, &object);
    if (error != EINPROGRESS)
        ready(&client->waiter, object, error);
}

/* If the query is still running, the pool closes the connection. */
static void finish(struct client *client, struct pollfd *fd) {
    demo_check(&client->question, client->result);
    client->result = NULL;
    client->state = IDLE;
    client->deadline = 0;
    fd->fd = -1;
    must(weir_release(db.pool, client->connection), "cannot release a connection");
}

static void advance(struct client *client, struct pollfd *fd) {
    switch (client->state) {
    case IDLE:
        if (client->begun < queries)
            ask(client);
        else
            client->deadline = INT64_MAX;
        break;
    case WAITING:
        if (weir_waiter_cancel(&client->waiter))
            ready(&client->waiter, NULL, ETIMEDOUT);
        break;
    case SERVED:
        client->question = demo_question();
        client->state = QUERYING;
        client->deadline = pg_now() + timeout_ns;
        *fd = (struct pollfd){.fd = PQsocket(client->connection->conn), .events = POLLOUT};
        if (!PQsendQuery(client->connection->conn, client->question.sql))
            finish(client, fd);
        break;
    case QUERYING:
        fd->events = pg_query_step(client->connection->conn, &client->result);
        if (!fd->events || client->deadline <= pg_now())
            finish(client, fd);
        break;
    }
}

/* In milliseconds, or -1 once every client has finished. */
static int time_to_wait(void) {
    int64_t soonest = INT64_MAX, now = pg_now();
    for (size_t i = 0; i < clients; i++)
        if (all[i].deadline < soonest)
            soonest = all[i].deadline;
    if (soonest == INT64_MAX)
        return -1;
    return soonest <= now ? 0 : (int)((soonest - now) / 1000000) + 1;
}

int main(int argc, char **argv) {
    demo_open(argc, argv, "Queries the PostgreSQL server at DATABASE_URL from an event loop.");
    for (size_t i = 0; i < clients; i++)
        fds[i].fd = -1;
    fds[clients] = (struct pollfd){.fd = db.fd, .events = POLLIN};
    for (int wait; (wait = time_to_wait()) >= 0;) {
        if (poll(fds, clients + 1, wait) < 0 && errno != EINTR)
            fail("cannot poll", errno);
        if (fds[clients].revents)
            pg_pool_step(&db);
        int64_t now = pg_now();
        for (size_t i = 0; i < clients; i++)
            if (fds[i].revents || all[i].deadline <= now)
                advance(&all[i], &fds[i]);
    }
    return demo_close();
}

/* See pgpool.h. Any thread may ask for a connection, but only the one that steps opens and resets
 * them, so `pending` needs no lock. */
#include "pgpool.h"

#include <errno.h>
#include <fcntl.h>
#include <netdb.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/timerfd.h>
#include <time.h>
#include <unistd.h>

enum { SECOND = 1000000000, EVENTS = 16, MOST_OPTIONS = 128, LONGEST_LIST = 8192 };

int64_t pg_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * SECOND + now.tv_nsec;
}

/* 1. The hooks. They may run inside any call on the pool, so they leave slow work to the steps. */

static int pass_on(struct pg_pool *db, void *object) {
    return write(db->requests[1], &object, sizeof object) < 0 ? errno : 0;
}

static int request_connection(weir_pool *pool, void *object, void *context) {
    (void)pool;
    *(struct pg_connection *)object = (struct pg_connection){.host = ""};
    return pass_on(context, object);
}

static int request_reset(weir_pool *pool, void *object, void *context) {
    struct pg_pool *db = context;
    return db->reset_query ? pass_on(db, object) : weir_reset_done(pool, object, 0);
}

/* A server has nothing to say to an idle connection, unless it is closing it. */
static int is_dead(void *object, void *context) {
    (void)context;
    struct pg_connection *connection = object;
    return poll(&(struct pollfd){.fd = PQsocket(connection->conn), .events = POLLIN}, 1, 0) != 0;
}

/* The status of a broken connection is PQTRANS_UNKNOWN. */
static int is_unfit(void *object, void *context) {
    (void)context;
    struct pg_connection *connection = object;
    return PQtransactionStatus(connection->conn) != PQTRANS_IDLE ||
           PQpipelineStatus(connection->conn) != PQ_PIPELINE_OFF;
}

static void disconnect(void *object, void *context) {
    (void)context;
    struct pg_connection *connection = object;
    PQfinish(connection->conn);
}

/* 2. The steps. An attempt is a connect or a reset that is under way. */

static int watch(struct pg_pool *db, int fd, uint32_t events, struct pg_connection *connection) {
    struct epoll_event event = {.events = events, .data.ptr = connection};
    return epoll_ctl(db->fd, EPOLL_CTL_ADD, fd, &event) ? errno : 0;
}

static void unwatch(struct pg_pool *db, struct pg_connection *connection) {
    epoll_ctl(db->fd, EPOLL_CTL_DEL, PQsocket(connection->conn), NULL);
}

static void report(struct pg_pool *db, struct pg_connection *connection, int error) {
    if (!connection->host) {
        PQclear(connection->result);
        connection->result = NULL;
        weir_reset_done(db->pool, connection, error);
        return;
    }
    connection->host = NULL;
    if (error == ECONNREFUSED)
        fputs(PQerrorMessage(connection->conn), stderr);
    if (error)
        PQfinish(connection->conn); /* first, since the next attempt may take its room at once */
    weir_constructed(db->pool, connection, error);
}

static void end_attempt(struct pg_pool *db, struct pg_connection *connection, int error) {
    struct pg_connection **link = &db->pending;
    while (*link && *link != connection)
        link = &(*link)->next;
    *link = connection->next;
    report(db, connection, error);
}

static void go_on_connecting(struct pg_pool *db, struct pg_connection *connection,
                             PostgresPollingStatusType status) {
    if (status == PGRES_POLLING_OK) {
        end_attempt(db, connection, PQsetnonblocking(connection->conn, 1) ? EIO : 0);
        return;
    }
    uint32_t events = status == PGRES_POLLING_READING ? EPOLLIN : EPOLLOUT;
    int error = PQstatus(connection->conn) == CONNECTION_BAD
                    ? ECONNREFUSED
                    : watch(db, PQsocket(connection->conn), events, connection);
    if (error) {
        end_attempt(db, connection, error);
    } else if (connection->host != PQhost(connection->conn) ||
               strcmp(connection->address, PQhostaddr(connection->conn)) != 0) {
        connection->host = PQhost(connection->conn);
        snprintf(connection->address, sizeof connection->address, "%s",
                 PQhostaddr(connection->conn));
        connection->deadline = pg_now() + db->connect_timeout_ns;
    }
}

static void go_on_resetting(struct pg_pool *db, struct pg_connection *connection) {
    PGconn *conn = connection->conn;
    short events = pg_query_step(conn, &connection->result);
    if (events) {
        int error =
            watch(db, PQsocket(conn), events & POLLOUT ? EPOLLIN | EPOLLOUT : EPOLLIN, connection);
        if (error)
            end_attempt(db, connection, error);
        return;
    }
    for (PGnotify *unread; (unread = PQnotifies(conn));)
        PQfreemem(unread);
    ExecStatusType status = PQresultStatus(connection->result);
    bool done = status == PGRES_COMMAND_OK || status == PGRES_TUPLES_OK;
    end_attempt(db, connection, done && !is_unfit(connection, db) ? 0 : EIO);
}

static void begin_attempt(struct pg_pool *db, struct pg_connection *connection) {
    connection->deadline = pg_now() + db->connect_timeout_ns;
    connection->next = db->pending;
    db->pending = connection;
    if (connection->host) {
        connection->conn = PQconnectStart(db->conninfo);
        go_on_connecting(db, connection, PGRES_POLLING_WRITING);
    } else if (!PQsetnonblocking(connection->conn, 1) &&
               PQsendQuery(connection->conn, db->reset_query)) {
        go_on_resetting(db, connection);
    } else {
        end_attempt(db, connection, EIO);
    }
}

/* 3. Silent servers. libpq moves on from an address that refuses, but cannot be told to leave one
 * that is silent. So the attempt begins again, with that one taken out of its options. */

/* Each of these options is a list with commas, and has an item for each place to try. */
enum { HOST, ADDRESS, PORT, LISTS };

static const char *const list_names[LISTS] = {"host", "hostaddr", "port"};

struct places {
    char lists[LISTS][LONGEST_LIST];
    size_t count;
};

/* Copies an item. False, with an empty one, if the list has too few. */
static bool read_item(const char *list, size_t index, char item[NI_MAXHOST]) {
    while (list && index--)
        list = (list = strchr(list, ',')) ? list + 1 : NULL;
    snprintf(item, NI_MAXHOST, "%.*s", list ? (int)strcspn(list, ",") : 0, list ? list : "");
    return list;
}

static bool read_place(const char *const lists[LISTS], size_t index,
                       char place[LISTS][NI_MAXHOST]) {
    bool has_host = read_item(lists[HOST], index, place[HOST]);
    if (!read_item(lists[PORT], index, place[PORT])) /* one port may stand for all */
        read_item(lists[PORT], 0, place[PORT]);
    return read_item(lists[ADDRESS], index, place[ADDRESS]) || has_host || !index;
}

/* An empty item stands for a default. */
static bool may_be_current(char place[LISTS][NI_MAXHOST], const PGconn *conn) {
    const char *current[LISTS] = {PQhost(conn), PQhostaddr(conn), PQport(conn)};
    for (int i = 0; i < LISTS; i++)
        if (*place[i] && strcmp(place[i], current[i]) != 0)
            return false;
    return true;
}

/* It leaves out those for which there is no more room. */
static void add_place(struct places *places, char place[LISTS][NI_MAXHOST]) {
    for (int i = 0; i < LISTS; i++)
        if (strlen(places->lists[i]) + strlen(place[i]) + 2 > LONGEST_LIST)
            return;
    for (int i = 0; i < LISTS; i++) {
        char *end = strchr(places->lists[i], 0);
        stpcpy(stpcpy(end, places->count ? "," : ""), place[i]);
    }
    places->count++;
}

static void add_other_addresses(struct places *places, char place[LISTS][NI_MAXHOST],
                                const PGconn *conn) {
    struct addrinfo *all;
    if (*place[ADDRESS] || !*PQhostaddr(conn) || /* it was given, or is a Unix socket */
        getaddrinfo(PQhost(conn), NULL, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &all))
        return;
    for (const struct addrinfo *one = all; one; one = one->ai_next)
        if (!getnameinfo(one->ai_addr, one->ai_addrlen, place[ADDRESS], NI_MAXHOST, NULL, 0,
                         NI_NUMERICHOST) &&
            !may_be_current(place, conn))
            add_place(places, place);
    freeaddrinfo(all);
}

static void list_other_places(const PGconn *conn, const char *const lists[LISTS],
                              struct places *others) {
    char place[LISTS][NI_MAXHOST];
    size_t silent = 0;
    while (read_place(lists, silent, place) && !may_be_current(place, conn))
        silent++;
    silent = read_place(lists, silent, place) ? silent : 0;
    for (size_t index = 0; read_place(lists, index, place); index++) {
        if (index == silent)
            add_other_addresses(others, place, conn);
        else
            add_place(others, place);
    }
}

static bool try_elsewhere(struct pg_pool *db, struct pg_connection *connection) {
    PQconninfoOption *options = PQconninfo(connection->conn);
    const char *keywords[MOST_OPTIONS + 1] = {0}, *values[MOST_OPTIONS + 1] = {0};
    const char *lists[LISTS] = {0};
    struct places others = {0};
    for (size_t i = 0; options && i < MOST_OPTIONS && options[i].keyword; i++) {
        keywords[i] = options[i].keyword;
        values[i] = options[i].val;
        for (int list = 0; list < LISTS; list++) {
            if (!strcmp(keywords[i], list_names[list])) {
                lists[list] = values[i];
                values[i] = others.lists[list];
            }
        }
    }
    if (options)
        list_other_places(connection->conn, lists, &others);
    if (others.count) {
        PQfinish(connection->conn);
        connection->conn = PQconnectStartParams(keywords, values, false);
        connection->host = "";
        go_on_connecting(db, connection, PGRES_POLLING_WRITING);
    }
    PQconninfoFree(options);
    return others.count;
}

/* 4. The loop. */

/* libpq's own connect_timeout applies only to its blocking calls. Returns the next deadline. */
static int64_t end_late_attempts(struct pg_pool *db) {
    int64_t now = pg_now(), soonest = INT64_MAX;
    for (struct pg_connection *connection = db->pending, *next; connection; connection = next) {
        next = connection->next;
        if (connection->deadline > now)
            continue;
        unwatch(db, connection);
        if (!connection->host || !try_elsewhere(db, connection))
            end_attempt(db, connection, ETIMEDOUT);
    }
    for (struct pg_connection *connection = db->pending; connection; connection = connection->next)
        soonest = connection->deadline < soonest ? connection->deadline : soonest;
    return soonest;
}

static int wake_at(struct pg_pool *db, int64_t time) {
    struct itimerspec when = {.it_value = {(time_t)(time / SECOND), (long)(time % SECOND)}};
    return timerfd_settime(db->timer, TFD_TIMER_ABSTIME, &when, NULL) ? errno : 0;
}

bool pg_pool_step(struct pg_pool *db) {
    struct epoll_event events[EVENTS];
    for (int i = 0, n = epoll_wait(db->fd, events, EVENTS, 0); i < n; i++) {
        struct pg_connection *connection = events[i].data.ptr;
        if (!connection)
            continue;
        unwatch(db, connection); /* libpq may close this socket and try another */
        if (connection->host)
            go_on_connecting(db, connection, PQconnectPoll(connection->conn));
        else
            go_on_resetting(db, connection);
    }
    for (void *object; read(db->requests[0], &object, sizeof object) > 0;) {
        if (!object)
            return false;
        begin_attempt(db, object);
    }
    /* Maintenance comes last, so that its answer covers a back-off that has just begun. */
    int64_t deadline = end_late_attempts(db), due = weir_maintain(db->pool);
    due += pg_now();
    wake_at(db, due < deadline ? due : deadline);
    return true;
}

void *pg_pool_run(void *argument) {
    struct pg_pool *db = argument;
    while (pg_pool_step(db))
        poll(&(struct pollfd){.fd = db->fd, .events = POLLIN}, 1, -1);
    return NULL;
}

void pg_pool_stop(struct pg_pool *db) {
    pass_on(db, NULL);
}

int pg_pool_open(struct pg_pool *db, const char *conninfo, int64_t connect_timeout_ns,
                 weir_config config) {
    *db =
        (struct pg_pool){.fd = -1, .reset_query = "DISCARD ALL", .requests = {-1, -1}, .timer = -1};
    db->conninfo = conninfo;
    db->connect_timeout_ns = connect_timeout_ns;
    config.object_size = sizeof(struct pg_connection);
    config.start_construct = request_connection;
    config.validate = is_dead;
    config.reset = is_unfit;
    config.start_reset = request_reset;
    config.destruct = disconnect;
    config.context = db;
    if ((db->fd = epoll_create1(EPOLL_CLOEXEC)) >= 0 &&
        (db->timer = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC)) >= 0 &&
        !pipe2(db->requests, O_CLOEXEC | O_NONBLOCK) && !wake_at(db, pg_now()) &&
        !watch(db, db->requests[0], EPOLLIN, NULL) && !watch(db, db->timer, EPOLLIN, NULL) &&
        (db->pool = weir_create(&config)))
        return 0;
    int error = errno;
    pg_pool_close(db);
    return error;
}

size_t pg_pool_close(struct pg_pool *db) {
    if (db->pool) {
        weir_shutdown(db->pool); /* so that no new attempt follows those that end here */
        while (db->pending)
            end_attempt(db, db->pending, ECONNABORTED);
        for (void *object; read(db->requests[0], &object, sizeof object) > 0;)
            if (object)
                report(db, object, ECONNABORTED);
    }
    size_t in_use = weir_destroy(db->pool);
    close(db->requests[0]);
    close(db->requests[1]);
    close(db->timer);
    close(db->fd);
    return in_use;
}

/* 5. Queries. */

short pg_query_step(PGconn *conn, PGresult **result) {
    int unsent = PQconsumeInput(conn) ? PQflush(conn) : -1;
    if (unsent < 0) {
        PQclear(*result);
        *result = NULL;
        return 0;
    }
    while (!unsent && !PQisBusy(conn)) {
        PGresult *next = PQgetResult(conn);
        if (!next)
            return 0;
        PQclear(*result);
        *result = next;
        ExecStatusType status = PQresultStatus(next);
        if (status == PGRES_COPY_IN || status == PGRES_COPY_OUT || status == PGRES_COPY_BOTH)
            return 0;
    }
    return unsent ? POLLIN | POLLOUT : POLLIN;
}

PGresult *pg_query(PGconn *conn, const char *sql, int64_t timeout_ns) {
    int64_t start = pg_now();
    PGresult *result = NULL;
    if (!PQsendQuery(conn, sql))
        return NULL;
    for (short events; (events = pg_query_step(conn, &result));) {
        int64_t left = timeout_ns - (pg_now() - start);
        if (left <= 0) {
            PQclear(result);
            return NULL;
        }
        struct timespec patience = {(time_t)(left / SECOND), (long)(left % SECOND)};
        ppoll(&(struct pollfd){.fd = PQsocket(conn), .events = events}, 1, &patience, NULL);
    }
    return result;
}

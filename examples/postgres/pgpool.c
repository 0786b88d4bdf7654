/* See pgpool.h. Any thread may ask for a connection, but only the one that steps opens them, so
 * `connecting` needs no lock. */
#include "pgpool.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <sys/timerfd.h>
#include <time.h>
#include <unistd.h>

enum { SECOND = 1000000000, EVENTS = 16 };

int64_t pg_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * SECOND + now.tv_nsec;
}

/* This hook may run inside any call on the pool, so it only passes the object on. */
static int request_connection(weir_pool *pool, void *object, void *context) {
    (void)pool;
    struct pg_pool *db = context;
    return write(db->requests[1], &object, sizeof object) < 0 ? errno : 0;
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
    return PQtransactionStatus(connection->conn) != PQTRANS_IDLE;
}

static void disconnect(void *object, void *context) {
    (void)context;
    struct pg_connection *connection = object;
    PQfinish(connection->conn);
}

static int watch(struct pg_pool *db, int fd, uint32_t events, struct pg_connection *connection) {
    struct epoll_event event = {.events = events, .data.ptr = connection};
    return epoll_ctl(db->fd, EPOLL_CTL_ADD, fd, &event) ? errno : 0;
}

static void unwatch(struct pg_pool *db, struct pg_connection *connection) {
    epoll_ctl(db->fd, EPOLL_CTL_DEL, PQsocket(connection->conn), NULL);
}

static void end_attempt(struct pg_pool *db, struct pg_connection *connection, int error) {
    struct pg_connection **link = &db->connecting;
    while (*link && *link != connection)
        link = &(*link)->next;
    *link = connection->next;
    if (error == ECONNREFUSED)
        fputs(PQerrorMessage(connection->conn), stderr);
    if (error) {
        unwatch(db, connection);
        PQfinish(connection->conn); /* first, since the next attempt may take its room at once */
    }
    weir_constructed(db->pool, connection, error);
}

static void proceed(struct pg_pool *db, struct pg_connection *connection,
                    PostgresPollingStatusType status) {
    if (status == PGRES_POLLING_OK) {
        end_attempt(db, connection, PQsetnonblocking(connection->conn, 1) ? EIO : 0);
        return;
    }
    uint32_t events = status == PGRES_POLLING_READING ? EPOLLIN : EPOLLOUT;
    int error = PQstatus(connection->conn) == CONNECTION_BAD
                    ? ECONNREFUSED
                    : watch(db, PQsocket(connection->conn), events, connection);
    if (error)
        end_attempt(db, connection, error);
}

static void begin_attempt(struct pg_pool *db, struct pg_connection *connection) {
    *connection = (struct pg_connection){
        .conn = PQconnectStart(db->conninfo),
        .deadline = pg_now() + db->connect_timeout_ns,
        .next = db->connecting,
    };
    db->connecting = connection;
    proceed(db, connection, PGRES_POLLING_WRITING);
}

/* libpq's own connect_timeout applies only to its blocking calls. Returns the next deadline. */
static int64_t end_late_attempts(struct pg_pool *db) {
    int64_t now = pg_now(), soonest = INT64_MAX;
    for (struct pg_connection *connection = db->connecting, *next; connection; connection = next) {
        next = connection->next;
        if (connection->deadline <= now)
            end_attempt(db, connection, ETIMEDOUT);
        else if (connection->deadline < soonest)
            soonest = connection->deadline;
    }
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
        if (connection) {
            unwatch(db, connection); /* libpq may close this socket and try another */
            proceed(db, connection, PQconnectPoll(connection->conn));
        }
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
    request_connection(db->pool, NULL, db);
}

int pg_pool_open(struct pg_pool *db, const char *conninfo, int64_t connect_timeout_ns,
                 weir_config config) {
    *db = (struct pg_pool){.fd = -1, .requests = {-1, -1}, .timer = -1};
    db->conninfo = conninfo;
    db->connect_timeout_ns = connect_timeout_ns;
    config.object_size = sizeof(struct pg_connection);
    config.start_construct = request_connection;
    config.validate = is_dead;
    config.reset = is_unfit;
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
        while (db->connecting)
            end_attempt(db, db->connecting, ECONNABORTED);
        for (void *object; read(db->requests[0], &object, sizeof object) > 0;)
            if (object)
                weir_constructed(db->pool, object, ECONNABORTED);
    }
    size_t in_use = weir_destroy(db->pool);
    close(db->requests[0]);
    close(db->requests[1]);
    close(db->timer);
    close(db->fd);
    return in_use;
}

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

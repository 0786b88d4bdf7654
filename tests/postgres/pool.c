/* The example's pool against a real server that restarts, freezes and goes quiet. Reports in TAP.
 *
 * A wait that should succeed has no real limit, so a slow machine only makes a test slow. */
#include "cases.h"
#include "census.h"
#include "pgpool.h"
#include "server.h"

#include <arpa/inet.h>
#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <netdb.h>
#include <poll.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>

enum { THREADS = 64, CAPACITY = 8, MAX_CONSTRUCTING = 2, MIN_IDLE = 2 };

#define LONG (3600000 * MILLISECOND)
#define SHORT (50 * MILLISECOND)
#define RELAXED memory_order_relaxed

static const char *conninfo, *programs[2];
static struct server server;
static struct pg_pool db;
static pthread_t stepper;

/* What the clients do, and what befalls them. */
static struct load {
    pthread_t threads[THREADS];
    atomic_bool stop;
    atomic_bool troubled; /* a connection that is acquired now may fail */
    _Atomic int64_t timeout;
    atomic_size_t answers[THREADS], timeouts[THREADS], failures;
} load;

static weir_stats stats(void) {
    weir_stats now;
    weir_get_stats(db.pool, &now);
    return now;
}

static void open_pool(int64_t connect_timeout, weir_config config) {
    static char named[1024];
    snprintf(named, sizeof named, "%s application_name=pooled", conninfo);
    census = (struct census){0};
    config.name = "postgres";
    config.capacity = CAPACITY;
    config.max_constructing = MAX_CONSTRUCTING;
    config.max_backoff_ns = SHORT;
    CHECK_EQ(pg_pool_open(&db, named, connect_timeout, config), 0);
    stepper = thread_start(pg_pool_run, &db);
}

/* These limits hold in every test. */
static void close_pool(void) {
    pg_pool_stop(&db);
    thread_join(stepper);
    CHECK_EQ(pg_pool_close(&db), 0);
    printf("# %zu attempts, at most %zu at once; at most %zu open or opening\n", census.attempts,
           census.opening.peak, census.existing.peak);
    CHECK(census.existing.peak >= 1 && census.existing.peak <= CAPACITY);
    CHECK(census.opening.peak <= MAX_CONSTRUCTING);
    CHECK_EQ(census.existing.now, 0);
}

static struct pg_connection *take(void) {
    void *object;
    CHECK_EQ(weir_acquire_timed(db.pool, LONG, &object), 0);
    return object;
}

/* The one number that a query gives, or -1. */
static long long number_from(PGconn *conn, const char *sql, int64_t timeout) {
    PGresult *result = pg_query(conn, sql, timeout);
    bool answered = PQresultStatus(result) == PGRES_TUPLES_OK;
    long long number = answered ? strtoll(PQgetvalue(result, 0, 0), NULL, 10) : -1;
    PQclear(result);
    return number;
}

static void *client(void *argument) {
    size_t self = (size_t)argument;
    for (size_t number = self; !atomic_load_explicit(&load.stop, RELAXED); number += THREADS) {
        bool troubled = atomic_load_explicit(&load.troubled, RELAXED);
        int64_t timeout = atomic_load_explicit(&load.timeout, RELAXED), start = now_ns();
        void *object;
        int error = weir_acquire_timed(db.pool, timeout, &object);
        if (error) {
            CHECK_EQ(error, ETIMEDOUT);
            CHECK(now_ns() - start >= timeout);
            atomic_fetch_add_explicit(&load.timeouts[self], 1, RELAXED);
            continue;
        }
        char sql[64];
        snprintf(sql, sizeof sql, "select %zu", number);
        long long answer = number_from(((struct pg_connection *)object)->conn, sql, timeout);
        CHECK_EQ(weir_release(db.pool, object), 0);
        if (answer < 0) {
            CHECK(troubled);
            atomic_fetch_add_explicit(&load.failures, 1, RELAXED);
        } else {
            CHECK_EQ(answer, number);
            atomic_fetch_add_explicit(&load.answers[self], 1, RELAXED);
        }
    }
    return NULL;
}

static void start_load(bool troubled, int64_t timeout) {
    load = (struct load){.troubled = troubled, .timeout = timeout};
    for (size_t i = 0; i < THREADS; i++)
        load.threads[i] = thread_start(client, (void *)i);
}

static void stop_load(void) {
    load.stop = true;
    for (size_t i = 0; i < THREADS; i++)
        thread_join(load.threads[i]);
}

/* Waits until every client's count has risen by `more`. */
static void await_each(atomic_size_t *counts, size_t more) {
    size_t before[THREADS];
    for (size_t i = 0; i < THREADS; i++)
        before[i] = counts[i];
    for (size_t i = 0; i < THREADS; i++)
        AWAIT(counts[i] >= before[i] + more);
}

/* Opens every connection, and leaves all free. `backends` gets their processes, coldest first. */
static void fill(int backends[CAPACITY]) {
    struct pg_connection *held[CAPACITY];
    for (size_t i = 0; i < CAPACITY; i++)
        backends[i] = PQbackendPID((held[i] = take())->conn);
    for (size_t i = 0; i < CAPACITY; i++) {
        CHECK_EQ(weir_release(db.pool, held[i]), 0);
        AWAIT(stats().in_use == CAPACITY - 1 - i); /* until it has been reset */
    }
}

static void restart_under_load(enum order ending) {
    open_pool(LONG, (weir_config){0});
    fill((int[CAPACITY]){0});
    start_load(true, LONG);
    await_each(load.answers, 3);
    CHECK_EQ(load.failures, 0);

    server_do(&server, ending);
    load.troubled = false;
    AWAIT(stats().waiters == THREADS && stats().construct_error == ECONNREFUSED);
    size_t failures = load.failures;
    void *object;
    CHECK_EQ(weir_acquire_timed(db.pool, SHORT, &object), ETIMEDOUT);

    server_do(&server, START);
    await_each(load.answers, 3);
    stop_load();
    printf("# %zu queries were in flight\n", failures);
    CHECK(failures <= CAPACITY);
    CHECK_EQ(load.failures, failures);
    close_pool();
}

static void a_restart_fails_only_the_queries_in_flight(void) {
    restart_under_load(STOP);
}

static void so_does_a_crash(void) {
    restart_under_load(CRASH);
}

static void no_connection_that_died_while_free_is_handed_out(void) {
    open_pool(LONG, (weir_config){0});
    fill((int[CAPACITY]){0});
    server_do(&server, STOP);
    server_do(&server, START);
    start_load(false, LONG);
    await_each(load.answers, 3);
    stop_load();
    fill((int[CAPACITY]){0});
    CHECK_EQ(stats().invalid, CAPACITY);
    close_pool();
}

/* No attempt ends, so nothing but an acquire's own timeout can end its wait. */
static void acquires_time_out_while_the_server_is_frozen(void) {
    open_pool(LONG, (weir_config){0});
    fill((int[CAPACITY]){0});
    server_do(&server, FREEZE);
    start_load(true, SHORT);
    AWAIT(load.failures == CAPACITY && census.attempts >= CAPACITY + MAX_CONSTRUCTING);
    await_each(load.timeouts, 3);
    CHECK_EQ(census.attempts, CAPACITY + MAX_CONSTRUCTING);

    load.timeout = LONG;
    server_do(&server, THAW);
    await_each(load.answers, 3);
    stop_load();
    CHECK_EQ(stats().construct_failures, 0);
    close_pool();
}

static void a_connect_that_hangs_is_given_up_and_tried_again(void) {
    server_do(&server, FREEZE);
    open_pool(SHORT, (weir_config){0});
    start_load(false, SHORT);
    AWAIT(stats().construct_failures >= 2 * MAX_CONSTRUCTING);
    CHECK_EQ(stats().construct_error, ETIMEDOUT);
    stop_load();
    close_pool();
    server_do(&server, THAW);
}

static void after_a_burst_only_the_hottest_connections_stay(void) {
    open_pool(LONG, (weir_config){.min_idle = MIN_IDLE, .max_idle_ns = 4 * SHORT});
    start_load(false, LONG);
    AWAIT(census.existing.now == CAPACITY);
    await_each(load.answers, 3);
    stop_load();
    int backends[CAPACITY];
    fill(backends);

    AWAIT(stats().built <= MIN_IDLE && census.existing.now <= MIN_IDLE);
    PGconn *observer = PQconnectdb(conninfo);
    const char *count = "select count(*) from pg_stat_activity where application_name = 'pooled'";
    AWAIT(number_from(observer, count, LONG) == MIN_IDLE);
    for (size_t i = CAPACITY - MIN_IDLE; i < CAPACITY; i++) {
        char sql[128];
        snprintf(sql, sizeof sql, "%s and pid = %d", count, backends[i]);
        CHECK_EQ(number_from(observer, sql, LONG), 1);
    }
    PQfinish(observer);
    close_pool();
}

static void old_connections_are_replaced_and_no_query_fails(void) {
    open_pool(LONG, (weir_config){.max_lifetime_ns = 2 * SHORT});
    start_load(false, LONG);
    AWAIT(stats().retired >= 2 * CAPACITY);
    await_each(load.answers, 3);
    stop_load();
    close_pool();
}

static void an_open_transaction_is_not_passed_on(void) {
    open_pool(LONG, (weir_config){0});
    struct pg_connection *connection = take();
    long long first = number_from(connection->conn, "begin; select pg_backend_pid()", LONG);
    CHECK_EQ(first, PQbackendPID(connection->conn));
    CHECK_EQ(weir_release(db.pool, connection), 0);
    connection = take();
    CHECK(PQbackendPID(connection->conn) != first);
    CHECK_EQ(weir_release(db.pool, connection), 0);
    close_pool();
}

static void run(struct pg_connection *connection, const char *sql) {
    PGresult *result = pg_query(connection->conn, sql, LONG);
    CHECK_EQ(PQresultStatus(result), PGRES_COMMAND_OK);
    PQclear(result);
}

static void a_session_is_reset_unless_that_is_turned_off(void) {
    const char *traces = "select (current_user <> session_user)::int"
                         " + (to_regclass('pg_temp.cart') is not null)::int"
                         " + (current_setting('work_mem') = '77MB')::int"
                         " + (select count(*) from pg_prepared_statements)"
                         " + (select count(*) from pg_listening_channels())"
                         " + (select count(*) from pg_locks where locktype = 'advisory'"
                         "    and pid = pg_backend_pid())";
    for (int resets = 0; resets < 2; resets++) {
        open_pool(LONG, (weir_config){0});
        CHECK_EQ(weir_set_capacity(db.pool, 1), 0);
        if (!resets)
            db.reset_query = NULL;
        struct pg_connection *connection = take();
        int backend = PQbackendPID(connection->conn);
        run(connection, "set role pg_monitor; create temp table cart (); set work_mem = '77MB';"
                        "select pg_advisory_lock(pg_backend_pid()); prepare one as select 1;"
                        "listen news; notify news");
        CHECK_EQ(weir_release(db.pool, connection), 0);
        connection = take();
        CHECK_EQ(PQbackendPID(connection->conn), backend);
        CHECK(!resets || !PQnotifies(connection->conn));
        CHECK_EQ(number_from(connection->conn, traces, LONG), resets ? 0 : 6);
        CHECK_EQ(weir_release(db.pool, connection), 0);
        close_pool();
    }
}

static void a_release_does_not_wait_for_the_reset_and_the_next_user_does(void) {
    open_pool(LONG, (weir_config){0});
    CHECK_EQ(weir_set_capacity(db.pool, 1), 0);
    void *object = take();
    server_do(&server, FREEZE);
    CHECK_EQ(weir_release(db.pool, object), 0);
    CHECK_EQ(weir_acquire_timed(db.pool, SHORT, &object), ETIMEDOUT);
    server_do(&server, THAW);
    CHECK_EQ(weir_release(db.pool, take()), 0);
    CHECK_EQ(census.attempts, 1);
    close_pool();
}

static void a_connection_whose_reset_fails_or_hangs_is_closed(void) {
    for (int hangs = 0; hangs < 2; hangs++) {
        open_pool(hangs ? 4 * SHORT : LONG, (weir_config){0});
        db.reset_query = hangs ? "select pg_sleep(3600)" : "select 1 / 0";
        CHECK_EQ(weir_release(db.pool, take()), 0);
        AWAIT(stats().discarded == 1);
        close_pool();
    }
}

/* The silent ones accept, as the kernel does for a frozen server, and the others do not exist. */
static void a_silent_host_is_left_for_the_next(void) {
    int sockets[2];
    struct sockaddr_un addresses[2] = {{.sun_family = AF_UNIX}, {.sun_family = AF_UNIX}};
    for (int i = 0; i < 2; i++) {
        snprintf(addresses[i].sun_path, sizeof addresses[i].sun_path, "%s/.s.PGSQL.%d",
                 server.folder, i + 1);
        CHECK((sockets[i] = socket(AF_UNIX, SOCK_STREAM, 0)) >= 0 &&
              !bind(sockets[i], (struct sockaddr *)&addresses[i], sizeof addresses[i]) &&
              !listen(sockets[i], 1000));
    }
    static const char *const ports[] = {"1,5432,2,3", "3,1,2,5432", "1,3,2,"};
    for (size_t i = 0; i <= LENGTH(ports); i++) {
        char text[512];
        const char *host = server.folder;
        snprintf(text, sizeof text, "%s host=%s,%s,%s,%s port=%s", server.conninfo, host, host,
                 host, host, i < LENGTH(ports) ? ports[i] : "1");
        conninfo = text;
        open_pool(2 * SHORT, (weir_config){.min_idle = 1});
        if (i < LENGTH(ports))
            AWAIT(stats().built);
        else
            AWAIT(stats().construct_error == ETIMEDOUT && census.attempts >= 4);
        close_pool();
    }
    conninfo = server.conninfo;
    for (int i = 0; i < 2; i++)
        CHECK(!close(sockets[i]) && !unlink(addresses[i].sun_path));
}

/* libpq calls this one too. It gives one name two addresses, with no name server. */
int getaddrinfo(const char *name, const char *service, const struct addrinfo *req,
                struct addrinfo **pai) {
    int (*real)(const char *, const char *, const struct addrinfo *, struct addrinfo **);
    *(void **)&real = dlsym(RTLD_NEXT, "getaddrinfo");
    if (!name || strcmp(name, "twins.invalid") != 0)
        return real(name, service, req, pai);
    CHECK(!real("127.0.0.1", service, req, pai) && !(*pai)->ai_next &&
          !real("127.0.0.2", service, req, &(*pai)->ai_next));
    return 0;
}

/* Both are silent, and the server comes after them. */
static void a_silent_address_is_left_for_the_next_of_its_name(void) {
    struct pollfd twins[2];
    struct sockaddr_in address = {.sin_family = AF_INET};
    for (uint32_t i = 0; i < 2; i++) {
        twins[i] = (struct pollfd){.fd = socket(AF_INET, SOCK_STREAM, 0), .events = POLLIN};
        address.sin_addr.s_addr = htonl(INADDR_LOOPBACK + i);
        CHECK(
            !bind(twins[i].fd, (struct sockaddr *)&address, sizeof address) &&
            !getsockname(twins[i].fd, (struct sockaddr *)&address, &(socklen_t){sizeof address}) &&
            !listen(twins[i].fd, 1000));
    }
    for (int alone = 0; alone < 2; alone++) {
        char text[512];
        snprintf(text, sizeof text, "%s host=twins.invalid%s%s port=%d%s", server.conninfo,
                 alone ? "" : ",", alone ? "" : server.folder, ntohs(address.sin_port),
                 alone ? "" : ",5432");
        conninfo = text;
        open_pool(2 * SHORT, (weir_config){.min_idle = 1});
        AWAIT(alone ? stats().construct_error == ETIMEDOUT : stats().built);
        close_pool();
        CHECK_EQ(poll(twins, 2, 0), 2);
        while (poll(twins, 2, 0))
            CHECK(!close(accept(twins[!twins[0].revents].fd, NULL, NULL)));
    }
    conninfo = server.conninfo;
    CHECK(!close(twins[0].fd) && !close(twins[1].fd));
}

struct program {
    pid_t pid;
    int output;
};

static struct program program_start(const char *const *arguments) {
    int ends[2];
    pid_t pid;
    posix_spawn_file_actions_t actions;
    CHECK(!pipe2(ends, O_CLOEXEC) && !posix_spawn_file_actions_init(&actions) &&
          !posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO));
    CHECK_EQ(posix_spawnp(&pid, *arguments, &actions, NULL, (char *const *)arguments, environ), 0);
    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);
    return (struct program){pid, ends[0]};
}

/* Waits for its end, and returns its exit status and the start of what it printed. */
static int program_finish(struct program program, char *text, size_t size) {
    int status;
    size_t length = 0;
    for (ssize_t n; (n = read(program.output, text + length, size - 1 - length)) > 0;)
        length += (size_t)n;
    text[length] = 0;
    close(program.output);
    CHECK(waitpid(program.pid, &status, 0) == program.pid && WIFEXITED(status));
    return WEXITSTATUS(status);
}

static int output_of(const char *const *arguments, char *text, size_t size) {
    return program_finish(program_start(arguments), text, size);
}

static struct {
    void *_Atomic object;
    char message[PATH_MAX + 256];
    atomic_bool reported;
} forgotten;

/* On a slow machine other holders are reported too. */
static void note_leak(const weir_leak *leak, void *context) {
    (void)context;
    if (leak->object == forgotten.object && leak->thread == (uint64_t)getpid()) {
        snprintf(forgotten.message, sizeof forgotten.message, "%s", leak->message);
        forgotten.reported = true;
    }
}

static void the_report_of_a_forgotten_release_names_its_line(void) {
    open_pool(LONG, (weir_config){.leak_sample = 1, .leak_after_ns = SHORT, .on_leak = note_leak});
    start_load(false, LONG);
    void *object;
    int line = __LINE__, error = weir_acquire_timed(db.pool, LONG, &object);
    CHECK_EQ(error, 0);
    forgotten.object = object;
    await_each(load.answers, 3);
    stop_load();
    AWAIT(forgotten.reported);
    printf("# %s\n", forgotten.message);
    CHECK_EQ(weir_release(db.pool, object), 0);
    close_pool();

    char module[PATH_MAX], address[32], place[PATH_MAX];
    const char *site = strstr(forgotten.message, " at ");
    CHECK(site && sscanf(site, " at %4095[^+]+%31[0-9a-fx]", module, address) == 2);
    CHECK_EQ(output_of((const char *[]){"addr2line", "-s", "-e", module, address, NULL}, place,
                       sizeof place),
             0);
    printf("# addr2line says %s", place);
    CHECK(!strncmp(place, "pool.c:", strlen("pool.c:")));
    CHECK_EQ(strtol(place + strlen("pool.c:"), NULL, 10), line);
}

static void run_programs(const char *queries, const char *timeout, int status, const char *says) {
    for (size_t i = 0; i < LENGTH(programs); i++) {
        char text[512];
        const char *arguments[] = {programs[i], "--queries", queries, "--timeout", timeout, NULL};
        CHECK_EQ(output_of(arguments, text, sizeof text), status);
        printf("# %.*s\n", (int)strcspn(text, "\n"), text);
        CHECK(!strncmp(text, says, strlen(says)));
    }
}

static void both_programs_get_every_answer(void) {
    run_programs("20", "600000", 0, "1280 of 1280 ");
}

static void both_programs_give_up_on_a_frozen_server(void) {
    server_do(&server, FREEZE);
    run_programs("2", "50", 1, "0 of 128 ");
    server_do(&server, THAW);
}

/* Their queries are sums, so an operator that takes a lock holds them in flight. */
static void both_programs_outlast_a_restart(void) {
    const char *define = "create schema held; create function held.plus(int, int) returns int as "
                         "'select pg_advisory_xact_lock_shared(1); select int4pl($1, $2)' "
                         "language sql; create operator held.+ (function = held.plus, "
                         "leftarg = int, rightarg = int); select 1";
    for (size_t i = 0; i < LENGTH(programs); i++) {
        PGconn *holder = PQconnectdb(conninfo);
        CHECK(i || number_from(holder, define, LONG) == 1);
        CHECK_EQ(number_from(holder, "select 1 from pg_advisory_lock(1)", LONG), 1);
        struct program program = program_start(
            (const char *[]){"env", "PGOPTIONS=-csearch_path=held,pg_catalog", programs[i],
                             "--queries", "4", "--timeout", "600000", NULL});
        AWAIT(number_from(holder, "select count(*) from pg_locks where not granted", LONG) ==
              CAPACITY);
        server_do(&server, STOP);
        PQfinish(holder);
        server_do(&server, START);
        char text[512];
        program_finish(program, text, sizeof text);
        printf("# %.*s\n", (int)strcspn(text, "\n"), text);
        CHECK(strtol(text, NULL, 10) >= 4 * THREADS - CAPACITY);
    }
}

static const struct test_case cases[] = {
    CASE(a_restart_fails_only_the_queries_in_flight),
    CASE(so_does_a_crash),
    CASE(no_connection_that_died_while_free_is_handed_out),
    CASE(acquires_time_out_while_the_server_is_frozen),
    CASE(a_connect_that_hangs_is_given_up_and_tried_again),
    CASE(after_a_burst_only_the_hottest_connections_stay),
    CASE(old_connections_are_replaced_and_no_query_fails),
    CASE(an_open_transaction_is_not_passed_on),
    CASE(a_session_is_reset_unless_that_is_turned_off),
    CASE(a_release_does_not_wait_for_the_reset_and_the_next_user_does),
    CASE(a_connection_whose_reset_fails_or_hangs_is_closed),
    CASE(a_silent_host_is_left_for_the_next),
    CASE(a_silent_address_is_left_for_the_next_of_its_name),
    CASE(the_report_of_a_forgotten_release_names_its_line),
    CASE(both_programs_get_every_answer),
    CASE(both_programs_give_up_on_a_frozen_server),
    CASE(both_programs_outlast_a_restart),
};

int main(int argc, char **argv) {
    if (argc != 4 && argc != 5) {
        fprintf(stderr, "Usage: %s BINDIR PG-THREADS PG-LOOP [CASE]\n", argv[0]);
        return 2;
    }
    setvbuf(stdout, NULL, _IOLBF, 0);
    servers_create(&server, 1, argv[1]);
    conninfo = server.conninfo;
    programs[0] = argv[2];
    programs[1] = argv[3];
    CHECK(!setenv("DATABASE_URL", conninfo, 1));
    server_do(&server, START);
    int status =
        argc == 5 ? run_case(cases, LENGTH(cases), argv[4]) : run_every_case(cases, LENGTH(cases));
    servers_destroy(&server, 1);
    return status;
}

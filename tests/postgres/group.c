/* The example's pool over three servers in one group, as a proxy has it. Reports in TAP.
 *
 * It asserts counts and conditions, and only prints times, so a slow machine fails nothing. */
#include "cases.h"
#include "census.h"
#include "pgpool.h"
#include "server.h"

#include <errno.h>
#include <sys/mman.h>
#include <weir/group.h>
#include <weir/monitor.h>

enum { SERVERS = 3, THREADS = 64, LIMIT = 12, MAX_CONSTRUCTING = 2, MIN_IDLE = 2, EVERY = -1 };

#define LONG (3600000 * MILLISECOND)
#define DEADLINE (500 * MILLISECOND)
#define RELAXED memory_order_relaxed

static struct server servers[SERVERS];
static weir_group *group;

static struct backend {
    struct pg_pool db;
    pthread_t stepper;
    _Atomic int64_t deadline; /* for its queries */
    atomic_bool troubled;     /* its requests may fail */
    atomic_size_t answers, refusals, failures;
    _Atomic int64_t longest_wait, longest_refusal;
} backends[SERVERS];

static pthread_t clients[THREADS];
static atomic_bool stop;
static atomic_int target; /* the one backend that is asked, or EVERY */

static weir_stats stats(const struct backend *backend) {
    weir_stats now;
    weir_get_stats(backend->db.pool, &now);
    return now;
}

static double ms(int64_t ns) {
    return (double)ns / MILLISECOND;
}

static void note_longest(_Atomic int64_t *longest, int64_t ns) {
    int64_t old = 0;
    while (ns > old && !atomic_compare_exchange_weak_explicit(longest, &old, ns, RELAXED, RELAXED))
        continue;
}

/* An acquire has no real timeout, so one that fails was told why. */
static void ask(struct backend *backend) {
    void *object;
    int64_t start = now_ns();
    int error = weir_acquire_timed(backend->db.pool, LONG, &object);
    note_longest(error ? &backend->longest_refusal : &backend->longest_wait, now_ns() - start);
    if (error) {
        CHECK(backend->troubled && (error == ECONNREFUSED || error == ETIMEDOUT));
        CHECK(error == ECONNREFUSED || backend->deadline != LONG);
        atomic_fetch_add_explicit(&backend->refusals, 1, RELAXED);
        usleep(1000); /* as it would take to answer its own client */
        return;
    }
    PGresult *result = pg_query(((struct pg_connection *)object)->conn, "select pg_sleep(0.001)",
                                atomic_load_explicit(&backend->deadline, RELAXED));
    bool answered = PQresultStatus(result) == PGRES_TUPLES_OK;
    PQclear(result);
    CHECK_EQ(weir_release(backend->db.pool, object), 0);
    CHECK(answered || backend->troubled);
    atomic_fetch_add_explicit(answered ? &backend->answers : &backend->failures, 1, RELAXED);
}

/* Each has a backend of its own, so that one that is stuck does not take every thread. */
static void *client(void *self) {
    while (!atomic_load_explicit(&stop, RELAXED)) {
        int only = atomic_load_explicit(&target, RELAXED);
        ask(&backends[only == EVERY ? (size_t)self % SERVERS : (size_t)only]);
    }
    return NULL;
}

/* Only the first backend is ever troubled, so only it needs a real deadline. */
static void open_group(int64_t deadline, weir_config config) {
    CHECK((group = weir_group_create(&(weir_group_config){.capacity = LIMIT})));
    config.group = group;
    config.flags = WEIR_FAIL_FAST;
    config.max_constructing = MAX_CONSTRUCTING;
    for (size_t i = 0; i < SERVERS; i++) {
        struct backend *backend = &backends[i];
        backend->deadline = i ? LONG : deadline;
        backend->troubled = backend->deadline != LONG;
        CHECK_EQ(pg_pool_open(&backend->db, servers[i].conninfo, backend->deadline, config), 0);
        backend->stepper = thread_start(pg_pool_run, &backend->db);
    }
}

static void check_limit(void) {
    printf("# at most %zu were open or opening\n", census.existing.peak);
    CHECK(census.existing.peak <= LIMIT);
}

static void close_group(void) {
    for (size_t i = 0; i < SERVERS; i++) {
        pg_pool_stop(&backends[i].db);
        thread_join(backends[i].stepper);
        CHECK_EQ(pg_pool_close(&backends[i].db), 0);
    }
    CHECK(!weir_group_destroy(group) && !census.existing.now);
    check_limit();
}

/* Waits until each backend from `first` on has given so many more. Returns all that they gave. */
static size_t await_answers(size_t first, size_t more) {
    size_t before[SERVERS], total = 0;
    for (size_t i = first; i < SERVERS; i++)
        before[i] = backends[i].answers;
    for (size_t i = first; i < SERVERS; i++)
        AWAIT(backends[i].answers >= before[i] + more);
    for (size_t i = first; i < SERVERS; i++)
        total += backends[i].answers - before[i];
    return total;
}

static size_t start_load(size_t answers) {
    target = EVERY;
    for (size_t i = 0; i < THREADS; i++)
        clients[i] = thread_start(client, (void *)i);
    return await_answers(0, answers);
}

static void stop_load(void) {
    stop = true;
    for (size_t i = 0; i < THREADS; i++)
        thread_join(clients[i]);
}

static void an_even_load_seldom_connects_and_then_one_backend_gets_all(void) {
    open_group(LONG, (weir_config){0});
    size_t requests = start_load(800), attempts = census.attempts;
    printf("# %zu of %zu requests opened a connection; the longest waits: %.0f, %.0f, %.0f ms\n",
           attempts, requests, ms(backends[0].longest_wait), ms(backends[1].longest_wait),
           ms(backends[2].longest_wait));
    CHECK(attempts * 10 < requests);

    int64_t start = now_ns();
    target = 1;
    AWAIT(stats(&backends[1]).built == LIMIT);
    printf("# one backend had the whole limit after %.0f ms\n", ms(now_ns() - start));
    stop_load();
    close_group();
}

static uint64_t built_by_the_others(void) {
    weir_group_stats all;
    weir_group_get_stats(group, &all);
    return stats(&backends[0]).built ? 0 : all.built;
}

static void a_stopped_server_fails_its_own_requests_and_gives_up_its_room(void) {
    struct backend *stopped = backends;
    open_group(LONG, (weir_config){0});
    start_load(50);
    stopped->troubled = true;
    server_do(servers, STOP);
    int64_t start = now_ns();
    AWAIT(built_by_the_others() == LIMIT);
    printf("# the others had the whole limit after %.0f ms\n", ms(now_ns() - start));
    AWAIT(stopped->refusals >= THREADS);
    stopped->longest_refusal = 0;
    size_t refusals = stopped->refusals, attempts = stats(stopped).construct_failures;
    await_answers(1, 200);
    AWAIT(stopped->refusals >= refusals + 1000);
    refusals = stopped->refusals - refusals;
    attempts = stats(stopped).construct_failures - attempts;
    printf("# %zu requests got ECONNREFUSED, from %zu attempts; the slowest took %.1f ms\n",
           refusals, attempts, ms(stopped->longest_refusal));
    CHECK(attempts * 10 < refusals && !stats(stopped).timeouts);
    server_do(servers, START);
    await_answers(0, 10);
    stop_load();
    close_group();
}

static double answers_per_second(size_t first) {
    int64_t start = now_ns();
    size_t answers = await_answers(first, 200);
    return (double)answers * 1000 / ms(now_ns() - start);
}

/* All that the frozen one may still have are its attempts to connect. */
static void the_others_outlast_a_frozen_server(void) {
    open_group(DEADLINE, (weir_config){0});
    start_load(50);
    double before = answers_per_second(1);
    server_do(servers, FREEZE);
    int64_t start = now_ns();
    AWAIT(built_by_the_others() >= LIMIT - MAX_CONSTRUCTING);
    printf("# with a deadline of %.0f ms, the others had all but %d after %.0f ms\n", ms(DEADLINE),
           MAX_CONSTRUCTING, ms(now_ns() - start));
    printf("# they gave %.0f answers a second before, and %.0f after\n", before,
           answers_per_second(1));
    AWAIT(backends->refusals && stats(backends).construct_error == ETIMEDOUT);
    stop_load();
    close_group();
    server_do(servers, THAW);
}

static int connect_and_block(void *object, void *conninfo) {
    return PQstatus(*(PGconn **)object = PQconnectdb(conninfo)) == CONNECTION_OK ? 0 : EIO;
}

/* One more member connects as the manual's first example does, and so hangs in maintenance. */
static void age_and_exit(int64_t *exit_began) {
    open_group(LONG, (weir_config){.max_idle_ns = 100 * MILLISECOND});
    start_load(20);
    stop_load();
    AWAIT(!stats(backends).in_use); /* its resets have no deadline here */
    server_do(servers, FREEZE);
    struct backend blocking = {.db.pool = weir_create(&(weir_config){
                                   .object_size = sizeof(PGconn *),
                                   .group = group,
                                   .min_idle = 1,
                                   .construct = connect_and_block,
                                   .context = servers->conninfo,
                               })};
    CHECK(blocking.db.pool && !weir_start_maintenance());
    int64_t start = now_ns();
    AWAIT(!stats(&backends[1]).built && !stats(&backends[2]).built);
    printf("# idle for 100 ms, the others' connections were closed after %.0f ms\n",
           ms(now_ns() - start));
    AWAIT(stats(&blocking).constructing);
    check_limit();
    *exit_began = now_ns();
    exit(0);
}

static void a_frozen_server_holds_up_neither_ageing_nor_exit(void) {
    int64_t *exit_began =
        mmap(NULL, sizeof *exit_began, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    CHECK(exit_began != MAP_FAILED);
    pid_t child = fork();
    if (!child)
        age_and_exit(exit_began);
    int status;
    CHECK(waitpid(child, &status, 0) == child && !status);
    printf("# exit took %.0f ms\n", ms(now_ns() - *exit_began));
    server_do(servers, THAW);
}

static void connections_that_die_idle_are_replaced_before_anybody_asks(void) {
    open_group(LONG, (weir_config){.min_idle = MIN_IDLE,
                                   .keepalive_ns = 50 * MILLISECOND,
                                   .max_backoff_ns = 50 * MILLISECOND});
    AWAIT(stats(backends).built == MIN_IDLE);
    server_do(servers, STOP);
    server_do(servers, START);
    int64_t start = now_ns();
    AWAIT(stats(backends).invalid >= MIN_IDLE && stats(backends).built == MIN_IDLE);
    printf("# they were replaced %.0f ms after the restart\n", ms(now_ns() - start));
    weir_stats before = stats(backends);
    ask(backends);
    CHECK(backends->answers == 1 && stats(backends).invalid == before.invalid);
    close_group();
}

static const struct test_case cases[] = {
    CASE(an_even_load_seldom_connects_and_then_one_backend_gets_all),
    CASE(a_stopped_server_fails_its_own_requests_and_gives_up_its_room),
    CASE(the_others_outlast_a_frozen_server),
    CASE(a_frozen_server_holds_up_neither_ageing_nor_exit),
    CASE(connections_that_die_idle_are_replaced_before_anybody_asks),
};

int main(int argc, char **argv) {
    if (argc != 2) {
        fprintf(stderr, "Usage: %s BINDIR\n", argv[0]);
        return 2;
    }
    setvbuf(stdout, NULL, _IOLBF, 0);
    servers_create(servers, SERVERS, argv[1]);
    for (size_t i = 0; i < SERVERS; i++)
        server_do(&servers[i], START);
    int status = run_every_case(cases, LENGTH(cases));
    servers_destroy(servers, SERVERS);
    return status;
}

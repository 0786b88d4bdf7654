/* weir_each_account(), on one thread. The model checker and weir-stress have its races. */
#include "buffers.h"
#include <criterion/criterion.h>
#include <sys/wait.h>
#include <unistd.h>
#include <weir/account.h>

enum { CLIENTS = 600 };

static weir_bufpool *pool;

static struct client {
    weir_account *account;
    int visits;
} clients[CLIENTS];

static void open_client(struct client *client) {
    client->account = weir_account_open(pool, &(weir_account_config){.context = client});
    CHECK(client->account);
}

static void close_client(struct client *client) {
    weir_account_close(client->account);
    client->account = NULL;
}

static void set_up(void) {
    pool = BUFPOOL(.budget = 64 * KIB);
    for (size_t i = 0; i < CLIENTS; i++)
        open_client(&clients[i]);
}

static void tear_down(void) {
    for (size_t i = 0; i < CLIENTS; i++)
        close_client(&clients[i]);
    CHECK_EQ(bytes_of(pool).accounts, 0);
    destroy_bufpool(pool);
}

TestSuite(visits, .init = set_up, .fini = tear_down, .timeout = 60);

static int count_visit(weir_account *account, void *total) {
    struct client *client = weir_account_context(account);
    CHECK(client->account == account);
    client->visits++;
    ++*(size_t *)total;
    return 0;
}

static size_t count_visits(weir_bufpool *visited) {
    size_t total = 0;
    CHECK_EQ(weir_each_account(visited, count_visit, &total), 0);
    return total;
}

Test(visits, each_open_account_is_shown_once_and_no_closed_one) {
    weir_buf keeps_it_charged;
    CHECK_EQ(weir_account_acquire(clients[1].account, 1, &keeps_it_charged), 0);
    for (size_t i = 1; i < CLIENTS; i += 2)
        close_client(&clients[i]);
    CHECK(!weir_account_open(pool, &(weir_account_config){.guaranteed = 128 * KIB}));
    CHECK_EQ(count_visits(pool), CLIENTS / 2);
    for (size_t i = 0; i < CLIENTS; i++)
        CHECK_EQ(clients[i].visits, i % 2 == 0);
    weir_buf_release(&keeps_it_charged);
}

Test(visits, a_pool_that_never_had_an_account_shows_none) {
    weir_bufpool *other = BUFPOOL(.budget = KIB);
    CHECK_EQ(count_visits(other), 0);
    CHECK_EQ(weir_each_account(other, NULL, NULL), EINVAL);
    destroy_bufpool(other);
}

static int stop_at_the_third(weir_account *account, void *total) {
    count_visit(account, total);
    return *(size_t *)total == 3 ? -7 : 0;
}

Test(visits, a_result_ends_the_call) {
    size_t total = 0;
    CHECK(weir_each_account(pool, stop_at_the_third, &total) == -7 && total == 3);
}

/* Each new account takes a slot that the walk has yet to reach. */
static int reopen_its_neighbour(weir_account *account, void *total) {
    struct client *client = weir_account_context(account);
    count_visit(account, total);
    close_client(client + 1);
    open_client(client + 1);
    close_client(client);
    weir_bufpool_trim(pool, 0);
    return 0;
}

Test(visits, a_visitor_may_close_and_open_accounts) {
    size_t total = 0;
    CHECK_EQ(weir_each_account(pool, reopen_its_neighbour, &total), 0);
    CHECK_EQ(total, CLIENTS / 2);
    CHECK_EQ(bytes_of(pool).accounts, CLIENTS / 2);
}

static int fork_and_visit(weir_account *account, void *child) {
    *(pid_t *)child = fork();
    close_client(weir_account_context(account));
    return (int)count_visits(pool);
}

Test(visits, a_visitor_may_fork_and_visit_again) {
    pid_t child = -1;
    int status = -1;
    CHECK_EQ(weir_each_account(pool, fork_and_visit, &child), CLIENTS - 1);
    CHECK_EQ(count_visits(pool), CLIENTS - 1);
    if (!child)
        _exit(0);
    CHECK(waitpid(child, &status, 0) == child && !status);
}

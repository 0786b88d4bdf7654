/* A visit to the accounts, against their closing and against a fork. */
#include "common.h"
#include <weir/account.h>

static weir_bufpool *buffers;

/* Plain fields, so a visitor that outlasts a close races with its owner. */
static struct connection {
    weir_account *account;
    bool alive;
} connections[2];

static void two_connections(void) {
    buffers = weir_bufpool_create(&(weir_bufpool_config){0});
    REQUIRE(buffers);
    for (struct connection *each = connections; each < connections + 2; each++) {
        each->account = weir_account_open(buffers, &(weir_account_config){.context = each});
        each->alive = true;
    }
}

static void hang_up(struct connection *connection) {
    weir_account_close(connection->account);
    *connection = (struct connection){0};
}

/* It may close its own thread's account while it is shown the other's. */
static int look(weir_account *account, void *own) {
    struct connection *connection = weir_account_context(account);
    model_step();
    REQUIRE(connection->alive && connection->account == account);
    if (own && one_in(2))
        hang_up(own);
    return 0;
}

static void visit_and_hang_up(int index) {
    struct connection *own = index < 2 ? &connections[index] : NULL;
    if (!own || one_in(2))
        REQUIRE(!weir_each_account(buffers, look, own));
    if (own)
        hang_up(own);
}

static void destroy_buffers(void) {
    REQUIRE(!weir_bufpool_destroy(buffers));
}

CHECK(a_close_waits_for_the_visitor_of_its_account, 3, two_connections, visit_and_hang_up,
      destroy_buffers)

static void visit_or_fork(int index) {
    if (index) {
        REQUIRE(!weir_each_account(buffers, look, NULL));
        return;
    }
    model_fork(true);
    hang_up(&connections[0]);
    REQUIRE(!weir_each_account(buffers, look, &connections[1]));
}

CHECK(a_child_waits_for_no_visitor_that_it_lacks, 2, two_connections, visit_or_fork,
      destroy_buffers)

/* How much room a waiter waits for, and what it hears if that can never be. */
#include "world.h"
#include <fcntl.h>

static void an_account_hears_once_its_resume_bytes_are_free(void) {
    begin(IN_ACCOUNTS);
    weir_account_config config = {.limit = 8 * BLOCK, .resume_bytes = 8 * BLOCK + 1};
    CHECK_FAILS(weir_account_open(world.pool, &config), EINVAL);
    config.resume_bytes = 6 * BLOCK;
    peers[0].account = open_account(config);
    CHECK_EQ(weir_account_set_limit(peers[0].account, 5 * BLOCK), EINVAL);
    peers[1].account = open_account((weir_account_config){.parent = peers[0].account});
    read_until_refused(&peers[0]);
    CHECK(ask(&peers[1]));
    release_oldest(5);
    CHECK(!peers[0].woken && peers[1].woken); /* it is not for those within */
    release_oldest(1);
    CHECK(peers[0].woken);

    /* The guarantees within it leave less than that. */
    open_account((weir_account_config){.parent = peers[0].account, .guaranteed = 4 * BLOCK});
    read_until_refused(&peers[0]);
    release_oldest(3);
    CHECK_EQ(peers[0].woken, 1);
    release_oldest(1);
    CHECK_EQ(peers[0].woken, 2);
    end();
}

static void any_amount_can_be_waited_for(void) {
    static const char reply[10 * BLOCK + 1];
    world.pool = BUFPOOL(CLASSES(256, BLOCK), .budget = ROOM);
    weir_account *account = open_account((weir_account_config){.limit = ROOM / 2 + 1});
    weir_chain chain;
    weir_chain_init_account(&chain, account);
    struct peer *peer = peers;
    *peer = (struct peer){{.ready = wake, .context = peer}, account, .size = sizeof reply};
    CHECK(!weir_account_charge(account, ROOM / 2 + 1) && ask(peer));
    while (!peer->woken) {
        CHECK_EQ(weir_chain_add(&chain, reply, sizeof reply), ENOBUFS);
        CHECK_EQ(weir_account_uncharge(account, 128), 0);
    }
    CHECK_EQ(weir_chain_add(&chain, reply, sizeof reply), 0);
    weir_chain_clear(&chain);

    /* No blocks of this size would fit, but a charge does. */
    peer->size = ROOM / 2 + 1;
    CHECK(ask(peer));
    weir_account_stats stats;
    weir_account_get_stats(account, &stats);
    CHECK(!weir_account_uncharge(account, stats.bytes_charged) && peer->woken == 2);
    CHECK_EQ(weir_account_charge(account, peer->size), 0);
    CHECK_EQ(weir_account_notify(account, peer->size + 1, &peer->waiter), EMSGSIZE);
    CHECK_EQ(weir_bufpool_notify(world.pool, ROOM, &peer->waiter), EINPROGRESS);
    CHECK_EQ(weir_bufpool_notify(world.pool, ROOM + 1, &peers[1].waiter), EMSGSIZE);
    end();
}

static void what_can_never_fit_gets_one_error(void) {
    static const int64_t timeouts[] = {0, 1, WEIR_FOREVER};
    for_each_place(IN_BUFPOOL) {
        begin(place);
        weir_account *account = peers->account;
        for (size_t size = 4 * ROOM + 1; size < 100 * ROOM; size *= 16) {
            struct piece piece;
            for (size_t i = 0; i < LENGTH(timeouts); i++)
                CHECK_EQ(world.heap ? weir_alloc_timed(world.heap, size, timeouts[i], &piece.memory)
                         : account
                             ? weir_account_acquire(account, size, &piece.buf)
                             : weir_buf_acquire_timed(world.pool, size, timeouts[i], &piece.buf),
                         EMSGSIZE);
            CHECK_EQ(world.heap ? weir_heap_notify(world.heap, size, &peers->waiter)
                     : account  ? weir_account_notify(account, size, &peers->waiter)
                                : weir_bufpool_notify(world.pool, size, &peers->waiter),
                     EMSGSIZE);
        }
        CHECK(take_one(peers));
        end();
    }
}

/* More of them than are looked at in one step. */
static void a_lower_budget_refuses_those_that_cannot_fit(void) {
    static struct request requests[1000];
    world.pool = BUFPOOL(CLASSES(BLOCK), .budget = ROOM);
    weir_account *account = open_account((weir_account_config){0});
    CHECK_EQ(weir_account_charge(account, ROOM), 0);
    for (size_t i = 0; i < LENGTH(requests); i++) {
        request_init(&requests[i]);
        CHECK_EQ(weir_account_notify(account, i % 2 ? ROOM : BLOCK, &requests[i].waiter),
                 EINPROGRESS);
    }
    CHECK_EQ(weir_bufpool_set_budget(world.pool, ROOM / 2), 0);
    for (size_t i = 0; i < LENGTH(requests); i++)
        CHECK_EQ(requests[i].error, i % 2 ? EMSGSIZE : 0);
    end();
}

/* Unable to seek, /dev/zero stands in for a device such as tun(4). */
off_t lseek(int fd, off_t offset, int whence) {
    (void)fd, (void)offset, (void)whence;
    errno = ESPIPE;
    return -1;
}

/* A device does not say how long its next message is, so only the whole of a read will do. */
static void a_reader_of_a_device_waits_for_all_that_it_may_read(void) {
    enum { LONGEST = 4 * BLOCK };

    int device = open("/dev/zero", O_RDONLY);
    for_each_place(IN_BUFPOOL) {
        if (place == IN_HEAP)
            continue;
        begin_spent(place, 0);
        weir_chain chain = chain_on(world.pool);
        if (peers->account)
            weir_chain_init_account(&chain, peers->account);
        peers->size = 1;
        release_oldest(1);
        size_t n;
        CHECK_EQ(weir_chain_read(&chain, device, LONGEST, &n), ENOBUFS);
        CHECK(ask(peers));
        release_oldest(2);
        CHECK(!peers->woken);
        release_oldest(1);
        CHECK(peers->woken && !weir_chain_read(&chain, device, LONGEST, &n) && n == LONGEST);
        weir_chain_clear(&chain);
        end();
    }
    close(device);
}

MAIN(CASE(an_account_hears_once_its_resume_bytes_are_free), CASE(any_amount_can_be_waited_for),
     CASE(what_can_never_fit_gets_one_error), CASE(a_lower_budget_refuses_those_that_cannot_fit),
     CASE(a_reader_of_a_device_waits_for_all_that_it_may_read))

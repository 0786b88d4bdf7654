/* Whose turn it is, and how many are woken for it. */
#include "world.h"
#include <sys/socket.h>
#include <weir/io.h>

/* One more is told than there is room for, in case the first never comes. */
static void a_release_wakes_as_many_as_it_serves(void) {
    for_each_place(IN_BUFPOOL) {
        begin_spent(place, 900);
        for (size_t burst = 1, served = 0, spares = 1; burst < BLOCKS; burst *= 2, spares++) {
            world.wakes = 0;
            release_oldest(burst);
            CHECK(world.wakes >= burst && world.wakes <= burst + 1);
            run_until_quiet(read_once);
            CHECK(world.wakes <= (place >= IN_ACCOUNTS ? burst + 2 : 3 * burst));
            size_t in_turn = 0;
            served += burst;
            for (size_t i = 0; i < served + spares; i++)
                in_turn += peers[i].served == 1;
            CHECK_EQ(in_turn, served);
        }
        end();
    }
}

/* Without accounts, the first to run takes all of a burst, as nothing tells it from the others. */
static void equals_get_equal_shares(void) {
    for_each_place(IN_BUFPOOL) {
        for (size_t burst = 1; burst <= (place >= IN_ACCOUNTS ? BLOCKS : 1); burst *= 4) {
            begin_spent(place, 128);
            for (size_t blocks = 0; blocks < 128 * 100; blocks += burst) {
                release_oldest(burst);
                run_told(read_until_refused);
            }
            for (size_t i = 0; i < 128; i++)
                CHECK(peers[i].served >= 80);
            CHECK(world.wakes <= 128 * (place >= IN_ACCOUNTS && burst > 1 ? 160 : 250));
            end();
        }
    }
}

static void a_running_neighbour_does_not_rob_an_account_for_ever(void) {
    for_each_place(IN_ACCOUNTS) {
        begin_spent(place, 10);
        for (int turn = 0; turn < 1000; turn++) {
            release_oldest(1);
            take_one(&peers[10]);
            run_told(read_until_refused);
        }
        for (size_t i = 0; i < 10; i++)
            CHECK(peers[i].served >= 90);
        end();
    }
}

static void tenants_take_turns(void) {
    begin_spent(IN_ACCOUNTS, 0);
    weir_account *tenants[] = {peers[0].account, peers[1].account};
    for (size_t i = 0; i < 100; i++) {
        peers[i].account = open_account((weir_account_config){.parent = tenants[i >= 5]});
        CHECK(ask(&peers[i]));
    }
    for (int turn = 0; turn < 1900; turn++) {
        release_oldest(1);
        run_told(read_until_refused);
    }
    for (size_t i = 0; i < 100; i++)
        CHECK_EQ(peers[i].served, i < 5 ? 190 : 10);
    end();
}

/* It was told of the budget's room, but by the time that it comes its guarantee is free again. */
static void a_turn_that_a_guarantee_makes_needless_passes_on(void) {
    for_each_place(IN_ACCOUNTS) {
        begin(place);
        peers[0].account =
            open_account((weir_account_config){.parent = world.tenant, .guaranteed = BLOCK});
        struct piece own;
        CHECK(take_piece(peers, &own));
        while (take_one(&peers[10]))
            continue;
        for (size_t i = 0; i < 10; i++)
            CHECK(ask(&peers[i]));
        release_oldest(1);
        give_piece(&own);
        CHECK(world.wakes == 2 && take_one(peers) && peers[2].woken);
        end();
    }
}

/* The second is told with no offer, and so keeps its place, but is served all the same. */
static void a_new_wait_does_not_inherit_an_old_place(void) {
    for_each_place(IN_BUFPOOL) {
        for (int later = 0; later < 2; later++) {
            begin_spent(place, 2);
            release_oldest(1);
            release_oldest(1);
            CHECK(peers[1].woken && take_one(&peers[0]) && take_one(&peers[1]));
            for (size_t i = 3; i < 13; i++)
                CHECK(ask(&peers[i]));
            advance_clock(later ? 100 * MILLISECOND : 0);
            peers[1].size = later ? BLOCK : BLOCK / 2;
            CHECK(ask(&peers[1]));
            release_oldest(1);
            CHECK(peers[3].woken && peers[1].woken == 1);
            end();
        }
    }
}

static void offers_that_were_met_by_hits_do_not_dilute_later_ones(void) {
    for (enum place place = IN_BUFPOOL; place <= IN_HEAP; place++) {
        begin_spent(place, BLOCKS / 2);
        release_oldest(BLOCKS - 1);
        for (size_t i = 0; i < BLOCKS / 2; i++) {
            struct piece piece;
            CHECK(peers[i].woken && take_piece(&peers[i], &piece));
            give_piece(&piece);
        }
        while (take_one(&peers[99]))
            continue;
        for (size_t i = 100; i < 108; i++) {
            peers[i].size = ROOM / 2;
            CHECK(ask(&peers[i]));
        }
        release_oldest(BLOCKS / 2);
        struct piece piece;
        CHECK(peers[101].woken && !peers[102].woken && take_piece(&peers[100], &piece));
        give_piece(&piece);
        CHECK(peers[103].woken);
        end();
    }
}

static void one_may_wait_on_a_parent_and_come_through_its_own_account(void) {
    for_each_place(IN_ACCOUNTS) {
        begin_spent(place, 0);
        for (size_t i = 0; i < 10; i++) {
            peers[i].account = world.tenant;
            CHECK(ask(&peers[i]));
        }
        release_oldest(1);
        /* It turns out to need less, which leaves room for no whole block until that is back. */
        struct piece piece;
        peers[10].size = 1;
        CHECK(world.wakes == 2 && take_piece(&peers[10], &piece));
        give_piece(&piece);
        CHECK_EQ(world.wakes, 4);
        end();
    }
}

/* Its waiter is told at each of the guarantee's releases, which takes nothing from the budget. */
static void a_guarantee_does_not_use_up_its_tenants_turns(void) {
    begin(IN_ACCOUNTS);
    weir_account *tenant = peers[0].account;
    struct peer *sure = &peers[0], *sibling = &peers[1];
    sure->account = open_account((weir_account_config){.parent = tenant, .guaranteed = BLOCK});
    sibling->account = open_account((weir_account_config){.parent = tenant});
    struct piece own;
    CHECK(take_piece(sure, &own));
    for (size_t i = 2; i < 10; i++)
        read_until_refused(&peers[i]);
    CHECK(ask(sibling));
    for (int turn = 0; turn < 100; turn++) {
        CHECK(ask(sure));
        give_piece(&own);
        CHECK(world.told[--world.told_count] == sure && take_piece(sure, &own));
        release_oldest(1);
        run_until_quiet(read_until_refused);
    }
    CHECK(sibling->served >= 8);
    give_piece(&own);
    end();
}

static void a_tenant_counts_the_waiters_within_it(void) {
    begin_spent(IN_TENANT, 20);
    weir_account_stats stats;
    weir_account_get_stats(world.tenant, &stats);
    CHECK_EQ(stats.waiters, 20);
    CHECK(weir_waiter_cancel(&peers[7].waiter));
    release_oldest(2);
    weir_account_get_stats(world.tenant, &stats);
    CHECK_EQ(stats.waiters, 16);
    end();
}

static int datagrams[2];
static weir_chain received;

/* The first peer has a chain, and another datagram is always queued for it. */
static void receive_or_read(struct peer *peer) {
    static const char message[3 * BLOCK];
    if (peer != peers) {
        read_until_refused(peer);
        return;
    }
    do {
        size_t n;
        for (; !weir_chain_read(&received, datagrams[0], 4 * BLOCK, &n); peer->served++)
            CHECK(write(datagrams[1], message, sizeof message) == sizeof message);
    } while (!ask(peer));
    weir_chain_consume(&received, received.len);
}

/* The others have been robbed, so any room that it gives back within a read is held for them. */
static void a_reader_of_datagrams_gets_its_turns(void) {
    enum { COUNT = 20 };

    CHECK(!socketpair(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK, 0, datagrams));
    for_each_place(IN_ACCOUNTS) {
        begin_spent(place, COUNT);
        weir_chain_init_account(&received, peers->account);
        CHECK(place != IN_ACCOUNTS || write(datagrams[1], (char[3 * BLOCK]){0}, 3 * BLOCK) > 0);
        for (int turn = 0; turn < 2000; turn++) {
            release_oldest(1);
            if (turn < 100)
                take_one(&peers[COUNT]);
            run_told(receive_or_read);
        }
        CHECK(peers[0].served >= peers[1].served / 8);
        end();
    }
}

MAIN(CASE(a_release_wakes_as_many_as_it_serves), CASE(equals_get_equal_shares),
     CASE(a_running_neighbour_does_not_rob_an_account_for_ever), CASE(tenants_take_turns),
     CASE(a_turn_that_a_guarantee_makes_needless_passes_on),
     CASE(a_new_wait_does_not_inherit_an_old_place),
     CASE(offers_that_were_met_by_hits_do_not_dilute_later_ones),
     CASE(one_may_wait_on_a_parent_and_come_through_its_own_account),
     CASE(a_guarantee_does_not_use_up_its_tenants_turns),
     CASE(a_tenant_counts_the_waiters_within_it), CASE(a_reader_of_datagrams_gets_its_turns))

/* Callbacks that are told and never come, and what it costs to allow for them. */
#include "world.h"

static void a_turn_that_is_not_used_passes_on(void) {
    for_each_place(IN_BUFPOOL) {
        begin_spent(place, 20);
        release_oldest(1);
        CHECK(!weir_waiter_cancel(&peers[0].waiter) && peers[2].woken);
        size_t wakes = world.wakes;
        CHECK(wakes <= 4 && weir_maintain(NULL) <= 100 * MILLISECOND && world.wakes == wakes);
        advance_clock(100 * MILLISECOND);
        weir_maintain(NULL);
        CHECK_EQ(world.wakes, wakes + 2);
        advance_clock(100 * MILLISECOND);
        release_oldest(1);
        CHECK(world.wakes >= wakes + 4 && world.wakes <= wakes + 5);
        wakes = world.wakes;
        weir_account_close(world.told[wakes - 2]->account);
        CHECK_EQ(world.wakes > wakes, place >= IN_ACCOUNTS);
        end();
        CHECK(!weir_waiter_cancel(&peers[3].waiter)); /* though its budget has gone */
    }
}

/* Any one of them ignores its turn without a word. No time passes, and no more is released. */
static void one_that_never_comes_stops_nobody(void) {
    for_each_place(IN_BUFPOOL) {
        for (size_t silent = 0; silent < 9; silent++) {
            begin_spent(place, 10);
            release_oldest(1);
            for (size_t next = 0; next < world.told_count; next++) {
                struct piece piece;
                CHECK(next < 100);
                if (world.told[next] == &peers[silent])
                    continue;
                CHECK(take_piece(world.told[next], &piece));
                give_piece(&piece);
            }
            for (size_t i = 0; i < 10; i++)
                CHECK_EQ(peers[i].served, i != silent);
            end();
        }
    }
}

static void all_are_told_when_no_release_can_come(void) {
    for_each_place(IN_BUFPOOL) {
        begin_spent(place, 900);
        release_oldest(BLOCKS - 1);
        CHECK(world.wakes <= BLOCKS);
        release_oldest(1);
        CHECK_EQ(world.wakes, 900);
        /* One in three stays silent, so the rest may do so next. */
        world.told_count = 600;
        run_until_quiet(read_until_refused);
        world.wakes = 0;
        release_oldest(BLOCKS);
        CHECK(world.wakes == 600 || place >= IN_ACCOUNTS);
        /* Room is held for accounts that were robbed, but not for ever. */
        for (int turn = 0; world.end_out == world.first_out; turn++) {
            CHECK(turn <= 100 && world.told_count);
            if (!turn && place >= IN_ACCOUNTS)
                world.told[0] = world.told[world.told_count - 1], world.told_count = 1;
            run_told(read_until_refused);
            advance_clock(MILLISECOND);
        }
        end();
    }
}

static void read_once_and_ask(struct peer *peer) {
    do
        take_one(peer);
    while (!ask(peer));
}

/* The same with a new waiter for each wait, as a coroutine has. */
static void read_once_and_ask_anew(struct peer *peer) {
    peer->waiter = (weir_waiter){.ready = wake, .context = peer};
    read_once_and_ask(peer);
}

static void read_or_cancel(struct peer *peer) {
    if (peer->woken == 1 && peer->size == ROOM && world.wakes > 400)
        advance_clock(5 * MILLISECOND); /* the crowd takes seconds to come back */
    if (peer->woken == 1 && (peer - peers) % 4 == 3)
        weir_waiter_cancel(&peer->waiter);
    else
        read_once_and_ask(peer);
}

/* It acquires in one phase, and releases everything in the next. */
static void a_loop_that_empties_the_budget_wakes_few(void) {
    void (*const runs[])(struct peer *) = {read_once_and_ask, read_once_and_ask_anew,
                                           read_or_cancel};
    for_each_place(IN_BUFPOOL) {
        for (size_t form = 0; form < 2 * LENGTH(runs); form++) {
            size_t blocks = form % 2 ? 1 : 16;
            begin(place);
            for (size_t i = 0; i < 500; i++) {
                peers[i].size = ROOM / blocks;
                read_until_refused(&peers[i]);
            }
            for (int turn = 0; turn < 100; turn++) {
                world.wakes = 0;
                release_oldest(SIZE_MAX);
                run_until_quiet(runs[form / 2]);
                CHECK_EQ(world.end_out - world.first_out, blocks);
                CHECK(!turn ||
                      world.wakes <= (place < IN_ACCOUNTS ? 3 * blocks + 2 : 2 * blocks + 4));
                advance_clock(7 * MILLISECOND);
            }
            /* Then all that are told stay silent. */
            release_oldest(SIZE_MAX);
            for (int turn = 0; turn < 2; turn++) {
                advance_clock(100 * MILLISECOND);
                weir_maintain(NULL);
            }
            for (size_t i = 0; i < 500 && place < IN_ACCOUNTS; i++) /* some offers are firm */
                CHECK(!peers[i].waiting);
            end();
        }
    }
}

MAIN(CASE(a_turn_that_is_not_used_passes_on), CASE(one_that_never_comes_stops_nobody),
     CASE(all_are_told_when_no_release_can_come), CASE(a_loop_that_empties_the_budget_wakes_few))

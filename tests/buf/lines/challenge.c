/* Waiters that have no account, beside a connection that takes their room. */
#include "world.h"

static bool was_told(const struct peer *peer) {
    for (size_t i = 0; i < world.told_count; i++)
        if (world.told[i] == peer)
            return true;
    return false;
}

/* It takes back each block that it releases, and waits only when it is refused. */
static void nor_does_it_rob_those_that_have_no_account(void) {
    for (enum place place = IN_BUFPOOL; place <= IN_HEAP; place++) {
        for (size_t count = 1; count <= 100; count *= 10) {
            begin_spent(place, count);
            CHECK(ask(&peers[count]) && weir_waiter_cancel(&peers[count].waiter));
            peers[count].waiting = false;
            for (size_t turn = 0; turn < 100 * count; turn++) {
                release_oldest(1);
                if (!peers[count].waiting && !was_told(&peers[count]))
                    read_once(&peers[count]);
                run_told(read_until_refused);
            }
            for (size_t i = 0; i < count; i++)
                CHECK(peers[i].served >= (count == 1 ? 20 : 50));
            end();
        }
    }
}

/* It reads until it is refused, which looks just as if another had taken its room. */
static void one_with_no_rival_is_seldom_challenged(void) {
    for (enum place place = IN_BUFPOOL; place <= IN_HEAP; place++) {
        int challenges = 0;
        begin_spent(place, 1);
        for (int turn = 0; turn < 1000; turn++) {
            release_oldest(1);
            CHECK_EQ(world.told_count, 1);
            challenges += !take_one(peers);
            run_told(read_until_refused);
            CHECK_EQ(peers->served, turn + 1);
        }
        CHECK(challenges <= 1000 / 64);
        end();
    }
}

/* The other connection takes back each block that it releases, and never waits. */
static void a_lone_waiter_is_not_robbed_for_ever(void) {
    for (enum place place = IN_BUFPOOL; place <= IN_HEAP; place++) {
        begin_spent(place, 1);
        for (int turn = 0; turn < 1000; turn++) {
            release_oldest(1);
            take_one(&peers[1]);
            run_told(read_until_refused);
        }
        CHECK(peers->served >= 4);
        end();
    }
}

static void read_at_once(weir_waiter *waiter, void *object, int error) {
    CHECK(!object && !error);
    weir_bufpool_stats stats;
    weir_bufpool_get_stats(world.pool, &stats);
    CHECK_EQ(take_one(waiter->context), stats.bytes_in_use < ROOM);
    read_until_refused(waiter->context);
}

static void nor_is_a_callback_that_acquires_at_once(void) {
    begin_spent(IN_BUFPOOL, 10);
    for (size_t i = 0; i < 10; i++)
        peers[i].waiter.ready = read_at_once;
    for (int turn = 0; turn < 1000; turn++)
        release_oldest(1);
    for (size_t i = 0; i < 10; i++)
        CHECK_EQ(peers[i].served, 100);
    end();
}

/* It has had a turn. From then on it takes back each block that it releases, and asks for no more.
 */
static void one_turn_does_not_pass_every_challenge(void) {
    for (enum place place = IN_BUFPOOL; place <= IN_HEAP; place++) {
        begin_spent(place, 10);
        struct peer *robber = &peers[0];
        release_oldest(1);
        run_told(read_once);
        CHECK(robber->served == 1 && !robber->waiting);
        for (int turn = 0; !robber->waiting; turn++) {
            CHECK(turn < 20);
            release_oldest(1);
            read_once(robber);
            run_told(read_until_refused);
        }
        end();
    }
}

MAIN(CASE(nor_does_it_rob_those_that_have_no_account), CASE(one_with_no_rival_is_seldom_challenged),
     CASE(a_lone_waiter_is_not_robbed_for_ever), CASE(nor_is_a_callback_that_acquires_at_once),
     CASE(one_turn_does_not_pass_every_challenge))

/* Who is served when room is short. Each case runs in all four places where one can wait, on one
 * thread, with a clock that stands still: nothing here may depend on time passing. */
#include "buffers.h"
#include "cases.h"
#include "fake_clock.h"
#include <weir/account.h>
#include <weir/heap.h>
#include <weir/monitor.h>

enum { BLOCK = 1024, BLOCKS = 64, ROOM = BLOCKS * BLOCK, MOST_PEERS = 1000 };

enum place { IN_BUFPOOL, IN_HEAP, IN_ACCOUNTS, IN_TENANT, PLACES };

/* A block of either kind. */
struct piece {
    weir_buf buf;
    void *memory;
    size_t size;
};

static struct peer {
    weir_waiter waiter;
    weir_account *account;
    size_t size, served, woken;
    bool waiting;
} peers[MOST_PEERS];

/* The peers that have been told and are yet to run, and the blocks that are out, oldest first. */
static struct {
    enum place place;
    weir_bufpool *pool;
    weir_heap *heap;
    weir_account *tenant;
    struct peer *told[MOST_PEERS];
    size_t told_count, wakes;
    struct piece out[4 * BLOCKS];
    size_t first_out, end_out;
} world;

#define for_each_place(first) for (enum place place = (first); place < PLACES; place++)

static void wake(weir_waiter *waiter, void *object, int error) {
    struct peer *peer = waiter->context;
    CHECK(!object && (!error || error == ECANCELED) && peer->waiting);
    peer->waiting = false;
    peer->woken++;
    world.wakes++;
    world.told[world.told_count++] = peer;
}

static weir_account *open_account(weir_account_config config) {
    weir_account *account = weir_account_open(world.pool, &config);
    CHECK(account);
    return account;
}

static void begin(enum place place) {
    memset(&world, 0, sizeof world);
    world.place = place;
    if (place == IN_HEAP)
        CHECK((world.heap = weir_heap_create(&(weir_heap_config){.budget = ROOM})));
    else
        world.pool = BUFPOOL(.budget = place == IN_TENANT ? 4 * ROOM : ROOM);
    if (place == IN_TENANT)
        world.tenant = open_account((weir_account_config){.limit = ROOM});
    for (struct peer *peer = peers; peer < peers + MOST_PEERS; peer++) {
        *peer = (struct peer){.waiter = {.ready = wake, .context = peer}, .size = BLOCK};
        if (place >= IN_ACCOUNTS)
            peer->account = open_account((weir_account_config){.parent = world.tenant});
    }
}

static bool take_piece(struct peer *peer, struct piece *piece) {
    *piece = (struct piece){.size = peer->size};
    int error = world.heap      ? weir_alloc_timed(world.heap, peer->size, 0, &piece->memory)
                : peer->account ? weir_account_acquire(peer->account, peer->size, &piece->buf)
                                : weir_buf_acquire(world.pool, peer->size, &piece->buf);
    CHECK(!error || error == ENOBUFS);
    peer->served += !error;
    return !error;
}

static void give_piece(struct piece *piece) {
    if (world.heap)
        CHECK_EQ(weir_free(world.heap, piece->memory), 0);
    weir_buf_release(&piece->buf);
}

static bool take_one(struct peer *peer) {
    bool taken = take_piece(peer, &world.out[world.end_out % LENGTH(world.out)]);
    world.end_out += taken;
    return taken;
}

static void release_oldest(size_t count) {
    for (; count && world.first_out < world.end_out; count--)
        give_piece(&world.out[world.first_out++ % LENGTH(world.out)]);
}

/* False if there is room now. */
static bool ask(struct peer *peer) {
    peer->waiting = true;
    int error = world.heap      ? weir_heap_notify(world.heap, peer->size, &peer->waiter)
                : peer->account ? weir_account_notify(peer->account, peer->size, &peer->waiter)
                                : weir_bufpool_notify(world.pool, peer->size, &peer->waiter);
    CHECK(!error || error == EINPROGRESS);
    peer->waiting &= error != 0;
    return error;
}

/* As the manual has it: read until ENOBUFS, and then ask to be told. */
static void read_until_refused(struct peer *peer) {
    do
        while (take_one(peer))
            continue;
    while (!ask(peer));
}

/* One turn of an event loop. Those that are told meanwhile run in the next. */
static void run_told(void (*run)(struct peer *)) {
    static struct peer *turn[MOST_PEERS];
    size_t count = world.told_count;
    memcpy(turn, world.told, count * sizeof(struct peer *));
    world.told_count = 0;
    for (size_t i = 0; i < count; i++)
        run(turn[i]);
}

/* The last peer spends the room, and the first `count` wait. */
static void begin_spent(enum place place, size_t count) {
    begin(place);
    while (take_one(&peers[MOST_PEERS - 1]))
        continue;
    for (size_t i = 0; i < count; i++)
        CHECK(ask(&peers[i]));
}

static void end(void) {
    for (struct peer *peer = peers; peer < peers + MOST_PEERS; peer++)
        weir_waiter_cancel(&peer->waiter);
    release_oldest(SIZE_MAX);
    CHECK(!weir_bufpool_destroy(world.pool) && !weir_heap_destroy(world.heap));
    memset(&world, 0, sizeof world);
}

static void read_once(struct peer *peer) {
    while (!take_one(peer) && !ask(peer))
        continue;
}

static void run_until_quiet(void (*run)(struct peer *)) {
    for (int turn = 0; world.told_count; turn++) {
        CHECK(turn < 1000);
        run_told(run);
    }
}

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

/* The small ones either wait their turns too, or only try. A loop may turn often between releases.
 */
static void a_large_request_is_served_among_small_ones(void) {
    for_each_place(IN_BUFPOOL) {
        for (size_t turns = 0; turns <= 64; turns = turns ? 8 * turns : 1) {
            begin_spent(place, turns ? 20 : 0);
            struct peer *large = &peers[20];
            large->size = ROOM / 2;
            CHECK(ask(large));
            for (size_t releases = 0; !large->served; releases++) {
                CHECK(releases < (turns == 64 ? 5000 : turns == 8 ? 500 : 100));
                release_oldest(1);
                take_one(&peers[21]);
                for (size_t turn = 0; turn == 0 || turn < turns; turn++)
                    run_told(read_until_refused);
            }
            end();
        }
    }
}

static void a_hopeless_waiter_costs_others_little(void) {
    for_each_place(IN_BUFPOOL) {
        begin(place);
        CHECK(take_one(&peers[0]));
        for (size_t i = 1; i <= 100; i++) {
            peers[i].size = ROOM;
            CHECK(ask(&peers[i]));
        }
        for (int tries = 0; tries < 20000; tries++) {
            struct piece piece;
            if (take_piece(&peers[0], &piece))
                give_piece(&piece);
        }
        CHECK(peers[0].served > 18500 && peers[0].served < 20000);
        end();
    }
}

/* No release ever comes but the holder's own, so only its own calls can end the keeping. */
static void a_holder_that_needs_more_gets_it(void) {
    for_each_place(IN_BUFPOOL) {
        begin(place);
        struct peer *holder = &peers[0], *large = &peers[1];
        large->size = ROOM;
        CHECK(take_one(holder) && ask(large));
        for (int frames = 0; frames < 2000; frames++) {
            struct piece more;
            while (!take_piece(holder, &more)) {
                CHECK(!ask(holder) || world.told_count == 1);
                world.told_count = 0;
            }
            give_piece(&more);
        }
        CHECK(holder->woken > 0 && holder->woken < 250 && !large->woken);
        release_oldest(1);
        CHECK(large->woken && take_one(large));
        end();
    }
}

static void no_room_is_kept_for_a_waiter_that_its_own_limit_holds_back(void) {
    for_each_place(IN_ACCOUNTS) {
        begin_spent(place, 0);
        struct peer *large = &peers[0];
        large->size = ROOM / 2;
        CHECK(ask(large));
        do
            release_oldest(1);
        while (take_one(&peers[1]));
        CHECK(!weir_account_set_limit(large->account, BLOCK) && take_one(&peers[1]));
        end();
    }
}

/* The tenant's limit has starved one, and then has plenty, while the budget has nothing. */
static void a_line_that_keeps_room_does_not_poll_for_ever(void) {
    begin_spent(IN_TENANT, 0);
    struct peer *large = &peers[0], *small = &peers[1];
    large->size = ROOM / 2;
    CHECK(ask(large));
    do
        release_oldest(1);
    while (take_one(&peers[2]));
    weir_chain rest = take_all(world.pool, BLOCK);
    CHECK(!weir_account_set_limit(world.tenant, 2 * ROOM) && ask(small));
    for (int turn = 0; world.told_count; turn++) {
        CHECK(turn < 100);
        run_told(read_until_refused);
    }
    weir_chain_clear(&rest);
    CHECK(large->woken && small->woken);
    end();
}

/* With no account, only its size shows whose claim has come. */
static void two_starved_callbacks_both_get_their_room(void) {
    for (enum place place = IN_BUFPOOL; place <= IN_HEAP; place++) {
        begin_spent(place, 0);
        peers[0].size = 4 * BLOCK;
        peers[1].size = 16 * BLOCK;
        CHECK(ask(&peers[0]) && ask(&peers[1]));
        for (int turn = 0; turn < 40; turn++) { /* while the loop is busy elsewhere */
            release_oldest(1);
            if (turn < 30 || turn == 35)
                take_one(&peers[2]);
        }
        CHECK(peers[0].woken && take_one(&peers[0]));
        for (int turn = 0; !peers[1].woken; turn++) {
            CHECK(turn < 40);
            release_oldest(1);
            take_one(&peers[2]);
        }
        CHECK(take_one(&peers[1]));
        end();
    }
}

/* Small requests pass it until room is kept, and then that grows until it is told. */
static void starve_until_told(struct peer *large) {
    CHECK(ask(large));
    while (!large->woken) {
        release_oldest(1);
        take_one(&peers[2]);
    }
    world.told_count = 0;
}

/* It is told, and comes at once: by a hit, for less, or for the first of a chain's blocks. */
static void no_room_stays_held_for_one_that_has_come(void) {
    enum { AFTER_A_RELEASE, FOR_LESS, FOR_ONE_BLOCK, WAYS };

    for (int way = 0; way < WAYS; way++) {
        world.pool = BUFPOOL(CLASSES(BLOCK, 8 * BLOCK), .budget = ROOM);
        struct peer *large = &peers[0], *other = &peers[2];
        for (struct peer *peer = peers; peer <= other; peer++)
            *peer = (struct peer){.waiter = {.ready = wake, .context = peer}, .size = BLOCK};
        weir_buf spare = take(world.pool, 8 * BLOCK);
        while (take_one(other))
            continue;
        large->size = way == FOR_ONE_BLOCK ? 16 * BLOCK : 8 * BLOCK;
        large->account = way == FOR_ONE_BLOCK ? open_account((weir_account_config){0}) : NULL;
        starve_until_told(large);
        if (way == AFTER_A_RELEASE)
            weir_buf_release(&spare);
        large->size = way == FOR_LESS ? BLOCK : 8 * BLOCK;
        CHECK(take_one(large) || way == FOR_LESS);
        read_until_refused(other);
        CHECK(way == FOR_LESS || !world.told_count);
        for (int turn = 0; world.told_count; turn++) {
            CHECK(turn < 100);
            run_told(read_until_refused);
        }
        CHECK_EQ(bytes_of(world.pool).bytes_in_use, ROOM);
        weir_buf_release(&spare);
        end();
    }
}

static void room_is_held_for_all_the_blocks_of_an_add(void) {
    static const char reply[8 * BLOCK];
    for (int with_account = 0; with_account < 2; with_account++) {
        world.pool = BUFPOOL(CLASSES(BLOCK, 2 * BLOCK), .budget = ROOM);
        for (struct peer *peer = peers; peer < peers + 3; peer++)
            *peer = (struct peer){.waiter = {.ready = wake, .context = peer}, .size = BLOCK};
        while (take_one(&peers[2]))
            continue;
        weir_chain chain = chain_on(world.pool);
        if (with_account)
            weir_chain_init_account(&chain,
                                    peers->account = open_account((weir_account_config){0}));
        peers->size = sizeof reply;
        starve_until_told(peers);
        CHECK(!take_one(&peers[2]) && ask(&peers[1]));
        CHECK_EQ(weir_chain_add(&chain, reply, sizeof reply), 0);
        weir_chain_clear(&chain);
        end();
    }
}

static void other_large_blocks_do_not_take_a_starved_callbacks_room(void) {
    begin(IN_HEAP);
    CHECK_EQ(weir_heap_set_budget(world.heap, 4 * MIB), 0);
    peers[0].size = 3 * MIB;
    peers[2].size = 256 * KIB;
    while (take_one(&peers[2]))
        continue;
    CHECK(ask(peers));
    while (!peers->woken) {
        release_oldest(1);
        take_one(&peers[2]);
    }
    CHECK(!take_one(&peers[2]) && take_one(peers));
    end();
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

static void a_hopeless_callback_stops_others_for_a_bounded_time(void) {
    for_each_place(IN_BUFPOOL) {
        begin(place);
        peers[1].size = ROOM;
        CHECK(take_one(&peers[0]) && ask(&peers[1]));
        for (int tries = 0, refused = 0; tries < 100000; tries++) {
            advance_clock(10 * MILLISECOND);
            struct piece piece;
            refused = take_piece(&peers[0], &piece) ? 0 : refused + 1;
            CHECK(refused <= 120);
            if (!refused)
                give_piece(&piece);
        }
        end();
    }
}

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

static void a_guarantee_is_served_whatever_is_kept(void) {
    for_each_place(IN_ACCOUNTS) {
        begin(place);
        struct peer *sure = &peers[0], *large = &peers[1], *small = &peers[2];
        sure->account =
            open_account((weir_account_config){.parent = world.tenant, .guaranteed = BLOCK});
        struct piece own;
        CHECK(take_piece(sure, &own));
        while (take_one(small))
            continue;
        large->size = ROOM / 2;
        CHECK(ask(large) && ask(small));
        do
            release_oldest(1);
        while (take_one(&peers[3]));
        for (size_t turn = 1; turn <= 100; turn++) {
            CHECK(turn > 1 || ask(sure));
            give_piece(&own);
            CHECK(sure->woken && take_piece(sure, &own));
        }
        CHECK(!take_one(&peers[3]) && !large->woken);
        give_piece(&own);
        end();
    }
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

static size_t draw(uint64_t *random, size_t bound) {
    *random = *random * 6364136223846793005U + 1442695040888963407U;
    return (size_t)(*random >> 33) % bound;
}

/* Peers of many sizes, in nested accounts with limits and guarantees, beside room that never comes
 * back. Whenever nothing is out, somebody must have been told, and each that can fit gets an
 * eighth of an equal share of the bytes, or more. */
static void no_mix_of_waiters_comes_to_a_stop(void) {
    enum { COUNT = 24 };

    for (uint64_t seed = 0; seed < 40; seed++) {
        uint64_t random = seed;
        enum place place = (enum place)(seed % PLACES);
        begin(place);
        if (place == IN_TENANT && seed % 8 > 4) /* so that both limits bind */
            CHECK_EQ(weir_bufpool_set_budget(world.pool, ROOM + 4 * BLOCK), 0);
        struct piece stalled;
        peers[COUNT].size = ROOM / 4;
        CHECK(take_piece(&peers[COUNT], &stalled));
        for (size_t i = 0; i < COUNT; i++) {
            peers[i].size = i ? (size_t)BLOCK << draw(&random, 5) : ROOM;
            if (place < IN_ACCOUNTS || !i)
                continue;
            peers[i].account = open_account((weir_account_config){
                .parent =
                    draw(&random, 2) ? world.tenant : peers[COUNT + 1 + draw(&random, 3)].account,
                .limit = draw(&random, 3) * peers[i].size,
                .guaranteed = draw(&random, 2) * BLOCK / 2,
            });
        }
        for (size_t i = 0; i < COUNT; i++)
            read_until_refused(&peers[i]);
        for (int turn = 0; turn < 20000; turn++) {
            CHECK(world.told_count || world.first_out < world.end_out);
            release_oldest(draw(&random, 3));
            run_told(read_until_refused);
        }
        size_t bytes = 0;
        for (size_t i = 1; i < COUNT; i++)
            bytes += peers[i].served * peers[i].size;
        for (size_t i = 1; i < COUNT; i++)
            CHECK(peers[i].served * peers[i].size >= bytes / COUNT / 8);
        give_piece(&stalled);
        end();
    }
}

MAIN(CASE(one_with_no_rival_is_seldom_challenged), CASE(a_lone_waiter_is_not_robbed_for_ever),
     CASE(nor_is_a_callback_that_acquires_at_once), CASE(a_loop_that_empties_the_budget_wakes_few),
     CASE(what_can_never_fit_gets_one_error), CASE(an_account_hears_once_its_resume_bytes_are_free),
     CASE(a_guarantee_does_not_use_up_its_tenants_turns), CASE(one_that_never_comes_stops_nobody),
     CASE(nor_does_it_rob_those_that_have_no_account),
     CASE(offers_that_were_met_by_hits_do_not_dilute_later_ones),
     CASE(one_may_wait_on_a_parent_and_come_through_its_own_account),
     CASE(a_hopeless_callback_stops_others_for_a_bounded_time),
     CASE(no_room_stays_held_for_one_that_has_come),
     CASE(room_is_held_for_all_the_blocks_of_an_add),
     CASE(other_large_blocks_do_not_take_a_starved_callbacks_room),
     CASE(a_new_wait_does_not_inherit_an_old_place),
     CASE(a_line_that_keeps_room_does_not_poll_for_ever),
     CASE(no_room_is_kept_for_a_waiter_that_its_own_limit_holds_back),
     CASE(two_starved_callbacks_both_get_their_room),
     CASE(a_turn_that_a_guarantee_makes_needless_passes_on),
     CASE(a_release_wakes_as_many_as_it_serves), CASE(equals_get_equal_shares),
     CASE(a_running_neighbour_does_not_rob_an_account_for_ever), CASE(tenants_take_turns),
     CASE(a_turn_that_is_not_used_passes_on), CASE(all_are_told_when_no_release_can_come),
     CASE(a_large_request_is_served_among_small_ones), CASE(a_hopeless_waiter_costs_others_little),
     CASE(a_holder_that_needs_more_gets_it), CASE(any_amount_can_be_waited_for),
     CASE(a_guarantee_is_served_whatever_is_kept), CASE(a_tenant_counts_the_waiters_within_it),
     CASE(a_lower_budget_refuses_those_that_cannot_fit), CASE(no_mix_of_waiters_comes_to_a_stop))

/* Room that is kept for a large request, and what that costs the others. */
#include "world.h"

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

/* Its limit keeps room for it, and has enough, but not yet its `resume_bytes`. */
static void a_starved_waiter_that_has_not_resumed_stops_no_other_account(void) {
    begin(IN_ACCOUNTS);
    struct peer *large = &peers[0], *small = &peers[1], *other = &peers[2];
    large->account = small->account =
        open_account((weir_account_config){.limit = 8 * BLOCK, .resume_bytes = 8 * BLOCK});
    large->size = 4 * BLOCK;
    while (take_one(small))
        continue;
    CHECK(ask(large));
    do
        release_oldest(1);
    while (take_one(small));
    release_oldest(3);
    while (take_one(other))
        continue;
    CHECK(ask(other));
    release_oldest(3);
    weir_buf_release(&world.out[--world.end_out % LENGTH(world.out)].buf);
    CHECK(other->woken && !large->woken);
    release_oldest(1);
    CHECK(large->woken);
    end();
}

static void add_or_read(struct peer *peer) {
    static const char reply[3 * BLOCK];
    if (peer->size != sizeof reply) {
        read_until_refused(peer);
        return;
    }
    weir_chain chain;
    weir_chain_init_account(&chain, peer->account);
    do
        while (!weir_chain_add(&chain, reply, sizeof reply))
            peer->served++;
    while (!ask(peer));
    weir_chain_clear(&chain);
}

/* The room for its later blocks must not be offered to others as it takes the first. They have been
 * robbed, so that room would be held for them. */
static void an_add_that_takes_smaller_blocks_gets_its_turns(void) {
    enum { COUNT = 20 };

    world.pool = BUFPOOL(CLASSES(BLOCK, 4 * BLOCK), .budget = ROOM);
    for (struct peer *peer = peers; peer <= peers + COUNT; peer++)
        *peer = (struct peer){.waiter = {.ready = wake, .context = peer},
                              .account = open_account((weir_account_config){0}),
                              .size = peer == peers ? 3 * BLOCK : BLOCK};
    while (take_one(&peers[COUNT]))
        continue;
    for (size_t i = 0; i < COUNT; i++)
        CHECK(ask(&peers[i]));
    for (int turn = 0; turn < 2000; turn++) {
        release_oldest(1);
        if (turn < 100)
            take_one(&peers[COUNT]);
        run_told(add_or_read);
    }
    CHECK(peers[0].served >= peers[1].served / 3);
    end();
}

/* The tenant has room for the medium one, but keeps it for the large. The budget has none. */
static void a_waiter_that_the_budget_has_starved_passes_its_tenants_keeping(void) {
    begin(IN_TENANT);
    struct peer *large = &peers[0], *medium = &peers[1], *small = &peers[2], *outsider = &peers[3];
    large->size = 16 * BLOCK;
    medium->size = 4 * BLOCK;
    outsider->account = NULL;
    for (int blocks = 0; blocks < BLOCKS - 8; blocks++)
        CHECK(take_one(small));
    weir_chain rest = take_all(world.pool, BLOCK);
    CHECK(ask(large) && ask(medium));
    do
        release_oldest(1);
    while (take_one(small));
    CHECK(weir_account_refused_by(small->account) == world.tenant && !take_one(outsider));

    weir_chain_consume(&rest, 3 * BLOCK);
    CHECK(medium->woken && !large->woken);
    CHECK(!take_one(outsider) && !take_one(small) && take_one(medium));

    /* The tenant goes on keeping, so the large one only has its turn later. */
    weir_chain_clear(&rest);
    while (!large->woken) {
        CHECK(!take_one(small));
        release_oldest(1);
    }
    CHECK(take_one(large));
    end();
}

MAIN(CASE(a_large_request_is_served_among_small_ones), CASE(a_hopeless_waiter_costs_others_little),
     CASE(a_holder_that_needs_more_gets_it),
     CASE(no_room_is_kept_for_a_waiter_that_its_own_limit_holds_back),
     CASE(a_line_that_keeps_room_does_not_poll_for_ever),
     CASE(two_starved_callbacks_both_get_their_room),
     CASE(no_room_stays_held_for_one_that_has_come),
     CASE(room_is_held_for_all_the_blocks_of_an_add),
     CASE(other_large_blocks_do_not_take_a_starved_callbacks_room),
     CASE(a_hopeless_callback_stops_others_for_a_bounded_time),
     CASE(a_guarantee_is_served_whatever_is_kept),
     CASE(a_starved_waiter_that_has_not_resumed_stops_no_other_account),
     CASE(an_add_that_takes_smaller_blocks_gets_its_turns),
     CASE(a_waiter_that_the_budget_has_starved_passes_its_tenants_keeping))

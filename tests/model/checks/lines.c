/* A budget's lines: turns, offers and kept room. No time passes here unless a thread sleeps, so a
 * callback that is left to a timer is a deadlock. */
#include "common.h"
#include <weir/account.h>

enum { BLOCK = 8, BLOCKS = 4, PEERS = 5 };

static weir_bufpool *buffers;
static weir_account *tenant;
static weir_buf held[BLOCKS];

static struct peer {
    weir_waiter waiter;
    weir_account *account; /* or NULL */
    mailbox told;
    int wakes;
} peers[PEERS];

static void wake(weir_waiter *waiter, void *object, int error) {
    struct peer *peer = waiter->context;
    REQUIRE(!object && (!error || error == ECANCELED));
    model_tally(&peer->wakes, 1);
    post(&peer->told, peer);
}

static int wakes_of(int index) {
    return model_tally(&peers[index].wakes, 0);
}

static bool acquire(int index, size_t blocks, weir_buf *buf) {
    weir_account *account = peers[index].account;
    return !(account ? weir_account_acquire(account, blocks * BLOCK, buf)
                     : weir_buf_acquire(buffers, blocks * BLOCK, buf));
}

/* False if there is room now. */
static bool ask(int index, size_t blocks) {
    struct peer *peer = &peers[index];
    store_relaxed(&peer->told, NULL);
    int error = peer->account ? weir_account_notify(peer->account, blocks * BLOCK, &peer->waiter)
                              : weir_bufpool_notify(buffers, blocks * BLOCK, &peer->waiter);
    REQUIRE(!error || error == EINPROGRESS);
    return error;
}

static void acquire_in_turn(int index, size_t blocks, weir_buf *buf) {
    while (!acquire(index, blocks, buf))
        if (ask(index, blocks))
            collect(&peers[index].told);
}

/* What is short is the budget or a tenant's limit. The peers may have accounts in any case. */
static void spend_all(bool with_accounts) {
    static const size_t sizes[] = {BLOCK, 2 * BLOCK, BLOCKS * BLOCK};
    bool by_limit = with_accounts && one_in(2);
    buffers = weir_bufpool_create(&(weir_bufpool_config){
        .sizes = sizes, .size_count = 3, .budget = (size_t)(by_limit ? 3 : 1) * BLOCKS * BLOCK});
    REQUIRE(buffers);
    if (by_limit || (with_accounts && one_in(2)))
        tenant = weir_account_open(buffers,
                                   &(weir_account_config){.limit = by_limit ? BLOCKS * BLOCK : 0});
    for (int i = 0; i < PEERS; i++) {
        peers[i].waiter = (weir_waiter){.ready = wake, .context = &peers[i]};
        if (with_accounts)
            peers[i].account = weir_account_open(buffers, &(weir_account_config){.parent = tenant});
    }
    for (int i = 0; i < BLOCKS; i++)
        REQUIRE(acquire(PEERS - 1, 1, &held[i]));
}

static void all_is_spent(void) {
    spend_all(!one_in(3));
}

static void no_room_stays_kept(void) {
    for (int i = 0; i < PEERS; i++)
        weir_waiter_cancel(&peers[i].waiter);
    for (int i = 0; i < BLOCKS; i++)
        weir_buf_release(&held[i]);
    REQUIRE(acquire(PEERS - 1, BLOCKS, &held[0]));
    weir_buf_release(&held[0]);
    REQUIRE(!weir_bufpool_destroy(buffers));
}

static void three_wait(void) {
    all_is_spent();
    for (int i = 0; i < 3; i++)
        REQUIRE(ask(i, 1));
}

static void release_one(int index) {
    weir_buf_release(&held[index]);
}

static void four_wait(void) {
    three_wait();
    REQUIRE(ask(3, 1));
}

static void at_most_one_more_was_told_than_fits(void) {
    REQUIRE(wakes_of(0) == 1 && wakes_of(1) == 1 && !wakes_of(3));
    no_room_stays_kept();
}

CHECK(each_release_wakes_one_waiter_in_turn, 2, four_wait, release_one,
      at_most_one_more_was_told_than_fits)

static weir_buf first_served;

static void two_of_four_have_come(void) {
    spend_all(true);
    for (int i = 0; i < 4; i++)
        REQUIRE(ask(i, 1));
    weir_buf_release(&held[3]);
    REQUIRE(wakes_of(0) == 1 && wakes_of(1) == 1 && !wakes_of(2));
    REQUIRE(acquire(0, 1, &first_served) && !acquire(1, 1, &held[3]) && ask(1, 1));
}

static void release_or_look(int index) {
    if (index)
        weir_account_get_stats(peers[index].account, &(weir_account_stats){0});
    else
        weir_buf_release(&first_served);
}

/* The next may stay silent, so the one behind it must hear too. */
static void two_more_were_told(void) {
    REQUIRE(wakes_of(1) == 2 && wakes_of(2) == 1);
    no_room_stays_kept();
}

CHECK(one_that_has_come_is_not_counted_on_again, 2, two_of_four_have_come, release_or_look,
      two_more_were_told)

/* One block goes round. Each waiter uses it, or passes its turn on in one of the ways there are. */
static void use_or_pass_on(int index) {
    struct peer *peer = &peers[index];
    if (!index)
        weir_buf_release(&held[0]);
    collect(&peer->told);
    if (one_in(2)) {
        weir_buf buf;
        acquire_in_turn(index, 1, &buf);
        weir_buf_release(&buf);
    } else if (peer->account && one_in(2)) {
        weir_account_close(peer->account);
    } else {
        weir_waiter_cancel(&peer->waiter);
    }
}

CHECK(a_turn_is_used_or_passed_on, 3, three_wait, use_or_pass_on, no_room_stays_kept)

static int silent;

static void one_of_three_is_silent(void) {
    three_wait();
    silent = one_in(2);
}

static void use_in_spite_of_silence(int index) {
    weir_buf buf;
    if (!index)
        weir_buf_release(&held[0]);
    index = index ? 2 : !silent;
    collect(&peers[index].told);
    acquire_in_turn(index, 1, &buf);
    weir_buf_release(&buf);
}

CHECK(one_that_never_comes_stops_nobody, 2, one_of_three_is_silent, use_in_spite_of_silence,
      no_room_stays_kept)

static void release_the_rest(int index) {
    weir_buf_release(&held[index]);
    weir_buf_release(&held[index + 2]);
}

static void three_wait_for_much(void) {
    all_is_spent();
    for (int i = 0; i < 3; i++)
        REQUIRE(ask(i, BLOCKS));
}

static void all_were_told(void) {
    REQUIRE(wakes_of(0) && wakes_of(1) && wakes_of(2));
    no_room_stays_kept();
}

CHECK(all_are_told_when_no_release_is_to_come, 2, three_wait_for_much, release_the_rest,
      all_were_told)

/* Leaves room for one block, which is kept for a request for all of them. */
static void one_is_starved(void) {
    all_is_spent();
    REQUIRE(ask(0, BLOCKS));
    for (int i = 0; i < WEIR_MOST_OVERTAKEN; i++) {
        weir_buf_release(&held[0]);
        REQUIRE(acquire(1, 1, &held[0]));
    }
    weir_buf_release(&held[0]);
}

/* A refusal follows each release, which would use up the patience if a rise did not restore it. */
static void release_and_overtake(int index) {
    weir_buf buf;
    if (index) {
        collect(&peers[0].told);
        return;
    }
    for (int i = 1; i < BLOCKS; i++) {
        REQUIRE(!acquire(1, 1, &buf));
        weir_buf_release(&held[i]);
    }
    REQUIRE(!acquire(1, 1, &buf) && acquire(0, BLOCKS, &held[0]));
}

CHECK(room_is_kept_for_a_starved_callback_while_it_grows, 2, one_is_starved, release_and_overtake,
      no_room_stays_kept)

/* Nothing is released until these have had one more block each. */
static void need_a_little_more(int index) {
    weir_buf more;
    if (!peers[0].account && one_in(2))
        REQUIRE(!weir_buf_acquire_timed(buffers, BLOCK, WEIR_FOREVER, &more));
    else
        acquire_in_turn(index + 1, 1, &more);
    weir_buf_release(&more);
}

CHECK(kept_room_does_not_stop_a_holder_that_needs_more, 2, one_is_starved, need_a_little_more,
      no_room_stays_kept)

/* It is refused only once, which leaves the line some patience, and then nothing else happens. */
static void wait_for_a_little_more(int index) {
    weir_buf more = {0};
    if (!peers[0].account && one_in(2))
        REQUIRE(!weir_buf_acquire_timed(buffers, BLOCK, WEIR_FOREVER, &more));
    else if (ask(index + 1, 1))
        collect(&peers[index + 1].told);
    weir_buf_release(&more);
}

CHECK(kept_room_needs_no_further_call_to_end, 1, one_is_starved, wait_for_a_little_more,
      no_room_stays_kept)

/* No block of this size has been built yet, so the first to come must drop the lock. */
static void three_wait_for_two_blocks(void) {
    all_is_spent();
    for (int i = 0; i < 3; i++)
        REQUIRE(ask(i, 2));
}

static void release_or_come(int index) {
    weir_buf_release(&held[index]);
    if (index)
        return;
    collect(&peers[0].told);
    REQUIRE(acquire(0, 2, &held[0]) && !wakes_of(2));
}

CHECK(a_turn_lasts_while_its_class_is_opened, 2, three_wait_for_two_blocks, release_or_come,
      no_room_stays_kept)

static void rob_a_waiter(bool with_accounts) {
    spend_all(with_accounts);
    REQUIRE(ask(0, 1) && ask(1, 1) && weir_waiter_cancel(&peers[1].waiter));
    weir_buf_release(&held[0]);
    REQUIRE(acquire(1, 1, &held[0]) && !acquire(0, 1, &(weir_buf){0}) && ask(0, 1));
}

static void an_account_has_been_robbed(void) {
    rob_a_waiter(true);
}

static void come_or_rob(int index) {
    weir_buf buf;
    if (index) {
        weir_buf_release(&held[0]);
        REQUIRE(!acquire(1, 1, &buf));
        post(&peers[1].told, &peers[1]);
        return;
    }
    collect(&peers[0].told);
    REQUIRE(acquire(0, 1, &buf));
    collect(&peers[1].told);
    weir_buf_release(&buf);
}

CHECK(an_account_is_not_robbed_of_its_turn_twice, 2, an_account_has_been_robbed, come_or_rob,
      no_room_stays_kept)

static void one_with_no_account_has_been_robbed(void) {
    rob_a_waiter(false);
}

static int has_come;

/* Whichever comes first is challenged. If that is the robber, it has to wait its turn. */
static void come_or_be_challenged(int index) {
    weir_buf buf;
    if (index) {
        weir_buf_release(&held[0]);
        bool robs = acquire(1, 1, &buf);
        REQUIRE(!robs || model_tally(&has_come, 0));
        if (!robs && ask(1, 1))
            collect(&peers[1].told);
        else
            REQUIRE(model_tally(&has_come, 0));
        if (!robs)
            acquire_in_turn(1, 1, &buf);
    } else {
        collect(&peers[0].told);
        model_tally(&has_come, 1);
        acquire_in_turn(0, 1, &buf);
    }
    weir_buf_release(&buf);
}

CHECK(a_robber_with_no_account_is_challenged, 2, one_with_no_account_has_been_robbed,
      come_or_be_challenged, no_room_stays_kept)

/* Peer 2 has a guarantee, and uses it. The rest is kept. */
static void a_guarantee_is_in_use(void) {
    spend_all(true);
    weir_buf_release(&held[1]);
    peers[2].account =
        weir_account_open(buffers, &(weir_account_config){.parent = tenant, .guaranteed = BLOCK});
    REQUIRE(peers[2].account && acquire(2, 1, &held[1]) && ask(0, 2));
    for (int i = 0; i < WEIR_MOST_OVERTAKEN; i++) {
        weir_buf_release(&held[0]);
        REQUIRE(acquire(1, 1, &held[0]));
    }
    REQUIRE(ask(2, 1));
}

static void release_or_rely(int index) {
    weir_buf buf;
    if (index) {
        weir_buf_release(&held[1]);
        return;
    }
    collect(&peers[2].told);
    REQUIRE(acquire(2, 1, &buf));
    weir_buf_release(&buf);
}

static void close_the_guarantee(void) {
    weir_account_close(peers[2].account);
    no_room_stays_kept();
}

CHECK(a_guarantee_is_told_and_served_while_room_is_kept, 2, a_guarantee_is_in_use, release_or_rely,
      close_the_guarantee)

static weir_chain input, output;

/* A chain has the last byte of the only block that its account may have, and another the rest. */
static void a_full_block_is_shared(void) {
    spend_all(true);
    weir_buf_release(&held[0]);
    weir_chain_init_account(&input, peers[0].account);
    REQUIRE(!weir_chain_add(&input, (char[BLOCK]){0}, BLOCK));
    REQUIRE(!weir_chain_move(&output, &input, BLOCK - 1));
}

static void add_or_send(int index) {
    if (index) {
        weir_chain_consume(&output, 1);
        weir_chain_clear(&output);
        return;
    }
    while (weir_chain_add(&input, "x", 1))
        if (ask(0, 1))
            collect(&peers[0].told);
}

static void clear_the_input(void) {
    weir_chain_clear(&input);
    no_room_stays_kept();
}

CHECK(a_chain_hears_when_its_block_is_no_longer_shared, 2, a_full_block_is_shared, add_or_send,
      clear_the_input)

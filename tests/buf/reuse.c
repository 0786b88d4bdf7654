/* Chains that are refused a block, and make do with the space in their own. */
#include "waiters.h"
#include <criterion/criterion.h>
#include <fcntl.h>
#include <sys/socket.h>
#include <weir/account.h>

enum { BLOCK = 4096, TAIL = 10 };

static weir_bufpool *pool;
static weir_account *account;
static weir_chain in, out;
static struct request request;
static unsigned char stream[4 * BLOCK];
static size_t fed, taken; /* bytes of the stream */
static int ends[2];

static int feed_by_add(size_t n) {
    return weir_chain_add(&in, stream + fed, n);
}

static int feed_by_commit(size_t n) {
    weir_buf room;
    int error = weir_chain_reserve(&in, n, &room);
    if (!error)
        memcpy(room.data, stream + fed, n);
    return error ? error : weir_chain_commit(&in, &room, n);
}

static int feed_by_read(size_t n) {
    static unsigned char unread[BLOCK];
    size_t got;
    CHECK_EQ(write(ends[1], stream + fed, n), n);
    int error = weir_chain_read(&in, ends[0], n, &got);
    CHECK_EQ(error ? (size_t)read(ends[0], unread, n) : got, n);
    return error;
}

static int (*const feeds[])(size_t) = {feed_by_add, feed_by_commit, feed_by_read};

static void feed(size_t way, size_t n) {
    CHECK_EQ(feeds[way](n), 0);
    fed += n;
    check_bytes(&in, stream + taken, fed - taken);
}

static void consume_all_but(size_t left) {
    taken += in.len - left;
    weir_chain_consume(&in, in.len - left);
}

/* The chain fills one block, which is the whole budget. */
static void begin(size_t guaranteed) {
    for (size_t i = 0; i < sizeof stream; i++)
        stream[i] = (unsigned char)(i % 251);
    pool = BUFPOOL(.budget = BLOCK);
    CHECK((account = weir_account_open(pool, &(weir_account_config){.guaranteed = guaranteed})));
    weir_chain_init_account(&in, account);
    CHECK(!socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
    request_init(&request);
    fed = taken = 0;
    feed(0, BLOCK);
}

static void end(void) {
    weir_waiter_cancel(&request.waiter);
    weir_chain_clear(&in);
    weir_account_close(account);
    destroy_bufpool(pool);
    close(ends[0]);
    close(ends[1]);
}

static void move_all_but_the_tail(void) {
    taken += in.len - TAIL;
    CHECK_EQ(weir_chain_move(&out, &in, in.len - TAIL), 0);
}

static int notify(void) {
    return weir_account_notify(account, 1, &request.waiter);
}

TestSuite(reuse, .timeout = 60);

Test(reuse, a_waiter_hears_of_space_in_its_own_block) {
    enum { CONSUMED, MOVED_BEFORE_THE_REFUSAL, MOVED_AFTER_IT, CAUSES };

    for (size_t way = 0; way < LENGTH(feeds); way++) {
        for (int cause = 0; cause < CAUSES; cause++) {
            for (int asks_first = 0; asks_first < 2; asks_first++) {
                begin(BLOCK);
                if (cause == MOVED_BEFORE_THE_REFUSAL)
                    move_all_but_the_tail();
                CHECK_EQ(feeds[way](100), ENOBUFS);
                CHECK(!asks_first || notify() == EINPROGRESS);
                CHECK_EQ(request.answers, 0);
                if (cause == MOVED_AFTER_IT)
                    move_all_but_the_tail();
                if (cause == CONSUMED)
                    consume_all_but(TAIL);
                weir_chain_clear(&out);
                CHECK(asks_first ? request.answers == 1 && !request.error : notify() == 0);
                feed(way, 100);
                end();
            }
        }
    }
}

Test(reuse, too_little_space_does_not_make_the_loop_spin) {
    begin(BLOCK);
    CHECK_EQ(feed_by_add(100), ENOBUFS);
    weir_chain_consume(&in, 1);
    CHECK(notify() == 0 && feed_by_add(100) == ENOBUFS && notify() == EINPROGRESS);
    weir_chain_consume(&in, 99);
    CHECK(request.answers == 1 && !feed_by_add(100));
    end();
}

Test(reuse, a_pullup_hears_when_its_block_is_no_longer_shared) {
    begin(BLOCK);
    consume_all_but(BLOCK / 2);
    feed(0, TAIL);
    CHECK_EQ(weir_chain_share(&out, &in, 0, 1), 0);
    const void *whole;
    CHECK(weir_chain_pullup(&in, in.len, &whole) == ENOBUFS && notify() == EINPROGRESS);
    weir_chain_clear(&out);
    CHECK(request.answers == 1 && !weir_chain_pullup(&in, in.len, &whole));
    end();
}

Test(reuse, a_smaller_addition_does_not_make_a_larger_one_miss_its_space) {
    for (size_t way = 0; way < LENGTH(feeds); way++) {
        for (int wraps = 0; wraps < 2; wraps++) {
            begin(BLOCK);
            consume_all_but(wraps ? BLOCK - 100 : 0);
            if (!wraps)
                feed(0, BLOCK - 100);
            CHECK_EQ(feed_by_add(1000), ENOBUFS);
            CHECK_EQ(notify(), EINPROGRESS);
            feed(way, TAIL);
            consume_all_but(2 * TAIL);
            CHECK_EQ(request.answers, 1);
            feed(0, 1000);
            end();
        }
    }
}

Test(reuse, room_that_comes_back_unused_does_not_make_the_loop_spin) {
    enum { READ, COMMIT, RELEASE, WAYS };

    for (int way = 0; way < WAYS; way++) {
        for (int wraps = 0; wraps < 2; wraps++) {
            begin(BLOCK);
            CHECK(!fcntl(ends[0], F_SETFL, O_NONBLOCK));
            consume_all_but(wraps ? BLOCK - 100 : 0);
            if (!wraps)
                feed(0, BLOCK - 100);
            CHECK_EQ(feed_by_add(1000), ENOBUFS);
            weir_buf room;
            size_t got;
            if (way == READ)
                CHECK_EQ(weir_chain_read(&in, ends[0], 1000, &got), EAGAIN);
            else
                CHECK_EQ(weir_chain_reserve(&in, 1, &room), 0);
            if (way == COMMIT)
                CHECK_EQ(weir_chain_commit(&in, &room, 0), 0);
            if (way == RELEASE)
                weir_buf_release(&room);
            CHECK_EQ(notify(), EINPROGRESS);
            move_all_but_the_tail();
            weir_chain_clear(&out);
            CHECK_EQ(request.answers, 1);
            end();
        }
    }
}

Test(reuse, a_commit_tells_of_the_room_that_it_gives_back) {
    enum { AT_THE_END, WRAPPED, IN_A_NEW_BLOCK, PLACES };

    for (int place = 0; place < PLACES; place++) {
        begin(BLOCK);
        consume_all_but(place == WRAPPED ? TAIL : 0);
        if (place == AT_THE_END)
            feed(0, BLOCK - 200);
        weir_buf room;
        CHECK_EQ(weir_chain_reserve(&in, place == IN_A_NEW_BLOCK ? BLOCK : 1, &room), 0);
        CHECK(feed_by_add(100) == ENOBUFS && notify() == EINPROGRESS);
        size_t n = place == IN_A_NEW_BLOCK ? BLOCK / 2 : 1;
        memcpy(room.data, stream + fed, n);
        fed += n;
        CHECK(!weir_chain_commit(&in, &room, n) && request.answers == 1);
        feed(0, 100);
        end();
    }
}

Test(reuse, other_waiters_do_not_use_up_the_news) {
    begin(BLOCK);
    CHECK_EQ(feed_by_add(100), ENOBUFS);
    consume_all_but(TAIL);
    struct request others[7];
    for (struct request *other = others; other < others + LENGTH(others); other++) {
        request_init(other);
        CHECK_EQ(weir_account_notify(account, 1, &other->waiter), 0);
        request_init(other);
        CHECK_EQ(weir_account_notify(account, 1, &other->waiter), EINPROGRESS);
    }
    CHECK_EQ(notify(), 0);
    CHECK_EQ(notify(), EINPROGRESS);
    end();
}

Test(reuse, every_waiter_of_a_crowded_account_hears) {
    enum { CROWD = 1000 };

    static struct request others[CROWD];
    for (int asks_first = 0; asks_first < 2; asks_first++) {
        begin(BLOCK);
        for (struct request *other = others; other < others + CROWD; other++) {
            request_init(other);
            CHECK_EQ(weir_account_notify(account, 1, &other->waiter), EINPROGRESS);
        }
        CHECK_EQ(feed_by_add(100), ENOBUFS);
        CHECK(!asks_first || notify() == EINPROGRESS);
        consume_all_but(TAIL);
        CHECK(asks_first ? request.answers == 1 : notify() == 0);
        feed(0, 100);
        for (struct request *other = others; other < others + CROWD; other++) {
            CHECK_EQ(other->answers, 1);
            CHECK_EQ(weir_account_charge(account, 1), ENOBUFS);
            request_init(other);
            CHECK_EQ(weir_account_notify(account, 1, &other->waiter), EINPROGRESS);
        }
        end();
    }
}

Test(reuse, one_refusal_tells_once_however_much_follows) {
    for (int shared = 0; shared < 2; shared++) {
        begin(BLOCK);
        for (int i = 0; shared && i < 3; i++)
            CHECK_EQ(weir_chain_share(&out, &in, 0, 1), 0);
        CHECK_EQ(feed_by_add(100), ENOBUFS);
        int told = 0;
        for (size_t i = 0; i < 100; i++, told += request.answers) {
            weir_waiter_cancel(&request.waiter);
            request_init(&request);
            CHECK_EQ(notify(), EINPROGRESS);
            weir_chain_consume(i % 2 ? &out : &in, 1);
        }
        CHECK_EQ(told, 1 + shared);
        end();
    }
}

/* Whole lines are consumed as soon as they are there, so each gap is a number of whole lines. */
Test(reuse, a_stream_that_is_never_empty_gives_way_to_those_who_wait) {
    const size_t lines[] = {100, 333, 1000};
    for (size_t i = 0; i < 2 * LENGTH(lines); i++) {
        size_t line = lines[i / 2], reads = 0, got;
        begin(0);
        ask(&request, pool, BLOCK);
        for (consume_all_but(in.len % line); in.len; consume_all_but(in.len % line)) {
            CHECK(++reads < 10 * line);
            weir_buf room;
            if (i % 2) {
                CHECK(!weir_chain_reserve(&in, 1, &room) &&
                      !weir_chain_commit(&in, &room, room.len));
                continue;
            }
            send(ends[1], stream, BLOCK, MSG_DONTWAIT);
            CHECK_EQ(weir_chain_read(&in, ends[0], BLOCK, &got), 0);
        }
        CHECK_EQ(request.answers, 1);
        end();
    }
}

Test(reuse, a_stream_that_wraps_round_holds_nothing_outside_the_budget) {
    for (size_t way = 0; way < LENGTH(feeds); way++) {
        begin(0);
        ask(&request, pool, BLOCK);
        consume_all_but(TAIL);
        while (!feeds[way](1))
            fed++;
        CHECK_EQ(in.len, BLOCK);
        check_bytes(&in, stream + taken, in.len);
        end();
    }
}

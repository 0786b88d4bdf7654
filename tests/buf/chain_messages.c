/* Reading and writing chains where the descriptor carries messages: each is whole, or an error. */
#include "buffers.h"
#include "input.h"
#include <criterion/criterion.h>
#include <limits.h>
#include <netinet/in.h>
#include <sys/eventfd.h>
#include <sys/inotify.h>
#include <sys/socket.h>
#include <weir/account.h>

static weir_bufpool *pool;
static weir_chain chain;
static unsigned char bytes[64 * KIB];

static void set_up(void) {
    pool = BUFPOOL(.budget = 128 * KIB);
    chain = chain_on(pool);
    input_from_seed(bytes, sizeof bytes, 1);
}

TestSuite(messages, .init = set_up);

struct ends {
    int in, out;
};

enum carrier { DATAGRAMS, SEQUENCED_PACKETS, UDP, PACKET_PIPE, CARRIERS };

static struct ends open_udp(void) {
    int type = SOCK_DGRAM | SOCK_NONBLOCK;
    struct ends ends = {socket(AF_INET, type, 0), socket(AF_INET, type, 0)};
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    CHECK(!bind(ends.in, (struct sockaddr *)&address, sizeof address));
    CHECK(!getsockname(ends.in, (struct sockaddr *)&address, &(socklen_t){sizeof address}));
    CHECK(!connect(ends.out, (struct sockaddr *)&address, sizeof address));
    return ends;
}

/* Reads block, since loopback may deliver a datagram after its send has returned. */
static struct ends open_ends(enum carrier carrier) {
    int pair[2];
    if (carrier == PACKET_PIPE)
        CHECK(!pipe2(pair, O_DIRECT));
    else if (carrier != UDP)
        CHECK(!socketpair(AF_UNIX, carrier == DATAGRAMS ? SOCK_DGRAM : SOCK_SEQPACKET, 0, pair));
    struct ends ends = carrier == UDP ? open_udp() : (struct ends){pair[0], pair[1]};
    CHECK(!fcntl(ends.in, F_SETFL, 0));
    return ends;
}

static void send_message(struct ends ends, size_t size) {
    CHECK_EQ(write(ends.out, bytes, size), size);
}

static void expect_message(struct ends ends, size_t max, size_t size) {
    size_t n;
    errno = EDOM;
    CHECK_EQ(weir_chain_read(&chain, ends.in, max, &n), 0);
    CHECK(errno == EDOM && n == size);
    check_bytes(&chain, bytes, size);
    weir_chain_consume(&chain, size);
}

static void expect_error(struct ends ends, size_t max, int error) {
    size_t n = 1, len = chain.len, in_use = bytes_of(pool).bytes_in_use;
    CHECK_EQ(weir_chain_read(&chain, ends.in, max, &n), error);
    CHECK(!n && chain.len == len && bytes_of(pool).bytes_in_use == in_use);
}

Test(messages, one_stays_queued_exactly_until_the_budget_has_room_for_it) {
    for (enum carrier carrier = 0; carrier < CARRIERS; carrier++) {
        struct ends ends = open_ends(carrier);
        for (size_t size = 255; size <= PIPE_BUF; size += size % 256 == 1 ? 254 : 1) {
            weir_chain held = take_all(pool, 256);
            send_message(ends, size);
            send_message(ends, 1);
            for (size_t room = 0; room < size; room += 256) {
                expect_error(ends, 64 * KIB, ENOBUFS);
                weir_chain_consume(&held, 256);
            }
            expect_message(ends, 64 * KIB, size);
            expect_message(ends, 64 * KIB, 1);
            weir_chain_clear(&held);
        }
    }
}

Test(messages, the_room_in_the_last_block_does_not_cut_one) {
    for (enum carrier carrier = 0; carrier < CARRIERS; carrier++) {
        struct ends ends = open_ends(carrier);
        CHECK_EQ(weir_chain_add(&chain, bytes, 200), 0);
        weir_chain held = take_all(pool, 256), poolless = {0};
        send_message(ends, 57);
        expect_error(ends, KIB, ENOBUFS);
        size_t n;
        CHECK_EQ(weir_chain_move(&poolless, &chain, 200), 0);
        CHECK_EQ(weir_chain_read(&poolless, ends.in, KIB, &n), EINVAL);
        weir_chain_clear(&poolless);
        expect_message(ends, KIB, 57);
        weir_chain_clear(&held);
    }
}

Test(messages, one_that_is_too_long_for_max_or_for_sixteen_blocks_is_an_error) {
    chain = chain_on(pool = BUFPOOL(CLASSES(256)));
    for (enum carrier carrier = 0; carrier < PACKET_PIPE; carrier++) {
        struct ends ends = open_ends(carrier);
        const size_t limits[][2] = {{1000, 1000}, {64 * KIB, 16 * 256}};
        for (size_t i = 0; i < LENGTH(limits); i++) {
            size_t max = limits[i][0], longest = limits[i][1];
            send_message(ends, longest + 1);
            send_message(ends, longest);
            expect_error(ends, max, EMSGSIZE);
            expect_message(ends, max, longest);
        }
    }
}

Test(messages, a_packet_that_is_too_long_for_max_is_an_error) {
    struct ends ends = open_ends(PACKET_PIPE);
    for (size_t max = 1; max < PIPE_BUF; max += 1 + max) {
        send_message(ends, max + 1);
        send_message(ends, max);
        send_message(ends, 1);
        expect_error(ends, max, EMSGSIZE);
        expect_message(ends, max, max);
        expect_message(ends, max, 1);
    }
}

Test(messages, one_that_could_never_fit_is_dropped_and_any_other_waits) {
    enum { LIMIT, PARENTS_LIMIT, OTHERS_GUARANTEES, BOUNDS, MOST = 3 * KIB };

    for (int i = 0; i < BOUNDS * CARRIERS * 2; i++) {
        int bound = i / 2 % BOUNDS;
        struct ends ends = open_ends((enum carrier)(i / 2 / BOUNDS));
        weir_account *other = weir_account_open(
            pool, &(weir_account_config){.limit = bound == PARENTS_LIMIT ? MOST + 255 : 0,
                                         .guaranteed =
                                             bound == OTHERS_GUARANTEES ? 128 * KIB - MOST : 0});
        weir_account *account = weir_account_open(
            pool, &(weir_account_config){.parent = bound == PARENTS_LIMIT ? other : NULL,
                                         .limit = bound == LIMIT ? MOST : 0,
                                         .guaranteed = 512});
        weir_chain_init_account(&chain, account);
        size_t charge = i % 2 ? KIB : 0;
        CHECK_EQ(weir_account_charge(account, charge), 0);
        send_message(ends, MOST + 1);
        send_message(ends, MOST);
        expect_error(ends, 64 * KIB, EMSGSIZE);
        if (charge)
            expect_error(ends, 64 * KIB, ENOBUFS);
        CHECK_EQ(weir_account_uncharge(account, charge), 0);
        expect_message(ends, 64 * KIB, MOST);
        weir_account_close(account);
        weir_account_close(other);
    }
}

Test(messages, a_number_may_pass_from_any_kind_to_any_other) {
    for (int i = 0; i < CARRIERS * CARRIERS; i++) {
        struct ends old = open_ends((enum carrier)(i / CARRIERS));
        struct ends new = open_ends((enum carrier)(i % CARRIERS));
        for (size_t first = 10; first <= 11; first++) {
            int number = dup(old.in);
            send_message(old, 10);
            expect_message((struct ends){number, -1}, 10, 10);
            CHECK_EQ(dup2(new.in, number), number);
            send_message(new, first);
            if (first == 10)
                expect_message((struct ends){number, -1}, 10, 10);
            else
                expect_error((struct ends){number, -1}, 10, EMSGSIZE);
            close(number);
        }
    }
}

Test(messages, records_are_whole_wherever_a_block_ends) {
    int counter = eventfd(0, EFD_NONBLOCK);
    for (size_t spare = 0; spare <= 8; spare++) {
        uint64_t value = 0x0102030405060708, found = 0;
        weir_chain out = chain_on(pool);
        size_t n;
        CHECK_EQ(weir_chain_wrap(&out, &value, spare, NULL, NULL), 0);
        CHECK_EQ(weir_chain_add(&out, (char *)&value + spare, 8 - spare), 0);
        CHECK(!weir_chain_write(&out, counter, &n) && n == 8);
        CHECK_EQ(weir_chain_add(&chain, bytes, 256 - spare), 0);
        weir_chain held = take_all(pool, 256);
        if (spare < 8)
            expect_error((struct ends){counter, -1}, KIB, ENOBUFS);
        weir_chain_clear(&held);
        CHECK(!weir_chain_read(&chain, counter, KIB, &n) && n == 8);
        CHECK(weir_chain_peek(&chain, 256 - spare, &found, 8) == 8 && found == value);
        weir_chain_clear(&chain);
    }
}

Test(messages, every_event_of_inotify_arrives) {
    int watcher = inotify_init1(IN_NONBLOCK);
    CHECK_EQ(weir_chain_add(&chain, bytes, 1), 0);
    for (size_t i = 0, n; i < 40; i++) {
        CHECK(!inotify_rm_watch(watcher, inotify_add_watch(watcher, "/", IN_DELETE_SELF)));
        CHECK(!weir_chain_read(&chain, watcher, 4 * KIB, &n) && n == sizeof(struct inotify_event));
    }
}

Test(messages, streams_of_every_kind_make_do_with_a_short_budget) {
    int pair[2], terminal = posix_openpt(O_RDWR | O_NOCTTY);
    CHECK(!pipe2(pair, O_NONBLOCK) && terminal >= 0 && !unlockpt(terminal));
    weir_chain held = take_all(pool, 256);
    weir_chain_consume(&held, 256);
    expect_error((struct ends){pair[0], pair[1]}, KIB, EAGAIN);

    memset(bytes, 0, sizeof bytes);
    const struct ends streams[] = {
        {pair[0], pair[1]},
        {terminal, open(ptsname(terminal), O_RDWR | O_NOCTTY)},
        {open("/dev/zero", O_RDONLY), open("/dev/null", O_WRONLY)},
    };
    for (size_t i = 0; i < LENGTH(streams); i++) {
        send_message(streams[i], 512);
        expect_message(streams[i], KIB, 256);
        expect_message(streams[i], KIB, 256);
    }
    close(pair[1]);
    expect_message(streams[0], KIB, 0);
    weir_chain_clear(&held);
}

static void *read_one(void *ends) {
    expect_message(*(struct ends *)ends, KIB, 100);
    return NULL;
}

Test(messages, a_read_with_a_short_budget_blocks_and_can_be_cancelled) {
    weir_chain held = take_all(pool, 256);
    weir_chain_consume(&held, 256);
    for (enum carrier carrier = 0; carrier < CARRIERS; carrier++) {
        struct ends ends = open_ends(carrier);
        for (int cancel = 0; cancel < 2; cancel++) {
            pthread_t thread = thread_start(read_one, &ends);
            AWAIT(bytes_of(pool).bytes_in_use > held.len);
            if (cancel)
                pthread_cancel(thread);
            else
                send_message(ends, 100);
            CHECK(thread_join(thread) == (cancel ? PTHREAD_CANCELED : NULL));
            CHECK_EQ(bytes_of(pool).bytes_in_use, held.len);
        }
    }
    weir_chain_clear(&held);
}

Test(messages, a_shutdown_ends_a_read_with_a_short_budget, .timeout = 10) {
    weir_chain held = take_all(pool, 256);
    weir_chain_consume(&held, 256);
    for (enum carrier carrier = 0; carrier < PACKET_PIPE; carrier++) {
        struct ends ends = open_ends(carrier);
        shutdown(ends.in, SHUT_RD); /* which works on UDP too, though it gives ENOTCONN */
        expect_message(ends, KIB, 0);
    }
    weir_chain_clear(&held);
}

/* A chain of `count` pieces, each the first `size` of the bytes. */
static weir_chain repeated(size_t count, size_t size) {
    weir_chain pieces = chain_on(pool);
    weir_buf buf = take(pool, size);
    memcpy(buf.data, bytes, size);
    for (size_t i = 0; i < count; i++) {
        weir_buf piece = slice_of(&buf, 0, size);
        CHECK_EQ(weir_chain_append(&pieces, &piece), 0);
    }
    weir_buf_release(&buf);
    return pieces;
}

Test(messages, a_chain_of_any_number_of_pieces_is_written_as_one) {
    const size_t counts[] = {256, 257, IOV_MAX + 1};
    for (enum carrier carrier = 0; carrier < CARRIERS; carrier++) {
        struct ends ends = open_ends(carrier);
        for (size_t i = 0; i < 2 * LENGTH(counts); i++) {
            size_t size = 3 * counts[i / 2], n;
            weir_chain out = repeated(counts[i / 2], 3);
            errno = EDOM;
            CHECK(!(i % 2 && carrier != PACKET_PIPE ? weir_chain_send(&out, ends.out, 0, &n)
                                                    : weir_chain_write(&out, ends.out, &n)));
            CHECK(errno == EDOM && n == size && !out.len);
            unsigned char received[PIPE_BUF];
            CHECK_EQ(read(ends.in, received, sizeof received), size);
            for (size_t offset = 0; offset < size; offset += 3)
                CHECK(!memcmp(received + offset, bytes, 3));
        }
    }
}

Test(messages, a_chain_that_is_too_long_for_one_is_kept_and_none_of_it_is_sent) {
    struct ends ends = open_ends(UDP);
    const size_t shapes[][2] = {{1000, 100}, {20000, 64 * KIB}};
    for (size_t i = 0; i < LENGTH(shapes); i++) {
        weir_chain out = repeated(shapes[i][0], shapes[i][1]);
        size_t n;
        CHECK_EQ(weir_chain_send(&out, ends.out, 0, &n), EMSGSIZE);
        CHECK(!n && out.len == shapes[i][0] * shapes[i][1]);
        weir_chain_clear(&out);
    }
    send_message(ends, 1);
    expect_message(ends, 64 * KIB, 1);
}

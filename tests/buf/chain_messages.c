/* Reading and writing chains where the descriptor carries messages: each is whole, or an error. */
#include "buffers.h"
#include "input.h"
#include <criterion/criterion.h>
#include <limits.h>
#include <netinet/in.h>
#include <sys/socket.h>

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

Test(messages, a_socket_that_takes_over_a_pipes_number_is_noticed) {
    struct ends ends = open_ends(PACKET_PIPE), sockets = open_ends(DATAGRAMS);
    send_message(ends, 10);
    expect_message(ends, 10, 10);
    CHECK_EQ(dup2(sockets.in, ends.in), ends.in);
    send_message(sockets, 11);
    send_message(sockets, 10);
    expect_error(ends, 10, EMSGSIZE);
    expect_message(ends, 10, 10);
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

/* The scene and calls of chains. The pieces share one block, so that only their number grows. */
#include "scaling.h"

#include <fcntl.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>
#include <weir/io.h>

enum { PIECES = 1, PIECE = 4096, HEADER = 16 };

static weir_bufpool *pool;
static weir_buf whole;
static weir_chain chain, other;
static unsigned char header[HEADER];

static void append_piece(void) {
    weir_buf piece;
    CHECK(!weir_buf_slice(&whole, 0, PIECE, &piece) && !weir_chain_append(&chain, &piece));
}

static void with_pieces(void) {
    CHECK((pool = weir_bufpool_create(&(weir_bufpool_config){0})));
    CHECK(!weir_buf_acquire(pool, PIECE, &whole));
    memset(whole.data, 1, PIECE);
    weir_chain_init(&chain, pool);
    weir_chain_init(&other, pool);
    for (size_t i = 0; i < many; i++)
        append_piece();
}

static void tear_down(void) {
    weir_chain_clear(&chain);
    weir_chain_clear(&other);
    weir_buf_release(&whole);
    CHECK(!weir_bufpool_destroy(pool));
}

static void append_and_consume(void) {
    TIME_OFTEN(append_piece(); weir_chain_consume(&chain, PIECE));
}

static void append_as_many_again(void) {
    TIME(many, for (size_t i = 0; i < many; i++) append_piece());
}

static void add(void) {
    TIME_OFTEN(CHECK(!weir_chain_add(&chain, header, HEADER)));
}

static void peek_at(size_t piece) {
    CHECK(weir_chain_peek(&chain, piece * PIECE, header, HEADER) == HEADER);
}

static void peek_rising(void) {
    TIME(many, for (size_t i = 0; i < many; i++) peek_at(i));
}

static void peek_at_random(void) {
    uint64_t seed = 1;
    TIME_OFTEN(peek_at(random_below(&seed, many)));
}

static void share_rising(void) {
    TIME(
        many, for (size_t i = 0; i < many; i++) {
            CHECK(!weir_chain_share(&other, &chain, i * PIECE, HEADER));
            weir_chain_clear(&other);
        });
}

static void share_all(void) {
    TIME(1, CHECK(!weir_chain_share(&other, &chain, 0, chain.len)));
}

static void move_one(void) {
    TIME_OFTEN(CHECK(!weir_chain_move(&other, &chain, PIECE));
               CHECK(!weir_chain_move(&chain, &other, PIECE)));
}

static void move_half(void) {
    TIME(1, CHECK(!weir_chain_move(&other, &chain, chain.len / 2)));
}

static void pull_up(void) {
    const void *bytes;
    for (size_t i = 0; i < STRETCHES; i++) {
        TIME(1, CHECK(!weir_chain_pullup(&chain, PIECE + HEADER, &bytes)));
        weir_chain_consume(&chain, PIECE + PIECE);
    }
}

static void describe(void) {
    struct iovec vector[16];
    TIME_OFTEN(CHECK(weir_chain_iovec(&chain, vector, COUNT(vector)) == COUNT(vector)));
}

static void consume_all(void) {
    TIME(1, weir_chain_consume(&chain, chain.len));
}

static void clear(void) {
    TIME(1, weir_chain_clear(&chain));
}

static void read_one(void) {
    int fd = open("/dev/zero", O_RDONLY);
    size_t n;
    TIME_OFTEN(CHECK(!weir_chain_read(&chain, fd, PIECE, &n) && n));
    close(fd);
}

static void write_all(void) {
    int fd = open("/dev/null", O_WRONLY);
    size_t n;
    TIME(1, CHECK(!weir_chain_write(&chain, fd, &n) && !chain.len));
    close(fd);
}

static void send_until_full(void) {
    int ends[2], room = 8 * PIECE;
    size_t n;
    CHECK(!socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
    CHECK(!setsockopt(ends[0], SOL_SOCKET, SO_SNDBUF, &room, sizeof room));
    TIME(1, CHECK(!weir_chain_send(&chain, ends[0], MSG_DONTWAIT, &n) && chain.len));
    close(ends[0]);
    close(ends[1]);
}

static const struct scene scenes[] = {{PIECES, "pieces", 160, with_pieces}, {0}};

static const struct call calls[] = {
    {"weir_chain_append and consume", append_and_consume, PIECES, 0},
    {"weir_chain_append that grows", append_as_many_again, PIECES, 0},
    {"weir_chain_add", add, PIECES, 0},
    {"weir_chain_peek at rising offsets", peek_rising, PIECES, 0},
    {"weir_chain_peek at random offsets", peek_at_random, PIECES, 0},
    {"weir_chain_share at rising offsets", share_rising, PIECES, 0},
    {"weir_chain_share of all", share_all, 0, PIECES},
    {"weir_chain_move of one", move_one, PIECES, 0},
    {"weir_chain_move of half", move_half, 0, PIECES},
    {"weir_chain_pullup", pull_up, PIECES, 0},
    {"weir_chain_iovec of 16", describe, PIECES, 0},
    {"weir_chain_consume of all", consume_all, 0, PIECES},
    {"weir_chain_clear", clear, 0, PIECES},
    {"weir_chain_read", read_one, PIECES, 0},
    {"weir_chain_write of all", write_all, 0, PIECES},
    {"weir_chain_send until the socket is full", send_until_full, PIECES, 0},
    {0},
};

const struct subject chain_subject = {scenes, calls, tear_down};

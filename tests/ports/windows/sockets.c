/* Chains read and send through Winsock, on the loopback interface. */
#include "common.h"

#include <weir/io.h>

enum { BLOCK = 256, BUDGET = 64 * 1024, MANY_PIECES = 300 };

static weir_bufpool *pool;
static weir_chain in, out;
static char text[200000], copy[sizeof text];

static SOCKET bound_socket(int type, struct sockaddr_in *address) {
    SOCKET bound = socket(AF_INET, type, 0);
    int size = sizeof *address;
    *address = (struct sockaddr_in){.sin_family = AF_INET};
    address->sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    CHECK(!bind(bound, (struct sockaddr *)address, size));
    CHECK(!getsockname(bound, (struct sockaddr *)address, &size));
    return bound;
}

static void connect_pair(int type, SOCKET *sender, SOCKET *receiver) {
    struct sockaddr_in address, unused;
    SOCKET server = *receiver = bound_socket(type, &address);
    *sender = bound_socket(type, &unused);
    CHECK(type != SOCK_STREAM || !listen(server, 1));
    CHECK(!connect(*sender, (struct sockaddr *)&address, sizeof address));
    if (type == SOCK_STREAM) {
        *receiver = accept(server, NULL, NULL);
        closesocket(server);
    }
}

static void never_block(SOCKET socket) {
    CHECK(!ioctlsocket(socket, (long)FIONBIO, &(u_long){1}));
}

static void expect_text(size_t from, size_t size) {
    CHECK_EQ(weir_chain_peek(&in, 0, copy, sizeof copy), size);
    CHECK(!memcmp(copy, text + from, size));
    weir_chain_clear(&in);
}

static void a_stream_arrives_whole_and_then_ends(void) {
    SOCKET sender, receiver;
    size_t n;
    connect_pair(SOCK_STREAM, &sender, &receiver);
    never_block(sender);
    never_block(receiver);
    CHECK_EQ(weir_chain_read(&in, receiver, BLOCK, &n), EAGAIN);

    for (size_t at = 0; at < sizeof text; at += 500)
        CHECK_EQ(weir_chain_wrap(&out, text + at, 500, NULL, NULL), 0);
    for (size_t received = 0; received < sizeof text; received += n) {
        int error = weir_chain_send(&out, sender, 0, &n);
        CHECK(!error || error == EAGAIN);
        error = weir_chain_read(&in, receiver, sizeof text, &n);
        CHECK(error ? error == EAGAIN : n > 0);
        expect_text(received, n);
    }

    CHECK(!shutdown(sender, SD_SEND));
    CHECK_EQ(weir_chain_add(&out, text, 10), 0);
    CHECK_EQ(weir_chain_write(&out, sender, &n), EPIPE);
    CHECK_EQ(out.len, 10);
    weir_chain_clear(&out);
    CHECK(!ioctlsocket(receiver, (long)FIONBIO, &(u_long){0}));
    CHECK_EQ(weir_chain_read(&in, receiver, BLOCK, &n), 0);
    CHECK_EQ(n, 0);
    closesocket(sender);
    closesocket(receiver);
    CHECK_EQ(weir_chain_read(&in, receiver, BLOCK, &n), ENOTSOCK);
}

static void send_message(SOCKET sender, size_t pieces, size_t each) {
    size_t n;
    for (size_t i = 0; i < pieces; i++)
        CHECK_EQ(weir_chain_wrap(&out, text + i * each, each, NULL, NULL), 0);
    CHECK_EQ(weir_chain_send(&out, sender, 0, &n), 0);
    CHECK_EQ(n, pieces * each);
}

static void a_message_is_never_cut(void) {
    SOCKET sender, receiver;
    size_t n;
    connect_pair(SOCK_DGRAM, &sender, &receiver);
    send_message(sender, MANY_PIECES, 4);
    CHECK_EQ(weir_chain_read(&in, receiver, 2000, &n), 0);
    expect_text(0, MANY_PIECES * 4);

    send_message(sender, 1, 1000);
    CHECK_EQ(weir_chain_read(&in, receiver, 999, &n), EMSGSIZE);
    CHECK_EQ(in.len, 0);

    /* One that the budget could never hold is dropped. One that must wait for room stays queued. */
    send_message(sender, 1, 1400);
    send_message(sender, 1, 1500);
    CHECK_EQ(weir_bufpool_set_budget(pool, 3 * BLOCK), 0);
    CHECK_EQ(weir_chain_read(&in, receiver, 2000, &n), EMSGSIZE);
    CHECK_EQ(weir_bufpool_set_budget(pool, 8 * BLOCK), 0);
    CHECK_EQ(weir_chain_add(&out, text, 5 * BLOCK), 0);
    CHECK_EQ(weir_chain_read(&in, receiver, 2000, &n), ENOBUFS);
    weir_chain_clear(&out);
    CHECK_EQ(weir_bufpool_set_budget(pool, BUDGET), 0);
    CHECK_EQ(weir_chain_read(&in, receiver, 2000, &n), 0);
    expect_text(0, 1500);
    closesocket(sender);
    closesocket(receiver);
}

int main(void) {
    WSADATA winsock;
    CHECK(!WSAStartup(MAKEWORD(2, 2), &winsock));
    for (size_t i = 0; i < sizeof text; i++)
        text[i] = (char)(i % 251);
    pool = weir_bufpool_create(
        &(weir_bufpool_config){.sizes = &(size_t){BLOCK}, .size_count = 1, .budget = BUDGET});
    CHECK(pool);
    weir_chain_init(&in, pool);
    weir_chain_init(&out, pool);
    a_stream_arrives_whole_and_then_ends();
    a_message_is_never_cut();
    CHECK_EQ(weir_bufpool_destroy(pool), 0);
    return 0;
}

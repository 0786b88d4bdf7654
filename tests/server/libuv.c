/* Runs the manual's libuv callbacks, which the build cuts out of docs/buffers.md, with a limit far
 * smaller than the stream. Another thread frees the blocks, and only once reading has stopped. */
#include "libuv_manual.h"

#include <err.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

enum { TOTAL = 1 << 20, LIMIT = 4 * READ_SIZE };

static unsigned char sent[TOTAL], received[TOTAL];
static size_t received_len;
static int stops;
static int sender_fd;

static void require(bool condition, const char *what) {
    if (!condition)
        errx(EXIT_FAILURE, "failed: %s", what);
}

static void send_all(void *unused) {
    (void)unused;
    require(write(sender_fd, sent, TOTAL) == TOTAL, "write");
    close(sender_fd);
}

static void consume(void *input) {
    received_len += weir_chain_peek(input, 0, received + received_len, TOTAL - received_len);
    weir_chain_clear(input);
}

static void consume_if_stopped(uv_check_t *check) {
    struct peer *peer = check->data;
    weir_account_stats stats;
    weir_account_get_stats(peer->account, &stats);
    if (stats.waiters == 0)
        return;
    require(!uv_is_active((uv_handle_t *)peer->stream), "reading stops at the limit");
    stops++;
    uv_thread_t consumer;
    require(uv_thread_create(&consumer, consume, &peer->input) == 0, "uv_thread_create");
    uv_thread_join(&consumer);
}

static void close_handle(uv_handle_t *handle, void *unused) {
    (void)unused;
    uv_close(handle, NULL);
}

void on_input(struct peer *peer, int status) {
    require(status == 0 || status == UV_EOF, "no error");
    if (status == UV_EOF)
        uv_walk(peer->stream->loop, close_handle, NULL);
}

/* Plays libuv's part, since a socket would join such small writes. */
static void trickle(struct peer *peer) {
    for (size_t at = 0; at < 16384; at += 4) {
        uv_buf_t buf;
        on_alloc((uv_handle_t *)peer->stream, 65536, &buf);
        require(buf.len >= 4, "there is room");
        memcpy(buf.base, sent + at, 4);
        on_read(peer->stream, 4, &buf);
    }
    weir_account_stats stats;
    weir_account_get_stats(peer->account, &stats);
    require(stats.bytes_in_use == 16384, "16 KiB cost 16 KiB");
    require(weir_chain_find(&peer->input, 0, sent, 16384) == 0, "they are whole");
    weir_chain_clear(&peer->input);
}

int main(void) {
    for (size_t i = 0; i < TOTAL; i++)
        sent[i] = (unsigned char)(i % 251);
    int pair[2];
    require(socketpair(AF_UNIX, SOCK_STREAM, 0, pair) == 0, "socketpair");
    sender_fd = pair[1];

    weir_bufpool *pool = weir_bufpool_create(&(weir_bufpool_config){0});
    require(pool, "weir_bufpool_create");
    uv_loop_t *loop = uv_default_loop();
    uv_pipe_t stream;
    uv_check_t check;
    struct peer peer = {
        .stream = (uv_stream_t *)&stream,
        .waiter = {.ready = wake_loop, .context = &peer.resume},
        .account = weir_account_open(pool, &(weir_account_config){.limit = LIMIT}),
    };
    weir_chain_init_account(&peer.input, peer.account);
    require(peer.account && uv_pipe_init(loop, &stream, false) == 0 &&
                uv_pipe_open(&stream, pair[0]) == 0 &&
                uv_async_init(loop, &peer.resume, start_reading) == 0 &&
                uv_check_init(loop, &check) == 0 && uv_check_start(&check, consume_if_stopped) == 0,
            "setting up");
    stream.data = peer.resume.data = check.data = &peer;

    trickle(&peer);
    uv_thread_t sender;
    require(uv_thread_create(&sender, send_all, NULL) == 0, "uv_thread_create");
    start_reading(&peer.resume);
    uv_run(loop, UV_RUN_DEFAULT);
    uv_thread_join(&sender);
    consume(&peer.input);

    require(received_len == TOTAL && memcmp(sent, received, TOTAL) == 0, "every byte arrives");
    require(stops >= TOTAL / LIMIT - 1, "the limit stops reading");
    require(weir_bufpool_destroy(pool) == 0, "no buffer is left in use");
    return uv_loop_close(loop) == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}

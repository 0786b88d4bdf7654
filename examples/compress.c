/* Worker threads share a few zlib streams. A stream costs about 256 KiB to set up, so the pool
 * builds one only when all others are in use, keeps it between messages, and is trimmed when the
 * traffic stops. A worker that waits too long sends its message uncompressed. */
#include "support.h"

#include <errno.h>
#include <inttypes.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <time.h>
#include <weir/typed.h>
#include <zlib.h>

enum { MAX_WORKERS = 256, MESSAGE_SIZE = 8192, BURSTS = 2, IDLE_MS = 20 };

WEIR_DEFINE_POOL(stream, z_stream);

static size_t workers = 8, streams = 3, messages = 100, patience_ms = 50;
static stream_pool *pool;
static atomic_size_t open_streams, begun, compressed, sent_plain, bytes_out;

/* zlib's state points back at its z_stream, which is safe because objects never move. */
static int open_stream(void *object, void *context) {
    (void)context;
    z_stream *stream = memset(object, 0, sizeof *stream);
    if (deflateInit(stream, Z_DEFAULT_COMPRESSION) != Z_OK)
        return ENOMEM;
    check(++open_streams <= streams, "more streams are open than the capacity allows");
    return 0;
}

static int reset_stream(void *object, void *context) {
    (void)context;
    return deflateReset(object) != Z_OK; /* the pool discards one that will not reset */
}

static void close_stream(void *object, void *context) {
    (void)context;
    deflateEnd(object);
    open_streams--;
}

static void write_message(char *text, size_t id) {
    for (size_t length = 0, line = 0; length < MESSAGE_SIZE; line++)
        length += (size_t)snprintf(text + length, MESSAGE_SIZE - length,
                                   "message %zu, sensor %zu: %zu\n", id, line, id * line % 997);
}

static void send_message(size_t id) {
    char text[MESSAGE_SIZE];
    Bytef packed[2 * MESSAGE_SIZE], unpacked[MESSAGE_SIZE];
    write_message(text, id);

    z_stream *stream;
    int error = stream_pool_acquire_timed(pool, (int64_t)patience_ms * 1000000, &stream);
    if (error == ETIMEDOUT) {
        sent_plain++;
        bytes_out += sizeof text;
        return;
    }
    must(error, "cannot get a stream");
    stream->next_in = (Bytef *)text;
    stream->avail_in = sizeof text;
    stream->next_out = packed;
    stream->avail_out = sizeof packed;
    check(deflate(stream, Z_FINISH) == Z_STREAM_END, "deflate failed");
    uLong packed_size = stream->total_out;
    must(stream_pool_release(pool, stream), "cannot release a stream");

    uLong size = sizeof unpacked;
    check(uncompress(unpacked, &size, packed, packed_size) == Z_OK && size == sizeof text &&
              memcmp(unpacked, text, size) == 0,
          "a message did not survive the round trip");
    compressed++;
    bytes_out += packed_size;
}

static void *work(void *unused) {
    for (size_t i = 0; i < messages; i++)
        send_message(begun++);
    return unused;
}

/* Trims after every quiet spell, until `total` messages have gone. If a worker was only slow, no
 * harm is done: trimming leaves streams in use alone, and the others are built again on demand. */
static size_t trim_when_idle(size_t total) {
    size_t trimmed = 0;
    for (;;) {
        size_t sent = compressed + sent_plain;
        nanosleep(&(struct timespec){.tv_nsec = IDLE_MS * 1000000}, NULL);
        if (sent == compressed + sent_plain)
            trimmed += weir_trim(stream_pool_base(pool), 0);
        if (sent == total)
            return trimmed;
    }
}

static void run_burst(size_t burst) {
    pthread_t threads[MAX_WORKERS];
    size_t count = workers;
    for (size_t i = 0; i < count; i++)
        threads[i] = start_thread(work, NULL);
    size_t trimmed = trim_when_idle(burst * count * messages);
    for (size_t i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
    printf("burst %zu: %zu messages, then idle; streams trimmed: %zu\n", burst, count * messages,
           trimmed);
    check(trimmed > 0 && open_streams == 0, "trimming left streams open");
}

int main(int argc, char **argv) {
    read_settings(argc, argv, "Compresses messages on threads that share a few zlib streams.",
                  (struct setting[]){
                      {"--workers", &workers, 1, MAX_WORKERS, "threads"},
                      {"--streams", &streams, 1, MAX_WORKERS, "the pool's capacity"},
                      {"--messages", &messages, 1, 1000000, "for each worker in each burst"},
                      {"--wait", &patience_ms, 1, 60000, "milliseconds to wait for a stream"},
                      {0},
                  });
    pool = stream_pool_create(&(weir_config){
        .capacity = streams,
        .construct = open_stream,
        .reset = reset_stream,
        .destruct = close_stream,
    });
    if (!pool)
        fail("cannot create the pool", errno);

    printf("workers: %zu; zlib streams: at most %zu\n", workers, streams);
    for (size_t burst = 1; burst <= BURSTS; burst++)
        run_burst(burst);

    weir_stats stats;
    weir_get_stats(stream_pool_base(pool), &stats);
    printf("%zu KiB became %zu KiB, and every compressed message unpacked correctly\n",
           begun * (MESSAGE_SIZE / 1024), bytes_out / 1024);
    printf("%" PRIu64 " messages waited for a stream; %" PRIu64 " gave up and went uncompressed\n",
           stats.waits, stats.timeouts);
    check(stats.timeouts == sent_plain, "the pool miscounted its timeouts");
    check(stream_pool_destroy(pool) == 0, "streams were left in use");
    return 0;
}

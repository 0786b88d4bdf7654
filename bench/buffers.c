/* Buffers beside malloc with an atomic count, and chains beside libevent's evbuffer (peer=1).
 *
 * Each loop is inlined twice, with `peer` a constant. */
#include "harness.h"
#include "ring.h"

#include <errno.h>
#include <event2/buffer.h>
#include <stdlib.h>
#include <string.h>
#include <weir/buf.h>

enum { LAP = 1024, HEADER = 14, FRAME = 1000 };

static weir_bufpool *pool;

INLINE void check(int failed) {
    if (__builtin_expect(failed, 0))
        die("a buffer or chain call failed");
}

/* The alternative to a buffer has the same three words, with a count in the third. */
INLINE void acquire(bool peer, weir_buf *out, size_t size) {
    if (peer) {
        atomic_size_t *count = malloc(sizeof *count + size);
        check(!count);
        atomic_init(count, 1);
        *out = (weir_buf){(unsigned char *)(count + 1), size, count};
    } else {
        check(weir_buf_acquire(pool, size, out));
    }
    out->data[HEADER] = 1;
    escape(out->data);
}

INLINE void slice_payload(bool peer, const weir_buf *buf, weir_buf *out) {
    if (peer) {
        atomic_fetch_add_explicit((atomic_size_t *)buf->private_, 1, memory_order_relaxed);
        *out = (weir_buf){buf->data + HEADER, buf->len - HEADER, buf->private_};
    } else {
        check(weir_buf_slice(buf, HEADER, buf->len - HEADER, out));
    }
}

INLINE void release(bool peer, weir_buf *buf) {
    if (!peer) {
        weir_buf_release(buf);
        return;
    }
    /* The last owner skips the locked instruction, as careful code does. Acquire: each pairs with
     * the release in another owner's subtraction, before the block is freed. */
    atomic_size_t *count = buf->private_;
    if (atomic_load_explicit(count, memory_order_acquire) == 1 ||
        atomic_fetch_sub_explicit(count, 1, memory_order_acq_rel) == 1)
        free(count);
}

/* As a server strips a header: it keeps the payload, and lets go of the whole. */
INLINE void receive(bool peer, weir_buf *payload, size_t size) {
    weir_buf whole;
    acquire(peer, &whole, size);
    slice_payload(peer, &whole, payload);
    release(peer, &whole);
}

INLINE void finish(bool peer, weir_buf *payload) {
    check(payload->data[0] != 1);
    release(peer, payload);
}

INLINE void slice(struct worker *worker, bool peer) {
    size_t hold = options.hold, size = options.size, repeats = (LAP + hold - 1) / hold;
    weir_buf *payloads = scratch(hold * sizeof *payloads);
    start_laps(worker);
    do {
        for (size_t repeat = 0; repeat < repeats; repeat++) {
            for (size_t i = 0; i < hold; i++)
                receive(peer, &payloads[i], size);
            for (size_t i = 0; i < hold; i++)
                finish(peer, &payloads[i]);
        }
    } while (next_lap(worker, repeats * hold));
}

/* A load that moves from one size to the next, and never needs much of a budget at once. */
INLINE void rotate(struct worker *worker, bool peer) {
    enum { LIVE = 1 << 20, SMALLEST = 4096, LARGEST = 65536 };

    weir_buf payloads[LIVE / SMALLEST];
    size_t done;
    start_laps(worker);
    do {
        done = 0;
        for (size_t size = SMALLEST; size <= LARGEST; done += LIVE / size, size *= 2) {
            for (size_t i = 0; i < LIVE / size; i++)
                receive(peer, &payloads[i], size);
            for (size_t i = 0; i < LIVE / size; i++)
                finish(peer, &payloads[i]);
        }
    } while (next_lap(worker, done));
}

/* One thread receives, and the other finishes. Both count each buffer. */
INLINE void pass(struct worker *worker, bool peer) {
    static struct ring ring;
    static APART weir_buf entries[RING_ENTRIES];
    size_t at = 0, seen = 0, size = options.size;
    if (options.threads != 2)
        die("pass needs two threads");
    start_laps(worker);
    if (worker->index == 0) {
        do {
            ring_wait_for_room(&ring, at, &seen);
            for (size_t end = at + RING_BLOCK; at < end; at++)
                receive(peer, &entries[at % RING_ENTRIES], size);
            ring_advance(&ring.written, at);
        } while (next_lap(worker, RING_BLOCK));
        ring_close(&ring);
        return;
    }
    while (ring_wait_for_block(&ring, at, &seen)) {
        for (size_t end = at + RING_BLOCK; at < end; at++) {
            weir_buf payload = entries[at % RING_ENTRIES];
            finish(peer, &payload);
        }
        ring_advance(&ring.read, at);
        next_lap(worker, RING_BLOCK);
    }
}

struct queue {
    weir_chain chain;
    struct evbuffer *evbuffer; /* without locks, as a chain is */
};

static void queue_init(struct queue *queue) {
    weir_chain_init(&queue->chain, pool);
    queue->evbuffer = evbuffer_new();
    check(!queue->evbuffer);
}

/* Makes room for a piece and writes to it in place, as a read from a socket would. */
INLINE void queue_append(bool peer, struct queue *queue, size_t size) {
    if (peer) {
        struct evbuffer_iovec room;
        check(evbuffer_reserve_space(queue->evbuffer, (ev_ssize_t)size, &room, 1) != 1);
        ((char *)room.iov_base)[HEADER] = 1;
        room.iov_len = size;
        check(evbuffer_commit_space(queue->evbuffer, &room, 1));
    } else {
        weir_buf buf;
        acquire(false, &buf, size);
        check(weir_chain_append(&queue->chain, &buf));
    }
}

INLINE void queue_copy(bool peer, struct queue *queue, const void *bytes, size_t n) {
    check(peer ? evbuffer_add(queue->evbuffer, bytes, n) : weir_chain_add(&queue->chain, bytes, n));
}

INLINE void queue_move(bool peer, struct queue *to, struct queue *from, size_t n) {
    check(peer ? evbuffer_remove_buffer(from->evbuffer, to->evbuffer, n) != (int)n
               : weir_chain_move(&to->chain, &from->chain, n));
}

INLINE void queue_drain(bool peer, struct queue *queue, size_t n) {
    if (peer)
        evbuffer_drain(queue->evbuffer, n);
    else
        weir_chain_consume(&queue->chain, n);
}

/* A lap queues `hold` pieces, moves them to a second queue `step` bytes at a time, and drains that
 * piece by piece. */
INLINE void forward(struct worker *worker, bool peer, bool copying, size_t step) {
    size_t hold = options.hold, size = options.size;
    const void *bytes = scratch(size);
    struct queue in, out;
    queue_init(&in);
    queue_init(&out);
    start_laps(worker);
    do {
        for (size_t i = 0; i < hold; i++) {
            if (copying)
                queue_copy(peer, &in, bytes, size);
            else
                queue_append(peer, &in, size);
        }
        for (size_t left = hold * size, n; left; left -= n) {
            n = step < left ? step : left;
            queue_move(peer, &out, &in, n);
        }
        for (size_t i = 0; i < hold; i++)
            queue_drain(peer, &out, size);
    } while (next_lap(worker, hold));
    check(out.chain.len || evbuffer_get_length(out.evbuffer));
    evbuffer_free(in.evbuffer);
    evbuffer_free(out.evbuffer);
}

INLINE void append(struct worker *worker, bool peer) {
    forward(worker, peer, false, SIZE_MAX);
}

INLINE void frames(struct worker *worker, bool peer) {
    forward(worker, peer, false, FRAME);
}

INLINE void copy(struct worker *worker, bool peer) {
    forward(worker, peer, true, SIZE_MAX);
}

#define DEFINE_RUN(name)                                                                           \
    static void name##_weir(struct worker *worker) {                                               \
        name(worker, false);                                                                       \
    }                                                                                              \
    static void name##_peer(struct worker *worker) {                                               \
        name(worker, true);                                                                        \
    }                                                                                              \
    static void run_##name(void) {                                                                 \
        time_team(options.peer ? name##_peer : name##_weir);                                       \
    }

DEFINE_RUN(slice)
DEFINE_RUN(rotate)
DEFINE_RUN(pass)
DEFINE_RUN(append)
DEFINE_RUN(frames)
DEFINE_RUN(copy)

int main(int argc, char **argv) {
    static const struct workload workloads[] = {
        {"slice", run_slice},   {"pass", run_pass}, {"append", run_append},
        {"frames", run_frames}, {"copy", run_copy}, {"rotate", run_rotate},
    };
    const struct workload *workload = parse_arguments(argc, argv, workloads, COUNT(workloads));
    pool = weir_bufpool_create(&(weir_bufpool_config){.budget = options.budget});
    if (!pool)
        die("weir_bufpool_create: %s", strerror(errno));
    workload->run();
    if (weir_bufpool_destroy(pool))
        die("blocks were left in use");
    return 0;
}

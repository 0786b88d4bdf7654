/* Filling and parsing a chain, beside libevent's evbuffer (peer=1), which has no lock either.
 *
 * A lap makes `hold` writes of `size` bytes, and empties the queue. Each loop is inlined twice,
 * with `peer` a constant. */
#include "harness.h"

#include <errno.h>
#include <event2/buffer.h>
#include <stdlib.h>
#include <string.h>
#include <weir/io.h>

enum { MOST_PIECES = 4096, FIELD = 32 };

enum job { ADD, RESERVE, FIND, LINE };

struct queue {
    weir_chain chain;
    struct evbuffer *evbuffer;
    char *record, *line; /* what each write holds, and where a line is copied to */
    size_t size;
};

static weir_bufpool *pool;
static size_t pieces;

INLINE void check(int failed) {
    if (__builtin_expect(failed, 0))
        die("a call failed, or gave a wrong result");
}

INLINE void write_record(bool peer, enum job job, struct queue *queue) {
    size_t size = queue->size;
    if (job != RESERVE) {
        check(peer ? evbuffer_add(queue->evbuffer, queue->record, size)
                   : weir_chain_add(&queue->chain, queue->record, size));
    } else if (peer) {
        struct evbuffer_iovec room;
        check(evbuffer_reserve_space(queue->evbuffer, (ev_ssize_t)size, &room, 1) != 1);
        memcpy(room.iov_base, queue->record, size);
        room.iov_len = size;
        check(evbuffer_commit_space(queue->evbuffer, &room, 1));
    } else {
        weir_buf room;
        check(weir_chain_reserve(&queue->chain, size, &room));
        memcpy(room.data, queue->record, size);
        check(weir_chain_commit(&queue->chain, &room, size));
    }
}

INLINE void drain(bool peer, struct queue *queue, size_t n) {
    if (peer)
        evbuffer_drain(queue->evbuffer, n);
    else
        weir_chain_consume(&queue->chain, n);
}

INLINE void find_record(bool peer, struct queue *queue) {
    size_t found = peer ? (size_t)evbuffer_search(queue->evbuffer, "\r\n\r\n", 4, NULL).pos
                        : weir_chain_find(&queue->chain, 0, "\r\n\r\n", 4);
    check(found != queue->size - 4);
    drain(peer, queue, queue->size);
}

INLINE void read_line(bool peer, struct queue *queue) {
    size_t len;
    if (peer) {
        char *line = evbuffer_readln(queue->evbuffer, &len, EVBUFFER_EOL_CRLF);
        check(!line);
        free(line);
    } else {
        check(weir_chain_read_line(&queue->chain, queue->line, queue->size, &len));
    }
    check(len != queue->size - 2);
}

/* A line; or to be searched, a head of short lines and an empty one. */
static char *make_record(enum job job, size_t size) {
    char *record = memset(scratch(size), 'x', size);
    for (size_t end = size; end >= 2 + FIELD && job == FIND;)
        end -= FIELD, record[end - 2] = '\r', record[end - 1] = '\n';
    for (size_t end = size - (job == FIND ? 2 : 0); end <= size; end += 2)
        record[end - 2] = '\r', record[end - 1] = '\n';
    return record;
}

static void count_pieces(bool peer, struct queue *queue) {
    static struct iovec vector[MOST_PIECES];
    pieces = peer ? (size_t)evbuffer_peek(queue->evbuffer, -1, NULL, NULL, 0)
                  : weir_chain_iovec(&queue->chain, vector, MOST_PIECES);
    check(pieces >= MOST_PIECES);
}

INLINE void run_job(struct worker *worker, bool peer, enum job job) {
    size_t hold = options.hold, size = options.size;
    if (size < 8 || options.threads != 1)
        die("this needs one thread, and a size of 8 or more");
    struct queue queue = {
        .evbuffer = evbuffer_new(),
        .record = make_record(job, size),
        .line = scratch(size),
        .size = size,
    };
    check(!queue.evbuffer);
    weir_chain_init(&queue.chain, pool);
    for (size_t i = 0; i < hold; i++)
        write_record(peer, job, &queue);
    count_pieces(peer, &queue);
    drain(peer, &queue, hold * size);

    start_laps(worker);
    do {
        for (size_t i = 0; i < hold; i++)
            write_record(peer, job, &queue);
        for (size_t i = 0; i < hold && job == FIND; i++)
            find_record(peer, &queue);
        for (size_t i = 0; i < hold && job == LINE; i++)
            read_line(peer, &queue);
        if (job == ADD || job == RESERVE)
            drain(peer, &queue, hold * size);
    } while (next_lap(worker, hold));
    check(queue.chain.len || evbuffer_get_length(queue.evbuffer));
    evbuffer_free(queue.evbuffer);
}

#define DEFINE_RUN(name, job)                                                                      \
    static void name##_weir(struct worker *worker) {                                               \
        run_job(worker, false, job);                                                               \
    }                                                                                              \
    static void name##_peer(struct worker *worker) {                                               \
        run_job(worker, true, job);                                                                \
    }                                                                                              \
    static void run_##name(void) {                                                                 \
        time_team(options.peer ? name##_peer : name##_weir);                                       \
    }

DEFINE_RUN(add, ADD)
DEFINE_RUN(reserve, RESERVE)
DEFINE_RUN(find, FIND)
DEFINE_RUN(line, LINE)

int main(int argc, char **argv) {
    static const struct workload workloads[] = {
        {"add", run_add},
        {"reserve", run_reserve},
        {"find", run_find},
        {"line", run_line},
    };
    const struct workload *workload = parse_arguments(argc, argv, workloads, COUNT(workloads));
    pool = weir_bufpool_create(&(weir_bufpool_config){.budget = options.budget});
    if (!pool)
        die("weir_bufpool_create: %s", strerror(errno));
    workload->run();
    report("pieces", (double)pieces);
    if (weir_bufpool_destroy(pool))
        die("blocks were left in use");
    return 0;
}

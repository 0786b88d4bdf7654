/* Waiters on a buffer pool, for the tests that need some. */
#ifndef TESTS_BUFFER_WAITERS_H
#define TESTS_BUFFER_WAITERS_H

#include "buffers.h"

static inline void ask(struct request *request, weir_bufpool *pool, size_t size) {
    request_init(request);
    CHECK_EQ(weir_bufpool_notify(pool, size, &request->waiter), EINPROGRESS);
}

/* A thread that is blocked in weir_buf_acquire_timed(). */
struct blocked {
    pthread_t thread;
    weir_bufpool *pool;
    size_t size;
    weir_buf buf;
    int error;
};

static inline void *block_for_buffer(void *argument) {
    struct blocked *self = argument;
    self->error = weir_buf_acquire_timed(self->pool, self->size, WEIR_FOREVER, &self->buf);
    return NULL;
}

static inline void block(struct blocked *blocked, weir_bufpool *pool, size_t size) {
    uint64_t ahead = bytes_of(pool).waiters;
    *blocked = (struct blocked){.pool = pool, .size = size};
    blocked->thread = thread_start(block_for_buffer, blocked);
    AWAIT(bytes_of(pool).waiters > ahead);
}

static inline void join_served(struct blocked *blocked) {
    thread_join(blocked->thread);
    CHECK(!blocked->error && blocked->buf.len == blocked->size);
    weir_buf_release(&blocked->buf);
}

#endif

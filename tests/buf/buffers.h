/* Steps that the tests of buffers share. Each fails the test unless it works. */
#ifndef TESTS_BUFFERS_H
#define TESTS_BUFFERS_H

#include "pools.h"
#include <weir/io.h>

/* Takes the fields of a weir_bufpool_config, among which CLASSES() may stand. */
#define BUFPOOL(...) create_bufpool(&(weir_bufpool_config){__VA_ARGS__})
#define CLASSES(...)                                                                               \
    .sizes = (const size_t[]){__VA_ARGS__}, .size_count = LENGTH(((size_t[]){__VA_ARGS__}))

static inline weir_bufpool *create_bufpool(const weir_bufpool_config *config) {
    weir_bufpool *pool = weir_bufpool_create(config);
    CHECK(pool);
    return pool;
}

static inline weir_bufpool_stats bytes_of(const weir_bufpool *pool) {
    weir_bufpool_stats stats;
    weir_bufpool_get_stats(pool, &stats);
    return stats;
}

static inline void destroy_bufpool(weir_bufpool *pool) {
    CHECK_EQ(bytes_of(pool).bytes_in_use, 0);
    CHECK_EQ(weir_bufpool_destroy(pool), 0);
}

static inline weir_buf take(weir_bufpool *pool, size_t size) {
    weir_buf buf;
    CHECK_EQ(weir_buf_acquire(pool, size, &buf), 0);
    CHECK_EQ(buf.len, size);
    return buf;
}

static inline weir_buf slice_of(const weir_buf *buf, size_t offset, size_t len) {
    weir_buf slice;
    CHECK_EQ(weir_buf_slice(buf, offset, len, &slice), 0);
    return slice;
}

static inline weir_chain chain_on(weir_bufpool *pool) {
    weir_chain chain;
    weir_chain_init(&chain, pool);
    return chain;
}

/* Writes to buffers of one size until the budget is spent, and keeps them in a chain. */
static inline weir_chain take_all(weir_bufpool *pool, size_t size) {
    weir_chain chain = chain_on(pool);
    weir_buf buf;
    int error;
    while (!(error = weir_buf_acquire(pool, size, &buf))) {
        memset(buf.data, 0xa5, size);
        CHECK_EQ(weir_chain_append(&chain, &buf), 0);
    }
    CHECK_EQ(error, ENOBUFS);
    return chain;
}

/* How many buffers of one size are to be had. */
static inline size_t room_for(weir_bufpool *pool, size_t size) {
    weir_chain chain = take_all(pool, size);
    size_t count = chain.len / size;
    weir_chain_clear(&chain);
    return count;
}

/* Appends text as a piece of its own. */
static inline void append_text(weir_chain *chain, weir_bufpool *pool, const char *text) {
    weir_buf buf = take(pool, strlen(text));
    memcpy(buf.data, text, buf.len);
    CHECK_EQ(weir_chain_append(chain, &buf), 0);
}

static inline void check_bytes(const weir_chain *chain, const void *bytes, size_t n) {
    unsigned char *copy = malloc(n + 1);
    CHECK_EQ(chain->len, n);
    CHECK_EQ(weir_chain_peek(chain, 0, copy, n + 1), n);
    CHECK(!memcmp(copy, bytes, n));
    free(copy);
}

static inline void check_text(const weir_chain *chain, const char *text) {
    check_bytes(chain, text, strlen(text));
}

#endif

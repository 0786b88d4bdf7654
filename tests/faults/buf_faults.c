/* A buffer pool's whole life, and its chains', with each call to the system failing in turn. */
#include "cases.h"
#include "inject.h"
#include <errno.h>
#include <weir/io.h>

static weir_bufpool_config config = {
    .name = "net", .sizes = (size_t[]){256, 4096}, .size_count = 2};
static weir_bufpool *pool;
static unsigned char text[20000];

static size_t bytes_in_use(void) {
    weir_bufpool_stats stats;
    weir_bufpool_get_stats(pool, &stats);
    return stats.bytes_in_use;
}

/* The chain is exactly this part of the text. */
static bool holds(const weir_chain *chain, size_t offset, size_t length) {
    static unsigned char copy[sizeof text];
    return chain->len == length && weir_chain_peek(chain, 0, copy, sizeof copy) == length &&
           !memcmp(copy, text + offset, length);
}

/* Small pieces, so that the lists of pieces must grow. */
static void fill(weir_chain *chain) {
    for (size_t length = 0; length < 4000; length += 100) {
        weir_buf buf;
        size_t before = bytes_in_use();
        MUST_RECOVER(weir_buf_acquire(pool, 100, &buf), !buf.data && bytes_in_use() == before);
        memcpy(buf.data, text + length, 100);
        MUST_RECOVER(weir_chain_append(chain, &buf), buf.len == 100 && holds(chain, 0, length));
    }
    size_t before = bytes_in_use();
    MUST_RECOVER(weir_chain_add(chain, text + 4000, 10000),
                 holds(chain, 0, 4000) && bytes_in_use() == before);
}

/* A failed read must not take bytes from the descriptor and lose them. */
static void read_the_rest(weir_chain *chain) {
    int ends[2];
    CHECK_EQ(pipe(ends), 0);
    CHECK_EQ(write(ends[1], text + chain->len, sizeof text - chain->len), sizeof text - chain->len);
    close(ends[1]);
    for (size_t count = 1, length = chain->len; count; length += count)
        MUST_RECOVER(weir_chain_read(chain, ends[0], 5900, &count), holds(chain, 0, length));
    close(ends[0]);
    CHECK(holds(chain, 0, sizeof text));
}

static void count_release(void *count) {
    ++*(int *)count;
}

/* Builds the text's middle outwards, through every call that can allocate. */
static void write_both_ends(void) {
    weir_chain chain;
    weir_chain_init(&chain, pool);
    int released = 0;
    for (size_t len = 0; len < 400; len += 10)
        MUST_RECOVER(weir_chain_wrap(&chain, text + 9000 + len, 10, count_release, &released),
                     holds(&chain, 9000, len) && !released);
    weir_buf room;
    MUST_RECOVER(weir_chain_reserve(&chain, 4000, &room), !room.data && holds(&chain, 9000, 400));
    memcpy(room.data, text + 9400, 100);
    CHECK_EQ(weir_chain_commit(&chain, &room, 100), 0);
    MUST_RECOVER(weir_chain_prepend(&chain, text, 9000), holds(&chain, 9000, 500));
    CHECK(holds(&chain, 0, 9500));
    MUST_RECOVER(weir_chain_printf(&chain, "%5000s", "!"), holds(&chain, 0, 9500));
    const void *front;
    MUST_RECOVER(weir_chain_pullup_large(&chain, 9500, &front), chain.len == 14500);
    CHECK(chain.len == 14500 && !memcmp(front, text, 9500));
    weir_chain_clear(&chain);
    CHECK_EQ(released, 40);
}

static void use_chains(void) {
    write_both_ends();
    weir_chain source, shared, moved;
    weir_chain_init(&source, pool);
    weir_chain_init(&shared, pool);
    weir_chain_init(&moved, pool);
    fill(&source);
    read_the_rest(&source);
    MUST_RECOVER(weir_chain_share(&shared, &source, 50, 9000), shared.len == 0);
    MUST_RECOVER(weir_chain_move(&moved, &source, 3050), !moved.len && holds(&source, 0, 20000));
    const void *front;
    MUST_RECOVER(weir_chain_pullup(&shared, 4000, &front), holds(&shared, 50, 9000));
    CHECK(!memcmp(front, text + 50, 4000));
    CHECK(holds(&source, 3050, 16950) && holds(&shared, 50, 9000) && holds(&moved, 0, 3050));
    weir_chain_clear(&source);
    weir_chain_clear(&shared);
    weir_chain_clear(&moved);
    CHECK_EQ(bytes_in_use(), 0);
}

/* The whole budget is still to be had, in each class, which makes the other give its blocks up. */
static void spend_the_budget(size_t size) {
    static weir_buf bufs[256];
    size_t count = config.budget / size;
    for (size_t i = 0; i < count; i++)
        MUST_RECOVER(weir_buf_acquire(pool, size, &bufs[i]), bytes_in_use() == i * size);
    weir_buf none;
    CHECK_EQ(weir_buf_acquire(pool, size, &none), ENOBUFS);
    int error = weir_buf_acquire_timed(pool, size, MILLISECOND / 10, &none);
    if (error != ETIMEDOUT)
        excuse(error);
    for (size_t i = 0; i < count; i++)
        weir_buf_release(&bufs[i]);
}

static void whole_life(void) {
    for (size_t i = 0; i < sizeof text; i++)
        text[i] = (unsigned char)(i % 251);
    MUST_RECOVER(ERROR_OF(pool = weir_bufpool_create(&config)), true);
    use_chains();
    if (config.budget) {
        spend_the_budget(256);
        spend_the_budget(4096);
    }
    weir_bufpool_trim(pool, 0);
    stop_failing();
    use_chains();
    CHECK_EQ(weir_bufpool_destroy(pool), 0);
}

static void without_a_budget(void) {
    fail_each_call(whole_life);
}

static void with_a_budget(void) {
    config.budget = 64 * KIB;
    fail_each_call(whole_life);
}

MAIN(CASE(without_a_budget), CASE(with_a_budget))

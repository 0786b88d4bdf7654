/* Chains: what the model does not look at, and the model itself. */
#include "buffers.h"
#include "chain_model.h"
#include "input.h"
#include <criterion/criterion.h>

static void *first_byte(const weir_chain *chain) {
    struct iovec entry;
    CHECK_EQ(weir_chain_iovec(chain, &entry, 1), 1);
    return entry.iov_base;
}

Test(chain, random_calls_agree_with_a_plain_byte_array) {
    for (uint64_t seed = 1; seed <= 200; seed++) {
        uint8_t bytes[3000];
        input_from_seed(bytes, sizeof bytes, seed);
        chain_model_run(bytes, sizeof bytes);
    }
}

Test(chain, a_short_share_a_move_and_a_peek_need_no_budget_and_copy_nothing) {
    weir_bufpool *pool = BUFPOOL(.budget = 256 * 100);
    weir_chain from = take_all(pool, 256), shared = chain_on(pool), moved = chain_on(pool);
    char *start = first_byte(&from), byte;
    CHECK_EQ(weir_chain_share(&shared, &from, 1, 4 * 256 - 1), 0);
    CHECK_EQ(weir_chain_move(&moved, &from, 20000), 0);
    CHECK_EQ(weir_chain_peek(&shared, shared.len - 1, &byte, 9), 1);
    CHECK(first_byte(&shared) == start + 1 && first_byte(&moved) == start);
    CHECK_EQ(bytes_of(pool).exhausted, 1);
    CHECK(weir_chain_share(&shared, &from, 0, 1) == ENOBUFS && shared.len == 4 * 256 - 1);
    weir_chain_clear(&from);
    weir_chain_clear(&moved);
    CHECK_EQ(bytes_of(pool).bytes_in_use, 256 * 4);
    weir_chain_clear(&shared);
    destroy_bufpool(pool);
}

Test(chain, adjoining_slices_become_one_piece) {
    weir_bufpool *pool = BUFPOOL(.budget = 0);
    weir_chain from = chain_on(pool), to = chain_on(pool);
    append_text(&from, pool, "abcdefgh");
    for (int i = 0; i < 7; i++)
        CHECK_EQ(weir_chain_move(&to, &from, 1), 0);
    struct iovec vector[8];
    CHECK_EQ(weir_chain_iovec(&to, vector, 8), 1);
    check_text(&to, "abcdefg");
    weir_chain_clear(&from);
    weir_chain_clear(&to);
    destroy_bufpool(pool);
}

Test(chain, add_uses_the_last_byte_of_the_budget_or_none) {
    static const char bytes[2000];
    weir_bufpool *pool = BUFPOOL(.budget = 1024 + 512 + 256);
    weir_chain chain = chain_on(pool);
    CHECK_EQ(weir_chain_add(&chain, "abc", 3), 0);
    CHECK_EQ(weir_chain_add(&chain, bytes, 1024 + 512 + 254), ENOBUFS);
    check_text(&chain, "abc");
    CHECK_EQ(bytes_of(pool).bytes_in_use, 256);
    CHECK_EQ(weir_chain_add(&chain, bytes, 1024 + 512 + 253), 0);
    weir_chain_clear(&chain);

    weir_buf held = take(pool, 1024);
    CHECK_EQ(weir_chain_add(&chain, bytes, 768), 0);
    weir_buf_release(&held);
    weir_chain_clear(&chain);
    destroy_bufpool(pool);
}

Test(chain, pullup_needs_no_budget_if_the_first_block_can_hold_it) {
    weir_bufpool *pool = BUFPOOL(CLASSES(8), .budget = 16);
    weir_chain chain = chain_on(pool);
    CHECK_EQ(weir_chain_add(&chain, "0123456789abcdef", 16), 0);
    weir_chain_consume(&chain, 5);
    const void *bytes;
    CHECK_EQ(weir_chain_pullup(&chain, 9, &bytes), EMSGSIZE);
    weir_chain shared = chain_on(pool);
    CHECK_EQ(weir_chain_share(&shared, &chain, 0, 1), 0);
    CHECK_EQ(weir_chain_pullup(&chain, 8, &bytes), ENOBUFS);
    weir_chain_clear(&shared);
    CHECK_EQ(weir_chain_pullup(&chain, 8, &bytes), 0);
    CHECK(!memcmp(bytes, "56789abc", 8));
    check_text(&chain, "56789abcdef");
    weir_chain_clear(&chain);
    destroy_bufpool(pool);
}

Test(chain, a_zeroed_one_holds_any_pools_buffers_but_cannot_acquire) {
    weir_bufpool *pools[] = {BUFPOOL(CLASSES(2)), BUFPOOL(CLASSES(3))};
    weir_chain chain = {0};
    append_text(&chain, pools[0], "ab");
    append_text(&chain, pools[1], "cde");
    const void *bytes;
    size_t n;
    CHECK_EQ(weir_chain_add(&chain, "f", 1), EINVAL);
    CHECK_EQ(weir_chain_pullup(&chain, 3, &bytes), EINVAL);
    CHECK_EQ(weir_chain_read(&chain, -1, 1, &n), EINVAL);
    weir_chain moved = chain;
    memset(&chain, 0xff, sizeof chain);
    check_text(&moved, "abcde");
    weir_chain_clear(&moved);
    destroy_bufpool(pools[0]);
    destroy_bufpool(pools[1]);
}

Test(chain, an_iovec_stays_valid_across_appends) {
    weir_bufpool *pool = BUFPOOL(.budget = 0);
    weir_chain chain = chain_on(pool);
    append_text(&chain, pool, "first");
    char *start = first_byte(&chain);
    for (int i = 0; i < 1000; i++) {
        CHECK_EQ(weir_chain_add(&chain, "more", 4), 0);
        append_text(&chain, pool, "and more");
    }
    CHECK(first_byte(&chain) == start && !memcmp(start, "first", 5));
    CHECK_EQ(weir_chain_add(&chain, "", SIZE_MAX), EOVERFLOW);
    weir_chain_clear(&chain);
    destroy_bufpool(pool);
}

/* Each byte is its position in the stream, modulo a prime. */
static void append_positions(weir_chain *chain, weir_bufpool *pool, size_t *position, size_t n) {
    weir_buf buf = take(pool, n);
    for (size_t i = 0; i < n; i++)
        buf.data[i] = (unsigned char)((*position)++ % 251);
    CHECK_EQ(weir_chain_append(chain, &buf), 0);
}

static void check_every_offset(const weir_chain *chain, size_t end) {
    weir_chain part = {0};
    for (size_t offset = chain->len; offset-- > 0;) {
        unsigned char byte, expected = (unsigned char)((end - chain->len + offset) % 251);
        CHECK(weir_chain_peek(chain, offset, &byte, 1) == 1 && byte == expected);
        CHECK_EQ(weir_chain_share(&part, chain, offset, 1), 0);
        CHECK_EQ(*(unsigned char *)first_byte(&part), expected);
        weir_chain_clear(&part);
    }
}

Test(chain, every_offset_is_found_as_a_long_chain_grows_moves_and_shrinks) {
    weir_bufpool *pool = BUFPOOL(CLASSES(8, 64));
    weir_chain chain = chain_on(pool), other = chain_on(pool);
    size_t end = 0;
    for (size_t round = 0; round < 120; round++) {
        for (size_t i = 0; i < (round % 40 ? 3 : 700); i++)
            append_positions(&chain, pool, &end, 1 + i % 7);
        const void *front;
        if (round % 4 == 0) {
            weir_chain_consume(&chain, chain.len / 3);
        } else if (round % 4 == 1) {
            CHECK_EQ(weir_chain_pullup(&chain, chain.len < 23 ? chain.len : 23, &front), 0);
        } else {
            CHECK_EQ(weir_chain_move(&other, &chain, round % 4 == 2 ? chain.len / 5 : chain.len),
                     0);
            check_every_offset(&other, end - chain.len);
            if (!chain.len)
                CHECK_EQ(weir_chain_move(&chain, &other, other.len), 0);
            weir_chain_clear(&other);
        }
        check_every_offset(&chain, end);
    }
    weir_chain_clear(&chain);
    destroy_bufpool(pool);
}

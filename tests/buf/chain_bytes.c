/* Writing to chains and parsing them: what that costs, and the cases that peers really send. */
#include "buffers.h"
#include <criterion/criterion.h>
#include <sys/mman.h>
#include <wchar.h>
#include <weir/account.h>

static size_t pieces_of(const weir_chain *chain) {
    static struct iovec vector[8192];
    return weir_chain_iovec(chain, vector, LENGTH(vector));
}

static void finish(weir_chain *chain, weir_bufpool *pool) {
    weir_chain_clear(chain);
    destroy_bufpool(pool);
}

static void trickle(weir_bufpool *pool, size_t most_cost) {
    weir_chain chain = chain_on(pool);
    static uint32_t words[4 * KIB];
    for (uint32_t i = 0; i < LENGTH(words); i++) {
        weir_buf room;
        CHECK_EQ(weir_chain_reserve(&chain, 16 * KIB, &room), 0);
        words[i] = i;
        memcpy(room.data, &i, sizeof i);
        CHECK_EQ(weir_chain_commit(&chain, &room, sizeof i), 0);
    }
    check_bytes(&chain, words, sizeof words);
    CHECK(bytes_of(pool).bytes_in_use <= most_cost);
    finish(&chain, pool);
}

Test(chain_bytes, sixteen_kib_that_come_four_bytes_at_a_time_cost_sixteen_kib) {
    trickle(BUFPOOL(.budget = 0), 16 * KIB);
    trickle(BUFPOOL(CLASSES(16 * KIB), .budget = 32 * KIB), 16 * KIB);
    trickle(BUFPOOL(CLASSES(256, 64 * KIB)), 16 * KIB);
}

Test(chain_bytes, a_commit_works_with_the_budget_spent) {
    weir_bufpool *pool = BUFPOOL(.budget = 16 * KIB);
    weir_chain chain = chain_on(pool);
    weir_buf room;
    CHECK_EQ(weir_chain_reserve(&chain, 16 * KIB, &room), 0);
    room.data[0] = 'x';
    CHECK_EQ(weir_chain_commit(&chain, &room, 1), 0);
    CHECK_EQ(weir_chain_reserve(&chain, 16 * KIB, &room), ENOBUFS);
    CHECK_EQ(weir_chain_reserve(&chain, 0, &room), 0);
    CHECK_EQ(room.len, 16 * KIB - 1);
    room.data[0] = 'y';
    CHECK_EQ(weir_chain_commit(&chain, &room, 1), 0);
    check_text(&chain, "xy");
    CHECK_EQ(pieces_of(&chain), 1);
    finish(&chain, pool);
}

Test(chain_bytes, a_commit_of_much_copies_nothing) {
    weir_bufpool *pool = BUFPOOL(.budget = 0);
    weir_chain chain = chain_on(pool);
    weir_buf room;
    CHECK_EQ(weir_chain_reserve(&chain, 16 * KIB, &room), 0);
    const void *written = room.data, *front;
    CHECK_EQ(weir_chain_commit(&chain, &room, 4 * KIB + 1), 0);
    CHECK(!weir_chain_pullup(&chain, chain.len, &front) && front == written);
    finish(&chain, pool);
}

Test(chain_bytes, small_additions_make_few_pieces_and_waste_little) {
    weir_bufpool *pool = BUFPOOL(.budget = 0);
    weir_chain chain = chain_on(pool);
    while (chain.len < MIB) {
        CHECK_EQ(weir_chain_add(&chain, "0123456789", 10), 0);
        if (chain.len < 20 * KIB)
            CHECK(bytes_of(pool).bytes_in_use <= 256 + 2 * chain.len);
    }
    CHECK(pieces_of(&chain) < MIB / 8192 + 8 && bytes_of(pool).bytes_in_use <= MIB + 8192);
    finish(&chain, pool);
}

Test(chain_bytes, a_separator_between_shared_pieces_takes_a_small_block) {
    weir_bufpool *pool = BUFPOOL(.budget = 0);
    weir_chain chain = chain_on(pool);
    weir_buf payload = take(pool, 4096);
    for (size_t i = 0; i < 10; i++) {
        weir_buf slice = slice_of(&payload, 0, 4096);
        CHECK(!weir_chain_append(&chain, &slice) && !weir_chain_add(&chain, "\r\n", 2));
    }
    CHECK_EQ(bytes_of(pool).bytes_in_use, 4096 + 10 * 256);
    weir_buf_release(&payload);
    finish(&chain, pool);
}

Test(chain_bytes, headers_go_in_the_headroom_and_then_share_one_block) {
    weir_bufpool *pool = BUFPOOL(.headroom = 4);
    weir_chain chain = chain_on(pool);
    CHECK(!weir_chain_add(&chain, "body", 4) && !weir_chain_prepend(&chain, "tcp ", 4));
    CHECK_EQ(pieces_of(&chain), 1);
    CHECK(!weir_chain_prepend(&chain, "ip ", 3) && !weir_chain_prepend(&chain, "eth ", 4));
    CHECK_EQ(pieces_of(&chain), 2);
    check_text(&chain, "eth ip tcp body");
    finish(&chain, pool);
}

static void expect_line(weir_chain *chain, const char *expected, size_t expected_len) {
    char line[8];
    size_t len;
    CHECK_EQ(weir_chain_read_line(chain, line, sizeof line, &len), 0);
    CHECK(len == expected_len && !memcmp(line, expected, len + 1));
}

Test(chain_bytes, lines_end_with_lf_or_crlf_wherever_the_pieces_do) {
    static const char text[] = "unix\ndos\r\n\n\r\na\rb\r\r\nx\0y\nlongest\r\nrest\r";
    for (size_t size = 1; size < sizeof text; size++) {
        weir_bufpool *pool = BUFPOOL(CLASSES(size));
        weir_chain chain = chain_on(pool);
        CHECK_EQ(weir_chain_add(&chain, text, sizeof text - 1), 0);
        CHECK_EQ(weir_chain_find(&chain, 0, "\r\n\n\r\n", 5), 8);
        expect_line(&chain, "unix", 4);
        expect_line(&chain, "dos", 3);
        expect_line(&chain, "", 0);
        expect_line(&chain, "", 0);
        expect_line(&chain, "a\rb\r", 4);
        expect_line(&chain, "x\0y", 3);
        expect_line(&chain, "longest", 7);
        CHECK_EQ(weir_chain_read_line(&chain, (char[8]){0}, 8, NULL), EAGAIN);
        check_text(&chain, "rest\r");
        finish(&chain, pool);
    }
}

Test(chain_bytes, a_line_is_refused_as_soon_as_it_must_be_too_long) {
    weir_bufpool *pool = BUFPOOL(.budget = 0);
    weir_chain chain = chain_on(pool);
    char line[4];
    CHECK_EQ(weir_chain_add(&chain, "abc\r", 4), 0);
    CHECK_EQ(weir_chain_read_line(&chain, line, sizeof line, NULL), EAGAIN);
    CHECK_EQ(weir_chain_add(&chain, "\r", 1), 0);
    CHECK_EQ(weir_chain_read_line(&chain, line, sizeof line, NULL), EMSGSIZE);
    CHECK_EQ(weir_chain_add(&chain, "\n", 1), 0);
    expect_line(&chain, "abc\r", 4);
    finish(&chain, pool);
}

Test(chain_bytes, printf_fails_whole_and_leaves_errno_alone) {
    weir_bufpool *pool = BUFPOOL(.budget = 4 * KIB);
    weir_chain chain = chain_on(pool);
    errno = EDOM;
    CHECK_EQ(weir_chain_printf(&chain, "%s=%d", "n", 42), 0);
    CHECK_EQ(weir_chain_printf(&chain, "%5000d", 1), ENOBUFS);
    CHECK_EQ(weir_chain_printf(&chain, "lost%lc", (wint_t)0xd800), EILSEQ);
    CHECK_EQ(errno, EDOM);
    check_text(&chain, "n=42");
    finish(&chain, pool);
}

static void unmap_page(void *page) {
    CHECK(!munmap(page, 4096));
    errno = EIO;
}

Test(chain_bytes, wrapped_memory_is_never_written_and_is_released_once) {
    weir_bufpool *pool = BUFPOOL(.budget = 0);
    weir_chain chain = chain_on(pool), other = chain_on(pool);
    char *page = mmap(NULL, 4096, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK_EQ(weir_chain_wrap(&chain, NULL, 1, unmap_page, page), EINVAL);
    CHECK_EQ(weir_chain_wrap(&chain, page, 4096, unmap_page, page), 0);
    CHECK_EQ(bytes_of(pool).bytes_in_use, 0);
    CHECK_EQ(weir_chain_move(&other, &chain, 2), 0);
    weir_chain_clear(&chain); /* the block now has one reference, and room behind it */
    weir_chain_consume(&other, 1);
    CHECK(!weir_chain_add(&other, ">", 1) && !weir_chain_prepend(&other, "<", 1));
    check_bytes(&other, "<\0>", 3);
    CHECK(!msync(page, 4096, MS_ASYNC));
    errno = 0;
    weir_chain_clear(&other);
    CHECK(!errno && msync(page, 4096, MS_ASYNC) && errno == ENOMEM);
    destroy_bufpool(pool);
}

Test(chain_bytes, a_large_pullup_counts_until_its_last_byte_goes_even_after_a_close) {
    static char text[3000];
    for (size_t i = 0; i < sizeof text; i++)
        text[i] = (char)(i % 251);
    weir_bufpool *pool = BUFPOOL(CLASSES(1000), .budget = 9000);
    weir_account *account = weir_account_open(pool, &(weir_account_config){.limit = 5500});
    weir_chain chain;
    weir_chain_init_account(&chain, account);
    const void *bytes;
    CHECK_EQ(weir_chain_add(&chain, text, sizeof text), 0);
    CHECK_EQ(weir_chain_pullup_large(&chain, 2501, &bytes), ENOBUFS);
    CHECK(weir_account_refused_by(account) == account);
    CHECK_EQ(weir_chain_pullup_large(&chain, 2500, &bytes), 0);
    CHECK(!memcmp(bytes, text, 2500));
    check_bytes(&chain, text, sizeof text);
    weir_account_close(account);
    weir_chain_consume(&chain, 2499);
    CHECK_EQ(bytes_of(pool).bytes_in_use, 2500 + 1000);
    weir_chain_consume(&chain, 1);
    CHECK_EQ(bytes_of(pool).bytes_in_use, 1000);
    weir_chain_clear(&chain);
    CHECK_EQ(bytes_of(pool).accounts, 0);
    destroy_bufpool(pool);
}

Test(chain_bytes, a_guarantee_serves_every_call_when_others_have_spent_the_budget) {
    weir_bufpool *pool = BUFPOOL(.budget = 128 * KIB);
    weir_account *account = weir_account_open(pool, &(weir_account_config){.guaranteed = 512});
    weir_chain others = take_all(pool, 256), chain;
    weir_chain_init_account(&chain, account);
    static const char bytes[513];
    int ends[2];
    CHECK(!pipe(ends) && write(ends[1], bytes, sizeof bytes) == sizeof bytes);
    size_t n;
    CHECK(!weir_chain_read(&chain, ends[0], 16 * KIB, &n) && n >= 256);
    weir_chain_clear(&chain);
    weir_buf room;
    CHECK(!weir_chain_reserve(&chain, 512, &room) && !weir_chain_commit(&chain, &room, 0));
    CHECK_EQ(weir_chain_add(&chain, bytes, 513), ENOBUFS);
    CHECK(!weir_chain_add(&chain, bytes, 256) && !weir_chain_prepend(&chain, bytes, 256));
    weir_account_close(account);
    weir_chain_clear(&others);
    finish(&chain, pool);
}

/* A few bytes at the end of a large block use up a small guarantee. */
Test(chain_bytes, a_chain_that_is_refused_a_block_wraps_round_in_the_one_that_it_has) {
    weir_bufpool *own = BUFPOOL(.budget = 64 * KIB);
    weir_account *sure = weir_account_open(own, &(weir_account_config){.guaranteed = KIB});
    weir_chain chain;
    weir_chain_init_account(&chain, sure);
    CHECK_EQ(weir_chain_printf(&chain, "%16384s", "one "), 0);
    weir_chain_consume(&chain, 16 * KIB - 4);
    const void *front, *whole;
    CHECK(!weir_chain_pullup(&chain, 4, &front) && !weir_chain_add(&chain, "two ", 4));
    CHECK_EQ(weir_chain_printf(&chain, "%252s", ""), 0);
    weir_chain others = take_all(own, 256);

    int ends[2];
    size_t n;
    weir_buf room;
    CHECK(!pipe(ends) && write(ends[1], "three four ", 11) == 11);
    CHECK(!weir_chain_read(&chain, ends[0], 6, &n) && n == 6);
    CHECK(!weir_chain_read(&chain, ends[0], MIB, &n) && n == 5);
    CHECK_EQ(weir_chain_add(&chain, "five ", 5), 0);
    CHECK_EQ(weir_chain_reserve(&chain, 16 * KIB, &room), ENOBUFS);
    CHECK(!weir_chain_reserve(&chain, 1, &room) && room.len == 16 * KIB - 4 - 16);
    CHECK_EQ(weir_chain_add(&chain, "x", 1), ENOBUFS);
    memcpy(room.data, "six", 3);
    CHECK(!weir_chain_commit(&chain, &room, 3) && !memcmp(front, "one ", 4));

    char expected[300];
    snprintf(expected, sizeof expected, "one two %252sthree four five six", "");
    check_text(&chain, expected);
    CHECK(!weir_chain_pullup(&chain, chain.len, &whole) && !memcmp(whole, expected, chain.len));
    check_text(&chain, expected);
    weir_chain_clear(&chain);
    weir_chain_clear(&others);
    weir_account_close(sure);
    destroy_bufpool(own);
}

/* The rest of the budget comes and goes, so that the chain wraps round in every state. */
Test(chain_bytes, a_chain_that_holds_little_can_always_take_a_little_more) {
    weir_bufpool *own = BUFPOOL(CLASSES(256, 4 * KIB), .budget = 8 * KIB);
    weir_account *sure = weir_account_open(own, &(weir_account_config){.guaranteed = KIB});
    weir_chain chain, others = chain_on(own);
    weir_chain_init_account(&chain, sure);
    unsigned char bytes[4 * KIB], expected[4 * KIB];
    size_t added = 0, consumed = 0;
    uint64_t random = 1;
    for (int turn = 0; turn < 100000; turn++) {
        random = random * 6364136223846793005U + 1442695040888963407U;
        size_t choice = (random >> 60), n = 1 + (random >> 33) % 40;
        bool in_bulk = choice < 8 && !others.len && !chain.len;
        n = in_bulk ? 4 * KIB - n : n;
        for (size_t i = 0; i < n; i++)
            bytes[i] = (unsigned char)((added + i) % 251);
        CHECK_EQ(weir_chain_add(&chain, bytes, n), 0);
        added += n;
        if (chain.len > 300 || choice == 1) {
            size_t keep = choice == 1 ? 0 : (random >> 20) % 200;
            consumed += chain.len - keep;
            weir_chain_consume(&chain, chain.len - keep);
        }
        for (size_t i = 0; i < chain.len; i++)
            expected[i] = (unsigned char)((consumed + i) % 251);
        check_bytes(&chain, expected, added - consumed);
        if (choice == 2 || (choice == 1 && turn % 2))
            weir_chain_clear(&others);
        else if (choice < 6 && !others.len)
            others = take_all(own, 256);
    }
    weir_chain_clear(&chain);
    weir_chain_clear(&others);
    weir_account_close(sure);
    destroy_bufpool(own);
}

/* Whatever a peer can make a chain hold counts against a limit. */
#include "buffers.h"
#include "input.h"
#include <criterion/criterion.h>
#include <weir/account.h>

enum { PIECE = sizeof(weir_buf) + sizeof(size_t), LIMIT = 64 * KIB };

static const char zeros[64 * KIB];

static weir_account *open_limited(weir_bufpool *pool, size_t limit, weir_chain *chain) {
    weir_account *account = weir_account_open(pool, &(weir_account_config){.limit = limit});
    CHECK(account);
    weir_chain_init_account(chain, account);
    return account;
}

static uint64_t used_by(const weir_account *account) {
    weir_account_stats stats;
    weir_account_get_stats(account, &stats);
    return stats.bytes_in_use;
}

static const void *front_of(const weir_chain *chain) {
    weir_iovec first;
    CHECK_EQ(weir_chain_iovec(chain, &first, 1), 1);
    return first.iov_base;
}

static void count_misuses(const weir_misuse *misuse, void *count) {
    *(size_t *)count += misuse->count;
}

TestSuite(chain_limits, .timeout = 60);

Test(chain_limits, a_subscriber_pays_for_its_pieces_whatever_the_classes) {
    weir_bufpool *pools[3] = {BUFPOOL(0), BUFPOOL(CLASSES(64)), BUFPOOL(CLASSES(1 << 20))};
    for (size_t i = 0; i < 3; i++) {
        weir_chain message = chain_on(pools[i]), output;
        weir_account *account = open_limited(pools[i], LIMIT, &output);
        append_text(&message, pools[i], "ab");
        int error;
        while (!(error = weir_chain_share(&output, &message, 0, 1)))
            CHECK(output.len <= 4 || used_by(account) >= output.len * PIECE);
        CHECK(error == ENOBUFS && weir_account_refused_by(account) == account);
        CHECK(output.len >= LIMIT / PIECE / 4 && used_by(account) <= LIMIT);
        CHECK_EQ(front_of(&output), front_of(&message));

        weir_chain_consume(&output, output.len * 3 / 4);
        CHECK_EQ(weir_chain_share(&output, &message, 0, 1), 0);
        weir_account_close(account);
        CHECK_EQ(bytes_of(pools[i]).accounts, 1);
        weir_chain_consume(&output, output.len - 1);
        CHECK_EQ(bytes_of(pools[i]).accounts, 0);
        weir_chain_clear(&output);
        weir_chain_clear(&message);
        destroy_bufpool(pools[i]);
    }
}

Test(chain_limits, no_way_of_fanning_out_escapes_the_budget) {
    enum { SHARE, APPEND_A_SLICE, SHARE_AND_MOVE, SHARE_AND_WRAP, WAYS };

    enum { SUBSCRIBERS = 50, BUDGET = 256 * KIB, SIZE = 100 };

    for (int way = 0; way < WAYS; way++) {
        weir_bufpool *pool = BUFPOOL(.budget = BUDGET);
        weir_chain outputs[SUBSCRIBERS], message = chain_on(pool), between = chain_on(pool);
        for (size_t i = 0; i < SUBSCRIBERS; i++)
            open_limited(pool, 2 * KIB, &outputs[i]);
        size_t pieces = 0;
        for (weir_buf buf; !weir_buf_acquire(pool, SIZE, &buf); weir_chain_clear(&message)) {
            weir_buf whole = slice_of(&buf, 0, SIZE);
            CHECK_EQ(weir_chain_append(&message, &whole), 0);
            for (weir_chain *to = outputs; to < outputs + SUBSCRIBERS; to++) {
                size_t before = to->len;
                weir_buf slice = slice_of(&buf, 0, SIZE);
                if (way == APPEND_A_SLICE)
                    CHECK_EQ(weir_chain_append(to, &slice), 0);
                else if (way == SHARE_AND_MOVE)
                    CHECK(!weir_chain_share(&between, &message, 0, SIZE) &&
                          !weir_chain_move(to, &between, SIZE));
                else if (!weir_chain_share(to, &message, 0, SIZE) && way == SHARE_AND_WRAP)
                    CHECK_EQ(weir_chain_wrap(to, zeros, SIZE, NULL, NULL), 0);
                pieces += (to->len - before) / SIZE;
                weir_buf_release(&slice);
            }
            weir_buf_release(&buf);
            CHECK(pieces * PIECE <= 2 * BUDGET);
            if (way != APPEND_A_SLICE && way != SHARE_AND_MOVE &&
                weir_chain_share(outputs, &message, 0, 1) == ENOBUFS)
                break;
        }
        CHECK(pieces >= 16 * SUBSCRIBERS && bytes_of(pool).bytes_in_use <= BUDGET);
        weir_chain_clear(&message);
        for (size_t i = 0; i < SUBSCRIBERS; i++)
            weir_chain_clear(&outputs[i]);
        destroy_bufpool(pool);
    }
}

enum { BY_APPEND, BY_WRAP, BY_COMMIT, BY_MOVE, REPLY_WAYS };

/* Queues a reply that exists already, and so needs no new block. */
static void queue_reply(weir_chain *output, const weir_buf *reply, int way) {
    weir_chain between = {0};
    weir_buf slice = slice_of(reply, 0, reply->len);
    if (way == BY_APPEND)
        CHECK_EQ(weir_chain_append(output, &slice), 0);
    else if (way == BY_WRAP)
        CHECK_EQ(weir_chain_wrap(output, zeros, reply->len, NULL, NULL), 0);
    else if (way == BY_COMMIT)
        CHECK_EQ(weir_chain_commit(output, &slice, slice.len), 0);
    else
        CHECK(!weir_chain_append(&between, &slice) &&
              !weir_chain_move(output, &between, reply->len));
    weir_buf_release(&slice);
}

Test(chain_limits, a_peer_that_never_reads_its_replies_is_stopped_by_its_limit) {
    for (int i = 0; i < 2 * REPLY_WAYS; i++) {
        weir_bufpool *pool = BUFPOOL(.budget = 16 * LIMIT);
        weir_buf reply = take(pool, 256);
        weir_account *tenant = weir_account_open(pool, &(weir_account_config){.limit = LIMIT});
        weir_account *own = weir_account_open(pool, &(weir_account_config){.parent = tenant});
        weir_chain input, output;
        weir_chain_init_account(&input, i % 2 ? own : tenant);
        weir_chain_init_account(&output, i % 2 ? own : tenant);
        int error;
        while (!(error = weir_chain_add(&input, "PING", 4))) {
            weir_chain_consume(&input, 4);
            queue_reply(&output, &reply, i / 2);
            CHECK(output.len / reply.len * PIECE <= 2 * LIMIT);
        }
        CHECK(error == ENOBUFS && used_by(tenant) >= output.len / reply.len * PIECE);

        /* The list shrinks as the peer reads, before the chain is empty. */
        weir_chain_consume(&output, output.len - 100 * reply.len);
        CHECK(used_by(tenant) >= 100 * PIECE && !weir_chain_add(&input, "PING", 4));
        weir_chain_clear(&input);
        weir_chain_clear(&output);
        CHECK_EQ(used_by(tenant), 0);
        weir_buf_release(&reply);
        destroy_bufpool(pool);
    }
}

Test(chain_limits, such_a_peer_costs_its_siblings_at_most_twice_its_limit) {
    for (size_t limit = 2 * KIB; limit < 2 * LIMIT; limit += limit / 4) {
        weir_bufpool *pool = BUFPOOL(0);
        weir_chain output;
        weir_account *account = open_limited(pool, limit, &output);
        for (weir_buf request; !weir_account_acquire(account, 1, &request);) {
            weir_buf_release(&request);
            CHECK_EQ(weir_chain_wrap(&output, zeros, 1, NULL, NULL), 0);
        }
        CHECK(used_by(account) <= 2 * limit);
        weir_chain_clear(&output);
        destroy_bufpool(pool);
    }
}

static void count_wakes(weir_waiter *waiter, void *object, int error) {
    CHECK(!object && !error);
    ++*(int *)waiter->context;
}

Test(chain_limits, its_limit_stops_it_even_if_the_budget_has_no_room_for_the_list) {
    for (int i = 0; i < 2 * REPLY_WAYS; i++) {
        weir_bufpool *pool = BUFPOOL(.budget = 256 + 2 * KIB);
        weir_buf reply = take(pool, 256), buf;
        weir_account *tenant = weir_account_open(pool, &(weir_account_config){.limit = LIMIT});
        weir_account_config config = {.parent = tenant, .guaranteed = KIB};
        weir_account *sibling = weir_account_open(pool, &config);
        config.limit = LIMIT;
        weir_account *own = weir_account_open(pool, &config);
        weir_chain input, output;
        weir_chain_init_account(&input, own);
        weir_chain_init_account(&output, own);
        int error, wakes = 0;
        while (!(error = weir_chain_add(&input, "PING", 4))) {
            weir_chain_consume(&input, 4);
            queue_reply(&output, &reply, i / 2);
            CHECK(output.len / reply.len * PIECE <= 2 * LIMIT);
        }
        CHECK(error == ENOBUFS && weir_account_refused_by(own) == own);
        CHECK(used_by(own) == LIMIT && used_by(tenant) > LIMIT);
        CHECK_EQ(bytes_of(pool).bytes_in_use, 256 + 2 * KIB);
        CHECK_EQ(weir_account_acquire(sibling, KIB, &buf), 0);
        weir_buf_release(&buf);

        weir_waiter waiter = {.ready = count_wakes, .context = &wakes};
        if (i % 2) {
            weir_account_close(own);
            CHECK_EQ(bytes_of(pool).accounts, 3);
        } else {
            CHECK(!weir_account_set_limit(own, LIMIT / 2) && weir_chain_add(&input, "P", 1));
            CHECK_EQ(weir_account_notify(own, 1, &waiter), EINPROGRESS);
            weir_chain_consume(&output, output.len - 100 * reply.len);
            CHECK(wakes == 1 && !weir_chain_add(&input, "PING", 4));
        }
        weir_chain_clear(&input);
        weir_chain_clear(&output);
        CHECK_EQ(bytes_of(pool).accounts, i % 2 ? 2 : 3);
        CHECK_EQ(used_by(tenant), i % 2 ? KIB : 2 * KIB);
        weir_account_close(sibling);
        weir_account_close(i % 2 ? NULL : own);
        weir_buf_release(&reply);
        destroy_bufpool(pool);
    }
}

Test(chain_limits, calls_that_can_be_refused_never_pass_the_limit) {
    for (size_t shares = 2; shares < 40; shares++) {
        weir_bufpool *pool = BUFPOOL(0);
        weir_chain message = chain_on(pool), output;
        weir_account *account = open_limited(pool, 8 * KIB, &output);
        append_text(&message, pool, "ab");
        for (size_t i = 0; i < 1000; i++) {
            int error = i % (shares + 1) ? weir_chain_share(&output, &message, 0, 1)
                                         : weir_chain_add(&output, "header", 6);
            CHECK((!error || error == ENOBUFS) && used_by(account) <= 8 * KIB);
        }
        weir_chain_clear(&output);
        weir_chain_clear(&message);
        destroy_bufpool(pool);
    }
}

Test(chain_limits, a_few_moved_bytes_do_not_keep_a_block_each) {
    const size_t blocks[] = {256, 16 * KIB}, steps[] = {1, 8, 63};
    for (size_t i = 0; i < 2 * LENGTH(blocks) * LENGTH(steps); i++) {
        size_t block = blocks[i / 2 % LENGTH(blocks)], step = steps[i / 2 / LENGTH(blocks)];
        size_t trailer = i % 2; /* so that the piece is split */
        weir_bufpool *pool = BUFPOOL(0);
        weir_chain input = chain_on(pool), output;
        weir_account *account = open_limited(pool, LIMIT, &output);
        static unsigned char sent[LIMIT];
        for (weir_buf buf; output.len < LIMIT / 4; weir_chain_clear(&input)) {
            CHECK_EQ(weir_account_acquire(account, block, &buf), 0);
            memset(buf.data, (int)output.len, block);
            memset(sent + output.len, (int)output.len, step);
            CHECK_EQ(weir_chain_append(&input, &buf), 0);
            weir_chain_consume(&input, block - step - trailer);
            CHECK_EQ(weir_chain_move(&output, &input, step), 0);
        }
        check_bytes(&output, sent, output.len);
        weir_chain_clear(&output);
        destroy_bufpool(pool);
    }
}

Test(chain_limits, a_move_needs_neither_room_nor_an_open_account) {
    for (int closed = 0; closed < 3; closed++) {
        size_t misuses = 0;
        weir_bufpool *pool = BUFPOOL(.budget = (closed ? 200 : 100) * 256,
                                     .on_misuse = count_misuses, .context = &misuses);
        weir_chain input = chain_on(pool), output;
        weir_account *account = open_limited(pool, 0, &output);
        CHECK_EQ(weir_chain_wrap(&output, "x", 1, NULL, NULL), 0);
        for (int i = 0; i < 100; i++)
            append_text(&input, pool, "y");
        if (closed)
            weir_account_close(account);
        if (closed == 2)
            account = weir_account_open(pool, &(weir_account_config){0}); /* at the same address */
        CHECK(!weir_chain_move(&output, &input, 100) && output.len == 101 && !misuses);
        CHECK(closed != 2 || !used_by(account));
        CHECK_EQ(bytes_of(pool).bytes_in_use, 256);
        weir_chain_clear(&output);
        destroy_bufpool(pool);
    }
}

Test(chain_limits, a_move_copies_only_crumbs_within_their_own_pool) {
    enum { TO_AN_EMPTY_CHAIN, A_QUARTER, WRAPPED, OF_ANOTHER_POOL, CASES };

    weir_bufpool *pool = BUFPOOL(0), *secrets = BUFPOOL(.flags = WEIR_WIPE);
    for (int which = 0; which < CASES; which++) {
        weir_chain input = chain_on(which == OF_ANOTHER_POOL ? secrets : pool);
        weir_chain output = chain_on(pool);
        size_t before = which != TO_AN_EMPTY_CHAIN;
        CHECK_EQ(weir_chain_add(&output, zeros, before), 0);
        CHECK_EQ(which == WRAPPED ? weir_chain_wrap(&input, zeros, 256, NULL, NULL)
                                  : weir_chain_add(&input, zeros, 256),
                 0);
        const void *bytes = front_of(&input);
        CHECK_EQ(weir_chain_move(&output, &input, which == A_QUARTER ? 64 : 1), 0);
        weir_chain_consume(&output, before);
        CHECK_EQ(front_of(&output), bytes);
        weir_chain_clear(&input);
        weir_chain_clear(&output);
    }
    destroy_bufpool(pool);
    destroy_bufpool(secrets);
}

Test(chain_limits, long_pieces_that_are_moved_in_small_steps_are_not_copied) {
    weir_bufpool *pool = BUFPOOL(0);
    weir_chain input = chain_on(pool), output = chain_on(pool);
    for (int i = 0; i < 3; i++)
        CHECK_EQ(weir_chain_add(&input, zeros, sizeof zeros), 0);
    weir_iovec before[3], after[4];
    weir_chain_iovec(&input, before, 3);
    while (input.len)
        CHECK_EQ(weir_chain_move(&output, &input, 768), 0);
    CHECK(weir_chain_iovec(&output, after, 4) == 3 && !memcmp(before, after, sizeof before));
    weir_chain_clear(&output);
    destroy_bufpool(pool);
}

Test(chain_limits, a_message_that_is_pulled_up_as_it_grows_is_copied_a_few_times) {
    enum { STEP = KIB, TOTAL = 512 * KIB };

    const size_t budgets[] = {0, 2 * TOTAL + 64 * KIB};
    for (size_t b = 0; b < LENGTH(budgets); b++) {
        weir_bufpool *pool = BUFPOOL(.budget = budgets[b]);
        weir_chain input = chain_on(pool);
        const void *all = NULL, *before = NULL;
        size_t copied = 0;
        for (unsigned char step[STEP]; input.len < TOTAL; before = all) {
            memset(step, (int)(input.len / STEP), STEP);
            CHECK(!weir_chain_add(&input, step, STEP));
            CHECK(!weir_chain_pullup_large(&input, input.len, &all));
            copied += all != before ? input.len : 0;
        }
        CHECK(copied <= 4 * TOTAL);
        for (size_t i = 0; i < TOTAL; i++)
            CHECK_EQ(((const unsigned char *)all)[i], (unsigned char)(i / STEP));
        weir_chain_clear(&input);
        destroy_bufpool(pool);
    }
}

Test(chain_limits, a_destroy_reports_a_large_pullup_that_was_leaked) {
    static weir_chain leaked; /* within reach, or ASan would report it too */
    size_t reported = 0;
    weir_bufpool *pool = BUFPOOL(CLASSES(256), .on_misuse = count_misuses, .context = &reported);
    const void *all;
    leaked = chain_on(pool);
    CHECK(!weir_chain_add(&leaked, zeros, 1000) && !weir_chain_pullup_large(&leaked, 1000, &all));
    CHECK(weir_bufpool_destroy(pool) == 1 && reported == 1);
}

Test(chain_limits, an_addition_that_could_never_fit_takes_nothing_first) {
    enum { SIZE = 4 << 20 };

    char *bytes = calloc(1, SIZE);
    for (int i = 0; i < 4; i++) {
        bool by_limit = i / 2;
        weir_bufpool *pool = BUFPOOL(.budget = by_limit ? 0 : SIZE / 2);
        weir_chain chain;
        weir_account *account = open_limited(pool, by_limit ? SIZE / 2 : 0, &chain);
        CHECK_EQ(weir_chain_add(&chain, bytes, 1), 0);
        CHECK_EQ((i % 2 ? weir_chain_add : weir_chain_prepend)(&chain, bytes, SIZE), ENOBUFS);
        CHECK(chain.len == 1 && weir_account_refused_by(account) == (by_limit ? account : NULL));
        CHECK(bytes_of(pool).bytes_committed < SIZE / 8);
        CHECK_EQ(weir_chain_add(&chain, bytes, SIZE / 2 - 1), 0);
        weir_chain_clear(&chain);
        destroy_bufpool(pool);
    }
    free(bytes);
}

Test(chain_limits, frames_of_one_byte_do_not_swell_the_list_past_the_limit) {
    for (size_t long_frame = 0; long_frame <= 1500; long_frame += 500) {
        weir_bufpool *pool = BUFPOOL(0);
        weir_chain input, output;
        weir_account *account = open_limited(pool, LIMIT, &input);
        weir_chain_init_account(&output, account);
        static unsigned char wire[LIMIT], payload[LIMIT];
        input_from_seed(wire, sizeof wire, 1);
        CHECK_EQ(weir_chain_add(&input, wire, LIMIT), 0);
        for (size_t frame = 0; input.len > 1 + long_frame; frame++) {
            size_t n = long_frame && frame % 100 == 1 ? long_frame : 1;
            weir_chain_consume(&input, 1); /* its header */
            memcpy(payload + output.len, wire + LIMIT - input.len, n);
            CHECK_EQ(weir_chain_move(&output, &input, n), 0);
        }
        check_bytes(&output, payload, output.len);
        check_bytes(&input, wire + LIMIT - input.len, input.len);
        CHECK(bytes_of(pool).bytes_in_use <= LIMIT + LIMIT / 8);
        weir_chain_clear(&input);
        weir_chain_clear(&output);
        destroy_bufpool(pool);
    }
}

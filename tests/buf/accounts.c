/* Accounts: what the model does not look at, and the model itself. */
#include "account_model.h"
#include "input.h"
#include "waiters.h"
#include <criterion/criterion.h>
#include <criterion/redirect.h>
#include <sys/resource.h>
#include <weir/account.h>

#define ACCOUNT(...) open_account(&(weir_account_config){__VA_ARGS__})

static weir_bufpool *pool;

static weir_account *open_account(const weir_account_config *config) {
    weir_account *account = weir_account_open(pool, config);
    CHECK(account);
    return account;
}

static weir_buf take_through(weir_account *account, size_t size) {
    weir_buf buf;
    CHECK_EQ(weir_account_acquire(account, size, &buf), 0);
    return buf;
}

static weir_account_stats counts_of(const weir_account *account) {
    weir_account_stats stats;
    weir_account_get_stats(account, &stats);
    return stats;
}

static void ask_through(struct request *request, weir_account *account, size_t size) {
    request_init(request);
    CHECK_EQ(weir_account_notify(account, size, &request->waiter), EINPROGRESS);
}

static void set_up(void) {
    pool = BUFPOOL(.budget = 4 * KIB);
}

static void tear_down(void) {
    CHECK_EQ(bytes_of(pool).accounts, 0);
    destroy_bufpool(pool);
}

TestSuite(accounts, .init = set_up, .fini = tear_down, .timeout = 60);

Test(accounts, random_calls_agree_with_sums_worked_out_afresh) {
    for (uint64_t seed = 1; seed <= 400; seed++) {
        uint8_t bytes[4000];
        input_from_seed(bytes, sizeof bytes, seed);
        account_model_run(bytes, sizeof bytes);
    }
}

static void *release_buffer(void *buf) {
    weir_buf_release(buf);
    return NULL;
}

Test(accounts, a_block_is_credited_by_its_last_reference_on_any_thread_even_after_a_close) {
    weir_account *tenant = ACCOUNT(.name = "tenant", .limit = KIB);
    weir_account *connection = ACCOUNT(.parent = tenant);
    weir_buf buf = take_through(connection, 1000), slice = slice_of(&buf, 1, 1);
    weir_buf_release(&buf);
    CHECK_EQ(weir_account_acquire(connection, 1, &buf), ENOBUFS);
    CHECK(weir_account_refused_by(connection) == tenant);
    weir_account_close(connection);
    CHECK(counts_of(tenant).bytes_in_use == KIB && counts_of(tenant).exhausted == 1);
    on_new_thread(release_buffer, &slice);
    CHECK(!counts_of(tenant).bytes_in_use && !strcmp(counts_of(tenant).name, "tenant"));
    CHECK(weir_account_pool(tenant) == pool && bytes_of(pool).accounts == 1);
    weir_account_close(tenant);
}

Test(accounts, a_guarantee_is_served_while_room_is_kept_for_a_starved_thread) {
    weir_account *sure = ACCOUNT(.guaranteed = 256), *other = ACCOUNT(.limit = 0);
    weir_buf held = take(pool, 2 * KIB), buf;
    struct blocked large;
    block(&large, pool, 2 * KIB);
    int overtakes = 0;
    for (; !weir_account_acquire(other, 256, &buf); overtakes++)
        weir_buf_release(&buf);
    CHECK_EQ(overtakes, 16);
    CHECK_EQ(weir_account_charge(other, 1), ENOBUFS);
    buf = take_through(sure, 256);
    weir_buf_release(&buf);
    weir_buf_release(&held);
    join_served(&large);
    weir_account_close(sure);
    weir_account_close(other);
}

Test(accounts, a_guarantee_gets_a_large_callback_its_room_while_small_ones_fill_the_rest) {
    weir_account *sure = ACCOUNT(.guaranteed = 2 * KIB);
    weir_buf own = take_through(sure, 2 * KIB), buf;
    weir_chain others = take_all(pool, 256);
    struct request request;
    ask_through(&request, sure, 2 * KIB);
    for (int i = 0; i < 10; i++) {
        weir_chain_consume(&others, 256);
        buf = take(pool, 256);
        CHECK_EQ(weir_chain_append(&others, &buf), 0);
    }
    weir_buf_release(&own);
    CHECK(request.answers == 1 && weir_buf_acquire(pool, 256, &buf) == ENOBUFS);
    own = take_through(sure, 2 * KIB);
    weir_buf_release(&own);
    weir_chain_clear(&others);
    weir_account_close(sure);
}

Test(accounts, what_a_guarantee_leaves_in_a_sleeping_threads_cache_is_not_for_others) {
    weir_account *sure = ACCOUNT(.guaranteed = KIB);
    struct worker other;
    worker_start(&other);
    for (int turn = 0; turn < 3; turn++) {
        weir_buf buf = take_through(sure, KIB);
        worker_call(&other, release_buffer, &buf);
    }
    weir_chain rest = take_all(pool, KIB);
    CHECK_EQ(rest.len, 3 * KIB);
    weir_buf buf = take_through(sure, KIB);
    weir_buf_release(&buf);
    weir_chain_clear(&rest);
    worker_stop(&other);
    weir_account_close(sure);
}

static void *use_a_large_block(void *unused) {
    weir_buf buf = take(pool, 64 * MIB);
    weir_buf_release(&buf);
    return unused;
}

Test(accounts, when_the_system_has_no_more_a_block_in_another_threads_cache_is_found) {
    if (UNDER_ASAN)
        cr_skip_test("ASan's shadow memory would not fit under the limit");
    tear_down();
    pool = BUFPOOL(CLASSES(64 * MIB));
    weir_account *account = ACCOUNT(.limit = 0);
    struct worker other;
    worker_start(&other);
    worker_call(&other, use_a_large_block, NULL);
    rlim_t most = proc_bytes("/proc/self/status", "VmData:") + 8 * MIB;
    CHECK_EQ(setrlimit(RLIMIT_DATA, &(struct rlimit){most, most}), 0);
    weir_buf buf = take_through(account, 1);
    CHECK_EQ(weir_account_acquire(account, 1, &(weir_buf){0}), ENOMEM);
    weir_buf_release(&buf);
    worker_stop(&other);
    weir_account_close(account);
}

Test(accounts, a_callback_does_not_wait_for_more_resume_bytes_than_the_guarantees_leave) {
    tear_down();
    pool = BUFPOOL(.budget = 4 * KIB, .resume_bytes = 2 * KIB);
    weir_account *sure = ACCOUNT(.guaranteed = 3 * KIB);
    weir_chain all = take_all(pool, 256);
    struct request request;
    ask(&request, pool, 256);
    weir_chain_consume(&all, KIB - 256);
    CHECK_EQ(request.answers, 0);
    weir_chain_clear(&all);
    CHECK_EQ(request.answers, 1);
    weir_account_close(sure);
}

Test(accounts, no_room_is_kept_for_a_thread_that_the_guarantees_leave_too_little) {
    weir_account *sure = ACCOUNT(.guaranteed = 3 * KIB);
    struct blocked large;
    block(&large, pool, 2 * KIB);
    for (int i = 0; i < 20; i++)
        CHECK_EQ(room_for(pool, 256), 4);
    weir_account_close(sure);
    join_served(&large);
}

static void count_misuse(const weir_misuse *misuse, void *count) {
    *(size_t *)count += misuse->kind == WEIR_MISUSE_NOT_IN_USE && strstr(misuse->message, "closed");
}

static void check_every_call_is_refused(weir_account *closed, weir_chain *on_it) {
    weir_buf buf = take(pool, 1), none;
    struct request request;
    request_init(&request);
    CHECK_EQ(weir_account_acquire(closed, 1, &none), EINVAL);
    CHECK_EQ(weir_chain_add(on_it, "x", 1), EINVAL);
    CHECK_EQ(weir_account_adopt(closed, &buf), EINVAL);
    CHECK_EQ(weir_account_notify(closed, 1, &request.waiter), EINVAL);
    CHECK(weir_account_charge(closed, 1) == EINVAL && weir_account_uncharge(closed, 0) == EINVAL);
    CHECK_EQ(weir_account_set_limit(closed, KIB), EINVAL);
    CHECK_FAILS(weir_account_open(pool, &(weir_account_config){.parent = closed}), EINVAL);
    weir_account_close(closed);
    weir_buf_release(&buf);
}

Test(accounts, a_use_after_a_close_is_refused_and_reported, .init = cr_redirect_stderr) {
    size_t reports = 0;
    tear_down();
    pool = BUFPOOL(.budget = 4 * KIB, .on_misuse = count_misuse, .context = &reports);
    weir_account *account = ACCOUNT(.name = "gone", .guaranteed = KIB);
    weir_chain chain;
    weir_chain_init_account(&chain, account);
    weir_buf last = take_through(account, 1);
    weir_account_close(account);
    check_every_call_is_refused(account, &chain);
    CHECK(reports == 9 && bytes_of(pool).bytes_in_use == 256);
    weir_buf_release(&last);
    if (!UNDER_ASAN) { /* which would make its own report */
        check_every_call_is_refused(account, &chain);
        CHECK_EQ(reports, 18);
        weir_bufpool_trim(pool, 0);
        check_every_call_is_refused(account, &chain);
    }
    CHECK_EQ(bytes_of(pool).accounts, 0);
    CHECK_EQ(weir_bufpool_destroy(pool), 0);
    set_up();
}

Test(accounts, the_deepest_can_pull_up_more_than_a_block) {
    tear_down();
    pool = BUFPOOL(CLASSES(256));

    enum { DEEPEST = 8 };

    weir_account *nested[DEEPEST];
    for (size_t i = 0; i < DEEPEST; i++)
        nested[i] = ACCOUNT(.parent = i ? nested[i - 1] : NULL);
    CHECK_FAILS(weir_account_open(pool, &(weir_account_config){.parent = nested[DEEPEST - 1]}),
                EINVAL);
    weir_chain chain;
    weir_chain_init_account(&chain, nested[DEEPEST - 1]);
    const void *whole;
    CHECK(!weir_chain_printf(&chain, "%1000d", 1) &&
          !weir_chain_pullup_large(&chain, 1000, &whole));
    CHECK_EQ(counts_of(nested[0]).bytes_in_use, 1000);
    weir_chain_clear(&chain);
    for (size_t i = 0; i < DEEPEST; i++)
        weir_account_close(nested[i]);
}

Test(accounts, bad_arguments_change_nothing) {
    weir_bufpool *elsewhere = BUFPOOL(.budget = 0);
    weir_account *account = ACCOUNT(.limit = 0);
    weir_buf foreign = take(elsewhere, 1), buf = take(pool, 1), slice = slice_of(&buf, 0, 1), none;
    CHECK_FAILS(weir_account_open(pool, NULL), EINVAL);
    CHECK_FAILS(weir_account_open(elsewhere, &(weir_account_config){.parent = account}), EINVAL);
    CHECK_FAILS(weir_account_open(pool, &(weir_account_config){.guaranteed = SIZE_MAX}), ENOBUFS);
    CHECK_EQ(weir_account_acquire(account, SIZE_MAX, &none), EMSGSIZE);
    CHECK_EQ(weir_account_notify(account, SIZE_MAX, NULL), EMSGSIZE);
    CHECK_EQ(weir_account_notify(account, 1, NULL), EINVAL);
    CHECK_EQ(weir_account_charge(account, SIZE_MAX), ENOBUFS);
    CHECK_EQ(weir_account_uncharge(account, SIZE_MAX), EINVAL);
    CHECK_EQ(weir_account_adopt(account, &foreign), EINVAL);
    CHECK_EQ(weir_account_adopt(account, &buf), EBUSY);
    CHECK_EQ(weir_bufpool_set_budget(pool, 4 * KIB - 1), EINVAL);
    CHECK(!counts_of(account).bytes_in_use && bytes_of(pool).bytes_in_use == 256);
    weir_buf_release(&slice);
    weir_buf_release(&buf);
    weir_buf_release(&foreign);
    weir_account_close(account);
    weir_account_close(NULL);
    destroy_bufpool(elsewhere);
}

Test(accounts, charges_do_not_wrap_without_a_budget) {
    CHECK_EQ(weir_bufpool_set_budget(pool, 0), 0);
    weir_account *first = ACCOUNT(.limit = 0), *second = ACCOUNT(.limit = 0);
    CHECK_EQ(weir_account_charge(first, SIZE_MAX - 1), 0);
    CHECK_EQ(weir_account_charge(first, 2), ENOBUFS);
    CHECK_EQ(weir_account_charge(second, 2), ENOBUFS);
    CHECK_EQ(weir_account_acquire(second, 1, &(weir_buf){0}), ENOBUFS);
    weir_account_close(first);
    weir_account_close(second);
}

Test(accounts, a_waiter_within_a_parent_is_told_when_nothing_above_it_has_a_limit) {
    CHECK_EQ(weir_bufpool_set_budget(pool, 0), 0);
    weir_account *tenant = ACCOUNT(.limit = 0), *inner = ACCOUNT(.parent = tenant, .limit = 256);
    weir_buf only = take_through(inner, 256);
    struct request request;
    ask_through(&request, inner, 256);
    weir_buf_release(&only);
    CHECK(request.answers == 1 && !request.error);
    weir_account_close(inner);
    weir_account_close(tenant);
}

Test(accounts, a_shutdown_reaches_every_waiter_and_even_a_guarantee) {
    static struct request requests[3000];
    weir_account *full = ACCOUNT(.limit = 1), *sure = ACCOUNT(.guaranteed = KIB);
    weir_buf held = take_through(sure, 1), buf;
    for (size_t i = 0; i < LENGTH(requests); i++)
        ask_through(&requests[i], i % 2 ? full : sure, 4 * KIB);
    weir_bufpool_shutdown(pool);
    for (size_t i = 0; i < LENGTH(requests); i++)
        CHECK(requests[i].answers == 1 && requests[i].error == ECANCELED);
    CHECK_EQ(weir_account_acquire(sure, 1, &buf), ECANCELED);
    CHECK_EQ(weir_account_charge(sure, 1), ECANCELED);
    CHECK_FAILS(weir_account_open(pool, &(weir_account_config){0}), ECANCELED);
    weir_buf_release(&held);
    weir_account_close(full);
    weir_account_close(sure);
}

static void close_when_told(weir_waiter *waiter, void *object, int error) {
    CHECK(!object && !error);
    weir_account_close(waiter->context);
}

Test(accounts, thousands_wait_for_the_budget_and_each_may_close_in_its_callback) {
    static weir_waiter waiters[5000];
    weir_account *tenant = ACCOUNT(.limit = 0);
    weir_chain held = take_all(pool, 256);
    for (size_t i = 0; i < LENGTH(waiters); i++) {
        weir_account *account = ACCOUNT(.parent = i % 3 ? tenant : NULL);
        waiters[i] = (weir_waiter){.ready = close_when_told, .context = account};
        CHECK_EQ(weir_account_notify(account, 256 << i % 5, &waiters[i]), EINPROGRESS);
    }
    for (size_t sizes_left = 5, room = 256; sizes_left--; room *= 2) {
        weir_chain_consume(&held, room - (4 * KIB - held.len));
        CHECK_EQ(bytes_of(pool).accounts, 1 + sizes_left * 1000);
    }
    weir_account_close(tenant);
}

Test(accounts, destroying_a_buffer_pool_frees_open_accounts_and_cancels_their_waiters) {
    struct request request;
    ask_through(&request, ACCOUNT(.name = "left open", .limit = 1), 1);
    CHECK_EQ(weir_bufpool_destroy(pool), 0);
    CHECK_EQ(request.error, ECANCELED);
    set_up();
}

Test(accounts, a_hundred_thousand_take_under_256_bytes_each_and_a_trim_gives_that_back) {
    enum { COUNT = 100000 };

    static weir_account *accounts[COUNT];
    CHECK_EQ(weir_bufpool_set_budget(pool, COUNT * 256), 0);
    memset(accounts, 1, sizeof accounts);
    size_t before = resident_bytes();
    for (size_t i = 0; i < COUNT; i++)
        accounts[i] = ACCOUNT(.limit = KIB, .guaranteed = 256);
    CHECK(UNDER_ASAN || resident_bytes() - before < COUNT * 256);
    CHECK_FAILS(weir_account_open(pool, &(weir_account_config){.guaranteed = 1}), ENOBUFS);
    for (size_t i = 0; i < COUNT; i++) {
        weir_buf buf = take_through(accounts[i], 256);
        weir_account_close(accounts[i]);
        weir_buf_release(&buf);
    }
    weir_bufpool_trim(pool, 0);
    CHECK(UNDER_ASAN || resident_bytes() - before < COUNT * 20);
}

static weir_misuse_kind misuses[2];
static size_t misuse_count;

static void note_misuse(const weir_misuse *misuse, void *context) {
    CHECK(context == misuses && !misuse->pool && misuse->count == 1);
    CHECK(!strcmp(misuse->name, "frames") && strstr(misuse->message, "frames"));
    misuses[misuse_count++] = misuse->kind;
}

Test(accounts, on_misuse_hears_of_a_second_release_which_credits_nothing_and_of_a_leak) {
    if (UNDER_ASAN)
        cr_skip_test("ASan reports it first");
    tear_down();
    pool = BUFPOOL(.name = "frames", .on_misuse = note_misuse, .context = misuses);
    weir_account *account = ACCOUNT(.limit = KIB);
    take_through(account, 1);
    weir_buf buf = take_through(account, 1), copy = buf;
    weir_buf_release(&buf);
    weir_buf_release(&copy);
    CHECK(counts_of(account).bytes_in_use == 256 && bytes_of(pool).misuses == 1);
    CHECK_EQ(weir_bufpool_destroy(pool), 1);
    CHECK(misuses[0] == WEIR_MISUSE_NOT_IN_USE && misuses[1] == WEIR_MISUSE_LEAKED);
    set_up();
}

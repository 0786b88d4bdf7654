/* Accounts: limits and guarantees stay exact, waiters are told, and a fork finds whole counts. */
#include "budget/account.h"
#include "common.h"

enum { BLOCK = 8 };

static weir_bufpool *buffers;
static weir_account *tenant, *accounts[MODEL_THREADS];
static int blocks_in_budget, blocks_held;

static weir_account *open_account(weir_account_config config) {
    weir_account *account = weir_account_open(buffers, &config);
    REQUIRE(account);
    return account;
}

static void allow_leaks(const weir_misuse *misuse, void *context) {
    REQUIRE(misuse->kind == WEIR_MISUSE_LEAKED && !context);
}

/* A limit of 0 is none. */
static void create_tenant(int budget, int limit) {
    static const size_t sizes[] = {BLOCK};
    blocks_in_budget = budget;
    buffers = weir_bufpool_create(&(weir_bufpool_config){
        .sizes = sizes,
        .size_count = 1,
        .budget = (size_t)budget * BLOCK,
        .flags = one_in(3) ? WEIR_NO_MEMBARRIER : 0,
        .on_misuse = allow_leaks,
    });
    REQUIRE(buffers);
    tenant = open_account((weir_account_config){.limit = (size_t)limit * BLOCK});
    for (int i = 0; i < 3; i++)
        accounts[i] = open_account((weir_account_config){.parent = tenant});
}

static int take_the_rest(weir_buf *all) {
    int n = 0;
    while (!weir_buf_acquire(buffers, BLOCK, &all[n]))
        REQUIRE(++n <= blocks_in_budget);
    return n;
}

static void closing_all_frees_the_budget(void) {
    weir_account_close(tenant);
    for (int i = 0; i < MODEL_THREADS; i++)
        weir_account_close(accounts[i]);
    weir_bufpool_stats counts;
    weir_bufpool_get_stats(buffers, &counts);
    REQUIRE(!counts.accounts && !counts.bytes_in_use);
    weir_buf all[8];
    REQUIRE(take_the_rest(all) == blocks_in_budget);
    REQUIRE(weir_bufpool_destroy(buffers) == (size_t)blocks_in_budget);
}

/* No more than `most` may be held at once by those who come here. */
static void hold_and_release(weir_buf *buf, int most) {
    REQUIRE(model_tally(&blocks_held, 1) <= most);
    buf->data[0] = (unsigned char)model_thread();
    model_step();
    model_tally(&blocks_held, -1);
    weir_buf_release(buf);
}

static void just_room_for_all(void) {
    create_tenant(3, 3);
}

static void use_one_blocks_worth(int index) {
    for (int rounds = between(1, 3); rounds--;) {
        weir_buf buf;
        if (one_in(3)) {
            REQUIRE(!weir_account_charge(accounts[index], BLOCK));
            REQUIRE(!weir_account_uncharge(accounts[index], BLOCK));
            continue;
        }
        REQUIRE(!(one_in(4) ? weir_buf_acquire(buffers, BLOCK, &buf)
                            : weir_account_acquire(accounts[one_in(3) ? 0 : index], BLOCK, &buf)));
        REQUIRE(!weir_account_adopt(accounts[index], &buf));
        hold_and_release(&buf, 3);
    }
}

CHECK(accounts_that_fit_are_never_refused, 3, just_room_for_all, use_one_blocks_worth,
      closing_all_frees_the_budget)

static void one_of_two_is_guaranteed(void) {
    create_tenant(2, 0);
    weir_account_close(accounts[0]);
    accounts[0] = open_account(
        (weir_account_config){.parent = one_in(2) ? tenant : NULL, .guaranteed = BLOCK});
}

static void rely_or_compete(int index) {
    for (int rounds = between(1, 3); rounds--;) {
        weir_buf buf;
        if (index == 0) {
            REQUIRE(!weir_account_acquire(accounts[0], BLOCK, &buf));
            weir_buf_release(&buf);
        } else if (!(one_in(2) ? weir_buf_acquire(buffers, BLOCK, &buf)
                               : weir_account_acquire(accounts[index], BLOCK, &buf))) {
            hold_and_release(&buf, 1);
        }
    }
}

CHECK(nobody_else_takes_a_guarantee, 3, one_of_two_is_guaranteed, rely_or_compete,
      closing_all_frees_the_budget)

/* A block on its way back to a guarantee costs the budget once, not twice. */
static void rely_or_take_the_rest(int index) {
    if (index == 0) {
        rely_or_compete(0);
        return;
    }
    weir_buf buf;
    model_stall_within(40);
    REQUIRE(!weir_buf_acquire(buffers, BLOCK, &buf));
    weir_buf_release(&buf);
}

CHECK(what_is_not_guaranteed_is_there_for_others, 2, one_of_two_is_guaranteed,
      rely_or_take_the_rest, closing_all_frees_the_budget)

static void room_for_one_at_either_level(void) {
    bool by_limit = one_in(2);
    create_tenant(by_limit ? 2 : 1, by_limit);
}

static void told(weir_waiter *waiter, void *object, int error) {
    REQUIRE(!object && !error);
    post(waiter->context, waiter);
}

static void take_turns(int index) {
    for (int rounds = between(1, 2); rounds--;) {
        weir_buf buf;
        while (weir_account_acquire(accounts[index], BLOCK, &buf)) {
            mailbox box = NULL;
            weir_waiter waiter = {.ready = told, .context = &box};
            if (weir_account_notify(accounts[index], BLOCK, &waiter) == EINPROGRESS)
                collect(&box);
        }
        hold_and_release(&buf, 1);
    }
}

CHECK(a_release_reaches_the_waiters_of_every_account, 3, room_for_one_at_either_level, take_turns,
      closing_all_frees_the_budget)

/* Blocks lie free, so that the fast path decides. */
static void room_for_one_among_free_blocks(void) {
    create_tenant(3, 1);
    weir_buf all[8];
    for (int n = take_the_rest(all); n--;)
        weir_buf_release(&all[n]);
    for (int i = 0; i < 2 * WEIR_CALM_OPERATIONS; i++) {
        REQUIRE(!weir_buf_acquire(buffers, BLOCK, all));
        weir_buf_release(all);
    }
}

static void try_to_take_one(int index) {
    for (int rounds = between(1, 3); rounds--;) {
        weir_buf buf;
        if (!weir_buf_acquire(buffers, BLOCK, &buf))
            weir_buf_release(&buf);
        if (!weir_account_acquire(accounts[index], BLOCK, &buf))
            hold_and_release(&buf, 1);
    }
}

CHECK(free_blocks_do_not_pass_a_limit, 2, room_for_one_among_free_blocks, try_to_take_one,
      closing_all_frees_the_budget)

static void try_to_charge_one(int index) {
    for (int rounds = between(1, 3); rounds--;) {
        if (weir_account_charge(accounts[index], BLOCK))
            continue;
        REQUIRE(model_tally(&blocks_held, 1) == 1);
        model_step();
        model_tally(&blocks_held, -1);
        REQUIRE(!weir_account_uncharge(accounts[index], BLOCK));
    }
}

CHECK(charges_do_not_pass_the_budget_or_a_limit, 2, room_for_one_at_either_level, try_to_charge_one,
      closing_all_frees_the_budget)

static weir_buf slices[2];

static void a_block_is_shared(void) {
    one_of_two_is_guaranteed();
    REQUIRE(!weir_account_acquire(accounts[0], BLOCK, &slices[0]));
    REQUIRE(!weir_buf_slice(&slices[0], 0, 1, &slices[1]));
}

static void release_or_close(int index) {
    if (index < 2) {
        weir_buf_release(&slices[index]);
        return;
    }
    weir_account_close(accounts[0]);
    accounts[0] = NULL;
}

CHECK(a_closed_account_goes_with_its_last_block, 3, a_block_is_shared, release_or_close,
      closing_all_frees_the_budget)

/* A child cannot free the pool that a thread it lacks was still making for a class. */
static void the_class_has_been_used(void) {
    one_of_two_is_guaranteed();
    rely_or_compete(0);
    weir_bufpool_trim(buffers, 0);
}

/* In the child, the other thread may hold its block for ever. The counts must agree on that. */
static void use_or_fork(int index) {
    if (index) {
        rely_or_compete(0);
        return;
    }
    model_stall_within(40);
    bool as_child = one_in(2);
    model_fork(as_child);
    weir_account_stats own;
    weir_account_get_stats(accounts[0], &own);
    REQUIRE(own.bytes_in_use <= BLOCK);
    weir_buf buf;
    if (as_child && !own.bytes_in_use && !weir_account_acquire(accounts[0], BLOCK, &buf))
        weir_buf_release(&buf);
    else
        REQUIRE(!as_child || own.bytes_in_use);
}

static void abandon_buffers(void) {
    REQUIRE(weir_bufpool_destroy(buffers) <= 1);
}

CHECK(a_fork_finds_a_familys_counts_whole, 2, the_class_has_been_used, use_or_fork, abandon_buffers)

static void one_block_is_free(void) {
    create_tenant(2, 0);
    weir_buf buf;
    REQUIRE(!weir_account_acquire(accounts[0], BLOCK, &buf));
    weir_buf_release(&buf);
}

/* A fork copies the counts without their lock, and the model's own fork orders too much to show
 * that. So this reads them between the two handlers: a call that is still at work races with it. */
static void use_or_freeze(int index) {
    weir_account *account = accounts[0];
    if (index) {
        for (weir_buf buf; index++ < 3; weir_buf_release(&buf))
            REQUIRE(!weir_account_acquire(account, BLOCK, &buf));
        return;
    }
    model_stall_within(8);
    budget_enter(account->budget);
    weir__accounts_freeze(account->budget);
    REQUIRE(account->used == tenant->used);
    model_stall();
    REQUIRE(account->used == tenant->used);
    weir__accounts_thaw(account->budget, false);
    budget_leave(account->budget);
}

CHECK(no_count_changes_while_a_fork_copies_it, 2, one_block_is_free, use_or_freeze,
      closing_all_frees_the_budget)

/* The other thread is stopped within its first few steps, so sometimes with the family's lock. */
static void start_a_call_or_fork(int index) {
    if (index) {
        while (!load_relaxed(&tenant->budget->diverted))
            model_spin();
        model_stall_within(3);
        REQUIRE(!weir_account_charge(accounts[0], 0));
        return;
    }
    model_fork(true);
    REQUIRE(!weir_account_charge(accounts[0], 0));
}

CHECK(a_child_finds_no_family_locked, 2, one_block_is_free, start_a_call_or_fork, abandon_buffers)

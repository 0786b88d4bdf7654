/* An account's beginning and end, its limit and its counters. Accounts lie in a pool, which changes
 * only under the budget's lock, so a walk over that pool meets only whole ones. */
#include "account.h"

#include "../base/tuning.h"
#include "../os/annotate.h"
#include "../os/memory.h"
#include "../os/os.h"
#include "blocked.h"
#include "room.h"
#include "trim.h"

_Static_assert(sizeof(weir_account) < 240, "with the pool's own words, it is to take under 256");

#define for_each_account(account, iter, budget)                                                    \
    weir_iter iter = walk_accounts(budget);                                                        \
    for (weir_account * (account); (budget)->accounts && ((account) = weir_next(&(iter)));)

static weir_iter walk_accounts(const struct budget *budget) {
    return budget->accounts ? weir_iterate(budget->accounts, 0, 1) : (weir_iter){{0}};
}

static void ignore_open_accounts(const weir_misuse *misuse, void *context) {
    (void)misuse, (void)context;
}

weir_pool *weir__accounts_create_pool(void) {
    return weir__create_part(&(weir_config){
        .object_size = sizeof(weir_account),
        .alignment = _Alignof(weir_account),
        .cache_size = WEIR_NO_CACHE,
        .flags = WEIR_TRACK_LIVE, /* so that a walk does not cost what there were at the peak */
        .on_misuse = ignore_open_accounts,
    });
}

/* Drops the budget's lock meanwhile, because a new pool takes the registry's. */
static bool provide_pool(struct budget *budget) {
    if (budget->accounts)
        return true;
    budget_unlock_and_serve(budget);
    weir_pool *pool = budget->create_accounts();
    budget_lock(budget);
    if (!budget->accounts) {
        budget->accounts = pool;
    } else {
        budget_unlock_and_serve(budget);
        weir_destroy(pool);
        budget_lock(budget);
    }
    return budget->accounts;
}

static void free_name(char *name) {
    if (name)
        weir__free(name, strlen(name) + 1);
}

static void free_parts(weir_account *account) {
    free_name(account->name);
    weir__blocked_free(account);
}

/* The least that it can ever cost its parent. */
static size_t least_cost(const weir_account *account) {
    return max_size(account->guaranteed, account->promised);
}

/* Needs both locks. The caller sees to `used`, so that what it costs stays the same. */
static void set_guarantee(weir_account *account, size_t guaranteed) {
    struct budget *budget = account->budget;
    size_t before = least_cost(account);
    account->guaranteed = guaranteed;
    size_t change = least_cost(account) - before;
    while ((account = account->parent)) {
        before = least_cost(account);
        account->promised += change;
        change = least_cost(account) - before;
    }
    budget->promised += change;
}

static weir_account *new_account(struct budget *budget, const weir_account_config *config) {
    size_t name_bytes = config->name ? strlen(config->name) + 1 : 0;
    char *name = name_bytes ? weir__alloc(name_bytes) : NULL;
    if (name)
        memcpy(name, config->name, name_bytes);
    void *object;
    if ((name_bytes && !name) || weir_acquire_timed(budget->accounts, 0, &object)) {
        free_name(name);
        return NULL;
    }
    weir_account *account = memset(object, 0, sizeof *account);
    account->open = true;
    account->limit = config->limit ? config->limit : SIZE_MAX;
    account->parent = config->parent;
    account->root = config->parent ? config->parent->root : account;
    account->budget = budget;
    account->name = name;
    account->waiters.queue.monitor = &budget->monitor;
    if (account->parent)
        account->parent->children++;
    budget->peak_accounts = max_size(budget->peak_accounts, ++budget->account_count);
    budget->named_accounts += name != NULL;
    return account;
}

/* A guarantee is claimed as a charge is, and then only changes its name. */
static int claim_guarantee(weir_account *account, size_t guaranteed) {
    int error = weir__account_charge_locked(account, guaranteed);
    family_lock(account);
    account->open = !error;
    if (!error) {
        account->charged = account->used = 0;
        set_guarantee(account, guaranteed);
    }
    family_unlock(account);
    weir__account_reap(account);
    return error;
}

weir_account *weir__account_open(struct budget *budget, const weir_account_config *config) {
    weir_account *account = NULL;
    if ((config->limit && config->guaranteed > config->limit) ||
        (config->parent && (account_check(config->parent) || config->parent->budget != budget))) {
        weir__os_set_errno(EINVAL);
        return NULL;
    }
    int error = ENOMEM;
    budget_lock(budget);
    if (provide_pool(budget) && (account = new_account(budget, config)))
        error = claim_guarantee(account, config->guaranteed);
    weir__budget_give_back_excess(budget);
    budget_unlock_and_serve(budget);
    if (error)
        weir__os_set_errno(error);
    return error ? NULL : account;
}

void weir__account_reap(weir_account *account) {
    for (weir_account *parent; account && !account->open && !account->children; account = parent) {
        struct budget *budget = account->budget;
        parent = account->parent;
        family_lock(account);
        bool empty = !account->used;
        if (empty && !parent)
            weir__share_settle(account);
        family_unlock(account);
        if (!empty)
            return;
        if (parent)
            parent->children--;
        budget->account_count--;
        budget->named_accounts -= account->name != NULL;
        free_parts(account);
        weir_release(budget->accounts, account);
    }
}

/* Needs the budget's lock, and drops it between steps. */
static void cancel_waiters(weir_account *account) {
    for (size_t steps = 0; !steps;) {
        steps = WEIR_BUDGET_STEP;
        weir__blocked_cancel(account, &steps);
        if (!weir__blocked_count(account))
            return;
        budget_let_others_in(account->budget);
    }
}

int weir__account_report_closed(const weir_account *account) {
    weir__budget_report(
        account->budget,
        (weir_misuse){.kind = WEIR_MISUSE_NOT_IN_USE, .pointer = account, .count = 1},
        "an account was used after it was closed");
    return EINVAL;
}

void weir_account_close(weir_account *account) {
    if (!account || account_check(account))
        return;
    struct budget *budget = account->budget;
    /* Callbacks are to run only once it is closed, or one might ask again. */
    bool deferred = weir__defer_callbacks(true);
    budget_lock(budget);
    cancel_waiters(account);
    size_t surplus = budget_surplus(budget);
    family_lock(account);
    size_t given_up = account->charged + unused_guarantee(account);
    account->used += unused_guarantee(account);
    set_guarantee(account, 0);
    account->charged = 0;
    account->open = false;
    share_subtract(account, given_up, 0);
    weir__share_balance(account->root);
    weir__blocked_update(account);
    family_unlock(account);
    weir__account_reap(account);
    weir__defer_callbacks(deferred);
    weir__budget_end_release(budget, surplus);
}

int weir_account_set_limit(weir_account *account, size_t limit) {
    if (account_check(account))
        return EINVAL;
    limit = limit ? limit : SIZE_MAX;
    budget_lock(account->budget);
    family_lock(account);
    int error = limit < least_cost(account) ? EBUSY : 0;
    if (!error) {
        account->limit = limit;
        weir__blocked_update(account);
    }
    family_unlock(account);
    budget_unlock_and_serve(account->budget);
    return error;
}

weir_account *weir_account_refused_by(const weir_account *account) {
    budget_lock(account->budget);
    weir_account *refuser = account->refused_by;
    lock_drop(&account->budget->monitor.lock); /* nothing has changed */
    return refuser;
}

weir_account_stats weir__account_stats(const weir_account *account) {
    family_lock(account);
    weir_account_stats stats = {
        .name = account->name,
        .limit = account->limit == SIZE_MAX ? 0 : account->limit,
        .guaranteed = account->guaranteed,
        .bytes_in_use = account->used,
        .bytes_charged = account->charged,
        .waiters = weir__blocked_count(account),
        .exhausted = account->exhausted,
    };
    family_unlock(account);
    return stats;
}

void weir_account_get_stats(const weir_account *account, weir_account_stats *out) {
    budget_lock(account->budget);
    weir_account_stats stats = weir__account_stats(account);
    lock_drop(&account->budget->monitor.lock); /* nothing has changed */
    *out = stats;
    weir__annotate_written(out, sizeof *out);
}

bool weir__accounts_visit(struct budget *budget, bool (*visit)(weir_account *, void *context),
                          void *context) {
    size_t visits = 0;
    for_each_account(account, iter, budget) {
        if (!visit(account, context))
            return false;
        if (++visits % WEIR_BUDGET_STEP == 0)
            budget_let_others_in(budget);
    }
    return true;
}

/* An account cannot be held across a pause, since it may be closed then. */
void weir__accounts_cancel(struct budget *budget) {
    weir_iter iter = walk_accounts(budget);
    for (size_t steps = WEIR_BUDGET_STEP; budget->accounts && budget->monitor.linked;) {
        weir_iter before = iter;
        weir_account *account = weir_next(&iter);
        if (!account)
            return;
        weir__blocked_cancel(account, &steps);
        if (weir__blocked_count(account))
            iter = before;
        if (!(steps = excess(steps, 1))) {
            steps = WEIR_BUDGET_STEP;
            budget_let_others_in(budget);
        }
    }
}

/* It only reads, so that a fork copies none of their pages. */
void weir__accounts_freeze(struct budget *budget) {
    store_relaxed(&budget->diverted, 1);
    /* Pairs with the fence in family_enter(). */
    full_fence();
    for_each_account(account, iter, budget)
        /* Acquire: pairs with the release in family_unlock(). */
        while (load_acquire(&account->locked)) weir__os_nap();
}

void weir__accounts_thaw(struct budget *budget, bool in_child) {
    store_relaxed(&budget->diverted, budget->shut_down);
    if (!in_child)
        return;
    budget->blocked = NULL;
    for_each_account(account, iter, budget) {
        /* A thread that the child lacks may have taken it, only to be diverted. */
        if (load_relaxed(&account->locked))
            store_relaxed(&account->locked, 0);
        if (account->waited_on) {
            for_each_line (line, account)
                weir__queue_forget(&line->queue);
            account->waited_on = false;
            account->blocked = account->below = NULL;
            account->blocked_at = NULL;
        }
    }
}

void weir__accounts_destroy(struct budget *budget) {
    for_each_account(account, iter, budget) free_parts(account);
    weir_destroy(budget->accounts);
}

/* An account's beginning and end, its charges, its limit and its counters. Accounts lie in a pool,
 * which changes only under the budget's lock, so a walk over that pool meets only whole ones. */
#include "../base/tuning.h"
#include "../os/annotate.h"
#include "../os/memory.h"
#include "../os/os.h"
#include "wait.h"

weir_pool *weir__accounts_create_pool(void) {
    return weir__create_part(
        &(weir_config){
            .object_size = sizeof(weir_account),
            .alignment = _Alignof(weir_account),
            .cache_size = WEIR_NO_CACHE,
            .flags = WEIR_TRACK_LIVE, /* so that a walk does not cost what there were at the peak */
        },
        NULL);
}

/* Drops the budget's lock meanwhile, because a new pool allocates and takes the registry's. */
static bool provide_pool(struct budget *budget) {
    if (budget->accounts)
        return true;
    budget_leave(budget);
    weir_pool *pool = budget->create_accounts();
    budget_enter(budget);
    if (!budget->accounts) {
        budget->accounts = pool;
    } else {
        budget_leave(budget);
        weir_destroy(pool);
        budget_enter(budget);
    }
    return budget->accounts;
}

static char *copy_name(const char *name) {
    char *copy = name ? weir__alloc(account_name_bytes(name)) : NULL;
    return copy ? memcpy(copy, name, strlen(name) + 1) : NULL;
}

static void free_name(char *name) {
    if (name)
        weir__free(name, account_name_bytes(name));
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

/* Needs the budget's lock. It takes over `name`, unless it fails. */
static weir_account *new_account(struct budget *budget, const weir_account_config *config,
                                 char *name) {
    void *object;
    if (!provide_pool(budget) || weir_acquire_timed(budget->accounts, 0, &object))
        return NULL;
    weir_account *account = memset(object, 0, sizeof *account);
    account->open = true;
    account->limit = account->given_limit = config->limit ? config->limit : SIZE_MAX;
    account->parent = config->parent;
    account->root = config->parent ? config->parent->root : account;
    account->budget = budget;
    account->name = name;
    account->context = config->context;
    account->resume_room = config->resume_bytes;
    if (account->parent)
        account->parent->children++;
    budget->peak_accounts = max_size(budget->peak_accounts, ++budget->account_count);
    budget->named_accounts += name != NULL;
    return account;
}

/* A guarantee is claimed as a charge is, and then only changes its name. Needs the budget's lock.
 */
static int claim_guarantee(weir_account *account, size_t guaranteed) {
    struct claim claim = {.kind = CLAIM_CHARGE, .account = account, .cost = guaranteed};
    int error = weir__claim_locked(account->budget, &claim);
    family_lock(account);
    account->open = !error;
    if (!error) {
        account->charged = account->used = account->peak = 0;
        account->opened = ++account->budget->accounts_opened;
        set_guarantee(account, guaranteed);
    }
    family_unlock(account);
    weir__account_credited(account);
    return error;
}

weir_account *weir__account_open(struct budget *budget, const weir_account_config *config) {
    if ((config->limit && max_size(config->guaranteed, config->resume_bytes) > config->limit) ||
        (config->parent && (account_check(config->parent) || config->parent->budget != budget))) {
        weir__os_set_errno(EINVAL);
        return NULL;
    }
    char *name = copy_name(config->name);
    weir_account *account = NULL;
    int error = ENOMEM;
    if (name || !config->name) {
        budget_enter(budget);
        if ((account = new_account(budget, config, name)))
            error = claim_guarantee(account, config->guaranteed);
        budget_leave(budget);
    }
    if (!account)
        free_name(name);
    if (error)
        weir__os_set_errno(error);
    return error ? NULL : account;
}

int weir__account_report_closed(const weir_account *account) {
    weir__budget_report(
        account->budget,
        (weir_misuse){.kind = WEIR_MISUSE_NOT_IN_USE, .pointer = account, .count = 1},
        "an account was used after it was closed");
    return EINVAL;
}

/* Gives ECANCELED to an account's own waiters, and passes on the turns of those that were told. */
static void close_line(struct line *line) {
    size_t answered = 0;
    for (struct claimant *callback; (callback = oldest_own(line, OWN_CALLBACKS));) {
        weir__waiter_answer(&callback->waiter, NULL, ECANCELED, NULL);
        if (++answered % WEIR_BUDGET_STEP == 0)
            weir__budget_pause(line->budget);
    }
    if (line->silence.expected)
        weir__silence_returned(line);
    weir__offer_withdraw_all(line);
    weir__line_refresh(line);
}

/* Its waiters' callbacks run only at the end, so none can ask again before it is closed. */
void weir_account_close(weir_account *account) {
    if (!account || account_check(account))
        return;
    struct budget *budget = account->budget;
    budget_enter(budget);
    account->opened = 0;
    weir__accounts_await_visits(budget, account);
    if (account->line)
        close_line(account->line);
    family_lock(account);
    size_t given_up = account->charged + unused_guarantee(account);
    account->used += unused_guarantee(account);
    set_guarantee(account, 0);
    account->charged = 0;
    account->open = false;
    share_subtract(account, given_up, 0);
    weir__share_balance(account->root);
    family_unlock(account);
    weir__account_credited(account);
    budget_leave(budget);
}

/* Each look takes the family's cache line from its holder. So looks are far apart, and a thread
 * that is making many calls gets through a run of them at full speed. */
bool weir__family_contend(weir_account *root) {
    for (unsigned looks = 0; looks < WEIR_FAMILY_LOOKS; looks++) {
        for (unsigned spins = 0; spins < WEIR_FAMILY_SPINS; spins++)
            cpu_relax();
        if (!load_relaxed(&root->locked) && family_try(root))
            return true;
    }
    return false;
}

/* The fast path of a charge, or of adopting a block that no account pays for. */
static bool add_quickly(weir_account *account, size_t bytes, size_t blocks) {
    if (!family_enter(account))
        return false;
    bool done = may_add_quietly(account, bytes, blocks);
    if (done) {
        share_add(account, bytes, blocks);
        account->charged += bytes - blocks;
    }
    family_unlock(account);
    return done;
}

int weir__account_adopt(weir_account *account, weir_account *from, size_t cost) {
    if (!from && add_quickly(account, cost, cost))
        return 0;
    struct claim claim = {.kind = CLAIM_ADOPTION, .account = account, .cost = cost, .from = from};
    return weir__claim(account->budget, &claim);
}

int weir_account_charge(weir_account *account, size_t bytes) {
    if (account_check(account))
        return EINVAL;
    if (add_quickly(account, bytes, 0))
        return 0;
    struct claim claim = {.kind = CLAIM_CHARGE, .account = account, .cost = bytes};
    return weir__claim(account->budget, &claim);
}

/* Needs the family's lock. */
static bool take_off_charge(weir_account *account, size_t bytes) {
    if (bytes > account->charged)
        return false;
    account->charged -= bytes;
    share_subtract(account, bytes, 0);
    return true;
}

int weir_account_uncharge(weir_account *account, size_t bytes) {
    if (account_check(account))
        return EINVAL;
    if (family_enter(account)) {
        bool done = may_subtract_quietly(account, bytes, 0) && take_off_charge(account, bytes);
        family_unlock(account);
        if (done)
            return 0;
    }
    struct budget *budget = account->budget;
    budget_enter(budget);
    family_lock(account);
    int error = take_off_charge(account, bytes) ? 0 : EINVAL;
    weir__share_balance(account->root);
    family_unlock(account);
    weir__account_credited(account);
    budget_leave(budget);
    return error;
}

int weir_account_set_limit(weir_account *account, size_t limit) {
    if (account_check(account))
        return EINVAL;
    limit = limit ? limit : SIZE_MAX;
    if (limit < account->resume_room)
        return EINVAL;
    budget_enter(account->budget);
    family_lock(account);
    int error = limit < least_cost(account) ? EBUSY : 0;
    if (!error)
        account->given_limit = limit;
    fit_limit(account);
    family_unlock(account);
    weir__line_follow(account->budget, account);
    budget_leave(account->budget);
    return error;
}

void *weir_account_context(const weir_account *account) {
    return account->context;
}

weir_account *weir_account_refused_by(const weir_account *account) {
    budget_enter(account->budget);
    weir_account *refuser = account->refused_by;
    budget_leave(account->budget);
    return refuser;
}

weir_account_stats weir__account_stats(const weir_account *account) {
    family_lock(account);
    weir_account_stats stats = {
        .name = account->name,
        .limit = account->given_limit == SIZE_MAX ? 0 : account->given_limit,
        .guaranteed = account->guaranteed,
        .bytes_in_use = account->used + account->unbudgeted,
        .bytes_charged = account->charged,
        .waiters = account->line ? account->line->waiters : 0,
        .exhausted = account->exhausted,
        .peak_bytes = account->peak + account->unbudgeted,
    };
    family_unlock(account);
    return stats;
}

void weir_account_get_stats(const weir_account *account, weir_account_stats *out) {
    budget_enter(account->budget);
    weir_account_stats stats = weir__account_stats(account);
    budget_leave(account->budget);
    *out = stats;
    weir__annotate_written(out, sizeof *out);
}

/* It only reads, so that a fork copies none of their pages. */
void weir__accounts_freeze(struct budget *budget) {
    store_relaxed(&budget->diverted, 1);
    /* Pairs with the fence in family_enter(). */
    full_fence();
    for_each_account (account, iter, budget)
        /* Acquire: pairs with the release in family_unlock(). */
        while (load_acquire(&account->locked))
            weir__os_nap();
}

void weir__accounts_thaw(struct budget *budget, bool in_child) {
    /* Release: pairs with the acquire in family_enter(), so the copy comes before any change. */
    store_release(&budget->diverted, budget->shut_down);
    if (!in_child)
        return;
    weir__accounts_forget_visits(budget);
    for_each_account (account, iter, budget)
        /* A thread that the child lacks may have taken it, only to be diverted. */
        if (load_relaxed(&account->locked))
            store_relaxed(&account->locked, 0);
}

void weir__accounts_destroy(struct budget *budget) {
    for_each_account (account, iter, budget) {
        free_name(account->name);
        weir__free(account->line, sizeof *account->line);
    }
    weir_destroy(budget->accounts);
}

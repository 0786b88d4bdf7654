/* What chains need of a budget, besides blocks. */
#include "space.h"

#include "wait.h"

/* malloc() may not be called under the lock, so this only counts, and gives a token. */
void *weir__space_construct(struct budget *budget, size_t cost, size_t alignment) {
    (void)cost, (void)alignment;
    budget->outside_blocks++;
    return budget;
}

int weir__space_take(struct budget *budget, weir_account *account, size_t bytes) {
    if (account && account_check(account))
        return EINVAL;
    int error = weir__claim(budget, &(struct claim){.account = account, .cost = bytes});
    return error == EMSGSIZE ? ENOBUFS : error; /* which means something else to a chain */
}

void weir__space_give_back(struct budget *budget, weir_account *account, size_t bytes) {
    budget_enter(budget);
    budget->outside_blocks--;
    weir__budget_uncharge_large(budget, bytes);
    if (account) {
        family_lock(account);
        share_subtract(account, bytes, bytes);
        weir__share_balance(account->root);
        family_unlock(account);
        weir__account_credited(account);
    }
    budget_leave(budget);
}

/* For an account that may have gone. It is false too while one is being opened or closed. */
static bool is_open_still(struct budget *budget, const weir_account *account) {
    return account && !weir_check(budget->accounts, account) && account->opened;
}

/* A claim may drop the lock. Meanwhile it counts as a child, so a close cannot free the account. */
int weir__space_claim_if_open(struct budget *budget, struct claim *claim, uint16_t mark) {
    weir_account *account = claim->account;
    int error = ENOBUFS;
    budget_enter(budget);
    if (is_open_still(budget, account) && mark_of_account(account) == mark) {
        account->children++;
        error = weir__claim_locked(budget, claim);
        account->children--;
        if (!account->open)
            weir__account_credited(account);
    }
    budget_leave(budget);
    return error == EMSGSIZE ? ENOBUFS : error;
}

static size_t ceiling_of(const struct budget *budget, const weir_account *account) {
    size_t ceiling = SIZE_MAX,
           own = 0; /* the guarantees so far that no other account has a part of */
    for (; account; account = account->parent) {
        ceiling = min_size(ceiling, excess(account->limit, account->promised) + own);
        own += excess(account->guaranteed, account->promised);
    }
    return min_size(ceiling, excess(budget->limit, budget->promised) + own);
}

size_t weir__space_ceiling(struct budget *budget, const weir_account *account) {
    budget_enter(budget);
    size_t ceiling = ceiling_of(budget, account);
    budget_leave(budget);
    return ceiling;
}

/* A block within a guarantee is of no use to others. The multiplier is 2^32 over the golden ratio,
 * whose multiples spread evenly. */
size_t weir__space_stint(struct budget *budget, const weir_account *account, size_t least,
                         size_t most) {
    budget_enter(budget);
    bool others_wait =
        budget->line.waiters > (account && account->line ? account->line->waiters : 0);
    if (others_wait && account) {
        family_lock(account);
        others_wait = account->used > account->guaranteed;
        family_unlock(account);
    }
    if (others_wait)
        most -=
            (size_t)((uint64_t)(uint32_t)(++budget->stints * 2654435769U) * (most - least + 1) >>
                     32);
    budget_leave(budget);
    return most;
}

/* News of space. A waiter needs it if it came after the refusal that the waiter is for. One that is
 * queued is told. One that asks later follows a refusal on its own thread, which says when that
 * was.
 */

struct refusal {
    const weir_account *account; /* it may have gone, and is only compared */
    uint32_t space_news;
};

/* Its two users are not inlined: runtime/thread.h says why. */
static SYNC_TLS struct refusal PER_THREAD(unanswered_refusal);

/* It keeps the earliest since the last notify, so one that is stale costs only a try in vain. */
NOINLINE void weir__space_note_refusal(const weir_account *account) {
    struct refusal *refusal = &this_thread(unanswered_refusal);
    if (refusal->account != account || refusal->space_news > account->space_news)
        *refusal = (struct refusal){account, account->space_news};
}

static NOINLINE bool news_followed_refusal(const weir_account *account) {
    struct refusal *refusal = &this_thread(unanswered_refusal);
    if (refusal->account != account)
        return false;
    refusal->account = NULL;
    return refusal->space_news != account->space_news;
}

/* A notify may also come from another thread, or after others. So the first few waiters hear once
 * in any case. If all did, one that is made anew for each try would spin. */
static bool is_early_hearer(weir_account *account, const void *waiter) {
    struct line *line = account->line;
    if (line->heard_news != account->space_news) {
        line->heard_news = account->space_news;
        line->hearers_left = EARLY_HEARERS;
    }
    if (!line->hearers_left)
        return false;
    for (size_t i = line->hearers_left; i < EARLY_HEARERS; i++)
        if (line->heard[i] == waiter)
            return false;
    line->heard[--line->hearers_left] = waiter;
    return true;
}

bool weir__space_hears(weir_account *account, weir_waiter *waiter, bool would_wait) {
    bool missed = news_followed_refusal(account);
    return would_wait && (is_early_hearer(account, waiter_of(waiter)) || missed);
}

/* False if it stopped after a step's worth. */
static bool tell_queued(weir_account *account) {
    struct line *line = account->line;
    for (size_t steps = WEIR_BUDGET_STEP; line && line->queues[OWN_CALLBACKS]; steps--) {
        if (!steps)
            return false;
        struct place *oldest = weir__order_find(line->queues[OWN_CALLBACKS], UNSERVABLE - 1);
        struct claimant *callback = container_of(oldest, struct claimant, place);
        is_early_hearer(account, &callback->waiter);
        callback->keeps_place = true;
        weir__waiter_answer(&callback->waiter, NULL, 0, NULL);
    }
    return true;
}

/* The callbacks run only at the end, so none can join again and be told twice. */
void weir__space_tell(struct budget *budget, weir_account *account) {
    budget_enter(budget);
    if (is_open_still(budget, account))
        account->space_news++;
    while (is_open_still(budget, account) && !tell_queued(account))
        weir__budget_pause(budget);
    budget_leave(budget);
}

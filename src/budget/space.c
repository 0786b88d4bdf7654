/* What chains need of a budget, besides blocks. */
#include "space.h"

#include "bound.h"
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

/* `change` wraps round to subtract. */
static void change_unbudgeted(weir_account *account, size_t change) {
    family_lock(account);
    for (weir_account *payer = account; payer; payer = payer->parent) {
        size_t peak = payer->peak + payer->unbudgeted;
        payer->unbudgeted += change;
        payer->peak = max_size(excess(peak, payer->unbudgeted), payer->used);
        fit_limit(payer);
    }
    family_unlock(account);
    weir__account_credited(account);
}

bool weir__space_add_unbudgeted(struct budget *budget, weir_account *account, uint16_t mark,
                                size_t bytes) {
    budget_enter(budget);
    bool open = is_open_still(budget, account) && mark_of_account(account) == mark;
    if (open) {
        budget->outside_blocks++;
        change_unbudgeted(account, bytes);
    }
    budget_leave(budget);
    return open;
}

void weir__space_remove_unbudgeted(struct budget *budget, weir_account *account, size_t bytes) {
    budget_enter(budget);
    budget->outside_blocks--;
    change_unbudgeted(account, 0 - bytes);
    budget_leave(budget);
}

void weir__space_undone(struct budget *budget) {
    budget_enter(budget);
    budget->bound.held_when_unmet = bytes_held_by_program(budget);
    budget_leave(budget);
}

static size_t ceiling_of(const struct budget *budget, const weir_account *account) {
    size_t ceiling = SIZE_MAX,
           own = 0; /* the guarantees so far that no other account has a part of */
    for (; account; account = account->parent) {
        ceiling = min_size(ceiling, excess(account->given_limit, account->promised) + own);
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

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
    return weir__claim(budget, &(struct claim){.account = account, .cost = bytes});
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

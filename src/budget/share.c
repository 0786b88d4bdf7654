/* Keeps what a budget holds back for each family in step with what that is owed. */
#include "share.h"

#include "../base/tuning.h"
#include "../os/os.h"
#include "ledger.h"

/* Sleeps rather than yields: the holder may be queued on another core, or have a lower priority. */
void weir__family_await(weir_account *root) {
    for (unsigned tries = 0;; tries++) {
        uint32_t locked = load_relaxed(&root->locked);
        /* Acquire: as in family_lock(). */
        if (!locked && cas_acquire(&root->locked, &locked, 1))
            return;
        if (tries < WEIR_DRAIN_SPINS)
            cpu_relax();
        else
            weir__os_nap();
    }
}

static void set_listed(weir_account *root, bool listed) {
    if (root->listed == listed)
        return;
    root->listed = listed;
    struct budget *budget = root->budget;
    if (listed) {
        root->listed_at = &budget->listed;
        root->next_listed = budget->listed;
        budget->listed = root;
    } else {
        *root->listed_at = root->next_listed;
    }
    if (root->next_listed)
        root->next_listed->listed_at = listed ? &root->next_listed : root->listed_at;
}

void weir__share_settle(weir_account *root) {
    weir__budget_reserve(root->budget, root->reserved, root->owed);
    root->reserved = root->owed;
    set_listed(root, false);
}

void weir__share_balance(weir_account *root) {
    struct budget *budget = root->budget;
    if (root->owed > root->reserved || budget_is_short(budget) || budget->making_room)
        weir__share_settle(root);
    else if (root->owed < root->reserved)
        set_listed(root, true);
}

void weir__share_settle_one(struct budget *budget) {
    weir_account *root = budget->listed;
    family_lock(root);
    weir__share_settle(root);
    family_unlock(root);
}

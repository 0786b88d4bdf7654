/* Accounts: shares of a budget. share.h has the counts.
 *
 * An acquire or a release takes only its family's lock, if the class has a free block, nobody waits
 * and the budget need not know. Anything else starts again under the budget's lock. A block is
 * taken and charged, or freed and credited, under one lock, so nobody sees half of either. */
#ifndef WEIR_BUDGET_ACCOUNT_H
#define WEIR_BUDGET_ACCOUNT_H

#include "share.h"

/* claim.c. Each is the whole of the public call of that name, once the arguments are checked. */

/* As weir__class_acquire(), with no wait. */
int weir__account_acquire(weir_account *account, struct size_class *cls, struct size_class *least,
                          void **block);
void weir__account_release(weir_account *account, struct size_class *cls, void *block);
/* `from` may be NULL. */
int weir__account_adopt(weir_account *account, weir_account *from, size_t cost);
int weir__account_notify(weir_account *account, size_t cost, weir_waiter *waiter);
/* weir_account_charge(), for a caller that has the budget's lock. Drops it meanwhile. */
int weir__account_charge_locked(weir_account *account, size_t bytes);

/* account.c. */

/* NULL, with errno set as by weir_account_open(). The caller limits the depth. */
weir_account *weir__account_open(struct budget *budget, const weir_account_config *config);

/* A budget's `create_accounts`. NULL if out of memory. */
weir_pool *weir__accounts_create_pool(void);

COLD int weir__account_report_closed(const weir_account *account);

/* 0, or EINVAL for an account that is closed, which is reported. It needs no lock, as no call may
 * overlap a close. Its memory stays readable, though a new account may come to have it. */
static inline int account_check(const weir_account *account) {
    return likely(account->open) ? 0 : weir__account_report_closed(account);
}

/* The rest need the budget's lock. */

weir_account_stats weir__account_stats(const weir_account *account);
/* Calls `visit` for each account until that returns false, and drops the lock between steps. */
bool weir__accounts_visit(struct budget *budget, bool (*visit)(weir_account *, void *context),
                          void *context);
/* Frees an account that is closed and holds nothing, and then its parents likewise. */
void weir__account_reap(weir_account *account);
/* Gives ECANCELED to every account's waiters, in steps, between which it drops the lock. */
void weir__accounts_cancel(struct budget *budget);
/* Around a fork: no family's counts are half changed in between. */
void weir__accounts_freeze(struct budget *budget);
void weir__accounts_thaw(struct budget *budget, bool in_child);
/* Needs no lock, but that no other call is in progress. */
void weir__accounts_destroy(struct budget *budget);

/* The fast paths. A function that calls them is NOINLINE: see runtime/thread.h. */

/* After NULL, call weir__account_acquire(). */
static ALWAYS_INLINE void *account_take_free(weir_account *account, struct size_class *cls) {
    if (!family_enter(account))
        return NULL;
    const weir_account *root = account->root;
    size_t cost = cls->cost, growth = cost;
    void *block = NULL;
    if (!share_refuser(account, &growth) && share_covers(root, root->owed + growth - cost) &&
        likely(block = class_take_free(cls)))
        share_add(account, cost, cost);
    family_unlock(account);
    return block;
}

/* Takes bytes off an account, unless the budget must know. Needs the family's lock. */
static ALWAYS_INLINE bool account_credit(weir_account *account, size_t bytes, size_t blocks) {
    if (likely(!share_subtract(account, bytes, blocks) &&
               share_covers(account->root, account->root->owed) &&
               (account->open || account->used)))
        return true;
    share_add(account, bytes, blocks);
    return false;
}

/* After false, call weir__account_release(). The block is free before the family's lock is, or a
 * budget that settled the family in between would count both it and the guarantee that it left. */
static ALWAYS_INLINE bool account_give_back(weir_account *account, struct size_class *cls,
                                            void *block) {
    if (!family_enter(account))
        return false;
    bool done = account_credit(account, cls->cost, cls->cost), kept_drained = false;
    /* Relaxed: as in class_release(). */
    weir_pool *pool = load_relaxed(&cls->pool);
    enum push push = likely(done) ? pool_push(pool, block) : PUSH_DONE;
    if (!likely(push == PUSH_DONE))
        weir__pool_finish_push(pool, block, push, &kept_drained);
    family_unlock(account);
    if (!likely(!kept_drained))
        weir__class_tell_release(cls);
    return done;
}

#endif

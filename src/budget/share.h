/* An account's counts, and the lock that guards them.
 *
 * An account without a parent and all those within it are a family, which has one lock. To its
 * parent an account costs the larger of `used` and `guaranteed`. What the root costs, beyond the
 * family's blocks, is what the family is `owed`: its charges and its unused guarantees. The budget
 * holds `reserved` bytes back for that, and whenever the lock is free
 *
 *     owed <= reserved,   and they are equal unless the family is listed.
 *
 * So a listed family can use its guarantee, and get it back, without the budget's lock. A budget
 * that is short settles the listed families, as it drains caches. */
#ifndef WEIR_BUDGET_SHARE_H
#define WEIR_BUDGET_SHARE_H

#include "budget.h"
#include <weir/account.h>

/* An account's waiters whose blocks cost the same. It lasts as long as the account, since a cancel
 * may be reading it; while it is empty, any cost may have it. */
struct line {
    struct queue queue;
    struct line *next;
};

#define for_each_line(each, account)                                                               \
    for (struct line * (each) = &(account)->waiters; (each); (each) = (each)->next)

struct weir_account {
    /* Guarded by the family's lock. The flags and `reserved` change only under the budget's too. */
    _Atomic uint32_t locked; /* a root's is the family's lock */
    bool open;               /* false in the zeros that a trim leaves, too */
    bool waited_on; /* it, or an account within it, may have a waiter that more room here suits */
    bool listed;
    size_t limit, guaranteed, used;
    size_t owed, reserved; /* only in a root */
    size_t charged;
    /* Never written again. */
    weir_account *parent, *root;
    struct budget *budget;
    char *name;

    /* Guarded by the budget's lock. */
    uint64_t exhausted;
    weir_account *refused_by;
    size_t promised; /* the sum of its children's guarantees, or of theirs if that is more */
    weir_account *next_listed, **listed_at;
    struct line waiters;
    weir_account *blocked; /* the first of its children that wait for room in it: see blocked.c */
    size_t key;
    weir_account *below, *beside, **blocked_at;
    uint32_t children;
};

void weir__family_await(weir_account *root);

/* For a thread that has the budget's lock. */
static inline void family_lock(const weir_account *account) {
    uint32_t unlocked = 0;
    /* Acquire: pairs with the release in family_unlock(). */
    if (!likely(cas_acquire(&account->root->locked, &unlocked, 1)))
        weir__family_await(account->root);
}

static inline void family_unlock(const weir_account *account) {
    /* Release: pairs with the acquire in family_lock(). */
    store_release(&account->root->locked, 0);
}

/* For any other thread. False during a fork or after a shutdown: it must then take the budget's
 * lock first. */
static inline bool family_enter(const weir_account *account) {
    family_lock(account);
    /* Pairs with the fence in weir__accounts_freeze(): it sees the lock, or we see the flag. */
    fence_after_swap();
    if (likely(!load_relaxed(&account->budget->diverted)))
        return true;
    family_unlock(account);
    return false;
}

/* The rest need the family's lock. */

static inline size_t unused_guarantee(const weir_account *account) {
    return excess(account->guaranteed, account->used);
}

/* The account whose limit `*bytes` more would pass. If none, `*bytes` becomes how much more the
 * root would cost. */
static inline weir_account *share_refuser(weir_account *account, size_t *bytes) {
    for (; account && *bytes; account = account->parent) {
        if (!likely(*bytes <= excess(account->limit, account->used)))
            return account;
        *bytes = excess(*bytes, unused_guarantee(account));
    }
    return NULL;
}

/* `blocks` is `bytes` if they are a block's, and otherwise 0. */
static inline void share_add(weir_account *account, size_t bytes, size_t blocks) {
    weir_account *root = account->root;
    for (; account && bytes; account = account->parent) {
        size_t unused = unused_guarantee(account);
        account->used += bytes;
        bytes = excess(bytes, unused);
    }
    root->owed += bytes - blocks;
}

/* True if that may be good news for a waiter. */
static inline bool share_subtract(weir_account *account, size_t bytes, size_t blocks) {
    weir_account *root = account->root;
    bool waited_on = false;
    for (; account && bytes; account = account->parent) {
        size_t beyond = excess(account->used, account->guaranteed);
        account->used -= bytes;
        bytes = min_size(bytes, beyond);
        waited_on |= account->waited_on;
    }
    root->owed += blocks - bytes;
    return waited_on;
}

/* Whether the family could be owed this much without the budget knowing. */
static inline bool share_covers(const weir_account *root, size_t owed) {
    return likely(owed == root->reserved) || (root->listed && owed < root->reserved);
}

/* These two need the budget's lock as well. */

/* Makes `reserved` equal to `owed`, whether or not the budget has room. */
void weir__share_settle(weir_account *root);
/* The same, but a budget that is not short leaves the family what it has over. */
void weir__share_balance(weir_account *root);

/* Settles the first listed family. Needs the budget's lock, and takes the family's. */
void weir__share_settle_one(struct budget *budget);

#endif

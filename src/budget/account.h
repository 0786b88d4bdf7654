/* Accounts: shares of a budget. This has their counts, their lock and their fast paths.
 *
 * An account without a parent and all those within it are a family, which has one lock. To its
 * parent an account costs the larger of `used` and `guaranteed`. What the root costs, beyond the
 * family's blocks, is what the family is `owed`: its charges and its unused guarantees. The budget
 * holds `reserved` bytes back for that, and whenever the family's lock is free
 *
 *     owed <= reserved,   and they are equal unless the family is listed.
 *
 * So a listed family can use its guarantee, and get it back, without the budget's lock. A budget
 * that is short settles the listed families, as it drains caches.
 *
 * An acquire or a release takes only the family's lock, if the class has a free block, nobody waits
 * and the budget need not know. Anything else starts again under the budget's lock. A block is
 * taken and charged, or freed and credited, under one lock, so nobody sees half of either. */
#ifndef WEIR_BUDGET_ACCOUNT_H
#define WEIR_BUDGET_ACCOUNT_H

#include "budget.h"

struct weir_account {
    /* Guarded by the family's lock. Only `used`, `peak`, `owed` and `charged` ever change without
     * the budget's lock too, so either lock is enough to read the rest. */
    _Atomic uint32_t locked; /* a root's is the family's lock */
    bool open;               /* false in the zeros that a trim leaves, too */
    /* Its line has an entry, offers or keeps room, or expects a callback. No fast path may then
     * change `used`, so the line hears of every change, and the budget's lock is enough to read
     * that too. It is never stale. */
    bool waited_on;
    bool listed;  /* a root in `budget->listed`; it may stay so after `owed` has caught up */
    size_t limit; /* what `used` may reach: see fit_limit() */
    size_t guaranteed, used;
    size_t peak; /* the most that `used` and `unbudgeted` have come to, less what that is now */
    size_t owed, reserved; /* only in a root */
    size_t charged;
    /* Never written again. */
    weir_account *parent, *root;
    struct budget *budget;
    char *name;
    void *context;
    size_t resume_room; /* the least room that its own callbacks are told of */

    /* Guarded by the budget's lock. */
    size_t given_limit; /* SIZE_MAX for none */
    size_t unbudgeted;  /* here and in the accounts within it: see space.h */
    uint64_t exhausted;
    /* Its number in order of opening. It is 0, and so is never shown, until its open is sure to
     * succeed and from the start of its close. */
    uint64_t opened;
    /* What weir_account_refused_by() gives: this account, a parent, or NULL for the budget. Each
     * claim through this account that finds too little room sets it, a notify too, and nothing
     * clears it. A parent outlives its children, so it never dangles. */
    weir_account *refused_by;
    size_t promised; /* the sum of its children's guarantees, or of theirs if that is more */
    weir_account *next_listed, *previous_listed;
    struct line *line; /* NULL until it, or an account within it, is first given to a notify */
    uint32_t children;
    uint32_t space_news; /* how often its chains may have gained space: see news.c */
};

/* What a name takes. It is never less than the litter that it becomes. */
static inline size_t account_name_bytes(const char *name) {
    return max_size(strlen(name) + 1, sizeof(struct litter));
}

/* Needs the budget's lock, which the body may drop. */
#define for_each_account(account, iter, budget)                                                    \
    weir_iter iter = walk_accounts(budget);                                                        \
    for (weir_account * (account); (budget)->accounts && ((account) = weir_next(&(iter)));)

static inline weir_iter walk_accounts(const struct budget *budget) {
    return budget->accounts ? weir_iterate(budget->accounts, 0, 1) : (weir_iter){{0}};
}

/* visit.c. */

/* As weir_each_account(). The other two need the budget's lock. */
int weir__accounts_visit(struct budget *budget, int (*visitor)(weir_account *, void *context),
                         void *context);
/* Sleeps while another thread shows that account, or with NULL, visits at all. */
void weir__accounts_await_visits(struct budget *budget, const weir_account *account);
/* In the child of a fork. */
void weir__accounts_forget_visits(struct budget *budget);

/* account.c. */

/* NULL, with errno set as by weir_account_open(). The caller limits the depth. */
weir_account *weir__account_open(struct budget *budget, const weir_account_config *config);
/* As weir_account_adopt(), once the arguments are checked. `from` may be NULL. */
int weir__account_adopt(weir_account *account, weir_account *from, size_t cost);
/* A budget's `create_accounts`. NULL if out of memory. */
weir_pool *weir__accounts_create_pool(void);
/* Needs no lock, but that no other call is in progress. */
void weir__accounts_destroy(struct budget *budget);
COLD int weir__account_report_closed(const weir_account *account);

/* 0, or EINVAL for an account that is closed, which is reported. It needs no lock, as no call may
 * overlap a close. Its memory stays readable, though a new account may come to have it. */
static inline int account_check(const weir_account *account) {
    return likely(account->open) ? 0 : weir__account_report_closed(account);
}

/* These need the budget's lock. */

weir_account_stats weir__account_stats(const weir_account *account);
/* Around a fork: no family's counts are half changed in between. */
void weir__accounts_freeze(struct budget *budget);
void weir__accounts_thaw(struct budget *budget, bool in_child);

/* release.c. */

/* Takes back a block that an account pays for. */
void weir__account_release(weir_account *account, struct size_class *cls, void *block);
/* The rest of a release for bytes that have come off an account's counts, under the budget's lock
 * alone. The account is freed if it is closed and now holds nothing. */
void weir__account_credited(weir_account *account);

/* The family's lock is a word, since it is held for a few instructions. */

void weir__family_await(weir_account *root);

/* It may fail for no reason. */
static inline bool family_try(weir_account *root) {
    uint32_t unlocked = 0;
    /* Acquire: pairs with the release in family_unlock(). */
    return cas_acquire(&root->locked, &unlocked, 1);
}

/* For a thread that has the budget's lock. */
static inline void family_lock(const weir_account *account) {
    if (!likely(family_try(account->root)))
        weir__family_await(account->root);
}

static inline void family_unlock(const weir_account *account) {
    /* Release: pairs with the acquire in family_try(). */
    store_release(&account->root->locked, 0);
}

bool weir__family_contend(weir_account *root);

/* For any other thread. False during a fork, after a shutdown, or if the holder seems not to be
 * running. It must then take the budget's lock first, so it sleeps there and only one polls. */
static inline bool family_enter(const weir_account *account) {
    if (!likely(family_try(account->root)) && !weir__family_contend(account->root))
        return false;
    /* Pairs with the fence in weir__accounts_freeze(): it sees the lock, or we see the flag. */
    fence_after_swap();
    /* Acquire: pairs with the release in weir__accounts_thaw(). */
    if (likely(!load_acquire(&account->budget->diverted)))
        return true;
    family_unlock(account);
    return false;
}

/* The counts. These need the family's lock. In each, `blocks` is `bytes` if they are a block's, and
 * otherwise 0. */

static inline size_t unused_guarantee(const weir_account *account) {
    return excess(account->guaranteed, account->used);
}

/* Needs the budget's lock too, and weir__line_follow() afterwards. */
static inline void fit_limit(weir_account *account) {
    account->limit = excess(account->given_limit, account->unbudgeted);
}

static inline void share_add(weir_account *account, size_t bytes, size_t blocks) {
    weir_account *root = account->root;
    for (; account && bytes; account = account->parent) {
        size_t unused = unused_guarantee(account);
        account->used += bytes;
        account->peak = max_size(account->peak, account->used);
        bytes = excess(bytes, unused);
    }
    root->owed += bytes - blocks;
}

static inline void share_subtract(weir_account *account, size_t bytes, size_t blocks) {
    weir_account *root = account->root;
    for (; account && bytes; account = account->parent) {
        size_t beyond = excess(account->used, account->guaranteed);
        account->used -= bytes;
        bytes = min_size(bytes, beyond);
    }
    root->owed += blocks - bytes;
}

/* Whether the family could be owed this much without the budget knowing. */
static inline bool share_covers(const weir_account *root, size_t owed) {
    return likely(owed == root->reserved) || (root->listed && owed < root->reserved);
}

/* Whether share_add() is within every limit, and concerns neither a line nor the budget. */
static ALWAYS_INLINE bool may_add_quietly(const weir_account *account, size_t bytes,
                                          size_t blocks) {
    const weir_account *root = account->root;
    for (; account && bytes; account = account->parent) {
        if (!likely(bytes <= excess(account->limit, account->used) && !account->waited_on))
            return false;
        bytes = excess(bytes, unused_guarantee(account));
    }
    return share_covers(root, root->owed + bytes - blocks);
}

/* The same for share_subtract(). The last bytes of a closed account concern the budget. */
static ALWAYS_INLINE bool may_subtract_quietly(const weir_account *account, size_t bytes,
                                               size_t blocks) {
    const weir_account *root = account->root;
    if (!likely(account->open) && account->used == bytes)
        return false;
    for (; account && bytes; account = account->parent) {
        if (!likely(!account->waited_on))
            return false;
        bytes = min_size(bytes, excess(account->used, account->guaranteed));
    }
    return share_covers(root, root->owed + blocks - bytes);
}

/* The fast paths. A function that calls them is NOINLINE, and they find the thread's front before
 * they lock the family: see runtime/thread.h for both reasons. */

/* After NULL, call weir__claim(). */
static ALWAYS_INLINE void *account_take_free(weir_account *account, struct size_class *cls) {
    weir_pool *pool = class_pool(cls);
    if (!likely(pool))
        return NULL;
    struct weir_front_ *front = own_front(pool);
    if (!family_enter(account))
        return NULL;
    size_t cost = cls->cost;
    void *block = NULL;
    if (may_add_quietly(account, cost, cost) && likely(block = pool_take_free(pool, front)))
        share_add(account, cost, cost);
    family_unlock(account);
    return block;
}

/* After false, call weir__account_release(). The block is free before the family's lock is, or a
 * budget that settled the family in between would count both it and the guarantee that it left. */
static ALWAYS_INLINE bool account_give_back(weir_account *account, struct size_class *cls,
                                            void *block) {
    /* Relaxed: as in class_release(). */
    weir_pool *pool = load_relaxed(&cls->pool);
    struct weir_front_ *front = own_front(pool);
    if (!family_enter(account))
        return false;
    size_t cost = cls->cost;
    bool done = may_subtract_quietly(account, cost, cost), kept_drained = false;
    if (likely(done)) {
        share_subtract(account, cost, cost);
        enum push push = pool_push(front, block);
        if (!likely(push == PUSH_DONE))
            weir__pool_finish_push(pool, block, push, &kept_drained);
    }
    family_unlock(account);
    if (!likely(!kept_drained))
        weir__class_tell_release(cls);
    return done;
}

#endif

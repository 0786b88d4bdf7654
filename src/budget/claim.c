/* Whatever takes bytes through an account, or gives them back, and needs the budget's lock. */
#include "account.h"
#include "blocked.h"
#include "room.h"
#include "trim.h"

#include <errno.h>

struct claim {
    weir_account *account;
    size_t bytes;
    /* Runs under the budget's lock and the families', and changes nothing unless it returns 0. */
    int (*attempt)(struct claim *);
    struct size_class *cls; /* of the block that is wanted, if any */
    void *block;
    weir_account *from; /* which pays for the block so far, if it is to be adopted */

    weir_account *refuser; /* after ENOBUFS; NULL if it was the budget */
    size_t room_wanted;    /* in that case */
};

static void note_refusal(const struct claim *claim) {
    claim->account->refused_by = claim->refuser;
    ++*(claim->refuser ? &claim->refuser->exhausted : &claim->account->budget->exhausted);
}

/* Whether the limits allow it. If so, the root would cost `*growth` more. */
static bool is_within_limits(struct claim *claim, size_t *growth) {
    *growth = claim->bytes;
    return !(claim->refuser = share_refuser(claim->account, growth));
}

/* Whether the budget has that much room, counting what the family has over. */
static bool finds_room(struct claim *claim, size_t bytes) {
    struct budget *budget = claim->account->budget;
    claim->room_wanted = bytes;
    if (bytes > weir__room_free(budget))
        weir__share_settle(claim->account->root);
    return bytes <= weir__room_free(budget);
}

/* Needs the budget's lock, and drops it while it makes room. */
static int make_claim(struct claim *claim) {
    weir_account *account = claim->account;
    struct budget *budget = account->budget;
    for (size_t lacking = SIZE_MAX; !budget->shut_down;) {
        bool two_families = claim->from && claim->from->root != account->root;
        family_lock(account);
        if (two_families) /* nobody takes two of them without the budget's lock */
            family_lock(claim->from);
        int error = claim->attempt(claim);
        if (two_families)
            family_unlock(claim->from);
        family_unlock(account);
        if (error != ENOBUFS || claim->refuser || claim->room_wanted >= lacking)
            return error;
        error = weir__room_make(budget, claim->cls, claim->room_wanted);
        lacking = error ? claim->room_wanted : SIZE_MAX;
    }
    return ECANCELED;
}

static int attempt_block(struct claim *claim) {
    struct size_class *cls = claim->cls;
    weir_account *root = claim->account->root;
    size_t growth;
    if (!is_within_limits(claim, &growth))
        return ENOBUFS;
    /* The family's own reserve comes last, or its release would have to lock too. */
    bool in_reserve = false;
    if (!(claim->block = weir__room_find_free(cls))) {
        weir__room_glean(cls);
        if (!finds_room(claim, growth))
            return ENOBUFS;
        in_reserve = cls->cost > weir__room_free(cls->budget);
        if (!(claim->block = weir__room_use(cls, growth)))
            return ENOMEM;
    }
    share_add(claim->account, cls->cost, cls->cost);
    if (in_reserve)
        weir__share_settle(root);
    else
        weir__share_balance(root);
    return 0;
}

int weir__account_acquire(weir_account *account, struct size_class *cls, struct size_class *least,
                          void **block) {
    struct budget *budget = account->budget;
    struct claim claim = {.account = account, .attempt = attempt_block, .cls = cls};
    budget_lock(budget);
    int error;
    for (;; claim.cls--) {
        if (!class_pool(claim.cls)) {
            budget_unlock_and_serve(budget);
            if (!weir__class_open(claim.cls))
                return ENOMEM;
            budget_lock(budget);
        }
        claim.bytes = claim.cls->cost;
        if ((error = make_claim(&claim)) != ENOBUFS || claim.cls == least)
            break;
    }
    if (error == ENOBUFS)
        note_refusal(&claim);
    weir__budget_give_back_excess(budget);
    budget_unlock_and_serve(budget);
    *block = claim.block;
    return error;
}

/* Needs both locks. */
static void follow_credit(weir_account *account) {
    weir__share_balance(account->root);
    weir__blocked_update(account);
}

/* The block becomes room, since the family's guarantee or a waiter may need just that. */
void weir__account_release(weir_account *account, struct size_class *cls, void *block) {
    struct budget *budget = account->budget;
    budget_lock(budget);
    size_t surplus = budget_surplus(budget);
    weir__class_unbuild(cls, block);
    family_lock(account);
    share_subtract(account, cls->cost, cls->cost);
    follow_credit(account);
    family_unlock(account);
    weir__account_reap(account);
    weir__budget_end_release(budget, surplus);
}

/* The fast path of a charge, or of adopting a block that no account pays for. */
static bool add_quickly(weir_account *account, size_t bytes, size_t blocks) {
    if (!family_enter(account))
        return false;
    size_t growth = bytes;
    bool done = !share_refuser(account, &growth) &&
                share_covers(account->root, account->root->owed + growth - blocks);
    if (done) {
        share_add(account, bytes, blocks);
        account->charged += bytes - blocks;
    }
    family_unlock(account);
    return done;
}

static int attempt_adoption(struct claim *claim) {
    weir_account *account = claim->account, *from = claim->from;
    size_t cost = claim->bytes, made_good = 0, growth;
    if (from) {
        size_t owed = from->root->owed;
        weir__share_settle(from->root);
        share_subtract(from, cost, cost);
        made_good = from->root->owed - owed;
    }
    bool allowed = is_within_limits(claim, &growth);
    claim->room_wanted = excess(growth + made_good, cost);
    if (!allowed || claim->room_wanted > weir__room_free(account->budget)) {
        if (from)
            share_add(from, cost, cost);
        return ENOBUFS;
    }
    share_add(account, cost, cost);
    if (made_good)
        weir__share_settle(account->root);
    weir__share_balance(account->root);
    if (from)
        follow_credit(from);
    return 0;
}

int weir__account_adopt(weir_account *account, weir_account *from, size_t cost) {
    if (!from && add_quickly(account, cost, cost))
        return 0;
    struct claim claim = {
        .account = account, .bytes = cost, .attempt = attempt_adoption, .from = from};
    budget_lock(account->budget);
    int error = make_claim(&claim);
    if (error == ENOBUFS)
        note_refusal(&claim);
    else if (!error && from)
        weir__account_reap(from);
    budget_unlock_and_serve(account->budget);
    return error;
}

static int attempt_nothing(struct claim *claim) {
    size_t growth;
    return is_within_limits(claim, &growth) && finds_room(claim, growth) ? 0 : ENOBUFS;
}

static int attempt_charge(struct claim *claim) {
    int error = attempt_nothing(claim);
    if (!error) {
        weir__room_overtake(claim->account->budget, claim->room_wanted);
        share_add(claim->account, claim->bytes, 0);
        claim->account->charged += claim->bytes;
        weir__share_balance(claim->account->root);
    }
    return error;
}

int weir__account_charge_locked(weir_account *account, size_t bytes) {
    struct claim claim = {.account = account, .bytes = bytes, .attempt = attempt_charge};
    int error = make_claim(&claim);
    if (error == ENOBUFS)
        note_refusal(&claim);
    return error;
}

int weir_account_charge(weir_account *account, size_t bytes) {
    if (account_check(account))
        return EINVAL;
    if (add_quickly(account, bytes, 0))
        return 0;
    budget_lock(account->budget);
    int error = weir__account_charge_locked(account, bytes);
    weir__budget_give_back_excess(account->budget);
    budget_unlock_and_serve(account->budget);
    return error;
}

int weir_account_uncharge(weir_account *account, size_t bytes) {
    if (account_check(account))
        return EINVAL;
    if (family_enter(account)) {
        bool done = bytes <= account->charged && account_credit(account, bytes, 0);
        account->charged -= done ? bytes : 0;
        family_unlock(account);
        if (done)
            return 0;
    }
    budget_lock(account->budget);
    size_t surplus = budget_surplus(account->budget);
    family_lock(account);
    int error = bytes > account->charged ? EINVAL : 0;
    if (!error) {
        account->charged -= bytes;
        share_subtract(account, bytes, 0);
        follow_credit(account);
    }
    family_unlock(account);
    weir__budget_end_release(account->budget, surplus);
    return error;
}

int weir__account_notify(weir_account *account, size_t cost, weir_waiter *waiter) {
    struct budget *budget = account->budget;
    int error = weir__waiter_begin(&budget->monitor, waiter);
    if (error)
        return error;
    struct claim claim = {.account = account, .bytes = cost, .attempt = attempt_nothing};
    budget_lock(budget);
    error = make_claim(&claim);
    if (error == ENOBUFS && !weir__blocked_add(account, waiter_of(waiter), cost))
        error = ENOMEM;
    if (error == ENOBUFS) {
        account->refused_by = claim.refuser;
        /* This goes by the counts as they are now, so it catches a release that came between. */
        family_lock(account);
        weir__blocked_update(account);
        family_unlock(account);
    }
    budget_unlock_and_serve(budget);
    return error != ENOBUFS && weir__waiter_end(waiter, NULL, error) ? error : EINPROGRESS;
}

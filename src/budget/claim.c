/* The one slow path. A claim is any request for room: a block, a charge, an adoption or a notify,
 * with an account or without. weir__claim() takes each through the same steps:
 *
 *   1. If a callback of its line was told of room, the claim may be that callback's. So it ends
 *      that offer, and may use the room that was set aside. But now and then a claim that has no
 *      account is challenged instead, and goes straight to step 5.
 *   2. It checks the limits from its account upwards, and then looks for a free block, or for
 *      room in the budget.
 *   3. If only the budget lacked room, it turns free blocks into room, and goes back to step 2.
 *   4. If that fails and a smaller class will do, it goes back to step 2 with that class.
 *   5. Otherwise it is refused, or joins its line. It has held the lock since step 3 found no more
 *      free blocks, so no release can fall between the refusal and the wait. */
#include "../os/memory.h"
#include "bound.h"
#include "note.h"
#include "resident.h"
#include "space.h"
#include "wait.h"

#include <errno.h>

/* In place of an error number: the claim can go on once its class has a pool. */
enum { CLASS_NOT_OPEN = -1 };

/* What a claim has found out, since it last took the lock. */
struct attempt {
    struct budget *budget;
    struct claim *claim;
    struct invitation invitation;
    const weir_account *covered; /* whose guarantee met the last of the cost, or NULL */
    /* After ENOBUFS: */
    weir_account *refuser; /* NULL if it was the budget */
    bool kept;             /* the room was there, but was kept or held for a waiter */
    size_t room_wanted;    /* of the budget */
};

/* Step 2. These have the budget's lock and the families', and change nothing unless they succeed.
 */

/* Whether the accounts allow it. If so, their root would cost `*growth` more. */
static bool is_within_limits(struct attempt *attempt, size_t *growth) {
    *growth = attempt->claim->cost;
    for (weir_account *account = attempt->claim->account; account && *growth;
         account = account->parent) {
        bool fits = *growth <= excess(account->limit, account->used);
        attempt->kept = fits && account->waited_on &&
                        *growth > open_room_of(account->line, attempt->invitation.bytes);
        if ((!fits || attempt->kept) && !attempt->claim->overdraws) {
            attempt->refuser = account;
            return false;
        }
        *growth = excess(*growth, unused_guarantee(account));
        attempt->covered = *growth ? NULL : account;
    }
    return true;
}

static size_t open_room(const struct attempt *attempt) {
    return open_room_of(&attempt->budget->line, attempt->invitation.bytes);
}

/* Whether the budget has that much room. Only if not does the claim's own family give back what it
 * has reserved beyond what it is owed, since the family's next release then has to lock too. */
static bool finds_room(struct attempt *attempt, size_t bytes) {
    if (bytes > open_room(attempt) && attempt->claim->account)
        weir__share_settle(attempt->claim->account->root);
    attempt->room_wanted = bytes;
    attempt->kept = bytes > open_room(attempt) && bytes <= budget_room(attempt->budget);
    return bytes <= open_room(attempt);
}

static int try_block(struct attempt *attempt, size_t growth) {
    struct claim *claim = attempt->claim;
    struct size_class *cls = claim->cls;
    bool must_settle = false;
    if (cls && class_pool(cls))
        claim->block = weir__class_find_free(cls);
    if (!claim->block && !finds_room(attempt, growth))
        return ENOBUFS;
    if (cls && !class_pool(cls))
        return CLASS_NOT_OPEN;
    if (!claim->block) {
        /* A guarantee pays for the part that the room does not. */
        must_settle = claim->cost > open_room(attempt);
        if (!(claim->block =
                  weir__ledger_build(attempt->budget, cls, claim->cost, claim->alignment, !growth)))
            return ENOMEM;
        if (cls)
            weir__class_build_ahead(cls);
    }
    if (claim->account) {
        share_add(claim->account, claim->cost, claim->cost);
        (must_settle ? weir__share_settle : weir__share_balance)(claim->account->root);
    }
    return 0;
}

static int try_charge(struct attempt *attempt, size_t growth) {
    struct claim *claim = attempt->claim;
    if (!finds_room(attempt, growth))
        return ENOBUFS;
    share_add(claim->account, claim->cost, 0);
    claim->account->charged += claim->cost;
    weir__share_balance(claim->account->root);
    return 0;
}

/* The block is paid for already. But if it was within its old account's guarantee, the budget must
 * make that good. It comes off the old account first, since the two may share a limit. */
static int try_adoption(struct attempt *attempt) {
    weir_account *account = attempt->claim->account, *from = attempt->claim->from;
    size_t cost = attempt->claim->cost, made_good = 0, growth;
    if (from) {
        size_t owed = from->root->owed;
        weir__share_settle(from->root);
        share_subtract(from, cost, cost);
        made_good = from->root->owed - owed;
    }
    bool allowed = is_within_limits(attempt, &growth);
    attempt->room_wanted = excess(growth + made_good, cost);
    if (!allowed || attempt->room_wanted > open_room(attempt)) {
        attempt->kept |= allowed && attempt->room_wanted <= budget_room(attempt->budget);
        if (from)
            share_add(from, cost, cost);
        return ENOBUFS;
    }
    share_add(account, cost, cost);
    if (made_good)
        weir__share_settle(account->root);
    weir__share_balance(account->root);
    if (from)
        weir__share_balance(from->root);
    return 0;
}

static int try_notice(struct attempt *attempt, size_t growth) {
    if (!finds_room(attempt, growth))
        return ENOBUFS;
    return growth && bound_has_just_refused(attempt->budget, attempt->claim->cost) ? ENOMEM : 0;
}

static int try_locked(struct attempt *attempt) {
    enum claim_kind kind = attempt->claim->kind;
    bool has_account = attempt->claim->account; /* a charge or an adoption always has */
    size_t growth;
    attempt->refuser = NULL;
    attempt->kept = false;
    if (has_account && kind == CLAIM_ADOPTION)
        return try_adoption(attempt);
    if (!is_within_limits(attempt, &growth))
        return ENOBUFS;
    if (kind == CLAIM_NOTICE)
        return try_notice(attempt, growth);
    return has_account && kind == CLAIM_CHARGE ? try_charge(attempt, growth)
                                               : try_block(attempt, growth);
}

static int try_once(struct attempt *attempt) {
    weir_account *account = attempt->claim->account, *from = attempt->claim->from;
    bool two_families = account && from && from->root != account->root;
    if (account)
        family_lock(account);
    if (two_families) /* nobody takes two of them without the budget's lock */
        family_lock(from);
    int error = try_locked(attempt);
    if (two_families)
        family_unlock(from);
    if (account)
        family_unlock(account);
    return error;
}

/* Step 3. */

bool weir__budget_make_room(struct budget *budget, struct size_class *cls, size_t wanted) {
    while (!budget->shut_down && wanted <= budget->limit) {
        size_t steps = WEIR_BUDGET_STEP;
        weir__ledger_gather(budget, cls, wanted, &steps);
        if (budget_room(budget) >= wanted || steps)
            return budget_room(budget) >= wanted;
        /* Others may build in our room meanwhile. What they release becomes room again at once, so
         * the free blocks only grow fewer, and this loop ends. */
        weir__ledger_drain_all(budget);
        budget->making_room++;
        weir__budget_pause(budget);
        budget->making_room--;
    }
    return false;
}

/* The family's lock is dropped while room is made, and the counts may change. So even after that
 * has failed it tries again, and gives up only if it wants no less than was lacking. */
static int try_and_make_room(struct attempt *attempt) {
    struct budget *budget = attempt->budget;
    for (size_t lacking = SIZE_MAX; !budget->shut_down;) {
        int error = try_once(attempt);
        if (error == ENOMEM && weir__budget_relieve(budget, attempt->claim)) {
            lacking = SIZE_MAX;
            continue;
        }
        /* More room is no help against an account's limit, nor while all of it is kept. */
        if (error != ENOBUFS || attempt->refuser || attempt->room_wanted > budget->limit ||
            (budget->line.keeping.starved && !attempt->invitation.bytes))
            return error;
        /* It needs its room on top of what is held for others. */
        size_t wanted = attempt->room_wanted +
                        min_size(budget->line.held, budget->limit - attempt->room_wanted);
        if (wanted >= lacking || wanted <= budget_room(budget))
            return error;
        lacking = weir__budget_make_room(budget, attempt->claim->cls, wanted) ? SIZE_MAX : wanted;
    }
    return ECANCELED;
}

/* Steps 2 to 4. */
static int try_each_class(struct attempt *attempt) {
    struct claim *claim = attempt->claim;
    int error;
    while (((error = try_and_make_room(attempt)) == ENOBUFS || error == ENOMEM) &&
           claim->cls != claim->least) {
        claim->cost = (--claim->cls)->cost;
        claim->more_follows = true; /* as that block cannot hold all that the caller has */
    }
    return error;
}

/* What a claim may need to allocate. Both drop the lock to do so. */

static bool open_class(struct size_class *cls) {
    struct budget *budget = cls->budget;
    size_t limit = budget->limit;
    budget_leave(budget);
    int saved = errno; /* a caller that can do without the class goes on to succeed */
    weir_pool *pool = budget->hooks->create_pool(cls, limit);
    errno = saved;
    budget_enter(budget);
    if (pool && !class_pool(cls)) {
        pool->depot.gauged = budget->max_idle_ns;
        /* Release: pairs with the acquire in class_pool(). */
        store_release(&cls->pool, pool);
    } else if (pool) {
        budget_leave(budget);
        weir_destroy(pool);
        budget_enter(budget);
    }
    return class_pool(cls);
}

/* Gives an account a line, and first each of its parents. False if out of memory. */
static bool open_lines(struct budget *budget, weir_account *account) {
    while (!line_of(budget, account)) {
        weir_account *outermost = account;
        while (!line_of(budget, outermost->parent))
            outermost = outermost->parent;
        budget_leave(budget);
        struct line *line = weir__alloc(sizeof *line);
        budget_enter(budget);
        if (!line)
            return false;
        if (outermost->line) {
            budget_leave(budget);
            weir__free(line, sizeof *line);
            budget_enter(budget);
        } else {
            weir__line_init(outermost->line = line, budget, outermost);
            budget->account_lines++;
        }
    }
    return true;
}

/* Steps 1 to 4. CLASS_NOT_OPEN if there was no memory for a class's pool. */
static int try_with_offer(struct attempt *attempt) {
    int error;
    do {
        attempt->invitation = weir__offer_take(attempt->budget, attempt->claim);
        /* Only now, so that one that comes late still has its offer. */
        weir__wait_expire(attempt->budget);
        if ((error = try_each_class(attempt)) != CLASS_NOT_OPEN)
            break;
        /* open_class() drops the lock, and others must not be told of that room meanwhile. */
        weir__offer_put_back(attempt->invitation);
    } while (open_class(attempt->claim->cls));
    return error;
}

/* A challenge stands only if free blocks cannot make room for both the offers and the claim. */
static bool is_challenged(struct budget *budget, struct claim *claim) {
    while (!claim->account && !budget->shut_down && weir__challenge(budget, claim)) {
        weir__wait_expire(budget);
        if (!weir__budget_make_room(budget, NULL, spoken_for(&budget->line) + claim->cost))
            return true;
    }
    return false;
}

/* Step 5. */

/* `counts` is false for an optional claim, and for a thread that has been refused before and has
 * only come back. */
static void note_refusal(const struct attempt *attempt, bool counts) {
    struct budget *budget = attempt->budget;
    const struct claim *claim = attempt->claim;
    if (claim->account)
        claim->account->refused_by = attempt->refuser;
    if (claim->account && !claim->waiter)
        weir__space_note_refusal(claim->account);
    if (counts && !claim->waiter)
        ++*(attempt->refuser ? &attempt->refuser->exhausted : &budget->exhausted);
    /* A request and the notify that follows it count as one. */
    if (attempt->kept && !(claim->waiter && budget->just_refused))
        weir__keeping_refused(line_of(budget, attempt->refuser));
}

/* Steps 1 to 4, and then all that the lines must note of the result. After ENOBUFS the caller may
 * join a line, provided that it has not dropped the lock. */
static int decide(struct budget *budget, struct claim *claim, bool counts) {
    struct attempt attempt = {.budget = budget, .claim = claim};
    weir__own_note()->shortfall.least = 0;
    bool challenged = is_challenged(budget, claim);
    int error = challenged ? ENOBUFS : try_with_offer(&attempt);
    if (error == CLASS_NOT_OPEN)
        return ENOMEM;
    if (error == ENOBUFS && claim->cost > budget->limit &&
        (claim->kind == CLAIM_BLOCK || claim->waiter)) {
        budget->exhausted += counts && !claim->waiter;
        error = EMSGSIZE;
    }
    if (claim->account && claim->waiter &&
        weir__space_hears(claim->account, claim->waiter, error == ENOBUFS))
        error = 0;

    if (error == ENOBUFS)
        note_refusal(&attempt, counts);
    else if (!error && !claim->waiter)
        weir__keeping_overtake(budget, claim->account, attempt.covered, claim->cost);
    budget->just_refused = error == ENOBUFS && !claim->waiter && !challenged;
    bound_note_outcome(budget, claim, error);
    weir__offer_settle(budget, claim, attempt.invitation, error);
    if (!error && claim->from)
        weir__account_credited(claim->from);
    return error;
}

int weir__claim_locked(struct budget *budget, struct claim *claim) {
    return decide(budget, claim, !claim->optional);
}

/* A blocked thread was cancelled after it had been given a block. */
static void release_unwanted(struct arbiter *arbiter, void *block) {
    struct budget *budget = container_of(arbiter, struct budget, arbiter);
    struct size_class *cls = budget->smallest;
    while (cls <= budget->largest && !(class_pool(cls) && weir_owns(class_pool(cls), block)))
        cls++;
    if (cls <= budget->largest)
        weir__class_finish_release(cls, block, PUSH_NOT_TRIED);
    else
        budget->hooks->release_large(budget, block);
}

/* Sleeps in the budget's line. It is called with the lock, and returns with it.
 *
 * Before it sleeps the thread serves the line, and so may come to owe other waiters' callbacks.
 * Those may release the very room that it needs, so it must not sleep on them. weir__queue_block()
 * then leaves the line, runs them and returns ENOBUFS. The thread tries its claim again, and if
 * that fails, goes back to its old place. */
static NOINLINE int wait_for_block(struct budget *budget, struct claim *claim) {
    struct claimant thread = {.waiter.comes_back = true};
    int64_t deadline = weir__deadline(claim->timeout_ns);
    int error;
    do {
        if (claim->cls && !class_pool(claim->cls)) { /* whoever serves it cannot stop for this */
            error = open_class(claim->cls) ? ENOBUFS : ENOMEM;
            continue;
        }
        /* Undoes that half of budget_enter() now, as a thread that is cancelled never returns.
         * weir__queue_block() drops the lock. */
        weir__defer_callbacks(false);
        error = weir__queue_block(&budget->waiters, weir__line_prepare(&thread, budget, claim),
                                  deadline, release_unwanted);
        claim->block = error ? NULL : thread.waiter.object;
        budget_enter(budget);
    } while (error == ENOBUFS && (error = decide(budget, claim, false)) == ENOBUFS);
    weir__waiter_stay_away(&budget->arbiter, &thread.waiter);
    return error;
}

static int claim_notice(struct budget *budget, struct claim *claim) {
    weir_waiter *whole = claim->waiter;
    /* Relaxed: `ready` has run since these were stored, or else the waiter is found to be busy. */
    if (whole && load_relaxed(&waiter_of(whole)->offered_by) == &budget->member)
        claim->offer = load_relaxed(&waiter_of(whole)->offer);
    int error = weir__waiter_begin(&budget->arbiter, whole);
    if (error)
        return error;
    budget_enter(budget);
    error = open_lines(budget, claim->account) ? decide(budget, claim, false) : ENOMEM;
    if (error == ENOBUFS)
        weir__queue_add(&budget->waiters,
                        weir__line_prepare(claimant_of(waiter_of(whole)), budget, claim));
    budget_leave(budget);
    return error != ENOBUFS && weir__waiter_end(whole, NULL, error) ? error : EINPROGRESS;
}

int weir__claim(struct budget *budget, struct claim *claim) {
    if (claim->kind == CLAIM_NOTICE)
        return claim_notice(budget, claim);
    budget_enter(budget);
    int error = decide(budget, claim, !claim->optional);
    if (error == ENOBUFS && claim->timeout_ns > 0)
        error = wait_for_block(budget, claim);
    budget_leave(budget);
    if (error == ENOBUFS)
        note_refused_claim(budget, claim);
    return error;
}

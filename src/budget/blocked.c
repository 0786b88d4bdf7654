/* A waiter lies in its own account's queue. If the account's limit would let it in, the account is
 * blocked in its parent, with a key: the least room there that would answer someone. A root is
 * blocked in the budget likewise. So a waiter that a limit holds back is unknown above that limit,
 * and a release looks at no waiter that it cannot help.
 *
 * A key may be too low, since acquires and cancels leave it alone. It is put right when it is met.
 * The blocked children of one parent are a pairing heap. */
#include "blocked.h"

#include <errno.h>

static void hang_at(weir_account **place, weir_account *account) {
    *place = account;
    if (account)
        account->blocked_at = place;
}

/* Joins two heaps, either of which may be empty. */
static weir_account *meld(weir_account *a, weir_account *b) {
    if (!a || !b)
        return a ? a : b;
    weir_account *top = b->key < a->key ? b : a, *other = top == a ? b : a;
    hang_at(&other->beside, top->below);
    hang_at(&top->below, other);
    return top;
}

/* Joins a list of heaps: in pairs forwards, and then those backwards. */
static weir_account *meld_all(weir_account *list) {
    weir_account *pairs = NULL, *all = NULL;
    while (list) {
        weir_account *first = list, *second = first->beside;
        list = second ? second->beside : NULL;
        first = meld(first, second);
        first->beside = pairs;
        pairs = first;
    }
    for (weir_account *next; pairs; pairs = next) {
        next = pairs->beside;
        all = meld(all, pairs);
    }
    return all;
}

static void add_to_heap(weir_account **heap, weir_account *more) {
    hang_at(heap, meld(*heap, more));
    if (*heap)
        (*heap)->beside = NULL;
}

void weir__blocked_update(weir_account *account) {
    for (; account; account = account->parent) {
        weir_account **heap =
            account->parent ? &account->parent->blocked : &account->budget->blocked;
        if (account->blocked_at) {
            hang_at(account->blocked_at, account->beside);
            add_to_heap(heap, meld_all(account->below));
            account->blocked_at = NULL;
            account->below = NULL;
        }
        if (!account->waiters.first)
            account->least_wanted = SIZE_MAX;
        size_t wanted =
            min_size(account->least_wanted, account->blocked ? account->blocked->key : SIZE_MAX);
        account->waited_on = wanted < SIZE_MAX;
        if (account->waited_on && wanted <= excess(account->limit, account->used)) {
            account->key = excess(wanted, unused_guarantee(account));
            add_to_heap(heap, account);
        }
    }
}

/* A waiter's `wanted` is the cost of its block. */
static void answer_within(weir_account *account, size_t room, int error, size_t *steps) {
    size_t least = SIZE_MAX;
    for (struct waiter *waiter = account->waiters.first, *next; waiter; waiter = next) {
        next = waiter->next;
        if (waiter->wanted > room) {
            least = min_size(least, waiter->wanted);
        } else if (*steps) {
            --*steps;
            weir__waiter_answer(waiter, NULL, error, NULL);
        } else {
            return;
        }
    }
    account->least_wanted = least;
}

void weir__blocked_serve(struct budget *budget, size_t room, size_t *steps) {
    weir_account *account = budget->blocked;
    size_t steps_before = *steps;
    family_lock(account);
    for (;; account = account->blocked) {
        size_t unused = unused_guarantee(account);
        room = unused + min_size(room, excess(account->limit, account->used + unused));
        if (account->least_wanted <= room || !account->blocked || account->blocked->key > room)
            break;
    }
    if (account->least_wanted <= room)
        answer_within(account, room, 0, steps);
    *steps -= *steps == steps_before;
    weir__blocked_update(account);
    family_unlock(account);
}

void weir__blocked_cancel(weir_account *account, size_t *steps) {
    family_lock(account);
    answer_within(account, SIZE_MAX, ECANCELED, steps);
    weir__blocked_update(account);
    family_unlock(account);
}

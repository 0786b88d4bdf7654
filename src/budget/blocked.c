/* A waiter lies in its own account, in the line for its cost. If the account's limit would let it
 * in, the account is blocked in its parent, with a key: the least room there that would answer
 * someone. A root is blocked in the budget likewise. So a waiter that a limit holds back is unknown
 * above that limit, and a release looks at no waiter that it cannot help.
 *
 * A key may be too low, since acquires and cancels leave it alone. It is put right when it is met.
 * The blocked children of one parent are a pairing heap. */
#include "blocked.h"

#include "../os/memory.h"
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

/* A waiter's `wanted` is the cost of its block. SIZE_MAX if the line is empty. */
static size_t line_cost(const struct line *line) {
    return line->queue.first ? line->queue.first->wanted : SIZE_MAX;
}

static size_t least_wanted(weir_account *account) {
    size_t least = SIZE_MAX;
    for_each_line (line, account)
        least = min_size(least, line_cost(line));
    return least;
}

size_t weir__blocked_count(const weir_account *account) {
    size_t count = 0;
    for (const struct line *line = &account->waiters; line; line = line->next)
        count += line->queue.count;
    return count;
}

bool weir__blocked_add(weir_account *account, struct waiter *waiter, size_t cost) {
    struct line *chosen = NULL;
    for_each_line (line, account)
        if (line_cost(line) == cost || (!chosen && !line->queue.first))
            chosen = line;
    if (!chosen) {
        if (!(chosen = weir__alloc(sizeof *chosen)))
            return false;
        chosen->queue.monitor = &account->budget->monitor;
        chosen->next = account->waiters.next;
        account->waiters.next = chosen;
    }
    waiter->wanted = cost;
    weir__queue_add(&chosen->queue, waiter);
    return true;
}

void weir__blocked_free(weir_account *account) {
    for (struct line *line; (line = account->waiters.next);) {
        account->waiters.next = line->next;
        weir__free(line, sizeof *line);
    }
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
        size_t wanted =
            min_size(least_wanted(account), account->blocked ? account->blocked->key : SIZE_MAX);
        account->waited_on = wanted < SIZE_MAX;
        if (account->waited_on && wanted <= excess(account->limit, account->used)) {
            account->key = excess(wanted, unused_guarantee(account));
            add_to_heap(heap, account);
        }
    }
}

static void answer_within(weir_account *account, size_t room, int error, size_t *steps) {
    for_each_line (line, account)
        for (; line->queue.first && line_cost(line) <= room && *steps; --*steps)
            weir__waiter_answer(line->queue.first, NULL, error, NULL);
}

void weir__blocked_serve(struct budget *budget, size_t room, size_t *steps) {
    weir_account *account = budget->blocked;
    size_t steps_before = *steps;
    family_lock(account);
    for (;; account = account->blocked) {
        size_t unused = unused_guarantee(account);
        room = unused + min_size(room, excess(account->limit, account->used + unused));
        /* With no limit anywhere the room is SIZE_MAX, which also means that none is wanted. */
        if (least_wanted(account) <= min_size(room, SIZE_MAX - 1) || !account->blocked ||
            account->blocked->key > room)
            break;
    }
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

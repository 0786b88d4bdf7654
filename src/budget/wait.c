/* Serves the lines. As each critical section ends, the oldest entry that fits is served, until none
 * does.
 *
 * Offers and kept room must also end with time, and the library has no thread to watch that. So
 * each claim and release looks, and so does maintenance. The oldest blocked thread, if there is
 * one, wakes in time to look too. */
#include "wait.h"

#include <errno.h>

/* Time. */

/* Ends all that a line has offered. It is due again later if it still keeps room. */
static void lapse(struct line *line, int64_t now) {
    if (line->offers[FIRM].count)
        line->robbed = false;
    weir__silence_expire(line, now);
    weir__offer_withdraw_all(line);
    line->offered = line->held = line->firm = 0;
    weir__line_set_due(line, false);
    weir__line_refresh(line);
}

void weir__wait_expire(struct budget *budget) {
    if (!budget->due.first)
        return;
    int64_t now = weir__os_now();
    for (size_t steps = 0; steps < WEIR_BUDGET_STEP; steps++) {
        struct line *line = budget->due.first;
        if (!line || line->due > now)
            break;
        weir__keeping_expire(line, now);
        lapse(line, now);
    }
}

void weir__wait_forget(struct budget *budget) {
    weir__queue_forget(&budget->waiters);
    while (budget->due.first)
        lapse(budget->due.first, weir__os_now());
    budget->exact = false;
}

/* The oldest blocked thread wakes when the first line is due. */
static void set_alarm(struct budget *budget) {
    const struct line *line = budget->due.first;
    struct claimant *thread = line ? oldest_own(&budget->line, OWN_THREADS) : NULL;
    if (!thread || (thread->waiter.wake_at && thread->waiter.wake_at <= line->due))
        return;
    thread->waiter.wake_at = line->due;
    if (budget->arbiter.serving != &thread->waiter)
        sync_signal(thread->waiter.sleeper);
}

/* Serving. */

/* The waiter to answer next, or NULL. It goes from the budget's line inwards, and takes in each the
 * starved waiter if that fits, or else the oldest entry that does. */
static struct claimant *next_to_answer(const struct line *line) {
    for (size_t room = UNSERVABLE - 1;;) {
        room = room_within(line, room);
        if (need_of_starved(line) <= room)
            return line->keeping.starved;
        room = min_size(room, room_beside_starved(line));
        int kind;
        struct place *place = weir__line_oldest(line, room, &kind);
        INVARIANT(place || !line->account); /* or that line would have had no such place */
        if (!place || kind != INNER_LINES)
            return place ? container_of(place, struct claimant, place) : NULL;
        line = container_of(place, struct line, place);
    }
}

static void hand_over_block(struct budget *budget, struct claimant *thread) {
    size_t cost = thread->place.need;
    void *block = weir__ledger_build(budget, thread->cls, cost, thread->alignment, false);
    /* With no memory for it, the thread tries by itself, since it can pause to give some back. */
    weir__waiter_answer(&thread->waiter, block, block ? 0 : ENOBUFS, NULL);
    weir__keeping_overtake(budget, NULL, NULL, block ? cost : 0);
}

/* The outermost line that keeps room for a waiter, or NULL if it is not starved. */
static const struct line *keeper_of(const struct claimant *claimant) {
    const struct line *keeper = NULL;
    for (const struct line *line = claimant->line; line; line = line->above)
        if (line->keeping.starved == claimant)
            keeper = line;
    return keeper;
}

/* Whether it fits in room that is meant for nobody else. If not, it is one of the standbys of
 * silence.c. A starved one, which has a `keeper`, may have room that others have a SOFT offer of,
 * and room that the lines inside its keeper keep for others. */
static bool has_room_of_its_own(const struct claimant *callback, const struct line *keeper) {
    size_t need = callback->place.need;
    bool heeds_keeping = !keeper;
    for (const struct line *line = callback->line; line; line = line->above) {
        size_t taken = keeper ? line->held : spoken_for(line);
        size_t room = excess(line_room(line), taken), sure = excess(line_guarantee(line), taken);
        if (need > (heeds_keeping ? left_by_starved(line, room, sure) : room))
            return false;
        need = excess(need, sure);
        heeds_keeping |= line == keeper;
    }
    return true;
}

/* Returns the offer that it is to have. Each of its lines that so takes room from the one above has
 * had its turn too, and goes to the back. */
static enum offer_kind use_turn(struct claimant *callback, bool starved) {
    enum offer_kind kind = callback->line->robbed ? FIRM : starved ? HELD : SOFT;
    for (struct line *line = callback->line; line; line = line->above) {
        if (line->above && need_in(line->above, callback))
            line->next_ticket = 0;
        if (kind == HELD)
            line->keeping.refusals = 0;
    }
    if (callback->failures)
        callback->failures--;
    return kind;
}

static void tell_callback(struct claimant *callback) {
    const struct line *keeper = keeper_of(callback);
    bool has_turn = has_room_of_its_own(callback, keeper);
    weir__offer_tell(callback, has_turn ? use_turn(callback, keeper != NULL) : NO_OFFER);
}

/* Turns free blocks into room, when no waiter fits. False if there is no more to be found. It
 * looks only for what the least need lacks, so that a waiter whom a limit has just let go does not
 * make the whole budget drain. */
static bool find_more_room(struct budget *budget, size_t *steps) {
    const struct line *line = &budget->line;
    if (budget->exact || line_is_empty(line))
        return false;
    size_t room = budget_room(budget);
    size_t lacking = excess(least_need(line), room_to_tell(line));
    size_t wanted = lacking && lacking < SIZE_MAX - room ? room + lacking : SIZE_MAX;
    weir__ledger_gather(budget, NULL, wanted, steps);
    budget->exact = *steps && budget_room(budget) < wanted;
    return wanted < SIZE_MAX || budget->exact || !*steps;
}

static void refuse_hopeless(struct budget *budget, size_t *steps) {
    for (; budget->shut_down && budget->waiters.first && *steps; --*steps)
        weir__waiter_answer(budget->waiters.first, NULL, ECANCELED, NULL);
    for (struct waiter *waiter; (waiter = budget->unchecked) && *steps; --*steps) {
        budget->unchecked = waiter->next;
        if (claimant_of(waiter)->place.need > budget->limit)
            weir__waiter_answer(waiter, NULL, EMSGSIZE, NULL);
    }
}

static void serve_lines(struct budget *budget, size_t *steps) {
    if (budget->arbiter.serving) /* a blocked thread, perhaps woken by its alarm */
        weir__wait_expire(budget);
    refuse_hopeless(budget, steps);
    while (*steps) {
        weir__line_refresh(&budget->line);
        struct claimant *next = next_to_answer(&budget->line);
        if (next && next->waiter.sleeper)
            hand_over_block(budget, next);
        else if (next)
            tell_callback(next);
        else if (!find_more_room(budget, steps))
            break;
        *steps -= next != NULL;
    }
    set_alarm(budget);
}

bool weir__wait_serve(struct arbiter *arbiter) {
    struct budget *budget = container_of(arbiter, struct budget, arbiter);
    size_t steps = WEIR_BUDGET_STEP;
    if (budget->line.waiters) {
        /* A cancel or a blocked thread comes here without budget_enter(), and a class's pool would
         * run the callbacks that we have answered, under our lock. */
        weir__defer_callbacks(true);
        serve_lines(budget, &steps);
        weir__defer_callbacks(false);
    }
    budget->exact = budget->exact && !line_is_empty(&budget->line);
    INVARIANT(weir__ledger_balances(budget));
    return !steps;
}

void weir__wait_init(struct budget *budget) {
    weir__arbiter_init(&budget->arbiter, weir__wait_serve);
    budget->arbiter.moved = weir__line_moved;
    budget->waiters.arbiter = &budget->arbiter;
    weir__line_init(&budget->line, budget, NULL);
}

/* Keeps the lines in order: wait.c decides who is served, and this follows every change with what
 * it implies.
 *
 * The budget has a line, and so has each account that has had a waiter. A waiter stands in
 * its own account's line. If that account's limit would let somebody in, the line in turn has a
 * place in the line above, with the least need that would serve anyone in it. So a waiter that a
 * limit holds back is unknown above that limit, and a release looks at none that it cannot help.
 * Room goes to the oldest entry that fits in it, and an entry that has had its turn goes to the
 * back. An account's guarantee is taken off its need, so no line above can stand in the way of it.
 */
#include "turns.h"

static struct place **queue_for(const struct claimant *claimant) {
    return &claimant->line->queues[claimant->waiter.sleeper ? OWN_THREADS : OWN_CALLBACKS];
}

/* The least room in the line above that would have somebody in this one told. */
static size_t need_of_line(const struct line *line) {
    size_t least = least_need(line);
    if (must_poll(line))
        return 0;
    if (line->starved && least > room_beside_starved(line))
        least = need_in(line, line->starved);
    return need_above(line, least);
}

/* Keeping the lines up to date. */

void weir__line_set_due(struct line *line, bool due) {
    struct budget *budget = line->budget;
    if (due && !line->due) {
        line->due = weir__deadline(WEIR_PATIENCE_NS);
        list_insert(&budget->due, line, budget->due.last, next_due, previous_due);
    } else if (!due && line->due) {
        line->due = 0;
        list_remove(&budget->due, line, next_due, previous_due);
    }
}

static void move_place(struct line *line, size_t need) {
    struct place **queue = &line->above->queues[INNER_LINES];
    if (need == line->place.need && line->next_ticket == line->place.ticket)
        return;
    if (line->place.need != UNSERVABLE)
        weir__order_remove(queue, &line->place);
    if (need != UNSERVABLE && !line->next_ticket)
        line->next_ticket = ++line->budget->last_ticket;
    line->place.ticket = line->next_ticket;
    line->place.need = need;
    if (need != UNSERVABLE)
        weir__order_add(queue, &line->place);
}

bool weir__line_stop_expecting(struct line *own, const void *waiter) {
    size_t count = 0;
    for (const void **each = own->latest; each < own->latest + WEIR_LEAST_EXPECTED; each++) {
        if (*each && (!waiter || *each == waiter)) {
            *each = NULL;
            count++;
        }
    }
    for (struct line *line = own; line; line = line->above)
        line->expected = excess(line->expected, count);
    return count;
}

void weir__line_expect(struct line *own, const void *waiter) {
    const void **latest = own->latest;
    size_t last = 0;
    while (last < WEIR_LEAST_EXPECTED - 1 && latest[last])
        last++;
    for (struct line *line = own; line; line = line->above)
        line->expected += !latest[last];
    memmove(latest + 1, latest, last * sizeof *latest);
    latest[0] = waiter;
}

/* Works out again all that a line's other fields imply. Needs its family's lock. */
static void refresh_line(struct line *line) {
    /* With nobody else waiting, offers matter only to a challenge. */
    bool matters = !line_is_empty(line) || (!line->account && has_offers(line) &&
                                            line->budget->suspicion >= WEIR_MOST_SUSPICION);
    line->offered = matters ? min_size(line->offered, line_room(line)) : 0;
    /* With nobody in the budget's line, those that were told may come by a hit, and so unseen. */
    if (!line->account && !line->offered)
        line->offers[SOFT] = (struct offer){0};
    if (!line->account && line_is_empty(line))
        weir__line_stop_expecting(line, NULL);
    /* Once a limit further down holds it back, this line's room is of no use to it. */
    if (line->starved && need_in(line, line->starved) == UNSERVABLE)
        line->starved = NULL;
    if (line->starved && line_room(line) > line->best_room)
        note_progress(line);
    bool pending = line->starved || spoken_for(line) || has_offers(line) || line->expected;
    weir__line_set_due(line, pending);
    if (line->account) {
        line->account->waited_on = pending || !line_is_empty(line);
        move_place(line, need_of_line(line));
    }
}

/* The same for a line and all those above it. */
void weir__line_refresh(struct line *line) {
    weir_account *account = line->account;
    if (account)
        family_lock(account);
    for (; line; line = line->above)
        refresh_line(line);
    if (account)
        family_unlock(account);
}

void weir__line_follow(struct budget *budget, weir_account *account) {
    if (lines_are_busy(budget))
        weir__line_refresh(nearest_line(budget, account));
}

static void take_place(struct claimant *claimant) {
    struct budget *budget = claimant->line->budget;
    /* A ticket that this budget has yet to give is from another. */
    if (!claimant->place.ticket || claimant->place.ticket > budget->last_ticket) {
        claimant->place.ticket = ++budget->last_ticket;
        claimant->overtakes = budget->overtakes;
    }
    weir__order_add(queue_for(claimant), &claimant->place);
}

/* A few of the spares may have come by a hit, and so unseen. Those that ask after a long pause are
 * other waiters. */
static void count_rejoined(struct line *line) {
    enum { UNSEEN_PART = 32, LONG_PAUSE = 10 };

    int64_t now = weir__os_now();
    if (now - line->stirred_at >= (int64_t)LONG_PAUSE * WEIR_PATIENCE_NS)
        line->spares = 0;
    line->stirred_at = now;
    line->returns++;
    if (line->spares > WEIR_LEAST_EXPECTED &&
        line->returns >= line->spares - line->spares / UNSEEN_PART) {
        line->trusted = true;
        line->spares = 0;
    }
}

static void join_line(struct waiter *waiter) {
    struct claimant *claimant = claimant_of(waiter);
    /* A thread leaves and comes back if it has callbacks to run. */
    claimant->keeps_place = waiter->sleeper;
    bool is_new = !claimant->place.ticket;
    struct line *own = claimant->line;
    struct budget *budget = own->budget;
    take_place(claimant);
    for (struct line *line = own; line; line = line->above) {
        if (!line->waiters++ && is_new)
            line->next_ticket = 0; /* an empty line keeps its place only for one who kept its own */
        if (line->spares && !waiter->sleeper)
            count_rejoined(line);
    }
    budget->has_rivals |= budget->line.waiters > 1;
    weir__line_refresh(own);
}

/* However it left: with an answer, a cancel or a timeout, or in the child of a fork. */
static void leave_line(struct waiter *waiter) {
    struct claimant *claimant = claimant_of(waiter);
    struct line *own = claimant->line;
    struct budget *budget = own->budget;
    for (int kind = CALLBACKS; kind <= THREADS; kind++)
        if (budget->unchecked[kind] == waiter)
            budget->unchecked[kind] = waiter->next;
    weir__order_remove(queue_for(claimant), &claimant->place);
    if (!claimant->keeps_place)
        claimant->place.ticket = 0;
    else
        claimant->left_at = weir__os_now();
    for (struct line *line = own; line; line = line->above) {
        if (!--line->waiters && !claimant->keeps_place)
            line->next_ticket = 0;
        line->trusted = line->trusted && line->waiters;
        if (line->starved == claimant)
            line->starved = NULL;
    }
    weir__line_refresh(own);
}

void weir__line_moved(struct monitor *monitor, struct waiter *waiter, bool joined) {
    (void)monitor;
    (joined ? join_line : leave_line)(waiter);
}

void weir__line_send_to_back(struct claimant *claimant) {
    weir__order_remove(queue_for(claimant), &claimant->place);
    claimant->place.ticket = 0;
    struct line *own = claimant->line;
    take_place(claimant);
    for (struct line *line = own; line; line = line->above) {
        line->next_ticket = 0;
        if (line->starved == claimant)
            line->starved = NULL;
    }
    weir__line_refresh(own);
}

void weir__line_init(struct line *line, struct budget *budget, weir_account *account) {
    line->budget = budget;
    line->account = account;
    line->above = account ? line_of(budget, account->parent) : NULL;
    line->place.need = UNSERVABLE;
}

void weir__line_drop(struct line *line) {
    INVARIANT(!line->waiters && line->place.need == UNSERVABLE);
    weir__line_set_due(line, false);
}

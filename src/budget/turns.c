/* Keeps the lines in order, so that wait.c can find whose turn it is.
 *
 * The budget has a line, and so has each account that has had a notify. A waiter stands in its own
 * account's line. If that account's limit would let somebody in, the line in turn has a place in
 * the line above, with the least need that would serve anyone in it. So a waiter that a limit holds
 * back is unknown above that limit, and a release looks at none that it cannot help.
 *
 * Room goes to the oldest entry that fits in it, and an entry that has had its turn goes to the
 * back. An account's guarantee is taken off its need, so no line above can stand in its way. */
#include "wait.h"

void weir__line_init(struct line *line, struct budget *budget, weir_account *account) {
    line->budget = budget;
    line->account = account;
    line->above = account ? line_of(budget, account->parent) : NULL;
    line->place.need = UNSERVABLE;
}

struct place *weir__line_oldest(const struct line *line, size_t room, int *kind) {
    struct place *oldest = NULL;
    for (int each = 0; each < KINDS_IN_LINE; each++) {
        struct place *place = weir__order_find(queue_to_serve(line, each), room);
        if (place && (!oldest || place->ticket < oldest->ticket)) {
            oldest = place;
            *kind = each;
        }
    }
    return oldest;
}

/* Refreshing: after any change, working out again all that a line's fields imply. */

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

/* The least room in the line above that would have somebody in this one told. */
static size_t need_of_line(const struct line *line) {
    size_t least = least_need(line);
    if (line->keeping.starved && least > room_beside_starved(line))
        least = need_of_starved(line);
    return need_above(line, least);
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

/* Offers are counted only while there is somebody to keep from them: another waiter, or a claim
 * that is to be challenged. Otherwise the budget lets its classes have hits again. Those that it
 * has told may then come unseen, so it stops counting on them. */
static void refresh_offers(struct line *line) {
    bool is_budgets = !line->account, is_empty = line_is_empty(line);
    bool matter = !is_empty || (is_budgets && has_offers(line) && challenge_is_due(line->budget));
    line->offered = matter ? min_size(line->offered, line_room(line)) : 0;
    if (is_budgets && !line->offered)
        line->offers[SOFT] = (struct offer){0};
    if (is_budgets && is_empty)
        weir__silence_heard(line, NULL);
}

/* Once a limit further down holds the starved waiter back, this line's room is of no use to it. */
static void refresh_keeping(struct line *line) {
    if (need_in(line, line->keeping.starved) == UNSERVABLE)
        line->keeping.starved = NULL;
    else if (line_room(line) > line->keeping.best_room)
        keeping_progressed(line);
}

void weir__line_refresh(struct line *line) {
    weir_account *account = line->account;
    if (account)
        family_lock(account);
    for (; line; line = line->above) {
        refresh_offers(line);
        if (line->keeping.starved)
            refresh_keeping(line);
        bool pending =
            line->keeping.starved || spoken_for(line) || has_offers(line) || line->silence.expected;
        weir__line_set_due(line, pending);
        if (line->account) {
            line->account->waited_on = pending || !line_is_empty(line);
            move_place(line, need_of_line(line));
        }
    }
    if (account)
        family_unlock(account);
}

void weir__line_follow(struct budget *budget, weir_account *account) {
    if (lines_are_busy(budget))
        weir__line_refresh(nearest_line(budget, account));
}

/* Joining and leaving. */

static struct place **queue_for(const struct claimant *claimant) {
    return &claimant->line->queues[claimant->waiter.sleeper ? OWN_THREADS : OWN_CALLBACKS];
}

/* Nothing says whether a callback that kept its place was served meanwhile. If it asks for
 * something else, or much later, this is taken to be a new wait. */
struct waiter *weir__line_prepare(struct claimant *claimant, struct budget *budget,
                                  const struct claim *claim) {
    struct line *line = line_of(budget, claim->account);
    if (claim->waiter && claimant->place.ticket &&
        (claimant->line != line || claimant->place.need != claim->cost ||
         weir__os_now() - claimant->left_at >= WEIR_PATIENCE_NS))
        claimant->place.ticket = 0;
    claimant->line = line;
    claimant->place.need = claim->cost;
    claimant->cls = claim->cls;
    claimant->alignment = claim->alignment;
    claimant->waiter.arrival = 0; /* the order is the ticket's, so the queue need not search */
    return &claimant->waiter;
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

static void join_line(struct claimant *claimant, struct budget *budget) {
    /* A thread leaves and comes back if it has callbacks to run. */
    claimant->keeps_place = claimant->waiter.sleeper;
    bool is_new = !claimant->place.ticket;
    take_place(claimant);
    for (struct line *line = claimant->line; line; line = line->above)
        if (!line->waiters++ && is_new)
            line->next_ticket = 0; /* an empty line keeps its place only for one who kept its own */
    if (!claimant->waiter.sleeper)
        weir__silence_rejoined(claimant->line);
    budget->challenge.has_rivals |= budget->line.waiters > 1;
}

/* However it left: with an answer, a cancel or a timeout, or in the child of a fork. */
static void leave_line(struct claimant *claimant, struct budget *budget) {
    if (budget->unchecked == &claimant->waiter)
        budget->unchecked = claimant->waiter.next;
    weir__order_remove(queue_for(claimant), &claimant->place);
    if (claimant->keeps_place)
        claimant->left_at = weir__os_now();
    else
        claimant->place.ticket = 0;
    for (struct line *line = claimant->line; line; line = line->above) {
        if (!--line->waiters && !claimant->keeps_place)
            line->next_ticket = 0;
        if (!line->waiters)
            line->silence.trusted = false;
        if (line->keeping.starved == claimant)
            line->keeping.starved = NULL;
    }
}

void weir__line_moved(struct arbiter *arbiter, struct waiter *waiter, bool joined) {
    struct claimant *claimant = claimant_of(waiter);
    (joined ? join_line : leave_line)(claimant, container_of(arbiter, struct budget, arbiter));
    weir__line_refresh(claimant->line);
}

void weir__line_send_to_back(struct claimant *claimant) {
    weir__order_remove(queue_for(claimant), &claimant->place);
    claimant->place.ticket = 0;
    struct line *own = claimant->line;
    take_place(claimant);
    for (struct line *line = own; line; line = line->above) {
        line->next_ticket = 0;
        if (line->keeping.starved == claimant)
            line->keeping.starved = NULL;
    }
    weir__line_refresh(own);
}

/* Keeps the lines in order: who stands where, and what has been offered to whom. wait.c decides
 * who is served, and this follows every change with what it implies.
 *
 * LINES. The budget has a line, and so has each account that has had a waiter. A waiter stands in
 * its own account's line. If that account's limit would let somebody in, the line in turn has a
 * place in the line above, with the least need that would serve anyone in it. So a waiter that a
 * limit holds back is unknown above that limit, and a release looks at none that it cannot help.
 * Room goes to the oldest entry that fits in it, and an entry that has had its turn goes to the
 * back. An account's guarantee is taken off its need, so no line above can stand in the way of it.
 *
 * OFFERS. A blocked thread is handed its block. A callback is only told, and comes for its room
 * later, or never. So that a release wakes only as many as it can serve, the room that they have
 * been told of counts as offered, and nobody else is told of it. An offer ends with the next claim
 * through the same line or one within it, with a cancel or a close, or with time. A soft offer
 * stops no claim. Once an account has come for nothing, its offers are firm: the room is held
 * against other claims.
 *
 * Nothing may ever come to end an offer. So where few wait, or nothing is in use whose release
 * would bring us back, the rest are told too, with no offer. They keep their places. */
#include "turns.h"

#include "../os/os.h"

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

static void set_due(struct line *line, bool due) {
    struct budget *budget = line->budget;
    if (due && !line->due) {
        line->due = weir__deadline(WEIR_PATIENCE_NS);
        list_insert(&budget->due, line, budget->due.last, next_due, previous_due);
    } else if (!due && line->due) {
        line->due = 0;
        list_remove(&budget->due, line, next_due, previous_due);
    }
}

static void note_progress(struct line *line) {
    line->best_room = line_room(line);
    line->progress_at = weir__os_now();
    line->patience = patience_after(line->starved->failures);
}

void weir__line_keep_for(struct line *line, struct claimant *claimant) {
    line->starved = claimant;
    line->polling = false;
    note_progress(line);
    line->best_room = 0; /* the request that starved it has yet to have its part */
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

/* Works out again all that a line's other fields imply. Needs its family's lock. */
static void refresh_line(struct line *line) {
    line->offered = line_is_empty(line) ? 0 : min_size(line->offered, line_room(line));
    /* With nobody in the budget's line, those that were told may come by a hit, and so unseen. */
    if (!line->account && line_is_empty(line))
        line->offers[SOFT] = (struct offer){0};
    /* Once a limit further down holds it back, this line's room is of no use to it. */
    if (line->starved && need_in(line, line->starved) == UNSERVABLE)
        line->starved = NULL;
    if (line->starved && line_room(line) > line->best_room)
        note_progress(line);
    if (!line->starved && !line->held)
        line->patience = 0;
    bool pending =
        line->starved || spoken_for(line) || line->offers[SOFT].count || line->offers[FIRM].count;
    set_due(line, pending);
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

static void join_line(struct waiter *waiter) {
    struct claimant *claimant = claimant_of(waiter);
    /* A thread leaves and comes back if it has callbacks to run. */
    claimant->keeps_place = waiter->sleeper;
    bool is_new = !claimant->place.ticket;
    take_place(claimant);
    for (struct line *line = claimant->line; line; line = line->above)
        if (!line->waiters++ && is_new)
            line->next_ticket = 0; /* an empty line keeps its place only for one who kept its own */
    weir__line_refresh(claimant->line);
}

/* However it left: with an answer, a cancel or a timeout, or in the child of a fork. */
static void leave_line(struct budget *budget, struct waiter *waiter) {
    struct claimant *claimant = claimant_of(waiter);
    for (int kind = CALLBACKS; kind <= THREADS; kind++)
        if (budget->unchecked[kind] == waiter)
            budget->unchecked[kind] = waiter->next;
    if (budget->to_send_back == claimant)
        budget->to_send_back = NULL;
    weir__order_remove(queue_for(claimant), &claimant->place);
    if (!claimant->keeps_place)
        claimant->place.ticket = 0;
    else
        claimant->left_at = weir__os_now();
    for (struct line *line = claimant->line; line; line = line->above) {
        if (!--line->waiters && !claimant->keeps_place)
            line->next_ticket = 0;
        if (line->starved == claimant)
            line->starved = NULL;
    }
    weir__line_refresh(claimant->line);
}

void weir__line_moved(struct monitor *monitor, struct waiter *waiter, bool joined) {
    if (joined)
        join_line(waiter);
    else
        leave_line(container_of(monitor, struct budget, monitor), waiter);
}

void weir__line_send_to_back(struct claimant *claimant) {
    weir__order_remove(queue_for(claimant), &claimant->place);
    claimant->place.ticket = 0;
    take_place(claimant);
    for (struct line *line = claimant->line; line; line = line->above) {
        line->next_ticket = 0;
        if (line->starved == claimant)
            line->starved = NULL;
    }
    weir__line_refresh(claimant->line);
}

void weir__line_init(struct line *line, struct budget *budget, weir_account *account) {
    line->budget = budget;
    line->account = account;
    line->above = account ? line_of(budget, account->parent) : NULL;
    line->place.need = UNSERVABLE;
}

void weir__line_drop(struct line *line) {
    INVARIANT(!line->waiters && line->place.need == UNSERVABLE);
    set_due(line, false);
}

/* Offers. */

void weir__line_offer(struct line *own, size_t bytes, bool firm) {
    struct offer *offer = &own->offers[firm ? FIRM : SOFT];
    weir_account *account = own->account;
    if (account)
        family_lock(account);
    offer->bytes += bytes;
    offer->count++;
    for (struct line *line = own; line && bytes; line = line->above) {
        size_t sure = excess(line_guarantee(line), spoken_for(line));
        line->offered += bytes;
        line->held += firm ? bytes : 0;
        bytes = excess(bytes, sure);
        offer->above += line == own ? bytes : 0;
    }
    if (account)
        family_unlock(account);
}

/* Nothing says which of its callbacks has come, so each stands for an equal part. */
static size_t one_part(const struct offer *offer) {
    return offer->count ? offer->bytes / offer->count : 0;
}

/* Takes back one part of a line's own offers, or all. It ignores the guarantees further up, and so
 * may take too much there, but never too little. */
static struct invitation withdraw_offer(struct line *own, bool firm, bool all) {
    struct offer *offer = &own->offers[firm ? FIRM : SOFT];
    size_t parts = all ? 1 : max_size(offer->count, 1);
    struct invitation part = {own, offer->bytes / parts, firm};
    size_t above = offer->above / parts;
    offer->bytes -= part.bytes;
    offer->above -= above;
    offer->count = parts - 1;
    for (struct line *line = own; line; line = line->above) {
        size_t bytes = line == own ? part.bytes : above;
        line->offered = excess(line->offered, bytes);
        line->held = excess(line->held, firm ? bytes : 0);
    }
    return part;
}

static void withdraw_all(struct line *line) {
    withdraw_offer(line, SOFT, true);
    withdraw_offer(line, FIRM, true);
}

static void stop_polling(struct line *line) {
    for (; line; line = line->above)
        line->polling = false;
}

struct invitation weir__line_arrive(struct budget *budget, const struct claim *claim) {
    /* One may wait on a parent or on the budget, and then come through an account within it. */
    struct line *line = budget->due.first ? nearest_line(budget, claim->account) : NULL;
    while (line && !line->offers[SOFT].count && !line->offers[FIRM].count)
        line = line->above;
    struct invitation offer = {0};
    if (line) {
        /* Unless the waiter's account is the claim's, only its size tells the waiter's claim from
         * those that starved it. */
        bool is_own = claim->account && claim->account == line->account;
        size_t part = one_part(&line->offers[FIRM]);
        bool firm = part && (is_own || claim->cost >= part || claim->more_follows);
        offer = withdraw_offer(line, firm, false);
        /* A line that has patience left, and nothing more to keep or hold, was waiting for this
         * very claim. It has come in time, which ends that line's run of misses. */
        for (struct line *each = line; firm && each; each = each->above)
            if (each->patience && !each->starved && !each->held)
                each->missed = 0;
        weir__line_refresh(line);
    }
    return offer;
}

void weir__line_put_back(struct invitation offer) {
    if (offer.bytes) {
        weir__line_offer(offer.line, offer.bytes, offer.firm);
        weir__line_refresh(offer.line);
    }
}

void weir__line_depart(struct budget *budget, const struct claim *claim,
                       struct invitation invitation, size_t taken, bool refused) {
    if (!invitation.bytes && !lines_are_busy(budget))
        return;
    struct line *line = nearest_line(budget, claim->account);
    /* A callback that was polled and refused has yet to ask again. */
    if (claim->kind == CLAIM_NOTICE || !refused)
        stop_polling(line);
    if (refused && invitation.bytes && invitation.line->account)
        invitation.line->insists = true;
    /* A chain takes an amount above the largest class a block at a time. */
    if (invitation.firm && invitation.bytes > taken && taken && claim->more_follows)
        weir__line_offer(invitation.line, invitation.bytes - taken, FIRM);
    weir__line_refresh(line);
}

void weir__line_decline(struct budget *budget, weir_account *account, bool firm) {
    struct line *line = line_of(budget, account);
    if (!line)
        return;
    withdraw_offer(line, firm, false);
    stop_polling(line);
    weir__line_refresh(line);
}

bool weir__line_cancel(weir_account *account) {
    struct line *line = account->line;
    if (!line)
        return true;
    for (size_t steps = WEIR_BUDGET_STEP; line->queues[OWN_CALLBACKS]; steps--) {
        if (!steps)
            return false;
        struct place *oldest = weir__order_find(line->queues[OWN_CALLBACKS], UNSERVABLE - 1);
        weir__waiter_answer(&container_of(oldest, struct claimant, place)->waiter, NULL, ECANCELED,
                            NULL);
    }
    withdraw_all(line);
    stop_polling(line);
    weir__line_refresh(line);
    return true;
}

void weir__line_lapse(struct line *line) {
    line->insists = line->insists && !line->offers[FIRM].count;
    withdraw_all(line);
    line->offered = line->held = 0;
    line->polling = false;
    set_due(line, false);
    weir__line_refresh(line);
}

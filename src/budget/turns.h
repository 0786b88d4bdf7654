/* What a line has to give, and the calls that keep lines in order. Everything here needs the
 * budget's lock, and unless it says otherwise, must not have a family's. An `account` of NULL is
 * the budget alone. */
#ifndef WEIR_BUDGET_TURNS_H
#define WEIR_BUDGET_TURNS_H

#include "../base/tuning.h"
#include "ledger.h"

static inline struct line *line_of(struct budget *budget, const weir_account *account) {
    return account ? account->line : &budget->line;
}

/* Whether any line has a waiter, an offer or kept room. If not, a call can leave them alone. */
static inline bool lines_are_busy(const struct budget *budget) {
    return budget->line.waiters || budget->due.first;
}

static inline struct claimant *claimant_of(struct waiter *waiter) {
    return container_of(waiter, struct claimant, waiter);
}

/* An account that has no line yet is in that of the nearest parent that has, or the budget's. */
static inline struct line *nearest_line(struct budget *budget, const weir_account *account) {
    while (account && !account->line)
        account = account->parent;
    return line_of(budget, account);
}

/* What a line has to give. Each of these reads its account's `used`, and so needs the family's lock
 * unless the account is `waited_on`. */

static inline size_t line_room(const struct line *line) {
    const weir_account *account = line->account;
    size_t room = account ? excess(account->limit, account->used) : budget_room(line->budget);
    return min_size(room, UNSERVABLE - 1);
}

static inline size_t line_guarantee(const struct line *line) {
    return line->account ? unused_guarantee(line->account) : 0;
}

/* The most room that it can have, while the guarantees within it stand. */
static inline size_t line_ceiling(const struct line *line) {
    const weir_account *account = line->account;
    return min_size(account ? excess(account->limit, account->promised)
                            : excess(line->budget->limit, line->budget->promised),
                    UNSERVABLE - 1);
}

static inline size_t spoken_for(const struct line *line) {
    return max_size(line->offered, line->held);
}

/* The part of its room that no further waiter is to be told of. */
static inline size_t withheld(const struct line *line) {
    bool nothing_in_use = line_room(line) >= line_ceiling(line);
    bool tells_all = line->waiters <= WEIR_FEW_WAITERS || (nothing_in_use && !line->trusted);
    return tells_all ? line->held : spoken_for(line);
}

static inline size_t room_to_tell(const struct line *line) {
    return excess(line_room(line), withheld(line));
}

/* The part of that which needs nothing from the line above. */
static inline size_t guarantee_to_tell(const struct line *line) {
    return excess(line_guarantee(line), withheld(line));
}

/* What a need in a line asks of the line above. */
static inline size_t need_above(const struct line *line, size_t need) {
    return need <= room_to_tell(line) ? excess(need, guarantee_to_tell(line)) : UNSERVABLE;
}

/* What a waiter asks of `line`, which is its own or one above that. */
static inline size_t need_in(const struct line *line, const struct claimant *claimant) {
    size_t need = claimant->place.need;
    for (const struct line *inner = claimant->line; inner != line; inner = inner->above)
        need = inner->account->waited_on ? need_above(inner, need) : UNSERVABLE;
    return need;
}

static inline size_t least_need(const struct line *line) {
    size_t least = UNSERVABLE;
    for (int kind = 0; kind < KINDS_IN_LINE; kind++)
        least = min_size(least, order_least(line->queues[kind]));
    return least;
}

/* Whether `resume_bytes` lets a line's own callbacks be told. */
static inline bool has_resumed(const struct line *line) {
    return line->account ||
           line_room(line) >= min_size(line->budget->resume_room, line_ceiling(line));
}

/* What a starved waiter leaves of `room`, though never less than `sure`. An account's may have all
 * that it needs there, and be waiting for a line further up. */
static inline size_t left_by_starved(const struct line *line, size_t room, size_t sure) {
    return max_size(line->account ? excess(room, need_in(line, line->starved)) : 0, sure);
}

/* The part of a line's room that a claim may take. One that has come for an offer is `invited`. */
static inline size_t open_room_of(const struct line *line, bool invited) {
    size_t room = excess(line_room(line), line->held), sure = line_guarantee(line);
    return line->starved && !invited ? left_by_starved(line, room, sure) : max_size(room, sure);
}

/* What a line that keeps room may still tell others of. */
static inline size_t room_beside_starved(const struct line *line) {
    return left_by_starved(line, room_to_tell(line), guarantee_to_tell(line));
}

/* Whether it holds room for a callback that has no account. That one may have come already, for
 * less than it asked, and been taken for another. */
static inline bool holds_blindly(const struct line *line) {
    return !line->account && line->held && line->offers[FIRM].count && line->patience;
}

/* The room in which a waiter would fit, were it not kept or held blindly. */
static inline size_t room_to_poll(const struct line *line) {
    return holds_blindly(line) ? line_room(line) : room_to_tell(line);
}

/* Whether it keeps room from somebody who fits, with nothing sure to come and end that. This very
 * line refuses the one that it polls, so each poll uses up patience. */
static inline bool must_poll(const struct line *line) {
    return (line->starved || holds_blindly(line)) && !line->polling &&
           least_need(line) <= room_to_poll(line) && least_need(line) > open_room_of(line, false) &&
           (line->account || !line->budget->waiters[THREADS].first);
}

static inline size_t patience_after(unsigned failures) {
    return (size_t)WEIR_MOST_OVERTAKEN << failures;
}

/* For accounts. */

/* Makes a zeroed line that of an account, whose parent has one already. */
void weir__line_init(struct line *line, struct budget *budget, weir_account *account);
/* For the line of an account that is going. */
void weir__line_drop(struct line *line);
/* Follows any change to an account's counts or limit. */
void weir__line_follow(struct budget *budget, weir_account *account);
/* Gives ECANCELED to an account's own waiters, and withdraws their offers. False if it stopped
 * after a step's worth. */
bool weir__line_cancel(weir_account *account);

/* For claims, in the order in which they call them. */

/* The part of an offer that a claim has come for. `bytes` is 0 if there was none. */
struct invitation {
    struct line *line; /* that made it */
    size_t bytes;
    bool firm;
};

/* Withdraws one offer from the claim's own line, or else the nearest above that has any, so that
 * the claim can have that room. */
struct invitation weir__line_arrive(struct budget *budget, const struct claim *claim);
/* Undoes that, for a claim that must drop the lock and start again. */
void weir__line_put_back(struct invitation offer);
/* Ends a claim that got `taken` bytes, or that was `refused`. */
void weir__line_depart(struct budget *budget, const struct claim *claim,
                       struct invitation invitation, size_t taken, bool refused);

/* The `decline` of the budget's member, but with the lock. */
void weir__line_decline(struct budget *budget, weir_account *account, bool firm);

/* For wait.c. */

/* The monitor's `moved`. */
void weir__line_moved(struct monitor *monitor, struct waiter *waiter, bool joined);
/* Works out again all that the fields of a line, and of those above it, imply. */
void weir__line_refresh(struct line *line);
/* These two leave it to the caller to refresh the line. The first may have a family's lock. */
void weir__line_keep_for(struct line *line, struct claimant *claimant);
void weir__line_offer(struct line *own, size_t bytes, bool firm);
/* Gives a waiter a new ticket, and ends any keeping for it. */
void weir__line_send_to_back(struct claimant *claimant);
/* Ends all that a line has offered. */
void weir__line_lapse(struct line *line);

#endif

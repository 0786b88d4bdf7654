/* What a line has to give, and the calls that keep lines in order. Everything here needs the
 * budget's lock, and unless it says otherwise, must not have a family's. An `account` of NULL is
 * the budget alone. */
#ifndef WEIR_BUDGET_TURNS_H
#define WEIR_BUDGET_TURNS_H

#include "../base/tuning.h"
#include "../os/os.h"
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

static inline bool has_offers(const struct line *line) {
    return line->offers[SOFT].count || line->offers[HELD].count || line->offers[FIRM].count;
}

/* Whether no release is left that could bring anybody back to this line. */
static inline bool nothing_is_in_use(const struct line *line) {
    return line_room(line) >= line_ceiling(line);
}

/* Whether a blocked thread will wake to end the line's offers, or its keeping, in time. */
static inline bool is_watched(const struct line *line) {
    return !line->account && line->budget->waiters[THREADS].first;
}

/* Whether it is sure to hear from a callback again, even if one of them never comes. */
static inline bool expects_enough(const struct line *line) {
    return line->expected >= WEIR_LEAST_EXPECTED;
}

/* The part of its room that no further waiter is to be told of. */
static inline size_t withheld(const struct line *line) {
    bool tells_more = !expects_enough(line) || line->waiters <= WEIR_FEW_WAITERS ||
                      (!line->trusted && nothing_is_in_use(line));
    return tells_more && !is_watched(line) ? line->held : spoken_for(line);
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

/* Whether `resume_bytes` lets a line's own callbacks be told. */
static inline bool has_resumed(const struct line *line) {
    size_t resume = line->account ? line->account->resume_room : line->budget->resume_room;
    return line_room(line) >= min_size(resume, line_ceiling(line));
}

static inline struct place *queue_to_serve(const struct line *line, int kind) {
    return kind != OWN_CALLBACKS || has_resumed(line) ? line->queues[kind] : NULL;
}

static inline size_t least_need(const struct line *line) {
    size_t least = UNSERVABLE;
    for (int kind = 0; kind < KINDS_IN_LINE; kind++)
        least = min_size(least, order_least(queue_to_serve(line, kind)));
    return least;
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

/* The room in which a waiter would fit, but for what is kept or held on a mere hope. */
static inline size_t room_to_poll(const struct line *line) {
    return excess(line_room(line), nothing_is_in_use(line) ? 0 : line->firm);
}

/* Whether it refuses somebody who fits, with nothing sure to come and end that. */
static inline bool must_poll(const struct line *line) {
    return (line->starved || line->held) && !expects_enough(line) && !is_watched(line) &&
           least_need(line) <= room_to_poll(line) && least_need(line) > open_room_of(line, false);
}

/* For a line that keeps room, which has just begun to or has seen it grow. */
static inline void note_progress(struct line *line) {
    line->best_room = line_room(line);
    line->progress_at = weir__os_now();
    line->refusals = 0;
}

/* For accounts. */

/* Makes a zeroed line that of an account, whose parent has one already. */
void weir__line_init(struct line *line, struct budget *budget, weir_account *account);
/* For the line of an account that is going. */
void weir__line_drop(struct line *line);
/* Follows any change to an account's counts or limit. */
void weir__line_follow(struct budget *budget, weir_account *account);

/* For offers.c and wait.c. */

/* The monitor's `moved`. */
void weir__line_moved(struct monitor *monitor, struct waiter *waiter, bool joined);
/* Works out again all that the fields of a line, and of those above it, imply. */
void weir__line_refresh(struct line *line);
/* Gives a waiter a new ticket, and ends any keeping for it. */
void weir__line_send_to_back(struct claimant *claimant);
/* These three leave it to the caller to refresh the line. */
void weir__line_set_due(struct line *line, bool due);
void weir__line_expect(struct line *own, const void *waiter);
/* With NULL, it does so for all of the line's own callbacks. False if it expected none of them. */
bool weir__line_stop_expecting(struct line *own, const void *waiter);

#endif

/* What a line has to give, and to whom. All of it is worked out afresh from the line's fields.
 *
 * A limit's room is asked about in two ways. A claim that is running may take the open room, which
 * is all but what is held or kept. A waiter is told only of room that no other has been told of.
 *
 * Here and in the other files of the lines, `sure` is the part of a line's room that its unused
 * guarantee covers, and that so needs nothing from the line above. UNSERVABLE - 1 is unlimited
 * room.
 *
 * Everything here needs the budget's lock. It reads an account's `used`, and so needs the family's
 * lock too, unless the account is `waited_on`. */
#ifndef WEIR_BUDGET_ROOM_H
#define WEIR_BUDGET_ROOM_H

#include "ledger.h"

/* The limit itself. */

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

/* Whether no release is left that could bring anybody back to this line. */
static inline bool nothing_is_in_use(const struct line *line) {
    return line_room(line) >= line_ceiling(line);
}

/* What waiters may be told of. */

/* Whether `resume_bytes` lets a line's own callbacks be told. */
static inline bool has_resumed(const struct line *line) {
    size_t resume = line->account ? line->account->resume_room : line->budget->resume_room;
    return line_room(line) >= min_size(resume, line_ceiling(line));
}

/* One of its queues, or NULL if that is empty or `resume_bytes` holds it back. */
static inline struct place *queue_to_serve(const struct line *line, int kind) {
    struct place *queue = line->queues[kind];
    return queue && (kind != OWN_CALLBACKS || has_resumed(line)) ? queue : NULL;
}

static inline size_t least_need(const struct line *line) {
    size_t least = UNSERVABLE;
    for (int kind = 0; kind < KINDS_IN_LINE; kind++)
        least = min_size(least, order_least(queue_to_serve(line, kind)));
    return least;
}

/* The room that is offered. A claim may have cut `offered` below what is held. */
static inline size_t spoken_for(const struct line *line) {
    return max_size(line->offered, line->held);
}

static inline bool has_offers(const struct line *line) {
    return line->offers[SOFT].count || line->offers[HELD].count || line->offers[FIRM].count;
}

/* The first two rules of silence.c. A line that has a blocked thread needs neither. */

static inline bool needs_a_standby(const struct line *line) {
    return !line->queues[OWN_THREADS] && line->silence.expected < WEIR_LEAST_EXPECTED;
}

static inline bool tells_all(const struct line *line) {
    return !line->queues[OWN_THREADS] && (line->waiters <= WEIR_FEW_WAITERS ||
                                          (!line->silence.trusted && nothing_is_in_use(line)));
}

/* The part of its room that no further waiter is to be told of. As a rule that is all that is
 * offered. A line that wants more callbacks told withholds less, and so comes by its standbys. */
static inline size_t withheld(const struct line *line) {
    if (!needs_a_standby(line))
        return tells_all(line) ? line->held : spoken_for(line);
    /* A standby that fits beside held room may even be served, so it is preferred. */
    if (!line->held || least_need(line) <= excess(line_room(line), line->held))
        return line->held;
    return nothing_is_in_use(line) ? 0 : line->firm;
}

static inline size_t room_to_tell(const struct line *line) {
    return excess(line_room(line), withheld(line));
}

/* The part of that which needs nothing from the line above. */
static inline size_t guarantee_to_tell(const struct line *line) {
    return excess(line_guarantee(line), withheld(line));
}

/* From one line to the next. */

/* What a need in a line asks of the line above. */
static inline size_t need_above(const struct line *line, size_t need) {
    return need <= room_to_tell(line) ? excess(need, guarantee_to_tell(line)) : UNSERVABLE;
}

/* The converse: the greatest need in a line that can be met, if the line above gives `room`. */
static inline size_t room_within(const struct line *line, size_t room) {
    size_t sure = guarantee_to_tell(line);
    return sure + min_size(room, room_to_tell(line) - sure);
}

/* What a waiter asks of `line`, which is its own or one above that. */
static inline size_t need_in(const struct line *line, const struct claimant *claimant) {
    size_t need = claimant->place.need;
    for (const struct line *inner = claimant->line; inner != line; inner = inner->above)
        need = inner->account->waited_on ? need_above(inner, need) : UNSERVABLE;
    return need;
}

/* Room that is kept for a starved waiter. */

/* The least room in which it would be answered now, or UNSERVABLE, as when there is none. */
static inline size_t need_of_starved(const struct line *line) {
    const struct claimant *starved = line->keeping.starved;
    bool may_answer = starved && (starved->waiter.sleeper || has_resumed(starved->line));
    return may_answer ? need_in(line, starved) : UNSERVABLE;
}

/* What is not kept of `room`, though never less than `sure`. The budget keeps all of it. An account
 * keeps only what its waiter needs, since it may have that already while a line above does not. */
static inline size_t left_by_starved(const struct line *line, size_t room, size_t sure) {
    if (line->keeping.starved)
        room = line->account ? excess(room, need_in(line, line->keeping.starved)) : 0;
    return max_size(room, sure);
}

/* The part of room_to_tell() that waiters other than the starved one may be told of. */
static inline size_t room_beside_starved(const struct line *line) {
    size_t room = room_to_tell(line);
    if (!line->keeping.starved || needs_a_standby(line))
        return room;
    return left_by_starved(line, room, guarantee_to_tell(line));
}

/* What a running claim may take. One that has come for an offer is `invited` to kept room too. */
static inline size_t open_room_of(const struct line *line, bool invited) {
    size_t room = excess(line_room(line), line->held), sure = line_guarantee(line);
    return invited ? max_size(room, sure) : left_by_starved(line, room, sure);
}

#endif

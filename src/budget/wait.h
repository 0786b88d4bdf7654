/* How a spent budget serves its waiters. A wait goes like this:
 *
 *   1. A request finds too little room (claim.c). A thread that may block then joins the budget's
 *      line and sleeps. An event loop gets ENOBUFS and calls a notify. That is a second claim,
 *      which puts its callback in the line of its account, or else in the budget's (turns.c).
 *   2. While anybody waits, each release that could help takes the lock, and changes the counts
 *      (release.c). As it unlocks, it serves the oldest waiter that fits, until none does (wait.c).
 *   3. A blocked thread is handed its block, and is done. A callback is only told. Its room then
 *      counts as offered, so that no other waiter is woken for it (offers.c).
 *   4. The program repeats its request, which ends the offer and takes the room. That request names
 *      no waiter, so the budget can only guess whose it is. Most of the difficulty comes from that.
 *
 * These files use some everyday words in a narrow sense:
 *
 *   request   a claim that takes room: any but a notify
 *   ask       to call a notify
 *   tell      to answer a callback with 0, which takes it out of its line
 *   come      of one that was told: to make its next claim
 *   robbed    of one that came: another request had taken its room
 *   standby   a callback that is told with no offer, in case the one that has it never comes
 *   kept      of room that a line saves up for a starved waiter, which is still queued
 *   held      of room that is offered, and that other requests may not take
 *   patience  how long room stays kept or held in vain: so many refusals, or WEIR_PATIENCE_NS
 *
 * Three things can go wrong on the way. Each has a file, which the above can be read without:
 *
 *   keeping.c    small requests overtake a large one for ever
 *   silence.c    a callback is told, and never comes
 *   challenge.c  a connection that has no account takes the room that others were told of
 *
 * Everything here needs the budget's lock, and must not have a family's unless it says so. An
 * `account` of NULL is the budget alone. */
#ifndef WEIR_BUDGET_WAIT_H
#define WEIR_BUDGET_WAIT_H

#include "../os/os.h"
#include "room.h"

static inline struct line *line_of(struct budget *budget, const weir_account *account) {
    return account ? account->line : &budget->line;
}

/* An account that has no line yet is in that of the nearest parent that has, or the budget's. */
static inline struct line *nearest_line(struct budget *budget, const weir_account *account) {
    while (account && !account->line)
        account = account->parent;
    return line_of(budget, account);
}

/* Whether any line has a waiter, an offer or kept room. If not, a call can leave them alone. */
static inline bool lines_are_busy(const struct budget *budget) {
    return budget->line.waiters || budget->due.first;
}

static inline struct claimant *claimant_of(struct waiter *waiter) {
    return container_of(waiter, struct claimant, waiter);
}

/* The oldest of a line's OWN_CALLBACKS or OWN_THREADS. NULL if there is none, or no line. */
static inline struct claimant *oldest_own(const struct line *line, int kind) {
    struct place *place = line ? weir__order_find(line->queues[kind], UNSERVABLE - 1) : NULL;
    return place ? container_of(place, struct claimant, place) : NULL;
}

/* turns.c. */

/* Makes a zeroed line the budget's, or that of an account whose parent has one already. */
void weir__line_init(struct line *line, struct budget *budget, weir_account *account);
/* Readies a waiter to be queued, in the line of a claim that was refused. */
struct waiter *weir__line_prepare(struct claimant *claimant, struct budget *budget,
                                  const struct claim *claim);
/* The arbiter's `moved`: follows each waiter that is queued, or leaves in any way. */
void weir__line_moved(struct arbiter *arbiter, struct waiter *waiter, bool joined);
/* Must follow every change to a line, or to its account's counts or limit. */
void weir__line_refresh(struct line *line);
/* Refreshes the nearest line of an account whose counts or limit have changed, if it matters. */
void weir__line_follow(struct budget *budget, weir_account *account);
/* Gives a waiter a new ticket, and ends any keeping for it. */
void weir__line_send_to_back(struct claimant *claimant);
/* Puts a line in `budget->due`, to expire in WEIR_PATIENCE_NS unless it is there already; or takes
 * it out, as must be done before it is freed. */
void weir__line_set_due(struct line *line, bool due);
/* The oldest entry that fits in `room`, or NULL. `*kind` says of which queue. */
struct place *weir__line_oldest(const struct line *line, size_t room, int *kind);

/* wait.c. */

void weir__wait_init(struct budget *budget);
/* Ends the offers, and the keeping, whose time is up. The next to serve may then run callbacks, so
 * calls that only read do not come here. */
void weir__wait_expire(struct budget *budget);
/* For the child of a fork. */
void weir__wait_forget(struct budget *budget);

/* offers.c. */

/* The offer that a claim has come for. `bytes` is 0 if there was none. */
struct invitation {
    struct line *line; /* that made it */
    size_t bytes;
    enum offer_kind kind;
};

/* Tells a callback that there is room, with an offer of that kind. */
void weir__offer_tell(struct claimant *callback, enum offer_kind kind);
/* Starts a claim: withdraws one offer that may be meant for it, so that it can have that room. */
struct invitation weir__offer_take(struct budget *budget, const struct claim *claim);
/* Undoes that, for a claim that must drop the lock and start again. */
void weir__offer_put_back(struct invitation invitation);
/* Ends a claim, whose result is `error`: offers again what it has not used, notes that a callback
 * may have come, and refreshes its line. */
void weir__offer_settle(struct budget *budget, const struct claim *claim,
                        struct invitation invitation, int error);
/* The `decline` of the budget's member, for a waiter that was told and has been cancelled. */
void weir__offer_decline(struct budget *budget, uintptr_t tag);
/* Withdraws all offers to a line's own callbacks, and expects none. The caller refreshes it. */
void weir__offer_withdraw_all(struct line *line);

/* keeping.c. */

/* A claim has taken `bytes`. `covered` is the account whose guarantee met the last of them, or
 * NULL. The caller refreshes the claim's line afterwards. */
void weir__keeping_overtake(struct budget *budget, weir_account *account,
                            const weir_account *covered, size_t bytes);
/* A line has refused a claim only because its room is kept or held. */
void weir__keeping_refused(struct line *line);
/* A line that is due gives up keeping, if its room has not grown for too long. */
void weir__keeping_expire(struct line *line, int64_t now);

/* A line that keeps room has just begun to, or has seen it grow. */
static inline void keeping_progressed(struct line *line) {
    line->keeping.best_room = line_room(line);
    line->keeping.progress_at = weir__os_now();
    line->keeping.refusals = 0;
}

/* silence.c. These only count, in a line and those above it. The caller refreshes the line. */

/* It tells one of its own callbacks. This comes before the offer is made. */
void weir__silence_told(struct line *own, const void *waiter, bool is_standby);
/* It stops expecting that one, or with NULL, all of its own. False if it expected none such. */
bool weir__silence_heard(struct line *own, const void *waiter);
/* A request has succeeded, or a turn has been passed on, so one that was told may have come. */
void weir__silence_returned(struct line *own);
/* A callback has joined the line, and may be one that was told. */
void weir__silence_rejoined(struct line *own);
/* For a line that is due, before its offers are withdrawn: those that it expected have not come. */
void weir__silence_expire(struct line *line, int64_t now);

/* challenge.c. */

/* Suspicion is counted in parts of a refusal. */
enum { SUSPICION_PER_REFUSAL = 64 };

static inline bool challenge_is_due(const struct budget *budget) {
    return budget->challenge.suspicion >= WEIR_MOST_SUSPICION * SUSPICION_PER_REFUSAL;
}

/* Sees each claim that has no account. True if that is to be refused, though the room is there. */
bool weir__challenge(struct budget *budget, struct claim *claim);

#endif

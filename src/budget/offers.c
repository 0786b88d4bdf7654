/* A blocked thread is handed its block. A callback is only told, and comes for its room later, or
 * never. So that a release wakes only as many as it can serve, the room that they have been told of
 * counts as offered. An offer ends with a claim through the same line or one within it, with a
 * cancel or a close, or with time.
 *
 *   kind  made to                               other claims  if it never comes, another callback
 *   SOFT  anyone else                           may take it   takes the room
 *   HELD  a starved waiter                      are refused   is polled, until patience runs out
 *   FIRM  an account that once came in vain     are refused   is polled, once nothing is in use
 *
 * The library has no thread to notice that a callback does not come. So while a waiter fits, a line
 * has two told that it has yet to hear from, and tells one with no offer if need be. It tells all
 * that fit if they are few. One that is told with no offer keeps its place.
 *
 * If nothing is in use, no release can bring another turn, so a line tells all that fit. But a loop
 * may empty its budget at every turn. So once they have all come back, the line is trusted, and
 * tells no more than at other times. That lasts until nobody waits, or nobody comes in time.
 *
 * With no account, nothing says whose a claim is. A running connection can take back each block
 * that it releases, and the budget sees just what it would if the waiters had them. So once a few
 * that were told have been refused, it challenges the next claim on offered room, by refusing it.
 * The notify that follows has a waiter, which either was told and may try again, or joins the line.
 * A lone reader looks just the same as one that is robbed, so until two have waited together,
 * challenges are rare. A callback that comes for its offer from within `ready` is known, and is let
 * through.
 */
#include "offers.h"

#include <errno.h>

/* Leaves it to the caller to refresh the line. */
static void make_offer(struct line *own, size_t bytes, enum offer_kind kind) {
    struct offer *offer = &own->offers[kind];
    weir_account *account = own->account;
    if (account)
        family_lock(account);
    offer->bytes += bytes;
    offer->count++;
    for (struct line *line = own; line && bytes; line = line->above) {
        size_t sure = excess(line_guarantee(line), spoken_for(line));
        line->offered += bytes;
        line->held += kind >= HELD ? bytes : 0;
        line->firm += kind == FIRM ? bytes : 0;
        bytes = excess(bytes, sure);
        offer->above += line == own ? bytes : 0;
    }
    if (account)
        family_unlock(account);
}

/* Where nothing says which of its callbacks has come, each stands for an equal part. */
static size_t one_part(const struct offer *offer) {
    return offer->bytes / max_size(offer->count, 1);
}

/* Takes back one of a line's own offers. It ignores the guarantees further up, and so may take too
 * much there, but never too little. */
static void withdraw_offer(struct line *own, enum offer_kind kind, size_t bytes) {
    struct offer *offer = &own->offers[kind];
    size_t above = offer->above / max_size(offer->count, 1);
    *offer = (struct offer){offer->bytes - bytes, excess(offer->count, 1), offer->above - above};
    for (struct line *line = own; line; line = line->above, bytes = above) {
        line->offered = excess(line->offered, bytes);
        line->held = excess(line->held, kind >= HELD ? bytes : 0);
        line->firm = min_size(excess(line->firm, kind == FIRM ? bytes : 0), line->held);
    }
}

static void withdraw_all(struct line *line) {
    weir__line_stop_expecting(line, NULL);
    for (enum offer_kind kind = SOFT; kind < OFFER_KINDS; kind++) {
        line->offers[kind].count = 1;
        withdraw_offer(line, kind, line->offers[kind].bytes);
    }
}

/* Lets the waiter's next notify, or a cancel, say what it was told of. */
static void note_offer(struct waiter *waiter, const struct line *line, enum offer_kind kind) {
    store_relaxed(&waiter->offer, (uintptr_t)line->account + kind);
    store_relaxed(&waiter->offered_by, &line->budget->member);
}

static void count_told(struct line *line, enum offer_kind kind) {
    for (int64_t now = weir__os_now(); line; line = line->above) {
        line->stirred_at = now;
        if (kind || line->trusted || !nothing_is_in_use(line))
            continue;
        line->spares = line->returns ? 1 : line->spares + 1;
        line->returns = 0;
    }
}

/* For one that was served or has passed its turn on. One that asks again counts as it joins. */
static void count_return(struct line *line) {
    for (; line; line = line->above)
        line->returns++;
}

void weir__line_tell(struct claimant *callback, enum offer_kind kind) {
    struct line *own = callback->line;
    callback->keeps_place = !kind;
    count_told(own, kind);
    if (kind)
        make_offer(own, callback->place.need, kind);
    weir__line_expect(own, callback);
    note_offer(&callback->waiter, own, kind);
    weir__waiter_answer(&callback->waiter, NULL, 0, NULL);
}

/* Claims. */

/* One call on a chain may try several sizes. A caller that never waits is let through after these.
 */
enum { MOST_CHALLENGED = 4 };

/* A waiter that has never had a rival is refused this many times for each that counts. */
enum { LONE_REFUSALS = 64 };

/* Whether a claim with no account is refused by a challenge. */
static bool challenges(struct budget *budget, const struct claim *claim) {
    size_t room = budget_room(budget);
    bool takes_offered = has_offers(&budget->line) && claim->cost <= room &&
                         claim->cost > excess(room, spoken_for(&budget->line));
    if (claim->kind != CLAIM_NOTICE) {
        if (budget->suspicion < WEIR_MOST_SUSPICION || !takes_offered || claim->timeout_ns > 0 ||
            weir__running_callback_offered_by() == &budget->member)
            return false;
        if (++budget->challenged > MOST_CHALLENGED)
            budget->suspicion = budget->challenged = 0;
        return budget->challenged;
    }
    bool answers = budget->challenged;
    budget->challenged = 0;
    if (answers) /* the interval varies, or a regular load would have the same losers each time */
        budget->suspicion = mix_bits(budget->last_ticket) % 2;
    else if (claim->offer && budget->refused && claim->cost > room &&
             budget->suspicion < WEIR_MOST_SUSPICION &&
             (budget->has_rivals || ++budget->lone_refusals % LONE_REFUSALS == 0))
        budget->suspicion++;
    return answers && !claim->offer && takes_offered;
}

/* Whether a claim may be taken for that of a callback to which `line` has made such an offer. */
static bool is_entitled(const struct claim *claim, const struct line *line, enum offer_kind kind) {
    if (!line->offers[kind].count || (line->account && line->account == claim->account))
        return line->offers[kind].count;
    /* If it has been refused, then the claim that took its room has ended a SOFT offer already. */
    if (claim->kind == CLAIM_NOTICE)
        return claim->offer == (uintptr_t)line->account + kind &&
               (kind != SOFT || !line->budget->refused);
    return kind == SOFT || claim->cost >= one_part(&line->offers[kind]) || claim->more_follows;
}

struct invitation weir__line_arrive(struct budget *budget, const struct claim *claim) {
    if (!claim->account && !budget->shut_down && challenges(budget, claim))
        return (struct invitation){.challenged = true};
    /* One may wait on a parent or on the budget, and then come through an account within it. */
    struct line *line = budget->due.first ? nearest_line(budget, claim->account) : NULL;
    while (line && !has_offers(line))
        line = line->above;
    enum offer_kind kind = line ? FIRM : NO_OFFER;
    while (kind && !is_entitled(claim, line, kind))
        kind--;
    if (!kind)
        return (struct invitation){0};
    size_t bytes = one_part(&line->offers[kind]);
    withdraw_offer(line, kind, bytes);
    weir__line_refresh(line);
    return (struct invitation){.line = line, .bytes = bytes, .kind = kind};
}

void weir__line_put_back(struct invitation offer) {
    if (offer.bytes) {
        make_offer(offer.line, offer.bytes, offer.kind);
        weir__line_refresh(offer.line);
    }
}

/* What is left of an offer after the claim that came for it. */
static void settle_offer(const struct claim *claim, struct invitation offer, int error) {
    bool asks = claim->kind == CLAIM_NOTICE;
    if (asks && !error) { /* the request is still to come */
        make_offer(offer.line, offer.bytes, SOFT);
        note_offer(waiter_of(claim->waiter), offer.line, SOFT);
    } else if (!asks && error == ENOBUFS && offer.line->account) {
        offer.line->robbed = true;
    } else if (!asks && error == ENOBUFS) { /* it may have been anybody's */
        make_offer(offer.line, offer.bytes, offer.kind);
    } else if (!error && offer.kind >= HELD && claim->more_follows && offer.bytes > claim->cost) {
        make_offer(offer.line, offer.bytes - claim->cost, HELD); /* for a chain's next block */
    }
}

void weir__line_depart(struct budget *budget, const struct claim *claim,
                       struct invitation invitation, int error) {
    bool asks = claim->kind == CLAIM_NOTICE, refused = error == ENOBUFS && !asks;
    budget->refused = refused && !invitation.challenged;
    if (invitation.bytes)
        settle_offer(claim, invitation, error);
    else if (!lines_are_busy(budget))
        return;
    /* One that is refused has yet to ask again, and one that may try again has yet to do so. One
     * that is served may be any of a line's. */
    bool is_heard = asks ? error || !invitation.bytes : !refused;
    struct line *own = nearest_line(budget, claim->account), *line = own;
    if (!asks && !error)
        count_return(own);
    while (line && is_heard &&
           !weir__line_stop_expecting(line, claim->waiter ? waiter_of(claim->waiter) : NULL))
        line = line->above;
    weir__line_refresh(own);
}

/* The other ways in which offers end. */

void weir__line_decline(struct budget *budget, weir_account *account, enum offer_kind kind) {
    struct line *line = line_of(budget, account);
    if (!line)
        return;
    withdraw_offer(line, kind, one_part(&line->offers[kind]));
    weir__line_stop_expecting(line, NULL);
    count_return(line);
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
    if (line->expected)
        count_return(line);
    withdraw_all(line);
    weir__line_refresh(line);
    return true;
}

void weir__line_lapse(struct line *line) {
    line->robbed = line->robbed && !line->offers[FIRM].count;
    if (line->expected && weir__os_now() - line->stirred_at >= WEIR_PATIENCE_NS)
        line->trusted = false;
    withdraw_all(line);
    line->offered = line->held = line->firm = line->expected = 0;
    weir__line_set_due(line, false);
    weir__line_refresh(line);
}

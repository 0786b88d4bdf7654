/* A callback is only told that there is room, and comes for it later. So that a release wakes only
 * as many as it can serve, the room that they have been told of counts as offered meanwhile.
 *
 *   kind  made to                                        other claims
 *   FIRM  an account that has come and found it gone     are refused
 *   HELD  a starved waiter: see keeping.c                are refused, until patience runs out
 *   SOFT  anyone else                                    may take the room
 *
 * The program may free a waiter once it has been told, and its next claim names no waiter. So a
 * line knows only how many offers it has made of each kind, and for how many bytes in all. One of
 * them ends with each claim through that line or one within it, and with each cancel. All of them
 * end when the account closes or the line is due. */
#include "wait.h"

#include <errno.h>

/* Counts it in each line upwards, until a guarantee covers it. The caller refreshes the line. */
static void make_offer(struct line *own, enum offer_kind kind, size_t bytes) {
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

/* Takes back an equal part of a line's own offers of one kind, and returns its bytes. It ignores
 * the guarantees further up, and so may take too much there, but never too little. */
static size_t withdraw_offer(struct line *own, enum offer_kind kind) {
    struct offer *offer = &own->offers[kind];
    if (!offer->count)
        return 0;
    size_t part = offer->bytes / offer->count, above = offer->above / offer->count;
    *offer = (struct offer){offer->bytes - part, offer->count - 1, offer->above - above};
    for (struct line *line = own; line; line = line->above) {
        size_t bytes = line == own ? part : above;
        line->offered = excess(line->offered, bytes);
        line->held = excess(line->held, kind >= HELD ? bytes : 0);
        line->firm = min_size(excess(line->firm, kind == FIRM ? bytes : 0), line->held);
    }
    return part;
}

void weir__offer_withdraw_all(struct line *line) {
    weir__silence_heard(line, NULL);
    for (enum offer_kind kind = SOFT; kind < OFFER_KINDS; kind++) {
        line->offers[kind].count = 1; /* so that one part is the whole */
        withdraw_offer(line, kind);
    }
}

/* A waiter that is told keeps a tag, so that its next notify, or a cancel, can say what it was
 * offered. The tag is the address of the account plus the kind, to fit in one atomic word. */

static uintptr_t offer_tag(const struct line *line, enum offer_kind kind) {
    return (uintptr_t)line->account + kind;
}

static void tag_waiter(struct waiter *waiter, const struct line *line, enum offer_kind kind) {
    store_relaxed(&waiter->offer, offer_tag(line, kind));
    store_relaxed(&waiter->offered_by, &line->budget->member);
}

void weir__offer_tell(struct claimant *callback, enum offer_kind kind) {
    struct line *own = callback->line;
    callback->keeps_place = kind == NO_OFFER;
    weir__silence_told(own, callback, kind == NO_OFFER);
    if (kind != NO_OFFER)
        make_offer(own, kind, callback->place.need);
    tag_waiter(&callback->waiter, own, kind);
    weir__waiter_answer(&callback->waiter, NULL, 0, NULL);
}

/* The account may have been closed since, and its memory given to another. At worst that ends one
 * offer early. */
void weir__offer_decline(struct budget *budget, uintptr_t tag) {
    enum offer_kind kind = (enum offer_kind)(tag % _Alignof(weir_account));
    weir_account *account = (weir_account *)(tag - kind);
    if (account && (!budget->accounts || weir_check(budget->accounts, account) || !account->line))
        return;
    struct line *line = line_of(budget, account);
    withdraw_offer(line, kind);
    weir__silence_heard(line, NULL);
    weir__silence_returned(line);
    weir__line_refresh(line);
}

/* Claims. */

/* Whether a claim may be taken for that of a callback to which `line` has made such an offer. */
static bool is_entitled(const struct claim *claim, const struct line *line, enum offer_kind kind) {
    const struct offer *offer = &line->offers[kind];
    if (!offer->count)
        return false;
    if (line->account && line->account == claim->account)
        return true;
    /* A notify shows its tag. But if its request was just refused, then whoever took its room has
     * ended that SOFT offer already, and this one is another's. */
    if (claim->kind == CLAIM_NOTICE)
        return claim->offer == offer_tag(line, kind) &&
               (kind != SOFT || !line->budget->just_refused);
    /* Only its size shows that it is the large request for which the room is held. */
    return kind == SOFT || claim->cost >= offer->bytes / offer->count || claim->more_follows;
}

/* One may wait on a parent or on the budget, and then come through an account within it. So this
 * looks in the nearest line that has any offer. */
struct invitation weir__offer_take(struct budget *budget, const struct claim *claim) {
    struct line *line = budget->due.first ? nearest_line(budget, claim->account) : NULL;
    while (line && !has_offers(line))
        line = line->above;
    for (enum offer_kind kind = FIRM; line && kind != NO_OFFER; kind--) {
        if (is_entitled(claim, line, kind)) {
            struct invitation invitation = {line, withdraw_offer(line, kind), kind};
            weir__line_refresh(line);
            return invitation;
        }
    }
    return (struct invitation){0};
}

void weir__offer_put_back(struct invitation invitation) {
    if (invitation.bytes) {
        make_offer(invitation.line, invitation.kind, invitation.bytes);
        weir__line_refresh(invitation.line);
    }
}

/* Offers again whatever the claim that came for an offer has not used up. */
static void renew_offer(const struct claim *claim, struct invitation offer, int error) {
    if (claim->kind == CLAIM_NOTICE) {
        if (error)
            return;
        make_offer(offer.line, SOFT, offer.bytes); /* the request is still to come */
        /* A tag outlasts the request that uses its offer. So it passes only one challenge, or a
         * connection that was told once would pass them all. */
        tag_waiter(waiter_of(claim->waiter), offer.line,
                   claim->answers_challenge ? NO_OFFER : SOFT);
    } else if (error == ENOBUFS && offer.line->account) {
        offer.line->robbed = true;
    } else if (error == ENOBUFS) { /* the claim may have been anybody's */
        make_offer(offer.line, offer.kind, offer.bytes);
    } else if (!error && claim->more_follows && offer.bytes > claim->cost) {
        /* For a chain's next block. That may never be asked for, so patience must be able to end
         * this offer. */
        make_offer(offer.line, offer.kind == SOFT ? SOFT : HELD, offer.bytes - claim->cost);
    }
}

void weir__offer_settle(struct budget *budget, const struct claim *claim,
                        struct invitation invitation, int error) {
    if (invitation.bytes)
        renew_offer(claim, invitation, error);
    else if (!lines_are_busy(budget))
        return;
    struct line *own = nearest_line(budget, claim->account);
    bool asks = claim->kind == CLAIM_NOTICE;
    if (!asks && !error)
        weir__silence_returned(own);
    /* A callback is still expected if its request was refused, since it will ask, or if its notify
     * has renewed its offer, since it will try. A request names no waiter, and so may be any. */
    bool is_heard = asks ? error || !invitation.bytes : error != ENOBUFS;
    for (struct line *line = own; line && is_heard; line = line->above)
        if (weir__silence_heard(line, asks ? waiter_of(claim->waiter) : NULL))
            break;
    weir__line_refresh(own);
}

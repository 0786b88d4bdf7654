/* With no account, nothing says whose a claim is. A running connection can take back each block
 * that it releases, and the budget sees just what it would if the waiters that it told had them.
 *
 * So once a few that were told have been refused, the budget challenges the next claim on offered
 * room, by refusing it. The notify that follows names a waiter. If that had an offer, it may try
 * again at once, and otherwise it joins the line. */
#include "wait.h"

/* One call on a chain may try several sizes. A caller that never waits gets by after these. */
enum { MOST_CHALLENGED = 4 };

static bool needs_offered_room(const struct budget *budget, const struct claim *claim) {
    size_t room = budget_room(budget);
    return has_offers(&budget->line) && claim->cost <= room &&
           claim->cost > excess(room, spoken_for(&budget->line));
}

/* A thread that may block has no notify to answer with. A callback that comes for its offer from
 * within `ready` is known already. */
static bool challenges_request(struct budget *budget, const struct claim *claim) {
    struct challenge *challenge = &budget->challenge;
    if (!challenge_is_due(budget) || !needs_offered_room(budget, claim) || claim->timeout_ns > 0 ||
        weir__running_callback_offered_by() == &budget->member)
        return false;
    if (++challenge->refusals > MOST_CHALLENGED)
        challenge->suspicion = challenge->refusals = 0;
    return challenge->refusals;
}

bool weir__challenge(struct budget *budget, struct claim *claim) {
    struct challenge *challenge = &budget->challenge;
    if (claim->kind != CLAIM_NOTICE)
        return challenges_request(budget, claim);
    if (challenge->refusals) {
        claim->answers_challenge = true;
        challenge->refusals = 0;
        /* The interval varies, or a regular load would have the same losers each time. */
        challenge->suspicion = mix_bits(budget->last_ticket) % 2 ? SUSPICION_PER_REFUSAL : 0;
        return !claim->offer && needs_offered_room(budget, claim);
    }
    /* A lone reader that reads until it is refused looks just like one that is robbed. So until two
     * have waited together, a refusal counts for little. */
    bool seems_robbed = claim->offer && budget->just_refused && claim->cost > budget_room(budget);
    if (seems_robbed && !challenge_is_due(budget))
        challenge->suspicion += challenge->has_rivals ? SUSPICION_PER_REFUSAL : 1;
    return false;
}

/* Room goes to the oldest waiter that fits, so small requests could overtake a large one for ever.
 * Once the oldest waiter has been overtaken often enough it is starved, and its line keeps room for
 * it: others are refused, until it fits and is told, with a HELD offer.
 *
 * But the bytes that it lacks may never come back, or their holders may need more first. So a line
 * keeps room only while that grows. It has patience for so many refusals, or so much time, without
 * a rise. Then it sends the waiter to the back and rests, for long enough that keeping refuses few
 * requests in all. The waiter's next try has twice the patience, so one that can fit is served in
 * the end. */
#include "wait.h"

/* A line that has kept room in vain then serves this many times the requests that it refused. */
enum { REST_FACTOR = 16 };

/* Beginning to keep. */

/* The oldest waiter of one kind in a line that could ever fit there and in `most`, or NULL. */
static struct claimant *oldest_hopeful(const struct line *line, int kind, size_t most) {
    if (!line->queues[kind])
        return NULL;
    size_t sure = line_guarantee(line), ceiling = line_ceiling(line);
    size_t room = min_size(ceiling, sure + min_size(most, excess(ceiling, sure)));
    struct place *place = weir__order_find(line->queues[kind], room);
    while (place && kind == INNER_LINES) {
        line = container_of(place, struct line, place);
        room = room_within(line, room);
        place = weir__line_oldest(line, room, &kind);
    }
    return place ? container_of(place, struct claimant, place) : NULL;
}

/* Whether a request that has just taken `bytes` of a line's room has overtaken a waiter: that could
 * fit there one day, but did not before the request. */
static bool is_overtaken(const struct line *line, const struct claimant *waiter, size_t bytes) {
    size_t need = need_in(line, waiter);
    return excess(need, bytes) > room_to_tell(line) && need <= line_ceiling(line);
}

static void keep_if_starved(struct line *line, struct claimant *overtaken) {
    struct keeping *keeping = &line->keeping;
    if (line->budget->overtakes + 1 - overtaken->overtakes < WEIR_MOST_OVERTAKEN)
        return;
    /* Claims with no account are told apart only by size, so one HELD offer to them is the most. */
    if (!overtaken->line->account && !overtaken->waiter.sleeper && line->offers[HELD].count)
        return;
    if (keeping->served >= keeping->rest_until[overtaken->failures] ||
        weir__os_now() >= keeping->rested_at) {
        keeping->starved = overtaken;
        keeping_progressed(line);
        keeping->began_at = keeping->progress_at;
    } else if (overtaken->failures) {
        weir__line_send_to_back(overtaken); /* or it would hide those that need not rest */
    }
}

static bool is_waited_on(const struct line *line) {
    return !line->account || line->account->waited_on;
}

/* A request that came through `own` has taken room of `line`. It may have overtaken the oldest
 * there, and the oldest in each line on the way, since it has used their turn. True if it has. */
static bool overtakes_in(struct line *line, const struct line *own, size_t bytes) {
    bool overtakes = false;
    line->keeping.served++;
    for (const struct line *via = own; via != line->above; via = via->above) {
        for (int kind = 0; kind < KINDS_IN_LINE && is_waited_on(via); kind++) {
            if (line->keeping.starved)
                return overtakes;
            struct claimant *oldest = oldest_hopeful(via, kind, line_ceiling(line));
            if (oldest && is_overtaken(line, oldest, bytes)) {
                overtakes = true;
                keep_if_starved(line, oldest);
            }
        }
    }
    return overtakes;
}

void weir__keeping_overtake(struct budget *budget, weir_account *account,
                            const weir_account *covered, size_t bytes) {
    if (!budget->line.waiters || !bytes)
        return;
    struct line *own = nearest_line(budget, account);
    /* It has taken no room from that line, nor from any above. */
    const struct line *spared = covered ? nearest_line(budget, covered) : NULL;
    bool overtakes = false;
    for (struct line *line = own; line != spared; line = line->above)
        if (is_waited_on(line))
            overtakes |= overtakes_in(line, own, bytes);
    budget->overtakes += overtakes;
}

/* Giving up. */

static size_t patience_after(unsigned failures) {
    return (size_t)WEIR_MOST_OVERTAKEN << failures;
}

/* The line then rests from keeping room for this waiter, and for any that has failed as often. One
 * that has failed less often may have room kept at once. */
static void give_up_keeping(struct keeping *keeping) {
    struct claimant *starved = keeping->starved;
    size_t refusals = max_size(keeping->refusals, patience_after(starved->failures));
    uint64_t until = keeping->served + REST_FACTOR * refusals;
    keeping->rest_until[starved->failures] = until;
    if (starved->failures < MOST_FAILURES)
        starved->failures++;
    if (keeping->rest_until[starved->failures] < until)
        keeping->rest_until[starved->failures] = until;
    /* Standbys may be refused far faster than requests are served, so time ends a rest too. */
    int64_t kept_for = weir__os_now() - keeping->began_at;
    keeping->rested_at = weir__deadline(WEIR_PATIENCE_NS + REST_FACTOR * kept_for);
    keeping->refusals = 0;
    weir__line_send_to_back(starved);
}

void weir__keeping_refused(struct line *line) {
    struct keeping *keeping = &line->keeping;
    if (!keeping->starved && line->held == line->firm)
        return;
    /* A crowd that is refused once each, and then waits, is no sign of a standstill. */
    size_t patience = patience_after(keeping->starved ? keeping->starved->failures : 0);
    if (++keeping->refusals < patience + excess(line->waiters, 1))
        return;
    if (keeping->starved) {
        give_up_keeping(keeping);
    } else { /* it was told and has not come, so HELD offers stop holding */
        line->held = line->firm;
        weir__line_refresh(line);
    }
}

/* The time grows with the waiter's wait, to span slow releases. But everyone else is refused
 * meanwhile, and a callback has no timeout, so for one it is bounded. */
void weir__keeping_expire(struct line *line, int64_t now) {
    enum { MOST_PATIENCES = 10 };

    const struct claimant *starved = line->keeping.starved;
    if (!starved)
        return;
    int64_t time = WEIR_PATIENCE_NS + (now - starved->waiter.since) / REST_FACTOR;
    if (!starved->waiter.sleeper && time > (int64_t)MOST_PATIENCES * WEIR_PATIENCE_NS)
        time = (int64_t)MOST_PATIENCES * WEIR_PATIENCE_NS;
    if (now - line->keeping.progress_at >= time)
        give_up_keeping(&line->keeping);
}

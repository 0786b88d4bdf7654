/* Who is served when there is too little room. After each critical section, the oldest entry that
 * fits is served until none does.
 *
 * Small requests could overtake a large one for ever. So once the oldest waiter has been overtaken
 * often enough it is starved, and its line keeps all room for it. But the bytes that it lacks may
 * never come back, or their holders may need more first. So a line keeps room only while that
 * grows. It has patience for so many refusals, or so much time, without a rise. Then it sends the
 * waiter to the back and rests, for long enough that keeping refuses few requests in all. The
 * waiter's next try has twice the patience, so one that can fit is served in the end.
 *
 * The library has no thread to watch the time. The oldest blocked thread does, if there is one. If
 * not, a callback that fits must not be left to wait for a release that may never come. So a line
 * that expects too few callbacks polls: it tells one, whose claim is refused and uses up patience,
 * and which then asks again. */
#include "wait.h"

#include <errno.h>

/* A line that has kept room in vain then serves this many times the requests that it refused. */
enum { REST_FACTOR = 16 };

enum { MOST_PATIENCES = 10 }; /* see time_to_keep() */

/* Keeping. */

static size_t patience_after(unsigned failures) {
    return (size_t)WEIR_MOST_OVERTAKEN << failures;
}

/* The room that an entry of `line` can have, if the line above gives `room`. */
static size_t room_within(const struct line *line, size_t room) {
    size_t sure = guarantee_to_tell(line);
    return sure + min_size(room, room_to_tell(line) - sure);
}

/* The oldest entry that fits in `room`, or NULL. `*kind` says of which queue. */
static struct place *oldest_within(const struct line *line, size_t room, int *kind) {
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

/* The oldest waiter of one kind in a line that could ever fit there and in `most`, or NULL. */
static struct claimant *oldest_hopeful(const struct line *line, int kind, size_t most) {
    size_t sure = line_guarantee(line), ceiling = line_ceiling(line);
    size_t room = min_size(ceiling, sure + min_size(most, excess(ceiling, sure)));
    struct place *place = weir__order_find(line->queues[kind], room);
    while (place && kind == INNER_LINES) {
        line = container_of(place, struct line, place);
        room = room_within(line, room);
        place = oldest_within(line, room, &kind);
    }
    return place ? container_of(place, struct claimant, place) : NULL;
}

/* A request has taken `bytes` of the room of `line`. True if it so passed `oldest`, or NULL. */
static bool overtakes_in(struct line *line, size_t bytes, struct claimant *oldest) {
    if (!oldest || line->starved)
        return false;
    size_t need = need_in(line, oldest);
    if (excess(need, bytes) <= room_to_tell(line) || need > line_ceiling(line))
        return false;
    if (line->budget->overtakes + 1 - oldest->overtakes < WEIR_MOST_OVERTAKEN)
        return true;
    /* Claims with no account are told apart only by size, so one HELD offer to them is the most. */
    if (!oldest->line->account && line->offers[HELD].count && !oldest->waiter.sleeper)
        return true;
    if (line->served >= line->rest_until[oldest->failures] || weir__os_now() >= line->rested_at) {
        line->starved = oldest;
        note_progress(line);
        line->kept_at = line->progress_at;
    } else if (oldest->failures) {
        weir__line_send_to_back(oldest);
    }
    return true;
}

static bool is_waited_on(const struct line *line) {
    return !line->account || line->account->waited_on;
}

/* A request passes the oldest in each line that it takes room from. It also passes the oldest in
 * the lines that it came through, since it has used their turn. */
void weir__wait_overtake(struct budget *budget, weir_account *account, const weir_account *covered,
                         size_t bytes) {
    if (!budget->line.waiters || !bytes)
        return;
    struct line *own = nearest_line(budget, account);
    bool overtakes = false;
    for (weir_account *payer = account; !covered || payer != covered; payer = payer->parent) {
        struct line *line = line_of(budget, payer);
        if (line && is_waited_on(line)) {
            line->served++;
            for (const struct line *via = own; via != line->above; via = via->above)
                for (int kind = 0; kind < KINDS_IN_LINE && is_waited_on(via); kind++)
                    overtakes |=
                        overtakes_in(line, bytes, oldest_hopeful(via, kind, line_ceiling(line)));
        }
        if (!payer)
            break;
    }
    budget->overtakes += overtakes;
}

/* The rest is for this waiter and its like. One that has failed less often need not wait for it. */
static void give_up_keeping(struct line *line) {
    struct claimant *starved = line->starved;
    uint64_t until =
        line->served + REST_FACTOR * max_size(line->refusals, patience_after(starved->failures));
    /* Polls may come far faster than the requests that are served, so time ends a rest too. */
    line->rested_at =
        weir__deadline(WEIR_PATIENCE_NS + REST_FACTOR * (weir__os_now() - line->kept_at));
    line->rest_until[starved->failures] = until;
    if (starved->failures < MOST_FAILURES)
        starved->failures++;
    line->refusals = 0;
    if (line->rest_until[starved->failures] < until)
        line->rest_until[starved->failures] = until;
    weir__line_send_to_back(starved);
}

void weir__line_lose_patience(struct line *line) {
    if (!line->starved && line->held == line->firm)
        return;
    /* A crowd that is refused once each, and then waits, is no sign of a standstill. */
    size_t patience = patience_after(line->starved ? line->starved->failures : 0);
    if (++line->refusals < patience + excess(line->waiters, 1))
        return;
    if (line->starved) {
        give_up_keeping(line);
    } else {
        line->held = line->firm;
        weir__line_refresh(line);
    }
}

/* How long room is kept for it with no rise. That grows with its wait, to span slow releases. But
 * everyone else is refused meanwhile, and a callback has no timeout, so for one it is bounded. */
static int64_t time_to_keep(const struct claimant *starved, int64_t now) {
    int64_t time = WEIR_PATIENCE_NS + (now - starved->waiter.since) / REST_FACTOR;
    int64_t most = (int64_t)MOST_PATIENCES * WEIR_PATIENCE_NS;
    return starved->waiter.sleeper || time < most ? time : most;
}

void weir__wait_expire(struct budget *budget) {
    if (!budget->due.first)
        return;
    int64_t now = weir__os_now();
    struct line *line;
    for (size_t steps = WEIR_BUDGET_STEP;
         steps-- && (line = budget->due.first) && line->due <= now;) {
        if (line->starved && now - line->progress_at >= time_to_keep(line->starved, now))
            give_up_keeping(line);
        weir__line_lapse(line);
    }
}

void weir__wait_forget(struct budget *budget) {
    weir__queue_forget(&budget->waiters[CALLBACKS]);
    weir__queue_forget(&budget->waiters[THREADS]);
    while (budget->due.first)
        weir__line_lapse(budget->due.first);
    budget->exact = false;
}

/* Serving. */

static bool may_be_answered(const struct claimant *claimant) {
    return claimant->waiter.sleeper || has_resumed(claimant->line);
}

/* The waiter to answer next, or NULL. `*polls` is set if a line is only polling with it. */
static struct claimant *next_in_turn(struct budget *budget, bool *polls) {
    struct line *line = &budget->line;
    for (size_t room = UNSERVABLE - 1;;) {
        room = room_within(line, room);
        struct claimant *starved = line->starved;
        if (starved && need_in(line, starved) <= room && may_be_answered(starved))
            return starved;
        if (must_poll(line)) {
            *polls = true;
            room = room_to_poll(line);
        } else if (starved) {
            room = min_size(room, room_beside_starved(line));
        }
        int kind;
        struct place *place = oldest_within(line, room, &kind);
        INVARIANT(place || !line->account);
        if (!place || kind != INNER_LINES)
            return place ? container_of(place, struct claimant, place) : NULL;
        line = container_of(place, struct line, place);
    }
}

/* Whether it fits in room that nobody else has been told of. */
static bool fits_beside_offers(const struct claimant *claimant) {
    size_t need = claimant->place.need;
    for (const struct line *line = claimant->line; line; line = line->above) {
        if (need > excess(line_room(line), spoken_for(line)))
            return false;
        need = excess(need, excess(line_guarantee(line), spoken_for(line)));
    }
    return true;
}

static void hand_over_block(struct budget *budget, struct claimant *thread) {
    size_t cost = thread->place.need;
    void *block = weir__ledger_build(budget, thread->cls, cost, thread->alignment, false);
    /* With no memory for it, the thread tries by itself, since it can pause to give some back. */
    weir__waiter_answer(&thread->waiter, block, block ? 0 : ENOBUFS, NULL);
    weir__wait_overtake(budget, NULL, NULL, block ? cost : 0);
}

static bool is_starved(const struct claimant *claimant) {
    const struct line *line = claimant->line;
    while (line && line->starved != claimant)
        line = line->above;
    return line;
}

/* Each of its lines that so takes room from the one above goes to the back. */
static enum offer_kind use_turn(struct claimant *callback) {
    enum offer_kind kind = callback->line->robbed ? FIRM : is_starved(callback) ? HELD : SOFT;
    for (struct line *line = callback->line; line; line = line->above) {
        if (line->above && need_in(line->above, callback))
            line->next_ticket = 0;
        if (kind == HELD)
            line->refusals = 0;
    }
    if (callback->failures)
        callback->failures--;
    return kind;
}

static void tell_callback(struct claimant *callback, bool polls) {
    bool has_turn = !polls && (is_starved(callback) || fits_beside_offers(callback));
    weir__line_tell(callback, has_turn ? use_turn(callback) : NO_OFFER);
}

/* For a budget's line that has nobody who fits. False if there is no more room to be found. It
 * looks only for what the least need lacks, so that a waiter whom a limit has just let go does not
 * make the whole budget drain. */
static bool find_more_room(struct budget *budget, size_t *steps) {
    const struct line *line = &budget->line;
    if (budget->exact || line_is_empty(line))
        return false;
    size_t room = budget_room(budget), lacking = excess(least_need(line), room_to_tell(line));
    size_t wanted = lacking && lacking < SIZE_MAX - room ? room + lacking : SIZE_MAX;
    weir__ledger_gather(budget, NULL, wanted, steps);
    budget->exact = *steps && budget_room(budget) < wanted;
    return wanted < SIZE_MAX || budget->exact || !*steps;
}

static void refuse_hopeless(struct budget *budget, size_t *steps) {
    for (int kind = CALLBACKS; kind <= THREADS; kind++) {
        struct queue *queue = &budget->waiters[kind];
        for (; budget->shut_down && queue->first && *steps; --*steps)
            weir__waiter_answer(queue->first, NULL, ECANCELED, NULL);
        for (struct waiter *waiter; (waiter = budget->unchecked[kind]) && *steps; --*steps) {
            budget->unchecked[kind] = waiter->next;
            if (claimant_of(waiter)->place.need > budget->limit)
                weir__waiter_answer(waiter, NULL, EMSGSIZE, NULL);
        }
    }
}

void weir__wait_check_all(struct budget *budget) {
    for (int kind = CALLBACKS; kind <= THREADS; kind++)
        budget->unchecked[kind] = budget->waiters[kind].first;
}

/* The oldest blocked thread wakes when the first line is due. */
static void set_alarm(struct budget *budget) {
    struct waiter *oldest = budget->waiters[THREADS].first;
    const struct line *line = budget->due.first;
    if (!oldest || !line || (oldest->wake_at && oldest->wake_at <= line->due))
        return;
    oldest->wake_at = line->due;
    if (budget->monitor.serving != oldest)
        sync_signal(oldest->sleeper);
}

static void serve_lines(struct budget *budget, size_t *steps) {
    if (budget->monitor.serving)
        weir__wait_expire(budget);
    refuse_hopeless(budget, steps);
    while (*steps) {
        weir__line_refresh(&budget->line);
        bool polls = false;
        struct claimant *next = next_in_turn(budget, &polls);
        if (next && next->waiter.sleeper)
            hand_over_block(budget, next);
        else if (next)
            tell_callback(next, polls);
        else if (!find_more_room(budget, steps))
            break;
        *steps -= next != NULL;
    }
    set_alarm(budget);
}

bool weir__wait_serve(struct monitor *monitor) {
    struct budget *budget = container_of(monitor, struct budget, monitor);
    size_t steps = WEIR_BUDGET_STEP;
    if (budget->line.waiters) {
        /* A cancel or a blocked thread comes here without budget_enter(), and a class's pool would
         * run the callbacks that we have answered, under our lock. */
        weir__defer_callbacks(true);
        serve_lines(budget, &steps);
        weir__defer_callbacks(false);
    }
    budget->exact = budget->exact && !line_is_empty(&budget->line);
    INVARIANT(weir__ledger_balances(budget));
    return !steps;
}

void weir__wait_init(struct budget *budget) {
    weir__monitor_init(&budget->monitor, weir__wait_serve);
    budget->monitor.moved = weir__line_moved;
    budget->waiters[CALLBACKS].monitor = budget->waiters[THREADS].monitor = &budget->monitor;
    weir__line_init(&budget->line, budget, NULL);
}

/* Who is served when there is too little room. turns.c explains the lines and offers that this
 * goes by: after each critical section, the oldest entry that fits is served until none does.
 *
 * KEEPING. Small requests could overtake a large one for ever. So once the oldest waiter has been
 * overtaken often enough it is starved, and its line keeps all room for it. But the bytes that it
 * lacks may never come back, or their holders may need more first. So a line keeps room only while
 * that grows. It has patience for so many refusals, or so much time, without a rise. Then it sends
 * the waiter to the back and rests, for long enough that keeping refuses few requests in all. The
 * waiter's next try has twice the patience, so one that can fit is served in the end.
 *
 * The library has no thread to watch the time. The oldest blocked thread does, if there is one. If
 * not, a callback that fits must not be left to wait for a release that may never come. So the line
 * polls: it tells one, whose claim is refused and uses up patience, and which then asks again. */
#include "wait.h"

#include "../os/os.h"

/* A line that has kept room in vain then serves this many times the requests that it refused. */
enum { REST_FACTOR = 16 };

enum { MOST_PATIENCES = 10 }; /* see time_to_keep() */

/* Keeping. */

static uint8_t one_more(uint8_t failures) {
    return (uint8_t)min_size(failures + 1U, MOST_FAILURES);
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
        struct place *place = weir__order_find(line->queues[each], room);
        if (place && (each != OWN_CALLBACKS || has_resumed(line)) &&
            (!oldest || place->ticket < oldest->ticket)) {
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

/* A request takes room from `line`. True if it so passes `oldest`, which may be NULL. */
static bool overtakes_in(struct line *line, struct claimant *oldest) {
    size_t need = oldest ? need_in(line, oldest) : 0;
    if (line->starved || need <= room_to_tell(line) || need > line_ceiling(line))
        return false;
    if (line->budget->overtakes + 1 - oldest->overtakes < WEIR_MOST_OVERTAKEN)
        return true;
    /* Claims with no account are told apart only by size, so one firm offer to them is the most. */
    if (oldest->line == &line->budget->line && line->offers[FIRM].count && !oldest->waiter.sleeper)
        return true;
    if (line->served >= line->rest_until[oldest->failures]) {
        weir__line_keep_for(line, oldest);
    } else if (oldest->failures) {
        line->budget->to_send_back = oldest;
    }
    return true;
}

static bool is_waited_on(const struct line *line) {
    return !line->account || line->account->waited_on;
}

/* A request passes the oldest in a line that it takes room from. It also passes the oldest in each
 * line that it came through, since it has used their turn. */
static bool take_from_line(struct line *line, const struct line *own) {
    bool overtakes = false;
    line->served++;
    for (; own != line->above; own = own->above)
        for (int kind = 0; kind < KINDS_IN_LINE && is_waited_on(own); kind++)
            overtakes |= overtakes_in(line, oldest_hopeful(own, kind, line_ceiling(line)));
    return overtakes;
}

void weir__wait_overtake(struct budget *budget, weir_account *account, size_t cost) {
    if (!budget->line.waiters)
        return;
    const struct line *own = nearest_line(budget, account);
    bool overtakes = false;
    for (; account && cost; account = account->parent) {
        cost = excess(cost, unused_guarantee(account));
        if (cost && account->waited_on)
            overtakes |= take_from_line(account->line, own);
    }
    if (cost)
        overtakes |= take_from_line(&budget->line, own);
    budget->overtakes += overtakes;
}

/* The rest is for this waiter and its like. One that has failed less often need not wait for it. */
static void give_up_keeping(struct line *line) {
    struct claimant *starved = line->starved;
    uint64_t until = line->served + REST_FACTOR * patience_after(starved->failures);
    line->rest_until[starved->failures] = until;
    starved->failures = one_more(starved->failures);
    if (line->rest_until[starved->failures] < until)
        line->rest_until[starved->failures] = until;
    weir__line_send_to_back(starved);
}

void weir__line_lose_patience(struct line *line) {
    if (!line->patience || --line->patience)
        return;
    if (line->starved) {
        line->patience = patience_after(line->missed); /* for what it holds, if anything */
        give_up_keeping(line);
        return;
    }
    line->offered = excess(line->offered, line->held);
    line->held = 0;
    line->missed = one_more(line->missed);
    weir__line_refresh(line);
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

/* The waiter to answer next, or NULL. `*poller` is set to a line that is only polling with it. */
static struct claimant *next_in_turn(struct budget *budget, struct line **poller) {
    struct line *line = &budget->line;
    for (size_t room = UNSERVABLE - 1;;) {
        room = room_within(line, room);
        struct claimant *starved = line->starved;
        if (starved && need_in(line, starved) <= room &&
            (starved->waiter.sleeper || has_resumed(starved->line)))
            return starved;
        if (must_poll(line)) {
            *poller = line;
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
    weir__wait_overtake(budget, NULL, thread->place.need);
    void *block =
        weir__ledger_build(budget, thread->cls, thread->place.need, thread->alignment, false);
    /* With no memory for it, the thread tries by itself, since it can pause to give some back. */
    weir__waiter_answer(&thread->waiter, block, block ? 0 : ENOBUFS, NULL);
}

/* Returns whether the offer is firm. */
static bool use_turn(struct claimant *callback) {
    struct line *own = callback->line;
    bool firm = own->insists;
    for (struct line *line = own; line; line = line->above) {
        line->next_ticket = 0;
        line->trusted = callback->told_before || (own->account && own->told_before);
        if (line->starved == callback) {
            firm = true;
            line->patience = patience_after(line->missed);
        }
    }
    callback->failures = 0;
    weir__line_offer(own, callback->place.need, firm);
    return firm;
}

static void tell_callback(struct budget *budget, struct claimant *callback, struct line *poller) {
    struct line *own = callback->line;
    callback->keeps_place = poller || !fits_beside_offers(callback);
    if (poller)
        poller->polling = true;
    bool firm = !callback->keeps_place && use_turn(callback);
    callback->told_before = own->told_before = true;
    if (poller || !callback->keeps_place) {
        store_relaxed(&callback->waiter.offer, (uintptr_t)own->account + firm);
        store_relaxed(&callback->waiter.offered_by, &budget->member);
    }
    weir__waiter_answer(&callback->waiter, NULL, 0, NULL);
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
        if (budget->to_send_back)
            weir__line_send_to_back(budget->to_send_back);
        budget->to_send_back = NULL;
        weir__line_refresh(&budget->line);
        struct line *poller = NULL;
        struct claimant *next = next_in_turn(budget, &poller);
        if (next && next->waiter.sleeper)
            hand_over_block(budget, next);
        else if (next)
            tell_callback(budget, next, poller);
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

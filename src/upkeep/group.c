/* Keeps a group's sums, moves room between its members, and decides whose turn it is. group.h has
 * the argument. Nothing here visits all the members, except in the child of a fork. */
#include "upkeep.h"

enum {
    /* An eviction costs a destruction and a construction, so a thread whose own pool has objects in
     * use first waits this long for one of those. */
    PATIENCE_NS = WEIR_GROUP_MOMENT_NS,
    /* It does not if it has less time than this, or if the victim has been idle for as long. */
    LONG_ENOUGH_NS = 5 * PATIENCE_NS,
    /* A callback does only if maintenance will come so soon, since nothing else is sure to. */
    LONGEST_UNWATCHED_NS = 5 * PATIENCE_NS / 2,
    /* A member's waiters give way to another's that have waited half as long again, within these
     * bounds. The upper one is why none starves, however far behind the others fall. */
    LEAST_LEAD_NS = 5 * PATIENCE_NS / 2,
    MOST_LEAD_NS = 50 * PATIENCE_NS,
    ANSWERS_IN_A_STEP = WEIR_STEP / 32 + 1,
};

/* 1. The sums. */

/* The free objects that calls are keeping from other members, or would if there were so many. */
static size_t kept_by_calls(const weir_pool *pool) {
    return excess(pool->ledger.held[KEEPING], pool->ledger.held[ARRIVING]);
}

static size_t count_spoken_for(const weir_pool *pool) {
    const size_t *held = pool->ledger.held;
    return ledger_built(&pool->ledger) + held[BUILDING] - held[YIELDING] + promised_room(pool);
}

static size_t count_evictable(const weir_pool *pool) {
    return seat_of(pool)->leaving ? 0 : weir__ledger_untaken(pool);
}

static size_t count_permits(const weir_pool *pool) {
    return count_spoken_for(pool) - count_evictable(pool) + kept_by_calls(pool);
}

static void count_member(const weir_pool *pool, size_t tally[SUMS]) {
    const size_t *held = pool->ledger.held;
    tally[SUM_PERMITS] = count_permits(pool);
    tally[SUM_SPOKEN_FOR] = count_spoken_for(pool);
    tally[SUM_BUILT] = ledger_built(&pool->ledger);
    tally[SUM_BUILDING] = held[BUILDING];
    tally[SUM_FREE] = count_evictable(pool);
    tally[SUM_CLOSING] = held[DESTRUCTING] + held[SHEDDING];
    tally[SUM_EVICTED] = held[YIELDING];
    tally[SUM_WAITERS] = pool->waiters.count;
}

/* That is the oldest free object, unless a sweep has some out of the order. Those come first. */
static int64_t rank_of_next_victim(const weir_pool *pool) {
    const struct ledger *ledger = &pool->ledger;
    uint32_t index = ledger->cold.count ? ledger->cold.first : weir__ordered_oldest(pool);
    return index == NO_INDEX ? UNRANKED - 1 : (int64_t)rank_of(pool, index)->number;
}

/* Brings the group up to date with one member. Only the member whose critical section this is can
 * be out of date, so it must do this before it looks at the sums, or turns to another. */
static weir_group *retally(const weir_pool *pool) {
    struct seat *seat = seat_of(pool);
    weir_group *group = seat->group;
    size_t tally[SUMS];
    count_member(pool, tally);
    for (int i = 0; i < SUMS; i++) {
        group->sums[i] += tally[i] - seat->tally[i];
        seat->tally[i] = tally[i];
    }
    if (group->sums[SUM_BUILT] > group->peak_built)
        group->peak_built = group->sums[SUM_BUILT];
    ranking_set(&group->idle, &seat->idle,
                tally[SUM_FREE] > kept_by_calls(pool) ? rank_of_next_victim(pool) : UNRANKED);
    return group;
}

static size_t left_after(const weir_group *group, size_t used) {
    return excess(group->capacity ? group->capacity : SIZE_MAX, used);
}

static size_t spare_permits(const weir_group *group) {
    return left_after(group, group->sums[SUM_PERMITS]);
}

static size_t existing(const weir_group *group) {
    return group->sums[SUM_BUILT] + group->sums[SUM_BUILDING];
}

static bool is_crowded(const weir_group *group) {
    return group->capacity && existing(group) - group->sums[SUM_CLOSING] > group->capacity;
}

static bool has_open_room(const weir_group *group) {
    return spare_permits(group) && left_after(group, group->sums[SUM_SPOKEN_FOR]);
}

/* Every acquire asks this several times, so it brings only the one sum up to date. */
size_t weir__group_spare(const weir_pool *pool) {
    const struct seat *seat = seat_of(pool);
    size_t others = seat->group->sums[SUM_PERMITS] - seat->tally[SUM_PERMITS];
    return left_after(seat->group, others + count_permits(pool));
}

bool weir__group_has_room(const weir_pool *pool, bool promised) {
    const weir_group *group = retally(pool);
    return promised ? left_after(group, existing(group)) > 0 : has_open_room(group);
}

bool weir__group_is_crowded(const weir_pool *pool) {
    const weir_group *group = seat_of(pool)->group;
    return existing(group) > group->capacity && is_crowded(retally(pool));
}

/* 2. Evictions. */

static weir_pool *choose_victim(const weir_group *group) {
    struct ranked *top = ranking_top(&group->idle);
    return top ? container_of(top, struct seat, idle)->pool : NULL;
}

static bool victim_is_long_idle(const weir_group *group, int64_t now) {
    const weir_pool *victim = choose_victim(group);
    uint32_t index = victim ? weir__ordered_oldest(victim) : NO_INDEX;
    return index != NO_INDEX &&
           now - load_relaxed(&record_of(victim, index)->free_since) >= LONG_ENOUGH_NS;
}

void weir__group_unreference(weir_pool *pool) {
    seat_of(pool)->references = excess(seat_of(pool)->references, 1); /* a fork forgets them all */
}

/* It keeps the lock from the end of `destruct` on, so that the room is the caller's. */
static bool destruct_oldest(weir_group *group, bool for_another) {
    weir_pool *victim = choose_victim(group);
    if (!victim)
        return false;
    struct call call;
    weir__call_list(victim, &call);
    weir__call_hold(victim, &call, YIELDING, for_another);
    seat_of(victim)->references++;
    seat_of(victim)->short_since = 0;
    weir__destruct(victim, &call, weir__ledger_take(victim, true), DESTRUCTING);
    weir__group_unreference(victim);
    weir__call_forget(victim, &call);
    victim->counts.trimmed++;
    group->moved += for_another;
    retally(victim);
    while (weir__serve(&victim->arbiter))
        continue;
    return true;
}

bool weir__group_evict(weir_pool *pool) {
    return destruct_oldest(retally(pool), true);
}

bool weir__group_shed_one(weir_group *group) {
    return is_crowded(group) && destruct_oldest(group, false);
}

/* 3. Turns. */

static bool expects_a_release(const struct seat *seat) {
    return seat->tally[SUM_BUILT] > seat->tally[SUM_FREE] + seat->tally[SUM_CLOSING];
}

/* A program may maintain a pool just once, or now and then. That is no timer, so it counts only
 * when it has kept coming on time for a while. A call that was not due for long shows nothing. */
int64_t weir__group_maintained(weir_pool *pool, int64_t now, int64_t next) {
    struct seat *seat = seat_of(pool);
    if (seat->group && expects_a_release(seat))
        next = earlier(next, now + LONGEST_UNWATCHED_NS);
    if (!seat->look_due || later(now - seat->look_due, seat->look_due - now) > LONGEST_UNWATCHED_NS)
        seat->punctual_since = now;
    bool is_timer = now - seat->punctual_since >= PATIENCE_NS && next - now <= LONGEST_UNWATCHED_NS;
    seat->next_look = is_timer ? next : 0;
    return seat->look_due = next;
}

static void forget_timer(struct seat *seat) {
    seat->next_look = seat->look_due = 0;
}

static int end_timed_waits(struct member *member, void *unused) {
    weir_pool *pool = member->listing.kind == WEIR_KIND_POOL ? member->listing.pool : NULL;
    (void)unused;
    if (pool && seat_of(pool)->group) {
        pool_lock(pool);
        forget_timer(seat_of(pool));
        unlock_and_serve(pool);
    }
    return 0;
}

void weir__groups_lose_timer(void) {
    weir__registry_visit(MAINTAINED, end_timed_waits, NULL);
}

bool weir__group_should_wait(weir_pool *pool, const struct caller *caller) {
    struct seat *seat = seat_of(pool);
    int64_t deadline = caller->by_callback ? INT64_MAX : caller->time_limit;
    size_t most_waiters = pool->settings.config.max_waiters;
    if (!deadline || (most_waiters && pool->waiters.count >= most_waiters))
        return false;
    int64_t now = weir__os_now();
    if (caller->by_callback && now >= seat->next_look)
        return false;
    if (deadline - now >= LONG_ENOUGH_NS)
        return !victim_is_long_idle(retally(pool), now) && expects_a_release(seat);
    seat->hurried_until = later(seat->hurried_until, deadline);
    return false;
}

static bool lacks_its_share(const struct seat *seat) {
    const weir_group *group = seat->group;
    size_t hungry = group->hungry.count + !seat->hungry.position;
    return hungry == 1 || seat->hungry_permits < max_size(group->hungry_permits / hungry, 1);
}

/* Waiters that give up early never gain a lead. So for a member that has less than an equal share
 * of what the hungry have, their waits add up. */
static int64_t hungry_since(struct seat *seat) {
    int64_t since = seat->pool->waiters.first->since;
    seat->short_since = seat->short_since ? earlier(seat->short_since, since) : since;
    return lacks_its_share(seat) ? seat->short_since : since;
}

/* Its waiter is there only to find out whether the outage is over, and should hear that soon. The
 * back-off keeps this rare, and the lead is bounded, so it starves nobody. */
static bool is_retrying(const struct seat *seat) {
    return seat->pool->settings.config.flags & WEIR_FAIL_FAST && upkeep_of(seat->pool)->pause &&
           !seat->tally[SUM_PERMITS];
}

/* A turn makes a member's hunger new, so that starving members take turns, and a slow construction
 * does not draw all the room to one. */
static void note_hunger(struct seat *seat, bool hungry) {
    const struct queue *waiters = &seat->pool->waiters;
    int64_t key = UNRANKED;
    size_t permits = hungry ? seat->tally[SUM_PERMITS] : 0;
    seat->group->hungry_permits += permits - seat->hungry_permits;
    seat->hungry_permits = permits;
    if (hungry) {
        seat->patient = !seat->tally[SUM_FREE] && expects_a_release(seat) &&
                        (!seat->hurried_until || seat->hurried_until < weir__os_now());
        key = later(hungry_since(seat), seat->last_turn) + (seat->patient ? PATIENCE_NS : 0);
        key -= is_retrying(seat) ? MOST_LEAD_NS : 0;
    } else if (seat->tally[SUM_FREE] && !waiters->first) {
        seat->short_since = 0;
    }
    ranking_set(&seat->group->hungry, &seat->hungry, key);
}

/* The member that is next for a spare permit, but for one; NULL if there is no such permit, or
 * member. */
static struct seat *next_hungry(const weir_group *group, const struct seat *but) {
    struct ranked *top = ranking_top(&group->hungry);
    if (but && top == &but->hungry)
        top = ranking_second(&group->hungry);
    return top && !group->dealing && spare_permits(group) ? container_of(top, struct seat, hungry)
                                                          : NULL;
}

/* The member either uses a permit, or finds that it is no longer hungry. */
static void give_turn(struct seat *seat, int64_t now) {
    weir_group *group = seat->group;
    seat->last_turn = now;
    group->dealing = true;
    group->turn = seat;
    weir__serve(&seat->pool->arbiter);
    group->turn = NULL;
    group->dealing = false;
}

bool weir__group_take_turn(weir_pool *pool) {
    weir_group *group = retally(pool);
    if (group->turn != seat_of(pool) || !spare_permits(group))
        return false;
    group->turn = NULL;
    return true;
}

/* If the next is patient then all are, and it has the earliest time. */
bool weir__group_deal(weir_group *group) {
    size_t waiters = group->sums[SUM_WAITERS];
    for (struct seat *seat; (seat = next_hungry(group, NULL));) {
        if (group->stepping && waiters - group->sums[SUM_WAITERS] >= ANSWERS_IN_A_STEP)
            return true;
        int64_t now = weir__os_now();
        struct waiter *first = seat->pool->waiters.first;
        if (seat->patient && now < seat->hungry.key && (first->sleeper || now < seat->next_look) &&
            !has_open_room(group) && !victim_is_long_idle(group, now)) {
            if (first->sleeper)
                wake_waiter_at(seat->pool, first, seat->hungry.key);
            break;
        }
        give_turn(seat, now);
    }
    return false;
}

/* An object is used at least once, or members could take each other's for ever. */
void weir__group_serving(weir_pool *pool) {
    struct seat *seat = seat_of(pool);
    const struct waiter *own = pool->waiters.first;
    bool fresh = seat->fresh;
    seat->fresh = false;
    struct seat *rival = own && !fresh ? next_hungry(retally(pool), seat) : NULL;
    if (!rival || own->since - rival->hungry.key < LEAST_LEAD_NS)
        return;
    int64_t now = weir__os_now();
    if (own->since - rival->hungry.key >= earlier((now - own->since) / 2, MOST_LEAD_NS))
        give_turn(rival, now);
}

void weir__group_served(weir_pool *pool, bool hungry) {
    weir_group *group = retally(pool);
    note_hunger(seat_of(pool), hungry);
    weir__group_deal(group);
}

/* Each member has undone the calls of the threads that the child lacks, and has no waiters. */
void weir__group_forget_threads(weir_group *group) {
    group->dealing = false;
    group->turn = NULL;
    group->stepping = 0;
    for (struct seat *seat = group->seats.first; seat; seat = seat->next) {
        seat->references = 0;
        forget_timer(seat);
        retally(seat->pool);
        note_hunger(seat, false);
    }
}

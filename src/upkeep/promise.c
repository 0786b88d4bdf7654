/* What a pool that has a constructor does for waiters that it has no free object for.
 *
 * No hook may run while waiters are served. `start_construct` is only put off until the lock is
 * free, and the waiters stay queued for what it builds. But `construct` must run on the thread that
 * needs the object, so that waiter is told EAGAIN, is promised the room, and comes back for it.
 *
 * In a group, a waiter is promised room with either hook. It may have to evict another member's
 * object first, and neither that nor our hook is to hold up a call on another member. */
#include "construct.h"

/* 1. Promises. */

/* Whether this thread is to run `start_construct` for the waiters. It is not while a group gives
 * its members turns, since this may then be a call on another member. */
static bool starts_here(const weir_pool *pool) {
    return pool->settings.config.start_construct &&
           !(in_group(pool) && upkeep_of(pool)->seat.group->dealing);
}

static bool waiters_lack_objects(const weir_pool *pool) {
    return pool->waiters.count > attempts_to_come(pool) && weir__ledger_room_to_grow(pool);
}

bool weir__offer_room(weir_pool *pool) {
    struct upkeep *upkeep = upkeep_of(pool);
    if (!waiters_lack_objects(pool) || !weir__pace_allows(pool))
        return false;
    bool must_evict = in_group(pool) && !weir__group_has_room(pool, false);
    if (must_evict && !weir__group_take_turn(pool))
        return false;
    if (!must_evict && starts_here(pool)) /* weir__served() sees to that */
        return false;
    /* What is arriving is for the oldest, who should stay to get it. */
    struct waiter *waiter = attempts_to_come(pool) ? pool->waiters.last : pool->waiters.first;
    if (in_group(pool) && !upkeep->seat.tells_room && !waiter->sleeper)
        waiter->screen_by = &pool->arbiter;
    weir__attempt_begun(pool);
    weir__waiter_answer(waiter, NULL, EAGAIN, &upkeep->promised);
    return true;
}

size_t weir__count_promised(const weir_pool *pool, bool only_callbacks) {
    return only_callbacks ? upkeep_of(pool)->promised.callbacks : promised_room(pool);
}

/* A callback that does not expect EAGAIN has the thread that would run it come for the room. */
static bool come_for_room(weir_pool *pool, struct waiter *waiter) {
    struct caller caller = caller_of(waiter);
    int error = acquire_again(pool, waiter, &caller, &waiter->object);
    if (error != ENOBUFS && error != EAGAIN) {
        waiter->error = error;
        return true;
    }
    if (waiter->error) { /* the promise was gone, so a cancel has come too late */
        waiter->error = ETIMEDOUT;
        return true;
    }
    pool_lock(pool);
    weir__queue_again(&pool->waiters, waiter);
    unlock_and_serve(pool);
    return false;
}

bool weir__screen_for_member(struct arbiter *arbiter, struct waiter *waiter) {
    weir_pool *pool = container_of(arbiter, weir_pool, arbiter);
    bool answered =
        waiter->object ? weir__screen_answer(arbiter, waiter) : come_for_room(pool, waiter);
    pool_lock(pool);
    weir__group_unreference(pool);
    lock_drop(&pool->arbiter.lock);
    return answered;
}

void weir__waiter_moved(struct arbiter *arbiter, struct waiter *waiter, bool joined) {
    weir_pool *pool = container_of(arbiter, weir_pool, arbiter);
    struct upkeep *upkeep = upkeep_of(pool);
    if (joined)
        return;
    if (upkeep->timekeeper == waiter)
        upkeep->timekeeper = NULL;
    /* This may be a call on another member, and will screen the answer once it has no lock. */
    upkeep->seat.references += in_group(pool) && load_relaxed(&waiter->queue) == &pool->waiters &&
                               waiter->screen_by && !waiter->sleeper;
}

/* 2. The end of each critical section. */

/* Any blocked thread will do. It is remembered, since many callbacks may be ahead of it. */
static struct waiter *find_timekeeper(weir_pool *pool) {
    struct upkeep *upkeep = upkeep_of(pool);
    if (!upkeep->timekeeper && pool->waiters.count > pool->waiters.callbacks) {
        struct waiter *waiter = pool->waiters.first;
        while (!waiter->sleeper)
            waiter = waiter->next;
        upkeep->timekeeper = waiter;
    }
    return upkeep->timekeeper;
}

/* If only the back-off stands in the way, a blocked thread serves the queue when that ends. If all
 * the waiters are callbacks, that is left to maintenance, or to the next call on the pool. */
static void set_timer(weir_pool *pool) {
    int64_t at = weir__next_attempt(pool);
    if (at == INT64_MAX ||
        weir__constructions_wanted(pool, pool->waiters.count) <= pool->ledger.held[ARRIVING])
        return;
    struct waiter *waiter = find_timekeeper(pool);
    if (waiter)
        wake_waiter_at(pool, waiter, at);
}

/* Once the pace allows, it is for the group to say when a member goes on, and not for a timer. */
static void member_served(weir_pool *pool, bool starved) {
    bool allowed = weir__pace_allows(pool);
    if (starved && !allowed)
        set_timer(pool);
    bool waiting = pool->waiters.first && !pool->ledger.held[RELEASING_ALL] && !pool->shut_down;
    weir__group_served(pool, waiting && (weir__ledger_untaken(pool) > weir__ledger_surplus(pool) ||
                                         (allowed && waiters_lack_objects(pool))));
}

void weir__served(weir_pool *pool, bool starved) {
    if (pool->shut_down)
        weir__queue_forget(&upkeep_of(pool)->promised);
    if (starts_here(pool))
        weir__start_constructions(pool, starved ? pool->waiters.count : 0);
    /* In a full group, the next attempt may have to wait. One waiter is enough for that. */
    if (starved && fails_fast(pool) && upkeep_of(pool)->pause)
        weir__fail_waiters(pool, !weir__is_backing_off(pool));
    if (in_group(pool))
        member_served(pool, starved);
    else if (starved)
        set_timer(pool);
    INVARIANT(!pool->settings.config.max_constructing ||
              pool->ledger.held[BUILDING] + promised_room(pool) <=
                  pool->settings.config.max_constructing);
}

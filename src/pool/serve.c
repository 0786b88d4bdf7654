/* Decides which waiter gets what. Every critical section that may free anything ends here.
 *
 * Waiters exist only while the caches are shut. Once they have been served, one of these holds:
 *  - nobody waits, or weir_release_all() is running and will come here when it ends;
 *  - the empty loose stack is marked, which sends whoever pushes on it here; and there is no room,
 *    or the upkeep is holding that back, and will come here when it no longer does;
 *  - one object is loose, and the oldest waiter is a thread that has been woken for it. That thread
 *    will come here, and so will whatever frees a second object, if it has heard of the waiters. */
#include "serve.h"

#include "object.h"

enum {
    /* Handing each object to a sleeping thread costs a context switch per release. So for this long
     * at the front of the queue, a thread is only woken, to compete with those that are running. */
    OVERTAKE_NS = 1000000,
    WORK_PER_ANSWER = 32, /* waking a thread costs about as much as moving so many objects */
};

static bool may_be_overtaken(const weir_pool *pool) {
    const struct queue *waiters = &pool->waiters;
    return !waiters->callbacks && pool->arbiter.serving != waiters->first &&
           !pool->arbiter.expiring && weir__os_now() - waiters->first_since < OVERTAKE_NS;
}

static void unmark_loose_stack(weir_pool *pool) {
    struct depot *depot = &pool->depot;
    stack_set_mark(&depot->loose, false);
    for (struct slot_list list;
         (list = stack_pop(&depot->for_waiters, &pool->slots.links, WEIR_STEP)).count;)
        weir__depot_put_loose(depot, list);
}

/* False if there is more than one object, so that others can be served too. */
static bool offer_one_object(weir_pool *pool) {
    unmark_loose_stack(pool);
    if (stack_has_several(&pool->depot.loose, &pool->slots.links))
        return false;
    sync_signal(pool->waiters.first->sleeper);
    return true;
}

static void grant(weir_pool *pool, struct slot slot) {
    pool_draw(pool, NULL, 1);
    weir__object_begin_use(pool, slot.object);
    if (pool->waiters.first->hides_object)
        object_end_use(pool, slot);
    bool unfit_about = pool->slots.retired || weir__ledger_sheds_on_release(pool);
    if (pool->settings.observed || unfit_about)
        pool->waiters.first->screen_by = &pool->arbiter;
    weir__waiter_answer(pool->waiters.first, slot.object, 0, NULL);
}

static void grant_released_object(weir_pool *pool) {
    uint32_t index = stack_pop_one(&pool->depot.for_waiters, &pool->slots.links);
    if (index == NO_INDEX)
        index = stack_pop_one(&pool->depot.loose, &pool->slots.links);
    if (index != NO_INDEX)
        grant(pool, slots_at(&pool->slots, index));
}

/* Gives the oldest waiter a new object, or its room. False if there is neither. No hook may run
 * here, so `grow` is not asked. */
static bool grant_room(weir_pool *pool) {
    struct slot slot;
    if (pool->settings.supplied)
        return weir__upkeep.offer_room(pool);
    if (!weir__ledger_available(pool)) {
        if (!weir__ledger_room_to_grow(pool))
            return false;
        weir__ledger_add_unplaced(pool, 1);
    }
    if (weir__ledger_place(pool, &slot))
        grant(pool, slot);
    else
        weir__waiter_answer(pool->waiters.first, NULL, ENOMEM, NULL);
    return true;
}

enum outcome { NOBODY_WAITS, NOTHING_TO_GIVE, OFFERED, MORE_TO_DO };

static enum outcome serve_queue(weir_pool *pool) {
    struct depot *depot = &pool->depot;
    const weir_config *config = &pool->settings.config;
    size_t each = WORK_PER_ANSWER + (config->prototype ? config->object_size / CACHE_LINE : 0);
    for (size_t work = 0; pool->waiters.first; work += each) {
        if (work >= WEIR_STEP)
            return MORE_TO_DO;
        if (pool->shut_down) {
            weir__waiter_answer(pool->waiters.first, NULL, ECANCELED, NULL);
        } else if (weir__ledger_ready(pool)) {
            grant(pool, weir__ledger_take(pool, false));
        } else if (!stack_is_empty(&depot->for_waiters) || !stack_set_mark(&depot->loose, true)) {
            if (may_be_overtaken(pool) && offer_one_object(pool))
                return OFFERED;
            grant_released_object(pool);
        } else if (!grant_room(pool)) {
            return NOTHING_TO_GIVE;
        }
    }
    return NOBODY_WAITS;
}

/* Gathers every free object, which is the one way to know that none is on its way to a caller. */
static enum outcome serve_idlers(weir_pool *pool) {
    struct ledger *ledger = &pool->ledger;
    struct depot *depot = &pool->depot;
    struct slot_list list = stack_pop(&depot->for_waiters, &pool->slots.links, WEIR_STEP);
    if (!list.count)
        list = stack_pop(&depot->loose, &pool->slots.links, WEIR_STEP);
    slot_list_join(&ledger->hot, &pool->slots.links, list);
    if (!stack_is_empty(&depot->for_waiters) || !stack_set_mark(&depot->loose, true))
        return MORE_TO_DO;
    if (weir__ledger_untaken(pool) < ledger_built(ledger) || ledger->held[BUILDING])
        return NOTHING_TO_GIVE;
    while (pool->idlers.first)
        weir__waiter_answer(pool->idlers.first, NULL, 0, NULL);
    return NOBODY_WAITS;
}

void weir__settle(weir_pool *pool) {
    unmark_loose_stack(pool);
    weir__ledger_return_gathered(pool);
    if (pool->drain.reopen)
        weir__reopen_caches(pool);
    weir__ledger_publish(pool);
}

bool weir__serve(struct arbiter *arbiter) {
    weir_pool *pool = container_of(arbiter, weir_pool, arbiter);
    enum outcome outcome = NOBODY_WAITS;
    if (pool->settings.ordered)
        weir__upkeep.serving(pool);
    if (pool->waiters.first && !pool->ledger.held[RELEASING_ALL]) {
        weir__ledger_publish(pool); /* for a release that lands on an offered object */
        outcome = serve_queue(pool);
    }
    /* Objects are free that it may not have yet, so its time is not up. */
    if (pool->ledger.held[RELEASING_ALL] && arbiter->expiring)
        arbiter->expiring = false;
    if (pool->idlers.first && outcome == NOBODY_WAITS)
        outcome = serve_idlers(pool);
    if (pool->upkeep)
        weir__upkeep.served(pool, outcome == NOTHING_TO_GIVE);
    if (outcome == NOBODY_WAITS)
        weir__settle(pool);
    else
        weir__ledger_publish(pool);
    weir__ledger_check(pool);
    return outcome == MORE_TO_DO;
}

void weir__tend_caches(weir_pool *pool, weir_cache *cache) {
    if (cache && cache->must_serve) {
        cache->must_serve = false;
        pool_lock(pool);
        unlock_and_serve(pool);
        return;
    }
    if (!weir__lock_try(&pool->arbiter.lock))
        return;
    if (pool->drain.phase == MODE_OPEN) {
        if (cache_is_short(pool, cache))
            weir__caches_enlarge(pool, cache);
    } else if (calls_since_shortage(pool) >= WEIR_CALM_OPERATIONS) {
        note_shortage(pool);        /* so that, if they must stay shut, we do not keep trying */
        if (pool->drain.stays_shut) /* maintenance may have stopped since it said so */
            weir__upkeep.judge_load(pool);
        weir__reopen_caches(pool);
    }
    lock_drop(&pool->arbiter.lock);
}

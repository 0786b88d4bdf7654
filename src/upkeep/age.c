/* Does what is due as time passes. Each part returns the time at which it next will be.
 *
 * A hook may hang, so no call has a part to itself while it runs one. It holds only the object or
 * the room that the hook works on, and the next call goes on with the rest. */
#include "construct.h"

#include "../pool/grow.h"
#include "../pool/object.h"

enum {
    MOST_BUILT = 4,          /* by `construct` in one call */
    MOST_VALIDATED = 16,     /* likewise */
    MOST_DESTRUCTED = 16,    /* likewise; in a large pool, up to a step's worth */
    MOST_TRIMMED = 32768,    /* with no hook */
    STEPS_PER_CALL = 8,      /* of a look */
    MOST_IN_A_HOOK = 8,      /* calls at once, so that an outage takes only so many threads */
    LOOKS_PER_DURATION = 64, /* so that objects that fall due one by one are dealt with together */
    LIGHT_LOAD_NS = 2000,    /* between acquires; beside this, a cache saves about 1% */
};

/* What a call holds as MAINTAINING. */
enum chore { AGEING = 1, VALIDATING, CLOSING_DEAD, BUILDING_AHEAD, REPORTING_LEAKS };

static size_t count_calls_at(const weir_pool *pool, enum chore chore) {
    size_t count = 0;
    for (const struct call *call = pool->ledger.calls.first; call; call = call->next)
        count += call->holds[MAINTAINING] == (size_t)chore;
    return count;
}

/* weir_release_all() counts the free objects as in use while it sorts them. */
static bool is_being_sorted(const weir_pool *pool) {
    return pool->ledger.held[RELEASING_ALL] && pool->ledger.held[GATHERING];
}

static bool take_up(weir_pool *pool, struct call *call, enum chore chore, size_t most_at_once) {
    weir__call_hold(pool, call, MAINTAINING, 0);
    bool taken = !is_being_sorted(pool) && count_calls_at(pool, chore) < most_at_once;
    weir__call_hold(pool, call, MAINTAINING, taken ? chore : 0);
    return taken;
}

/* 1. Ageing, where each object has a record. A look reads the records first, which disturbs no
 * cache. Only if some object is due does it gather the free ones and judge them. */

static bool has_expired(const struct record *record, int64_t now) {
    return now >= load_relaxed(&record->expires);
}

static bool is_idle(const weir_pool *pool, int64_t free_since, int64_t now) {
    int64_t limit = pool->settings.config.max_idle_ns;
    return limit && now - free_since >= limit;
}

static int64_t shortest_age(const weir_config *config) {
    int64_t max_idle = config->max_idle_ns, lifetime = config->max_lifetime_ns;
    return earlier(max_idle ? max_idle : lifetime, lifetime ? lifetime : max_idle);
}

static void read_record(weir_pool *pool, struct schedule *schedule, int64_t now) {
    struct look *look = &schedule->look;
    const struct record *record = record_of(pool, look->index);
    int64_t free_since = load_relaxed(&record->free_since);
    int64_t max_idle = pool->settings.config.max_idle_ns;
    look->index = slots_after(&pool->slots, look->index);
    if (!has_expired(record, now))
        schedule->ageing_due = earlier(schedule->ageing_due, load_relaxed(&record->expires));
    if (free_since <= 0)
        return;
    if (has_expired(record, now)) {
        look->expired++;
    } else if (is_idle(pool, free_since, now)) {
        look->idle++;
    } else {
        look->others++;
        if (max_idle)
            schedule->ageing_due = earlier(schedule->ageing_due, free_since + max_idle);
    }
}

static void end_reading(weir_pool *pool, struct schedule *schedule, int64_t now) {
    const weir_config *config = &pool->settings.config;
    struct look *look = &schedule->look;
    schedule->ageing_due =
        later(schedule->ageing_due, now + shortest_age(config) / LOOKS_PER_DURATION + 1);
    look->idle_to_keep = excess(config->min_idle, look->others);
    look->stage = look->expired || look->idle > look->idle_to_keep ? LOOK_GATHERS : LOOK_ENDED;
    if (look->stage == LOOK_GATHERS) {
        weir__call_list(pool, &look->sweep);
        weir__call_hold(pool, &look->sweep, GATHERING, 1);
    }
}

/* A sweep meets the hottest objects first, so those are the idle ones that stay. */
static enum verdict judge_by_age(weir_pool *pool, struct slot slot, void *context) {
    int64_t now = *(const int64_t *)context;
    struct look *look = &upkeep_of(pool)->schedule.look;
    const struct record *record = record_of(pool, slot.index);
    if (has_expired(record, now) || slots_is_retired(&pool->slots, slot.index))
        return RETIRED;
    if (!is_idle(pool, load_relaxed(&record->free_since), now))
        return FIT;
    if (!look->idle_to_keep)
        return SURPLUS;
    look->idle_to_keep--;
    return FIT;
}

/* Unplaced objects have no record. They were never wanted, and cost nothing to build again. */
static void trim_unplaced(weir_pool *pool, struct call *call, int64_t now) {
    const weir_config *config = &pool->settings.config;
    struct schedule *schedule = &upkeep_of(pool)->schedule;
    if (!config->max_idle_ns || !pool->ledger.unplaced || now < schedule->unplaced_due)
        return;
    size_t most = min_size(schedule->demand.unneeded, pool->ledger.unplaced);
    size_t at_once = config->destruct ? min_size(most, WEIR_STEP) : most;
    schedule->demand.unneeded = most - at_once;
    if (weir__trim(pool, call, config->min_idle, at_once) == at_once && at_once < most) {
        schedule->ageing_due = now;
        return;
    }
    schedule->demand.unneeded = pool->ledger.unplaced;
    schedule->unplaced_due = now + config->max_idle_ns;
}

/* No call can go on with the look for now. A small pool is quick to gather again, and so need not
 * keep its objects from the caches and from `keepalive_ns` until one can. */
static void pause_look(weir_pool *pool, struct schedule *schedule) {
    const struct look *look = &schedule->look;
    if (look->stage == LOOK_JUDGES && look->expired + look->idle + look->others <= WEIR_STEP)
        look_abandon(pool, schedule);
}

/* Any step may drop the lock, and another call may then end the look, or begin the next. */
static int64_t age_each_object(weir_pool *pool, struct call *call) {
    struct schedule *schedule = &upkeep_of(pool)->schedule;
    struct look *look = &schedule->look;
    int64_t now = weir__ageing_now(pool), shortest = shortest_age(&pool->settings.config);
    if (look->stage == LOOK_ENDED) {
        *look = (struct look){.stage = LOOK_READS};
        schedule->ageing_due = now + shortest - shortest / 8;
    }
    size_t destructed = 0, steps = 0;
    for (; look->stage != LOOK_ENDED && steps < STEPS_PER_CALL; steps += end_step(pool, call)) {
        call->work++;
        if (look->stage == LOOK_READS) {
            if (look->index < pool->slots.used)
                read_record(pool, schedule, now);
            else
                end_reading(pool, schedule, now);
        } else if (look->stage == LOOK_GATHERS) {
            if (weir__sweep_gather(pool, call, &look->left))
                look->stage = LOOK_JUDGES;
        } else if (!weir__sweep_has_next(pool, look->left)) {
            look_end(pool, look);
        } else if (destructed < clamp_size((look->expired + look->idle) / MOST_DESTRUCTED,
                                           MOST_DESTRUCTED, max_size(WEIR_STEP, MOST_DESTRUCTED))) {
            destructed += weir__sweep_next(pool, call, &look->left, judge_by_age, &now);
        } else {
            pause_look(pool, schedule);
            break;
        }
    }
    if (destructed)
        weir__give_pages_back(pool, call);
    if (look->stage == LOOK_ENDED)
        trim_unplaced(pool, call, now);
    return look->stage == LOOK_ENDED ? schedule->ageing_due : now;
}

/* Threads that take turns would each keep the object in their own cache in use, though one would do
 * for all. So under a light load the caches stay shut, and all take the one that was last released.
 */
int64_t weir__judge_load(weir_pool *pool) {
    const weir_config *config = &pool->settings.config;
    struct schedule *schedule = &upkeep_of(pool)->schedule;
    int64_t now = weir__os_now();
    int64_t span = earlier(config->max_idle_ns / 8, MAINTAIN_AT_LEAST_EVERY_NS / 4) + 1;
    if (schedule->load_since && now - schedule->load_since < span)
        return schedule->load_since + span;
    uint64_t acquires = weir__meter_read(&upkeep_of(pool)->meter, NULL);
    bool light = schedule->load_since && acquires - schedule->acquires_then <=
                                             (uint64_t)(now - schedule->load_since) / LIGHT_LOAD_NS;
    schedule->load_since = now;
    schedule->acquires_then = acquires;
    pool->drain.stays_shut = light && caches_count(pool) > 1 &&
                             ledger_built(&pool->ledger) > max_size(config->min_idle, 1);
    return now + span;
}

static int64_t shut_if_load_is_light(weir_pool *pool, struct call *call) {
    int64_t next = weir__judge_load(pool);
    if (pool->drain.stays_shut && pool->drain.phase == MODE_OPEN)
        weir__empty_caches(pool, call);
    return pool->drain.stays_shut ? next : INT64_MAX;
}

/* 2. Ageing, where no hook tells objects apart. */

static int64_t age_as_a_whole(weir_pool *pool, struct call *call, int64_t now) {
    const weir_config *config = &pool->settings.config;
    struct demand *demand = &upkeep_of(pool)->schedule.demand;
    if (!demand->unneeded)
        demand_end(demand, &pool->depot, ledger_built(&pool->ledger));
    size_t most = min_size(demand->unneeded, MOST_TRIMMED);
    demand->unneeded =
        weir__trim(pool, call, config->min_idle, most) < most ? 0 : demand->unneeded - most;
    if (demand->unneeded)
        return now;
    weir__empty_caches(pool, call);
    demand_begin(demand, &pool->depot, ledger_built(&pool->ledger));
    return now + config->max_idle_ns;
}

static int64_t age(weir_pool *pool, struct call *call, int64_t now) {
    struct upkeep *upkeep = upkeep_of(pool);
    struct schedule *schedule = &upkeep->schedule;
    if (now < schedule->ageing_due && schedule->look.stage == LOOK_ENDED)
        return schedule->ageing_due;
    if (!take_up(pool, call, AGEING, upkeep->timed ? MOST_IN_A_HOOK : 1)) {
        pause_look(pool, schedule);
        return INT64_MAX;
    }
    if (upkeep->timed)
        return age_each_object(pool, call);
    return schedule->ageing_due = age_as_a_whole(pool, call, now);
}

/* 3. The other parts. */

/* It is held as DESTRUCTING meanwhile, so that the child of a fork gives it up. */
static void validate_free_object(weir_pool *pool, struct call *call, struct slot slot) {
    call->slot = slot;
    weir__call_hold(pool, call, DESTRUCTING, 1);
    unlock_and_serve(pool);
    weir__object_uncover(pool, slot.object);
    bool dead = weir__fails_validation(pool, slot.object);
    weir__object_cover(pool, slot.object);
    pool_lock(pool);
    weir__call_hold(pool, call, DESTRUCTING, 0);
    weir__call_hold(pool, call, MAINTAINING, CLOSING_DEAD);
    weir__keep_if_fit(pool, call, slot, dead ? INVALID : FIT);
    weir__call_hold(pool, call, MAINTAINING, VALIDATING);
    weir__ordered_file(pool);
}

/* A pass goes from the oldest free object to the first that has not been idle for long enough. */
static int64_t keep_alive(weir_pool *pool, struct call *call) {
    struct schedule *schedule = &upkeep_of(pool)->schedule;
    /* By the coarse clock, a call at the time that the last one asked for could be too early. */
    int64_t now = weir__os_now(), period = pool->settings.config.keepalive_ns;
    int64_t soon = now + period / LOOKS_PER_DURATION + 1;
    if (!schedule->kept_alive && now < schedule->keepalive_due)
        return schedule->keepalive_due;
    if (!take_up(pool, call, VALIDATING,
                 excess(MOST_IN_A_HOOK, count_calls_at(pool, CLOSING_DEAD))))
        return INT64_MAX;
    if (!schedule->kept_alive)
        schedule->keepalive_due = now + period;
    weir__ordered_file(pool);
    for (size_t validated = 0, steps = 0; !pool->shut_down; steps += end_step(pool, call)) {
        if (validated == MOST_VALIDATED || steps == STEPS_PER_CALL)
            return now;
        uint32_t index = weir__ordered_after(pool, schedule->kept_alive);
        if (index == NO_INDEX)
            break;
        const struct record *record = record_of(pool, index);
        struct rank *rank = rank_of(pool, index);
        int64_t free_since = load_relaxed(&record->free_since);
        int64_t due = later(free_since, rank->checked_at) + period;
        /* With no constructor, an object that was never used has nothing in it to validate. */
        bool is_due = now >= due && (record->uses || pool->settings.supplied);
        if (now < due || (is_due && !weir__ledger_available(pool)))
            schedule->keepalive_due = earlier(schedule->keepalive_due, due);
        if (now < free_since + period)
            break;
        schedule->kept_alive = rank->number;
        call->work++;
        if (is_due && weir__ledger_available(pool)) {
            rank->checked_at = now;
            validate_free_object(pool, call, weir__ordered_remove(pool, index));
            validated++;
        }
    }
    schedule->kept_alive = 0;
    /* A sweep has taken some out of the order for now. */
    return schedule->keepalive_due =
               pool->ledger.cold.count ? soon : later(schedule->keepalive_due, soon);
}

static int64_t build_up_to_min_idle(weir_pool *pool, struct call *call, int64_t now) {
    const weir_config *config = &pool->settings.config;
    if (!take_up(pool, call, BUILDING_AHEAD, config->construct ? MOST_IN_A_HOOK : 1))
        return INT64_MAX;
    for (int steps = 0; !pool->shut_down && !is_being_sorted(pool); steps++) {
        /* Each of these other calls has an object that is about to be free. */
        size_t others = count_calls_at(pool, BUILDING_AHEAD) - 1 + count_calls_at(pool, VALIDATING);
        size_t missing = excess(config->min_idle, weir__count_free(pool) + others);
        size_t total = ledger_built(&pool->ledger) + min_size(missing, weir__ledger_room(pool));
        if (config->start_construct) {
            upkeep_of(pool)->idle_lacking =
                min_size(missing, weir__ledger_room(pool) + pool->ledger.held[BUILDING]);
            break;
        }
        if (total == ledger_built(&pool->ledger) || !weir__may_construct(pool))
            break;
        if (steps == MOST_BUILT)
            return now;
        if (config->construct ? weir__construct_free_object(pool, call, true)
                              : weir__build_ahead(pool, call, total))
            break;
    }
    return INT64_MAX;
}

static int64_t look_for_leaks(weir_pool *pool, struct call *call, int64_t now) {
    struct schedule *schedule = &upkeep_of(pool)->schedule;
    if (now < schedule->leaks_due)
        return schedule->leaks_due;
    if (!take_up(pool, call, REPORTING_LEAKS, 1))
        return INT64_MAX;
    unlock_and_serve(pool);
    int64_t next = weir__report_new_leaks(pool, now);
    pool_lock(pool);
    return schedule->leaks_due =
               later(next, now + pool->settings.config.leak_after_ns / LOOKS_PER_DURATION);
}

int64_t weir__maintain_pool(struct member *member) {
    weir_pool *pool = container_of(member, weir_pool, member);
    const weir_config *config = &pool->settings.config;
    struct call call;
    begin_call(pool, &call);
    int64_t now = weir__os_now(), next = now + MAINTAIN_AT_LEAST_EVERY_NS;
    if (config->max_idle_ns && upkeep_of(pool)->timed && pool->settings.batch)
        next = earlier(next, shut_if_load_is_light(pool, &call));
    if (config->max_idle_ns || config->max_lifetime_ns)
        next = earlier(next, age(pool, &call, now));
    if (config->keepalive_ns)
        next = earlier(next, keep_alive(pool, &call));
    if (config->min_idle)
        next = earlier(next, build_up_to_min_idle(pool, &call, now));
    if (config->leak_after_ns)
        next = earlier(next, look_for_leaks(pool, &call, now));
    /* Ending the call makes any attempt that is due. Callbacks that wait have no timer of their
     * own, and a construction can fail at any time, so a pool that backs off is looked at often. */
    int64_t attempt = weir__next_attempt(pool);
    if (config->backoff_ns)
        next =
            earlier(next, attempt > now && attempt < INT64_MAX
                              ? attempt
                              : now + later(config->backoff_ns, MAINTAIN_AT_LEAST_EVERY_NS / 20));
    next = weir__group_maintained(pool, now, next);
    end_call(pool, &call);
    return later(next - weir__os_now(), 0);
}

/* Does what is due as time passes. Each part returns the time at which it next will be. One call at
 * a time holds MAINTAINING, and has the schedule to itself. */
#include "upkeep.h"

#include "../os/os.h"
#include "../pool/grow.h"
#include "../pool/shrink.h"

enum {
    MOST_BUILT = 4,       /* by `construct` in one call */
    MOST_DESTRUCTED = 16, /* likewise; more in a large pool, since each call looks at all of it */
    MOST_TRIMMED = 32768, /* with no hook */
    LOOKS_PER_DURATION = 64, /* so that objects that fall due one by one are dealt with together */
};

struct ageing {
    int64_t now;
    size_t idle_to_keep; /* for `min_idle` */
};

static bool has_expired(const struct record *record, int64_t now) {
    return now >= load_relaxed(&record->expires);
}

static bool is_idle(const weir_pool *pool, int64_t free_since, int64_t now) {
    int64_t limit = pool->settings.config.max_idle_ns;
    return limit && now - free_since >= limit;
}

/* A sweep meets the hottest objects first, so those are the idle ones that stay. */
static enum verdict judge_by_age(weir_pool *pool, struct slot slot, void *context) {
    struct ageing *ageing = context;
    const struct record *record = record_of(pool, slot.index);
    if (has_expired(record, ageing->now) || slots_is_retired(&pool->slots, slot.index))
        return RETIRED;
    if (!is_idle(pool, load_relaxed(&record->free_since), ageing->now))
        return FIT;
    if (!ageing->idle_to_keep)
        return SURPLUS;
    ageing->idle_to_keep--;
    return FIT;
}

/* Reads the records first, which disturbs no cache, and sweeps only if some object is due. */
static int64_t age_each_object(weir_pool *pool, struct call *call) {
    const weir_config *config = &pool->settings.config;
    struct upkeep *upkeep = upkeep_of(pool);
    int64_t now = weir__ageing_now(pool), max_idle = config->max_idle_ns;
    int64_t lifetime = config->max_lifetime_ns;
    int64_t shortest = earlier(max_idle ? max_idle : lifetime, lifetime ? lifetime : max_idle);
    int64_t next = now + shortest - shortest / 8;
    size_t expired = 0, idle = 0, others = 0;
    for (uint32_t index = 0; index < pool->slots.used;
         index = slots_after(&pool->slots, index), call->work++, end_step(pool, call)) {
        const struct record *record = record_of(pool, index);
        int64_t free_since = load_relaxed(&record->free_since);
        if (!has_expired(record, now))
            next = earlier(next, load_relaxed(&record->expires));
        if (!free_since)
            continue;
        if (has_expired(record, now)) {
            expired++;
        } else if (is_idle(pool, free_since, now)) {
            idle++;
        } else {
            others++;
            next = max_idle ? earlier(next, free_since + max_idle) : next;
        }
    }
    struct ageing ageing = {now, excess(config->min_idle, others)};
    size_t due = expired + excess(idle, ageing.idle_to_keep);
    size_t most = max_size(MOST_DESTRUCTED, (expired + idle + others) / MOST_DESTRUCTED);
    if (due && weir__sweep(pool, call, judge_by_age, &ageing, most) == most && due > most)
        return now;
    /* Unplaced objects have no record. They were never wanted, and cost nothing to build again. */
    if (max_idle && pool->ledger.unplaced && now >= upkeep->unplaced_due) {
        weir__trim(pool, call, config->min_idle,
                   min_size(upkeep->demand.unneeded, pool->ledger.unplaced));
        upkeep->demand.unneeded = pool->ledger.unplaced;
        upkeep->unplaced_due = now + max_idle;
    }
    return later(next, now + shortest / LOOKS_PER_DURATION + 1);
}

static int64_t age_as_a_whole(weir_pool *pool, struct call *call, int64_t now) {
    const weir_config *config = &pool->settings.config;
    struct upkeep *upkeep = upkeep_of(pool);
    if (!upkeep->demand.unneeded)
        demand_end(&upkeep->demand, &pool->depot, ledger_built(&pool->ledger));
    size_t most = min_size(upkeep->demand.unneeded, MOST_TRIMMED);
    upkeep->demand.unneeded =
        weir__trim(pool, call, config->min_idle, most) < most ? 0 : upkeep->demand.unneeded - most;
    if (upkeep->demand.unneeded)
        return now;
    weir__empty_caches(pool, call);
    demand_begin(&upkeep->demand, &pool->depot, ledger_built(&pool->ledger));
    return now + config->max_idle_ns;
}

static int64_t build_up_to_min_idle(weir_pool *pool, struct call *call, int64_t now) {
    const weir_config *config = &pool->settings.config;
    for (int steps = 0; config->min_idle && !pool->shut_down; steps++) {
        size_t missing = excess(config->min_idle, weir__count_free(pool));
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
        if (config->construct ? weir__construct_ahead(pool, call)
                              : weir__build_ahead(pool, call, total))
            break;
    }
    return INT64_MAX;
}

int64_t weir__maintain_pool(struct member *member) {
    weir_pool *pool = container_of(member, weir_pool, member);
    const weir_config *config = &pool->settings.config;
    struct upkeep *upkeep = upkeep_of(pool);
    struct call call;
    begin_call(pool, &call);
    int64_t now = weir__os_now(), next = now + MAINTAIN_AT_LEAST_EVERY_NS;
    if (!pool->ledger.held[MAINTAINING]) {
        weir__call_hold(pool, &call, MAINTAINING, 1);
        if (config->max_idle_ns || config->max_lifetime_ns) {
            if (now >= upkeep->ageing_due)
                upkeep->ageing_due =
                    upkeep->timed ? age_each_object(pool, &call) : age_as_a_whole(pool, &call, now);
            next = earlier(next, upkeep->ageing_due);
        }
        next = earlier(next, build_up_to_min_idle(pool, &call, now));
        if (config->leak_after_ns && now >= upkeep->leaks_due) {
            unlock_and_serve(pool);
            upkeep->leaks_due = later(weir__report_new_leaks(pool, now),
                                      now + config->leak_after_ns / LOOKS_PER_DURATION);
            pool_lock(pool);
        }
        next = config->leak_after_ns ? earlier(next, upkeep->leaks_due) : next;
    }
    /* Ending the call makes any attempt that is due. Callbacks that wait have no timer of their
     * own, and a construction can fail at any time, so a pool that backs off is looked at often. */
    int64_t attempt = weir__next_attempt(pool);
    if (config->backoff_ns)
        next =
            earlier(next, attempt > now && attempt < INT64_MAX
                              ? attempt
                              : now + later(config->backoff_ns, MAINTAIN_AT_LEAST_EVERY_NS / 20));
    end_call(pool, &call);
    return later(next - weir__os_now(), 0);
}

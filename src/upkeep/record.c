/* Follows each object from its construction on. Its record has its times and its holder, and from
 * those come the verdicts: too old, or rejected by `validate`. The user's trace hooks run here too.
 * Except where an object is built or destructed, the caller holds it and has no lock. */
#include "upkeep.h"

#include "../os/annotate.h"
#include "../os/os.h"

#define HAS_BEEN_USED (UINT32_C(1) << 31)

int64_t weir__ageing_now(const weir_pool *pool) {
    const weir_config *config = &pool->settings.config;
    if (!config->max_idle_ns && !config->max_lifetime_ns && !config->validate_after_ns &&
        !config->keepalive_ns && !config->group)
        return 1;
    return later(upkeep_of(pool)->coarse ? weir__os_coarse_now() : weir__os_now(), 1);
}

void weir__note_built(weir_pool *pool, struct slot slot) {
    if (!pool->settings.record_size)
        return;
    struct record *record = record_of(pool, slot.index);
    record->serial = add_relaxed(&pool->serial, 1) + 1;
    record->uses = 0;
    if (pool->settings.ordered)
        rank_of(pool, slot.index)->number = 0;
    if (!upkeep_of(pool)->timed)
        return;
    /* Lifetimes are spread, so that objects that were built together do not all go together. */
    int64_t now = weir__ageing_now(pool), lifetime = pool->settings.config.max_lifetime_ns;
    uint64_t random = mix_bits(pool->settings.secret + record->serial);
    int64_t less = (int64_t)(random % (uint64_t)(lifetime / 8 + 1));
    store_relaxed(&record->expires, lifetime ? now + lifetime - less : INT64_MAX);
    store_relaxed(&record->free_since, now);
}

void weir__note_destructing(weir_pool *pool, struct slot slot) {
    if (pool->settings.record_size)
        store_relaxed(&record_of(pool, slot.index)->free_since, 0);
}

bool weir__fails_validation(weir_pool *pool, void *object) {
    const weir_config *config = &pool->settings.config;
    struct os_caller caller = weir__os_enter_hook();
    if (pool->settings.watched)
        weir__annotate_arguments();
    bool failed = config->validate(object, config->context);
    weir__os_leave_hook(caller);
    return failed;
}

/* An object that was built for this caller is fit however soon it would expire, and is not
 * validated. So a `validate` that always fails cannot keep an acquire going for ever. */
enum verdict weir__judge_by_record(weir_pool *pool, struct slot slot, const struct caller *caller) {
    const weir_config *config = &pool->settings.config;
    const struct record *record = record_of(pool, slot.index);
    bool built_for_caller = caller->started && (int32_t)(record->serial - caller->since) > 0;
    if (!record->uses && (!pool->settings.supplied || built_for_caller))
        return FIT;
    int64_t now = config->max_lifetime_ns || config->validate_after_ns ? weir__ageing_now(pool) : 0;
    if (now >= load_relaxed(&record->expires))
        return RETIRED;
    bool due = !config->validate_after_ns ||
               now - load_relaxed(&record->free_since) >= config->validate_after_ns;
    return config->validate && due && weir__fails_validation(pool, slot.object) ? INVALID : FIT;
}

static void record_acquire(weir_pool *pool, struct slot slot, const void *site) {
    struct record *record = record_of(pool, slot.index);
    size_t sample = pool->settings.config.leak_sample;
    uint32_t uses = record->uses & ~HAS_BEEN_USED;
    record->uses = (uses + 1) | HAS_BEEN_USED;
    if (pool->settings.ordered)
        rank_of(pool, slot.index)->number = 0;
    struct meter *meter = &upkeep_of(pool)->meter;
    store_relaxed(&record->free_since,
                  meter->tallies ? -weir__meter_acquire(meter, slot.index) : 0);
    if (sample && (uses + slot.index) % sample == 0) {
        /* Release: these pair with the acquires in leaks.c. Whoever sees the time sees its holder,
         * and whoever sees a later holder sees that the time has changed. */
        store_release(&record->site, site);
        store_release(&record->thread, weir__thread_number());
        store_release(&record->held_since, later(weir__os_now(), 1));
    }
}

void weir__note_acquired(weir_pool *pool, struct slot slot, const struct caller *caller) {
    const weir_config *config = &pool->settings.config;
    if (pool->settings.record_size)
        record_acquire(pool, slot, caller->site);
    if (config->on_acquire) {
        struct os_caller saved = weir__os_enter_hook();
        weir__annotate_arguments();
        config->on_acquire(slot.object, config->object_size, pool->settings.given_name,
                           config->context);
        weir__os_leave_hook(saved);
    }
}

void weir__note_released(weir_pool *pool, struct slot slot) {
    const weir_config *config = &pool->settings.config;
    if (config->on_release) {
        struct os_caller caller = weir__os_enter_hook();
        weir__annotate_arguments();
        config->on_release(slot.object, pool->settings.given_name, config->context);
        weir__os_leave_hook(caller);
    }
    if (!pool->settings.record_size)
        return;
    struct record *record = record_of(pool, slot.index);
    store_relaxed(&record->held_since, 0);
    struct upkeep *upkeep = upkeep_of(pool);
    int64_t now = weir__ageing_now(pool), stamp = load_relaxed(&record->free_since);
    if (upkeep->meter.tallies && stamp < 0)
        weir__meter_release(&upkeep->meter, slot.index, -stamp,
                            upkeep->coarse && now > 1 ? now : 0);
    store_relaxed(&record->free_since, now);
}

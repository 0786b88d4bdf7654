/* Keeps each object's record and its bit, and calls the trace hooks. */
#include "observe.h"

#include "../os/annotate.h"

#define HAS_BEEN_USED (UINT32_C(1) << 31)

void weir__observe_built(weir_pool *pool, struct slot slot) {
    if (!pool->settings.recorded)
        return;
    struct record *record = slots_record(&pool->slots, slot.index);
    record->serial = add_relaxed(&pool->serial, 1) + 1;
    record->uses = 0;
    if (!pool->settings.timed)
        return;
    /* Lifetimes are spread, so that objects that were built together do not all go together. */
    int64_t now = ageing_now(&pool->settings), lifetime = pool->settings.config.max_lifetime_ns;
    uint64_t random = mix_bits(pool->settings.secret + record->serial);
    int64_t less = (int64_t)(random % (uint64_t)(lifetime / 8 + 1));
    store_relaxed(&record->expires, lifetime ? now + lifetime - less : INT64_MAX);
    store_relaxed(&record->free_since, now);
}

static void record_acquire(weir_pool *pool, struct slot slot, const void *site) {
    struct record *record = slots_record(&pool->slots, slot.index);
    size_t sample = pool->settings.config.leak_sample;
    uint32_t uses = record->uses & ~HAS_BEEN_USED;
    record->uses = (uses + 1) | HAS_BEEN_USED;
    store_relaxed(&record->free_since, 0);
    if (sample && (uses + slot.index) % sample == 0) {
        /* Release: these pair with the acquires in leaks.c. Whoever sees the time sees its holder,
         * and whoever sees a later holder sees that the time has changed. */
        store_release(&record->site, site);
        store_release(&record->thread, weir__thread_number());
        store_release(&record->held_since, later(weir__os_now(), 1));
    }
}

/* Only its holder changes an object's bit, so adding it sets it and subtracting it clears it. */
static void track(weir_pool *pool, struct slot slot, bool in_use) {
    uint64_t bit = UINT64_C(1) << slot.index % 64;
    if (pool->settings.config.flags & WEIR_TRACK_LIVE)
        add_relaxed(slots_live_word(&pool->slots, slot.index), in_use ? bit : -bit);
}

void weir__observe_acquired(weir_pool *pool, struct slot slot, const void *site) {
    const weir_config *config = &pool->settings.config;
    if (pool->settings.recorded)
        record_acquire(pool, slot, site);
    track(pool, slot, true);
    if (config->on_acquire) {
        struct os_caller caller = weir__os_enter_hook();
        weir__annotate_arguments();
        config->on_acquire(slot.object, config->object_size, pool->settings.given_name,
                           config->context);
        weir__os_leave_hook(caller);
    }
}

bool weir__observe_released(weir_pool *pool, struct slot slot) {
    const weir_config *config = &pool->settings.config;
    track(pool, slot, false);
    if (config->on_release) {
        struct os_caller caller = weir__os_enter_hook();
        weir__annotate_arguments();
        config->on_release(slot.object, pool->settings.given_name, config->context);
        weir__os_leave_hook(caller);
    }
    if (!pool->settings.recorded)
        return false;
    struct record *record = slots_record(&pool->slots, slot.index);
    store_relaxed(&record->held_since, 0);
    if (!pool->settings.timed)
        return false;
    int64_t now = ageing_now(&pool->settings);
    store_relaxed(&record->free_since, now);
    return now >= load_relaxed(&record->expires);
}

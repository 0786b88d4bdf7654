/* Judges objects as they come and go, and gets rid of the unfit. */
#include "screen.h"

#include "../os/annotate.h"
#include "object.h"
#include "observe.h"

enum verdict weir__judge_released(const weir_pool *pool, struct slot slot) {
    if (!pool_has_unfit(pool))
        return FIT;
    if (slots_is_retired(&pool->slots, slot.index))
        return RETIRED;
    return load_relaxed(&pool->depot.mode) & MODE_SURPLUS ? SURPLUS : FIT;
}

static bool fails_validation(weir_pool *pool, void *object) {
    const weir_config *config = &pool->settings.config;
    struct os_caller caller = weir__os_enter_hook();
    if (pool->settings.watched)
        weir__annotate_arguments();
    bool failed = config->validate(object, config->context);
    weir__os_leave_hook(caller);
    return failed;
}

enum verdict weir__judge_acquired(weir_pool *pool, struct slot slot, const struct asker *asker) {
    const struct settings *settings = &pool->settings;
    const weir_config *config = &settings->config;
    enum verdict verdict = weir__judge_released(pool, slot);
    if (verdict != FIT || (!config->validate && !config->max_lifetime_ns))
        return verdict;
    const struct record *record = slots_record(&pool->slots, slot.index);
    if (!record->uses &&
        (!settings->costly || (asker->building && (int32_t)(record->serial - asker->since) > 0)))
        return FIT;
    int64_t now = config->max_lifetime_ns || config->validate_after_ns ? ageing_now(settings) : 0;
    if (now >= load_relaxed(&record->expires))
        return RETIRED;
    bool due = !config->validate_after_ns ||
               now - load_relaxed(&record->free_since) >= config->validate_after_ns;
    return config->validate && due && fails_validation(pool, slot.object) ? INVALID : FIT;
}

void weir__accept(weir_pool *pool, struct slot slot, const struct asker *asker) {
    if (pool->settings.observed)
        weir__observe_acquired(pool, slot, asker->site);
}

void weir__keep_if_fit(weir_pool *pool, struct call *call, struct slot slot, enum verdict verdict) {
    bool shedding = weir__ledger_sheds_on_release(pool);
    if (verdict == FIT || verdict == SURPLUS)
        verdict = slots_is_retired(&pool->slots, slot.index) ? RETIRED : shedding ? SURPLUS : FIT;
    if (verdict == FIT) {
        chain_append(&pool->ledger.hot, &pool->slots.links, slot.index);
        return;
    }
    weir__object_destruct(pool, call, slot, shedding ? SHEDDING : DESTRUCTING);
    pool->counts.discarded += verdict == SPOILED;
    pool->counts.retired += verdict == RETIRED;
    pool->counts.invalid += verdict == INVALID;
    pool->counts.trimmed += verdict == SURPLUS;
}

static void begin_disposing(weir_pool *pool, struct call *call, struct slot slot,
                            enum verdict verdict) {
    weir__call_begin(pool, call);
    pool_draw(pool, NULL, SIZE_MAX);
    weir__keep_if_fit(pool, call, slot, verdict);
}

void weir__dispose(weir_pool *pool, struct slot slot, enum verdict verdict) {
    struct call call;
    begin_disposing(pool, &call, slot, verdict);
    weir__call_end(pool, &call);
}

void weir__begin_rejecting(weir_pool *pool, struct call *call, struct slot slot,
                           enum verdict verdict) {
    object_end_use(pool, slot);
    object_put_away(pool, slot.object, false);
    begin_disposing(pool, call, slot, verdict);
}

void weir__reject(weir_pool *pool, struct slot slot, enum verdict verdict) {
    struct call call;
    weir__begin_rejecting(pool, &call, slot, verdict);
    weir__call_end(pool, &call);
}

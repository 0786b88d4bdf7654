/* The limits and defaults of those fields. */
#include "upkeep.h"

#define USUAL_BACKOFF_NS INT64_C(10000000)
#define USUAL_MAX_BACKOFF_NS INT64_C(1000000000)
/* With less, the call that reports a failure could start the next attempt, and so never end. */
#define SHORTEST_BACKOFF_NS INT64_C(100000)
/* Beside this, the coarse clock's error is small. */
#define COARSE_ENOUGH_NS INT64_C(500000000)
/* About 70 years. It stands in for anything longer, so that sums of times cannot overflow. */
#define LONGEST_NS (INT64_MAX / 4)

static const char *check_times(const weir_config *config) {
    if (config->max_idle_ns < 0)
        return "max_idle_ns must not be negative";
    if (config->max_lifetime_ns < 0)
        return "max_lifetime_ns must not be negative";
    if (config->validate_after_ns < 0)
        return "validate_after_ns must not be negative";
    if (config->backoff_ns < 0)
        return "backoff_ns must not be negative";
    if (config->max_backoff_ns < 0)
        return "max_backoff_ns must not be negative";
    if (config->leak_after_ns < 0)
        return "leak_after_ns must not be negative";
    return NULL;
}

static const char *check_ageing(const weir_config *config) {
    if (config->min_idle > (config->capacity ? config->capacity : WEIR_MAX_OBJECTS))
        return "min_idle must be at most capacity, and at most WEIR_MAX_OBJECTS (268435454)";
    if (config->validate_after_ns && !config->validate)
        return "validate_after_ns has no effect without validate";
    if (config->validate && (config->prototype || config->flags & WEIR_WIPE))
        return "validate cannot be used with prototype or WEIR_WIPE, which leave it nothing to see";
    if (config->growth == WEIR_GROW_NEVER && !config->min_idle &&
        (config->max_idle_ns || config->max_lifetime_ns))
        return "max_idle_ns and max_lifetime_ns need min_idle under WEIR_GROW_NEVER, or the pool "
               "would empty for good";
    if (config->leak_after_ns && !config->leak_sample)
        return "leak_after_ns has no effect without leak_sample";
    if (config->on_leak && !config->leak_sample)
        return "on_leak has no effect without leak_sample";
    return NULL;
}

static const char *check_construction(const weir_config *config) {
    bool deferred = config->start_construct, costly = deferred || config->construct;
    if (deferred && config->construct)
        return "start_construct cannot be used with construct";
    if (deferred && config->growth != WEIR_GROW_DEFAULT && config->growth != WEIR_GROW_NEVER)
        return "growth must be WEIR_GROW_DEFAULT or WEIR_GROW_NEVER with start_construct: "
               "min_idle builds ahead";
    if (config->max_constructing && !costly)
        return "max_constructing has no effect without construct or start_construct";
    if (config->backoff_ns && !costly)
        return "backoff_ns has no effect without construct or start_construct";
    if (config->max_backoff_ns && !config->backoff_ns && !deferred)
        return "max_backoff_ns has no effect without backoff_ns or start_construct";
    if (config->max_backoff_ns && config->max_backoff_ns < config->backoff_ns)
        return "max_backoff_ns must be at least backoff_ns";
    return NULL;
}

const char *weir__check_upkeep(const weir_config *config) {
    const char *error = check_times(config);
    return error || (error = check_ageing(config)) ? error : check_construction(config);
}

void weir__settings_for_upkeep(struct settings *settings) {
    weir_config *config = &settings->config;
    if (config->start_construct && !config->backoff_ns)
        config->backoff_ns = config->max_backoff_ns
                                 ? earlier(USUAL_BACKOFF_NS, config->max_backoff_ns)
                                 : USUAL_BACKOFF_NS;
    if (config->start_construct)
        config->backoff_ns = later(config->backoff_ns, SHORTEST_BACKOFF_NS);
    config->max_backoff_ns = later(
        config->max_backoff_ns ? config->max_backoff_ns : USUAL_MAX_BACKOFF_NS, config->backoff_ns);
    int64_t *times[] = {&config->max_idle_ns,       &config->max_lifetime_ns,
                        &config->validate_after_ns, &config->leak_after_ns,
                        &config->backoff_ns,        &config->max_backoff_ns};
    settings->coarse = true;
    for (size_t i = 0; i < sizeof times / sizeof *times; i++) {
        *times[i] = earlier(*times[i], LONGEST_NS);
        settings->coarse &= i > 2 || !*times[i] || *times[i] >= COARSE_ENOUGH_NS;
    }
    settings->costly = config->construct || config->start_construct;
    /* Objects that no hook tells apart age as a whole, with no clock on a hit. */
    settings->timed = config->validate || config->max_lifetime_ns ||
                      (config->max_idle_ns && (settings->costly || config->destruct));
    settings->recorded = settings->timed || config->leak_sample || config->start_construct;
}

/* Where a user's pool begins. This checks the fields that a plain pool does not know, fills in
 * their defaults, and gives the pool an upkeep if any of them asks for one. */
#include "construct.h"

#include "../live/handles.h"
#include <errno.h>

#define USUAL_BACKOFF_NS INT64_C(10000000)
#define USUAL_MAX_BACKOFF_NS INT64_C(1000000000)
/* With less, the call that reports a failure could start the next attempt, and so never end. */
#define SHORTEST_BACKOFF_NS INT64_C(100000)
/* Beside this, the coarse clock's error is small. */
#define COARSE_ENOUGH_NS INT64_C(500000000)
/* About 70 years. It stands in for anything longer, so that sums of times cannot overflow. */
#define LONGEST_NS (INT64_MAX / 4)

enum { FEW_OBJECTS = 256 };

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
    if (config->keepalive_ns < 0)
        return "keepalive_ns must not be negative";
    return NULL;
}

static const char *check_ageing(const weir_config *config) {
    if (config->min_idle > (config->capacity ? config->capacity : WEIR_MAX_OBJECTS))
        return "min_idle must be at most capacity, and at most WEIR_MAX_OBJECTS (268435454)";
    if (config->validate_after_ns && !config->validate)
        return "validate_after_ns has no effect without validate";
    if (config->keepalive_ns && !config->validate)
        return "keepalive_ns has no effect without validate";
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
    if (costly && config->prototype)
        return "prototype cannot be used with construct, whose work it would overwrite";
    if (costly && config->flags & WEIR_WIPE)
        return "flags cannot have WEIR_WIPE with construct, whose work it would erase";
    if (costly && config->flags & WEIR_COMPACT)
        return "flags cannot have WEIR_COMPACT with construct, whose work it would overwrite";
    if (config->start_reset && !costly)
        return "start_reset needs construct or start_construct";
    if (deferred && config->construct)
        return "start_construct cannot be used with construct";
    if (deferred && config->growth != WEIR_GROW_DEFAULT && config->growth != WEIR_GROW_NEVER)
        return "growth must be WEIR_GROW_DEFAULT or WEIR_GROW_NEVER with start_construct: "
               "min_idle builds ahead";
    if (config->max_constructing && !costly)
        return "max_constructing has no effect without construct or start_construct";
    if (config->backoff_ns && !costly)
        return "backoff_ns has no effect without construct or start_construct";
    if (config->flags & WEIR_FAIL_FAST && !costly)
        return "WEIR_FAIL_FAST in flags has no effect without construct or start_construct";
    if (config->max_backoff_ns && !config->backoff_ns && !deferred)
        return "max_backoff_ns has no effect without backoff_ns or start_construct";
    if (config->max_backoff_ns && config->max_backoff_ns < config->backoff_ns)
        return "max_backoff_ns must be at least backoff_ns";
    return NULL;
}

static bool needs_order(const weir_config *config) {
    return config->group || config->keepalive_ns || config->flags & WEIR_FIFO;
}

static const char *check_order(const weir_config *config) {
    if (needs_order(config) && config->cache_size && config->cache_size != WEIR_NO_CACHE)
        return "cache_size has no effect with group, keepalive_ns or WEIR_FIFO, which use no "
               "caches";
    if (config->group && config->growth == WEIR_GROW_NEVER && !config->min_idle)
        return "group needs min_idle under WEIR_GROW_NEVER, or other members would empty the pool "
               "for good";
    return NULL;
}

static const char *check_upkeep(const weir_config *config) {
    const char *error = check_times(config);
    return error || (error = check_ageing(config)) || (error = check_order(config))
               ? error
               : check_construction(config);
}

static const char *check_config(struct settings *settings, const weir_config *config) {
    const char *error = weir__settings_from(settings, config);
    return error ? error : check_upkeep(config);
}

const char *weir_config_error(const weir_config *config) {
    struct settings settings;
    return check_config(&settings, config);
}

size_t weir_memory_needed(const weir_config *config) {
    return config && !check_upkeep(config) ? weir__memory_needed(config) : 0;
}

/* Returns whether the coarse clock will do. */
static bool choose_times(weir_config *config) {
    if (config->start_construct && !config->backoff_ns)
        config->backoff_ns = config->max_backoff_ns
                                 ? earlier(USUAL_BACKOFF_NS, config->max_backoff_ns)
                                 : USUAL_BACKOFF_NS;
    if (config->start_construct)
        config->backoff_ns = later(config->backoff_ns, SHORTEST_BACKOFF_NS);
    config->max_backoff_ns = later(
        config->max_backoff_ns ? config->max_backoff_ns : USUAL_MAX_BACKOFF_NS, config->backoff_ns);
    int64_t *times[] = {&config->max_idle_ns,       &config->max_lifetime_ns,
                        &config->validate_after_ns, &config->keepalive_ns,
                        &config->leak_after_ns,     &config->backoff_ns,
                        &config->max_backoff_ns};
    bool coarse = true;
    for (size_t i = 0; i < sizeof times / sizeof *times; i++) {
        *times[i] = earlier(*times[i], LONGEST_NS);
        coarse &= i > 3 || !*times[i] || *times[i] >= COARSE_ENOUGH_NS;
    }
    return coarse;
}

static bool needs_maintenance(const weir_config *config) {
    return config->min_idle || config->max_idle_ns || config->max_lifetime_ns ||
           config->backoff_ns || config->leak_after_ns || config->keepalive_ns;
}

/* To count uses makes every acquire and release a call, which takes many times as long as a hit. So
 * a pool whose hits could be inline does that only if its objects are scarce. Callers then wait for
 * them, and the time held says why. */
static bool is_metered(const struct upkeep *upkeep, const struct settings *settings) {
    const weir_config *config = &settings->config;
    if (upkeep->timed && config->max_idle_ns) /* ageing goes by the count of acquires */
        return true;
    bool scarce = (config->capacity && config->capacity <= FEW_OBJECTS) ||
                  config->start_construct || config->max_constructing;
    return !(config->flags & WEIR_UNMETERED) &&
           (upkeep->timed || (settings->supplied && (scarce || settings->observed)));
}

/* A group must see each object built, so a member that has no hook for that is given this one. */
static int construct_nothing(void *object, void *context) {
    (void)object, (void)context;
    return 0;
}

static void plan_order(struct upkeep *upkeep, struct settings *settings) {
    weir_config *config = &settings->config;
    settings->ordered = true;
    config->cache_size = WEIR_NO_CACHE;
    if (!config->group)
        return;
    settings->lock = &config->group->lock;
    upkeep->seat.tells_room = config->construct;
    if (!config->construct && !config->start_construct)
        config->construct = construct_nothing;
}

/* Tells the pool what it is to leave to the upkeep. False if that is nothing. */
static bool plan_upkeep(struct upkeep *upkeep, struct settings *settings) {
    weir_config *config = &settings->config;
    *upkeep = (struct upkeep){.coarse = choose_times(config)};
    if (needs_order(config))
        plan_order(upkeep, settings);
    settings->supplied = config->construct || config->start_construct;
    upkeep->timed = settings->ordered || config->validate || config->max_lifetime_ns ||
                    (config->max_idle_ns && (settings->supplied || config->destruct));
    settings->gauged = config->max_idle_ns && !upkeep->timed;
    settings->observed = upkeep->timed || config->leak_sample || config->on_acquire ||
                         config->on_release || config->start_reset;
    upkeep->metered = is_metered(upkeep, settings);
    settings->observed |= upkeep->metered;
    if (upkeep->timed || upkeep->metered || config->leak_sample || config->start_construct ||
        config->start_reset)
        settings->record_size =
            sizeof(struct record) + (settings->ordered ? sizeof(struct rank) : 0);
    return settings->supplied || settings->observed || needs_maintenance(config);
}

/* Ties a new pool to its upkeep and its group. False if out of memory. */
static bool start_upkeep(weir_pool *pool) {
    struct upkeep *upkeep = upkeep_of(pool);
    const weir_config *config = &pool->settings.config;
    upkeep->promised.arbiter = &pool->arbiter;
    pool->member.maintain = needs_maintenance(config) ? weir__maintain_pool : NULL;
    pool->arbiter.moved = weir__waiter_moved;
    return (!config->group || weir__group_join(pool)) &&
           (!upkeep->metered || weir__meter_open(pool, &upkeep->meter));
}

weir_pool *weir_create(const weir_config *config) {
    struct settings settings;
    struct upkeep upkeep;
    if (check_config(&settings, config)) {
        errno = EINVAL;
        return NULL;
    }
    bool has_upkeep = plan_upkeep(&upkeep, &settings);
    weir_pool *pool = weir__pool_create(&settings, has_upkeep ? &upkeep : NULL, sizeof upkeep);
    if (!pool) {
        errno = ENOMEM;
        return NULL;
    }
    weir__handles_init(pool);
    pool->arbiter.screen = config->group ? weir__screen_for_member : weir__screen_answer;
    int error = !has_upkeep || start_upkeep(pool) ? weir_reserve(pool, config->initial) : ENOMEM;
    if (error && error != EINPROGRESS) {
        weir_destroy(pool);
        errno = error;
        return NULL;
    }
    weir__registry_list(&pool->member, WEIR_KIND_POOL, pool, pool->settings.config.name);
    return pool;
}

/* Every limit and default of weir_config. */
#include "config.h"

#include "../base/base.h"
#include "../os/annotate.h"
#include "../os/os.h"

#define LARGEST_OBJECT (SIZE_MAX / 8)
#define LARGEST_POOL (SIZE_MAX / 2)

enum {
    ALL_FLAGS = WEIR_UNCHECKED | WEIR_WIPE | WEIR_HUGE_PAGES | WEIR_NO_MEMBARRIER,
    LARGEST_ALIGNMENT = 1 << 30,
    LARGEST_CACHE = 65536,
    /* From here, padding a generation to the alignment would waste too much. */
    SIDE_TABLE_ALIGNMENT = 256,
    RED_ZONE = 16,
    /* Exchanging a batch costs about as much as 40 cache hits, whatever its size. */
    USUAL_BATCH = 512,
    BATCH_BYTES = 512 * 1024,
};

static const char *check_sizes(const weir_config *config) {
    if (!config->object_size || config->object_size > LARGEST_OBJECT)
        return "object_size must be from 1 to SIZE_MAX / 8";
    if (config->alignment & (config->alignment - 1) || config->alignment > LARGEST_ALIGNMENT)
        return "alignment must be 0 or a power of two, at most 2^30";
    if (config->capacity > WEIR_MAX_OBJECTS)
        return "capacity must be at most WEIR_MAX_OBJECTS (268435454)";
    if (config->initial > WEIR_MAX_OBJECTS)
        return "initial must be at most WEIR_MAX_OBJECTS (268435454)";
    if (config->capacity && config->initial > config->capacity)
        return "initial must be at most capacity";
    if (config->cache_size > LARGEST_CACHE && config->cache_size != WEIR_NO_CACHE)
        return "cache_size must be at most 65536, or WEIR_NO_CACHE";
    return NULL;
}

static const char *check_choices(const weir_config *config) {
    if (config->flags & ~(unsigned)ALL_FLAGS)
        return "flags has a bit that is not one of the WEIR_ flags";
    if ((unsigned)config->growth > WEIR_GROW_CUSTOM)
        return "growth must be one of the WEIR_GROW_ values";
    if (config->growth == WEIR_GROW_STEP &&
        (!config->grow_step || config->grow_step > WEIR_MAX_OBJECTS))
        return "grow_step must be from 1 to WEIR_MAX_OBJECTS (268435454) with WEIR_GROW_STEP";
    if (config->growth == WEIR_GROW_CUSTOM && !config->grow)
        return "grow must be set with WEIR_GROW_CUSTOM";
    if (config->growth == WEIR_GROW_DEFAULT && config->grow_step)
        return "grow_step has no effect unless growth is WEIR_GROW_STEP";
    if (config->growth == WEIR_GROW_DEFAULT && config->grow)
        return "grow has no effect unless growth is WEIR_GROW_CUSTOM";
    if (config->construct && config->prototype)
        return "prototype cannot be used with construct, whose work it would overwrite";
    if (config->construct && config->flags & WEIR_WIPE)
        return "flags cannot have WEIR_WIPE with construct, whose work it would erase";
    return NULL;
}

static struct layout lay_out(const weir_config *config) {
    struct layout layout = {
        .size = config->object_size,
        .alignment = config->alignment,
        .checked = !(config->flags & WEIR_UNCHECKED),
        .guarded = weir__annotate_checks_memory(),
    };
    /* Whole cache lines keep threads that hold neighbouring objects out of each other's way. */
    if (!layout.alignment)
        layout.alignment = layout.size >= CACHE_LINE ? CACHE_LINE : _Alignof(max_align_t);

    size_t end = layout.size;
    if (layout.guarded) {
        end = round_up(end, RED_ZONE) + RED_ZONE;
    } else if (layout.checked && layout.alignment < SIDE_TABLE_ALIGNMENT) {
        layout.trailer = round_up(end, sizeof(uint32_t));
        end = layout.trailer + sizeof(uint32_t);
    }
    layout.stride = round_up(end, layout.alignment);

    uintptr_t odd = layout.stride;
    for (; odd % 2 == 0; odd /= 2)
        layout.shift++;
    /* Newton's method: each round doubles the number of bits that are right. */
    for (layout.inverse = odd; odd * layout.inverse != 1;)
        layout.inverse *= 2 - odd * layout.inverse;
    return layout;
}

/* Slots start on their alignment, and on that of a generation. */
static size_t start_alignment(const struct layout *layout) {
    return max_size(layout->alignment, sizeof(uint32_t));
}

/* Aligns the caller's memory, and limits the pool to what it holds. */
static const char *fit_memory(struct settings *settings) {
    weir_config *config = &settings->config;
    if (!config->memory != !config->memory_size)
        return "memory and memory_size must be set together";
    if (!config->memory)
        return NULL;
    if (config->memory_size - 1 > UINTPTR_MAX - (uintptr_t)config->memory)
        return "memory_size must not reach past the end of the address space";

    size_t skipped = -(uintptr_t)config->memory & (start_alignment(&settings->layout) - 1);
    size_t fit = excess(config->memory_size, skipped) / settings->layout.stride;
    if (!fit || fit < config->capacity || fit < config->initial)
        return "memory_size must hold capacity, initial and at least one object: "
               "see weir_memory_needed()";
    config->memory = (char *)config->memory + skipped;
    settings->most_objects = min_size(fit, settings->most_objects);
    if (!config->capacity)
        config->capacity = settings->most_objects;
    return NULL;
}

/* Two batches. If caches could hold most of a bounded pool, it would be drained all the time. */
static size_t choose_cache_size(const weir_config *config, const struct layout *layout) {
    /* TSan sees the memcpy of a batch but not the atomics around it, and would report a race. */
    if (config->cache_size == WEIR_NO_CACHE || weir__annotate_checks_races())
        return 0;
    if (config->cache_size)
        return config->cache_size;
    size_t batch = min_size(USUAL_BATCH, BATCH_BYTES / layout->stride);
    size_t bound = config->capacity;
    if (config->growth == WEIR_GROW_NEVER && config->initial)
        bound = config->initial;
    if (bound)
        batch = min_size(batch, bound / (4 * weir__os_cpu_count()));
    return 2 * max_size(batch, 1);
}

/* All that does not depend on the caller's memory. */
static const char *read_config(struct settings *settings, const weir_config *given, size_t size) {
    weir_config *config = &settings->config;
    if (!given)
        return "the config must not be NULL";
    if (!copy_sized(config, sizeof *config, given, size))
        return "the config sets a field that is newer than this library (" WEIR_VERSION ")";
    const char *error = check_sizes(config);
    if (error || (error = check_choices(config)))
        return error;

    settings->layout = lay_out(config);
    settings->most_objects = min_size(WEIR_MAX_OBJECTS, LARGEST_POOL / settings->layout.stride);
    if (config->capacity > settings->most_objects)
        return "capacity times object_size, with padding, must be at most SIZE_MAX / 2";
    if (config->initial > settings->most_objects)
        return "initial times object_size, with padding, must be at most SIZE_MAX / 2";
    return NULL;
}

const char *weir__settings_from(struct settings *settings, const weir_config *config, size_t size) {
    const char *error = read_config(settings, config, size);
    if (error || (error = fit_memory(settings)))
        return error;

    weir_config *own = &settings->config;
    const struct layout *layout = &settings->layout;
    if (own->growth == WEIR_GROW_DEFAULT && !own->construct)
        own->growth = WEIR_GROW_GEOMETRIC;
    settings->cache_size = (uint32_t)choose_cache_size(own, layout);
    settings->watched = layout->guarded || weir__annotate_checks_races();
    bool plain = !settings->watched && (layout->trailer || !layout->checked);
    settings->plain_acquire = plain && !own->prototype;
    settings->plain_release = plain && !own->reset && !(own->flags & WEIR_WIPE);
    return NULL;
}

const char *weir_config_error_sized(const weir_config *config, size_t size) {
    struct settings settings;
    return weir__settings_from(&settings, config, size);
}

size_t weir_memory_needed_sized(const weir_config *config, size_t size) {
    struct settings settings;
    if (read_config(&settings, config, size))
        return 0;
    size_t count = max_size(settings.config.capacity, settings.config.initial);
    return count ? count * settings.layout.stride + start_alignment(&settings.layout) - 1 : 0;
}

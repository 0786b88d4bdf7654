/* Every limit and default of a plain pool. */
#include "config.h"

#include "../base/sync.h"
#include "../base/tuning.h"
#include "../os/annotate.h"
#include "../os/os.h"

#define LARGEST_OBJECT (SIZE_MAX / 8)
#define LARGEST_POOL (SIZE_MAX / 2)

enum {
    ALL_FLAGS = WEIR_UNCHECKED | WEIR_WIPE | WEIR_HUGE_PAGES | WEIR_NO_MEMBARRIER | WEIR_COMPACT |
                WEIR_TRACK_LIVE | WEIR_FIFO | WEIR_FAIL_FAST | WEIR_UNMETERED,
    LARGEST_ALIGNMENT = 1 << 30,
    LARGEST_CACHE = 65536,
    /* From here, padding a mark to the alignment would waste too much. */
    SIDE_TABLE_ALIGNMENT = 256,
    RED_ZONE = 16,
    /* Exchanging a batch costs about as much as 40 cache hits, whatever its size. */
    USUAL_BATCH = 512,
    BATCH_BYTES = 512 * 1024,
    /* At a multiple of this stride, objects compete for a few sets of the processor's cache. */
    CROWDED_STRIDE = 512,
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
    if (config->growth != WEIR_GROW_STEP && config->grow_step)
        return "grow_step has no effect unless growth is WEIR_GROW_STEP";
    if (config->growth != WEIR_GROW_CUSTOM && config->grow)
        return "grow has no effect unless growth is WEIR_GROW_CUSTOM";
    if (config->allocator && (!config->allocator->allocate || !config->allocator->deallocate))
        return "allocator must have both allocate and deallocate";
    if (config->allocator && !config->memory && config->flags & WEIR_HUGE_PAGES)
        return "flags cannot have WEIR_HUGE_PAGES with allocator, which chooses the pages";
    if (config->flags & WEIR_UNCHECKED && config->flags & WEIR_COMPACT)
        return "flags cannot have both WEIR_COMPACT and WEIR_UNCHECKED";
    return NULL;
}

static enum marks choose_marks(unsigned flags, const struct layout *layout) {
    if (flags & WEIR_UNCHECKED)
        return MARKS_NONE;
    if (layout->guarded) /* all of a free slot is hidden */
        return MARKS_IN_TABLE;
    return flags & WEIR_COMPACT || layout->alignment < SIDE_TABLE_ALIGNMENT ? MARKS_IN_SLOT
                                                                            : MARKS_IN_TABLE;
}

static bool needs_padding(const struct layout *layout) {
    /* An unchecked object of whole pages takes just those pages. */
    return layout->stride % CROWDED_STRIDE == 0 && layout->alignment <= CACHE_LINE &&
           (layout->marks != MARKS_NONE || layout->stride % SMALLEST_PAGE);
}

static struct layout lay_out(const weir_config *config, bool may_pad) {
    struct layout layout = {
        .size = config->object_size,
        .alignment = config->alignment,
        .has_handles = !(config->flags & (WEIR_UNCHECKED | WEIR_COMPACT)),
        .guarded = weir__annotate_checks_memory(),
    };
    /* Whole cache lines keep threads that hold neighbouring objects out of each other's way. */
    if (!layout.alignment)
        layout.alignment = layout.size >= CACHE_LINE ? CACHE_LINE : WEIR_MAX_ALIGN_;
    layout.marks = choose_marks(config->flags, &layout);

    size_t end = layout.size;
    if (layout.guarded) {
        end = round_up(end, RED_ZONE) + RED_ZONE;
    } else if (layout.marks == MARKS_IN_SLOT) {
        end = round_up(end, sizeof(weir_mark_));
        layout.compact = config->flags & WEIR_COMPACT;
        layout.mark_at = layout.compact ? 0 : end;
        end += layout.compact ? 0 : sizeof(weir_mark_);
    }
    layout.used_mark = layout.marks == MARKS_IN_TABLE ? 1 : layout.mark_at;
    layout.stride = round_up(end, layout.alignment);
    if (may_pad && needs_padding(&layout))
        layout.stride += CACHE_LINE;

    uintptr_t odd = layout.stride;
    for (; odd % 2 == 0; odd /= 2)
        layout.shift++;
    /* Newton's method: each round doubles the number of bits that are right. */
    for (layout.inverse = odd; odd * layout.inverse != 1;)
        layout.inverse *= 2 - odd * layout.inverse;
    return layout;
}

/* Slots start on their alignment, and on that of their marks. */
static size_t start_alignment(const struct layout *layout) {
    return max_size(layout->alignment, sizeof(weir_mark_));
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

/* All that does not depend on the caller's memory. */
static const char *read_config(struct settings *settings, const weir_config *given, bool may_pad) {
    *settings = (struct settings){0};
    weir_config *config = &settings->config;
    if (!given)
        return "the config must not be NULL";
    *config = *given;
    const char *error = check_sizes(config);
    if (error || (error = check_choices(config)))
        return error;

    settings->layout = lay_out(config, may_pad && !config->memory);
    settings->most_objects = min_size(WEIR_MAX_OBJECTS, LARGEST_POOL / settings->layout.stride);
    if (config->capacity > settings->most_objects)
        return "capacity times object_size, with padding, must be at most SIZE_MAX / 2";
    if (config->initial > settings->most_objects)
        return "initial times object_size, with padding, must be at most SIZE_MAX / 2";
    return NULL;
}

const char *weir__settings_from(struct settings *settings, const weir_config *config) {
    const char *error = read_config(settings, config, true);
    return error ? error : fit_memory(settings);
}

static void size_caches(struct settings *settings) {
    const weir_config *config = &settings->config;
    /* What caches hand out next depends on the machine, on the tools and on other threads' locks.
     */
    if (config->handle_seed)
        return;
    /* These tools see the memcpy of a batch, but not the atomics and stores around it. */
    if (config->cache_size == WEIR_NO_CACHE || weir__annotate_checks_races() ||
        weir__annotate_checks_writes())
        return;
    size_t batch = clamp_size(BATCH_BYTES / settings->layout.stride, 1, USUAL_BATCH);
    settings->cache_size = (uint32_t)(config->cache_size ? config->cache_size : 2 * batch);
    settings->batch = (settings->cache_size + 1) / 2;

    size_t bound = config->capacity;
    if (config->growth == WEIR_GROW_NEVER && config->initial)
        bound = config->initial;
    if (config->cache_size || !bound)
        return;
    /* If caches could hold most of a bounded pool, it would be drained all the time. */
    settings->shared_out = (bound + 1) / 2;
    settings->batch =
        (uint32_t)clamp_size(settings->shared_out / WEIR_FEWEST_SHARERS / 2, 1, batch);
    settings->cache_size = (uint32_t)clamp_size(settings->shared_out / 2, 2, 2 * batch);
}

/* Tells the inline code how much of an acquire and a release it can do. */
static void lay_out_front(struct settings *settings) {
    const weir_config *config = &settings->config;
    const struct layout *layout = &settings->layout;
    struct weir_front_ *front = &settings->front;
    front->free_mark = layout->compact ? settings->secret : MARK_FREE;
    front->acquire_at = WEIR_BY_LIBRARY_;
    if (settings->watched || settings->observed || config->flags & WEIR_TRACK_LIVE ||
        layout->marks == MARKS_IN_TABLE || layout->mark_at > INT32_MAX >> WEIR_SHIFT_BITS_)
        return;
    settings->only_prototype = config->prototype;
    if (!config->prototype)
        front->acquire_at = layout->marks == MARKS_NONE ? WEIR_NO_MARK_ : (int32_t)layout->mark_at;
    if (config->reset || config->flags & WEIR_WIPE)
        return;
    settings->has_windows = layout->marks != MARKS_NONE;
    front->inverse = layout->inverse;
    front->shape = settings->has_windows
                       ? (int32_t)(layout->mark_at << WEIR_SHIFT_BITS_ | layout->shift)
                       : WEIR_NO_MARK_;
}

void weir__settings_finish(struct settings *settings) {
    weir_config *config = &settings->config;
    if (config->growth == WEIR_GROW_DEFAULT && !settings->supplied)
        config->growth = WEIR_GROW_GEOMETRIC;
    settings->watched =
        settings->layout.guarded || weir__annotate_checks_races() || weir__annotate_checks_writes();
    /* The fixed bits keep it from looking like a pointer, a small number or a blank page. */
    static _Atomic size_t pools;
    uint64_t bits =
        mix_bits(mix_bits((uintptr_t)&pools + add_relaxed(&pools, 1)) + (uint64_t)weir__os_now());
    settings->secret = UINT64_C(1) << 63 | bits >> 2 | 1;
    settings->cpus = weir__os_cpu_count();
    size_caches(settings);
    lay_out_front(settings);
}

size_t weir__memory_needed(const weir_config *config) {
    struct settings settings;
    if (read_config(&settings, config, false))
        return 0;
    size_t count = max_size(settings.config.capacity, settings.config.initial);
    return count ? count * settings.layout.stride + start_alignment(&settings.layout) - 1 : 0;
}

/* A buffer pool's config and creation, and the calls that only pass on to its budget. */
#include "bufpool.h"

#include "../os/annotate.h"
#include "../os/memory.h"
#include "../os/os.h"
#include <errno.h>

#define DEFAULT_SMALLEST_CLASS ((size_t)256)
#define DEFAULT_LARGEST_CLASS ((size_t)64 << 10)
#define MAX_CLASS_SIZE ((size_t)1 << 30)
#define MAX_HEADROOM ((size_t)2 << 20)
#define MAX_BUF_ALIGNMENT ((size_t)2 << 20)
#define BUFPOOL_FLAGS (WEIR_WIPE | WEIR_HUGE_PAGES | WEIR_NO_MEMBARRIER)

/* A config with its defaults filled in, and its sizes and headroom rounded to the alignment. */
struct bufpool_plan {
    weir_bufpool_config config;
    size_t sizes[WEIR_MAX_CLASSES];
};

static void plan_default_classes(struct bufpool_plan *plan) {
    weir_bufpool_config *config = &plan->config;
    size_t size = max_size(DEFAULT_SMALLEST_CLASS, config->alignment);
    do {
        plan->sizes[config->size_count++] = size;
        size *= 2;
    } while (size <= DEFAULT_LARGEST_CLASS &&
             (!config->budget || config->headroom + size <= config->budget));
}

static const char *plan_given_classes(struct bufpool_plan *plan) {
    const weir_bufpool_config *config = &plan->config;
    for (size_t i = 0; i < config->size_count; i++) {
        size_t size = config->sizes[i];
        if (!size || size > MAX_CLASS_SIZE)
            return "sizes must each be from 1 byte to 1 GiB";
        if (i && size <= config->sizes[i - 1])
            return "sizes must each be larger than the one before";
        plan->sizes[i] = round_up(size, config->alignment);
    }
    return NULL;
}

/* Returns what is wrong, or NULL. */
static const char *plan_bufpool(struct bufpool_plan *plan, const weir_bufpool_config *given) {
    weir_bufpool_config *config = &plan->config;
    if (!given)
        return "config must not be NULL";
    *config = *given;
    if (config->flags & ~BUFPOOL_FLAGS)
        return "flags may have only WEIR_WIPE, WEIR_HUGE_PAGES and WEIR_NO_MEMBARRIER";
    if (config->alignment & (config->alignment - 1) || config->alignment > MAX_BUF_ALIGNMENT)
        return "alignment must be a power of two, at most 2 MiB";
    if (config->headroom > MAX_HEADROOM)
        return "headroom must be at most 2 MiB";
    if (!config->sizes != !config->size_count)
        return "sizes and size_count must be given together";
    if (config->size_count > WEIR_MAX_CLASSES)
        return "size_count must be at most 32";
    const char *error = weir__budget_config_error(BUDGET_CONFIG(config, "buffers"));
    if (error)
        return error;

    config->alignment = max_size(config->alignment, 1);
    config->headroom = round_up(config->headroom, config->alignment);
    if ((error = plan_given_classes(plan)))
        return error;
    if (!config->size_count)
        plan_default_classes(plan);
    if (config->budget && config->headroom + plan->sizes[config->size_count - 1] > config->budget)
        return "budget must hold one block of the largest class, with its headroom";
    return NULL;
}

const char *weir_bufpool_config_error(const weir_bufpool_config *config) {
    struct bufpool_plan plan;
    return plan_bufpool(&plan, config);
}

static void index_classes(weir_bufpool *pool) {
    struct size_class *cls = pool->classes;
    for (size_t size = 0; size <= SIZE_TABLE_LAST; size += SIZE_TABLE_STEP) {
        while (cls->size + SIZE_TABLE_STEP <= size && cls < pool->largest)
            cls++;
        pool->by_size[size / SIZE_TABLE_STEP] = (uint8_t)(cls - pool->classes);
    }
}

static weir_bufpool *create_bufpool(const struct bufpool_plan *plan) {
    const weir_bufpool_config *config = &plan->config;
    weir_bufpool *pool = weir__alloc(bufpool_bytes(config->size_count));
    if (!pool)
        return NULL;
    pool->largest = &pool->classes[config->size_count - 1];
    pool->alignment = max_size(config->alignment, CACHE_LINE);
    pool->lead = round_up(config->headroom, CACHE_LINE) - config->headroom;
    pool->flags = config->flags;
    pool->watched = weir__annotate_checks_memory() || weir__annotate_checks_races() ||
                    weir__annotate_checks_writes();
    for (size_t i = 0; i < config->size_count; i++) {
        pool->classes[i].size = plan->sizes[i];
        pool->classes[i].cost = config->headroom + plan->sizes[i];
    }
    pool->quick_below = pool->watched ? 0 : min_size(pool->largest->size, SIZE_TABLE_LAST) + 1;
    index_classes(pool);

    pool->budget.hooks = weir__block_hooks();
    pool->budget.smallest = pool->classes;
    pool->budget.largest = pool->largest;
    pool->budget.footprint.page = pool->flags & WEIR_HUGE_PAGES ? weir__os_huge_page_size() : 0;
    if (weir__budget_start(&pool->budget, BUDGET_CONFIG(config, "buffers"), WEIR_KIND_BUFPOOL,
                           pool))
        return pool;
    weir__free(pool, bufpool_own_bytes(pool));
    return NULL;
}

weir_bufpool *weir_bufpool_create(const weir_bufpool_config *config) {
    struct bufpool_plan plan;
    bool valid = !plan_bufpool(&plan, config);
    weir_bufpool *pool = valid ? create_bufpool(&plan) : NULL;
    if (!pool)
        weir__os_set_errno(valid ? ENOMEM : EINVAL);
    return pool;
}

void weir_bufpool_shutdown(weir_bufpool *pool) {
    weir__budget_shut_down(&pool->budget);
}

size_t weir_bufpool_destroy(weir_bufpool *pool) {
    if (!pool)
        return 0;
    size_t in_use = weir__budget_destroy(&pool->budget, true);
    weir__free(pool, bufpool_own_bytes(pool));
    return in_use;
}

int weir_bufpool_set_budget(weir_bufpool *pool, size_t budget) {
    if (budget && budget < pool->largest->cost)
        return EINVAL;
    return weir__budget_set_limit(&pool->budget, budget);
}

size_t weir_bufpool_trim(weir_bufpool *pool, size_t keep_bytes) {
    return weir__budget_trim(&pool->budget, keep_bytes);
}

void weir_bufpool_get_stats(const weir_bufpool *reader, weir_bufpool_stats *out) {
    weir_bufpool *pool = (weir_bufpool *)reader; /* only to lock it */
    *out = weir__budget_stats(&pool->budget);
    weir__annotate_written(out, sizeof *out);
}

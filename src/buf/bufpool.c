/* A buffer pool's life: its config, creation, trimming, counters, forks and destruction. */
#include "../budget/budget.h"

#include "../os/memory.h"
#include <errno.h>

#define DEFAULT_SMALLEST_CLASS ((size_t)256)
#define DEFAULT_LARGEST_CLASS ((size_t)64 << 10)
#define MAX_CLASS_SIZE ((size_t)1 << 30)
#define MAX_HEADROOM ((size_t)2 << 20)
#define MAX_BUF_ALIGNMENT ((size_t)2 << 20)
#define BUFPOOL_FLAGS (WEIR_UNCHECKED | WEIR_WIPE | WEIR_HUGE_PAGES | WEIR_NO_MEMBARRIER)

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
static const char *plan_bufpool(struct bufpool_plan *plan, const weir_bufpool_config *given,
                                size_t given_size) {
    weir_bufpool_config *config = &plan->config;
    if (!given)
        return "config must not be NULL";
    if (!copy_sized(config, sizeof *config, given, given_size))
        return "config sets a field that this version of weir does not have";
    if (config->flags & ~BUFPOOL_FLAGS)
        return "flags has a bit that this version of weir does not know";
    if (config->alignment & (config->alignment - 1) || config->alignment > MAX_BUF_ALIGNMENT)
        return "alignment must be a power of two, at most 2 MiB";
    if (config->headroom > MAX_HEADROOM)
        return "headroom must be at most 2 MiB";
    if (!config->sizes != !config->size_count)
        return "sizes and size_count must be given together";
    if (config->size_count > WEIR_MAX_CLASSES)
        return "size_count must be at most 32";
    if (config->budget && config->resume_bytes > config->budget)
        return "resume_bytes must be at most the budget";

    config->name = config->name ? config->name : "buffers";
    config->alignment = max_size(config->alignment, 1);
    config->headroom = round_up(config->headroom, config->alignment);
    const char *error = plan_given_classes(plan);
    if (error)
        return error;
    if (!config->size_count)
        plan_default_classes(plan);
    if (config->budget && config->headroom + plan->sizes[config->size_count - 1] > config->budget)
        return "budget must hold one block of the largest class, with its headroom";
    return NULL;
}

const char *weir_bufpool_config_error_sized(const weir_bufpool_config *config, size_t size) {
    struct bufpool_plan plan;
    return plan_bufpool(&plan, config, size);
}

static void notify_bufpool(struct member *member, enum process_event event) {
    weir_bufpool *pool = container_of(member, weir_bufpool, member);
    if (event == BEFORE_FORK)
        weir__lock_take(&pool->monitor.lock);
    if (event == AFTER_FORK_IN_CHILD) {
        weir__queue_forget(&pool->waiters);
        pool->swept = false; /* a vanished thread may have been about to sweep again */
    }
    if (event == AFTER_FORK_IN_PARENT || event == AFTER_FORK_IN_CHILD)
        lock_drop(&pool->monitor.lock);
}

static void index_classes(weir_bufpool *pool) {
    struct size_class *cls = pool->classes;
    for (size_t size = 0; size <= SIZE_TABLE_LAST; size += SIZE_TABLE_STEP) {
        while (cls->size + SIZE_TABLE_STEP <= size && cls < pool->largest)
            cls++;
        pool->by_size[size / SIZE_TABLE_STEP] = cls;
    }
}

static size_t free_bufpool(weir_bufpool *pool) {
    size_t in_use = 0;
    for (struct size_class *cls = pool->classes; cls <= pool->largest; cls++)
        in_use += weir__class_destroy(cls);
    sync_mutex_destroy(&pool->monitor.lock.mutex);
    weir__free(pool, sizeof *pool + strlen(pool->name) + 1);
    return in_use;
}

static int create_bufpool(const struct bufpool_plan *plan, weir_bufpool **out) {
    const weir_bufpool_config *config = &plan->config;
    size_t name_size = strlen(config->name) + 1;
    weir_bufpool *pool = weir__alloc(sizeof *pool + name_size);
    if (!pool)
        return ENOMEM;
    pool->name = memcpy(pool + 1, config->name, name_size);
    pool->largest = &pool->classes[config->size_count - 1];
    pool->member.notify = notify_bufpool;
    pool->member.outer = true;

    int error = 0;
    for (size_t i = 0; i < config->size_count && !error; i++)
        error = weir__class_init(&pool->classes[i], config, plan->sizes[i], &pool->tally);
    weir__budget_init(pool, config);
    if (error || !weir__registry_join(&pool->member)) {
        free_bufpool(pool);
        return error ? error : ENOMEM;
    }
    index_classes(pool);
    *out = pool;
    return 0;
}

weir_bufpool *weir_bufpool_create_sized(const weir_bufpool_config *config, size_t size) {
    struct bufpool_plan plan;
    weir_bufpool *pool = NULL;
    int error = plan_bufpool(&plan, config, size) ? EINVAL : create_bufpool(&plan, &pool);
    if (error)
        errno = error;
    return pool;
}

size_t weir_bufpool_destroy(weir_bufpool *pool) {
    if (!pool)
        return 0;
    weir_bufpool_shutdown(pool);
    weir__run_owed_callbacks();
    weir__registry_leave(&pool->member);
    return free_bufpool(pool);
}

size_t weir_bufpool_trim(weir_bufpool *pool, size_t keep_bytes) {
    weir__lock_take(&pool->monitor.lock);
    size_t built = pool->tally.built;
    for (struct size_class *cls = pool->classes; cls <= pool->largest; cls++) {
        size_t keep = keep_bytes / cls->cost;
        while (cls->spare > keep)
            weir__class_evict(cls);
        /* Even with nothing built, the descriptors have pages to give back. */
        weir_trim(cls->blocks, keep - cls->spare);
        weir__class_give_back(cls);
        size_t kept = cls->spare + excess(cls->built, weir_in_use(cls->blocks));
        keep_bytes -= min_size(kept, keep) * cls->cost;
    }
    size_t trimmed = built - pool->tally.built;
    weir__unlock_and_serve(&pool->monitor, pool->monitor.serve);
    return trimmed;
}

static uint64_t committed_by(const weir_pool *pool) {
    weir_stats stats;
    weir_get_stats(pool, &stats);
    return stats.bytes_committed;
}

void weir_bufpool_get_stats_sized(const weir_bufpool *reader, weir_bufpool_stats *out,
                                  size_t size) {
    weir_bufpool *pool = (weir_bufpool *)reader; /* only to lock it */
    weir_bufpool_stats stats = {.name = pool->name};
    weir__lock_take(&pool->monitor.lock);
    stats.budget = pool->budget == SIZE_MAX ? 0 : pool->budget;
    stats.bytes_built = pool->tally.built;
    stats.waiters = pool->waiters.count;
    stats.exhausted = pool->exhausted;
    for (struct size_class *cls = pool->classes; cls <= pool->largest; cls++) {
        size_t taken = min_size(weir_in_use(cls->blocks), cls->built);
        stats.bytes_in_use += excess(taken, cls->spare) * cls->cost;
        stats.bytes_committed += committed_by(cls->blocks) + committed_by(cls->storage);
    }
    lock_drop(&pool->monitor.lock);
    copy_sized(out, size, &stats, sizeof stats);
}

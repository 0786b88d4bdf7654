/* A heap's classes, its creation, and the calls that only pass on to its budget. */
#include "readers.h"

#include "../base/tuning.h"
#include "../budget/bound.h"
#include "../os/annotate.h"
#include "../os/memory.h"
#include "../os/os.h"

enum {
    HEAP_FLAGS = WEIR_WIPE | WEIR_NO_MEMBARRIER,
    /* What one thread may cache of one class. A program uses some twenty classes, so it is a small
     * part of the budget, or the caches alone would use that up. */
    CACHED_BYTES = 1 << 20,
    CACHED_BLOCKS = 1024,
    CACHED_PART = 64,
    /* What a miss builds ahead. */
    BATCH_AHEAD_BYTES = 16 << 10,
    BATCH_AHEAD_BLOCKS = 128,
};

static weir_pool *create_class_pool(struct size_class *cls, size_t limit) {
    weir_heap *heap = heap_of(cls->budget);
    size_t cached = min_size(limit / CACHED_PART, CACHED_BYTES) / cls->size;
    weir_config config;
    memset(&config, 0, sizeof config);
    config.object_size = cls->size;
    config.alignment = min_size(cls->size & -cls->size, MOST_CLASS_ALIGNMENT);
    config.cache_size = clamp_size(cached, 2, CACHED_BLOCKS);
    config.flags = WEIR_COMPACT | heap->flags;
    config.growth = WEIR_GROW_NEVER;
    config.context = cls;
    weir_pool *pool = weir__create_part(&config, weir__rows_lend_front);
    if (pool)
        pool_adjust(pool,
                    (struct adjustment){
                        .footprint = &cls->budget->footprint,
                        .wish = weir__rows_wish(cls),
                        .most_shelved = min_size(bound_on_shelves(limit), WEIR_SHELVED_BLOCKS),
                        .may_be_read = weir__class_may_be_read,
                    });
    return pool;
}

static size_t bytes_beside_classes(struct budget *budget) {
    weir_heap *heap = heap_of(budget);
    size_t untouched = (WEIR_ROWS_ - weir__place_count()) * sizeof *heap->start.rows;
    budget_enter(budget);
    size_t guarded = weir__large_record_bytes(heap) + weir__starter_bytes(heap);
    budget_leave(budget);
    return sizeof *heap - untouched + load_relaxed(&heap->row_bytes) + guarded;
}

static const struct class_hooks heap_hooks = {
    .create_pool = create_class_pool,
    .construct_large = weir__large_construct,
    .release_large = weir__large_release,
    .give_back_kept = weir__large_give_back,
    .other_bytes = bytes_beside_classes,
    .forget_threads = weir__readers_forget,
};

const char *weir_heap_config_error(const weir_heap_config *config) {
    if (!config)
        return "config must not be NULL";
    if (config->flags & ~(unsigned)HEAP_FLAGS)
        return "flags may have only WEIR_WIPE and WEIR_NO_MEMBARRIER";
    return weir__budget_config_error(BUDGET_CONFIG(config, "heap"));
}

static void lay_out_classes(weir_heap *heap) {
    size_t size = 0, step = WEIR_HEAP_ALIGNMENT;
    for (size_t i = 0; i < HEAP_CLASSES; i++) {
        step *= i >= FINE_CLASSES && i % 4 == 0 ? 2 : 1;
        size += step;
        heap->classes[i].size = heap->classes[i].cost = size;
        heap->classes[i].batch = min_size(BATCH_AHEAD_BYTES / size, BATCH_AHEAD_BLOCKS);
    }
    INVARIANT(size == LARGEST_CLASS);
}

static weir_heap *create_heap(const weir_heap_config *config) {
    weir_heap *heap = weir__alloc(sizeof *heap);
    if (!heap)
        return NULL;
    heap->flags = config->flags;
    lay_out_classes(heap);
    weir__rows_init(heap);
    struct budget *budget = &heap->budget;
    heap->large.runs.budget = budget;
    budget->hooks = &heap_hooks;
    budget->smallest = heap->classes;
    budget->largest = &heap->classes[HEAP_CLASSES - 1];
    if (weir__budget_start(budget, BUDGET_CONFIG(config, "heap"), WEIR_KIND_HEAP, heap))
        return heap;
    weir__free(heap, sizeof *heap);
    return NULL;
}

weir_heap *weir_heap_create(const weir_heap_config *config) {
    bool valid = !weir_heap_config_error(config);
    weir_heap *heap = valid ? create_heap(config) : NULL;
    if (!heap)
        weir__os_set_errno(valid ? ENOMEM : EINVAL);
    return heap;
}

void weir_heap_shutdown(weir_heap *heap) {
    weir__budget_shut_down(&heap->budget);
}

size_t weir_heap_destroy(weir_heap *heap) {
    if (!heap)
        return 0;
    size_t left = weir__budget_destroy(&heap->budget, false);
    left += weir__large_destroy(heap) + weir__starter_destroy(heap);
    weir__rows_destroy(heap);
    weir__free(heap, sizeof *heap);
    return left;
}

int weir_heap_set_budget(weir_heap *heap, size_t budget) {
    return weir__budget_set_limit(&heap->budget, budget);
}

size_t weir_heap_trim(weir_heap *heap, size_t keep_bytes) {
    return weir__budget_trim(&heap->budget, keep_bytes);
}

void weir_heap_get_stats(const weir_heap *reader, weir_heap_stats *out) {
    weir_heap *heap = (weir_heap *)reader; /* only to lock it */
    weir_bufpool_stats counts = weir__budget_stats(&heap->budget);
    weir_heap_stats stats = {
        .name = heap->budget.name,
        .budget = counts.budget,
        .bytes_in_use = counts.bytes_in_use,
        .bytes_built = counts.bytes_built,
        .bytes_committed = counts.bytes_committed,
        .waiters = counts.waiters,
        .exhausted = counts.exhausted,
        .misuses = counts.misuses,
        .bytes_pinned = counts.bytes_pinned,
        .refused_pinned = counts.refused_pinned,
    };
    *out = stats;
    weir__annotate_written(out, sizeof *out);
}

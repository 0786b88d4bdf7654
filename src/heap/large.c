/* Each large block is a mapping of its own. A table knows them, so that no foreign pointer is ever
 * read. It remembers a freed block until it is next rebuilt, and so can tell a second free. */
#include "layout.h"

#include "../os/annotate.h"
#include "../os/memory.h"
#include "../os/os.h"

enum { SMALLEST_TABLE = 8 };

struct large_block {
    void *start;   /* NULL in an entry that was never filled */
    size_t cost;   /* 0 once it is freed */
    size_t mapped; /* more than its cost, if it has been shrunk */
};

/* The entry that has `start`, or else the empty one where it would go. */
static struct large_block *find_entry(const struct large_table *table, const void *start) {
    for (size_t i = (size_t)mix_bits((uintptr_t)start);; i++) {
        struct large_block *entry = &table->entries[i & (table->capacity - 1)];
        if (!entry->start || entry->start == start)
            return entry;
    }
}

static void free_table(const struct large_table *table) {
    weir__free(table->entries, table->capacity * sizeof *table->entries);
}

static bool provide_entry(struct large_table *table) {
    if (2 * table->filled < table->capacity)
        return true;
    struct large_table new = {
        .capacity = SMALLEST_TABLE, .filled = table->live, .live = table->live};
    while (new.capacity < 3 * table->live)
        new.capacity *= 2;
    if (!(new.entries = weir__alloc(new.capacity * sizeof *new.entries)))
        return false;
    for (size_t i = 0; i < table->capacity; i++)
        if (table->entries[i].cost)
            *find_entry(&new, table->entries[i].start) = table->entries[i];
    free_table(table);
    *table = new;
    return true;
}

static void *map_block(size_t size, size_t alignment) {
    if (alignment <= weir__os_page_size())
        return weir__os_map(size);
    void *start = weir__os_reserve(size, alignment, false);
    if (!start || weir__os_commit(start, size, false, false))
        return start;
    weir__os_unreserve(start, size);
    return NULL;
}

static void unmap_block(struct large_block block) {
    weir__annotate_remove_root(block.start, block.mapped);
    weir__os_unreserve(block.start, block.mapped);
}

/* A mapping touches no page, so it is quick enough for the lock. */
void *weir__large_construct(const struct size_class *request) {
    struct large_table *table = &heap_of(request->budget)->large;
    void *start = provide_entry(table) ? map_block(request->cost, request->large_alignment) : NULL;
    if (!start)
        return NULL;
    struct large_block *entry = find_entry(table, start);
    table->filled += !entry->start;
    table->live++;
    *entry = (struct large_block){start, request->cost, request->cost};
    weir__annotate_add_root(start, request->cost);
    return start;
}

/* Returns with the budget's lock, unless it fails. */
static int lock_entry(weir_heap *heap, const void *block, size_t size, struct large_block **entry) {
    budget_lock(&heap->budget);
    *entry = heap->large.capacity ? find_entry(&heap->large, block) : NULL;
    int error = !*entry || !(*entry)->start ? EINVAL
                : !(*entry)->cost           ? EALREADY
                : (*entry)->cost < size     ? EINVAL
                                            : 0;
    if (error)
        lock_drop(&heap->budget.monitor.lock); /* nothing has changed */
    return error;
}

int weir__large_size(weir_heap *heap, const void *block, size_t *size) {
    struct large_block *entry;
    int error = lock_entry(heap, block, 0, &entry);
    if (!error) {
        *size = entry->cost;
        lock_drop(&heap->budget.monitor.lock); /* nothing has changed */
    }
    return error;
}

/* Its pages go after its charge, and without the lock, since that takes long. */
int weir__large_free(weir_heap *heap, void *block, size_t size) {
    struct large_block *entry;
    int error = lock_entry(heap, block, size, &entry);
    if (error)
        return error;
    struct large_block freed = *entry;
    entry->cost = 0;
    heap->large.live--;
    /* A callback may allocate, or destroy the heap. */
    bool deferred = weir__defer_callbacks(true);
    weir__budget_uncharge_large(&heap->budget, freed.cost);
    unmap_block(freed);
    weir__defer_callbacks(deferred);
    if (!deferred)
        weir__run_owed_callbacks();
    return 0;
}

/* The mapping stays whole, as some systems release it only so. */
void weir__large_shrink(weir_heap *heap, void *block, size_t old_size, size_t size) {
    struct large_block *entry;
    size = round_up(max_size(size, 1), weir__os_page_size());
    if (size == old_size || !weir__os_give_back((char *)block + size, old_size - size) ||
        lock_entry(heap, block, old_size, &entry))
        return;
    entry->cost = size;
    weir__budget_uncharge_large(&heap->budget, old_size - size);
}

size_t weir__large_table_bytes(weir_heap *heap) {
    budget_lock(&heap->budget);
    size_t bytes = heap->large.capacity * sizeof *heap->large.entries;
    lock_drop(&heap->budget.monitor.lock); /* nothing has changed */
    return bytes;
}

size_t weir__large_destroy(weir_heap *heap) {
    for (size_t i = 0; i < heap->large.capacity; i++)
        if (heap->large.entries[i].cost)
            unmap_block(heap->large.entries[i]);
    free_table(&heap->large);
    return heap->large.live;
}

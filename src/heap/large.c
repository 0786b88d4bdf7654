/* Each large block is a mapping of its own. A table knows them, so that no foreign pointer is ever
 * read. It remembers a freed block until it is next rebuilt, and so can tell a second free. */
#include "layout.h"

#include "../os/annotate.h"
#include "../os/os.h"

enum { SMALLEST_TABLE = 128 };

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

/* The table grows under the budget's lock, so it comes from the system and not from malloc(). */
static size_t table_bytes(const struct large_table *table) {
    return round_up(table->capacity * sizeof *table->entries, weir__os_page_size());
}

static void free_table(const struct large_table *table) {
    if (table->entries)
        weir__os_unreserve(table->entries, table_bytes(table));
}

static bool provide_place(struct large_table *table) {
    if (2 * table->filled < table->capacity)
        return true;
    struct large_table new = {
        .capacity = SMALLEST_TABLE, .filled = table->live, .live = table->live};
    while (new.capacity < 3 * table->live)
        new.capacity *= 2;
    if (!(new.entries = weir__os_map(table_bytes(&new))))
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
void *weir__large_construct(struct budget *budget, size_t cost, size_t alignment) {
    struct large_table *table = &heap_of(budget)->large;
    void *start = provide_place(table) ? map_block(cost, alignment) : NULL;
    if (!start)
        return NULL;
    struct large_block *entry = find_entry(table, start);
    table->filled += !entry->start;
    table->live++;
    *entry = (struct large_block){start, cost, cost};
    weir__annotate_add_root(start, cost);
    return start;
}

size_t weir__large_cost(size_t size) {
    return round_up(max_size(size, 1), weir__os_page_size());
}

int weir__large_allocate(weir_heap *heap, size_t size, size_t alignment, int64_t timeout_ns,
                         void **out) {
    struct claim claim = {
        .cost = weir__large_cost(size), .alignment = alignment, .timeout_ns = timeout_ns};
    int error = weir__claim(&heap->budget, &claim);
    *out = claim.block;
    return error;
}

/* Returns with the budget's lock, unless it fails. */
static int lock_entry(weir_heap *heap, const void *block, size_t size, struct large_block **entry) {
    budget_enter(&heap->budget);
    *entry = heap->large.capacity ? find_entry(&heap->large, block) : NULL;
    int error = !*entry || !(*entry)->start ? EINVAL
                : !(*entry)->cost           ? EALREADY
                : (*entry)->cost < size     ? EINVAL
                                            : 0;
    if (error)
        budget_leave(&heap->budget);
    return error;
}

int weir__large_size(weir_heap *heap, const void *block, size_t *size) {
    struct large_block *entry;
    int error = lock_entry(heap, block, 0, &entry);
    if (!error) {
        *size = entry->cost;
        budget_leave(&heap->budget);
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
    weir__defer_callbacks(true);
    weir__budget_uncharge_large(&heap->budget, freed.cost);
    budget_leave(&heap->budget);
    unmap_block(freed);
    weir__defer_callbacks(false);
    weir__run_due_callbacks();
    return 0;
}

/* The mapping stays whole, as some systems release it only so. */
void weir__large_shrink(weir_heap *heap, void *block, size_t old_size, size_t size) {
    struct large_block *entry;
    size = weir__large_cost(size);
    if (size == old_size || !weir__os_give_back((char *)block + size, old_size - size) ||
        lock_entry(heap, block, old_size, &entry))
        return;
    entry->cost = size;
    weir__budget_uncharge_large(&heap->budget, old_size - size);
    budget_leave(&heap->budget);
}

size_t weir__large_table_bytes(weir_heap *heap) {
    budget_enter(&heap->budget);
    size_t bytes = table_bytes(&heap->large);
    budget_leave(&heap->budget);
    return bytes;
}

size_t weir__large_destroy(weir_heap *heap) {
    for (size_t i = 0; i < heap->large.capacity; i++)
        if (heap->large.entries[i].cost)
            unmap_block(heap->large.entries[i]);
    free_table(&heap->large);
    return heap->large.live;
}

/* Sends each request to the user's allocator, to malloc or to the pool's own pages. The segments of
 * a table come from here too. */
#include "bookkeeping.h"

#include "../base/base.h"
#include "../base/table.h"
#include "../os/annotate.h"
#include "../os/memory.h"
#include "../os/os.h"

/* The first line of a page that blocks are cut from. */
struct page {
    struct page *older;
};

/* The first spare block of each size leads to the others. There are only a few sizes. */
struct spare {
    size_t size;
    struct spare *same_size, *other_size;
};

static struct os_caller enter_allocator(struct memory *memory) {
    if (memory->lock)
        weir__lock_lend(memory->lock);
    return weir__os_enter_hook();
}

static void leave_allocator(struct memory *memory, struct os_caller caller) {
    weir__os_leave_hook(caller);
    if (memory->lock)
        weir__lock_take_back(memory->lock);
}

void *weir__memory_allocate(struct memory *memory, size_t size, size_t alignment) {
    struct os_caller caller = enter_allocator(memory);
    weir__annotate_arguments();
    void *block = memory->allocator->allocate(size, alignment, memory->allocator->context);
    leave_allocator(memory, caller);
    return block;
}

void weir__memory_deallocate(struct memory *memory, void *block, size_t size, size_t alignment) {
    struct os_caller caller = enter_allocator(memory);
    weir__annotate_arguments();
    memory->allocator->deallocate(block, size, alignment, memory->allocator->context);
    leave_allocator(memory, caller);
}

static bool fits_a_page(size_t size) {
    return size <= weir__os_page_size() - CACHE_LINE;
}

static struct spare **spares_of(struct memory *memory, size_t size) {
    struct spare **at = &memory->spares;
    while (*at && (*at)->size != size)
        at = &(*at)->other_size;
    return at;
}

static void *cut_block(struct memory *memory, size_t size) {
    struct spare **at = spares_of(memory, size), *spare = *at;
    if (spare) {
        if (spare->same_size)
            spare->same_size->other_size = spare->other_size;
        *at = spare->same_size ? spare->same_size : spare->other_size;
        return memset(spare, 0, size);
    }
    if (memory->left < size) {
        struct page *page = weir__os_map(weir__os_page_size());
        if (!page)
            return NULL;
        page->older = memory->pages;
        memory->pages = page;
        memory->held += weir__os_page_size();
        memory->left = weir__os_page_size() - CACHE_LINE;
    }
    memory->left -= size;
    return (char *)memory->pages + CACHE_LINE + memory->left;
}

static void keep_spare(struct memory *memory, struct spare *spare, size_t size) {
    struct spare **at = spares_of(memory, size);
    *spare = (struct spare){size, *at, *at ? (*at)->other_size : NULL};
    *at = spare;
}

static void *map_own_block(struct memory *memory, size_t size) {
    size_t whole = round_up(size, weir__os_page_size());
    void *block = size == whole ? weir__os_map(size) : weir__map_block(size);
    memory->held += block ? whole : 0;
    return block;
}

static void unmap_own_block(struct memory *memory, void *block, size_t size) {
    size_t whole = round_up(size, weir__os_page_size());
    (size == whole ? weir__os_unreserve : weir__unmap_block)(block, size);
    memory->held -= whole;
}

void *weir__memory_take(struct memory *memory, size_t size) {
    size = round_up(size, CACHE_LINE);
    if (memory->own_pages)
        return fits_a_page(size) ? cut_block(memory, size) : map_own_block(memory, size);
    if (memory->allocator) {
        void *block = weir__memory_allocate(memory, size, CACHE_LINE);
        return block ? memset(block, 0, size) : NULL;
    }
    struct os_caller caller = enter_allocator(memory);
    void *block = weir__alloc(size);
    leave_allocator(memory, caller);
    return block;
}

void weir__memory_give(struct memory *memory, void *block, size_t size) {
    size = round_up(size, CACHE_LINE);
    if (!block)
        return;
    if (memory->own_pages && fits_a_page(size)) {
        keep_spare(memory, block, size);
    } else if (memory->own_pages) {
        unmap_own_block(memory, block, size);
    } else if (memory->allocator) {
        weir__memory_deallocate(memory, block, size, CACHE_LINE);
    } else {
        struct os_caller caller = enter_allocator(memory);
        weir__free(block, size);
        leave_allocator(memory, caller);
    }
}

void weir__memory_destroy(struct memory *memory) {
    for (struct page *page; (page = memory->pages);) {
        memory->pages = page->older;
        weir__os_unreserve(page, weir__os_page_size());
    }
}

bool weir__table_grow(struct table *table, size_t count) {
    while (table->held < count) {
        unsigned bits = highest_bit(table->held + (UINT32_C(1) << table->first_bits));
        if (bits > 28 || table->entry_size > SIZE_MAX >> bits ||
            !(table->segments[bits] = weir__memory_take(table->memory, table->entry_size << bits)))
            return false;
        table->held += UINT32_C(1) << bits;
    }
    return true;
}

void weir__table_free(struct table *table) {
    struct table old = *table;
    *table = table_of(old.entry_size, old.first_bits, old.memory);
    for (size_t bits = 0; bits < sizeof old.segments / sizeof *old.segments; bits++)
        weir__memory_give(old.memory, old.segments[bits], old.entry_size << bits);
}

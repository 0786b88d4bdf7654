/* A pool's memory for bookkeeping, which it takes and gives back while it has its lock.
 *
 * An allocator may have a lock and fork handlers of its own, and those may run before ours. If a
 * fork then waited for a thread that has our lock and wants the allocator's, neither would go on.
 * So no fork waits for a thread that is inside an allocator:
 *
 *  - A pool that stands alone lends its lock while it calls one: see lock.h. The child of a fork
 *    finds the pool as it was at that call, so each caller must have left it whole by then.
 *  - A part of a budget is used under the budget's locks too, which cannot be lent. It calls no
 *    allocator, and cuts its blocks from pages of its own. */
#ifndef WEIR_BOOKKEEPING_H
#define WEIR_BOOKKEEPING_H

#include "lock.h"
#include <weir/weir.h>

struct memory {
    const weir_allocator *allocator; /* the user's, or NULL */
    struct lock *lock;               /* that every caller has; NULL while the pool is not shared */
    bool own_pages;
    /* With `own_pages`, for blocks that are smaller than a page. */
    struct page *pages; /* the newest, of which `left` bytes have not been cut yet */
    size_t left;
    struct spare *spares; /* blocks that were given back */
    size_t held;          /* with `own_pages`: the bytes of all pages */
};

/* Zeroed and on cache lines of its own, or NULL. With `own_pages`, whole pages are aligned. */
void *weir__memory_take(struct memory *memory, size_t size);
/* `size` is what was asked for. NULL does nothing. */
void weir__memory_give(struct memory *memory, void *block, size_t size);
/* After every block has been given back. */
void weir__memory_destroy(struct memory *memory);

/* Just what the user's allocator does: any alignment, and not zeroed. */
void *weir__memory_allocate(struct memory *memory, size_t size, size_t alignment);
void weir__memory_deallocate(struct memory *memory, void *block, size_t size, size_t alignment);

#endif

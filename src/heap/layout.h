/* A heap is a budget with three sources of blocks. Each size class has a compact pool. Before a
 * class has needed its pool, its first few blocks come from one small mapping that all share. And
 * blocks that are too large for any class are runs of pages.
 *
 * Read the files in this order:
 *   lifecycle.c  the classes, creation, and the calls that only pass on to the budget
 *   readers.c    keeps a chunk mapped while a freed block in it is being measured
 *   rows.c       where the hit of <weir/heap_inline.h> finds its thread's cache
 *   alloc.c      allocating, freeing and resizing: it picks the source
 *   starter.c    the first blocks
 *   runs.c       which pages of the large blocks' mappings are in use, kept or untouched
 *   large.c      the large blocks' charge, and the system calls for their pages
 *
 * The heap has no lock of its own: the budget's guards the starter blocks and the large ones. */
#ifndef WEIR_HEAP_LAYOUT_H
#define WEIR_HEAP_LAYOUT_H

#include "../base/tuning.h"
#include "runs.h"
#include <weir/heap.h>

enum {
    /* The first classes step by WEIR_HEAP_ALIGNMENT, up to 2^FINE_BITS bytes. From there on each
     * doubling of the size has four. */
    FINE_CLASSES = 8,
    FINE_BITS = 7,
    HEAP_CLASSES = 48,
    LARGEST_CLASS = 128 << 10,
    MOST_CLASS_ALIGNMENT = 4096,
    /* Addresses that differ only in so many low bits share an entry of `last_found`. */
    NEARBY_BITS = 16,
    NEARBY_ENTRIES = 128,
};

struct large_store {
    struct runs runs;
    struct sheet *sheets; /* the memory of the runs' records */
    size_t sheet_count;
};

struct starter {
    /* NULL at first, and then it never changes. is_starter() reads it without the lock. */
    _Atomic(struct starter_pages *) pages;
    size_t cut;                 /* how many of their bytes have been given out */
    size_t in_use;              /* in blocks */
    size_t charged;             /* the same in bytes */
    const void *thread;         /* that got the last block */
    uint16_t had[HEAP_CLASSES]; /* how many bytes of its share each class has used up */
};

struct weir_heap {
    struct weir_heap_ start;
    struct threads threads;
    /* Where the system did not put a class in its zone, this saves a search of all classes: the one
     * that was last found near an address. Any entry may be wrong, so they order nothing. */
    _Atomic uint32_t last_found[NEARBY_ENTRIES];
    unsigned flags;
    char *shared_row; /* each copy of the library has its own, so this names the creator's */
    _Atomic size_t row_count;
    _Atomic size_t row_bytes; /* of the rows' pages that have a cell in use */
    _Alignas(CACHE_LINE) _Atomic uint32_t readers[HEAP_CLASSES]; /* see readers.h */
    struct starter starter;
    struct budget budget;
    struct large_store large;
    struct size_class classes[HEAP_CLASSES];
};

static inline weir_heap *heap_of(const struct budget *budget) {
    return container_of(budget, weir_heap, budget);
}

/* The smallest class that holds `size`, which is at most LARGEST_CLASS. */
static inline struct size_class *class_for(weir_heap *heap, size_t size) {
    unsigned last = (unsigned)size - (size > 0);
    if (last >> FINE_BITS == 0)
        return &heap->classes[last / WEIR_HEAP_ALIGNMENT];
    unsigned bits = highest_bit(last);
    return &heap->classes[FINE_CLASSES + (bits - FINE_BITS) * 4 + (last >> (bits - 2)) % 4];
}

static inline size_t column_of_class(const weir_heap *heap, const struct size_class *cls) {
    return (size_t)(cls - heap->classes) * WEIR_CELL_BYTES_;
}

static inline struct size_class *class_in_column(weir_heap *heap, size_t column) {
    return &heap->classes[column / WEIR_CELL_BYTES_];
}

/* rows.c. */

/* Whether a cache has ever had the cell's front, whose gate then never has a `floor` of 0. Relaxed:
 * only the cell's own thread asks, and a drain only changes one such value for another. */
static inline bool cell_is_lent(struct weir_cell_ *cell) {
    return load_relaxed(as_atomic_address(&cell->front.floor));
}

void weir__rows_init(weir_heap *heap);
/* Where a class's extents should lie, for a free to find the class by the address. */
struct address_wish weir__rows_wish(const struct size_class *cls);
/* The `lend_front` of a class's pool. */
struct weir_front_ *weir__rows_lend_front(weir_pool *pool, size_t thread);
/* After the classes' pools have gone. */
void weir__rows_destroy(weir_heap *heap);

/* starter.c. Allocating and freeing take the budget's lock. */

/* Whether a pointer lies among the starter blocks. Whoever holds one has seen their pages. */
static inline bool is_starter(const weir_heap *heap, const void *pointer) {
    uintptr_t pages = (uintptr_t)load_relaxed(&heap->starter.pages);
    return pages && (uintptr_t)pointer - pages < WEIR_STARTER_BYTES;
}

enum { NO_STARTER = -1 };

/* Returns as weir_alloc_timed() with no timeout, or NO_STARTER if the class needs its pool. */
int weir__starter_allocate(const struct size_class *cls, size_t alignment, bool optional,
                           void **out);
/* For a pointer that is_starter(). These return as weir__large_free(). */
int weir__starter_class(weir_heap *heap, const void *block, struct size_class **cls);
int weir__starter_free(weir_heap *heap, void *block, size_t size);
/* The memory that they hold beyond their charge. Needs the lock. */
size_t weir__starter_bytes(const weir_heap *heap);
/* Returns how many were left. */
size_t weir__starter_destroy(weir_heap *heap);

/* large.c. */

size_t weir__large_cost(size_t size);
/* Needs the lock. */
size_t weir__large_record_bytes(const weir_heap *heap);
/* Returns how many blocks were left. */
size_t weir__large_destroy(weir_heap *heap);
/* The hooks `construct_large`, `release_large` and `give_back_kept`. */
void *weir__large_construct(struct budget *budget, size_t cost, size_t alignment);
void weir__large_release(struct budget *budget, void *result);
size_t weir__large_give_back(struct budget *budget, size_t bytes);

/* The rest take the budget's lock. */

/* Returns as weir_alloc_timed(), but leaves `*out` alone if it fails. */
int weir__large_allocate(weir_heap *heap, size_t size, size_t alignment, int64_t timeout_ns,
                         bool zeroed, void **out);
/* These return 0; EALREADY if it is known to have been freed; or EINVAL, also if it has fewer than
 * `size` bytes. None reports a misuse. */
int weir__large_size(weir_heap *heap, const void *block, size_t *size);
int weir__large_free(weir_heap *heap, void *block, size_t size);
/* Frees the pages after the first `size` bytes, unless the system has no memory to note that in. */
void weir__large_shrink(weir_heap *heap, void *block, size_t size);
/* To more than it has. Returns as weir_alloc_timed(), and changes nothing if it fails. */
int weir__large_grow(weir_heap *heap, void **block, size_t size);

#endif

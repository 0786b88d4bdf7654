/* A heap: a budget whose classes are compact pools, and pages for the blocks that are too large.
 *
 *   alloc.c      allocating, resizing and freeing; <weir/heap_inline.h> has the hit
 *   large.c      large blocks, and the system calls for their pages
 *   runs.c       which of those pages are in use, kept or untouched
 *   starter.c    each class's first blocks, which need no pool
 *   rows.c       where a hit finds its thread's cache
 *   lifecycle.c  the classes, creation, and the calls that only pass on to the budget */
#ifndef WEIR_HEAP_LAYOUT_H
#define WEIR_HEAP_LAYOUT_H

#include "../base/tuning.h"
#include "runs.h"
#include <weir/heap.h>

enum {
    FINE_CLASSES = 8, /* that step by WEIR_HEAP_ALIGNMENT; then four to each doubling */
    FINE_BITS = 7,
    HEAP_CLASSES = 48,
    LARGEST_CLASS = 128 << 10,
    MOST_CLASS_ALIGNMENT = 4096,
    GUESS_SHIFT = 16,
    GUESSES = 128,
};

_Static_assert(HEAP_CLASSES <= WEIR_ZONES_, "each class has a zone");
_Static_assert(WEIR_MAX_THREADS <= WEIR_ROWS_, "each id has a row");

/* Under the budget's lock. */
struct large_store {
    struct runs runs;
    struct sheet *sheets; /* the memory of the runs' records */
    size_t sheet_count;
};

/* Likewise. `pages` is atomic only for is_starter(). */
struct starter {
    _Atomic(struct starter_pages *) pages; /* NULL at first */
    size_t cut;                            /* how many of their bytes have been given out */
    size_t in_use, charged;                /* in blocks, and in bytes */
    const void *thread;                    /* that got the last block */
    uint16_t had[HEAP_CLASSES];            /* of each class's share */
};

struct weir_heap {
    struct weir_heap_ start;
    struct threads threads;
    /* For addresses that are not in their class's zone: the class that was last found near. */
    _Atomic uint32_t guesses[GUESSES];
    unsigned flags;
    _Atomic size_t row_bytes;
    char *shut_row; /* that of the copy of the library that created it */
    struct starter starter;
    struct budget budget;
    struct large_store large;
    struct size_class classes[HEAP_CLASSES];
};

static inline weir_heap *heap_of(const struct budget *budget) {
    return container_of(budget, weir_heap, budget);
}

/* The smallest class that holds `size`, which the largest does. */
static inline struct size_class *class_for(weir_heap *heap, size_t size) {
    unsigned last = (unsigned)size - (size > 0);
    if (last >> FINE_BITS == 0)
        return &heap->classes[last / WEIR_HEAP_ALIGNMENT];
    unsigned bits = highest_bit(last);
    return &heap->classes[FINE_CLASSES + (bits - FINE_BITS) * 4 + (last >> (bits - 2)) % 4];
}

static inline size_t column_of_class(const weir_heap *heap, const struct size_class *cls) {
    return (size_t)(cls - heap->classes) * WEIR_FRONT_STRIDE_;
}

/* rows.c. */

void weir__rows_init(weir_heap *heap);
/* Where a class's extents should lie, for a free to find the class by the address. */
struct address_wish weir__rows_wish(const struct size_class *cls);
/* The `lend_front` of a class's pool. */
struct weir_front_ *weir__rows_lend_front(weir_pool *pool, size_t thread);
/* After the classes' pools have gone. */
void weir__rows_destroy(weir_heap *heap);

/* starter.c. Allocating, freeing and counting take the budget's lock. */

/* Whether a pointer lies among the starter blocks. Whoever holds one has seen their pages. */
static inline bool is_starter(const weir_heap *heap, const void *pointer) {
    uintptr_t pages = (uintptr_t)load_relaxed(&heap->starter.pages);
    return pages && (uintptr_t)pointer - pages < WEIR_STARTER_BYTES;
}

enum { NO_STARTER = -1 };

/* Returns as weir_alloc_timed() with no timeout, or NO_STARTER if the class needs its pool. */
int weir__starter_allocate(weir_heap *heap, const struct size_class *cls, size_t alignment,
                           bool optional, void **out);
/* For a pointer that is_starter(). These return as weir__large_free(). */
int weir__starter_class(weir_heap *heap, const void *block, struct size_class **cls);
int weir__starter_free(weir_heap *heap, void *block, size_t size);
/* The memory that they hold beyond their charge. */
size_t weir__starter_bytes(weir_heap *heap);
/* Returns how many were left. */
size_t weir__starter_destroy(weir_heap *heap);

/* large.c. */

size_t weir__large_cost(size_t size);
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
size_t weir__large_record_bytes(weir_heap *heap);
/* Needs no lock. Returns how many blocks were left. */
size_t weir__large_destroy(weir_heap *heap);

#endif

/* A heap: a budget whose classes are compact pools, and a table of the blocks that are too large.
 *
 *   alloc.c      allocating, resizing and freeing; <weir/heap_inline.h> has the hit
 *   large.c      blocks that come straight from the system
 *   rows.c       where a hit finds its thread's cache
 *   lifecycle.c  the classes, creation, and the calls that only pass on to the budget */
#ifndef WEIR_HEAP_LAYOUT_H
#define WEIR_HEAP_LAYOUT_H

#include "../budget/budget.h"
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

/* A hash table with linear probing, under the budget's lock. */
struct large_table {
    struct large_block *entries;
    size_t capacity; /* 0, or a power of two */
    size_t filled, live;
};

struct weir_heap {
    struct weir_heap_ start;
    struct threads threads;
    /* For addresses that are not in their class's zone: the class that was last found near. */
    _Atomic uint32_t guesses[GUESSES];
    unsigned flags;
    _Atomic size_t row_bytes;
    char *shut_row; /* that of the copy of the library that created it */
    struct budget budget;
    struct large_table large;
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

/* large.c. All but the first two take the budget's lock. */

size_t weir__large_cost(size_t size);
void *weir__large_construct(struct budget *budget, size_t cost, size_t alignment);
/* Returns as weir_alloc_timed(). */
int weir__large_allocate(weir_heap *heap, size_t size, size_t alignment, int64_t timeout_ns,
                         void **out);
/* These return 0; EALREADY if it is known to have been freed; or EINVAL, also if it has fewer than
 * `size` bytes. None reports a misuse. */
int weir__large_size(weir_heap *heap, const void *block, size_t *size);
int weir__large_free(weir_heap *heap, void *block, size_t size);
/* Gives back the pages after the first `size` bytes, of the `old_size` that it has. */
void weir__large_shrink(weir_heap *heap, void *block, size_t old_size, size_t size);
size_t weir__large_table_bytes(weir_heap *heap);
/* Needs no lock. Returns how many blocks were left. */
size_t weir__large_destroy(weir_heap *heap);

#endif

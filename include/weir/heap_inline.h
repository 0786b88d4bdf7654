/* The heap's cache hit. Everything here is private, and <weir/heap.h> includes it.
 *
 * Each class is a compact pool, so this only finds the front for the hit of <weir/inline.h>. */
#ifndef WEIR_HEAP_INLINE_H
#define WEIR_HEAP_INLINE_H

#include <weir/heap.h>

#ifdef WEIR_HAS_BUILTINS_
#ifdef __cplusplus
extern "C" {
#endif

#define WEIR_QUICK_SIZE_ 1024
/* The library asks the system for addresses whose zone is the number of their class. That is only a
 * guess at the class: its pool checks the pointer. */
#define WEIR_ZONES_ 64
#define WEIR_FRONT_STRIDE_ 64
#define WEIR_ROWS_ 4096

/* The start of a heap. A thread's row has its front for each zone, so a free goes from the address
 * to the front with no lookup. A column is the offset of a front in a row. */
struct weir_heap_ {
    struct weir_head_ head;
    uint32_t zone_shift; /* from an address to its column, before masking */
    uint16_t columns[WEIR_QUICK_SIZE_ / WEIR_HEAP_ALIGNMENT + 1]; /* by size */
    /* By a thread's id, and so mostly untouched. Threads that have a place but no row yet share one
     * whose gates never open; for the others it is NULL until they have their own. */
    char *rows[WEIR_ROWS_];
};

/* A whole call, and the rest of one whose move the gate of a front refused. */
WEIR_API_ void *weir_alloc_slow_(weir_heap *heap, size_t size);
WEIR_SELDOM_ void *weir_finish_alloc_(weir_heap *heap, size_t size, struct weir_front_ *front);
WEIR_API_ int weir_free_slow_(weir_heap *heap, void *pointer, size_t size);
WEIR_SELDOM_ int weir_finish_free_(weir_heap *heap, size_t column);
/* weir_realloc(), for a pointer that is not NULL. */
WEIR_API_ void *weir_resize_(weir_heap *heap, void *pointer, size_t size);

WEIR_INLINE_ size_t weir_column_of_size_(const weir_heap *heap, size_t size) {
    size_t step = (size + WEIR_HEAP_ALIGNMENT - 1) / WEIR_HEAP_ALIGNMENT;
    return WEIR_CAST_(const struct weir_heap_ *, heap)->columns[step];
}

WEIR_INLINE_ size_t weir_column_of_address_(const weir_heap *heap, const void *pointer) {
    uint64_t address = WEIR_CAST_(uintptr_t, pointer);
    return address >> WEIR_CAST_(const struct weir_heap_ *, heap)->zone_shift &
           (WEIR_ZONES_ - 1) * WEIR_FRONT_STRIDE_;
}

WEIR_INLINE_ struct weir_front_ *weir_front_in_(char *row, size_t column) {
    return WEIR_CAST_(struct weir_front_ *, WEIR_CAST_(uintptr_t, row) + column);
}

/* `size` is at most WEIR_QUICK_SIZE_. */
WEIR_INLINE_ void *weir_alloc_from_(weir_heap *heap, char *row, size_t size) {
    struct weir_front_ *front = weir_front_in_(row, weir_column_of_size_(heap, size));
    void *block;
    return weir_take_(front, &block, true) ? block : weir_finish_alloc_(heap, size, front);
}

/* `column` is that of the class that `pointer` probably belongs to, which holds `size` bytes. */
WEIR_INLINE_ int weir_free_to_(weir_heap *heap, char *row, size_t column, void *pointer,
                               size_t size) {
    struct weir_front_ *front = weir_front_in_(row, column);
    if (!weir_mark_free_(front, pointer, true))
        return weir_free_slow_(heap, pointer, size);
    return weir_push_(front, pointer) ? 0 : weir_finish_free_(heap, column);
}

#ifdef WEIR_HAS_INLINE_THREAD_
/* Only the thread itself changes its entry in `rows`. */
WEIR_INLINE_ bool weir_find_row_(const weir_heap *heap, char **row) {
    const struct weir_heap_ *start = WEIR_CAST_(const struct weir_heap_ *, heap);
    uintptr_t id;
    if (!weir_find_id_(&start->head, &id))
        return false;
    *row = start->rows[id];
    return true;
}

WEIR_PUBLIC_INLINE_ void *weir_alloc(weir_heap *heap, size_t size) {
    char *row;
    if (!WEIR_LIKELY_(size <= WEIR_QUICK_SIZE_) || !weir_find_row_(heap, &row))
        return weir_alloc_slow_(heap, size);
    return weir_alloc_from_(heap, row, size);
}

/* A library that has one hook for everything allocates through this. */
WEIR_PUBLIC_INLINE_ void *weir_realloc(weir_heap *heap, void *pointer, size_t size) {
    return pointer ? weir_resize_(heap, pointer, size) : weir_alloc(heap, size);
}

WEIR_PUBLIC_INLINE_ int weir_free(weir_heap *heap, void *pointer) {
    char *row;
    if (!weir_find_row_(heap, &row))
        return weir_free_slow_(heap, pointer, 0);
    return weir_free_to_(heap, row, weir_column_of_address_(heap, pointer), pointer, 0);
}

WEIR_PUBLIC_INLINE_ int weir_free_sized(weir_heap *heap, void *pointer, size_t size) {
    char *row;
    if (!WEIR_LIKELY_(size <= WEIR_QUICK_SIZE_) || !weir_find_row_(heap, &row))
        return weir_free_slow_(heap, pointer, size);
    return weir_free_to_(heap, row, weir_column_of_size_(heap, size), pointer, size);
}
#endif

#ifdef __cplusplus
}
#endif
#endif

#endif

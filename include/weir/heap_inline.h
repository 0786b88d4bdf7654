/* The heap's cache hit. Everything here is private, and <weir/heap.h> includes it.
 *
 * Each class is a compact pool, so this finds the class's front and makes the hit of
 * <weir/inline.h> on it. A thread keeps its fronts side by side in a row, one cell for each class.
 * A column is the offset of a cell in a row. An allocation gets its column from a table of sizes,
 * and a free gets it from some bits of the address. */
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
#define WEIR_CELL_BYTES_ 128
#define WEIR_ROWS_ 4096

/* A cell is all zeros until its thread has a cache of that class. Nothing may pop from it then. */
struct weir_cell_ {
    struct weir_front_ front;
    /* The block that is probably on top of the cache, or NULL. Only the thread itself uses it, and
     * it may be wrong at any time: the library moves `top` without telling it. */
    void *guess;
    uintptr_t checking; /* the last pointer that the library measured for this thread */
};

/* The start of a heap. */
struct weir_heap_ {
    struct weir_head_ head;
    uint32_t zone_shift; /* from an address to its column, before masking */
    uint16_t columns[WEIR_QUICK_SIZE_ / WEIR_HEAP_ALIGNMENT + 1]; /* by size */
    /* By a thread's id, and so mostly untouched. Threads that have a place but no row yet share one
     * that stays all zeros; for the others it is NULL until they have their own. */
    char *rows[WEIR_ROWS_];
};

/* A whole call, and the rest of one whose move the gate of a front refused. */
WEIR_API_ void *weir_alloc_slow_(weir_heap *heap, size_t size);
WEIR_SELDOM_ void *weir_finish_alloc_(weir_heap *heap, size_t size, struct weir_front_ *front);
WEIR_API_ int weir_free_slow_(weir_heap *heap, void *pointer, size_t size);
WEIR_SELDOM_ int weir_finish_free_(weir_heap *heap, size_t column);
/* weir_realloc(), for a pointer that is not NULL. */
WEIR_API_ void *weir_resize_(weir_heap *heap, void *pointer, size_t size);

/* `size` is at most WEIR_QUICK_SIZE_. */
WEIR_INLINE_ size_t weir_column_of_size_(const weir_heap *heap, size_t size) {
    size_t step = (size + WEIR_HEAP_ALIGNMENT - 1) / WEIR_HEAP_ALIGNMENT;
    return WEIR_CAST_(const struct weir_heap_ *, heap)->columns[step];
}

WEIR_INLINE_ size_t weir_column_of_address_(const weir_heap *heap, const void *pointer) {
    uint64_t address = WEIR_CAST_(uintptr_t, pointer);
    return address >> WEIR_CAST_(const struct weir_heap_ *, heap)->zone_shift &
           (WEIR_ZONES_ - 1) * WEIR_CELL_BYTES_;
}

WEIR_INLINE_ struct weir_cell_ *weir_cell_in_(char *row, size_t column) {
    return WEIR_CAST_(struct weir_cell_ *, WEIR_CAST_(uintptr_t, row) + column);
}

/* As weir_take_(). A pop finds its block in two steps, `top` and then the array, and the processor
 * holds up the next hit until it knows where this one writes. The guess takes one step. So this
 * goes on with the guess, and the pop only confirms it, by a branch that the processor predicts. */
WEIR_INLINE_ bool weir_take_block_(struct weir_cell_ *cell, void **block) {
    void *guess = cell->guess, *popped;
    uintptr_t top = WEIR_LOAD_(uintptr_t, &cell->front.top);
    if (!weir_pop_from_(&cell->front, top, &popped))
        return false;
    /* An array has a spare place below its first block, so this is always there to be read. */
    cell->guess = WEIR_CAST_(void **, top)[-2];
    bool wrong = guess != popped;
    WEIR_CONCEAL_(guess);
    if (!WEIR_LIKELY_(!wrong)) {
        guess = popped;
        WEIR_CONCEAL_(guess);
    }
    if (!guess)
        WEIR_UNREACHABLE_();
    *block = guess;
    return weir_mark_in_use_(&cell->front, guess, true);
}

/* As weir_push_(), for a block that has been marked free. */
WEIR_INLINE_ bool weir_push_block_(struct weir_cell_ *cell, void *block) {
    bool pushed = weir_push_(&cell->front, block);
    cell->guess = block; /* last, which measured faster */
    return pushed;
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

/* Each function below names a slow call only once. Clang weighs every call that it sees, and with
 * one more it would not inline them at -O2. */

WEIR_PUBLIC_INLINE_ void *weir_alloc(weir_heap *heap, size_t size) {
    char *row;
    if (WEIR_LIKELY_(size <= WEIR_QUICK_SIZE_) && weir_find_row_(heap, &row)) {
        struct weir_cell_ *cell = weir_cell_in_(row, weir_column_of_size_(heap, size));
        void *block;
        if (WEIR_LIKELY_(cell->guess)) /* so it is not all zeros */
            return weir_take_block_(cell, &block) ? block
                                                  : weir_finish_alloc_(heap, size, &cell->front);
    }
    return weir_alloc_slow_(heap, size);
}

/* A library that has one hook for everything allocates through this. */
WEIR_PUBLIC_INLINE_ void *weir_realloc(weir_heap *heap, void *pointer, size_t size) {
    return pointer ? weir_resize_(heap, pointer, size) : weir_alloc(heap, size);
}

/* `sized` is a constant: whether the class is guessed from `size`, or else from the address. */
WEIR_INLINE_ int weir_free_block_(weir_heap *heap, void *pointer, size_t size, bool sized) {
    char *row;
    if (WEIR_LIKELY_(size <= WEIR_QUICK_SIZE_) && weir_find_row_(heap, &row)) {
        size_t column =
            sized ? weir_column_of_size_(heap, size) : weir_column_of_address_(heap, pointer);
        struct weir_cell_ *cell = weir_cell_in_(row, column);
        if (weir_mark_free_(&cell->front, pointer, true))
            return weir_push_block_(cell, pointer) ? 0 : weir_finish_free_(heap, column);
    }
    return weir_free_slow_(heap, pointer, size);
}

WEIR_PUBLIC_INLINE_ int weir_free(weir_heap *heap, void *pointer) {
    return weir_free_block_(heap, pointer, 0, false);
}

WEIR_PUBLIC_INLINE_ int weir_free_sized(weir_heap *heap, void *pointer, size_t size) {
    return weir_free_block_(heap, pointer, size, true);
}
#endif

#ifdef __cplusplus
}
#endif
#endif

#endif

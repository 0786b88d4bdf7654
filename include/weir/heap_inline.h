/* The heap's cache hit. Everything here is private, and <weir/heap.h> includes it.
 *
 * Each class is a compact pool, so this is the hit of <weir/inline.h> with the kind of mark known.
 * Like that, it is compiled into programs and can never change. */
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
#define WEIR_ZONE_SHIFT_ 33
#define WEIR_ZONES_ 64
#define WEIR_FRONT_STRIDE_ 64

/* The start of a heap. A thread's row has its front for each zone, so a free goes from the address
 * to the front with no load. Threads that have none yet share one, whose gates never open. */
struct weir_heap_ {
    uintptr_t key; /* as a pool's */
    char *rows[WEIR_FRONTS_SIZE_ / WEIR_FRONT_STRIDE_];
    uint16_t places[WEIR_QUICK_SIZE_ / WEIR_HEAP_ALIGNMENT + 1]; /* in a row, by size */
};

/* A whole call, and the rest of one whose move the gate at that place refused. */
WEIR_API_ void *weir_alloc_slow_(weir_heap *heap, size_t size);
WEIR_SELDOM_ void *weir_alloc_miss_(weir_heap *heap, size_t place);
WEIR_API_ int weir_free_slow_(weir_heap *heap, void *pointer, size_t size);
WEIR_SELDOM_ int weir_free_miss_(weir_heap *heap, size_t place);

WEIR_INLINE_ size_t weir_place_of_size_(const weir_heap *heap, size_t size) {
    size_t step = (size + WEIR_HEAP_ALIGNMENT - 1) / WEIR_HEAP_ALIGNMENT;
    return WEIR_CAST_(const struct weir_heap_ *, heap)->places[step];
}

WEIR_INLINE_ size_t weir_place_of_address_(const void *pointer) {
    uint64_t address = WEIR_CAST_(uintptr_t, pointer);
    return (address >> WEIR_ZONE_SHIFT_ & (WEIR_ZONES_ - 1)) * WEIR_FRONT_STRIDE_;
}

/* Only the thread itself changes its entry in `rows`. */
WEIR_INLINE_ bool weir_class_front_(const weir_heap *heap, uintptr_t thread, size_t place,
                                    struct weir_front_ **front) {
    const struct weir_heap_ *start = WEIR_CAST_(const struct weir_heap_ *, heap);
    uintptr_t offset = thread - start->key;
    if (!WEIR_LIKELY_(offset < WEIR_FRONTS_SIZE_))
        return false;
    uintptr_t row = WEIR_CAST_(uintptr_t, start->rows[offset / WEIR_FRONT_STRIDE_]);
    *front = WEIR_CAST_(struct weir_front_ *, row + place);
    return true;
}

WEIR_INLINE_ void *weir_alloc_as_(weir_heap *heap, uintptr_t thread, size_t size) {
    struct weir_front_ *front;
    void *block;
    if (!WEIR_LIKELY_(size <= WEIR_QUICK_SIZE_))
        return weir_alloc_slow_(heap, size);
    size_t place = weir_place_of_size_(heap, size);
    if (!weir_class_front_(heap, thread, place, &front))
        return weir_alloc_slow_(heap, size);
    if (!weir_pop_(front, &block))
        return weir_alloc_miss_(heap, place);
    weir_mark_in_use_(WEIR_FIRST_WORD_, block);
    return block;
}

/* `place` is that of the class that `pointer` probably belongs to, which holds `size` bytes. */
WEIR_INLINE_ int weir_free_to_(weir_heap *heap, uintptr_t thread, size_t place, void *pointer,
                               size_t size) {
    struct weir_front_ *front;
    if (!weir_class_front_(heap, thread, place, &front) ||
        !weir_mark_first_word_(front, front->mark, pointer))
        return weir_free_slow_(heap, pointer, size);
    return weir_push_(front, pointer) ? 0 : weir_free_miss_(heap, place);
}

WEIR_INLINE_ int weir_free_as_(weir_heap *heap, uintptr_t thread, void *pointer) {
    return weir_free_to_(heap, thread, weir_place_of_address_(pointer), pointer, 0);
}

WEIR_INLINE_ int weir_free_sized_as_(weir_heap *heap, uintptr_t thread, void *pointer,
                                     size_t size) {
    if (!WEIR_LIKELY_(size <= WEIR_QUICK_SIZE_))
        return weir_free_slow_(heap, pointer, size);
    return weir_free_to_(heap, thread, weir_place_of_size_(heap, size), pointer, size);
}

#ifdef WEIR_HAS_INLINE_THREAD_
WEIR_INLINE_ void *weir_alloc(weir_heap *heap, size_t size) {
    return weir_alloc_as_(heap, weir_this_thread_(), size);
}

WEIR_INLINE_ int weir_free(weir_heap *heap, void *pointer) {
    return weir_free_as_(heap, weir_this_thread_(), pointer);
}

WEIR_INLINE_ int weir_free_sized(weir_heap *heap, void *pointer, size_t size) {
    return weir_free_sized_as_(heap, weir_this_thread_(), pointer, size);
}
#endif

#ifdef __cplusplus
}
#endif
#endif

#endif

/* Allocating, resizing and freeing. A class's pool does the checking and the caching, and the
 * budget the counting, so what is left is to find the class: by size, or by address. */
#include "layout.h"

#include "../os/annotate.h"
#include "../os/os.h"
#include <stdio.h>

#define LARGEST_SIZE (SIZE_MAX / 4)
#define LARGEST_HEAP_ALIGNMENT ((size_t)1 << 30)

/* The class for a request, or NULL if it takes a large block. */
static ALWAYS_INLINE struct size_class *classify(weir_heap *heap, size_t size, size_t alignment) {
    /* The class of a multiple of the alignment is one too, and is aligned to that. */
    size_t rounded = round_up(max_size(size, 1), alignment);
    return likely(rounded <= LARGEST_CLASS && alignment <= MOST_CLASS_ALIGNMENT)
               ? class_for(heap, rounded)
               : NULL;
}

/* Any thread's, with a place or not; or NULL. Its caller is NOINLINE: see runtime/thread.h. */
static ALWAYS_INLINE char *own_row(const weir_heap *heap) {
    return heap->start.rows[thread_id(&heap->threads)];
}

static ALWAYS_INLINE struct weir_front_ *front_of_class(const weir_heap *heap,
                                                        const struct size_class *cls) {
    char *row = own_row(heap);
    return row ? weir_front_in_(row, column_of_class(heap, cls)) : NULL;
}

/* For any size that has a class. */
static ALWAYS_INLINE size_t column_of_size(weir_heap *heap, size_t size) {
    return likely(size <= WEIR_QUICK_SIZE_) ? weir_column_of_size_(heap, size)
                                            : column_of_class(heap, class_for(heap, size));
}

/* Follows a pop that the gate of `tried` refused, if that is not NULL. */
static ALWAYS_INLINE int take_missed(struct size_class *cls, struct weir_front_ *tried,
                                     size_t alignment, int64_t timeout_ns, void **out) {
    weir_pool *pool = class_pool(cls);
    if (pool && (*out = weir__pool_finish_take(pool, tried, NULL)))
        return 0;
    int error = pool || timeout_ns > 0
                    ? NO_STARTER
                    : weir__starter_allocate(heap_of(cls->budget), cls, alignment, false, out);
    if (error == NO_STARTER)
        error = weir__class_acquire(cls, cls, timeout_ns, out);
    if (error)
        *out = NULL;
    return error;
}

static NOINLINE int allocate(weir_heap *heap, size_t size, size_t alignment, int64_t timeout_ns,
                             void **out) {
    *out = NULL;
    if (size > LARGEST_SIZE)
        return EOVERFLOW;
    struct size_class *cls = classify(heap, size, alignment);
    if (!cls)
        return weir__large_allocate(heap, size, alignment, timeout_ns, false, out);
    struct weir_front_ *front = front_of_class(heap, cls);
    return front && weir_take_(front, out, true)
               ? 0
               : take_missed(cls, front, alignment, timeout_ns, out);
}

static void *refuse_alloc(int error) {
    weir__os_set_errno(error);
    return NULL;
}

void *weir_alloc_aligned(weir_heap *heap, size_t alignment, size_t size) {
    if (!alignment || alignment & (alignment - 1) || alignment > LARGEST_HEAP_ALIGNMENT)
        return refuse_alloc(EINVAL);
    void *block;
    int error = allocate(heap, size, alignment, 0, &block);
    return error ? refuse_alloc(error) : block;
}

NOINLINE void *weir_alloc_slow_(weir_heap *heap, size_t size) {
    char *row = own_row(heap);
    if (!likely(size <= LARGEST_CLASS && row))
        return weir_alloc_aligned(heap, WEIR_HEAP_ALIGNMENT, size);
    struct weir_front_ *front = weir_front_in_(row, column_of_size(heap, size));
    void *block;
    return weir_take_(front, &block, true) ? block : weir_finish_alloc_(heap, size, front);
}

NOINLINE void *weir_finish_alloc_(weir_heap *heap, size_t size, struct weir_front_ *front) {
    void *block;
    int error = take_missed(class_for(heap, size), front, WEIR_HEAP_ALIGNMENT, 0, &block);
    return error ? refuse_alloc(error) : block;
}

void *weir_alloc(weir_heap *heap, size_t size) {
    return weir_alloc_slow_(heap, size);
}

void *weir_alloc_zeroed(weir_heap *heap, size_t count, size_t size) {
    if (product_overflows(count, size, &size))
        return refuse_alloc(EOVERFLOW);
    void *block;
    if (size <= LARGEST_CLASS || size > LARGEST_SIZE)
        return (block = weir_alloc(heap, size)) ? memset(block, 0, size) : NULL;
    int error = weir__large_allocate(heap, size, WEIR_HEAP_ALIGNMENT, 0, true, &block);
    return error ? refuse_alloc(error) : block;
}

size_t weir_good_size(const weir_heap *heap, size_t size) {
    if (likely(size <= LARGEST_CLASS))
        return class_for((weir_heap *)heap, size)->size;
    return size > LARGEST_SIZE ? size : weir__large_cost(size);
}

int weir_alloc_timed(weir_heap *heap, size_t size, int64_t timeout_ns, void **out) {
    int error = allocate(heap, size, WEIR_HEAP_ALIGNMENT, timeout_ns, out);
    weir__annotate_written(out, sizeof *out);
    return error;
}

int weir_heap_notify(weir_heap *heap, size_t size, weir_waiter *waiter) {
    if (size > LARGEST_SIZE)
        return EOVERFLOW;
    size_t cost = weir_good_size(heap, size);
    return weir__claim(&heap->budget,
                       &(struct claim){.kind = CLAIM_NOTICE, .cost = cost, .waiter = waiter});
}

static bool class_has(const struct size_class *cls, const void *pointer) {
    weir_pool *pool = class_pool(cls);
    return pool && pool_has_slot(pool, pointer);
}

/* The class that has a slot at `pointer`, in use or not; or NULL. */
static struct size_class *find_class(weir_heap *heap, const void *pointer) {
    size_t zone = weir_column_of_address_(heap, pointer) / WEIR_FRONT_STRIDE_;
    if (likely(zone < HEAP_CLASSES && class_has(&heap->classes[zone], pointer)))
        return &heap->classes[zone];
    _Atomic uint32_t *guess = &heap->guesses[((uintptr_t)pointer >> GUESS_SHIFT) % GUESSES];
    struct size_class *guessed = &heap->classes[load_relaxed(guess)];
    if (class_has(guessed, pointer))
        return guessed;
    for_each_class (cls, &heap->budget) {
        if (class_has(cls, pointer)) {
            store_relaxed(guess, (uint32_t)(cls - heap->classes));
            return cls;
        }
    }
    return NULL;
}

/* `size` is what the caller said that it has, or 0. */
static NOINLINE int report_pointer(weir_heap *heap, int error, const void *pointer, size_t size) {
    char what[128];
    if (error == EALREADY)
        snprintf(what, sizeof what, "%p is not in use; was it freed twice?", pointer);
    else if (size)
        snprintf(what, sizeof what, "%p is not one of its allocations of %zu bytes", pointer, size);
    else
        snprintf(what, sizeof what, "%p is not one of its allocations", pointer);
    weir_misuse_kind kind = error == EALREADY ? WEIR_MISUSE_NOT_IN_USE : WEIR_MISUSE_FOREIGN;
    weir__budget_report(&heap->budget, (weir_misuse){.kind = kind, .pointer = pointer, .count = 1},
                        what);
    return error;
}

static ALWAYS_INLINE int free_in_class(weir_heap *heap, struct size_class *cls, void *block) {
    struct weir_front_ *front = front_of_class(heap, cls);
    if (!front || !weir_mark_free_(front, block, true))
        return weir__class_finish_release(cls, block, PUSH_NOT_TRIED);
    return weir_push_(front, block) ? 0 : weir__class_finish_release(cls, block, PUSH_REFUSED);
}

static NOINLINE int free_anywhere(weir_heap *heap, void *pointer, size_t size) {
    bool starter = is_starter(heap, pointer);
    struct size_class *cls = starter ? NULL : find_class(heap, pointer);
    int error = starter            ? weir__starter_free(heap, pointer, size)
                : !cls             ? weir__large_free(heap, pointer, size)
                : cls->size < size ? EINVAL
                                   : free_in_class(heap, cls, pointer);
    return error ? report_pointer(heap, error, pointer, size) : 0;
}

int weir_finish_free_(weir_heap *heap, size_t column) {
    return weir__class_finish_release(&heap->classes[column / WEIR_FRONT_STRIDE_], NULL,
                                      PUSH_REFUSED);
}

/* A thread that has no place makes its hit here. */
NOINLINE int weir_free_slow_(weir_heap *heap, void *pointer, size_t size) {
    if (!pointer)
        return 0;
    char *row = own_row(heap);
    if (!likely(row && size <= LARGEST_CLASS))
        return free_anywhere(heap, pointer, size);
    size_t column = size ? column_of_size(heap, size) : weir_column_of_address_(heap, pointer);
    struct weir_front_ *front = weir_front_in_(row, column);
    if (!weir_mark_free_(front, pointer, true))
        return free_anywhere(heap, pointer, size);
    return weir_push_(front, pointer) ? 0 : weir_finish_free_(heap, column);
}

int weir_free(weir_heap *heap, void *pointer) {
    return weir_free_slow_(heap, pointer, 0);
}

int weir_free_sized(weir_heap *heap, void *pointer, size_t size) {
    return weir_free_slow_(heap, pointer, size);
}

/* The class of a block in use, if the thread's front can vouch for it as it would for a free. */
static ALWAYS_INLINE struct size_class *quick_class(weir_heap *heap, const void *pointer) {
    char *row = own_row(heap);
    if (!likely(row))
        return NULL;
    size_t column = weir_column_of_address_(heap, pointer);
    const struct weir_front_ *front = weir_front_in_(row, column);
    const weir_mark_ *mark = weir_mark_of_(front, pointer, true);
    return likely(mark && WEIR_LOAD_(uint64_t, mark) != front->free_mark)
               ? &heap->classes[column / WEIR_FRONT_STRIDE_]
               : NULL;
}

/* Returns as weir_free(), but reports nothing. `*cls` is NULL for a large block. */
static int measure(weir_heap *heap, const void *pointer, struct size_class **cls, size_t *size) {
    if (is_starter(heap, pointer)) {
        int error = weir__starter_class(heap, pointer, cls);
        *size = error ? 0 : (*cls)->size;
        return error;
    }
    if (!(*cls = find_class(heap, pointer)))
        return weir__large_size(heap, pointer, size);
    *size = (*cls)->size;
    return weir_check(class_pool(*cls), pointer);
}

static NOINLINE size_t size_anywhere(weir_heap *heap, const void *pointer) {
    struct size_class *cls;
    size_t size;
    return !pointer || measure(heap, pointer, &cls, &size) ? 0 : size;
}

NOINLINE size_t weir_usable_size(weir_heap *heap, const void *pointer) {
    const struct size_class *cls = quick_class(heap, pointer);
    return likely(cls) ? cls->size : size_anywhere(heap, pointer);
}

static void *move_block(weir_heap *heap, void *to, void *from, size_t size) {
    memcpy(to, from, size);
    weir_free(heap, from);
    return to;
}

/* A block of `cls` for a shrinking one to move to, or NULL. Neither errno nor the counters tell of
 * a refusal, since the call succeeds all the same. */
static NOINLINE void *take_if_room(weir_heap *heap, struct size_class *cls) {
    struct weir_front_ *front = front_of_class(heap, cls);
    weir_pool *pool = class_pool(cls);
    void *block;
    if ((front && weir_take_(front, &block, true)) ||
        (pool && (block = weir__pool_finish_take(pool, front, NULL))))
        return block;
    if (!pool && weir__starter_allocate(heap, cls, WEIR_HEAP_ALIGNMENT, true, &block) != NO_STARTER)
        return block;
    struct claim claim = {.cost = cls->cost, .cls = cls, .least = cls, .optional = true};
    return weir__claim(&heap->budget, &claim) ? NULL : claim.block;
}

static NOINLINE void *resize_in_class(weir_heap *heap, const struct size_class *cls, void *block,
                                      size_t size) {
    void *moved;
    if (size > cls->size)
        return (moved = weir_alloc(heap, size)) ? move_block(heap, moved, block, cls->size) : NULL;
    struct size_class *smaller = class_for(heap, size);
    moved = smaller != cls ? take_if_room(heap, smaller) : NULL;
    return moved ? move_block(heap, moved, block, size) : block;
}

static void *resize_large(weir_heap *heap, void *block, size_t old_size, size_t size) {
    struct size_class *cls = size <= LARGEST_CLASS ? class_for(heap, size) : NULL;
    void *moved;
    if (size > old_size && (cls || size > LARGEST_SIZE))
        return (moved = weir_alloc(heap, size)) ? move_block(heap, moved, block, old_size) : NULL;
    if (size > old_size) {
        int error = weir__large_grow(heap, &block, size);
        return error ? refuse_alloc(error) : block;
    }
    if (cls && cls->size < old_size && (moved = take_if_room(heap, cls)))
        return move_block(heap, moved, block, size);
    if (weir__large_cost(size) < old_size)
        weir__large_shrink(heap, block, size);
    return block;
}

static NOINLINE void *resize_anywhere(weir_heap *heap, void *pointer, size_t size) {
    struct size_class *cls;
    size_t old_size;
    int error = measure(heap, pointer, &cls, &old_size);
    if (error)
        return refuse_alloc(report_pointer(heap, error, pointer, 0));
    return cls ? resize_in_class(heap, cls, pointer, size)
               : resize_large(heap, pointer, old_size, size);
}

NOINLINE void *weir_resize_(weir_heap *heap, void *pointer, size_t size) {
    const struct size_class *cls = quick_class(heap, pointer);
    return likely(cls) ? resize_in_class(heap, cls, pointer, size)
                       : resize_anywhere(heap, pointer, size);
}

void *weir_realloc(weir_heap *heap, void *pointer, size_t size) {
    return pointer ? weir_resize_(heap, pointer, size) : weir_alloc(heap, size);
}

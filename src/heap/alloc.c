/* Allocating, freeing and resizing. A block is one of three kinds: a starter block, a slot in its
 * class's pool, or a large block. The pools do the checking and the caching, and the budget does
 * the counting, so what is left here is to find the kind and the class: by size, or by address.
 *
 * Each call first tries the thread's cache, as <weir/heap_inline.h> does. It has to, since threads
 * that have no place, sizes above WEIR_QUICK_SIZE_ and calls through a pointer all come here. */
#include "readers.h"

#include "../budget/note.h"
#include "../os/annotate.h"
#include "../os/os.h"
#include <stdio.h>

#define LARGEST_SIZE (SIZE_MAX / 4)
#define LARGEST_HEAP_ALIGNMENT ((size_t)1 << 30)

/* The calling thread's cell, or NULL if it has no row. A function that calls this or the next is
 * NOINLINE: see runtime/thread.h. */
static ALWAYS_INLINE struct weir_cell_ *own_cell(const weir_heap *heap, size_t column) {
    char *row = heap->start.rows[thread_id(&heap->threads)];
    return likely(row) ? weir_cell_in_(row, column) : NULL;
}

/* A cell of zeros refuses every free by itself, but nothing may write to it: other threads may
 * share it, and its page is not counted. */
static ALWAYS_INLINE struct weir_cell_ *lent_cell(const weir_heap *heap, size_t column) {
    struct weir_cell_ *cell = own_cell(heap, column);
    return likely(cell && cell_is_lent(cell)) ? cell : NULL;
}

/* For any size that has a class. */
static ALWAYS_INLINE size_t column_of_size(weir_heap *heap, size_t size) {
    return likely(size <= WEIR_QUICK_SIZE_) ? weir_column_of_size_(heap, size)
                                            : column_of_class(heap, class_for(heap, size));
}

/* Allocating. */

struct alloc_terms {
    size_t alignment;
    int64_t timeout_ns;
    bool optional; /* the call succeeds without the block, so a refusal is not counted */
};

/* Takes a block that the thread's cache did not have. `tried` is the front whose gate refused the
 * pop, or NULL if there was none to try. Returns as weir_alloc_timed(). */
static ALWAYS_INLINE int take_missed(struct size_class *cls, struct weir_front_ *tried,
                                     struct alloc_terms terms, void **out) {
    weir_pool *pool = class_pool(cls);
    if (pool && (*out = weir__pool_finish_take(pool, tried, NULL)))
        return 0;
    if (!pool && terms.timeout_ns <= 0) {
        int error = weir__starter_allocate(cls, terms.alignment, terms.optional, out);
        if (error != NO_STARTER)
            return error;
    }
    struct claim claim = {.cost = cls->cost,
                          .cls = cls,
                          .least = cls,
                          .optional = terms.optional,
                          .timeout_ns = terms.timeout_ns};
    int error = weir__claim(cls->budget, &claim);
    *out = error ? NULL : claim.block;
    return error;
}

static ALWAYS_INLINE int take_from_class(weir_heap *heap, struct size_class *cls,
                                         struct alloc_terms terms, void **out) {
    struct weir_cell_ *cell = lent_cell(heap, column_of_class(heap, cls));
    if (cell && weir_take_block_(cell, out))
        return 0;
    return take_missed(cls, cell ? &cell->front : NULL, terms, out);
}

static NOINLINE int allocate(weir_heap *heap, size_t size, size_t alignment, int64_t timeout_ns,
                             void **out) {
    *out = NULL;
    if (size > LARGEST_SIZE)
        return EOVERFLOW;
    /* The class of a multiple of the alignment is one too, and is aligned to that. */
    size_t rounded = round_up(max_size(size, 1), alignment);
    if (!likely(rounded <= LARGEST_CLASS && alignment <= MOST_CLASS_ALIGNMENT))
        return weir__large_allocate(heap, size, alignment, timeout_ns, false, out);
    struct alloc_terms terms = {.alignment = alignment, .timeout_ns = timeout_ns};
    return take_from_class(heap, class_for(heap, rounded), terms, out);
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
    struct weir_cell_ *cell =
        likely(size <= LARGEST_CLASS) ? lent_cell(heap, column_of_size(heap, size)) : NULL;
    if (!cell)
        return weir_alloc_aligned(heap, WEIR_HEAP_ALIGNMENT, size);
    void *block;
    return weir_take_block_(cell, &block) ? block : weir_finish_alloc_(heap, size, &cell->front);
}

NOINLINE void *weir_finish_alloc_(weir_heap *heap, size_t size, struct weir_front_ *front) {
    void *block;
    struct alloc_terms terms = {.alignment = WEIR_HEAP_ALIGNMENT};
    int error = take_missed(class_for(heap, size), front, terms, &block);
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
    size_t cost = cost_after_refusal(&heap->budget, NULL, size, weir_good_size(heap, size));
    return weir__claim(&heap->budget,
                       &(struct claim){.kind = CLAIM_NOTICE, .cost = cost, .waiter = waiter});
}

/* Finding a block by its address. */

/* A vacant slot does not count. Its pool may have unmapped it, and the system may since have given
 * that address to a large block or to another class. */
static bool class_has(const struct size_class *cls, const void *pointer) {
    weir_pool *pool = class_pool(cls);
    struct slot slot;
    return pool && slots_find(&pool->slots, pointer, &slot) &&
           !slots_is_vacant(&pool->slots, slot.index);
}

/* The class that has a block at `pointer`, in use or free; or NULL. */
static struct size_class *find_class(weir_heap *heap, const void *pointer) {
    size_t zone = weir_column_of_address_(heap, pointer) / WEIR_CELL_BYTES_;
    if (likely(zone < HEAP_CLASSES && class_has(&heap->classes[zone], pointer)))
        return &heap->classes[zone];
    _Atomic uint32_t *last =
        &heap->last_found[((uintptr_t)pointer >> NEARBY_BITS) % NEARBY_ENTRIES];
    struct size_class *nearby = &heap->classes[load_relaxed(last)];
    if (class_has(nearby, pointer))
        return nearby;
    for_each_class (cls, &heap->budget) {
        if (class_has(cls, pointer)) {
            store_relaxed(last, (uint32_t)(cls - heap->classes));
            return cls;
        }
    }
    return NULL;
}

/* For a pointer that find_class() did not know. If the large blocks do not know it either, but it
 * is a vacant slot, then it has been freed before. */
static int or_freed_slot(weir_heap *heap, const void *pointer, int large_error) {
    if (large_error != EINVAL)
        return large_error;
    for_each_class (cls, &heap->budget)
        if (class_pool(cls) && pool_has_slot(class_pool(cls), pointer))
            return EALREADY;
    return EINVAL;
}

/* The class of a block in use, if the thread's cache can vouch for it as it would for a free. */
static ALWAYS_INLINE struct size_class *quick_class(weir_heap *heap, const void *pointer) {
    size_t column = weir_column_of_address_(heap, pointer);
    struct weir_cell_ *cell = lent_cell(heap, column);
    return likely(cell && cell_vouches_for(cell, pointer)) ? class_in_column(heap, column) : NULL;
}

/* Returns as weir_free(), but reports nothing. `*cls` is NULL for a large block. */
static NOINLINE int measure(weir_heap *heap, const void *pointer, struct size_class **cls,
                            size_t *size) {
    if (is_starter(heap, pointer)) {
        int error = weir__starter_class(heap, pointer, cls);
        *size = error ? 0 : (*cls)->size;
        return error;
    }
    if (!(*cls = find_class(heap, pointer)))
        return or_freed_slot(heap, pointer, weir__large_size(heap, pointer, size));
    *size = (*cls)->size;
    return weir__class_check(*cls, pointer);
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

/* Freeing. */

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
    struct weir_cell_ *cell = own_cell(heap, column_of_class(heap, cls));
    if (!cell || !weir_mark_free_(&cell->front, block, true))
        return weir__class_finish_release(cls, block, PUSH_NOT_TRIED);
    return weir_push_block_(cell, block) ? 0 : weir__class_finish_release(cls, block, PUSH_REFUSED);
}

static NOINLINE int free_anywhere(weir_heap *heap, void *pointer, size_t size) {
    struct size_class *cls;
    int error;
    if (is_starter(heap, pointer))
        error = weir__starter_free(heap, pointer, size);
    else if ((cls = find_class(heap, pointer)))
        error = size <= cls->size ? free_in_class(heap, cls, pointer) : EINVAL;
    else
        error = or_freed_slot(heap, pointer, weir__large_free(heap, pointer, size));
    return error ? report_pointer(heap, error, pointer, size) : 0;
}

NOINLINE int weir_finish_free_(weir_heap *heap, size_t column) {
    return weir__class_finish_release(class_in_column(heap, column), NULL, PUSH_REFUSED);
}

NOINLINE int weir_free_slow_(weir_heap *heap, void *pointer, size_t size) {
    if (!pointer)
        return 0;
    if (!likely(size <= LARGEST_CLASS))
        return free_anywhere(heap, pointer, size);
    size_t column = size ? column_of_size(heap, size) : weir_column_of_address_(heap, pointer);
    struct weir_cell_ *cell = own_cell(heap, column);
    if (!cell || !weir_mark_free_(&cell->front, pointer, true))
        return free_anywhere(heap, pointer, size);
    return weir_push_block_(cell, pointer) ? 0 : weir_finish_free_(heap, column);
}

int weir_free(weir_heap *heap, void *pointer) {
    return weir_free_slow_(heap, pointer, 0);
}

int weir_free_sized(weir_heap *heap, void *pointer, size_t size) {
    return weir_free_slow_(heap, pointer, size);
}

/* Resizing. */

static void *move_block(weir_heap *heap, void *to, void *from, size_t size) {
    memcpy(to, from, size);
    weir_free(heap, from);
    return to;
}

/* A block for a shrinking one to move to, or NULL. Leaves errno alone, as the call will succeed. */
static NOINLINE void *take_if_room(weir_heap *heap, struct size_class *cls) {
    struct alloc_terms terms = {.alignment = WEIR_HEAP_ALIGNMENT, .optional = true};
    void *block;
    return take_from_class(heap, cls, terms, &block) ? NULL : block;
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

/* A large block can be smaller than a class, if it was very aligned or found no room to shrink. */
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

/* Each thread's fronts, side by side in a row: see <weir/heap_inline.h>. A class's pool keeps its
 * caches' fronts there, in place of its own. */
#include "layout.h"

#include "../os/memory.h"

struct row {
    struct {
        _Alignas(WEIR_FRONT_STRIDE_) struct weir_front_ front;
    } zones[WEIR_ZONES_];
};

_Static_assert(sizeof(struct row) / WEIR_ZONES_ == WEIR_FRONT_STRIDE_, "inline code must agree");

#define FOUR_TIMES(...) __VA_ARGS__, __VA_ARGS__, __VA_ARGS__, __VA_ARGS__

/* Each pop moves a `top` here in vain, and no push gets that far. */
static struct row shut_row = {
    {FOUR_TIMES(FOUR_TIMES(FOUR_TIMES({{.floor = UINTPTR_MAX, .mark = WEIR_BY_LIBRARY_}})))}};

enum { ROWS = WEIR_FRONTS_SIZE_ / WEIR_FRONT_STRIDE_ };

void weir__rows_init(weir_heap *heap) {
    heap->start.key = thread_key();
    heap->shut_row = (char *)&shut_row;
    for (size_t i = 0; i < ROWS; i++)
        heap->start.rows[i] = heap->shut_row;
    for (size_t size = 0; size <= WEIR_QUICK_SIZE_; size += WEIR_HEAP_ALIGNMENT)
        heap->start.places[size / WEIR_HEAP_ALIGNMENT] =
            (uint16_t)place_of_class(heap, class_for(heap, size));
}

/* A thread gets its row even where it is of no use, so that threads do not go on sharing one. */
struct weir_front_ *weir__rows_lend_front(weir_pool *pool, size_t thread) {
    const struct size_class *cls = pool->settings.config.context;
    weir_heap *heap = heap_of(cls->budget);
    char **entry = &heap->start.rows[thread_front_offset(thread) / WEIR_FRONT_STRIDE_];
    if (*entry == heap->shut_row) {
        struct row *row = weir__alloc(sizeof *row);
        if (!row)
            return NULL;
        for (size_t i = 0; i < WEIR_ZONES_; i++)
            weir__front_clear(&row->zones[i].front);
        *entry = (char *)row;
        add_relaxed(&heap->row_bytes, sizeof *row);
    }
    return pool_hits_by_first_word(pool) ? (void *)(*entry + place_of_class(heap, cls)) : NULL;
}

void weir__rows_destroy(weir_heap *heap) {
    for (size_t i = 0; i < ROWS; i++)
        if (heap->start.rows[i] != heap->shut_row)
            weir__free(heap->start.rows[i], sizeof(struct row));
}

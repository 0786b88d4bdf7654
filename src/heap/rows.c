/* Rows: where a hit finds its thread's cache of a class. <weir/heap_inline.h> has the layout.
 *
 * A thread gets its row when it opens its first cache, and each class's pool then borrows the front
 * in its cell. Only that thread changes its entry in `rows`, and the next thread with its id
 * inherits the row along with the caches.
 *
 * A free must find the cell from the address alone. So the addresses are divided into zones that
 * repeat, one for each cell, and each class asks for its extents to lie in its own. */
#include "layout.h"

#include "../os/memory.h"
#include "../os/os.h"

enum {
    ZONE_NUMBER_BITS = 6,
    CELL_BITS = 7,
    WIDEST_ZONE_BITS = 33,
    ROW_BYTES = WEIR_ZONES_ * WEIR_CELL_BYTES_,
};

_Static_assert(1 << ZONE_NUMBER_BITS == WEIR_ZONES_ && 1 << CELL_BITS == WEIR_CELL_BYTES_ &&
                   sizeof(struct weir_cell_) <= WEIR_CELL_BYTES_,
               "inline code must agree");
_Static_assert(HEAP_CLASSES <= WEIR_ZONES_, "each class has a zone");
_Static_assert(WEIR_MAX_THREADS <= WEIR_ROWS_, "each id has a row");

/* For the threads that have no row yet. Nothing writes to it. */
static _Alignas(CACHE_LINE) char row_of_zeros[ROW_BYTES];

/* All zones together take a quarter of the address space, or less. */
static unsigned zone_bits(void) {
    uint32_t gigabytes = (uint32_t)(weir__os_top_address() >> 30);
    unsigned address_bits = gigabytes ? 31 + highest_bit(gigabytes) : 30;
    return (unsigned)min_size(address_bits - 2 - ZONE_NUMBER_BITS, WIDEST_ZONE_BITS);
}

void weir__rows_init(weir_heap *heap) {
    heap->start.head = weir__head(true);
    heap->start.zone_shift = zone_bits() - CELL_BITS;
    heap->threads = weir__own_threads();
    heap->shared_row = row_of_zeros;
    for (size_t id = weir__place_count(); id; id--)
        heap->start.rows[id] = heap->shared_row;
    for (size_t size = 0; size <= WEIR_QUICK_SIZE_; size += WEIR_HEAP_ALIGNMENT)
        heap->start.columns[size / WEIR_HEAP_ALIGNMENT] =
            (uint16_t)column_of_class(heap, class_for(heap, size));
}

/* The first quarter of its zone, so that it has the rest to grow in. */
struct address_wish weir__rows_wish(const struct size_class *cls) {
    const weir_heap *heap = heap_of(cls->budget);
    unsigned bits = heap->start.zone_shift + CELL_BITS;
    return (struct address_wish){.mask = (uint64_t)(4 * WEIR_ZONES_ - 1) << (bits - 2),
                                 .bits = (uint64_t)(cls - heap->classes) << bits};
}

static bool is_own_row(const weir_heap *heap, const char *row) {
    return row && row != heap->shared_row;
}

/* Most threads use only the small classes, and so only the first page of a row. */
static void count_page_of_cell(weir_heap *heap, char *row, size_t column) {
    size_t page = weir__os_page_size(), first = column & -page;
    for (size_t other = first; other < min_size(first + page, ROW_BYTES); other += WEIR_CELL_BYTES_)
        if (cell_is_lent(weir_cell_in_(row, other)))
            return;
    add_relaxed(&heap->row_bytes, page);
    add_relaxed(&heap->budget.footprint.caches, page);
}

struct weir_front_ *weir__rows_lend_front(weir_pool *pool, size_t thread) {
    const struct size_class *cls = pool->settings.config.context;
    weir_heap *heap = heap_of(cls->budget);
    if (!pool_hits_by_first_word(pool))
        return NULL;
    char *row = heap->start.rows[thread];
    if (!is_own_row(heap, row)) {
        if (!(row = weir__map_block(ROW_BYTES))) /* the pool is locked, so not from malloc() */
            return NULL;
        heap->start.rows[thread] = row;
        add_relaxed(&heap->row_count, 1);
    }
    size_t column = column_of_class(heap, cls);
    count_page_of_cell(heap, row, column);
    struct weir_front_ *front = &weir_cell_in_(row, column)->front;
    weir__front_clear(front);
    return front;
}

/* It stops at the last row, since most of the table has never been touched. */
void weir__rows_destroy(weir_heap *heap) {
    size_t left = load_relaxed(&heap->row_count);
    for (char **row = heap->start.rows; left; row++) {
        if (is_own_row(heap, *row)) {
            weir__unmap_block(*row, ROW_BYTES);
            left--;
        }
    }
}

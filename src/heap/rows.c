/* Each thread's fronts, side by side in a row: see <weir/heap_inline.h>. A class's pool keeps its
 * caches' fronts there, in place of its own. */
#include "layout.h"

#include "../os/memory.h"
#include "../os/os.h"

struct row {
    struct {
        _Alignas(WEIR_FRONT_STRIDE_) struct weir_front_ front;
    } zones[WEIR_ZONES_];
};

_Static_assert(sizeof(struct row) / WEIR_ZONES_ == WEIR_FRONT_STRIDE_, "inline code must agree");

#define FOUR_TIMES(...) __VA_ARGS__, __VA_ARGS__, __VA_ARGS__, __VA_ARGS__

/* Each pop moves a `top` here in vain, and no push gets that far. */
static struct row shut_row = {{FOUR_TIMES(FOUR_TIMES(FOUR_TIMES({{.floor = UINTPTR_MAX}})))}};

enum { ZONE_BITS = 6, COLUMN_BITS = 6, WIDEST_ZONE_BITS = 33 };

/* All zones together take a quarter of the address space, or less. */
static unsigned zone_bits(void) {
    uint32_t gigabytes = (uint32_t)(weir__os_top_address() >> 30);
    unsigned address_bits = gigabytes ? 31 + highest_bit(gigabytes) : 30;
    return (unsigned)min_size(address_bits - 2 - ZONE_BITS, WIDEST_ZONE_BITS);
}

void weir__rows_init(weir_heap *heap) {
    heap->start.head = weir__head(true);
    heap->start.zone_shift = zone_bits() - COLUMN_BITS;
    heap->threads = weir__own_threads();
    heap->shut_row = (char *)&shut_row;
    for (size_t id = weir__place_count(); id; id--)
        heap->start.rows[id] = heap->shut_row;
    for (size_t size = 0; size <= WEIR_QUICK_SIZE_; size += WEIR_HEAP_ALIGNMENT)
        heap->start.columns[size / WEIR_HEAP_ALIGNMENT] =
            (uint16_t)column_of_class(heap, class_for(heap, size));
}

/* The first quarter of its zone, so that it has the rest to grow in. */
struct address_wish weir__rows_wish(const struct size_class *cls) {
    const weir_heap *heap = heap_of(cls->budget);
    unsigned bits = heap->start.zone_shift + COLUMN_BITS;
    return (struct address_wish){(uint64_t)(4 * WEIR_ZONES_ - 1) << (bits - 2),
                                 (uint64_t)(cls - heap->classes) << bits};
}

/* A thread gets its row even where it is of no use, so that threads do not go on sharing one. */
struct weir_front_ *weir__rows_lend_front(weir_pool *pool, size_t thread) {
    const struct size_class *cls = pool->settings.config.context;
    weir_heap *heap = heap_of(cls->budget);
    char **entry = &heap->start.rows[thread];
    if (!*entry || *entry == heap->shut_row) {
        struct row *row = weir__map_block(sizeof *row); /* the pool is locked */
        if (!row)
            return NULL;
        for (size_t i = 0; i < WEIR_ZONES_; i++)
            weir__front_clear(&row->zones[i].front);
        *entry = (char *)row;
        add_relaxed(&heap->row_bytes, sizeof *row);
        add_relaxed(&heap->budget.footprint.caches, round_up(sizeof *row, weir__os_page_size()));
    }
    return pool_hits_by_first_word(pool) ? weir_front_in_(*entry, column_of_class(heap, cls))
                                         : NULL;
}

void weir__rows_destroy(weir_heap *heap) {
    size_t left = load_relaxed(&heap->row_bytes) / sizeof(struct row);
    for (char **entry = heap->start.rows; left; entry++) {
        if (*entry && *entry != heap->shut_row) {
            weir__unmap_block(*entry, sizeof(struct row));
            left--;
        }
    }
}

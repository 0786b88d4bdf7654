/* Sorts free objects into trays, and takes whole trays out again. trays.h says why, and why no
 * drain can miss one. */
#include "trays.h"

#include "../runtime/bookkeeping.h"

struct tray {
    _Atomic uint32_t link;
    _Alignas(8) _Atomic uint64_t free;
};

void weir__trays_free(struct trays *trays, const struct slots *slots) {
    if (trays->table)
        weir__table_free(trays->table);
    weir__memory_give(slots->memory, trays->table, sizeof *trays->table);
    trays->table = NULL;
}

/* A budget has counted their memory already, with the groups of slots. */
bool weir__trays_provide(struct trays *trays, const struct slots *slots) {
    uint32_t count = slots->used / WEIR_TRAY_SLOTS + 1;
    if (count <= load_relaxed(&trays->count))
        return true;
    if (!trays->table) {
        struct table *table = weir__memory_take(slots->memory, sizeof *table);
        if (!table)
            return false;
        *table = table_of(sizeof(struct tray), WEIR_TABLE_FIRST_BITS, slots->memory);
        trays->table = table;
    }
    if (!weir__table_grow(trays->table, count))
        return false;
    /* Release: pairs with the acquire in trays_exist(). */
    store_release(&trays->count, count);
    return true;
}

size_t weir__trays_bytes(const struct trays *trays) {
    return load_relaxed(&trays->count) * sizeof(struct tray);
}

static void fill_tray(struct trays *trays, struct stack *onto, uint32_t number, uint64_t bits) {
    struct tray *tray = table_at(trays->table, number);
    uint64_t old = load_relaxed(&tray->free);
    /* Both pair with empty_tray(). The release is for the objects. The acquire is for the tray's
     * link, which the thread that emptied it may have written last. */
    while (!cas_acq_rel(&tray->free, &old, old | bits))
        continue;
    if (!old)
        stack_push_one(onto, trays->table, number);
}

/* Neighbours often come back together, and then cost one atomic step. */
void weir__trays_put(struct trays *trays, const struct slots *slots, struct stack *onto,
                     void *const *objects, size_t n) {
    uint32_t number = 0;
    uint64_t bits = 0;
    struct slot slot;
    for (size_t i = 0; i < n; i++) {
        if (!slots_find(slots, objects[i], &slot))
            continue;
        if (bits && slot.index / WEIR_TRAY_SLOTS != number) {
            fill_tray(trays, onto, number, bits);
            bits = 0;
        }
        number = slot.index / WEIR_TRAY_SLOTS;
        bits |= UINT64_C(1) << slot.index % WEIR_TRAY_SLOTS;
    }
    if (bits)
        fill_tray(trays, onto, number, bits);
}

static uint64_t empty_tray(struct trays *trays, uint32_t number) {
    struct tray *tray = table_at(trays->table, number);
    uint64_t bits = load_relaxed(&tray->free);
    /* Both pair with fill_tray(), which says what for. */
    while (!cas_acq_rel(&tray->free, &bits, 0))
        continue;
    return bits;
}

/* It stops short of a tray that might not fit, unless that is the first. */
size_t weir__trays_get(struct trays *trays, const struct slots *slots, struct stack *from,
                       void **objects, size_t most) {
    size_t left = most, stride = slots->settings->layout.stride;
    for (uint32_t number; (left == most || left >= WEIR_TRAY_SLOTS) &&
                          (number = stack_pop_one(from, trays->table)) != NO_INDEX;) {
        uint64_t bits = empty_tray(trays, number);
        uint32_t first = number * WEIR_TRAY_SLOTS;
        const struct extent *extent = slots_extent(slots, first + WEIR_TRAY_SLOTS - 1);
        for (; bits && left; bits &= bits - 1) {
            uint32_t index = first + lowest_bit(bits);
            objects[--left] = likely(index >= extent->first)
                                  ? extent->base + (index - extent->first) * stride
                                  : slots_at(slots, index).object;
        }
        if (bits)
            fill_tray(trays, from, number, bits);
    }
    if (left && left < most)
        memmove(objects, objects + left, (most - left) * sizeof *objects);
    return most - left;
}

/* Adds extents as slots are needed, and keeps the list of vacant slots. */
#include "slots.h"

#include "../base/tuning.h"
#include "../os/annotate.h"

/* Address space is cheap on a 64-bit machine, and slow paths search the extents in turn. */
enum { EXTENT_GROWTH = sizeof(void *) > 4 ? 8 : 2 };

void weir__slots_init(struct slots *slots, const struct settings *settings) {
    slots->settings = settings;
    slots->links = slots->generations =
        (struct table){.entry_size = sizeof(uint32_t), .first_bits = WEIR_TABLE_FIRST_BITS};
    slots->vacant = NO_INDEX;
}

void weir__slots_reveal(const struct slots *slots) {
    const struct layout *layout = &slots->settings->layout;
    if (layout->guarded)
        for (struct extent *extent = slots_newest(slots); extent; extent = extent->older)
            weir__annotate_reveal(extent->base, extent_used(extent) * layout->stride);
}

void weir__slots_destroy(struct slots *slots) {
    weir__slots_reveal(slots);
    for (struct extent *extent = slots_newest(slots), *older; extent; extent = older) {
        older = extent->older;
        weir__extent_destroy(extent);
    }
    weir__table_free(&slots->links);
    weir__table_free(&slots->generations);
}

static size_t next_extent_slots(const struct settings *settings, const struct extent *newest) {
    if (settings->config.memory)
        return settings->most_objects;
    if (!newest && settings->config.capacity)
        return settings->config.capacity;
    return max_size(WEIR_FIRST_EXTENT_BYTES / settings->layout.stride,
                    newest ? (size_t)newest->slots * EXTENT_GROWTH : 0);
}

static bool add_extent(struct slots *slots, size_t total) {
    struct extent *newest = slots_newest(slots), *extent;
    size_t first = newest ? newest->first + newest->slots : 0;
    if (total <= first)
        return true;
    size_t least = slots->settings->config.memory ? slots->settings->most_objects : total - first;
    size_t count = max_size(next_extent_slots(slots->settings, newest), least);
    count = min_size(count, slots->settings->most_objects - first);
    /* Where address space is short, make do with less. */
    while (!(extent = weir__extent_create(slots->settings, newest, count))) {
        if (count <= least)
            return false;
        count = max_size(count / 2, least);
    }
    /* Release: pairs with the acquire in slots_newest(). */
    store_release(&slots->newest, extent);
    return true;
}

bool weir__slots_provide(struct slots *slots, size_t total) {
    const struct layout *layout = &slots->settings->layout;
    if (!add_extent(slots, total) || !weir__table_grow(&slots->links, total) ||
        !weir__table_grow(&slots->generations, layout->checked ? total : 0))
        return false;
    /* Oldest first, so that what is committed before a failure serves a smaller request. */
    for (size_t done = slots->used; done < total;) {
        struct extent *extent = slots_extent(slots, (uint32_t)done);
        done = min_size(total, extent->first + extent->slots);
        if (!weir__extent_commit(extent, (done - extent->first) * layout->stride))
            return false;
    }
    return true;
}

static _Atomic uint32_t *saved_generation(const struct slots *slots, struct slot slot) {
    return table_at(&slots->generations, slot.index);
}

struct slot weir__slots_occupy(struct slots *slots, bool wanted) {
    const struct layout *layout = &slots->settings->layout;
    bool fresh = slots->vacant == NO_INDEX;
    struct slot slot = slots_at(slots, fresh ? slots->used++ : slots->vacant);
    struct extent *extent = slots_extent(slots, slot.index);
    size_t offset = (size_t)((char *)slot.object - extent->base);
    weir__extent_back(extent, offset, offset + layout->stride);

    if (!fresh) {
        slots->vacant = link_get(&slots->links, slot.index);
        link_set(&slots->links, slot.index, NO_INDEX);
        if (layout->trailer)
            store_relaxed(slots_generation(slots, slot),
                          load_relaxed(saved_generation(slots, slot)));
    } else {
        if (extent->borrowed && slots->settings->config.flags & WEIR_WIPE)
            memset(slot.object, 0, layout->size);
        /* Our own memory is zero already. But an acquire reads the generation before it writes it,
         * which on a new page is two faults, and an interrupt for every other core. */
        if (layout->trailer && (extent->borrowed || wanted))
            store_relaxed(slots_generation(slots, slot), 0);
    }
    if (slots->settings->watched) {
        weir__annotate_hide(slot.object, layout->stride);
        weir__annotate_happens_before(slot.object);
    }
    if (fresh)
        /* Release: pairs with the acquire in extent_used(), which may read the generation next. */
        store_release(&extent->used, slot.index - extent->first + 1);
    return slot;
}

static void list_as_vacant(struct slots *slots, uint32_t index) {
    link_set(&slots->links, index, slots->vacant | LINK_VACANT);
    slots->vacant = index;
}

void weir__slots_vacate(struct slots *slots, struct slot slot) {
    if (slots->settings->layout.trailer)
        store_relaxed(saved_generation(slots, slot), load_relaxed(slots_generation(slots, slot)));
    list_as_vacant(slots, slot.index);
    slots->vacated = true;
}

void weir__slots_give_back(struct slots *slots) {
    if (!slots->vacated)
        return;
    slots->vacated = false;
    /* Going down also sorts the list, so that the objects built next share their pages. */
    slots->vacant = NO_INDEX;
    size_t stride = slots->settings->layout.stride;
    for (struct extent *extent = slots_newest(slots); extent; extent = extent->older) {
        size_t end = extent->size; /* of the run of vacant slots that we are in */
        for (uint32_t position = extent_used(extent); position--;) {
            if (slots_is_vacant(slots, extent->first + position)) {
                list_as_vacant(slots, extent->first + position);
                continue;
            }
            if (end - position * stride > extent->page)
                weir__extent_give_back(extent, (position + 1) * stride, end);
            end = position * stride;
        }
        weir__extent_give_back(extent, 0, end);
    }
}

size_t weir__slots_bytes(const struct slots *slots) {
    size_t bytes = 0;
    for (struct extent *extent = slots_newest(slots); extent; extent = extent->older)
        bytes += extent->pages_backed * extent->page;
    return bytes;
}

/* Finds room for new slots, and keeps track of the vacant ones. */
#include "slots.h"

#include "../base/tuning.h"
#include "../os/annotate.h"
#include "../os/os.h"

enum {
    /* A cache's window covers one extent, so a checked pool does best with only one, which grows in
     * place. That takes two of the process's mappings, of which Linux usually allows 65,530. So
     * only this many pools start with one. Others start with a page, and most of their objects
     * still lie in one extent, since they get it as soon as they have outgrown that. */
    MOST_STARTING_APART = 1024,
    MOST_SOON_APART = 8192, /* beyond these, they first go through larger small extents */
    SMALL_EXTENT_GROWTH = 16,
    /* Pages are committed a few at a time, which the system seldom refuses before it is too late.
     * So from this size on it is asked about the whole. */
    ASK_FIRST_BYTES = 64 << 20,
};

void weir__slots_init(struct slots *slots, const struct settings *settings, struct memory *memory) {
    static _Atomic size_t pools_apart;
    slots->settings = settings;
    slots->memory = memory;
    slots->pools_apart = &pools_apart;
    store_relaxed(&slots->first_blank, NO_INDEX);
    slots->links = table_of(sizeof(uint32_t), WEIR_TABLE_FIRST_BITS, memory);
    slots->marks = table_of(sizeof(weir_mark_), WEIR_TABLE_FIRST_BITS, memory);
    slots->groups = table_of(sizeof(struct group), WEIR_TABLE_FIRST_BITS / 2, memory);
    slots->records = table_of(settings->record_size, WEIR_TABLE_FIRST_BITS / 2, memory);
    slots->live = table_of(sizeof(uint64_t), WEIR_TABLE_FIRST_BITS / 2, memory);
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
        weir__extent_destroy(slots->settings, extent);
    }
    weir__table_free(&slots->links);
    weir__table_free(&slots->groups);
    weir__table_free(&slots->marks);
    weir__table_free(&slots->records);
    weir__table_free(&slots->live);
    if (slots->is_apart)
        add_relaxed(slots->pools_apart, SIZE_MAX);
}

bool weir__slots_could_hold(const struct slots *slots, size_t n) {
    size_t bytes = excess(n, slots->vacant) * slots->settings->layout.stride;
    return bytes < ASK_FIRST_BYTES || slots->settings->config.memory ||
           slots->settings->config.allocator ||
           weir__os_could_commit(round_up(bytes, weir__os_page_size()));
}

static bool may_go_apart(struct slots *slots) {
    /* A heap has dozens of classes, and finds them by their addresses. */
    bool needs_it = slots_newest(slots) || slots->settings->wish.mask;
    if (!slots->is_apart && slots->settings->layout.marks != MARKS_NONE &&
        load_relaxed(slots->pools_apart) < (needs_it ? MOST_SOON_APART : MOST_STARTING_APART)) {
        add_relaxed(slots->pools_apart, 1);
        slots->is_apart = true;
    }
    return slots->is_apart;
}

/* The size of a small extent that would suit, or 0. `most` is all that the pool may yet need. */
static size_t small_extent_size(struct slots *slots, size_t soon, size_t most) {
    const struct settings *settings = slots->settings;
    const struct extent *newest = slots_newest(slots);
    if (settings->config.flags & WEIR_HUGE_PAGES ||
        settings->layout.alignment > weir__os_page_size())
        return 0;
    if (!newest && most <= WEIR_SMALL_EXTENT_BYTES / 4)
        return most;
    size_t size = clamp_size(newest ? newest->size * SMALL_EXTENT_GROWTH : 0, soon, most);
    bool outgrown = newest && newest->size > WEIR_SMALL_EXTENT_BYTES / SMALL_EXTENT_GROWTH;
    return outgrown || size > WEIR_SMALL_EXTENT_BYTES || may_go_apart(slots) ? 0 : size;
}

static struct extent *new_extent(struct slots *slots, size_t soon, size_t most) {
    const struct settings *settings = slots->settings;
    struct extent *newest = slots_newest(slots), *extent;
    if (settings->config.memory)
        return weir__extent_create(settings, slots->memory, NULL, EXTENT_BORROWED,
                                   settings->most_objects * settings->layout.stride);
    const weir_allocator *allocator = settings->config.allocator;
    size_t size = allocator ? 0 : small_extent_size(slots, soon, most);
    if (size)
        return weir__extent_create(settings, slots->memory, newest, EXTENT_SMALL, size);
    /* It may be unable to grow in place, so doubling keeps extents few. */
    size = max_size(soon, slots->used * settings->layout.stride);
    if (!allocator && !os_can_extend())
        size = max_size(size, 4 * WEIR_SMALL_EXTENT_BYTES);
    /* Where address space is short, make do with less. */
    for (size = min_size(size, most);
         !(extent = weir__extent_create(settings, slots->memory, newest,
                                        allocator ? EXTENT_ALLOCATED : EXTENT_APART, size)) &&
         size > settings->layout.stride;)
        size = max_size(size / 2, settings->layout.stride);
    return extent;
}

/* Makes sure that the newest extent has address space for one more slot. */
static bool add_extent(struct slots *slots, size_t expected, size_t limit) {
    struct extent *extent = slots_newest(slots);
    size_t stride = slots->settings->layout.stride;
    size_t end = extent ? extent_used(extent) * stride : 0;
    if (extent && end + stride <= extent->size)
        return true;
    size_t most = max_size(excess(limit, slots->used), 1) * stride;
    size_t more = clamp_size(max_size(end / 4, WEIR_COMMIT_STEP), stride, most);
    if (extent &&
        (weir__extent_grow(extent, end + more) || weir__extent_grow(extent, end + stride)))
        return true;
    if (!(extent = new_extent(slots, clamp_size(expected * stride, stride, most), most)))
        return false;
    /* Release: pairs with the acquire in slots_newest(). */
    store_release(&slots->newest, extent);
    return true;
}

static bool provide_fresh_slot(struct slots *slots, size_t expected, size_t limit) {
    bool marks = slots->settings->layout.marks == MARKS_IN_TABLE;
    bool tracked = slots->settings->config.flags & WEIR_TRACK_LIVE;
    size_t total = (size_t)slots->used + 1;
    return weir__slots_could_hold(slots, 1) && add_extent(slots, expected, limit) &&
           weir__table_grow(&slots->links, total) &&
           weir__table_grow(&slots->groups, slots->used / GROUP_SLOTS + 1) &&
           weir__table_grow(&slots->marks, marks ? total : 0) &&
           weir__table_grow(&slots->records, slots->settings->record_size ? total : 0) &&
           weir__table_grow(&slots->live, tracked ? slots->used / 64 + 1 : 0);
}

static void mark_new_object(const struct slots *slots, struct slot slot, bool fresh) {
    const struct settings *settings = slots->settings;
    if (fresh && !extent_is_mapped(slots_newest(slots)) && settings->config.flags & WEIR_WIPE)
        memset(slot.object, 0, settings->layout.size);
    if (settings->layout.marks == MARKS_IN_SLOT)
        store_relaxed(slots_mark(slots, slot), settings->front.free_mark);
    if (settings->watched) {
        weir__annotate_hide(slot.object, settings->layout.stride);
        weir__annotate_happens_before(slot.object);
    }
}

/* An entry of the heap: the index at which a group starts. There are never more than groups. */
static uint32_t *ranked(const struct slots *slots, uint32_t position) {
    return &((struct group *)table_at(&slots->groups, position))->ranked;
}

static void rank_group(struct slots *slots, uint32_t first) {
    uint32_t at = slots->ranked_groups++;
    for (; at && *ranked(slots, (at - 1) / 2) > first; at = (at - 1) / 2)
        *ranked(slots, at) = *ranked(slots, (at - 1) / 2);
    *ranked(slots, at) = first;
}

static void unrank_lowest_group(struct slots *slots) {
    uint32_t count = --slots->ranked_groups, last = *ranked(slots, count), at = 0;
    for (uint32_t child; (child = 2 * at + 1) < count; at = child) {
        child += child + 1 < count && *ranked(slots, child + 1) < *ranked(slots, child);
        if (last < *ranked(slots, child))
            break;
        *ranked(slots, at) = *ranked(slots, child);
    }
    *ranked(slots, at) = last;
}

/* NO_INDEX if there is none. */
static uint32_t lowest_vacancy(const struct slots *slots) {
    if (!slots->vacant)
        return NO_INDEX;
    uint32_t first = *ranked(slots, 0);
    return first + lowest_bit(load_relaxed(&slots_group(slots, first)->vacant));
}

/* It is the lowest, and has been marked. */
static void fill_vacancy(struct slots *slots, uint32_t index) {
    struct group *group = slots_group(slots, index);
    uint32_t vacant = load_relaxed(&group->vacant);
    /* Release: pairs with the acquire in slots_is_vacant(). */
    store_release(&group->vacant, vacant &= vacant - 1);
    if (!vacant)
        unrank_lowest_group(slots);
    slots->vacant--;
    if (load_relaxed(&slots->first_blank) == index)
        /* Release: pairs with the fence in weir__cache_aim(). */
        store_release(&slots->first_blank, lowest_vacancy(slots));
}

bool weir__slots_occupy(struct slots *slots, size_t expected, size_t limit, struct slot *slot) {
    bool fresh = !slots->vacant;
    if (fresh && !provide_fresh_slot(slots, expected, limit))
        return false;
    *slot = slots_at(slots, fresh ? slots->used : lowest_vacancy(slots));
    struct extent *extent = slots_extent(slots, slot->index);
    size_t offset = (size_t)((char *)slot->object - extent->base);
    if (!weir__extent_back(extent, offset, offset + slots->settings->layout.stride))
        return false;
    mark_new_object(slots, *slot, fresh);
    if (fresh)
        /* Release: pairs with the acquire in extent_used(), whose caller may read the mark. */
        store_release(&extent->used, ++slots->used - extent->first);
    else
        fill_vacancy(slots, slot->index);
    return true;
}

void weir__slots_vacate(struct slots *slots, struct slot slot) {
    const struct layout *layout = &slots->settings->layout;
    struct group *group = slots_group(slots, slot.index);
    uint32_t vacant = load_relaxed(&group->vacant);
    if (!vacant)
        rank_group(slots, slot.index - slot.index % GROUP_SLOTS);
    /* An addition, so that whoever reads it still pairs with the release in fill_vacancy(). */
    add_relaxed(&group->vacant, UINT32_C(1) << slot.index % GROUP_SLOTS);
    slots->vacant++;
    if (slots_is_retired(slots, slot.index)) {
        add_relaxed(&group->retired, -(UINT32_C(1) << slot.index % GROUP_SLOTS));
        slots->retired--;
    }
    struct extent *extent = slots_extent(slots, slot.index);
    size_t offset = (size_t)((char *)slot.object - extent->base);
    weir__extent_mark_dirty(extent, offset, offset + layout->stride, &slots->dirty);
}

void weir__slots_retire_group(struct slots *slots, uint32_t first) {
    struct group *group = slots_group(slots, first);
    uint32_t used = UINT32_MAX >> excess(first + GROUP_SLOTS, slots->used);
    uint32_t occupied = used & ~load_relaxed(&group->vacant);
    slots->retired += count_bits(occupied & ~load_relaxed(&group->retired));
    store_relaxed(&group->retired, occupied);
}

/* Whether no object touches a range of an extent's bytes. */
static bool range_is_vacant(const void *context, const struct extent *extent, size_t start,
                            size_t end) {
    const struct slots *slots = context;
    size_t stride = slots->settings->layout.stride;
    size_t limit = extent->first + min_size((end + stride - 1) / stride, extent_used(extent));
    for (size_t index = extent->first + start / stride, run; index < limit; index += run) {
        run = min_size(limit - index, GROUP_SLOTS - index % GROUP_SLOTS);
        uint32_t occupied = ~load_relaxed(&slots_group(slots, (uint32_t)index)->vacant);
        if (occupied >> index % GROUP_SLOTS << (GROUP_SLOTS - run))
            return false;
    }
    return true;
}

bool weir__slots_expect_blank(struct slots *slots) {
    uint32_t lowest = lowest_vacancy(slots);
    if (!slots->settings->layout.compact || lowest >= load_relaxed(&slots->first_blank))
        return false;
    /* A subtraction, for the same reason as in weir__slots_vacate(). */
    add_relaxed(&slots->first_blank, lowest - load_relaxed(&slots->first_blank));
    return true;
}

static bool may_decommit(struct slots *slots) {
    /* Release: pairs with the acquires in slots_keep_writable(). Either a thread that makes a
     * handle sees that the vacant slots are free, or we see its flag. */
    return slots->settings->layout.marks == MARKS_IN_TABLE ||
           !add_release(&slots->keeps_writable, 0);
}

size_t weir__slots_give_back(struct slots *slots) {
    struct chunk *chunk = slots->dirty;
    slots->dirty = chunk->next_dirty;
    return weir__chunk_give_back(chunk, may_decommit(slots), range_is_vacant, slots);
}

size_t weir__slots_chunks(const struct slots *slots) {
    size_t chunks = 0;
    for (struct extent *extent = slots_newest(slots); extent; extent = extent->older)
        chunks += extent->chunks.held;
    return chunks;
}

size_t weir__slots_bytes(const struct slots *slots) {
    size_t bytes = 0;
    for (struct extent *extent = slots_newest(slots); extent; extent = extent->older)
        bytes += extent->bytes_backed;
    return bytes;
}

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
    /* What a pool's tables take, however few its slots. */
    FIXED_PAGES = 2,
};

void weir__slots_init(struct slots *slots, const struct settings *settings, struct memory *memory) {
    static _Atomic size_t pools_apart;
    slots->settings = settings;
    slots->memory = memory;
    slots->pools_apart = &pools_apart;
    store_relaxed(&slots->first_blank, NO_INDEX);
    slots->links_per_page = (uint32_t)(weir__os_page_size() / sizeof(uint32_t));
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
    /* What is reserved ahead never goes back. */
    size_t ahead = slots->settings->unmaps ? min_size(end / 4, WEIR_CHUNK_BYTES / 2) : end / 4;
    size_t more = clamp_size(max_size(ahead, WEIR_COMMIT_STEP), stride, most);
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
static uint32_t ranked(const struct slots *slots, uint32_t position) {
    return ((struct group *)table_at(&slots->groups, position))->ranked;
}

static void set_ranked(struct slots *slots, uint32_t position, uint32_t first) {
    ((struct group *)table_at(&slots->groups, position))->ranked = first & NO_INDEX;
}

static void rank_group(struct slots *slots, uint32_t first) {
    uint32_t at = slots->ranked_groups++;
    for (; at && ranked(slots, (at - 1) / 2) > first; at = (at - 1) / 2)
        set_ranked(slots, at, ranked(slots, (at - 1) / 2));
    set_ranked(slots, at, first);
    slots_group(slots, first)->is_ranked = true;
}

static void unrank_lowest_group(struct slots *slots) {
    slots_group(slots, ranked(slots, 0))->is_ranked = false;
    uint32_t count = --slots->ranked_groups, last = ranked(slots, count), at = 0;
    for (uint32_t child; (child = 2 * at + 1) < count; at = child) {
        child += child + 1 < count && ranked(slots, child + 1) < ranked(slots, child);
        if (last < ranked(slots, child))
            break;
        set_ranked(slots, at, ranked(slots, child));
    }
    set_ranked(slots, at, last);
}

/* NO_INDEX if there is none. */
static uint32_t lowest_vacancy(const struct slots *slots) {
    if (!slots->vacant)
        return NO_INDEX;
    uint32_t first = ranked(slots, 0);
    return first + lowest_bit(load_relaxed(&slots_group(slots, first)->vacant));
}

/* It has been marked. */
static void fill_vacancy(struct slots *slots, uint32_t index) {
    struct group *group = slots_group(slots, index);
    uint32_t vacant = load_relaxed(&group->vacant) - (UINT32_C(1) << index % GROUP_SLOTS);
    /* Release: pairs with the acquire in slots_is_vacant(). */
    store_release(&group->vacant, vacant);
    while (!vacant && slots->ranked_groups &&
           !load_relaxed(&slots_group(slots, ranked(slots, 0))->vacant))
        unrank_lowest_group(slots);
    slots->vacant--;
    uint32_t first_blank = load_relaxed(&slots->first_blank);
    if (first_blank <= index && first_blank < lowest_vacancy(slots))
        /* Release: pairs with the fence in weir__cache_aim(). */
        store_release(&slots->first_blank, lowest_vacancy(slots));
}

static size_t offset_in(const struct slots *slots, const struct extent *extent, uint32_t index) {
    return (index - extent->first) * slots->settings->layout.stride;
}

/* Links. Only the first page's worth is spread over small segments, and that is left alone. From
 * there on each page has the links of whole groups, and the first of those says if it is resident.
 */

enum { LINKS_BEFORE = 1 << WEIR_TABLE_FIRST_BITS }; /* see table_at() */

/* Pages are numbered from 1. */
static uint32_t first_on_link_page(const struct slots *slots, uint32_t page) {
    return page * slots->links_per_page - LINKS_BEFORE;
}

static uint32_t link_page_of(const struct slots *slots, size_t index) {
    return (uint32_t)((index + LINKS_BEFORE) >> lowest_bit(slots->links_per_page));
}

/* Returns by how many bytes that adds to the links. */
static size_t back_link(struct slots *slots, uint32_t index) {
    uint32_t page = link_page_of(slots, index);
    struct group *group = page ? slots_group(slots, first_on_link_page(slots, page)) : NULL;
    if (!group || group->has_links)
        return 0;
    group->has_links = true;
    slots->link_bytes += weir__os_page_size();
    return weir__os_page_size();
}

/* Filling and vacating. */

static void count_filled(struct slots *slots, size_t pages, size_t links, size_t books) {
    struct footprint *footprint = slots->settings->footprint;
    if (!footprint || !(pages + links + books))
        return;
    add_relaxed(&footprint->pages, pages);
    add_relaxed(&footprint->links, links);
    add_relaxed(&footprint->books, books);
    footprint->headroom = excess(footprint->headroom, pages + links + books);
}

/* A group counts for a little more than it is, which covers trays and chunks. */
static size_t books_for_fresh_slot(uint32_t index, size_t stride) {
    if (index % GROUP_SLOTS)
        return 0;
    return 20 + stride / 256 + (index ? 0 : FIXED_PAGES * weir__os_page_size());
}

/* The slot may be warm, and so may others behind it on its first page. */
static void note_warm(struct slots *slots, const struct extent *extent, uint32_t index) {
    struct chunk *chunk = extent_chunk(extent, offset_in(slots, extent, index));
    chunk->warm_from = (uint32_t)min_size(chunk->warm_from, index);
    slots->first_warm = (uint32_t)min_size(slots->first_warm, index);
}

/* `index` is that of a vacant slot, or of the first that was never used. */
static bool fill_slot(struct slots *slots, uint32_t index, size_t expected, size_t limit,
                      struct slot *slot) {
    bool fresh = index == slots->used;
    if (fresh && !provide_fresh_slot(slots, expected, limit))
        return false;
    struct extent *extent = slots_extent(slots, index);
    size_t offset = offset_in(slots, extent, index), stride = slots->settings->layout.stride;
    size_t before = extent->bytes_backed;
    bool backed = weir__extent_back(extent, offset, offset + stride);
    count_filled(slots, extent->bytes_backed - before, backed ? back_link(slots, index) : 0,
                 backed && fresh ? books_for_fresh_slot(index, stride) : 0);
    if (!backed)
        return false;
    if (slots->settings->footprint) {
        slots->settings->footprint->filled += stride;
        if (extent->bytes_backed != before && index + 1 - extent->first < extent_used(extent))
            note_warm(slots, extent, index + 1);
    }
    *slot = (struct slot){index, extent->base + offset};
    mark_new_object(slots, *slot, fresh);
    if (fresh)
        /* Release: pairs with the acquire in extent_used(), whose caller may read the mark. */
        store_release(&extent->used, ++slots->used - extent->first);
    else
        fill_vacancy(slots, index);
    return true;
}

static bool is_warm(const struct slots *slots, uint32_t index) {
    const struct extent *extent = slots_extent(slots, index);
    size_t offset = extent ? offset_in(slots, extent, index) : 0;
    return extent &&
           weir__extent_is_backed(extent, offset, offset + slots->settings->layout.stride);
}

/* The first slot that starts at or after an offset, or else the extent's end. */
static uint32_t first_from(const struct slots *slots, const struct extent *extent, size_t offset) {
    size_t stride = slots->settings->layout.stride;
    return extent->first + (uint32_t)min_size((offset + stride - 1) / stride, extent_used(extent));
}

/* Moves a chunk's `warm_from` to its lowest warm vacancy, or to `limit`. */
static void seek_warm(const struct slots *slots, struct chunk *chunk, uint32_t limit) {
    const struct extent *extent = chunk->extent;
    size_t page = (size_t)1 << extent->page_bits;
    uint32_t index = chunk->warm_from;
    while (index < limit) {
        uint32_t vacant = load_relaxed(&slots_group(slots, index)->vacant) >> index % GROUP_SLOTS;
        if (!(vacant & 1))
            index += vacant ? lowest_bit(vacant) : GROUP_SLOTS - index % GROUP_SLOTS;
        else if (is_warm(slots, index))
            break;
        else /* nor is any other that starts on its page */
            index = first_from(slots, extent, (offset_in(slots, extent, index) | (page - 1)) + 1);
    }
    chunk->warm_from = (uint32_t)min_size(index, limit);
}

/* NO_INDEX if there is none. The two marks keep it from looking at a slot again and again. */
static uint32_t lowest_warm_vacancy(struct slots *slots) {
    while (slots->first_warm < slots->used) {
        const struct extent *extent = slots_extent(slots, slots->first_warm);
        struct chunk *chunk = extent_chunk(extent, offset_in(slots, extent, slots->first_warm));
        uint32_t limit =
            first_from(slots, extent, chunk->start + ((size_t)1 << extent->chunk_bits));
        chunk->warm_from = (uint32_t)max_size(chunk->warm_from, slots->first_warm);
        seek_warm(slots, chunk, limit);
        if ((slots->first_warm = chunk->warm_from) < limit)
            return slots->first_warm;
    }
    return NO_INDEX;
}

static bool is_affordable(const struct slots *slots, uint32_t index) {
    struct footprint *footprint = slots->settings->footprint;
    bool affordable = !footprint ||
                      footprint->headroom >= slots->settings->layout.stride + 2 * footprint->page ||
                      is_warm(slots, index);
    if (!affordable)
        footprint->refused = true;
    return affordable;
}

/* The last two ways also get round a hole that cannot be filled. */
bool weir__slots_occupy(struct slots *slots, size_t expected, size_t limit, struct slot *slot) {
    uint32_t index = slots->vacant ? lowest_vacancy(slots) : slots->used;
    if (is_affordable(slots, index) && fill_slot(slots, index, expected, limit, slot))
        return true;
    if (!slots->settings->footprint || !slots->vacant)
        return false;
    index = (uint32_t)min_size(lowest_warm_vacancy(slots), slots->used);
    return is_affordable(slots, index) && fill_slot(slots, index, expected, limit, slot);
}

void weir__slots_vacate(struct slots *slots, struct slot slot) {
    const struct layout *layout = &slots->settings->layout;
    struct group *group = slots_group(slots, slot.index);
    if (!group->is_ranked)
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
    if (slots->settings->footprint) {
        slots->settings->footprint->filled -= layout->stride;
        note_warm(slots, extent, slot.index);
    }
}

void weir__slots_retire_group(struct slots *slots, uint32_t first) {
    struct group *group = slots_group(slots, first);
    uint32_t used = UINT32_MAX >> excess(first + GROUP_SLOTS, slots->used);
    uint32_t occupied = used & ~load_relaxed(&group->vacant);
    slots->retired += count_bits(occupied & ~load_relaxed(&group->retired));
    store_relaxed(&group->retired, occupied);
}

/* Giving pages back. */

static bool are_vacant(const struct slots *slots, size_t index, size_t limit) {
    for (size_t run; index < limit; index += run) {
        run = min_size(limit - index, GROUP_SLOTS - index % GROUP_SLOTS);
        uint32_t occupied = ~load_relaxed(&slots_group(slots, (uint32_t)index)->vacant);
        if (occupied >> index % GROUP_SLOTS << (GROUP_SLOTS - run))
            return false;
    }
    return true;
}

/* Whether no object touches a range of an extent's bytes. */
static bool range_is_vacant(const void *context, const struct extent *extent, size_t start,
                            size_t end) {
    const struct slots *slots = context;
    return are_vacant(slots, extent->first + start / slots->settings->layout.stride,
                      first_from(slots, extent, end));
}

/* Whether a page of links is resident, and no slot with a link there can be warm. */
static bool links_are_unused(const struct slots *slots, uint32_t page, size_t margin) {
    size_t first = first_on_link_page(slots, page);
    return first < slots->used && slots_group(slots, (uint32_t)first)->has_links &&
           are_vacant(slots, excess(first, margin),
                      min_size(first + slots->links_per_page + margin, slots->used));
}

/* Those that a chunk's slots may have kept. A pop that has stalled may read a zero there, but its
 * CAS then fails. Returns how many bytes went. */
static size_t give_links_back(struct slots *slots, const struct chunk *chunk) {
    const struct extent *extent = chunk->extent;
    size_t margin = ((size_t)1 << extent->page_bits) / slots->settings->layout.stride + 2;
    size_t end = chunk->start + ((size_t)1 << extent->chunk_bits), given = 0;
    uint32_t first = link_page_of(slots, excess(first_from(slots, extent, chunk->start), margin));
    uint32_t last = link_page_of(slots, first_from(slots, extent, end) + margin);
    for (uint32_t page = first ? first : 1, limit; page <= last; page = limit + (limit == page)) {
        /* A segment starts at each power of two. */
        for (limit = page; limit <= last && (limit == page || limit & (limit - 1)) &&
                           links_are_unused(slots, limit, margin);)
            limit++;
        size_t bytes = (limit - page) * weir__os_page_size();
        if (!bytes ||
            !weir__os_give_back(table_at(&slots->links, first_on_link_page(slots, page)), bytes))
            continue;
        for (uint32_t each = page; each < limit; each++)
            slots_group(slots, first_on_link_page(slots, each))->has_links = false;
        given += bytes;
    }
    slots->link_bytes -= given;
    return given;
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
    size_t before = chunk->extent->bytes_backed;
    size_t work = weir__chunk_give_back(chunk, may_decommit(slots), range_is_vacant, slots);
    struct footprint *footprint = slots->settings->footprint;
    if (footprint && work) {
        add_relaxed(&footprint->pages, chunk->extent->bytes_backed - before);
        add_relaxed(&footprint->links, -give_links_back(slots, chunk));
    }
    return work;
}

size_t weir__slots_chunks(const struct slots *slots) {
    size_t chunks = 0;
    for (struct extent *extent = slots_newest(slots); extent; extent = extent->older)
        chunks += extent->chunks.held;
    return chunks;
}

size_t weir__slots_link_bytes(const struct slots *slots) {
    return slots->link_bytes + min_size(slots->used, slots->links_per_page) * sizeof(uint32_t);
}

size_t weir__slots_bytes(const struct slots *slots) {
    size_t bytes = 0;
    for (struct extent *extent = slots_newest(slots); extent; extent = extent->older)
        bytes += extent->bytes_backed;
    return bytes;
}

/* Fills and vacates slots, finds the vacancy to fill next, and says which pages may go back. */
#include "slots.h"

#include "../base/tuning.h"
#include "../os/annotate.h"
#include "../os/os.h"

enum {
    /* Pages are committed a few at a time, which the system seldom refuses before it is too late.
     * So from this size on it is asked about the whole. */
    ASK_FIRST_BYTES = 64 << 20,
    /* What a pool's tables take, however few its slots. */
    FIXED_PAGES = 2,
};

#define for_each_plane(i, slots) for (uint32_t(i) = 0; (i) < (slots)->plane_count; (i)++)

void weir__slots_init(struct slots *slots, const struct settings *settings, struct memory *memory) {
    slots->settings = settings;
    slots->memory = memory;
    slots->plane_count = 1;
    slots->slot_bytes = settings->layout.stride;
    weir__plane_init(&slots->planes[OBJECTS], settings, memory, settings);
    store_relaxed(&slots->first_blank, NO_INDEX);
    slots->links_per_page = (uint32_t)(weir__os_page_size() / sizeof(uint32_t));
    slots->links = table_of(sizeof(uint32_t), WEIR_TABLE_FIRST_BITS, memory);
    slots->marks = table_of(sizeof(weir_mark_), WEIR_TABLE_FIRST_BITS, memory);
    slots->groups = table_of(sizeof(struct group), WEIR_TABLE_FIRST_BITS / 2, memory);
    slots->records = table_of(settings->record_size, WEIR_TABLE_FIRST_BITS / 2, memory);
    slots->live = table_of(sizeof(uint64_t), WEIR_TABLE_FIRST_BITS / 2, memory);
}

bool weir__slots_add_payloads(struct slots *slots, const weir_config *like) {
    struct settings settings;
    if (weir__settings_from(&settings, like))
        return false;
    struct plane *plane = &slots->planes[slots->plane_count++];
    weir__plane_init(plane, slots->settings, slots->memory, &settings);
    plane->unmaps = true;
    slots->slot_bytes += plane->stride;
    return true;
}

void *weir__slots_payload(const struct slots *slots, uint32_t index) {
    const struct extent *extent = plane_extent(&slots->planes[PAYLOADS], index);
    return extent->base + extent_offset(extent, index);
}

void weir__slots_reveal(const struct slots *slots) {
    if (!slots->settings->layout.guarded)
        return;
    for_each_plane (i, slots)
        for_each_extent (extent, &slots->planes[i])
            weir__annotate_reveal(extent->base, extent_used(extent) * extent->plane->stride);
}

void weir__slots_destroy(struct slots *slots) {
    weir__slots_reveal(slots);
    for_each_plane (i, slots)
        weir__plane_destroy(&slots->planes[i]);
    weir__table_free(&slots->links);
    weir__table_free(&slots->groups);
    weir__table_free(&slots->marks);
    weir__table_free(&slots->records);
    weir__table_free(&slots->live);
}

void weir__slots_forget_locks(struct slots *slots) {
    for_each_plane (i, slots)
        weir__plane_forget_locks(&slots->planes[i]);
}

bool weir__slots_could_hold(const struct slots *slots, size_t n) {
    size_t bytes = excess(n, slots->vacant) * slots->slot_bytes;
    return bytes < ASK_FIRST_BYTES || slots->settings->config.memory ||
           slots->settings->config.allocator ||
           weir__os_could_commit(round_up(bytes, weir__os_page_size()));
}

static bool provide_fresh_slot(struct slots *slots, size_t expected, size_t limit) {
    bool marks = slots->settings->layout.marks == MARKS_IN_TABLE;
    bool tracked = slots->settings->config.flags & WEIR_TRACK_LIVE;
    size_t total = (size_t)slots->used + 1;
    if (!weir__slots_could_hold(slots, 1))
        return false;
    for_each_plane (i, slots)
        if (!weir__plane_extend(&slots->planes[i], expected, limit))
            return false;
    return weir__table_grow(&slots->links, total) &&
           weir__table_grow(&slots->groups, slots->used / GROUP_SLOTS + 1) &&
           (!marks || weir__table_grow(&slots->marks, total)) &&
           (!slots->settings->record_size || weir__table_grow(&slots->records, total)) &&
           (!tracked || weir__table_grow(&slots->live, slots->used / 64 + 1));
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
        if (slots->plane_count > PAYLOADS)
            weir__annotate_hide(weir__slots_payload(slots, slot.index),
                                slots->planes[PAYLOADS].stride);
    }
}

/* Vacancies. The groups that have any are kept in a binary heap, lowest first. */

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

/* Warm vacancies. They are sought by the chunks of the last plane, where slots are largest. */

static struct extent *extent_for_warmth(const struct slots *slots, uint32_t index) {
    return plane_extent(&slots->planes[slots->plane_count - 1], index);
}

/* The slot may be warm, and so may others behind it on its first page. */
static void note_warm(struct slots *slots, uint32_t index) {
    const struct extent *extent = extent_for_warmth(slots, index);
    struct chunk *chunk = extent_chunk(extent, extent_offset(extent, index));
    chunk->warm_from = (uint32_t)min_size(chunk->warm_from, index);
    slots->first_warm = (uint32_t)min_size(slots->first_warm, index);
}

static bool is_warm(const struct slots *slots, uint32_t index) {
    for_each_plane (i, slots) {
        const struct extent *extent = plane_extent(&slots->planes[i], index);
        if (!extent || !weir__extent_is_backed(extent, index))
            return false;
    }
    return true;
}

/* The first slot that starts at or after an offset, or else the extent's end. */
static uint32_t first_from(const struct extent *extent, size_t offset) {
    size_t stride = extent->plane->stride;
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
        else if (!weir__extent_is_backed(extent, index)) /* nor is a later one on its page */
            index = first_from(extent, (extent_offset(extent, index) | (page - 1)) + 1);
        else if (is_warm(slots, index))
            break;
        else
            index++;
    }
    chunk->warm_from = (uint32_t)min_size(index, limit);
}

/* NO_INDEX if there is none. The two marks keep it from looking at a slot again and again. */
static uint32_t lowest_warm_vacancy(struct slots *slots) {
    while (slots->first_warm < slots->used) {
        const struct extent *extent = extent_for_warmth(slots, slots->first_warm);
        struct chunk *chunk = extent_chunk(extent, extent_offset(extent, slots->first_warm));
        uint32_t limit = first_from(extent, chunk->start + ((size_t)1 << extent->chunk_bits));
        chunk->warm_from = (uint32_t)max_size(chunk->warm_from, slots->first_warm);
        seek_warm(slots, chunk, limit);
        if ((slots->first_warm = chunk->warm_from) < limit)
            return slots->first_warm;
    }
    return NO_INDEX;
}

/* Filling and vacating. */

/* A group counts for a little more than it is, which covers trays and chunks. */
static size_t books_for_fresh_slot(const struct slots *slots, uint32_t index) {
    if (index % GROUP_SLOTS)
        return 0;
    return 20 + slots->slot_bytes / 256 + (index ? 0 : FIXED_PAGES * weir__os_page_size());
}

static void count_growth(struct footprint *footprint, size_t pages, size_t links, size_t books) {
    if (!footprint || !(pages + links + books))
        return;
    add_relaxed(&footprint->pages, pages);
    add_relaxed(&footprint->links, links);
    add_relaxed(&footprint->books, books);
    footprint->headroom = excess(footprint->headroom, pages + links + books);
}

static void mark_slot_dirty(struct slots *slots, uint32_t index) {
    for_each_plane (i, slots)
        weir__extent_mark_dirty(plane_extent(&slots->planes[i], index), index, &slots->dirty);
}

/* Gives a slot its pages in every plane. False if out of memory, and the pages that it did get then
 * go back as those of a vacated slot do. */
static bool back_slot(struct slots *slots, uint32_t index) {
    struct footprint *footprint = slots->settings->footprint;
    size_t pages = 0;
    bool backed = true;
    for (uint32_t i = 0; backed && i < slots->plane_count; i++) {
        struct extent *extent = plane_extent(&slots->planes[i], index);
        size_t before = extent->bytes_backed;
        backed = weir__extent_back(extent, index);
        pages += extent->bytes_backed - before;
    }
    count_growth(footprint, pages, backed ? back_link(slots, index) : 0,
                 backed && index == slots->used ? books_for_fresh_slot(slots, index) : 0);
    if (footprint && pages && index + 1 < slots->used)
        note_warm(slots, index + 1);
    if (!backed)
        mark_slot_dirty(slots, index);
    return backed;
}

/* `index` is that of a vacant slot, or of the first that was never used. */
static bool fill_slot(struct slots *slots, uint32_t index, size_t expected, size_t limit,
                      struct slot *slot) {
    bool fresh = index == slots->used;
    if ((fresh && !provide_fresh_slot(slots, expected, limit)) || !back_slot(slots, index))
        return false;
    if (slots->settings->footprint)
        slots->settings->footprint->filled += slots->slot_bytes;
    *slot = slots_at(slots, index);
    mark_new_object(slots, *slot, fresh);
    if (!fresh) {
        fill_vacancy(slots, index);
        return true;
    }
    slots->used++;
    for_each_plane (i, slots) {
        struct extent *extent = plane_newest(&slots->planes[i]);
        /* Release: pairs with the acquire in extent_used(), whose caller may read the mark. */
        store_release(&extent->used, slots->used - extent->first);
    }
    return true;
}

static bool is_affordable(const struct slots *slots, uint32_t index) {
    struct footprint *footprint = slots->settings->footprint;
    bool affordable = !footprint ||
                      footprint->headroom >= slots->slot_bytes + 2 * footprint->page ||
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
    mark_slot_dirty(slots, slot.index);
    if (slots->settings->footprint) {
        slots->settings->footprint->filled -= slots->slot_bytes;
        note_warm(slots, slot.index);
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
    return are_vacant(slots, extent->first + start / extent->plane->stride,
                      first_from(extent, end));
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
    size_t margin = ((size_t)1 << extent->page_bits) / extent->plane->stride + 2;
    size_t end = chunk->start + ((size_t)1 << extent->chunk_bits), given = 0;
    uint32_t first = link_page_of(slots, excess(first_from(extent, chunk->start), margin));
    uint32_t last = link_page_of(slots, first_from(extent, end) + margin);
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

static bool may_decommit(struct slots *slots, const struct chunk *chunk) {
    const struct extent *extent = chunk->extent;
    size_t size = (size_t)1 << extent->chunk_bits;
    if (!chunk->committed || !range_is_vacant(slots, extent, chunk->start, chunk->start + size))
        return false;
    if (slots->may_be_read)
        return !slots->may_be_read(slots, extent->base + chunk->start, size);
    /* Release: pairs with the acquires in slots_keep_writable(). Either a thread that makes a
     * handle sees that the vacant slots are free, or we see its flag. */
    return slots->settings->layout.marks == MARKS_IN_TABLE ||
           !add_release(&slots->keeps_writable, 0);
}

size_t weir__slots_give_back(struct slots *slots) {
    struct chunk *chunk = slots->dirty;
    slots->dirty = chunk->next_dirty;
    size_t before = chunk->extent->bytes_backed;
    size_t work = weir__chunk_give_back(chunk, may_decommit(slots, chunk), range_is_vacant, slots);
    struct footprint *footprint = slots->settings->footprint;
    if (footprint && work) {
        add_relaxed(&footprint->pages, chunk->extent->bytes_backed - before);
        add_relaxed(&footprint->links, -give_links_back(slots, chunk));
    }
    return work;
}

size_t weir__slots_chunks(const struct slots *slots) {
    size_t chunks = 0;
    for_each_plane (i, slots)
        for_each_extent (extent, &slots->planes[i])
            chunks += extent->chunks.held;
    return chunks;
}

size_t weir__slots_link_bytes(const struct slots *slots) {
    return slots->link_bytes + min_size(slots->used, slots->links_per_page) * sizeof(uint32_t);
}

size_t weir__slots_bytes(const struct slots *slots) {
    size_t bytes = 0;
    for_each_plane (i, slots)
        for_each_extent (extent, &slots->planes[i])
            bytes += extent->bytes_backed;
    return bytes;
}

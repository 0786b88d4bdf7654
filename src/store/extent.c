/* Finds address space for a plane as it grows, commits its pages, and gives both back. */
#include "extent.h"

#include "../base/tuning.h"
#include "../os/annotate.h"
#include "../os/os.h"

/* Linux usually allows a process 65,530 mappings, so what costs one of them is rationed. */
struct mapping_counts {
    _Atomic size_t apart; /* planes that were granted an EXTENT_APART early, which takes two */
    _Atomic size_t holes;
};

enum {
    /* A cache's window covers one extent, so a checked pool does best with only one, which grows in
     * place. This many start with such a one. Others start with a page, and most of their objects
     * still lie in one extent, since they get it as soon as they have outgrown that. */
    MOST_STARTING_APART = 1024,
    MOST_SOON_APART = 8192, /* beyond these, they first go through larger small extents */
    SMALL_EXTENT_GROWTH = 16,
    MOST_HOLES = 16384,
};

static size_t page_size(const struct extent *extent) {
    return (size_t)1 << extent->page_bits;
}

static size_t chunk_size(const struct extent *extent) {
    return (size_t)1 << extent->chunk_bits;
}

static size_t allocated_alignment(const struct plane *plane) {
    return max_size(plane->alignment, CACHE_LINE);
}

/* 1. Holes. */

/* A hole must be there to be filled again. So it is made only in the stretch where the system maps
 * nothing unasked, and it leaves its chunk's first page: our own extents start there, if anywhere.
 */
static bool suits_holes(const char *base) {
    uint64_t sixteenth = os_can_extend() ? weir__os_top_address() / 16 : 0, at = (uintptr_t)base;
    return at >= 11 * sixteenth && at < 15 * sixteenth && at % WEIR_CHUNK_BYTES == 0;
}

static char *hole_start(const struct chunk *chunk) {
    return chunk->extent->base + chunk->start + weir__os_page_size();
}

static void make_hole(struct chunk *chunk) {
    struct extent *extent = chunk->extent;
    size_t size = min_size(chunk_size(extent), extent->size - chunk->start) - weir__os_page_size();
    _Atomic size_t *holes = &extent->plane->counts->holes;
    if (extent->may_have_holes && size && load_relaxed(holes) < MOST_HOLES &&
        weir__os_unmap(hole_start(chunk), size)) {
        chunk->hole = size;
        add_relaxed(holes, 1);
    }
}

static void forget_hole(struct chunk *chunk) {
    chunk->hole = 0;
    add_relaxed(&chunk->extent->plane->counts->holes, SIZE_MAX);
}

/* What lies in a hole may be somebody else's by now. */
static void unmap_around_holes(struct extent *extent) {
    char *from = extent->base, *end = from + extent->size;
    for (uint32_t i = 0; i < extent->chunks.held; i++) {
        struct chunk *chunk = table_at(&extent->chunks, i);
        if (chunk->hole) {
            weir__os_unreserve(from, (size_t)(hole_start(chunk) - from));
            from = hole_start(chunk) + chunk->hole;
            forget_hole(chunk);
        }
    }
    if (from < end)
        weir__os_unreserve(from, (size_t)(end - from));
}

/* 2. One extent. */

/* Exchanges a reservation for one nearby that meets the wish, if that place is free. */
static char *grant_wish(struct address_wish wish, char *base, size_t size) {
    char *place =
        (char *)(uintptr_t)(((uintptr_t)base & ~wish.mask & -WEIR_CHUNK_BYTES) | wish.bits);
    if (!wish.mask || (uintptr_t)base / 2 <= wish.mask || place == base || !os_can_extend() ||
        !weir__os_extend(place, size))
        return base;
    weir__os_unreserve(base, size);
    return place;
}

static char *map_extent(struct extent *extent) {
    const struct plane *plane = extent->plane;
    size_t page = plane->huge ? weir__os_huge_page_size() : weir__os_page_size();
    extent->page_bits = lowest_bit(page);
    extent->chunk_bits = lowest_bit(max_size(page, WEIR_CHUNK_BYTES));
    size_t size = extent->size = round_up(extent->size, page);
    char *base;
    if (extent->kind == EXTENT_SMALL) {
        base = weir__os_map(size);
    } else {
        base = weir__os_reserve(size, max_size(plane->alignment, page), true);
        base = grant_wish(plane->settings->wish, base, size);
        extent->may_have_holes = plane->unmaps && suits_holes(base);
    }
    if (base)
        weir__annotate_add_root(base, size);
    return base;
}

static uint32_t slots_used(const struct plane *plane) {
    const struct extent *newest = plane_newest(plane);
    return newest ? newest->first + extent_used(newest) : 0;
}

/* The extent that is to follow the plane's newest. NULL if out of memory. */
static struct extent *create_extent(const struct plane *plane, enum extent_kind kind, size_t size) {
    struct extent *extent = weir__memory_take(plane->memory, sizeof *extent);
    if (!extent)
        return NULL;
    extent->plane = plane;
    extent->older = plane_newest(plane);
    extent->chunks = table_of(sizeof(struct chunk), 0, plane->memory);
    extent->first = slots_used(plane);
    extent->kind = kind;
    extent->size = size;
    if (kind == EXTENT_BORROWED) {
        extent->base = plane->settings->config.memory;
    } else if (kind == EXTENT_ALLOCATED) {
        size_t alignment = allocated_alignment(plane);
        extent->size = extent->bytes_backed = round_up(size, alignment);
        extent->base = weir__memory_allocate(plane->memory, extent->size, alignment);
    } else {
        extent->base = map_extent(extent);
    }
    if (extent->base)
        return extent;
    weir__memory_give(plane->memory, extent, sizeof *extent);
    return NULL;
}

static void destroy_extent(struct extent *extent) {
    const struct plane *plane = extent->plane;
    if (extent->kind == EXTENT_ALLOCATED)
        weir__memory_deallocate(plane->memory, extent->base, extent->size,
                                allocated_alignment(plane));
    if (extent_is_mapped(extent)) {
        weir__annotate_remove_root(extent->base, extent->size);
        unmap_around_holes(extent);
    }
    weir__table_free(&extent->chunks);
    weir__memory_give(plane->memory, extent, sizeof *extent);
}

/* In place, to at least `size`. False if something else lies there. */
static bool grow_extent(struct extent *extent, size_t size) {
    size = round_up(size, page_size(extent));
    if (extent->kind != EXTENT_APART ||
        !weir__os_extend(extent->base + extent->size, size - extent->size))
        return false;
    weir__annotate_add_root(extent->base, size);
    weir__annotate_remove_root(extent->base, extent->size);
    extent->size = size;
    return true;
}

/* 3. A plane: which extent comes next. Slots are soon to take `soon` bytes, and `most` in all. */

void weir__plane_init(struct plane *plane, const struct settings *settings, struct memory *memory,
                      const struct settings *like) {
    static struct mapping_counts counts;
    plane->settings = settings;
    plane->memory = memory;
    plane->counts = &counts;
    plane->stride = like->layout.stride;
    plane->alignment = like->layout.alignment;
    plane->huge = like->config.flags & WEIR_HUGE_PAGES;
}

void weir__plane_destroy(struct plane *plane) {
    for (struct extent *extent = plane_newest(plane), *older; extent; extent = older) {
        older = extent->older;
        destroy_extent(extent);
    }
    if (plane->is_apart)
        add_relaxed(&plane->counts->apart, SIZE_MAX);
}

void weir__plane_forget_locks(struct plane *plane) {
    for_each_extent (extent, plane) {
        for (uint32_t i = 0; extent->has_locked && i < extent->chunks.held; i++)
            ((struct chunk *)table_at(&extent->chunks, i))->locked = false;
        extent->has_locked = false;
    }
}

static bool may_go_apart(struct plane *plane) {
    /* A heap has dozens of classes, and finds them by their addresses. */
    bool needs_it = plane_newest(plane) || plane->settings->wish.mask;
    if (!plane->is_apart && plane->settings->layout.marks != MARKS_NONE &&
        load_relaxed(&plane->counts->apart) < (needs_it ? MOST_SOON_APART : MOST_STARTING_APART)) {
        add_relaxed(&plane->counts->apart, 1);
        plane->is_apart = true;
    }
    return plane->is_apart;
}

/* The size of a small extent that would suit, or 0. */
static size_t small_extent_size(struct plane *plane, size_t soon, size_t most) {
    const struct extent *newest = plane_newest(plane);
    if (plane->huge || plane->alignment > weir__os_page_size())
        return 0;
    if (!newest && most <= WEIR_SMALL_EXTENT_BYTES / 4)
        return most;
    size_t size = clamp_size(newest ? newest->size * SMALL_EXTENT_GROWTH : 0, soon, most);
    bool outgrown = newest && newest->size > WEIR_SMALL_EXTENT_BYTES / SMALL_EXTENT_GROWTH;
    return outgrown || size > WEIR_SMALL_EXTENT_BYTES || may_go_apart(plane) ? 0 : size;
}

static struct extent *next_extent(struct plane *plane, size_t soon, size_t most) {
    const struct settings *settings = plane->settings;
    if (settings->config.memory)
        return create_extent(plane, EXTENT_BORROWED, settings->most_objects * plane->stride);
    const weir_allocator *allocator = settings->config.allocator;
    size_t size = allocator ? 0 : small_extent_size(plane, soon, most);
    if (size)
        return create_extent(plane, EXTENT_SMALL, size);
    /* It may be unable to grow in place, so doubling keeps extents few. */
    size = max_size(soon, slots_used(plane) * plane->stride);
    if (!allocator && !os_can_extend())
        size = max_size(size, 4 * WEIR_SMALL_EXTENT_BYTES);
    /* Where address space is short, make do with less. */
    for (size = min_size(size, most);; size = max_size(size / 2, plane->stride)) {
        struct extent *extent =
            create_extent(plane, allocator ? EXTENT_ALLOCATED : EXTENT_APART, size);
        if (extent || size <= plane->stride)
            return extent;
    }
}

bool weir__plane_extend(struct plane *plane, size_t expected, size_t limit) {
    struct extent *extent = plane_newest(plane);
    size_t stride = plane->stride, end = extent ? extent_used(extent) * stride : 0;
    if (extent && end + stride <= extent->size)
        return true;
    size_t most = clamp_size(excess(limit, slots_used(plane)), 1, SIZE_MAX / 2 / stride) * stride;
    /* What is reserved ahead never goes back. */
    size_t ahead = plane->unmaps ? min_size(end / 4, WEIR_CHUNK_BYTES / 2) : end / 4;
    size_t more = clamp_size(max_size(ahead, WEIR_COMMIT_STEP), stride, most);
    if (extent && (grow_extent(extent, end + more) || grow_extent(extent, end + stride)))
        return true;
    if (!(extent = next_extent(plane, clamp_size(expected * stride, stride, most), most)))
        return false;
    /* Release: pairs with the acquire in plane_newest(). */
    store_release(&plane->newest, extent);
    return true;
}

/* 4. Pages. */

static bool is_backed(const struct chunk *chunk, size_t page) {
    return chunk->backed[page / 64] >> page % 64 & 1;
}

static inline bool is_backed_at(const struct extent *extent, size_t offset) {
    return offset >> extent->chunk_bits < extent->chunks.held &&
           is_backed(extent_chunk(extent, offset),
                     (offset & (chunk_size(extent) - 1)) >> extent->page_bits);
}

/* Whether weir__extent_back() has ever got as far as the chunk at an offset. */
static bool has_chunk(const struct extent *extent, size_t offset) {
    return offset >> extent->chunk_bits < extent->chunks.held &&
           extent_chunk(extent, offset)->extent;
}

/* Pages are numbered from the chunk's start. */
static void set_backed(struct chunk *chunk, size_t first, size_t limit, bool backed) {
    size_t bytes = page_size(chunk->extent);
    for (size_t page = first; page < limit; page++) {
        if (is_backed(chunk, page) != backed) {
            chunk->backed[page / 64] ^= UINT64_C(1) << page % 64;
            chunk->extent->bytes_backed += backed ? bytes : -bytes;
        }
    }
}

/* `end` counts from the chunk's start. A small pool commits little ahead. */
static bool commit_chunk(struct chunk *chunk, size_t end) {
    struct extent *extent = chunk->extent;
    if (end <= chunk->committed || extent->kind == EXTENT_SMALL)
        return true;
    if (chunk->hole) {
        if (!weir__os_extend(hole_start(chunk), chunk->hole))
            return false;
        forget_hole(chunk);
    }
    end = round_up(end + min_size(extent->bytes_backed, WEIR_COMMIT_STEP), page_size(extent));
    end = min_size(end, min_size(chunk_size(extent), extent->size - chunk->start));
    if (!weir__os_commit(extent->base + chunk->start + chunk->committed, end - chunk->committed,
                         extent->plane->huge, chunk->locked))
        return false;
    chunk->committed = end;
    return true;
}

bool weir__extent_is_backed(const struct extent *extent, uint32_t index) {
    size_t start = extent_offset(extent, index), end = start + extent->plane->stride;
    for (size_t at = start & -page_size(extent); at < end; at += page_size(extent))
        if (!is_backed_at(extent, at))
            return false;
    return true;
}

bool weir__extent_back(struct extent *extent, uint32_t index) {
    size_t start = extent_offset(extent, index), end = start + extent->plane->stride;
    if (!extent_is_mapped(extent)) {
        extent->bytes_backed = max_size(extent->bytes_backed, end);
        return true;
    }
    /* Most slots lie on one page, which a neighbour has backed. */
    if (start >> extent->page_bits == (end - 1) >> extent->page_bits && is_backed_at(extent, start))
        return true;
    if (!weir__table_grow(&extent->chunks, ((end - 1) >> extent->chunk_bits) + 1))
        return false;
    for (size_t at = start & -chunk_size(extent); at < end; at += chunk_size(extent)) {
        struct chunk *chunk = extent_chunk(extent, at);
        size_t length = min_size(end - at, chunk_size(extent));
        chunk->extent = extent;
        chunk->start = at;
        if (!commit_chunk(chunk, length))
            return false;
        set_backed(chunk, excess(start, at) >> extent->page_bits,
                   ((length - 1) >> extent->page_bits) + 1, true);
    }
    return true;
}

void weir__extent_mark_dirty(struct extent *extent, uint32_t index, struct chunk **dirty) {
    size_t start = extent_offset(extent, index), end = start + extent->plane->stride;
    /* The caller may have registered its memory with a device, which would keep the old pages. */
    if (!extent_is_mapped(extent))
        return;
    for (size_t at = start & -chunk_size(extent); at < end && has_chunk(extent, at);
         at += chunk_size(extent)) {
        struct chunk *chunk = extent_chunk(extent, at);
        if (!chunk->dirty) {
            chunk->dirty = true;
            chunk->next_dirty = *dirty;
            *dirty = chunk;
        }
    }
}

static bool decommit_chunk(struct chunk *chunk) {
    /* Valgrind would report our look at hidden pages, and then forget that they are hidden. */
    if (weir__annotate_checks_memory())
        return false;
    if (!weir__os_decommit(chunk->extent->base + chunk->start, chunk->committed, &chunk->locked))
        return false;
    chunk->committed = 0;
    chunk->extent->has_locked |= chunk->locked;
    make_hole(chunk);
    return true;
}

size_t weir__chunk_give_back(struct chunk *chunk, bool decommit,
                             bool (*is_vacant)(const void *context, const struct extent *,
                                               size_t start, size_t end),
                             const void *context) {
    struct extent *extent = chunk->extent;
    size_t page = page_size(extent), pages = chunk_size(extent) / page, work = 0;
    chunk->dirty = false;
    if (decommit && decommit_chunk(chunk)) {
        set_backed(chunk, 0, pages, false);
        return pages;
    }
    for (size_t first = 0, limit; first < pages; first = limit + 1) {
        size_t start = chunk->start + first * page, end = start;
        for (limit = first; limit < pages && is_backed(chunk, limit) &&
                            is_vacant(context, extent, end, end + page);
             limit++)
            end += page;
        if (limit > first && weir__os_give_back(extent->base + start, end - start)) {
            set_backed(chunk, first, limit, false);
            work += limit - first + 1;
        }
    }
    return work;
}

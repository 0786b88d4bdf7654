/* Reserves, commits and gives back an extent's pages. */
#include "extent.h"

#include "../base/tuning.h"
#include "../os/annotate.h"
#include "../os/os.h"

/* Each takes one of the process's mappings, of which Linux usually allows 65,530. */
enum { MOST_HOLES = 16384 };

static size_t page_size(const struct extent *extent) {
    return (size_t)1 << extent->page_bits;
}

static size_t chunk_size(const struct extent *extent) {
    return (size_t)1 << extent->chunk_bits;
}

static size_t allocated_alignment(const struct settings *settings) {
    return max_size(settings->layout.alignment, CACHE_LINE);
}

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
    if (extent->holes && size && load_relaxed(extent->holes) < MOST_HOLES &&
        weir__os_unmap(hole_start(chunk), size)) {
        chunk->hole = size;
        add_relaxed(extent->holes, 1);
    }
}

static void forget_hole(struct chunk *chunk) {
    chunk->hole = 0;
    add_relaxed(chunk->extent->holes, SIZE_MAX);
}

/* What lies in a hole may be somebody else's by now. */
static void unmap_around_holes(struct extent *extent) {
    char *from = extent->base, *end = from + extent->size;
    for (uint32_t i = 0; extent->holes && i < extent->chunks.held; i++) {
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

static char *map_extent(const struct settings *settings, struct extent *extent) {
    static _Atomic size_t holes;
    extent->huge = settings->config.flags & WEIR_HUGE_PAGES;
    size_t page = extent->huge ? weir__os_huge_page_size() : weir__os_page_size();
    extent->page_bits = lowest_bit(page);
    extent->chunk_bits = lowest_bit(max_size(page, WEIR_CHUNK_BYTES));
    size_t size = extent->size = round_up(extent->size, page);
    char *base = extent->kind == EXTENT_SMALL
                     ? weir__os_map(size)
                     : weir__os_reserve(size, max_size(settings->layout.alignment, page), true);
    if (extent->kind == EXTENT_APART)
        base = grant_wish(settings->wish, base, size);
    if (extent->kind == EXTENT_APART && settings->unmaps && suits_holes(base))
        extent->holes = &holes;
    if (base)
        weir__annotate_add_root(base, size);
    return base;
}

struct extent *weir__extent_create(const struct settings *settings, struct memory *memory,
                                   struct extent *older, enum extent_kind kind, size_t size) {
    struct extent *extent = weir__memory_take(memory, sizeof *extent);
    if (!extent)
        return NULL;
    extent->older = older;
    extent->chunks = table_of(sizeof(struct chunk), 0, memory);
    extent->first = older ? older->first + extent_used(older) : 0;
    extent->kind = kind;
    extent->size = size;
    if (kind == EXTENT_BORROWED) {
        extent->base = settings->config.memory;
    } else if (kind == EXTENT_ALLOCATED) {
        extent->size = extent->bytes_backed = round_up(size, allocated_alignment(settings));
        extent->base = weir__memory_allocate(memory, extent->size, allocated_alignment(settings));
    } else {
        extent->base = map_extent(settings, extent);
    }
    if (extent->base)
        return extent;
    weir__memory_give(memory, extent, sizeof *extent);
    return NULL;
}

void weir__extent_destroy(const struct settings *settings, struct extent *extent) {
    struct memory *memory = extent->chunks.memory;
    if (extent->kind == EXTENT_ALLOCATED)
        weir__memory_deallocate(memory, extent->base, extent->size, allocated_alignment(settings));
    if (extent_is_mapped(extent)) {
        weir__annotate_remove_root(extent->base, extent->size);
        unmap_around_holes(extent);
    }
    weir__table_free(&extent->chunks);
    weir__memory_give(memory, extent, sizeof *extent);
}

void weir__extent_forget_locks(struct extent *extent) {
    for (uint32_t i = 0; extent->has_locked && i < extent->chunks.held; i++)
        ((struct chunk *)table_at(&extent->chunks, i))->locked = false;
    extent->has_locked = false;
}

bool weir__extent_grow(struct extent *extent, size_t size) {
    size = round_up(size, page_size(extent));
    if (extent->kind != EXTENT_APART ||
        !weir__os_extend(extent->base + extent->size, size - extent->size))
        return false;
    weir__annotate_add_root(extent->base, size);
    weir__annotate_remove_root(extent->base, extent->size);
    extent->size = size;
    return true;
}

static bool is_backed(const struct chunk *chunk, size_t page) {
    return chunk->backed[page / 64] >> page % 64 & 1;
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
                         extent->huge, chunk->locked))
        return false;
    chunk->committed = end;
    return true;
}

bool weir__extent_back(struct extent *extent, size_t start, size_t end) {
    if (!extent_is_mapped(extent)) {
        extent->bytes_backed = max_size(extent->bytes_backed, end);
        return true;
    }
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

bool weir__extent_is_backed(const struct extent *extent, size_t start, size_t end) {
    for (size_t at = start & -page_size(extent); at < end; at += page_size(extent))
        if (at >> extent->chunk_bits >= extent->chunks.held ||
            !is_backed(extent_chunk(extent, at),
                       (at & (chunk_size(extent) - 1)) >> extent->page_bits))
            return false;
    return true;
}

void weir__extent_mark_dirty(struct extent *extent, size_t start, size_t end,
                             struct chunk **dirty) {
    /* The caller may have registered its memory with a device, which would keep the old pages. */
    if (!extent_is_mapped(extent))
        return;
    for (size_t at = start & -chunk_size(extent); at < end; at += chunk_size(extent)) {
        struct chunk *chunk = extent_chunk(extent, at);
        if (!chunk->dirty) {
            chunk->dirty = true;
            chunk->next_dirty = *dirty;
            *dirty = chunk;
        }
    }
}

/* Only an EXTENT_APART has chunks that are `committed`. */
static bool decommit_chunk(struct chunk *chunk) {
    /* Valgrind would report our look at hidden pages, and then forget that they are hidden. */
    if (weir__annotate_checks_memory())
        return false;
    if (!chunk->committed ||
        !weir__os_decommit(chunk->extent->base + chunk->start, chunk->committed, &chunk->locked))
        return false;
    chunk->committed = 0;
    chunk->extent->has_locked |= chunk->locked;
    make_hole(chunk);
    return true;
}

size_t weir__chunk_give_back(struct chunk *chunk, bool may_decommit,
                             bool (*is_vacant)(const void *context, const struct extent *,
                                               size_t start, size_t end),
                             const void *context) {
    struct extent *extent = chunk->extent;
    size_t page = page_size(extent), pages = chunk_size(extent) / page, work = 0;
    chunk->dirty = false;
    if (may_decommit &&
        is_vacant(context, extent, chunk->start, chunk->start + chunk_size(extent)) &&
        decommit_chunk(chunk)) {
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

/* Reserves, commits and gives back an extent's pages. */
#include "extent.h"

#include "../base/base.h"
#include "../base/tuning.h"
#include "../os/annotate.h"
#include "../os/memory.h"
#include "../os/os.h"
#include <weir/cache.h>

static size_t extent_bytes(size_t size, size_t page) {
    return sizeof(struct extent) + size / page / CHAR_BIT + 1;
}

/* The start of the next window round from an extent's: see weir_window_(). Any other address works
 * too, but slows releases that alternate between the two. */
static uintptr_t next_window(const struct extent *extent) {
    if (!extent)
        return 0;
    uint64_t base = (uintptr_t)extent->base;
    /* Whole rounds further down, and not as many for every pool, so that the place is free. */
    uint64_t windows_down = 3 + 4 * (1 + (base >> 24) % 256);
    uint64_t last = (base + extent->size - 1) >> WEIR_WINDOW_BITS_;
    return last > windows_down ? (uintptr_t)((last - windows_down) << WEIR_WINDOW_BITS_) : 0;
}

struct extent *weir__extent_create(const struct settings *settings, struct extent *older,
                                   size_t slots) {
    const struct layout *layout = &settings->layout;
    char *memory = settings->config.memory;
    bool huge = settings->config.flags & WEIR_HUGE_PAGES;
    size_t page = memory ? layout->stride : huge ? OS_HUGE_PAGE : weir__os_page_size();
    size_t size = memory ? slots * layout->stride : round_up(slots * layout->stride, page);

    struct extent *extent = weir__alloc(extent_bytes(size, page));
    if (!extent)
        return NULL;
    extent->older = older;
    extent->first = older ? older->first + older->slots : 0;
    extent->slots = (uint32_t)slots;
    extent->size = size;
    extent->page = page;
    if (memory) {
        extent->base = memory;
        extent->borrowed = true;
        extent->committed = size;
        return extent;
    }
    extent->base = weir__os_reserve(size, max_size(layout->alignment, page), next_window(older));
    if (!extent->base) {
        weir__free(extent, extent_bytes(size, page));
        return NULL;
    }
    weir__os_advise_huge(extent->base, size, huge);
    weir__annotate_add_root(extent->base, size);
    return extent;
}

void weir__extent_destroy(struct extent *extent) {
    if (!extent->borrowed) {
        weir__annotate_remove_root(extent->base, extent->size);
        weir__os_unreserve(extent->base, extent->size);
    }
    weir__free(extent, extent_bytes(extent->size, extent->page));
}

bool weir__extent_commit(struct extent *extent, size_t end) {
    if (end <= extent->committed)
        return true;
    end = min_size(round_up(end, max_size(WEIR_COMMIT_STEP, extent->page)), extent->size);
    if (!weir__os_commit(extent->base + extent->committed, end - extent->committed))
        return false;
    extent->committed = end;
    return true;
}

static bool is_backed(const struct extent *extent, size_t page) {
    return extent->backed[page / CHAR_BIT] >> page % CHAR_BIT & 1;
}

static void set_backed(struct extent *extent, size_t page, bool backed) {
    if (is_backed(extent, page) != backed) {
        extent->backed[page / CHAR_BIT] ^= (unsigned char)(1U << page % CHAR_BIT);
        extent->pages_backed += backed ? 1 : (size_t)-1;
    }
}

void weir__extent_back(struct extent *extent, size_t start, size_t end) {
    for (size_t page = start / extent->page; page * extent->page < end; page++)
        set_backed(extent, page, true);
}

void weir__extent_give_back(struct extent *extent, size_t start, size_t end) {
    /* The caller may have registered its memory with a device, which would keep the old pages. */
    if (extent->borrowed)
        return;
    size_t first = round_up(start, extent->page) / extent->page;
    size_t limit = min_size(end, extent->committed) / extent->page;
    while (first < limit && !is_backed(extent, first))
        first++;
    if (first < limit &&
        weir__os_give_back(extent->base + first * extent->page, (limit - first) * extent->page))
        for (size_t page = first; page < limit; page++)
            set_backed(extent, page, false);
}

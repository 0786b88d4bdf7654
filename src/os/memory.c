/* Small blocks come from malloc. Large ones are mapped, so that untouched pages cost nothing. */
#include "memory.h"

#include "../base/base.h"
#include "../base/sync.h"
#include "annotate.h"
#include "os.h"

enum { LARGE_BLOCK = 16 * 1024 };

/* Blocks that all began on a page boundary would compete for the same sets of the L1 cache. So each
 * begins somewhere in what its pages have to spare. A large one gets a page more for that. */
static size_t mapped_size(size_t size) {
    return round_up(size < LARGE_BLOCK ? size : size + SMALLEST_PAGE, weir__os_page_size());
}

void *weir__map_block(size_t size) {
    static _Atomic size_t blocks;
    char *block = size <= PTRDIFF_MAX ? weir__os_map(mapped_size(size)) : NULL;
    if (!block)
        return NULL;
    weir__annotate_add_root(block, mapped_size(size));
    size_t starts = min_size(mapped_size(size) - size, SMALLEST_PAGE - 1) / CACHE_LINE + 1;
    return block + add_relaxed(&blocks, 1) * 7 % starts * CACHE_LINE;
}

void weir__unmap_block(void *block, size_t size) {
    block = (char *)block - (uintptr_t)block % SMALLEST_PAGE;
    weir__annotate_remove_root(block, mapped_size(size));
    weir__os_unreserve(block, mapped_size(size));
}

void *weir__alloc(size_t size) {
    if (size >= LARGE_BLOCK)
        return weir__map_block(size);
    size = round_up(max_size(size, 1), CACHE_LINE);
    void *block = weir__os_alloc(size, CACHE_LINE);
    return block ? memset(block, 0, size) : NULL;
}

void weir__free(void *block, size_t size) {
    if (size < LARGE_BLOCK)
        weir__os_free(block);
    else if (block)
        weir__unmap_block(block, size);
}

/* Small blocks come from malloc. Large ones are mapped, so that untouched pages cost nothing. */
#include "memory.h"

#include "../base/base.h"
#include "../base/sync.h"
#include "annotate.h"
#include "os.h"

enum { LARGE_BLOCK = 16 * 1024, MOST_SKEW = 4096 };

/* Blocks that all began on a page boundary would compete for the same sets of the L1 cache. */
static size_t next_skew(void) {
    static _Atomic size_t blocks;
    return add_relaxed(&blocks, 1) * 7 * CACHE_LINE % MOST_SKEW;
}

void *weir__alloc(size_t size) {
    if (size < LARGE_BLOCK) {
        size = round_up(max_size(size, 1), CACHE_LINE);
        void *block = weir__os_alloc(size, CACHE_LINE);
        return block ? memset(block, 0, size) : NULL;
    }
    if (size > PTRDIFF_MAX)
        return NULL;
    size = round_up(size + MOST_SKEW, weir__os_page_size());
    void *block = weir__os_map(size);
    if (!block)
        return NULL;
    weir__annotate_add_root(block, size);
    return (char *)block + next_skew();
}

void weir__free(void *block, size_t size) {
    if (size < LARGE_BLOCK) {
        weir__os_free(block);
    } else if (block) {
        block = (char *)block - (uintptr_t)block % MOST_SKEW;
        size = round_up(size + MOST_SKEW, weir__os_page_size());
        weir__annotate_remove_root(block, size);
        weir__os_unreserve(block, size);
    }
}

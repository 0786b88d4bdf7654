/* What a buffer pool's block is: the hooks through which its budget makes one. */
#include "bufpool.h"

#include "../budget/bound.h"
#include "../budget/space.h"

/* What one thread may cache of one class. */
#define CLASS_CACHE_BYTES ((size_t)2 << 20)
#define CLASS_CACHE_BLOCKS 256

/* Small beside the budget, or the caches alone would use it up. */
static size_t class_cache_size(const struct size_class *cls, size_t limit) {
    size_t bytes = min_size(limit / 8, CLASS_CACHE_BYTES);
    return clamp_size(bytes / cls->cost, 2, CLASS_CACHE_BLOCKS);
}

static weir_pool *create_block_pool(struct size_class *cls, size_t limit) {
    weir_bufpool *pool = bufpool_of(cls);
    weir_config headers = {
        .object_size = sizeof(struct block),
        .alignment = CACHE_LINE,
        .cache_size = class_cache_size(cls, limit),
        .growth = WEIR_GROW_NEVER,
        /* The count of references does the checking. */
        .flags = WEIR_UNCHECKED | (pool->flags & WEIR_NO_MEMBARRIER),
    };
    weir_config payloads = {
        .object_size = pool->lead + cls->cost,
        .alignment = pool->alignment,
        .flags = WEIR_UNCHECKED | (pool->flags & WEIR_HUGE_PAGES),
    };
    weir_pool *blocks = weir__create_part(&headers, NULL);
    if (!blocks || !weir__slots_add_payloads(&blocks->slots, &payloads)) {
        weir_destroy(blocks);
        return NULL;
    }
    /* A second release reads a block's count of references, so the headers stay mapped. */
    pool_adjust(blocks, (struct adjustment){.footprint = &cls->budget->footprint,
                                            .most_shelved = bound_on_shelves(limit)});
    return blocks;
}

static void init_block(struct size_class *cls, void *object) {
    weir_bufpool *pool = bufpool_of(cls);
    weir_pool *blocks = class_pool(cls);
    unsigned char *payload = weir__slots_payload(&blocks->slots, slot_of(blocks, object).index);
    struct block *block = (struct block *)object;
    refs_set(&block->refs, 0);
    block->start = payload + pool->lead;
    block->end = block->start + cls->cost;
    block->data = block->end - cls->size;
    block->account = NULL;
    block->cls = cls;
    block->extras =
        (pool->flags & WEIR_WIPE ? BLOCK_WIPED : 0U) | (pool->watched ? BLOCK_WATCHED : 0U);
}

static size_t bytes_beside_blocks(struct budget *budget) {
    return bufpool_own_bytes(bufpool_of(budget->smallest));
}

const struct class_hooks *weir__block_hooks(void) {
    static const struct class_hooks hooks = {
        .create_pool = create_block_pool,
        .init_block = init_block,
        .construct_large = weir__space_construct,
        .other_bytes = bytes_beside_blocks,
    };
    return &hooks;
}

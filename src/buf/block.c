/* The hooks through which a buffer pool's budget gives its blocks their storage. */
#include "bufpool.h"

#include "../budget/bound.h"
#include "../budget/space.h"
#include "../os/annotate.h"

/* What one thread may cache of one class. */
#define CLASS_CACHE_BYTES ((size_t)2 << 20)
#define CLASS_CACHE_BLOCKS 256

/* Small beside the budget, or the caches alone would use it up. */
static size_t class_cache_size(const struct size_class *cls, size_t limit) {
    size_t bytes = min_size(limit / 8, CLASS_CACHE_BYTES);
    return clamp_size(bytes / cls->cost, 2, CLASS_CACHE_BLOCKS);
}

static bool open_storage(struct size_class *cls, weir_config config) {
    weir_bufpool *pool = bufpool_of(cls);
    config.object_size = pool->lead + cls->cost;
    config.alignment = pool->alignment;
    config.cache_size = WEIR_NO_CACHE;
    config.flags |= pool->flags & WEIR_HUGE_PAGES;
    weir_pool *storage = weir__create_part(&config, NULL), *other = NULL;
    if (!storage)
        return false;
    pool_adjust(storage, (struct adjustment){.footprint = &cls->budget->footprint, .unmaps = true});
    /* Release: pairs with the acquire in storage_of(). */
    while (!other && !cas_release(&pool->storage[cls - pool->classes], &other, storage))
        continue;
    if (other)
        weir_destroy(storage);
    return true;
}

static weir_pool *create_block_pool(struct size_class *cls, size_t limit) {
    weir_bufpool *pool = bufpool_of(cls);
    weir_config config;
    memset(&config, 0, sizeof config);
    /* The count of references does the checking. */
    config.flags = WEIR_UNCHECKED | (pool->flags & WEIR_NO_MEMBARRIER);
    config.growth = WEIR_GROW_NEVER;
    if (!storage_of(cls) && !open_storage(cls, config))
        return NULL;
    weir__pool_meet(storage_of(cls));
    config.object_size = sizeof(struct block);
    config.alignment = CACHE_LINE;
    config.cache_size = class_cache_size(cls, limit);
    weir_pool *blocks = weir__create_part(&config, NULL);
    /* A second release reads a block's count of references, so these stay mapped. */
    if (blocks)
        pool_adjust(blocks, (struct adjustment){.footprint = &cls->budget->footprint,
                                                .most_shelved = bound_on_shelves(limit)});
    return blocks;
}

static bool attach_storage(struct size_class *cls, void *object) {
    weir_bufpool *pool = bufpool_of(cls);
    void *storage;
    if (!weir__pool_build(storage_of(cls), &storage, 1))
        return false;
    if (pool->watched)
        weir__annotate_hide(storage, pool->lead + cls->cost);
    struct block *block = (struct block *)object;
    refs_set(&block->refs, 0);
    block->start = (unsigned char *)storage + pool->lead;
    block->end = block->start + cls->cost;
    block->data = block->end - cls->size;
    block->storage = storage;
    block->account = NULL;
    block->cls = cls;
    block->extras =
        (pool->flags & WEIR_WIPE ? BLOCK_WIPED : 0U) | (pool->watched ? BLOCK_WATCHED : 0U);
    return true;
}

static void detach_storage(struct size_class *cls, void *object) {
    struct block *block = (struct block *)object;
    if (block->extras & BLOCK_WATCHED)
        weir__annotate_happens_after(block); /* its last user, before the storage's next */
    weir_discard(storage_of(cls), block->storage);
}

static void give_storage_back(struct size_class *cls) {
    weir_trim(storage_of(cls), 0);
}

static size_t bytes_beside_blocks(struct budget *budget) {
    size_t bytes = bufpool_own_bytes(bufpool_of(budget->smallest));
    for_each_class (cls, budget)
        if (storage_of(cls))
            bytes += weir__pool_bytes(storage_of(cls));
    return bytes;
}

const struct class_hooks *weir__block_hooks(void) {
    static const struct class_hooks hooks = {
        .create_pool = create_block_pool,
        .construct = attach_storage,
        .destruct = detach_storage,
        .construct_large = weir__space_construct,
        .give_back = give_storage_back,
        .other_bytes = bytes_beside_blocks,
    };
    return &hooks;
}

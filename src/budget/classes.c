/* Builds and unbuilds the blocks of one size class, and keeps the tally of them. */
#include "classes.h"

#include "../base/base.h"
#include "../os/annotate.h"
#include <errno.h>
#include <stdio.h>

/* What one thread may cache of one class. */
#define CLASS_CACHE_BYTES ((size_t)2 << 20)
#define CLASS_CACHE_BLOCKS 256

static int construct_block(void *object, void *context) {
    struct block *block = (struct block *)object;
    struct size_class *cls = (struct size_class *)context;
    if (load_relaxed(&cls->sweeping))
        return EBUSY;
    refs_set(&block->refs, 0);
    block->data = NULL;
    block->cls = cls;
    return 0;
}

/* Only our own calls destruct a block, so this runs under the buffer pool's lock. */
static void unbuild_block(void *object, void *context) {
    struct block *block = (struct block *)object;
    struct size_class *cls = (struct size_class *)context;
    if (!block->data)
        return;
    weir__annotate_happens_after(block); /* its last user, before the storage's next */
    weir_release(cls->storage, block->start - cls->lead);
    cls->built--;
    cls->idle++;
    cls->tally->built -= cls->cost;
    cls->tally->idle += cls->cost;
}

static bool build_block(struct size_class *cls, weir_bufpool *pool, struct block *block) {
    unsigned char *storage = (unsigned char *)weir_acquire(cls->storage);
    if (!storage)
        return false;
    weir__annotate_hide(storage, weir_object_size(cls->storage));
    block->start = storage + cls->lead;
    block->end = block->start + cls->cost;
    block->data = block->end - cls->size;
    block->pool = pool;
    cls->built++;
    cls->tally->built += cls->cost;
    if (cls->idle) {
        cls->idle--;
        cls->tally->idle -= cls->cost;
    }
    return true;
}

/* Small beside the budget, or the caches alone would use it up. */
static size_t class_cache_size(size_t budget, size_t cost) {
    size_t bytes = budget ? min_size(budget / 8, CLASS_CACHE_BYTES) : CLASS_CACHE_BYTES;
    return min_size(max_size(bytes / cost, 2), CLASS_CACHE_BLOCKS);
}

int weir__class_init(struct size_class *cls, const weir_bufpool_config *config, size_t size,
                     struct tally *tally) {
    cls->size = size;
    cls->cost = config->headroom + size;
    cls->lead = round_up(config->headroom, CACHE_LINE) - config->headroom;
    cls->tally = tally;

    char name[128];
    snprintf(name, sizeof name, "%.100s/%zu", config->name, size);
    /* Both grow by one, so that no more exists than has been asked for. The count of references
     * does the checking. */
    weir_config common;
    memset(&common, 0, sizeof common);
    common.name = name;
    common.growth = WEIR_GROW_STEP;
    common.grow_step = 1;
    common.flags = WEIR_UNCHECKED | (config->flags & WEIR_NO_MEMBARRIER);

    weir_config storage = common;
    storage.object_size = cls->lead + cls->cost;
    storage.alignment = max_size(config->alignment, CACHE_LINE);
    storage.cache_size = WEIR_NO_CACHE;
    storage.flags |= config->flags & WEIR_HUGE_PAGES;
    /* At such a stride, the first bytes of all blocks would compete for a few processor cache
     * sets. */
    if (storage.alignment == CACHE_LINE && storage.object_size % 2048 == 0)
        storage.object_size += CACHE_LINE;
    cls->storage = weir_create(&storage);
    if (!cls->storage)
        return errno;

    weir_config blocks = common;
    blocks.object_size = sizeof(struct block);
    blocks.alignment = CACHE_LINE;
    blocks.cache_size = class_cache_size(config->budget, cls->cost);
    blocks.construct = construct_block;
    blocks.destruct = unbuild_block;
    blocks.context = cls;
    cls->blocks = weir_create(&blocks);
    return cls->blocks ? 0 : errno;
}

size_t weir__class_destroy(struct size_class *cls) {
    weir__class_cache_spares(cls);
    size_t in_use = weir_destroy(cls->blocks);
    weir_destroy(cls->storage);
    return in_use;
}

static struct block *pop_spare(struct size_class *cls) {
    struct block *block = cls->spares;
    cls->spares = block->next_spare;
    cls->spare--;
    cls->tally->spare -= cls->cost;
    return block;
}

struct block *weir__class_take(struct size_class *cls, weir_bufpool *pool) {
    if (cls->spares)
        return pop_spare(cls);
    struct block *block = (struct block *)weir_acquire(cls->blocks);
    if (block && !block->data && !build_block(cls, pool, block)) {
        weir_discard(cls->blocks, block);
        /* The system has no more, but other threads' caches may. */
        weir__class_sweep(cls);
        return cls->spares ? pop_spare(cls) : NULL;
    }
    return block;
}

void weir__class_keep(struct size_class *cls, struct block *block) {
    block->next_spare = cls->spares;
    cls->spares = block;
    cls->spare++;
    cls->tally->spare += cls->cost;
}

void weir__class_evict(struct size_class *cls) {
    weir_discard(cls->blocks, pop_spare(cls));
}

void weir__class_cache_spares(struct size_class *cls) {
    while (cls->spares)
        weir_release(cls->blocks, pop_spare(cls));
}

/* A pool drains its caches before it reports that `construct` failed, so this misses none. */
void weir__class_sweep(struct size_class *cls) {
    store_relaxed(&cls->sweeping, true);
    for (struct block *block;
         cls->spare < cls->built && (block = (struct block *)weir_acquire(cls->blocks));) {
        if (block->data)
            weir__class_keep(cls, block);
        else
            weir_discard(cls->blocks, block);
    }
    store_relaxed(&cls->sweeping, false);
}

void weir__class_give_back(struct size_class *cls) {
    if (!cls->idle)
        return;
    size_t trimmed = weir_trim(cls->storage, 0);
    cls->idle -= trimmed;
    cls->tally->idle -= trimmed * cls->cost;
    weir_trim(cls->blocks, SIZE_MAX); /* unbuilds none, but frees the pages of dead descriptors */
}

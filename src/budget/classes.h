/* Blocks, and the size classes that build them.
 *
 * A class has two pools. `blocks` holds small descriptors, and its caches are the fast path.
 * `storage` holds the bytes, and is visited only to build or unbuild a block. Kept apart, the bytes
 * can have any alignment at no cost, and an overrun cannot reach a count of references.
 *
 * A class has no lock of its own: its buffer pool's lock guards all that changes here. */
#ifndef WEIR_BUF_CLASSES_H
#define WEIR_BUF_CLASSES_H

#include "refs.h"
#include <weir/buf.h>

struct block {
    struct refs refs;
    unsigned char *data; /* where a new buffer starts; NULL until the block is built */
    unsigned char *start, *end;
    weir_bufpool *pool;
    struct size_class *cls;
    struct block *next_spare;
};

/* Sums of cost over all of a buffer pool's classes. */
struct tally {
    size_t built; /* blocks that exist */
    size_t spare; /* those of them that are spares */
    size_t idle;  /* storage that no block has, but whose pages have not been given back */
};

struct size_class {
    size_t size; /* from `data` to `end` */
    weir_pool *blocks;
    size_t cost; /* from `start` to `end` */
    size_t lead; /* from the storage to `start`, so that `data` is aligned */
    weir_pool *storage;
    struct tally *tally;
    _Atomic uint32_t sweeping; /* `blocks` may not grow */
    struct block *spares;      /* free blocks that are kept out of `blocks`, to be counted */
    size_t built, spare, idle; /* as in the tally, but in blocks */
};

/* `config` is complete, and `size` is one of its classes. 0 or an error of weir_create(). */
int weir__class_init(struct size_class *cls, const weir_bufpool_config *config, size_t size,
                     struct tally *tally);
/* Returns how many blocks were in use. The class may be zeroed, or its init may have failed. */
size_t weir__class_destroy(struct size_class *cls);

/* A spare, or else a cached or newly built block. NULL if out of memory. */
struct block *weir__class_take(struct size_class *cls, weir_bufpool *pool);
/* Keeps a free block as a spare. */
void weir__class_keep(struct size_class *cls, struct block *block);
/* Unbuilds one spare. */
void weir__class_evict(struct size_class *cls);
/* Moves the spares to the caches. */
void weir__class_cache_spares(struct size_class *cls);
/* Makes a spare of every block that lies in a cache throughout the call. */
void weir__class_sweep(struct size_class *cls);
/* Gives the pages of idle storage, and of the descriptors that had it, back to the system. */
void weir__class_give_back(struct size_class *cls);

#endif

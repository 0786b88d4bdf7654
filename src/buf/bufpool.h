/* A buffer pool: a budget whose blocks have a count of references.
 *
 * What a class's pool hands out is a small header, the `struct block`. The block's bytes are the
 * payload of that header's slot: see store/slots.h. Kept apart, the bytes can have any alignment at
 * no cost, and an overrun cannot reach a count of references. */
#ifndef WEIR_BUF_BUFPOOL_H
#define WEIR_BUF_BUFPOOL_H

#include "../budget/budget.h"
#include "refs.h"
#include <weir/account.h>

/* What takes a block's release off the fast path. */
enum {
    BLOCK_WIPED = 1,
    BLOCK_WATCHED = 2,     /* by a sanitizer or Valgrind */
    BLOCK_OUTSIDE = 4,     /* not a buffer pool's: see outside.c */
    BLOCK_LARGE = 8,       /* outside, but charged */
    BLOCK_UNBUDGETED = 16, /* large, but charged only to the limits of accounts */
};

/* All but `refs` and `account` stays as it is until the block is destructed. */
struct block {
    struct refs refs;
    unsigned char *data;        /* where a new buffer starts; the class's size before `end` */
    unsigned char *start, *end; /* the class's cost apart */
    weir_account *account;      /* that pays for it, or NULL; written only by its sole holder */
    struct size_class *cls;
    unsigned extras;
};

/* A table has the first class to try for each step of sizes. Larger ones use its last entry. */
#define SIZE_TABLE_STEP 256
#define SIZE_TABLE_LAST ((size_t)64 << 10)

struct weir_bufpool {
    size_t quick_below; /* sizes that may take the fast path */
    struct size_class *largest;
    uint8_t by_size[SIZE_TABLE_LAST / SIZE_TABLE_STEP + 1];
    bool watched;
    unsigned flags;
    size_t alignment;
    size_t lead; /* from a block's payload to its `start`, so that `data` is aligned */
    struct budget budget;
    struct size_class classes[];
};

const struct class_hooks *weir__block_hooks(void);

/* The classes lie behind it. */
static inline size_t bufpool_bytes(size_t classes) {
    return sizeof(weir_bufpool) + classes * sizeof(struct size_class);
}

static inline size_t bufpool_own_bytes(const weir_bufpool *pool) {
    return bufpool_bytes((size_t)(pool->largest - pool->classes) + 1);
}

static inline weir_bufpool *bufpool_of(const struct size_class *cls) {
    return container_of(cls->budget, weir_bufpool, budget);
}

/* The smallest class that holds `size`, looking from the table's entry for `from`. */
static inline struct size_class *class_from(weir_bufpool *pool, size_t from, size_t size) {
    size_t first = pool->by_size[(from + SIZE_TABLE_STEP - 1) / SIZE_TABLE_STEP];
    struct size_class *cls = &pool->classes[first];
    while (!likely(size <= cls->size))
        cls++;
    return cls;
}

/* The smallest class that holds `size`, which the largest does. */
static inline struct size_class *class_holding(weir_bufpool *pool, size_t size) {
    return class_from(pool, min_size(size, SIZE_TABLE_LAST), size);
}

#endif

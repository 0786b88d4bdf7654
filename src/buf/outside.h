/* Blocks whose memory is in no class: see outside.c. */
#ifndef WEIR_BUF_OUTSIDE_H
#define WEIR_BUF_OUTSIDE_H

#include "bufpool.h"
#include <errno.h>
#include <stdlib.h>

struct outside {
    struct block block;
    weir_bufpool *pool;             /* against whose budget a large block counts, or else NULL */
    void (*release)(void *context); /* of wrapped memory; it may be NULL */
    void *context;
};

/* The buffer pool of any block, or NULL for wrapped memory. */
static inline weir_bufpool *block_pool(const struct block *block) {
    return block->cls ? bufpool_of(block->cls) : ((const struct outside *)block)->pool;
}

/* Runs the callback of wrapped memory that has no bytes, and so needs no block. */
void weir__outside_wrap_nothing(void (*release)(void *), void *context);
/* Gives up a reference to a block of either kind. */
void weir__outside_release(struct block *block);

/* Makes a large block of `size` bytes, and charges it. `account` may be NULL. */
int weir__acquire_large(weir_bufpool *pool, weir_account *account, size_t size, weir_buf *out);
/* The same for bytes that have been charged. After ENOMEM it has given them back. */
int weir__allocate_large(weir_bufpool *pool, weir_account *account, size_t size, weir_buf *out);
/* Makes a large block that only limits count. ENOBUFS unless the account is open and has the mark.
 */
int weir__acquire_unbudgeted(weir_bufpool *pool, weir_account *account, uint16_t mark, size_t size,
                             weir_buf *out);

/* malloc() and free() may change errno even when they work, which no call on a chain does. */

static inline void *allocate_quietly(size_t size) {
    int saved = errno;
    void *memory = malloc(size);
    errno = saved;
    return memory;
}

static inline void free_quietly(void *memory) {
    int saved = errno;
    free(memory);
    errno = saved;
}

static inline void init_outside(struct outside *outside, unsigned char *start, size_t size) {
    *outside = (struct outside){
        .block = {.data = start, .start = start, .end = start + size, .extras = BLOCK_OUTSIDE}};
    refs_set(&outside->block.refs, 2); /* one more than there are */
}

/* Makes a block of the user's bytes, with one reference. NULL if out of memory. */
static inline struct block *wrap_outside(const void *bytes, size_t n, void (*release)(void *),
                                         void *context) {
    struct outside *outside = allocate_quietly(sizeof *outside);
    if (!outside)
        return NULL;
    init_outside(outside, (unsigned char *)(uintptr_t)bytes, n);
    outside->release = release;
    outside->context = context;
    return &outside->block;
}

#endif

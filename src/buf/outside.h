/* Blocks whose memory is in no class: see outside.c. */
#ifndef WEIR_BUF_OUTSIDE_H
#define WEIR_BUF_OUTSIDE_H

#include "buffer.h"
#include <errno.h>
#include <stdlib.h>

/* Makes a large block of `size` bytes, and charges it. `account` may be NULL. */
int weir__acquire_large(weir_bufpool *pool, weir_account *account, size_t size, weir_buf *out);
/* The same for bytes that have been charged. After ENOMEM it has given them back. */
int weir__allocate_large(weir_bufpool *pool, weir_account *account, size_t size, weir_buf *out);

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

#endif

/* Memory for the library's own bookkeeping. */
#ifndef WEIR_MEMORY_H
#define WEIR_MEMORY_H

#include <stddef.h>

/* Zeroed and on cache lines of its own, or NULL. A large block is resident only where touched. */
void *weir__alloc(size_t size);
/* `size` is what was asked for. NULL does nothing. */
void weir__free(void *block, size_t size);

/* The same two through the user's allocator, unless that is NULL. */
struct weir_allocator;
void *weir__alloc_from(const struct weir_allocator *allocator, size_t size);
void weir__free_to(const struct weir_allocator *allocator, void *block, size_t size);
/* Just what its functions do: any alignment, and not zeroed. */
void *weir__allocator_take(const struct weir_allocator *allocator, size_t size, size_t alignment);
void weir__allocator_give(const struct weir_allocator *allocator, void *block, size_t size,
                          size_t alignment);

#endif

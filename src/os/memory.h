/* Memory for the library's own bookkeeping. */
#ifndef WEIR_MEMORY_H
#define WEIR_MEMORY_H

#include <stddef.h>

/* Zeroed and on cache lines of its own, or NULL. A large block is resident only where touched. */
void *weir__alloc(size_t size);
/* `size` is what was asked for. NULL does nothing. */
void weir__free(void *block, size_t size);

/* The same two with no call to malloc, which must not be made under a lock: see
 * runtime/bookkeeping.h. */
void *weir__map_block(size_t size);
void weir__unmap_block(void *block, size_t size);

#endif

/* Aligned memory from the C runtime of Windows, whose free() cannot take it; see support.h. */
#include "support.h"

#include <malloc.h>

void *malloc_aligned(size_t alignment, size_t size) {
    return _aligned_malloc(size, alignment);
}

void free_aligned(void *memory) {
    _aligned_free(memory);
}

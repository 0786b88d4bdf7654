/* Aligned memory from a POSIX C library; see support.h. */
#include "support.h"

#include <stdlib.h>

void *malloc_aligned(size_t alignment, size_t size) {
    void *memory;
    return posix_memalign(&memory, alignment, size) ? NULL : memory;
}

void free_aligned(void *memory) {
    free(memory);
}

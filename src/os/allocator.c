/* Sends requests for memory to the user's allocator, if there is one. */
#include "../base/base.h"
#include "annotate.h"
#include "memory.h"
#include "os.h"
#include <weir/weir.h>

void *weir__allocator_take(const weir_allocator *allocator, size_t size, size_t alignment) {
    struct os_caller caller = weir__os_enter_hook();
    weir__annotate_arguments();
    void *block = allocator->allocate(size, alignment, allocator->context);
    weir__os_leave_hook(caller);
    return block;
}

void weir__allocator_give(const weir_allocator *allocator, void *block, size_t size,
                          size_t alignment) {
    struct os_caller caller = weir__os_enter_hook();
    weir__annotate_arguments();
    allocator->deallocate(block, size, alignment, allocator->context);
    weir__os_leave_hook(caller);
}

void *weir__alloc_from(const weir_allocator *allocator, size_t size) {
    if (!allocator)
        return weir__alloc(size);
    size = round_up(size, CACHE_LINE);
    void *block = weir__allocator_take(allocator, size, CACHE_LINE);
    return block ? memset(block, 0, size) : NULL;
}

void weir__free_to(const weir_allocator *allocator, void *block, size_t size) {
    if (!allocator)
        weir__free(block, size);
    else if (block)
        weir__allocator_give(allocator, block, round_up(size, CACHE_LINE), CACHE_LINE);
}

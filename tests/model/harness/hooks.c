/* The calls that -fsanitize=thread puts before every plain access. They lead to Relacy's race
 * detector in place of TSan's runtime, so the library needs no wrapper on any field. */
#include "harness.h"
#include <string.h>

#define CALLER __builtin_return_address(0)

#define HOOK(name, size, write)                                                                    \
    void __tsan_##name(const void *at) {                                                           \
        memory_access(at, size, write, CALLER);                                                    \
    }

#define HOOKS(size)                                                                                \
    HOOK(read##size, size, false)                                                                  \
    HOOK(write##size, size, true)                                                                  \
    HOOK(unaligned_read##size, size, false)                                                        \
    HOOK(unaligned_write##size, size, true)

HOOKS(1)
HOOKS(2)
HOOKS(4)
HOOKS(8)
HOOKS(16)

void __tsan_read_range(const void *start, size_t size) {
    memory_access(start, size, false, CALLER);
}

void __tsan_write_range(const void *start, size_t size) {
    memory_access(start, size, true, CALLER);
}

void __tsan_init(void) {}

void __tsan_func_entry(const void *caller) {
    (void)caller;
}

void __tsan_func_exit(void) {}

void *model_memmove(void *to, const void *from, size_t size) {
    memory_access(from, size, false, CALLER);
    memory_access(to, size, true, CALLER);
    return memmove(to, from, size);
}

void *model_memset(void *to, int byte, size_t size) {
    memory_access(to, size, true, CALLER);
    return memset(to, byte, size);
}

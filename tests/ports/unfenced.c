/* A heavy fence that reaches no other thread, for the litmus test to catch. */
#include "../../src/os/os.h"

#include <stdatomic.h>

bool weir__os_has_heavy_fence(void) {
    return true;
}

bool weir__os_heavy_fence(void) {
    atomic_thread_fence(memory_order_seq_cst);
    return true;
}

/* Or a static link would bring in the library's own file of fences too. */
bool weir__os_slow_fence(void) {
    return false;
}

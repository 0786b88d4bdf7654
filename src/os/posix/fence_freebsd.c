/* FreeBSD's heavy fence is membarrier(2), from release 14.1. */
#include "../os.h"

enum { BARRIER_PRIVATE_EXPEDITED = 1 << 3, BARRIER_REGISTER_PRIVATE_EXPEDITED = 1 << 4 };

/* Through libc, where it is null if missing: a system call that the kernel lacks raises SIGSYS. */
__attribute__((weak, visibility("default"))) int membarrier(int command, unsigned flags, int cpu);

static bool call_membarrier(int command) {
    return membarrier && !KEEPING_ERRNO(membarrier(command, 0, 0));
}

bool weir__os_has_heavy_fence(void) {
    return call_membarrier(BARRIER_REGISTER_PRIVATE_EXPEDITED);
}

/* The child of a fork may have to register again. */
bool weir__os_heavy_fence(void) {
    return call_membarrier(BARRIER_PRIVATE_EXPEDITED) ||
           (weir__os_has_heavy_fence() && call_membarrier(BARRIER_PRIVATE_EXPEDITED));
}

bool weir__os_slow_fence(void) {
    return false;
}

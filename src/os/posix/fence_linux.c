/* Linux's heavy fence is membarrier(2). */
#include "../os.h"

#include <sys/syscall.h>
#include <unistd.h>

/* From a header that a musl toolchain may lack. */
enum { BARRIER_PRIVATE_EXPEDITED = 1 << 3, BARRIER_REGISTER_PRIVATE_EXPEDITED = 1 << 4 };

/* Returns 0 or the error. */
static int call_membarrier(int command) {
    int saved = errno, error = syscall(SYS_membarrier, command, 0, 0) ? errno : 0;
    errno = saved;
    return error;
}

bool weir__os_has_heavy_fence(void) {
    return !call_membarrier(BARRIER_REGISTER_PRIVATE_EXPEDITED);
}

bool weir__os_heavy_fence(void) {
    int error = call_membarrier(BARRIER_PRIVATE_EXPEDITED);
    /* EPERM can mean no more than "not registered", as after a checkpoint is restored. */
    if (error == EPERM && weir__os_has_heavy_fence())
        error = call_membarrier(BARRIER_PRIVATE_EXPEDITED);
    /* The kernel allocates for it, and does not wait for memory. */
    for (int tries = 0; error == ENOMEM && tries < 4; tries++) {
        weir__os_nap();
        error = call_membarrier(BARRIER_PRIVATE_EXPEDITED);
    }
    return !error;
}

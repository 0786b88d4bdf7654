/* Linux: membarrier is the heavy fence, and madvise gives pages back. */
#include "os.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

/* From <linux/membarrier.h>, which a musl toolchain may lack. */
enum { BARRIER_PRIVATE_EXPEDITED = 1 << 3, BARRIER_REGISTER_PRIVATE_EXPEDITED = 1 << 4 };

static bool call_membarrier(int command) {
    return syscall(SYS_membarrier, command, 0, 0) == 0;
}

bool weir__os_has_heavy_fence(void) {
    return call_membarrier(BARRIER_REGISTER_PRIVATE_EXPEDITED);
}

/* Registering takes microseconds while the process has one thread, and milliseconds later. */
__attribute__((constructor)) static void register_early(void) {
    int saved = errno;
    weir__os_has_heavy_fence();
    errno = saved;
}

bool weir__os_heavy_fence(void) {
    /* EPERM can mean no more than "not registered", as after a checkpoint is restored. */
    return call_membarrier(BARRIER_PRIVATE_EXPEDITED) ||
           (errno == EPERM && weir__os_has_heavy_fence() &&
            call_membarrier(BARRIER_PRIVATE_EXPEDITED));
}

void weir__os_advise_huge(void *start, size_t size, bool huge) {
    madvise(start, size, huge ? MADV_HUGEPAGE : MADV_NOHUGEPAGE);
}

/* Not mprotect or mmap: the holes that they make run into vm.max_map_count. */
bool weir__os_give_back(void *start, size_t size) {
    return madvise(start, size, MADV_DONTNEED) == 0;
}

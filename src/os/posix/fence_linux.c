/* Linux's heavy fence is membarrier(2). A sandbox that refuses it seldom refuses both of the other
 * ways to interrupt every thread. */
#include "../os.h"

#include <sched.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>
#if defined(__x86_64__) || defined(__i386__)
#include <cpuid.h>
#endif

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

/* To flush a page's entry from their TLBs, Linux on x86 interrupts each processor that is running
 * one of our threads, and waits for it. Arm needs no interrupt for that, and nor does AMD's
 * INVLPGB. */
static bool fence_by_protection(void) {
#if defined(__x86_64__) || defined(__i386__)
    enum { INVLPGB = 1 << 3, X86_PAGE = 4096 };

    unsigned a, b, c, d;
    if (!__get_cpuid(0x80000008, &a, &b, &c, &d) || b & INVLPGB)
        return false;
    void *page = mmap(NULL, X86_PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (page == MAP_FAILED)
        return false;
    *(volatile char *)page = 1; /* only a page that is present and writable needs a flush */
    bool done = !mprotect(page, X86_PAGE, PROT_NONE);
    munmap(page, X86_PAGE);
    return done;
#else
    return false;
#endif
}

/* Whatever was running on a processor has been switched out, which is a full fence, once we have
 * run there. Another thread may be in a wider cpuset than ours, so we must be let onto them all. */
static bool fence_by_visiting(void) {
    cpu_set_t own[8], all[8], one[8]; /* for the 8,192 processors that Linux can have */
    memset(all, 0xff, sizeof all);
    if (sched_getaffinity(0, sizeof own, own) || sched_setaffinity(0, sizeof all, all))
        return false;
    bool done = !sched_getaffinity(0, sizeof all, all) &&
                CPU_COUNT_S(sizeof all, all) == sysconf(_SC_NPROCESSORS_ONLN);
    for (size_t cpu = 0; done && cpu < CHAR_BIT * sizeof all; cpu++) {
        if (CPU_ISSET_S(cpu, sizeof all, all)) {
            CPU_ZERO_S(sizeof one, one);
            CPU_SET_S(cpu, sizeof one, one);
            done = !sched_setaffinity(0, sizeof one, one);
        }
    }
    sched_setaffinity(0, sizeof own, own);
    return done;
}

bool weir__os_slow_fence(void) {
    return KEEPING_ERRNO(fence_by_protection() || fence_by_visiting());
}

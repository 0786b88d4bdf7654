/* Linux's heavy fence is membarrier(2). A sandbox that refuses it seldom refuses both of the other
 * ways to interrupt every thread. */
#include "../os.h"

#include <fcntl.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>
#if defined(__x86_64__) || defined(__i386__)
#include <cpuid.h>
#endif

/* From a header that a musl toolchain may lack. */
enum { BARRIER_PRIVATE_EXPEDITED = 1 << 3, BARRIER_REGISTER_PRIVATE_EXPEDITED = 1 << 4 };

enum { CPU_SETS = 8 }; /* for the 8,192 processors that Linux can have */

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

/* Such as "0,2-5". sysconf() will not do: it may answer with the caller's own affinity. */
static bool list_online_cpus(char *text, size_t size) {
    struct os_caller caller = weir__os_enter_hook();
    int file = open("/sys/devices/system/cpu/online", O_RDONLY | O_CLOEXEC);
    ssize_t length = file < 0 ? 0 : read(file, text, size);
    if (file >= 0)
        close(file);
    weir__os_leave_hook(caller);
    return length > 1 && text[length - 1] == '\n';
}

static bool run_on(size_t cpu) {
    cpu_set_t one[CPU_SETS];
    CPU_ZERO_S(sizeof one, one);
    CPU_SET_S(cpu, sizeof one, one);
    return !sched_setaffinity(0, sizeof one, one);
}

/* Whatever was running on a processor has been switched out, which is a full fence, once we have
 * run there. Another thread may be in a wider cpuset than ours, so we must be let onto them all. */
static bool fence_by_visiting(void) {
    cpu_set_t own[CPU_SETS];
    char online[512], *at = online;
    if (!list_online_cpus(online, sizeof online) || sched_getaffinity(0, sizeof own, own))
        return false;
    bool done = true;
    do {
        size_t cpu = strtoul(at, &at, 10), last = *at == '-' ? strtoul(at + 1, &at, 10) : cpu;
        while (done && cpu <= last)
            done = run_on(cpu++);
    } while (done && *at++ == ',');
    sched_setaffinity(0, sizeof own, own);
    return done;
}

bool weir__os_slow_fence(void) {
    return KEEPING_ERRNO(fence_by_protection() || fence_by_visiting());
}

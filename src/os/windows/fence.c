/* The heavy fence on Windows is FlushProcessWriteBuffers(). Wine's may do nothing at all.
 *
 * There, a page is made read-only instead. To flush its entry from their TLBs, Linux on x86
 * interrupts each processor that is running one of our threads, and waits for it. Where that cannot
 * be counted on, there is no heavy fence. */
#include "../os.h"

#include "../../base/sync.h"
#include "win32.h"
#include <intrin.h>
#include <string.h>

enum fence_kind { FENCE_UNKNOWN, FENCE_NONE, FENCE_BY_FLUSH, FENCE_BY_PROTECTION };

enum { X86_PAGE = 4096 };

#if defined(_M_IX86) || defined(__i386__) || (defined(_M_X64) && !defined(_M_ARM64EC))
/* Only the kernel knows. Wine itself may be running under an emulator, and then says x86. */
static bool host_is_linux_on_x86(void) {
    static const char x86[] = "cpu:type:x86,";
    HANDLE file = CreateFileW(L"\\\\?\\unix\\sys\\devices\\system\\cpu\\modalias", GENERIC_READ,
                              FILE_SHARE_READ, NULL, OPEN_EXISTING, 0, NULL);
    if (file == INVALID_HANDLE_VALUE)
        return false;
    char text[sizeof x86] = "";
    bool got = ReadFile(file, text, sizeof text - 1, &(DWORD){0}, NULL);
    CloseHandle(file);
    return got && !strcmp(text, x86);
}

/* Arm flushes other processors' TLBs without interrupting them, and so does AMD's INVLPGB. */
static bool flushes_by_interrupt(void) {
    enum { INVLPGB = 1 << 3 };

    int registers[4];
    __cpuid(registers, (int)0x80000008);
    return host_is_linux_on_x86() && !(registers[1] & INVLPGB);
}
#else
static bool flushes_by_interrupt(void) {
    return false;
}
#endif

/* Wine Staging can hide wine_get_version(), but not this, which its own DLLs need. */
static enum fence_kind choose_fence(void) {
    if (!system_function(L"ntdll.dll", "wine_server_call"))
        return FENCE_BY_FLUSH;
    return flushes_by_interrupt() ? FENCE_BY_PROTECTION : FENCE_NONE;
}

static enum fence_kind fence_kind(void) {
    static _Atomic uint32_t kind;
    if (load_relaxed(&kind) == FENCE_UNKNOWN)
        store_relaxed(&kind, (uint32_t)choose_fence());
    return (enum fence_kind)load_relaxed(&kind);
}

/* Looking at modules can take the loader's lock, which a holder of our locks must not wait for. */
AT_LOAD(choose_fence_early) {
    (void)fence_kind();
}

static bool fence_by_protection(void) {
    static SRWLOCK lock = SRWLOCK_INIT;
    static char space[2 * X86_PAGE];
    char *page = space + -(uintptr_t)space % X86_PAGE;
    DWORD old;
    AcquireSRWLockExclusive(&lock);
    bool done = VirtualProtect(page, X86_PAGE, PAGE_READWRITE, &old);
    if (done) {
        ++*(volatile char *)page; /* only a page that is present and writable needs a flush */
        done = VirtualProtect(page, X86_PAGE, PAGE_READONLY, &old);
    }
    ReleaseSRWLockExclusive(&lock);
    return done;
}

bool weir__os_has_heavy_fence(void) {
    return fence_kind() != FENCE_NONE;
}

bool weir__os_heavy_fence(void) {
    if (fence_kind() != FENCE_BY_FLUSH)
        return fence_kind() == FENCE_BY_PROTECTION && fence_by_protection();
    FlushProcessWriteBuffers();
    return true;
}

bool weir__os_slow_fence(void) {
    return false;
}

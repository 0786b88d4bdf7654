/* Which heavy fence is chosen: here, and in a Wine that hides its name, on each kind of host. */
#include "../../../src/os/windows/sdk.h"

#include <intrin.h>
#include <stdbool.h>
#include <string.h>

static const char *host; /* what Linux is to say of its processor, or NULL for the truth */
static bool has_invlpgb;

/* As Wine Staging does with HideWineExports. */
static FARPROC find_unless_hidden(HMODULE module, const char *name) {
    return strncmp(name, "wine_get_", strlen("wine_get_")) ? GetProcAddress(module, name) : NULL;
}

static BOOL read_host(HANDLE file, void *to, DWORD size, DWORD *got, OVERLAPPED *overlapped) {
    BOOL done = ReadFile(file, to, size, got, overlapped);
    if (host)
        memcpy(to, host, size);
    return done;
}

static void ask_processor(int registers[4], int leaf) {
    __cpuid(registers, leaf);
    if (host)
        registers[1] = has_invlpgb ? 8 : ~8;
}

#undef __cpuid
#define __cpuid ask_processor
#define GetProcAddress find_unless_hidden
#define ReadFile read_host
/* The source is included so that the macros above apply to it. */
#include "../../../src/os/windows/fence.c" /* NOLINT(bugprone-suspicious-include) */
#undef GetProcAddress

#include "../../support/check.h"

int main(void) {
    static const char *const names[] = {
        [FENCE_NONE] = "none",
        [FENCE_BY_FLUSH] = "FlushProcessWriteBuffers",
        [FENCE_BY_PROTECTION] = "a page made read-only",
    };
    printf("the heavy fence here: %s\n", names[fence_kind()]);
    CHECK_EQ(weir__os_heavy_fence(), weir__os_has_heavy_fence());

    if (!GetProcAddress(GetModuleHandleW(L"ntdll.dll"), "wine_get_version")) {
        CHECK_EQ(choose_fence(), FENCE_BY_FLUSH);
        return 0;
    }
    host = "cpu:type:aarch64:feature:,0000,0001";
    CHECK_EQ(choose_fence(), FENCE_NONE);
    host = "cpu:type:x86,ven0002fam0019mod0001:feature:,0000";
    CHECK_EQ(choose_fence(), FENCE_BY_PROTECTION);
    has_invlpgb = true;
    CHECK_EQ(choose_fence(), FENCE_NONE);
    return 0;
}

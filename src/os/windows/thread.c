/* Threads and the process on Windows. */
#include "../os.h"

#include "../../base/base.h"
#include "../../base/sync.h"
#include "win32.h"
#include <stdio.h>
#include <stdlib.h>
#include <weir/weir.h>

static SYNC_TLS void (*PER_THREAD(exit_hook))(void);
static SYNC_TLS bool PER_THREAD(has_exited);
static SYNC_TLS bool PER_THREAD(is_own_thread);

#if (defined(__x86_64__) || defined(_M_X64)) && !defined(_M_ARM64EC)
extern unsigned long _tls_index;
extern SYNC_TLS struct weir_local_ PER_THREAD(weir_thread_);

NOINLINE void weir__os_locate_thread(struct weir_head_ *head, bool has_places) {
    const uintptr_t *blocks;
#ifdef _MSC_VER
    blocks = (const uintptr_t *)(uintptr_t)__readgsqword(0x58);
#else /* GCC 12 warns about MinGW's own __readgsqword() */
    __asm__ volatile("movq %%gs:0x58, %0" : "=r"(blocks));
#endif
    uintptr_t offset = (uintptr_t)&this_thread(weir_thread_) - blocks[_tls_index];
    head->where = (uintptr_t)_tls_index << 32 | (offset + 1);
    if (has_places)
        head->key = WEIR_NOWHERE_ + 2; /* `where` alone tells one copy from another */
}
#else
void weir__os_locate_thread(struct weir_head_ *head, bool has_places) {
    (void)head, (void)has_places;
}
#endif

/* The loader calls this, as each thread exits, until the module is
 * unloaded. FlsAlloc() would not do: its values belong to fibers, which move between threads. */
static void NTAPI on_loader_event(void *module, DWORD event, void *reserved) {
    (void)module, (void)reserved;
    if (event == DLL_THREAD_DETACH) {
        this_thread(has_exited) = true;
        if (this_thread(exit_hook))
            this_thread(exit_hook)();
    }
}

TLS_CALLBACK(".CRT$XLB", weir__tls_callback, on_loader_event);

/* A later callback, such as a C++ destructor, may be the thread's first call. */
bool weir__os_on_thread_exit(void (*hook)(void)) {
    this_thread(exit_hook) = hook;
    return !this_thread(has_exited);
}

bool weir__os_on_fork(void (*before)(void), void (*in_parent)(void), void (*in_child)(void)) {
    (void)before, (void)in_parent, (void)in_child;
    return true;
}

static HMODULE own_module(bool add_reference) {
    return module_at(&weir__tls_callback, add_reference);
}

void weir__os_at_exit(void (*hook)(void)) {
    if (own_module(false) == GetModuleHandleW(NULL))
        atexit(hook);
}

static void name_own_thread(void) {
    typedef HRESULT(WINAPI * setter)(HANDLE, const wchar_t *);
    setter describe = (setter)system_function(L"kernel32.dll", "SetThreadDescription");
    if (describe)
        describe(GetCurrentThread(), L"weir");
}

/* A DLL cannot wait for a thread as it is unloaded, since a thread needs the loader's lock to exit.
 * So the thread has a reference to the DLL, and drops it when it is no longer running its code. */
static DWORD WINAPI run_own_thread(void *argument) {
    struct os_thread *thread = argument;
    this_thread(is_own_thread) = true;
    name_own_thread();
    thread->run(thread);
    FreeLibraryAndExitThread(own_module(false), 0);
}

int weir__os_start_thread(struct os_thread *thread) {
    HMODULE module = own_module(true);
    if (!module)
        return EAGAIN;
    HANDLE started = CreateThread(NULL, 0, run_own_thread, thread, 0, NULL);
    if (!started) {
        FreeLibrary(module);
        return EAGAIN;
    }
    thread->handle = (uintptr_t)started;
    return 0;
}

void weir__os_join_thread(struct os_thread *thread, int64_t deadline) {
    HANDLE started = (HANDLE)thread->handle;
    if (GetThreadId(started) != GetCurrentThreadId())
        WaitForSingleObject(started, milliseconds_until(deadline));
    CloseHandle(started);
}

NOINLINE bool weir__os_is_own_thread(void) {
    return this_thread(is_own_thread);
}

/* See weir__os_at_exit(). */
bool weir__os_is_exiting(void) {
    return true;
}

NOINLINE struct os_caller weir__os_enter_hook(void) {
    return (struct os_caller){.error = errno};
}

void weir__os_leave_hook(struct os_caller caller) {
    weir__os_set_errno(caller.error);
}

NOINLINE void weir__os_set_errno(int error) {
    errno = error;
}

const void *weir__os_thread_self(void) {
    return (const void *)(uintptr_t)GetCurrentThreadId();
}

uint64_t weir__os_thread_number(void) {
    return GetCurrentThreadId();
}

/* A process that spans several groups of processors has no mask. */
size_t weir__os_cpu_count(void) {
    DWORD_PTR allowed, all;
    if (GetActiveProcessorGroupCount() > 1 ||
        !GetProcessAffinityMask(GetCurrentProcess(), &allowed, &all) || !allowed)
        return max_size(GetActiveProcessorCount(ALL_PROCESSOR_GROUPS), 1);
    return count_bits((uint32_t)allowed) + count_bits((uint32_t)((uint64_t)allowed >> 32));
}

void weir__os_describe_call(const void *return_address, char *text, size_t size) {
    const char *call = (const char *)return_address - 1;
    HMODULE module = module_at(call, false);
    char file[MAX_PATH];
    if (module && GetModuleFileNameA(module, file, sizeof file))
        snprintf(text, size, "%s+%#zx", file, (size_t)(call - (const char *)module));
    else
        snprintf(text, size, "%p", return_address);
}

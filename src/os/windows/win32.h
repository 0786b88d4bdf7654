/* The system's headers, with as few of their macros as can be. No call of theirs sets errno. */
#ifndef WEIR_OS_WIN32_H
#define WEIR_OS_WIN32_H

#ifndef WIN32_LEAN_AND_MEAN
#define WIN32_LEAN_AND_MEAN
#endif
#ifndef NOMINMAX
#define NOMINMAX
#endif
#ifndef NOGDI
#define NOGDI
#endif
#ifndef NOUSER
#define NOUSER
#endif

#include <stdbool.h>
#include <winsock2.h>

#include <windows.h>

/* A function that the module may lack. The caller casts it to its real type. */
typedef void (*any_function)(void);

static inline any_function system_function(const wchar_t *module, const char *name) {
    HMODULE handle = GetModuleHandleW(module);
    return handle ? (any_function)GetProcAddress(handle, name) : NULL;
}

/* The executable or DLL that an address lies in, or NULL. */
static inline HMODULE module_at(const void *address, bool add_reference) {
    DWORD flags = GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS |
                  (add_reference ? 0 : GET_MODULE_HANDLE_EX_FLAG_UNCHANGED_REFCOUNT);
    HMODULE module;
    return GetModuleHandleExW(flags, address, &module) ? module : NULL;
}

#endif

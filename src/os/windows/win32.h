/* Modules and the loader, for the files of the Windows port. */
#ifndef WEIR_OS_WIN32_H
#define WEIR_OS_WIN32_H

#include "../load.h"
#include "../os.h"
#include "sdk.h"
#include <stdbool.h>

/* Has the loader call `function`. Those of a module are called in the order of their sections. */
#ifdef _MSC_VER
#define TLS_CALLBACK(where, name, function)                                                        \
    __pragma(comment(linker, "/include:" LINKER_PREFIX "_tls_used"))                               \
        __pragma(comment(linker, "/include:" LINKER_PREFIX #name)) __pragma(section(where, read))  \
            __declspec(allocate(where)) const PIMAGE_TLS_CALLBACK name = function
#else
#define TLS_CALLBACK(where, name, function)                                                        \
    __attribute__((used, section(where))) const PIMAGE_TLS_CALLBACK name = function
#endif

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

/* Rounded up. A wait of weeks ends early, which its caller allows for. */
static inline DWORD whole_milliseconds(int64_t ns) {
    return ns <= 0 ? 0 : ns / 1000000 < INT32_MAX ? (DWORD)((ns + 999999) / 1000000) : INT32_MAX;
}

static inline DWORD milliseconds_until(int64_t deadline) {
    return deadline == INT64_MAX ? INFINITE : whole_milliseconds(deadline - weir__os_now());
}

#endif

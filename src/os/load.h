/* What the system does as it loads and unloads the library. */
#ifndef WEIR_OS_LOAD_H
#define WEIR_OS_LOAD_H

/* AT_LOAD(name) and AT_UNLOAD(name) each start the definition of a function. EXPORTED_TLS marks a
 * thread-local variable that programs read. */
#ifndef _WIN32

#define AT_LOAD(name) __attribute__((constructor)) static void name(void)
#define AT_UNLOAD(name) __attribute__((destructor)) static void name(void)
#if defined(__ELF__) && defined(WEIR_BUILDING_STATIC)
#define EXPORTED_TLS __attribute__((visibility("hidden")))
#elif defined(__ELF__) /* another copy of the library must not stand in for ours */
#define EXPORTED_TLS __attribute__((visibility("protected")))
#else
#define EXPORTED_TLS
#endif

#else

#ifdef _MSC_VER
#pragma section(".CRT$XCU", read)
#define AT_LOAD(name)                                                                              \
    static void name(void);                                                                        \
    __pragma(comment(linker, "/include:" LINKER_PREFIX "weir_load_" #name));                       \
    __declspec(allocate(".CRT$XCU")) void (*const weir_load_##name)(void) = name;                  \
    static void name(void)
#ifdef _M_IX86
#define LINKER_PREFIX "_"
#else
#define LINKER_PREFIX ""
#endif
#else
#define AT_LOAD(name) __attribute__((constructor)) static void name(void)
#endif

/* Does nothing in a DLL. Our thread keeps that loaded, so it would run only at the end of the
 * process, when the other threads have been killed with whatever locks they held. */
void weir__os_at_exit(void (*hook)(void));

#define AT_UNLOAD(name)                                                                            \
    static void name(void);                                                                        \
    AT_LOAD(hook_##name) {                                                                         \
        weir__os_at_exit(name);                                                                    \
    }                                                                                              \
    static void name(void)

#define EXPORTED_TLS /* a DLL cannot export one, so inline code goes by a pool's head */

#endif

#endif

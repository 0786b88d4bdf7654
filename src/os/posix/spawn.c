/* The library's own threads, on any POSIX system. */
#include "../os.h"

#include "../../base/base.h"
#include "../../base/sync.h"
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#ifdef __ELF__
#include <elf.h>
#endif
#ifdef __GLIBC__
#include <link.h>
#endif

_Static_assert(sizeof(pthread_t) <= sizeof(uintptr_t), "a thread's handle must fit");

/* dlclose() can wait for the thread. */
bool weir__os_pin_library(void) {
    return true;
}

void weir__os_unpin_library(void) {}

int weir__os_start_thread(uintptr_t *thread, void *(*run)(void *)) {
    /* With these blocked, a fault in a hook would bypass the program's crash handler. */
    static const int faults[] = {SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGSYS, SIGTRAP};
    sigset_t blocked, old;
    sigfillset(&blocked);
    for (size_t i = 0; i < sizeof faults / sizeof *faults; i++)
        sigdelset(&blocked, faults[i]);

    /* It inherits our mask, so there is no moment at which it could take a signal. */
    struct os_caller caller = weir__os_enter_hook();
    pthread_t started;
    pthread_sigmask(SIG_BLOCK, &blocked, &old);
    int error = pthread_create(&started, NULL, run, NULL);
    pthread_sigmask(SIG_SETMASK, &old, NULL);
    if (!error) {
        memcpy(thread, &started, sizeof(pthread_t));
#ifdef __linux__
        pthread_setname_np(started, "weir");
#endif
    }
    weir__os_leave_hook(caller);
    return error;
}

void weir__os_join_thread(uintptr_t thread) {
    struct os_caller caller = weir__os_enter_hook();
    pthread_t started;
    memcpy(&started, &thread, sizeof(pthread_t));
    if (pthread_equal(started, pthread_self()))
        pthread_detach(started);
    else
        pthread_join(started, NULL);
    weir__os_leave_hook(caller);
}

#ifdef __ELF__
/* The linker's tags and values for this module. A program that is linked statically has none. */
extern const uintptr_t own_tags[] __asm__("_DYNAMIC") __attribute__((weak, visibility("hidden")));
#endif

/* Whether this copy is part of the program itself, or of a library that dlclose() leaves alone. */
static bool stays_loaded(void) {
#ifdef __ELF__
    const uintptr_t *entry = own_tags;
    for (; entry && entry[0] != DT_NULL; entry += 2)
        if (entry[0] == DT_DEBUG || (entry[0] == DT_FLAGS_1 && entry[1] & DF_1_NODELETE))
            return true;
    return !entry;
#else
    return false;
#endif
}

#ifdef __GLIBC__
/* The modules that came with the program are listed first, up to the last that one of them needs.
 */
struct module_walk {
    const char *name;
    size_t seen, from_the_start;
};

static const char *last_part_of(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

static int count_up_to_name(struct dl_phdr_info *module, size_t size, void *argument) {
    struct module_walk *walk = argument;
    (void)size;
    walk->seen++;
    return !strcmp(last_part_of(module->dlpi_name), last_part_of(walk->name));
}

static int look_for_own_module(struct dl_phdr_info *module, size_t size, void *argument) {
    struct module_walk *walk = argument;
    const uintptr_t *tags = NULL, *entry;
    uintptr_t base = module->dlpi_addr, names = 0;
    (void)size;
    /* Only the program has no name. The list of a dlmopen() begins with another module. */
    if (++walk->seen > walk->from_the_start && *module->dlpi_name)
        return -1;
    for (size_t i = 0; i < module->dlpi_phnum; i++)
        if (module->dlpi_phdr[i].p_type == PT_DYNAMIC)
            tags = (const uintptr_t *)(base + module->dlpi_phdr[i].p_vaddr);
    for (entry = tags; entry && entry[0] != DT_NULL; entry += 2)
        if (entry[0] == DT_STRTAB) /* the loader relocates it on most processors */
            names = entry[1] < base ? base + entry[1] : entry[1];
    for (entry = tags; names && entry[0] != DT_NULL; entry += 2) {
        struct module_walk needed = {.name = (const char *)(names + entry[1])};
        if (entry[0] == DT_NEEDED && dl_iterate_phdr(count_up_to_name, &needed))
            walk->from_the_start = max_size(walk->from_the_start, needed.seen);
    }
    return tags == own_tags;
}
#endif

/* Such a library is never unloaded. But it can register a handler before main(), and exit() runs
 * those only after the destructors. */
static bool came_with_the_program(void) {
#ifdef __GLIBC__
    return dl_iterate_phdr(look_for_own_module, &(struct module_walk){0}) > 0;
#else
    return false;
#endif
}

/* In a plugin, a destructor runs for dlclose() and exit() alike, and so does a handler of atexit().
 * But one that is registered in the name of no module is run only by exit(), before the
 * destructors.
 */
int __cxa_atexit(void (*handler)(void *), void *argument, void *module);
void __cxa_finalize(void *module);

static _Atomic uint32_t exit_is_watched, exit_has_begun;

/* A program that lacks these unloads nothing. */
#ifdef __ELF__
#pragma weak dladdr
#pragma weak dlsym
#endif

/* A later handler may call dlclose(), which must not unmap the threads that exit() leaves behind.
 * If this runs after the destructors, dlopen() would run the constructors again. */
static void note_exit(void *unused) {
    int (*find_module)(const void *, Dl_info *) = dladdr;
    Dl_info module;
    (void)unused;
    /* To name dlopen() here would make a static link warn. */
    void *(*open_module)(const char *, int) = NULL;
    if (load_relaxed(&exit_is_watched) && !came_with_the_program() && find_module &&
        find_module((void *)&exit_is_watched, &module))
        *(void **)&open_module = dlsym(RTLD_DEFAULT, "dlopen");
    if (open_module)
        open_module(module.dli_fname, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE);
    store_relaxed(&exit_has_begun, 1);
}

/* If two threads both register it, it does no harm to run twice. */
bool weir__os_watch_for_exit(void) {
    if (!load_relaxed(&exit_is_watched) &&
        (stays_loaded() || !KEEPING_ERRNO(__cxa_atexit(note_exit, NULL, (void *)&exit_is_watched))))
        store_relaxed(&exit_is_watched, 1);
    return load_relaxed(&exit_is_watched);
}

bool weir__os_is_exiting(void) {
    if (stays_loaded() || load_relaxed(&exit_has_begun) || came_with_the_program())
        return true;
    /* The handler is about to be unmapped. This runs it, and takes it off the list. */
    store_relaxed(&exit_is_watched, 0);
    __cxa_finalize((void *)&exit_is_watched);
    return false;
}

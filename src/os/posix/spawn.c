/* The library's own threads on any POSIX system, and what is to become of them at the end.
 *
 * A destructor runs for dlclose(), which must wait for those threads, and for exit(), which must
 * not wait for a hook that hangs. No call says which it is. It is exit() in any of three cases:
 *
 *  - This copy of the library can never be unloaded, as its ELF tags say.
 *  - Our exit handler has run. exit() runs handlers before destructors, and dlclose() does not run
 *    this one.
 *  - This copy came with the program. It may then have registered that handler before main(), and
 *    glibc runs such a handler only after the destructors. */
#include "../os.h"

#include "../../base/base.h"
#include "../../base/sync.h"
#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#ifdef __ELF__
#include <elf.h>
#endif
#ifdef __GLIBC__
#include <link.h>
#endif

/* 1. Telling exit() from dlclose(). */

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

/* Whether the loader brought this copy in before main(), and so will never unload it. */
static bool came_with_the_program(void) {
#ifdef __GLIBC__
    return dl_iterate_phdr(look_for_own_module, &(struct module_walk){0}) > 0;
#else
    return false;
#endif
}

/* atexit() would register the handler in the name of our module, and dlclose() would run it too. */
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
static bool watch_for_exit(void) {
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

/* 2. Threads. */

_Static_assert(sizeof(pthread_t) <= sizeof(uintptr_t), "a thread's handle must fit");

/* A thread of ours bears a mark. To look for its pthread_t in a list would not do, since a new
 * thread of the user's may have the same one as soon as ours has been joined. */
#ifdef __APPLE__
/* Thread-local variables are freed before the destructors of the program's keys run. So the mark is
 * a key, which its own destructor sets again. A module that has such variables is never unloaded.
 */
static pthread_once_t mark_key_once = PTHREAD_ONCE_INIT;
static pthread_key_t mark_key;
static bool has_mark_key;

static void mark_own_thread(void *thread) {
    pthread_setspecific(mark_key, thread);
}

static void create_mark_key(void) {
    has_mark_key = !KEEPING_ERRNO(pthread_key_create(&mark_key, mark_own_thread));
}

static bool can_mark_threads(void) {
    pthread_once(&mark_key_once, create_mark_key);
    return has_mark_key;
}

bool weir__os_is_own_thread(void) {
    return can_mark_threads() && pthread_getspecific(mark_key);
}
#else
static SYNC_TLS bool PER_THREAD(is_own_thread);

static void mark_own_thread(void *thread) {
    this_thread(is_own_thread) = thread != NULL;
}

static bool can_mark_threads(void) {
    return true;
}

NOINLINE bool weir__os_is_own_thread(void) {
    return this_thread(is_own_thread);
}
#endif

static void *run_own_thread(void *argument) {
    struct os_thread *thread = argument;
    mark_own_thread(thread);
    thread->run(thread);
    return NULL;
}

int weir__os_start_thread(struct os_thread *thread) {
    if (!watch_for_exit())
        return ENOMEM;
    if (!can_mark_threads())
        return EAGAIN;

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
    int error = pthread_create(&started, NULL, run_own_thread, thread);
    pthread_sigmask(SIG_SETMASK, &old, NULL);
    if (!error) {
        memcpy(&thread->handle, &started, sizeof(pthread_t));
#ifdef __linux__
        pthread_setname_np(started, "weir");
#endif
    }
    weir__os_leave_hook(caller);
    return error;
}

/* POSIX has no join with a deadline, so a system without this extension does not wait at all. */
static bool join_before(pthread_t started, int64_t deadline) {
    if (deadline == INT64_MAX)
        return !pthread_join(started, NULL);
#if defined(__linux__) && !defined(__ANDROID__)
    int error;
    while ((error = pthread_tryjoin_np(started, NULL)) == EBUSY && weir__os_now() < deadline)
        weir__os_nap();
    return !error;
#else
    return false;
#endif
}

void weir__os_join_thread(struct os_thread *thread, int64_t deadline) {
    struct os_caller caller = weir__os_enter_hook();
    pthread_t started;
    memcpy(&started, &thread->handle, sizeof(pthread_t));
    if (pthread_equal(started, pthread_self()) || !join_before(started, deadline))
        pthread_detach(started);
    weir__os_leave_hook(caller);
}

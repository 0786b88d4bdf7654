/* The part of the port that is the same on every POSIX system. */
#include "os.h"

#include "../base/sync.h"
#include <sys/mman.h>
#include <unistd.h>

size_t weir__os_page_size(void) {
    return (size_t)sysconf(_SC_PAGESIZE);
}

size_t weir__os_cpu_count(void) {
    static _Atomic size_t known; /* asking reads a file, which is too slow for every pool */
    size_t count = load_relaxed(&known);
    if (!count) {
        long online = sysconf(_SC_NPROCESSORS_ONLN);
        count = online > 0 ? (size_t)online : 1;
        store_relaxed(&known, count);
    }
    return count;
}

void *weir__os_reserve(size_t size, size_t alignment, uintptr_t wish) {
    size_t page = weir__os_page_size();
    size_t slack = alignment > page ? alignment - page : 0;
    char *mapped = mmap((void *)wish, size + slack, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapped == MAP_FAILED)
        return NULL;
    size_t before = slack ? -(uintptr_t)mapped & (alignment - 1) : 0;
    if (before)
        munmap(mapped, before);
    if (slack > before)
        munmap(mapped + before + size, slack - before);
    return mapped + before;
}

void weir__os_unreserve(void *start, size_t size) {
    munmap(start, size);
}

bool weir__os_commit(void *start, size_t size) {
    return mprotect(start, size, PROT_READ | PROT_WRITE) == 0;
}

int64_t weir__os_now(void) {
    struct timespec now = {0};
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

void weir__os_nap(void) {
    int held = weir__os_hold_cancel();
    nanosleep(&(struct timespec){.tv_nsec = 20000}, NULL);
    weir__os_restore_cancel(held);
}

int weir__os_hold_cancel(void) {
    int held;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &held);
    return held;
}

void weir__os_restore_cancel(int held) {
    pthread_setcancelstate(held, &held);
}

bool weir__os_on_fork(void (*before)(void), void (*in_parent)(void), void (*in_child)(void)) {
    return pthread_atfork(before, in_parent, in_child) == 0;
}

static pthread_once_t exit_key_once = PTHREAD_ONCE_INIT;
static pthread_key_t exit_key;
static atomic_bool exit_key_valid;

static void run_exit_hook(void *hook) {
    (*(void (*const *)(void))hook)();
}

static void create_exit_key(void) {
    store_relaxed(&exit_key_valid, pthread_key_create(&exit_key, run_exit_hook) == 0);
}

/* A plugin with a static copy of this library may be unloaded before its host's threads exit. */
__attribute__((destructor)) static void delete_exit_key(void) {
    if (load_relaxed(&exit_key_valid)) {
        store_relaxed(&exit_key_valid, false);
        pthread_key_delete(exit_key);
    }
}

bool weir__os_on_thread_exit(void (*hook)(void)) {
    static SYNC_TLS void (*PER_THREAD(exit_hook))(void);
    this_thread(exit_hook) = hook;
    pthread_once(&exit_key_once, create_exit_key);
    return load_relaxed(&exit_key_valid) && !pthread_setspecific(exit_key, &this_thread(exit_hook));
}

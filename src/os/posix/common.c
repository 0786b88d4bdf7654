/* Small blocks, time, threads and forks, which are the same on every POSIX system. */
#include "../os.h"

#include "../../base/base.h"
#include "../../base/sync.h"
#include <pthread.h>
#include <sched.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

size_t weir__os_page_size(void) {
    return (size_t)sysconf(_SC_PAGESIZE);
}

void *weir__os_alloc(size_t size, size_t alignment) {
    return KEEPING_ERRNO(aligned_alloc(alignment, size));
}

void weir__os_free(void *block) {
    int saved = errno;
    free(block);
    errno = saved;
}

int64_t weir__os_now(void) {
    struct timespec now = {0};
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

void weir__os_sleep(long ns) {
    struct os_caller caller = weir__os_enter_hook();
    nanosleep(&(struct timespec){.tv_nsec = ns}, NULL);
    weir__os_leave_hook(caller);
}

void weir__os_yield(void) {
    (void)KEEPING_ERRNO(sched_yield());
}

NOINLINE struct os_caller weir__os_enter_hook(void) {
    struct os_caller caller = {.error = errno};
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &caller.cancel_state);
    return caller;
}

void weir__os_leave_hook(struct os_caller caller) {
    pthread_setcancelstate(caller.cancel_state, &caller.cancel_state);
    weir__os_set_errno(caller.error);
}

NOINLINE void weir__os_set_errno(int error) {
    errno = error;
}

NOINLINE const void *weir__os_thread_self(void) {
    light_fence(); /* a fiber may have moved, so two calls are not to be taken for one */
    return (const void *)(uintptr_t)pthread_self();
}

bool weir__os_on_fork(void (*before)(void), void (*in_parent)(void), void (*in_child)(void)) {
    return !KEEPING_ERRNO(pthread_atfork(before, in_parent, in_child));
}

/* The argument is the hook itself. A thread-local variable may have been freed by now. */
static void run_exit_hook(void *hook) {
    ((void (*)(void))(uintptr_t)hook)();
}

#ifdef __APPLE__
/* Thread-local variables hang on a key that is older than any of ours, and so are freed first. This
 * runs a function while they are still there. Compilers call it for C++'s thread_local. */
void _tlv_atexit(void (*function)(void *), void *argument);

bool weir__os_on_thread_exit(void (*hook)(void)) {
    static SYNC_TLS bool PER_THREAD(hooked);
    if (!this_thread(hooked)) {
        int saved = errno;
        _tlv_atexit(run_exit_hook, (void *)(uintptr_t)hook);
        errno = saved;
    }
    return this_thread(hooked) = true;
}
#else
static pthread_once_t exit_key_once = PTHREAD_ONCE_INIT;
static pthread_key_t exit_key;
static atomic_bool exit_key_valid;

static void create_exit_key(void) {
    store_relaxed(&exit_key_valid, !KEEPING_ERRNO(pthread_key_create(&exit_key, run_exit_hook)));
}

/* A plugin with a static copy of this library may be unloaded before its host's threads exit. */
AT_UNLOAD(delete_exit_key) {
    if (load_relaxed(&exit_key_valid)) {
        store_relaxed(&exit_key_valid, false);
        pthread_key_delete(exit_key);
    }
}

bool weir__os_on_thread_exit(void (*hook)(void)) {
    pthread_once(&exit_key_once, create_exit_key);
    return load_relaxed(&exit_key_valid) &&
           !KEEPING_ERRNO(pthread_setspecific(exit_key, (void *)(uintptr_t)hook));
}
#endif

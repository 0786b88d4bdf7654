/* The library's own thread, on any POSIX system. */
#include "../os.h"

#include "../../base/base.h"
#include <pthread.h>
#include <signal.h>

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

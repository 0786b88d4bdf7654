/* A thread's exit on macOS, imitated on Linux. With -femulated-tls, as there, thread-local
 * variables are freed by the destructor of a key that is older than the library's. */
#include "../../src/runtime/thread.h"
#include "../support/check.h"
#include <pthread.h>
#include <sched.h>

/* The source is included so that it compiles its branch for macOS. */
#define __APPLE__ 1
#include "../../src/os/posix/common.c" /* NOLINT(bugprone-suspicious-include) */

static pthread_key_t oldest_key;
static void (*terminator)(void *);

static void terminate(void *argument) {
    terminator(argument);
}

/* dyld keeps a list. One entry a thread must do, or one that finds no id would add to it for ever.
 */
void _tlv_atexit(void (*function)(void *), void *argument) {
    CHECK(!pthread_getspecific(oldest_key));
    terminator = function;
    CHECK_EQ(pthread_setspecific(oldest_key, argument), 0);
}

uint64_t weir__os_thread_number(void) {
    return 1;
}

size_t weir__os_cpu_count(void) {
    return 1;
}

void weir__os_locate_thread(struct weir_head_ *head, bool has_places) {
    (void)head, (void)has_places;
}

static void *expect_id(void *id) {
    for (int call = 0; call < 2; call++)
        CHECK_EQ(weir__runtime.identify(0), *(size_t *)id);
    return NULL;
}

static void run_thread(size_t id) {
    pthread_t thread;
    CHECK_EQ(pthread_create(&thread, NULL, expect_id, &id), 0);
    CHECK_EQ(pthread_join(thread, NULL), 0);
}

int main(void) {
    CHECK_EQ(pthread_key_create(&oldest_key, terminate), 0);
    for (int i = 0; i < 3; i++)
        run_thread(1);
    for (size_t id = 1; id < WEIR_MAX_THREADS; id++)
        CHECK(weir__runtime.take_id(id));
    run_thread(0);
    return 0;
}

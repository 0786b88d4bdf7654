/* When the library is loaded late, a thread's first use of its thread-local variables calls malloc.
 * That must hold up no fork, and no fork handler may make it. $LIBRARY names the library. */
#define WEIR_NO_INLINE
#include "cases.h"
#include <dlfcn.h>
#include <sys/wait.h>
#include <weir/heap.h>
#include <weir/weir.h>

static void *library;
#define CALL(name) ((__typeof__(name) *)dlsym(library, #name))

static struct worker forker, newcomer;
static weir_pool *pool;
static size_t (*trim)(weir_pool *, size_t);
static _Thread_local bool malloc_is_locked, forks_in_malloc;
static size_t forks;

static void *fork_and_wait(void *unused) {
    pid_t child = fork();
    if (!child)
        _exit(0);
    int status;
    CHECK(waitpid(child, &status, 0) == child && !status);
    forks++;
    return unused;
}

void *__libc_malloc(size_t size);

__attribute__((visibility("default"))) void *malloc(size_t size) {
    if (malloc_is_locked)
        _exit(1);
    if (forks_in_malloc)
        worker_call(&forker, fork_and_wait, NULL);
    return __libc_malloc(size);
}

static void lock_malloc(void) {
    malloc_is_locked = true;
}

static void unlock_malloc(void) {
    malloc_is_locked = false;
}

static void *trim_as_a_first_call(void *unused) {
    forks_in_malloc = true;
    trim(pool, 0);
    forks_in_malloc = false;
    return unused;
}

static void a_first_call_meets_a_threads_first_fork(void) {
    alarm(60);
    worker_start(&forker);
    worker_start(&newcomer);
    CHECK((library = dlopen(getenv("LIBRARY"), RTLD_NOW)));
    trim = CALL(weir_trim);
    CHECK((pool = CALL(weir_create)(&(weir_config){.object_size = 8})));
    CHECK_EQ(CALL(weir_release)(pool, CALL(weir_acquire)(pool)), 0);
    weir_heap *heap = CALL(weir_heap_create)(&(weir_heap_config){0});
    CHECK(heap && CALL(weir_alloc)(heap, 8));
    CHECK_EQ(pthread_atfork(lock_malloc, unlock_malloc, unlock_malloc), 0);
    worker_call(&newcomer, trim_as_a_first_call, NULL);
    if (!forks)
        skip("this loader gave the library static thread-local storage");
}

MAIN(CASE(a_first_call_meets_a_threads_first_fork))

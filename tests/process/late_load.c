/* When the library is loaded late, a thread's first use of its thread-local variables calls malloc.
 * That must hold up no fork, and no fork handler may make it. $LIBRARY names the library. */
#define WEIR_NO_INLINE
#include "cases.h"
#include <dlfcn.h>
#include <sys/wait.h>
#include <weir/account.h>
#include <weir/heap.h>
#include <weir/weir.h>

static void *library;
#define CALL(name) ((__typeof__(name) *)dlsym(library, #name))

static struct worker forker;
static weir_pool *pool;
static weir_account *account;
static weir_buf buffers[2];
/* Looking one up may call malloc itself. */
static __typeof__(weir_trim) *trim;
static __typeof__(weir_account_acquire) *account_acquire;
static __typeof__(weir_buf_release) *buf_release;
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

static void *trim_the_pool(void *unused) {
    trim(pool, 0);
    return unused;
}

static void *acquire_a_buffer(void *unused) {
    CHECK_EQ(account_acquire(account, 8, &buffers[0]), 0);
    return unused;
}

static void *release_a_buffer(void *unused) {
    buf_release(&buffers[1]);
    return unused;
}

static void *fork_in_any_malloc(void *unused) {
    forks_in_malloc = true;
    return unused;
}

static void *fork_no_more(void *unused) {
    forks_in_malloc = false;
    return unused;
}

static void use_one_of_each(void) {
    CHECK((pool = CALL(weir_create)(&(weir_config){.object_size = 8})));
    CHECK_EQ(CALL(weir_release)(pool, CALL(weir_acquire)(pool)), 0);
    weir_heap *heap = CALL(weir_heap_create)(&(weir_heap_config){0});
    CHECK(heap && CALL(weir_alloc)(heap, 8));
    weir_bufpool *source = CALL(weir_bufpool_create)(&(weir_bufpool_config){0});
    CHECK(source && (account = CALL(weir_account_open)(source, &(weir_account_config){0})));
    for (int i = 0; i < 2; i++)
        CHECK_EQ(account_acquire(account, 8, &buffers[i]), 0);
    buf_release(&buffers[0]);
}

static void a_first_call_meets_a_threads_first_fork(void) {
    alarm(60);
    void *(*const first_calls[])(void *) = {trim_the_pool, acquire_a_buffer, release_a_buffer};
    struct worker newcomers[LENGTH(first_calls)];
    worker_start(&forker);
    for (size_t i = 0; i < LENGTH(newcomers); i++)
        worker_start(&newcomers[i]);
    const char *path = getenv("LIBRARY");
    CHECK(path && (library = dlopen(path, RTLD_NOW)));
    trim = CALL(weir_trim);
    account_acquire = CALL(weir_account_acquire);
    buf_release = CALL(weir_buf_release);
    use_one_of_each();
    CHECK_EQ(pthread_atfork(lock_malloc, unlock_malloc, unlock_malloc), 0);
    for (size_t i = 0; i < LENGTH(newcomers); i++) {
        worker_call(&newcomers[i], fork_in_any_malloc, NULL);
        worker_call(&newcomers[i], first_calls[i], NULL);
        worker_call(&newcomers[i], fork_no_more, NULL);
        worker_stop(&newcomers[i]);
    }
    if (!forks)
        skip("this loader gave the library static thread-local storage");
}

MAIN(CASE(a_first_call_meets_a_threads_first_fork))

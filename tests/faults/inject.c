/* The linker's --wrap sends the static library's calls here. */
#include "inject.h"
#include "system.h"
#include <errno.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/wait.h>

/* Calls are numbered from 1. All fail while the library loads, so that it must set up later. */
static _Atomic size_t calls, first_failure = 1, last_failure = SIZE_MAX;
static atomic_bool any_failed, fence_failed;
static _Atomic size_t blocks, mapped;

enum { EXIT_NOTHING_FAILED = 3 };

static bool fails(void) {
    size_t call = ++calls;
    if (call < first_failure || call > last_failure)
        return false;
    any_failed = true;
    errno = ENOMEM;
    return true;
}

/* What the system refuses to take back is not the library's leak. It is counted as gone, and listed
 * in case the library tries again. The ranges do not overlap. */
static struct range {
    uintptr_t start, end;
} refused[1024];

static size_t refusals;

static void list_refused(uintptr_t start, uintptr_t end) {
    CHECK(refusals < LENGTH(refused));
    if (start < end)
        refused[refusals++] = (struct range){start, end};
}

static void forget(void *at, size_t size, bool is_refused) {
    uintptr_t start = (uintptr_t)at, end = start + size;
    mapped -= size;
    for (size_t i = refusals; i--;) {
        struct range old = refused[i];
        if (old.start < end && start < old.end) {
            mapped += (old.end < end ? old.end : end) - (old.start > start ? old.start : start);
            refused[i] = refused[--refusals];
            list_refused(old.start, start);
            list_refused(end, old.end);
        }
    }
    if (is_refused)
        list_refused(start, end);
}

/* `after` runs once the real call has set `result`. */
#define WRAP(type, name, parameters, arguments, failure, after)                                    \
    type __real_##name parameters;                                                                 \
    type __wrap_##name parameters {                                                                \
        if (fails())                                                                               \
            return failure;                                                                        \
        type result = __real_##name arguments;                                                     \
        (void)(after);                                                                             \
        return result;                                                                             \
    }

typedef void handler(void);

/* clang-format off */
WRAP(void *, malloc, (size_t size), (size), NULL, blocks++)
WRAP(void *, calloc, (size_t n, size_t size), (n, size), NULL, blocks++)
WRAP(void *, aligned_alloc, (size_t align, size_t size), (align, size), NULL, blocks++)
WRAP(void *, mmap64, (void *at, size_t size, int access, int flags, int file, off_t offset),
     (at, size, access, flags, file, offset), MAP_FAILED, mapped += flags & MAP_FIXED ? 0 : size)
WRAP(int, munmap, (void *at, size_t size), (at, size), (forget(at, size, true), -1),
     forget(at, size, false))
WRAP(void *, mremap, (void *at, size_t size, size_t new_size, int flags),
     (at, size, new_size, flags), MAP_FAILED, (forget(at, size, false), mapped += new_size))
WRAP(int, mprotect, (void *at, size_t size, int access), (at, size, access), -1, 0)
WRAP(int, madvise, (void *at, size_t size, int advice), (at, size, advice), -1, 0)
WRAP(int, pthread_atfork, (handler *a, handler *b, handler *c), (a, b, c), ENOMEM, 0)
WRAP(int, pthread_key_create, (pthread_key_t *key, void (*end)(void *)), (key, end), EAGAIN, 0)
WRAP(int, pthread_setspecific, (pthread_key_t key, const void *value), (key, value), ENOMEM, 0)
WRAP(int, pthread_condattr_init, (pthread_condattr_t *attributes), (attributes), ENOMEM, 0)
WRAP(int, pthread_cond_init, (pthread_cond_t *cond, const pthread_condattr_t *attributes),
     (cond, attributes), ENOMEM, 0)
/* clang-format on */

void __real_free(void *block);
long __real_sysconf(int name);
long __real_syscall(long number, ...);

void __wrap_free(void *block) {
    blocks -= block != NULL;
    __real_free(block);
}

/* The page size is always known. */
long __wrap_sysconf(int name) {
    return name != _SC_PAGESIZE && fails() ? -1 : __real_sysconf(name);
}

/* The library's only call this way is membarrier. No caller needs more than two arguments. */
long __wrap_syscall(long number, ...) {
    va_list arguments;
    va_start(arguments, number);
    long first = va_arg(arguments, long), second = va_arg(arguments, long);
    va_end(arguments);
    if (!fails())
        return __real_syscall(number, first, second, 0);
    fence_failed = true;
    errno = EPERM;
    return -1;
}

bool membarrier_failed(void) {
    return fence_failed;
}

void stop_failing(void) {
    last_failure = 0;
}

void excuse(int error) {
    CHECK_EQ(error, ENOMEM);
    CHECK(any_failed && last_failure);
    stop_failing();
}

static int run_failing(void (*scenario)(void), size_t first, size_t last) {
    pid_t child = fork();
    if (!child) {
        alarm(60); /* a hung child must not outlive the test */
        calls = 0;
        any_failed = fence_failed = false;
        first_failure = first;
        last_failure = last;
        scenario();
        CHECK_EQ(blocks, 0);
        CHECK_EQ(mapped, 0);
        stop_failing();
        exit(any_failed ? 0 : EXIT_NOTHING_FAILED);
    }
    int status;
    CHECK_EQ(waitpid(child, &status, 0), child);
    if (status && WEXITSTATUS(status) != EXIT_NOTHING_FAILED) {
        fprintf(stderr, "with call %zu %s failing\n", first,
                last > first ? "and all later" : "alone");
        exit(1);
    }
    return status;
}

void fail_each_call(void (*scenario)(void)) {
    stop_failing();
    size_t call = 1;
    for (; !run_failing(scenario, call, call); call++)
        run_failing(scenario, call, SIZE_MAX);
    CHECK(call > 1);
    printf("failed each of %zu calls\n", call - 1);
}

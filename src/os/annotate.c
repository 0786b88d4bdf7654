/* With ELF, the sanitizers' entry points are weak symbols, which are null unless the program has
 * them. Elsewhere only ASan is told anything, and only by a library that is built with it.
 * Valgrind's requests are compiled in if its header is installed. */
#include "annotate.h"

#include "../base/sync.h"

#if defined(__ELF__) && defined(__has_include)
#if __has_include(<valgrind/memcheck.h>)
#define HAS_VALGRIND
#endif
#endif

#ifdef HAS_VALGRIND
#include <valgrind/memcheck.h>
#define WITH_VALGRIND(request) request
/* Not RUNNING_ON_VALGRIND: a profiler should see the code that normally runs. */
#define UNDER_MEMCHECK (VALGRIND_GET_VBITS(&(char){0}, &(char){0}, 1) == 1)
#else
#define WITH_VALGRIND(request) (void)0
#define UNDER_MEMCHECK 0
#endif

#if defined(__SANITIZE_THREAD__)
#define BUILT_WITH_TSAN 1
#elif defined(__has_feature)
#define BUILT_WITH_TSAN __has_feature(thread_sanitizer)
#else
#define BUILT_WITH_TSAN 0
#endif

#if defined(__SANITIZE_ADDRESS__)
#define BUILT_WITH_ASAN 1
#elif defined(__has_feature)
#define BUILT_WITH_ASAN __has_feature(address_sanitizer)
#else
#define BUILT_WITH_ASAN 0
#endif

#ifdef __ELF__
#define IF_PRESENT(name) __attribute__((weak, visibility("default"))) void name
#else
#define IF_PRESENT(name) static void(*name)
#endif

#if BUILT_WITH_ASAN
void __asan_poison_memory_region(const volatile void *start, size_t size);
void __asan_unpoison_memory_region(const volatile void *start, size_t size);
#define HAS_ASAN true
#else
IF_PRESENT(__asan_poison_memory_region)(const volatile void *start, size_t size);
IF_PRESENT(__asan_unpoison_memory_region)(const volatile void *start, size_t size);
#define HAS_ASAN (__asan_poison_memory_region != NULL)
#endif
IF_PRESENT(__lsan_register_root_region)(const void *start, size_t size);
IF_PRESENT(__lsan_unregister_root_region)(const void *start, size_t size);
IF_PRESENT(__msan_unpoison)(const volatile void *start, size_t size);
IF_PRESENT(__msan_unpoison_param)(size_t count);
IF_PRESENT(__tsan_acquire)(void *key);
IF_PRESENT(__tsan_release)(void *key);
IF_PRESENT(AnnotateIgnoreWritesBegin)(const char *file, int line);
IF_PRESENT(AnnotateIgnoreWritesEnd)(const char *file, int line);

bool weir__annotate_checks_memory(void) {
    return HAS_ASAN || UNDER_MEMCHECK;
}

bool weir__annotate_checks_races(void) {
    return !BUILT_WITH_TSAN && __tsan_acquire;
}

static atomic_bool hiding_stopped;

void weir__annotate_stop_hiding(void) {
    store_relaxed(&hiding_stopped, true);
}

void weir__annotate_hide(const void *start, size_t size) {
    if (load_relaxed(&hiding_stopped)) {
        weir__annotate_reveal(start, size);
        return;
    }
    if (HAS_ASAN)
        __asan_poison_memory_region(start, size);
    WITH_VALGRIND(VALGRIND_MAKE_MEM_NOACCESS(start, size));
}

void weir__annotate_reveal(const void *start, size_t size) {
    if (HAS_ASAN)
        __asan_unpoison_memory_region(start, size);
    WITH_VALGRIND(VALGRIND_MAKE_MEM_DEFINED(start, size));
}

void weir__annotate_pool_created(const void *pool) {
    (void)pool;
    /* "Zeroed" makes an acquired object count as initialised: it keeps what it held. */
    WITH_VALGRIND(VALGRIND_CREATE_MEMPOOL(pool, 0, true));
}

void weir__annotate_pool_destroyed(const void *pool) {
    (void)pool;
    WITH_VALGRIND(VALGRIND_DESTROY_MEMPOOL(pool));
}

void weir__annotate_acquired(const void *pool, const void *object, size_t size) {
    (void)pool;
    WITH_VALGRIND(VALGRIND_MEMPOOL_ALLOC(pool, object, size));
    weir__annotate_reveal(object, size);
}

void weir__annotate_released(const void *pool, const void *object, size_t size) {
    (void)pool;
    WITH_VALGRIND(VALGRIND_MEMPOOL_FREE(pool, object));
    weir__annotate_hide(object, size);
}

void weir__annotate_happens_before(const void *key) {
    if (!BUILT_WITH_TSAN && __tsan_release)
        __tsan_release((void *)key);
}

void weir__annotate_happens_after(const void *key) {
    if (!BUILT_WITH_TSAN && __tsan_acquire)
        __tsan_acquire((void *)key);
}

bool weir__annotate_checks_writes(void) {
    return __msan_unpoison;
}

void weir__annotate_written(const void *start, size_t size) {
    if (__msan_unpoison)
        __msan_unpoison(start, size);
}

void weir__annotate_arguments(void) {
    if (__msan_unpoison_param)
        __msan_unpoison_param(4);
}

void weir__annotate_begin_remap(void) {
    if (BUILT_WITH_TSAN && AnnotateIgnoreWritesBegin)
        AnnotateIgnoreWritesBegin("", 0);
}

void weir__annotate_end_remap(void) {
    if (BUILT_WITH_TSAN && AnnotateIgnoreWritesEnd)
        AnnotateIgnoreWritesEnd("", 0);
}

void weir__annotate_add_root(const void *start, size_t size) {
    if (__lsan_register_root_region)
        __lsan_register_root_region(start, size);
}

void weir__annotate_remove_root(const void *start, size_t size) {
    if (__lsan_unregister_root_region)
        __lsan_unregister_root_region(start, size);
}

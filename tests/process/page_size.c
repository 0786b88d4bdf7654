/* Pools on a system with 16 KiB or 64 KiB pages. The linker sends the library's calls here, where
 * they get what such a kernel would give: aligned mappings, and no part of a page. */
#include "cases.h"
#include "input.h"
#include "pool_model.h"
#include "pools.h"
#include <sys/mman.h>

static size_t page;

long __real_sysconf(int name);
void *__real_mmap64(void *start, size_t size, int protection, int flags, int file, off_t offset);
int __real_munmap(void *start, size_t size);
int __real_mprotect(void *start, size_t size, int protection);
int __real_madvise(void *start, size_t size, int advice);

static size_t whole_pages(const void *start, size_t size) {
    CHECK_EQ((uintptr_t)start % page, 0);
    return (size + page - 1) / page * page;
}

long __wrap_sysconf(int name) {
    return name == _SC_PAGESIZE ? (long)page : __real_sysconf(name);
}

void *__wrap_mmap64(void *start, size_t size, int protection, int flags, int file, off_t offset) {
    size = whole_pages(start, size);
    if (start)
        return __real_mmap64(start, size, protection, flags, file, offset);
    char *mapped = __real_mmap64(NULL, size + page, protection, flags, file, offset);
    CHECK(mapped != MAP_FAILED);
    size_t before = -(uintptr_t)mapped % page;
    __real_munmap(mapped, before);
    __real_munmap(mapped + before + size, page - before);
    return mapped + before;
}

int __wrap_munmap(void *start, size_t size) {
    return __real_munmap(start, whole_pages(start, size));
}

int __wrap_mprotect(void *start, size_t size, int protection) {
    return __real_mprotect(start, whole_pages(start, size), protection);
}

int __wrap_madvise(void *start, size_t size, int advice) {
    return __real_madvise(start, whole_pages(start, size), advice);
}

static void grow_and_trim(size_t size, size_t alignment) {
    enum { COUNT = 2000, KEEP_EVERY = 500 };

    weir_pool *pool = CREATE(.object_size = size, .alignment = alignment);
    void **objects = acquire_each(pool, COUNT);
    for (size_t i = 0; i < COUNT; i++)
        memset(objects[i], 0x5a, size);
    for (size_t i = 0; i < COUNT; i++)
        if (i % KEEP_EVERY)
            release(pool, objects[i]);
    weir_trim(pool, 0);
    size_t committed = stats_of(pool).bytes_committed;
    CHECK(committed && committed % page == 0 && committed <= 2 * page * (COUNT / KEEP_EVERY));
    release_each(pool, acquire_each(pool, COUNT), COUNT);
    for (size_t i = 0; i < COUNT; i += KEEP_EVERY) {
        CHECK(all_bytes_are(objects[i], size, 0x5a));
        release(pool, objects[i]);
    }
    free(objects);
    destroy(pool);
}

static void run_with(size_t page_size) {
    page = page_size;
    grow_and_trim(1000, 0);
    grow_and_trim(4096, 4096);
    grow_and_trim(100, 8192);
    for (unsigned seed = 1; seed <= 40; seed++) {
        uint8_t bytes[4000];
        input_from_seed(bytes, sizeof bytes, seed);
        pool_model_run(bytes, sizeof bytes);
    }
}

static void pages_of_16_kib(void) {
    run_with(16 * KIB);
}

static void pages_of_64_kib(void) {
    run_with(64 * KIB);
}

MAIN(CASE(pages_of_16_kib), CASE(pages_of_64_kib))

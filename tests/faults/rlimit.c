/* The real kernel refuses memory, by a limit on address space or on writable pages. */
#include "cases.h"
#include "pools.h"
#include <sys/resource.h>

static void set_limit(int resource, rlim_t bytes) {
    struct rlimit limit;
    CHECK_EQ(getrlimit(resource, &limit), 0);
    limit.rlim_cur = bytes < limit.rlim_max ? bytes : limit.rlim_max;
    CHECK_EQ(setrlimit(resource, &limit), 0);
}

static void run_out(int resource, const char *usage) {
    static void *objects[20000];
    use_once(CREATE(.name = "so that the heap is set up"));
    size_t before = mapped_bytes();
    set_limit(resource, proc_bytes("/proc/self/status", usage) + 64 * MIB);
    CHECK_FAILS(weir_create(&(weir_config){.object_size = MIB, .initial = 100}), ENOMEM);

    weir_pool *pool = CREATE(.object_size = 4000);
    size_t count = weir_acquire_some(pool, objects, LENGTH(objects));
    CHECK_EQ(errno, ENOMEM);
    CHECK(count * 4000 > 48 * MIB); /* it did not give up because doubling was too much */
    CHECK_FAILS(weir_acquire(pool), ENOMEM);
    CHECK_EQ(weir_reserve(pool, LENGTH(objects)), ENOMEM);

    /* What is free is still found, wherever it lies. */
    weir_cache *cache = weir_cache_open(pool);
    CHECK(cache && !weir_cache_release(cache, objects[0]));
    CHECK(acquire(pool) == objects[0]);

    set_limit(resource, RLIM_INFINITY);
    CHECK_EQ(weir_acquire_many(pool, objects + count, LENGTH(objects) - count), 0);
    CHECK(least_gap(objects, LENGTH(objects)) >= 4000);
    CHECK_EQ(weir_release_many(pool, objects, LENGTH(objects)), 0);
    destroy(pool);
    CHECK(mapped_bytes() < before + MIB);
}

static void address_space(void) {
    run_out(RLIMIT_AS, "VmSize:");
}

static void writable_pages(void) {
    run_out(RLIMIT_DATA, "VmData:");
}

MAIN(CASE(address_space), CASE(writable_pages))

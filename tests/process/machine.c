/* Pools on a machine that is not this one: it has other processors or huge pages, or its membarrier
 * fails. The linker sends the library's questions here. */
#include "cases.h"
#include "meter.h"
#include "pools.h"
#include <linux/membarrier.h>
#include <sched.h>
#include <stdarg.h>
#include <sys/mman.h>
#include <sys/syscall.h>

/* 0 for the truth. */
static long cpus_of_host, cpus_allowed;
static size_t huge_page;
static atomic_int fences_to_fail, fence_error;

long __real_sysconf(int name);
int __real_sched_getaffinity(pid_t thread, size_t size, cpu_set_t *set);
int __real_open64(const char *path, int flags, ...);
long __real_syscall(long number, ...);

long __wrap_sysconf(int name) {
    bool about_cpus = name == _SC_NPROCESSORS_ONLN || name == _SC_NPROCESSORS_CONF;
    return about_cpus && cpus_of_host ? cpus_of_host : __real_sysconf(name);
}

int __wrap_sched_getaffinity(pid_t thread, size_t size, cpu_set_t *set) {
    if (!cpus_allowed)
        return __real_sched_getaffinity(thread, size, set);
    CPU_ZERO_S(size, set);
    for (size_t cpu = 0; cpu < (size_t)cpus_allowed; cpu++)
        CPU_SET_S(cpu, size, set);
    return 0;
}

/* Nothing here creates a file, so there is no third argument. */
int __wrap_open64(const char *path, int flags, ...) {
    if (!huge_page || !strstr(path, "hpage_pmd_size"))
        return __real_open64(path, flags);
    int file = memfd_create("huge page size", 0);
    CHECK(dprintf(file, "%zu\n", huge_page) > 0 && lseek(file, 0, SEEK_SET) == 0);
    return file;
}

/* The library's only call this way is membarrier. */
long __wrap_syscall(long number, ...) {
    va_list arguments;
    va_start(arguments, number);
    int command = va_arg(arguments, int);
    va_end(arguments);
    CHECK_EQ(number, SYS_membarrier);
    if (!fences_to_fail)
        return __real_syscall(number, command, 0, 0);
    fences_to_fail--;
    errno = fence_error;
    return -1;
}

enum { BURST = 48 };

static void burst(weir_pool *pool) {
    release_each(pool, acquire_each(pool, BURST), BURST);
}

static void *burst_on_thread(void *pool) {
    burst(pool);
    return NULL;
}

/* If the cache holds a whole burst, every call is a hit: a few blocks, or none if it is inline. */
static bool bursts_hit(weir_pool *pool) {
    weir_pool *roomy = CREATE(.cache_size = 1024);
    for (int i = 0; i < 200; i++) {
        burst(roomy);
        burst(pool);
    }
    size_t hits = METERED(burst(roomy)).blocks;
    destroy(roomy);
    return METERED(burst(pool)).blocks <= hits;
}

static void check_one_thread_gets_a_large_cache(void) {
    weir_pool *pool = CREATE(.capacity = 2000);
    CHECK(bursts_hit(pool));
    destroy(pool);
}

static void a_container_on_a_large_host(void) {
    cpus_of_host = 384;
    cpus_allowed = 2;
    check_one_thread_gets_a_large_cache();
}

static void one_thread_on_many_processors(void) {
    cpus_of_host = cpus_allowed = 384;
    check_one_thread_gets_a_large_cache();
}

/* They are larger than any cache, so batches go to and fro. */
static size_t blocks_for_long_bursts(weir_pool *pool) {
    size_t blocks = 0;
    for (int round = 0; round < 20; round++)
        blocks = METERED(release_each(pool, acquire_each(pool, 768), 768)).blocks;
    return blocks;
}

/* Under a quota, a container may run on every processor of its host. */
static void batches_do_not_follow_the_processors(void) {
    size_t blocks[2];
    for (int large = 0; large < 2; large++) {
        cpus_of_host = cpus_allowed = large ? 128 : 2;
        weir_pool *pool = CREATE(.capacity = 1024);
        blocks[large] = blocks_for_long_bursts(pool);
        destroy(pool);
    }
    CHECKF(blocks[1] <= blocks[0] + blocks[0] / 2, "%zu blocks, then %zu", blocks[0], blocks[1]);
}

static void batches_follow_the_open_caches(void) {
    enum { CROWD = 60 };

    weir_cache *caches[CROWD];
    weir_pool *pool = CREATE(.capacity = 1024);
    size_t alone = blocks_for_long_bursts(pool);
    for (size_t i = 0; i < CROWD; i++)
        CHECK((caches[i] = weir_cache_open(pool)));
    check_room(pool, 1024);
    size_t crowded = blocks_for_long_bursts(pool);
    for (size_t i = 0; i < CROWD; i++)
        weir_cache_close(caches[i]);
    check_room(pool, 1024);
    size_t again = blocks_for_long_bursts(pool);
    CHECKF(crowded > 2 * alone && again <= alone + alone / 2, "%zu blocks, %zu, then %zu", alone,
           crowded, again);
    destroy(pool);
}

/* Caches as large as one thread's would hold all that there is, and the pool would keep draining.
 */
static void many_threads_share_a_small_capacity(void) {
    struct worker workers[40];
    cpus_of_host = cpus_allowed = 64;
    weir_pool *pool = CREATE(.capacity = 2000);
    for (size_t i = 0; i < LENGTH(workers); i++)
        worker_start(&workers[i]);
    uint64_t drains_to_settle = 0;
    for (int round = 0; round < 200; round++) {
        for (size_t i = 0; i < LENGTH(workers); i++)
            worker_call(&workers[i], burst_on_thread, pool);
        if (round == 20)
            drains_to_settle = stats_of(pool).drains;
    }
    CHECK_EQ(stats_of(pool).drains, drains_to_settle);
    for (size_t i = 0; i < LENGTH(workers); i++)
        worker_stop(&workers[i]);
    destroy(pool);
}

static void huge_pages_of(size_t size) {
    huge_page = size;
    weir_pool *pool = CREATE(.object_size = 1000, .capacity = 100000, .flags = WEIR_HUGE_PAGES);
    void *object = acquire(pool);
    CHECK((uintptr_t)object % size < 4 * KIB);
    CHECK_EQ(stats_of(pool).bytes_committed, size);
    release(pool, object);
    weir_trim(pool, 0);
    CHECK_EQ(stats_of(pool).bytes_committed, 0);
    destroy(pool);
}

static void huge_pages_of_1_mib(void) {
    huge_pages_of(MIB);
}

static void huge_pages_of_32_mib(void) {
    huge_pages_of(32 * MIB);
}

/* Both kinds of hit are inline, so only the gate tells them apart: see <weir/inline.h>. */
static bool hits_have_real_fences(weir_pool *pool) {
#ifdef WEIR_HAS_INLINE_THREAD_
    struct weir_front_ *front;
    CHECK(bursts_hit(pool) && weir_find_front_(pool, &front));
    return front->floor > front->ceiling;
#else
    (void)pool;
    skip("hits are not inline here");
#endif
}

static void check_recovery(int error, int failures, int trims) {
    enum { CAPACITY = 2000 };

    weir_pool *pool = CREATE(.capacity = CAPACITY, .cache_size = 128);
    if (syscall(SYS_membarrier, MEMBARRIER_CMD_PRIVATE_EXPEDITED))
        skip("pools here never use membarrier");
    struct worker worker;
    worker_start(&worker);
    fence_error = error;
    fences_to_fail = failures;
    for (int i = 0; i < trims; i++) {
        for (int j = 0; j < 200; j++)
            burst(pool);
        worker_call(&worker, burst_on_thread, pool);
        weir_trim(pool, 0);
    }
    CHECK(fences_to_fail < failures);
    /* The worker may still be in a hit with no fence, until its next call. */
    worker_call(&worker, burst_on_thread, pool);
    CHECK(!fences_to_fail || hits_have_real_fences(pool));
    fences_to_fail = 0;
    burst(pool);
    CHECK(weir_trim(pool, 0)); /* each drain tries the heavy fence again */
    CHECK(!hits_have_real_fences(pool));
    worker_call(&worker, burst_on_thread, pool);
    check_room(pool, CAPACITY);
    worker_stop(&worker);
    destroy(pool);
}

static void membarrier_fails_once(void) {
    check_recovery(ENOMEM, 1, 1);
    check_recovery(EPERM, 1, 1);
}

static void membarrier_fails_for_a_while(void) {
    check_recovery(ENOMEM, INT32_MAX, 1);
    check_recovery(ENOMEM, INT32_MAX, 20);
    check_recovery(EPERM, INT32_MAX, 20);
}

MAIN(CASE(a_container_on_a_large_host), CASE(one_thread_on_many_processors),
     CASE(batches_do_not_follow_the_processors), CASE(batches_follow_the_open_caches),
     CASE(many_threads_share_a_small_capacity), CASE(huge_pages_of_1_mib),
     CASE(huge_pages_of_32_mib), CASE(membarrier_fails_once), CASE(membarrier_fails_for_a_while))

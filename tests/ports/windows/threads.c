/* Threads that come and go, and that wait. */
#include "common.h"

#include <weir/weir.h>

static weir_pool *pool;

static DWORD WINAPI use_one(void *used) {
    void *object = *(void **)used = weir_acquire(pool);
    CHECK_EQ(weir_release(pool, object), 0);
    return 0;
}

/* A thread that was not seen to exit would keep its cache, and the next would get a new object. */
static void each_thread_inherits_the_cache_of_the_last(void) {
    pool = weir_create(&(weir_config){.object_size = 64});
    void *first, *later;
    join_thread(start_thread(use_one, &first));
    for (int i = 0; i < 200; i++) {
        join_thread(start_thread(use_one, &later));
        CHECK(later == first);
    }
    CHECK_EQ(weir_destroy(pool), 0);
}

static DWORD WINAPI wait_for_one(void *out) {
    CHECK_EQ(weir_acquire_timed(pool, WEIR_FOREVER, out), 0);
    return 0;
}

static uint64_t waiters(void) {
    weir_stats stats;
    weir_get_stats(pool, &stats);
    return stats.waiters;
}

static void a_wait_ends_with_a_release_or_its_timeout(void) {
    pool = weir_create(&(weir_config){.object_size = 64, .capacity = 1});
    void *only = weir_acquire(pool), *got;
    CHECK(!weir_acquire(pool));
    CHECK_EQ(errno, ENOBUFS);

    LARGE_INTEGER start, end, rate;
    QueryPerformanceFrequency(&rate);
    QueryPerformanceCounter(&start);
    CHECK_EQ(weir_acquire_timed(pool, 20000000, &got), ETIMEDOUT);
    QueryPerformanceCounter(&end);
    CHECK((end.QuadPart - start.QuadPart) * 50 >= rate.QuadPart);

    HANDLE thread = start_thread(wait_for_one, &got);
    while (!waiters())
        SwitchToThread();
    CHECK_EQ(weir_release(pool, only), 0);
    join_thread(thread);
    CHECK(got == only);
    CHECK_EQ(weir_release(pool, got), 0);
    CHECK_EQ(weir_destroy(pool), 0);
}

int main(void) {
    each_thread_inherits_the_cache_of_the_last();
    a_wait_ends_with_a_release_or_its_timeout();
    return 0;
}

/* Threads that come and go, and that wait. */
#include "common.h"

#include <weir/monitor.h>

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

static HANDLE go_on;

static DWORD WINAPI start_maintenance(void *running) {
    SetEvent(running);
    await(go_on);
    CHECK_EQ(weir_start_maintenance(), 0);
    return 0;
}

/* As a DLL's constructor does, while another thread's call waits for the loader. */
static void a_pool_can_be_created_under_the_loaders_lock(void) {
    typedef LONG(NTAPI * locker)(ULONG, ULONG *, ULONG_PTR *);
    typedef LONG(NTAPI * unlocker)(ULONG, ULONG_PTR);
    locker lock = (locker)system_function(L"ntdll.dll", "LdrLockLoaderLock");
    unlocker unlock = (unlocker)system_function(L"ntdll.dll", "LdrUnlockLoaderLock");
    CHECK(lock && unlock);
    HANDLE running = create_event();
    go_on = create_event();
    HANDLE thread = start_thread(start_maintenance, running);
    await(running);
    ULONG_PTR cookie;
    CHECK_EQ(lock(0, NULL, &cookie), 0);
    SetEvent(go_on);
    Sleep(100); /* nothing shows that it has got as far as it can */
    pool = weir_create(&(weir_config){.object_size = 64});
    CHECK(pool && !weir_destroy(pool));
    CHECK_EQ(unlock(0, cookie), 0);
    join_thread(thread);
    CHECK_EQ(weir_stop_maintenance(), 0);
}

int main(void) {
    each_thread_inherits_the_cache_of_the_last();
    a_wait_ends_with_a_release_or_its_timeout();
    a_pool_can_be_created_under_the_loaders_lock();
    return 0;
}

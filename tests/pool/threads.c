/* Threads come and go, and objects flow between them, without the pool growing for it. */
#include "fixture.h"

Test(threads, objects_outlive_the_threads_that_acquired_them) {
    enum { THREADS = UNDER_ASAN ? 500 : 10000 };

    static void *objects[THREADS];
    weir_pool *pool = CREATE(.initial = THREADS, .capacity = THREADS);
    size_t before = 0;
    for (size_t i = 0; i < THREADS; i++) {
        objects[i] = on_new_thread(acquire_on_thread, pool);
        before = i == 100 ? resident_bytes() : before;
    }
    CHECK(UNDER_ASAN || resident_bytes() < before + sizeof objects + 64 * KIB);
    CHECK_EQ(weir_release_many(pool, objects, THREADS), 0);
    check_room(pool, THREADS);
    destroy(pool);
}

Test(threads, one_may_outlive_the_pools_that_it_used) {
    struct worker worker;
    worker_start(&worker);
    for (int i = 0; i < 50; i++) {
        weir_pool *pool = CREATE(.capacity = 100);
        worker_call(&worker, use_once, pool);
        check_room(pool, 100);
        destroy(pool);
    }
    worker_stop(&worker);
}

Test(threads, one_may_use_more_pools_than_there_are_pthread_keys) {
    enum { POOLS = 2000 };

    static weir_pool *pools[POOLS];
    for (size_t i = 0; i < POOLS; i++)
        use_once(pools[i] = CREATE(.capacity = 64));
    for (size_t i = 0; i < POOLS; i++) {
        check_room(pools[i], 64);
        destroy(pools[i]);
    }
}

static sem_t used, dismissed;

static void *use_and_stay(void *pool) {
    use_once(pool);
    sem_post(&used);
    AWAIT(sem_wait(&dismissed) == 0);
    return NULL;
}

Test(threads, there_may_be_more_of_them_than_there_are_caches) {
    static pthread_t threads[UNDER_ASAN ? 200 : 4200]; /* the first 4,095 get one */
    weir_pool *pool = CREATE(.capacity = 10000);
    sem_init(&used, 0, 0);
    sem_init(&dismissed, 0, 0);
    for (size_t i = 0; i < LENGTH(threads); i++) {
        if (pthread_create(&threads[i], NULL, use_and_stay, pool))
            cr_skip_test("this system allows only %zu threads", i);
        AWAIT(sem_wait(&used) == 0);
    }
    check_room(pool, 10000);
    for (size_t i = 0; i < LENGTH(threads); i++)
        sem_post(&dismissed);
    for (size_t i = 0; i < LENGTH(threads); i++)
        thread_join(threads[i]);
    destroy(pool);
}

/* The semaphores count halves of the ring, so that a loaded machine switches threads less often. */
enum { RING = 256, HALVES = (UNDER_ASAN ? 100000 : 10000000) / (RING / 2) };

static void *ring[2][RING / 2];
static sem_t filled, emptied;

static void *consume(void *pool) {
    for (size_t half = 0; half < HALVES; half++) {
        AWAIT(sem_wait(&filled) == 0);
        for (size_t i = 0; i < RING / 2; i++)
            release(pool, ring[half % 2][i]);
        sem_post(&emptied);
    }
    return NULL;
}

Test(threads, a_one_way_flow_does_not_grow_the_pool_without_bound) {
    enum { CACHE = 256 };

    weir_pool *pool = CREATE(.cache_size = CACHE);
    sem_init(&filled, 0, 0);
    sem_init(&emptied, 0, 2);
    pthread_t consumer = thread_start(consume, pool);
    for (size_t half = 0; half < HALVES; half++) {
        AWAIT(sem_wait(&emptied) == 0);
        for (size_t i = 0; i < RING / 2; i++)
            ring[half % 2][i] = acquire(pool);
        sem_post(&filled);
    }
    thread_join(consumer);
    /* It doubles only when all but two caches' worth are in use. */
    CHECK(stats_of(pool).peak_built <= 2 * (RING + 2 * CACHE));
    destroy(pool);
}

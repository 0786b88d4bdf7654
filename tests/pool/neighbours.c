/* A long call ends, and keeps its promise, whatever other calls do between its steps. Hooks stand
 * in for the other threads, so every run is the same. */
#include "fixture.h"

static weir_pool *pool;
static size_t constructs;
static bool nested;
static void (*neighbour)(void);

static int construct_beside_neighbour(void *object, void *context) {
    (void)object, (void)context;
    CHECK(++constructs < 1000);
    if (!nested) {
        nested = true;
        neighbour();
        nested = false;
    }
    return 0;
}

static void trim_everything(void) {
    weir_trim(pool, 0);
}

static void discard_two(void) {
    for (int i = 0; i < 2; i++)
        CHECK_EQ(weir_discard(pool, acquire(pool)), 0);
}

Test(neighbours, a_reserve_and_a_bulk_acquire_end_beside_trims_and_discards) {
    for (int way = 0; way < 4; way++) {
        void *objects[50];
        pool = CREATE(.construct = construct_beside_neighbour);
        neighbour = way % 2 ? discard_two : trim_everything;
        constructs = 0;
        CHECK_EQ(way < 2 ? weir_reserve(pool, 50) : weir_acquire_many(pool, objects, 50), 0);
        CHECK(neighbour == discard_two || (constructs == 50 && stats_of(pool).built == 50));
        CHECK_EQ(weir_release_all(pool), way < 2 ? 0 : 50);
        destroy(pool);
    }
}

static _Atomic int outcome = -1;

static void *wait_briefly(void *unused) {
    void *object;
    outcome = weir_acquire_timed(pool, 20000000, &object);
    return unused;
}

static int64_t monotonic_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
}

static pthread_t waiting;

/* The first release starts a waiter. The second outlasts its timeout, with one object free. */
static int reset_slowly(void *object, void *resets) {
    (void)object;
    if (++*(int *)resets == 1) {
        waiting = thread_start(wait_briefly, NULL);
        AWAIT(stats_of(pool).waiters);
    }
    for (int64_t end = monotonic_ns() + 60000000; *(int *)resets == 2 && monotonic_ns() < end;)
        CHECK_EQ(outcome, -1);
    return 0;
}

Test(neighbours, nobody_times_out_while_release_all_keeps_free_objects_back) {
    int resets = 0;
    pool = CREATE(.capacity = 2, .reset = reset_slowly, .context = &resets);
    free(acquire_each(pool, 2));
    CHECK_EQ(weir_release_all(pool), 2);
    thread_join(waiting);
    CHECK(outcome == 0 && weir_release_all(pool) == 1);
    destroy(pool);
}

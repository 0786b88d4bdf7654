/* Situations in which a call could leave the fast path for good. With peer=1, each workload sets
 * the same scene but times the ordinary case: the first thread, the first pool, or no trim. */
#include "harness.h"

#include <errno.h>
#include <semaphore.h>
#include <string.h>
#include <unistd.h>
#include <weir/heap.h>
#include <weir/weir.h>

enum { LAP = 2048, PARKED_STACK = 256 << 10 };

static weir_pool *pool;
static weir_heap *heap;
static void **objects;

/* The write is a null pointer, which is also what a trimmed page reads as. */
INLINE void *cleared(void *object) {
    if (__builtin_expect(!object, 0))
        die("no object: %s", strerror(errno));
    *(void **)object = NULL;
    escape(object);
    return object;
}

static void create_pool(void) {
    if (!(pool = weir_create(&(weir_config){.object_size = options.size})))
        die("weir_create: %s", strerror(errno));
}

static void create_heap(void) {
    if (!(heap = weir_heap_create(&(weir_heap_config){0})))
        die("weir_heap_create: %s", strerror(errno));
}

static void pairs_in_pool(void) {
    weir_pool *from = pool;
    for (size_t i = 0; i < LAP; i++)
        weir_release(from, cleared(weir_acquire(from)));
}

static void pairs_in_heap(void) {
    weir_heap *from = heap;
    for (size_t i = 0, size = options.size; i < LAP; i++)
        weir_free(from, cleared(weir_alloc(from, size)));
}

static void (*lap)(void);

static void repeat_lap(struct worker *worker) {
    start_laps(worker);
    do
        lap();
    while (next_lap(worker, LAP));
}

/* A late thread: `rank` threads have used the pool or heap, and all are still alive. */

static sem_t parked;

static void *use_and_park(void *unused) {
    (void)unused;
    lap();
    sem_post(&parked);
    for (;;)
        pause();
}

static void park_the_others(void) {
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, PARKED_STACK);
    sem_init(&parked, 0, 0);
    for (size_t i = 1; i < options.rank; i++) {
        pthread_t thread;
        int error = pthread_create(&thread, &attributes, use_and_park, NULL);
        if (error)
            die("cannot start thread %zu: %s", i, strerror(error));
        sem_wait(&parked);
    }
    pthread_attr_destroy(&attributes);
}

static void come_first_or_last(struct worker *worker) {
    if (options.peer)
        lap();
    park_the_others();
    repeat_lap(worker);
}

static void late_thread_in_pool(void) {
    create_pool();
    lap = pairs_in_pool;
    time_team(come_first_or_last);
}

static void late_thread_in_heap(void) {
    create_heap();
    lap = pairs_in_heap;
    time_team(come_first_or_last);
}

/* A late pool: each of `rank` pools has grown to `hold` objects, which are replaced at random. */

static uint32_t order[LAP];

static void churn_in_pool(void) {
    weir_pool *from = pool;
    void **held = objects;
    for (size_t i = 0; i < LAP; i++) {
        void **slot = &held[order[i]];
        weir_release(from, *slot);
        *slot = cleared(weir_acquire(from));
    }
}

static void fill_pool(void) {
    create_pool();
    objects = scratch(options.hold * sizeof *objects);
    for (size_t i = 0; i < options.hold; i++)
        objects[i] = cleared(weir_acquire(pool));
}

static void churn_in_first_or_last(struct worker *worker) {
    fill_pool();
    weir_pool *first = pool;
    void **of_first = objects;
    for (size_t i = 1; i < options.rank; i++)
        fill_pool();
    if (options.peer) {
        pool = first;
        objects = of_first;
    }
    repeat_lap(worker);
}

static void late_pool(void) {
    uint64_t seed = 1;
    for (size_t i = 0; i < LAP; i++)
        order[i] = (uint32_t)random_below(&seed, options.hold);
    lap = churn_in_pool;
    time_team(churn_in_first_or_last);
}

/* A trimmed heap: it has had `hold` blocks in use, and now has a small steady load. */

static void settle_after_burst(struct worker *worker) {
    objects = scratch(options.hold * sizeof *objects);
    for (size_t i = 0; i < options.hold; i++)
        objects[i] = cleared(weir_alloc(heap, options.size));
    for (size_t i = 0; i < options.hold; i++)
        weir_free(heap, objects[i]);
    if (!options.peer && !weir_heap_trim(heap, 0))
        die("the trim gave nothing back");
    repeat_lap(worker);
}

static void trimmed_heap(void) {
    create_heap();
    lap = pairs_in_heap;
    time_team(settle_after_burst);
}

int main(int argc, char **argv) {
    static const struct workload workloads[] = {
        {"thread-in-pool", late_thread_in_pool},
        {"thread-in-heap", late_thread_in_heap},
        {"late-pool", late_pool},
        {"trimmed-heap", trimmed_heap},
    };
    const struct workload *workload = parse_arguments(argc, argv, workloads, COUNT(workloads));
    if (options.threads != 1)
        die("these workloads time one thread");
    workload->run();
    return 0;
}

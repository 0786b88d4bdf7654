/* A user's program, built with TSan, against the stock library, whose atomics TSan cannot see. */
#include "cases.h"
#include "pools.h"
#include <sys/wait.h>
#include <weir/buf.h>

/* Relaxed, so that it orders nothing in TSan's eyes: only the pool may. */
static atomic_int stage;

static void reach_stage(int number) {
    atomic_store_explicit(&stage, number, memory_order_relaxed);
}

static void await_stage(int number) {
    AWAIT(atomic_load_explicit(&stage, memory_order_relaxed) == number);
}

static void touch(void *object) {
    if (object)
        ++*(volatile long *)object;
}

static int touch_in_hook(void *object, void *context) {
    (void)context;
    touch(object);
    return 0;
}

static void touch_in_destruct(void *object, void *context) {
    touch_in_hook(object, context);
}

static void *use_in_every_way(void *pool) {
    weir_cache *cache = weir_cache_open(pool);
    for (int i = 0; i < 2000; i++) {
        void *objects[2];
        CHECK_EQ(weir_acquire_timed(pool, WEIR_FOREVER, objects), 0);
        touch(objects[0]);
        CHECK_EQ((i % 50 ? weir_release : weir_discard)(pool, objects[0]), 0);
        touch(objects[0] = weir_cache_acquire(cache));
        CHECK_EQ(weir_cache_release(cache, objects[0]), 0);
        size_t count = weir_acquire_some(pool, objects, 2);
        for (size_t j = 0; j < count; j++)
            touch(objects[j]);
        CHECK_EQ(weir_release_many(pool, objects, count), 0);
        if (i % 200 == 0)
            weir_trim(pool, 0);
    }
    weir_cache_close(cache);
    return NULL;
}

static void correct_use(void) {
    static const weir_config configs[] = {
        {.capacity = 3},
        {.capacity = 0},
        {.capacity = 3, .flags = WEIR_COMPACT},
        {.capacity = 3, .flags = WEIR_WIPE | WEIR_UNCHECKED},
        {.capacity = 3, .object_size = 8, .prototype = "1234567"},
        {.construct = touch_in_hook, .reset = touch_in_hook, .destruct = touch_in_destruct},
    };
    for (size_t i = 0; i < LENGTH(configs); i++) {
        weir_pool *pool = create(configs[i]);
        on_threads(4, use_in_every_way, pool);
        destroy(pool);
    }
}

static void *touch_after_main(void *pool) {
    await_stage(1);
    void *object = acquire(pool);
    touch(object);
    release(pool, object);
    return NULL;
}

/* Both threads have used the pool before, so no lock of its slow path hides a missing annotation.
 */
static void object_passes_through_the_pool(void) {
    weir_pool *pool = CREATE(.initial = 1, .capacity = 1);
    void *object = acquire(pool);
    pthread_t thread = thread_start(touch_after_main, pool);
    touch(object);
    release(pool, object);
    reach_stage(1);
    thread_join(thread);
    destroy(pool);
}

static void *acquire_around_a_trim(void *pool) {
    void *object = acquire(pool);
    reach_stage(1);
    await_stage(2);
    void *other = acquire(pool);
    touch(other);
    release(pool, other);
    release(pool, object);
    return NULL;
}

/* The trim gives slots to objects that had none, and so wipes those that it keeps. */
static void wiped_by_a_trim(void) {
    static char memory[1 << 16];
    weir_pool *pool = CREATE(.flags = WEIR_WIPE, .memory = memory, .memory_size = sizeof memory,
                             .growth = WEIR_GROW_STEP, .grow_step = 100);
    pthread_t thread = thread_start(acquire_around_a_trim, pool);
    await_stage(1);
    weir_trim(pool, 50);
    reach_stage(2);
    thread_join(thread);
    destroy(pool);
}

/* TSan can follow only 64 locks on one thread, and a fork must stop every pool. */
static void fork_with_many_pools(void) {
    enum { POOLS = 300, BUFPOOLS = 20 };

    weir_pool *pools[POOLS];
    weir_bufpool *bufpools[BUFPOOLS];
    alarm(60);
    for (size_t i = 0; i < POOLS; i++)
        use_once(pools[i] = CREATE(.capacity = 10));
    for (size_t i = 0; i < BUFPOOLS; i++)
        CHECK((bufpools[i] = weir_bufpool_create(&(weir_bufpool_config){.budget = MIB})));
    pid_t child = fork();
    CHECK(child >= 0);
    for (size_t i = 0; i < POOLS; i++) {
        check_room(pools[i], 10);
        destroy(pools[i]);
    }
    for (size_t i = 0; i < BUFPOOLS; i++)
        CHECK_EQ(weir_bufpool_destroy(bufpools[i]), 0);
    int status = 0;
    CHECK(!child || (waitpid(child, &status, 0) == child && !status));
}

static long *first, *second;

__attribute__((noinline)) static void bug_write(volatile long *at) {
    *at = 1;
}

static void *race_after_main(void *pool) {
    use_once(pool);
    reach_stage(1);
    await_stage(2);
    release(pool, second);
    bug_write(first);
    return NULL;
}

/* Between the two writes both threads use the pool, but on other objects, which orders nothing. */
static void race(void) {
    weir_pool *pool = CREATE(.initial = 100);
    first = acquire(pool);
    second = acquire(pool);
    void *third = acquire(pool);
    pthread_t thread = thread_start(race_after_main, pool);
    await_stage(1);
    bug_write(first);
    release(pool, third);
    reach_stage(2);
    thread_join(thread);
}

MAIN(CASE(correct_use), CASE(object_passes_through_the_pool), CASE(wiped_by_a_trim),
     CASE(fork_with_many_pools), CASE(race))

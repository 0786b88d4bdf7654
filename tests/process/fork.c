/* Forking while other threads use a pool. */
#include "cases.h"
#include "pools.h"
#include <sys/wait.h>
#include <weir/buf.h>

enum { THREADS = 4, SHARE = 64, CAPACITY = THREADS * SHARE };

static weir_pool *pool;
static atomic_bool working;
static atomic_size_t held_by[THREADS];

static void in_child(void (*run)(void)) {
    pid_t child = fork();
    CHECK(child >= 0);
    if (!child) {
        alarm(60); /* a hung child must not outlive the test */
        run();
        /* exit() records coverage, whose counts do not add up if threads vanished in a call. */
        (working ? _exit : exit)(0);
    }
    int status;
    CHECK_EQ(waitpid(child, &status, 0), child);
    CHECK_EQ(status, 0);
}

/* Takes its whole share and gives it back, which keeps batches moving. It naps now and then so that
 * forks get a turn, but mostly works, so that they catch it inside a call. */
static void *work(void *count) {
    atomic_size_t *held = count;
    for (unsigned round = 0; working; round++) {
        void *objects[SHARE];
        for (size_t i = 0; i < SHARE; atomic_store_explicit(held, ++i, memory_order_relaxed))
            objects[i] = acquire(pool);
        for (size_t i = SHARE; i--;) {
            atomic_store_explicit(held, i, memory_order_relaxed);
            release(pool, objects[i]);
        }
        if (round % 128 == 0)
            usleep(1);
    }
    return NULL;
}

/* Each vanished thread took with it what it held, and at most one more in its call. */
static void exhaust_and_refill(void) {
    void *objects[CAPACITY + 1];
    size_t count = weir_acquire_some(pool, objects, LENGTH(objects)), accounted = count;
    for (size_t i = 0; i < THREADS; i++)
        accounted += held_by[i];
    CHECK(accounted <= CAPACITY && accounted >= CAPACITY - THREADS);
    CHECK_EQ(weir_release_many(pool, objects, count), 0);
    check_room(pool, count);
    if (count)
        on_new_thread(use_once, pool);
    check_room(pool, count);
}

static void while_threads_work(void) {
    pool = CREATE(.capacity = CAPACITY, .cache_size = SHARE / 4);
    working = true;
    pthread_t threads[THREADS];
    for (size_t i = 0; i < THREADS; i++)
        threads[i] = thread_start(work, &held_by[i]);
    for (int i = 0; i < 500; i++)
        in_child(exhaust_and_refill);
    working = false;
    for (size_t i = 0; i < THREADS; i++)
        thread_join(threads[i]);
    check_room(pool, CAPACITY);
    destroy(pool);
}

static void find_all(void) {
    check_room(pool, 1000);
    destroy(pool);
}

static void with_objects_in_other_caches(void) {
    pool = CREATE(.capacity = 1000);
    struct worker worker;
    worker_start(&worker);
    worker_call(&worker, use_once, pool);
    in_child(find_all);
    find_all();
    worker_stop(&worker);
}

#ifdef WEIR_HAS_INLINE_THREAD_
static weir_pool *other_pool;

/* As a thread's first acquire from a pool does, before the library has heard of it. */
static void *stop_in_a_first_pop(void *unused) {
    struct weir_front_ *place;
    use_once(other_pool);
    CHECK(weir_find_front_(pool, &place) && !weir_pop_(place, &unused));
    return NULL;
}

static void *use_both(void *unused) {
    use_once(other_pool);
    check_room(pool, 1000);
    return unused;
}

static void inherit_that_place(void) {
    on_new_thread(use_both, NULL);
}
#endif

static void in_a_threads_first_acquire(void) {
#ifdef WEIR_HAS_INLINE_THREAD_
    pool = CREATE(.capacity = 1000);
    other_pool = CREATE(.capacity = 1000);
    struct worker worker;
    worker_start(&worker);
    worker_call(&worker, stop_in_a_first_pop, NULL);
    in_child(inherit_that_place);
#else
    skip("hits are not inline here");
#endif
}

static void *awaited;

static void release_to_nobody(void) {
    CHECK_EQ(stats_of(pool).waiters, 0);
    release(pool, awaited);
    check_room(pool, 1);
    destroy(pool);
}

static void while_a_thread_waits(void) {
    pool = CREATE(.capacity = 1);
    awaited = acquire(pool);
    struct sleeper sleeper;
    sleeper_start(&sleeper, pool);
    in_child(release_to_nobody);
    release(pool, awaited);
    release(pool, sleeper_join(&sleeper, 0));
    destroy(pool);
}

static int construct_nothing(void *object, void *context) {
    (void)object, (void)context;
    return 0;
}

static void while_room_is_kept(void) {
    pool = CREATE(.capacity = 1, .construct = construct_nothing);
    void *object = acquire(pool);
    struct request request;
    request_queue(&request, pool);
    CHECK(!weir_discard(pool, object) && request.error == EAGAIN);
    in_child(release_to_nobody);
    check_room(pool, 0);
    destroy(pool);
}

static weir_bufpool *buffers;
static weir_buf whole_budget;
static struct request notice;

static void release_the_buffer_to_nobody(void) {
    weir_buf_release(&whole_budget);
    CHECK_EQ(notice.answers, 0);
    CHECK_EQ(weir_buf_acquire(buffers, 4096, &whole_budget), 0);
}

static void while_a_buffer_is_awaited(void) {
    CHECK((buffers = weir_bufpool_create(&(weir_bufpool_config){.budget = 4096})));
    CHECK_EQ(weir_buf_acquire(buffers, 4096, &whole_budget), 0);
    request_init(&notice);
    CHECK_EQ(weir_bufpool_notify(buffers, 4096, &notice.waiter), EINPROGRESS);
    in_child(release_the_buffer_to_nobody);
    weir_buf_release(&whole_budget);
    CHECK_EQ(notice.answers, 1);
    CHECK_EQ(weir_bufpool_destroy(buffers), 0);
}

static void use_a_new_pool(void) {
    weir_pool *own = CREATE(.capacity = 100);
    use_once(own);
    destroy(own);
}

static void *churn_pools(void *unused) {
    while (working)
        use_a_new_pool();
    return unused;
}

static void while_pools_come_and_go(void) {
    working = true;
    pthread_t thread = thread_start(churn_pools, NULL);
    for (int i = 0; i < 100; i++)
        in_child(use_a_new_pool);
    working = false;
    thread_join(thread);
}

static int construct_by_forking(void *object, void *context) {
    (void)object, (void)context;
    in_child(use_a_new_pool);
    return 0;
}

/* A pool of helper processes does this. */
static void from_a_hook(void) {
    pool = CREATE(.construct = construct_by_forking, .capacity = 2);
    check_room(pool, 2);
    destroy(pool);
}

static atomic_bool constructing;

static int construct_until_told(void *object, void *context) {
    (void)object, (void)context;
    constructing = true;
    AWAIT(!constructing);
    return 0;
}

static void destruct_only_if_built(void *object, void *context) {
    (void)object, (void)context;
    CHECK(!constructing);
}

static void destroy_the_pool(void) {
    destroy(pool);
}

static void while_an_object_is_half_built(void) {
    pool = CREATE(.construct = construct_until_told, .destruct = destruct_only_if_built);
    pthread_t thread = thread_start(use_once, pool);
    AWAIT(constructing);
    in_child(destroy_the_pool);
    constructing = false;
    thread_join(thread);
    destroy(pool);
}

MAIN(CASE(while_threads_work), CASE(while_an_object_is_half_built),
     CASE(with_objects_in_other_caches), CASE(while_a_thread_waits), CASE(while_room_is_kept),
     CASE(while_a_buffer_is_awaited), CASE(while_pools_come_and_go), CASE(from_a_hook),
     CASE(in_a_threads_first_acquire))

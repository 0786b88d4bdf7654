/* An allocator's fork handlers may run before the library's, and then hold the lock that a thread
 * inside the allocator is waiting for. So a fork must not wait for such a thread. Here each call to
 * an allocator stands still until another thread has forked, and the child has used everything. The
 * linker sends the library's own calls here. */
#include "cases.h"
#include "pools.h"
#include <weir/account.h>
#include <weir/cache.h>
#include <weir/heap.h>
#include <weir/monitor.h>

enum { CAPACITY = 3000, CACHES = 100, ACCOUNTS = 60 };

static struct worker forker;
static _Thread_local bool armed;
static size_t forks;
static void (*check_in_child)(void);

static void *fork_and_check(void *unused) {
    pid_t child = fork();
    CHECK(child >= 0);
    if (!child) {
        alarm(60); /* a hung child must not outlive the test */
        if (check_in_child)
            check_in_child();
        _exit(0);
    }
    int status;
    CHECK(waitpid(child, &status, 0) == child && !status);
    forks++;
    return unused;
}

static void inside_an_allocator(void) {
    if (armed)
        worker_call(&forker, fork_and_check, NULL);
}

void *__real_aligned_alloc(size_t alignment, size_t size);
void __real_free(void *block);
int __real_pthread_create(pthread_t *, const pthread_attr_t *, void *(*)(void *), void *);

void *__wrap_aligned_alloc(size_t alignment, size_t size) {
    inside_an_allocator();
    return __real_aligned_alloc(alignment, size);
}

void __wrap_free(void *block) {
    if (block)
        inside_an_allocator();
    __real_free(block);
}

/* It allocates the new thread's table of thread-local variables. */
int __wrap_pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*run)(void *),
                          void *argument) {
    inside_an_allocator();
    return __real_pthread_create(thread, attributes, run, argument);
}

static void arm(void) {
    alarm(100);
    worker_start(&forker);
    armed = true;
}

static weir_pool *pool;
static void *objects[CAPACITY + 1];
static size_t held;

/* The call that stood still may count as using one object. */
static void exhaust_the_pool(void) {
    size_t count = weir_acquire_some(pool, objects + held, LENGTH(objects) - held);
    CHECK(held + count <= CAPACITY && held + count >= CAPACITY - 1);
    CHECK(least_gap(objects, held + count) >= 64);
    CHECK_EQ(weir_release_many(pool, objects, held + count), 0);
    weir_trim(pool, 0);
    CHECK_EQ(stats_of(pool).built, CAPACITY - held - count);
}

static void live_through(weir_config config) {
    config.capacity = CAPACITY;
    arm();
    pool = create(config);
    check_in_child = exhaust_the_pool;
    weir_cache *caches[CACHES];
    for (size_t i = 0; i < CACHES; i++)
        CHECK((caches[i] = weir_cache_open(pool)));
    for (; held < CAPACITY; held++)
        objects[held] = acquire(pool);
    CHECK_FAILS(weir_acquire(pool), ENOBUFS); /* a drain, which makes the batches smaller */
    while (held)
        release(pool, objects[--held]);
    for (size_t i = 0; i < CACHES; i++)
        weir_cache_close(caches[i]);
    check_in_child = NULL;
    destroy(pool);
    CHECK(forks > 300);
}

static void a_pool_on_malloc(void) {
    live_through((weir_config){.object_size = 64});
}

static void *allocate(size_t size, size_t alignment, void *context) {
    (void)context;
    return __wrap_aligned_alloc(alignment, size);
}

static void deallocate(void *block, size_t size, size_t alignment, void *context) {
    (void)size, (void)alignment, (void)context;
    __wrap_free(block);
}

static void a_pool_on_the_users_allocator(void) {
    static const weir_allocator allocator = {allocate, deallocate, NULL};
    live_through((weir_config){.object_size = 64, .allocator = &allocator});
}

static weir_heap *heap;

static void use_the_heap(void) {
    for (size_t size = 1; size < MIB; size *= 2)
        CHECK_EQ(weir_free(heap, memset(weir_alloc(heap, size), 1, size)), 0);
}

static void a_heap(void) {
    arm();
    CHECK((heap = weir_heap_create(&(weir_heap_config){.budget = 256 * MIB})));
    check_in_child = use_the_heap;
    for (size_t i = 0; i < CAPACITY; i++)
        CHECK((objects[i] = weir_alloc(heap, i % 20 ? 16 + i % 5 * 100 : 200 * KIB)));
    for (size_t i = 0; i < CAPACITY; i++)
        CHECK_EQ(weir_free(heap, objects[i]), 0);
    weir_heap_trim(heap, 0);
    check_in_child = NULL;
    CHECK_EQ(weir_heap_destroy(heap), 0);
    CHECK(forks > 5);
}

static weir_bufpool *buffers;

static void use_the_buffers(void) {
    weir_account *account = weir_account_open(buffers, &(weir_account_config){.name = "child"});
    weir_buf buf;
    CHECK(account && !weir_account_acquire(account, 1000, &buf));
    weir_buf_release(&buf);
    weir_account_close(account);
}

static void buffers_and_accounts(void) {
    static weir_buf bufs[600];
    weir_account *accounts[ACCOUNTS];
    struct request waiting[ACCOUNTS];
    arm();
    CHECK((buffers = weir_bufpool_create(&(weir_bufpool_config){.budget = 64 * MIB})));
    check_in_child = use_the_buffers;
    for (size_t i = 0; i < ACCOUNTS; i++) {
        weir_account_config config = {.name = "tenant", .limit = 10 * (KIB << i % 3)};
        CHECK((accounts[i] = weir_account_open(buffers, &config)));
        for (size_t j = 0; j < 10; j++)
            CHECK_EQ(weir_account_acquire(accounts[i], KIB << i % 3, &bufs[10 * i + j]), 0);
        request_init(&waiting[i]);
        CHECK_EQ(weir_account_notify(accounts[i], KIB, &waiting[i].waiter), EINPROGRESS);
    }
    for (size_t i = 0; i < LENGTH(bufs); i++)
        weir_buf_release(&bufs[i]);
    for (size_t i = 0; i < ACCOUNTS; i++)
        weir_account_close(accounts[i]);
    weir_bufpool_trim(buffers, 0);
    check_in_child = NULL;
    CHECK_EQ(weir_bufpool_destroy(buffers), 0);
    CHECK(forks > 5);
}

static void start_and_stop(void) {
    CHECK_EQ(weir_start_maintenance(), 0);
    CHECK_EQ(weir_stop_maintenance(), 0);
    CHECK_EQ(weir_stop_maintenance(), EALREADY);
}

static void the_maintenance_thread(void) {
    arm();
    check_in_child = start_and_stop;
    start_and_stop();
    CHECK_EQ(forks, 3); /* the thread, and its record as that comes and goes */
}

MAIN(CASE(a_pool_on_malloc), CASE(a_pool_on_the_users_allocator), CASE(a_heap),
     CASE(buffers_and_accounts), CASE(the_maintenance_thread))

/* A pool that crosses from one copy of the library to another: the program's, and that of the
 * plugin that $PLUGIN names. Each numbers its own threads, so two threads can have one number. */
#include "cases.h"
#include "copy.h"
#include "pools.h"
#include <dlfcn.h>

enum { CAPACITY = 512 };

static weir_pool *pool;

static void *use_once_through(void *argument) {
    const struct copy *copy = argument;
    void *object = copy->acquire(pool);
    CHECK(object);
    check_unshared(object);
    CHECK_EQ(copy->release(pool, object), 0);
    return object;
}

static void *work_through(void *copy) {
    for (int i = 0; i < 100000; i++)
        use_once_through(copy);
    return NULL;
}

static void *exhaust_through(void *argument) {
    const struct copy *copy = argument;
    void *objects[CAPACITY];
    for (size_t i = 0; i < CAPACITY; i++)
        CHECK((objects[i] = copy->acquire(pool)));
    CHECK_FAILS(copy->acquire(pool), ENOBUFS);
    CHECK(least_gap(objects, CAPACITY) >= 64);
    for (size_t i = 0; i < CAPACITY; i++)
        CHECK_EQ(copy->release(pool, objects[i]), 0);
    return NULL;
}

static weir_pool *create_through(const struct copy *copy) {
    weir_config config = {.object_size = 64, .capacity = CAPACITY, .initial = CAPACITY};
    weir_pool *created = copy->create(&config);
    CHECK(created);
    return created;
}

static void cross(struct copy *maker, struct copy *guest) {
    struct worker first, second;
    worker_start(&first);
    worker_start(&second);
    /* Each becomes its copy's first thread. */
    weir_pool *guests_own = pool = create_through(guest);
    worker_call(&second, use_once_through, guest);
    pool = create_through(maker);
    void *cached = worker_call(&first, use_once_through, maker);
    CHECK(worker_call(&second, use_once_through, guest) != cached);
    CHECK(worker_call(&first, use_once_through, maker) == cached);
    worker_call(&second, exhaust_through, guest);
    worker_stop(&first);
    worker_stop(&second);

    pthread_t threads[4];
    for (size_t i = 0; i < LENGTH(threads); i++)
        threads[i] = thread_start(work_through, i % 2 ? maker : guest);
    for (size_t i = 0; i < LENGTH(threads); i++)
        thread_join(threads[i]);
    on_new_thread(exhaust_through, guest);
    on_new_thread(exhaust_through, maker);
    CHECK_EQ(maker->destroy(pool), 0);
    CHECK_EQ(guest->destroy(guests_own), 0);

    weir_heap *heap = maker->create_heap(&(weir_heap_config){0});
    CHECK(heap && !weir_free(heap, weir_alloc(heap, 64)) && weir_alloc(heap, 64));
    CHECK_EQ(guest->destroy_heap(heap), 1);
}

static struct copy program = THIS_COPY;

static void *plugin;

static struct copy *load_plugin(void) {
    CHECK((plugin = dlopen(getenv("PLUGIN"), RTLD_NOW)));
    struct copy *copy = dlsym(plugin, "plugin_copy");
    CHECK(copy && copy->create != program.create);
    return copy;
}

static void from_the_program_to_a_plugin(void) {
    cross(&program, load_plugin());
}

static void from_a_plugin_to_the_program(void) {
    cross(load_plugin(), &program);
}

static void an_account_outlives_the_plugin_that_opened_it(void) {
    weir_bufpool *buffers = weir_bufpool_create(&(weir_bufpool_config){0});
    weir_account_config config = {0};
    CHECK(buffers && load_plugin()->open_account(buffers, &config));
    CHECK(!dlclose(plugin) && !dlopen(getenv("PLUGIN"), RTLD_NOW | RTLD_NOLOAD));
    CHECK_EQ(weir_bufpool_destroy(buffers), 0);
}

static int construct_nothing(void *object, void *context) {
    (void)object, (void)context;
    return 0;
}

static void a_cancel_in_a_plugin_runs_the_callback_that_it_answers(void) {
    struct request first, second;
    pool = CREATE(.construct = construct_nothing, .capacity = 1);
    void *object = acquire(pool);
    request_queue(&first, pool);
    request_queue(&second, pool);
    CHECK_EQ(weir_discard(pool, object), 0);
    CHECK(first.error == EAGAIN && !second.answers);
    CHECK(!load_plugin()->cancel(&first.waiter));
    CHECK_EQ(second.error, EAGAIN);
    CHECK(!weir_waiter_cancel(&second.waiter));
    destroy(pool);
    CHECK_EQ(second.answers, 1);
}

static pid_t forked = -1;

static int construct_by_forking(void *object, void *context) {
    (void)object, (void)context;
    if (forked < 0)
        CHECK((forked = fork()) >= 0);
    return 0;
}

/* The child must know the construction for its own thread's, whichever copy listed it. */
static void a_construct_forks_in_a_plugins_call(void) {
    pool = CREATE(.construct = construct_by_forking, .capacity = 2);
    void *first = load_plugin()->acquire(pool), *second = acquire(pool);
    CHECK(first && first != second);
    CHECK_FAILS(weir_acquire(pool), ENOBUFS);
    if (!forked)
        _exit(0);
    int status;
    CHECK(waitpid(forked, &status, 0) == forked && !status);
}

static struct request later, withdrawn;

static void cancel_in_the_plugin(weir_waiter *waiter, void *object, int error) {
    const struct copy *guest = waiter->context;
    CHECK(!error && guest->cancel(&withdrawn.waiter) && !later.answers);
    release(pool, object);
}

static void release_at_once(weir_waiter *waiter, void *object, int error) {
    request_ready(waiter, object, error);
    release(pool, object);
}

static void wait_in_the_plugin(weir_waiter *waiter, void *object, int error) {
    const struct copy *guest = waiter->context;
    void *another;
    CHECK(!error && weir_waiter_cancel(&withdrawn.waiter));
    CHECK_EQ(guest->acquire_timed(pool, 20000 * MILLISECOND, &another), 0);
    release(pool, another);
    release(pool, object);
}

/* One call answers two waiters, and the first one's callback calls the plugin. */
static void a_plugin_runs_the_programs_callbacks_early_only_to_wait(void) {
    weir_waiter firsts[] = {{.ready = cancel_in_the_plugin, .context = load_plugin()},
                            {.ready = wait_in_the_plugin, .context = load_plugin()}};
    for (size_t i = 0; i < LENGTH(firsts); i++) {
        pool = CREATE(.capacity = 2);
        void *none;
        CHECK(acquire(pool) && acquire(pool));
        CHECK_EQ(weir_acquire_async(pool, &firsts[i], &none), EINPROGRESS);
        request_init(&later);
        later.waiter.ready = release_at_once;
        CHECK_EQ(weir_acquire_async(pool, &later.waiter, &none), EINPROGRESS);
        request_queue(&withdrawn, pool);
        CHECK_EQ(weir_release_all(pool), 2);
        CHECK(later.answers == 1 && !withdrawn.answers);
        destroy(pool);
    }
}

MAIN(CASE(from_the_program_to_a_plugin), CASE(from_a_plugin_to_the_program),
     CASE(a_construct_forks_in_a_plugins_call), CASE(an_account_outlives_the_plugin_that_opened_it),
     CASE(a_cancel_in_a_plugin_runs_the_callback_that_it_answers),
     CASE(a_plugin_runs_the_programs_callbacks_early_only_to_wait))

/* A pool's whole life, with each call to the system failing in turn. */
#include "cases.h"
#include "inject.h"
#include "pools.h"

enum { CAPACITY = 600 };

static weir_config config;
static weir_pool *pool;
static void *objects[CAPACITY];
static size_t held, alive;

static int construct(void *object, void *context) {
    (void)object, (void)context;
    alive++;
    return 0;
}

static void destruct(void *object, void *context) {
    (void)object, (void)context;
    alive--;
}

static bool intact(void) {
    return weir_in_use(pool) == held && (!config.construct || stats_of(pool).built == alive);
}

static void hold(size_t count) {
    for (; count--; held++)
        memset(objects[held], (int)held, config.object_size);
}

static void release_down_to(size_t count) {
    while (held > count) {
        held--;
        CHECK(all_bytes_are(objects[held], config.object_size, (unsigned char)held));
        release(pool, objects[held]);
    }
}

static void *acquire_one(void *unused) {
    MUST_RECOVER(ERROR_OF(objects[held] = weir_acquire(pool)), intact());
    hold(1);
    return unused;
}

static void acquire_in_every_way(void) {
    weir_cache *cache;
    MUST_RECOVER(ERROR_OF(cache = weir_cache_open(pool)), intact());
    for (int i = 0; i < 20; i++) {
        acquire_one(NULL);
        MUST_RECOVER(ERROR_OF(objects[held] = weir_cache_acquire(cache)), intact());
        hold(1);
    }
    weir_cache_close(cache);
    MUST_RECOVER(weir_acquire_many(pool, objects + held, 100), intact());
    hold(100);
    size_t got = weir_acquire_some(pool, objects + held, 200);
    if (got < 200)
        excuse(errno);
    hold(got);
}

static void trim(void) {
    weir_stats before = stats_of(pool);
    size_t trimmed = weir_trim(pool, 0);
    CHECK(stats_of(pool).built == before.built - trimmed && intact());
}

static void serve_a_waiter(void) {
    struct request request;
    request_queue(&request, pool);
    CHECK_EQ(weir_set_capacity(pool, CAPACITY), 0);
    CHECK_EQ(request.answers, 1);
    if (request.error == ENOMEM)
        excuse(request.error);
    if (request.error)
        MUST_RECOVER(weir_acquire_async(pool, &request.waiter, &request.object), intact());
    release(pool, request.object);
}

static void wait_in_every_way(void) {
    release_down_to(10);
    if (weir_set_capacity(pool, held)) {
        /* Then only our next acquire or release can empty our cache. */
        CHECK(membarrier_failed());
        use_once(pool);
        CHECK_EQ(weir_set_capacity(pool, held), 0);
    }
    void *none;
    int error = weir_acquire_timed(pool, MILLISECOND / 10, &none);
    if (error != ETIMEDOUT)
        excuse(error);

    serve_a_waiter();
}

static void whole_life(void) {
    MUST_RECOVER(ERROR_OF(pool = weir_create(&config)), alive == 0);
    MUST_RECOVER(weir_reserve(pool, 20), intact());
    acquire_in_every_way();
    wait_in_every_way();
    struct worker worker;
    worker_start(&worker);
    worker_call(&worker, acquire_one, NULL);
    CHECK_EQ(weir_discard(pool, objects[--held]), 0);
    trim();
    acquire_in_every_way();
    release_down_to(0);
    trim();

    stop_failing();
    worker_call(&worker, use_once, pool);
    worker_stop(&worker);
    check_room(pool, CAPACITY);
    weir_trim(pool, 0);
    CHECK(config.memory || stats_of(pool).bytes_committed == 0);
    destroy(pool);
    CHECK_EQ(alive, 0);
}

static void run_with(weir_config chosen) {
    config = chosen;
    fail_each_call(whole_life);
}

static void unbounded(void) {
    static const char prototype[5000] = "p";
    run_with((weir_config){.name = "jobs", .object_size = 5000, .prototype = prototype});
}

static void bounded(void) {
    run_with((weir_config){.object_size = 64, .initial = 5, .capacity = 400, .cache_size = 4096});
}

static void constructed(void) {
    run_with((weir_config){
        .object_size = 1000, .initial = 3, .construct = construct, .destruct = destruct});
}

static void aligned(void) {
    run_with((weir_config){
        .object_size = 100, .alignment = 16 * KIB, .growth = WEIR_GROW_STEP, .grow_step = 50});
}

static void own_memory(void) {
    static char memory[CAPACITY * 256];
    run_with((weir_config){.object_size = 64, .memory = memory, .memory_size = sizeof memory});
}

/* The room that a raised capacity makes needs new memory, on the waiter's behalf. */
static void grow_for_a_waiter(void) {
    MUST_RECOVER(ERROR_OF(pool = weir_create(&config)), true);
    acquire_one(NULL);
    serve_a_waiter();
    release_down_to(0);
    destroy(pool);
}

static void waiter(void) {
    config = (weir_config){.object_size = MIB, .capacity = 1};
    fail_each_call(grow_for_a_waiter);
}

MAIN(CASE(unbounded), CASE(bounded), CASE(constructed), CASE(aligned), CASE(own_memory),
     CASE(waiter))

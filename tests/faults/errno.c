/* A call that succeeds leaves errno alone, whatever failed on the way. */
#include "cases.h"
#include "inject.h"
#include "pools.h"

/* Nothing in the library has a reason to set this one. */
enum { EARLIER = ENOTTY };

/* Gives whether the call succeeded. */
#define TRY(succeeded) (errno = EARLIER, (succeeded) && (CHECK_EQ(errno, EARLIER), true))
#define MUST(succeeded) CHECK(TRY(succeeded))

enum { COUNT = 700 };

static weir_config config;
static weir_pool *pool;

/* These are each a thread's first call, which has no cache yet. */
static void *release_first(void *object) {
    MUST(!weir_release(pool, object));
    return NULL;
}

static void *release_many_first(void *object) {
    MUST(!weir_release_many(pool, &object, 1));
    return NULL;
}

static void *acquire_first(void *object) {
    return TRY((object = weir_acquire(pool))) ? object : NULL;
}

static void *wait_first(void *object) {
    return TRY(!weir_acquire_timed(pool, MILLISECOND, &object)) ? object : NULL;
}

static void use_a_cache(void) {
    weir_cache *cache;
    void *object;
    if (!TRY((cache = weir_cache_open(pool))))
        return;
    if (TRY((object = weir_cache_acquire(cache))))
        MUST(!weir_cache_release(cache, object));
    MUST((object = weir_cache_try_acquire(cache), true));
    MUST(!weir_cache_release(cache, object));
    MUST((weir_cache_close(cache), true));
}

static void use_a_waiter(void *object) {
    struct request request;
    request_init(&request);
    void *at_once;
    if (!TRY(!weir_set_capacity(pool, 1)))
        return;
    for (int round = 0; round < 2; round++) {
        MUST(weir_acquire_async(pool, &request.waiter, &at_once) == EINPROGRESS);
        MUST(round ? !weir_discard(pool, object) : weir_waiter_cancel(&request.waiter));
    }
}

static void whole_life(void) {
    static void *objects[COUNT];
    if (!TRY((pool = weir_create(&config))))
        return;
    on_new_thread(release_first, on_new_thread(acquire_first, NULL));
    on_new_thread(release_many_first, on_new_thread(wait_first, NULL));
    use_a_cache();
    if (TRY(!weir_acquire_many(pool, objects, COUNT)))
        MUST(!weir_release_many(pool, objects, COUNT));
    MUST((weir_trim(pool, 0), true));
    (void)TRY(!weir_reserve(pool, COUNT));
    (void)TRY(weir_acquire_some(pool, objects, COUNT) == COUNT);
    MUST((weir_release_all(pool), true));
    void *object = acquire_first(NULL);
    if (object)
        use_a_waiter(object);
    MUST((weir_shutdown(pool), stats_of(pool), weir_release_all(pool), true));
    MUST(!weir_destroy(pool));
}

static void unbounded(void) {
    config = (weir_config){.object_size = 1000};
    fail_each_call(whole_life);
}

static void bounded_with_huge_pages(void) {
    config = (weir_config){
        .object_size = 200, .alignment = 256, .capacity = COUNT, .flags = WEIR_HUGE_PAGES};
    fail_each_call(whole_life);
}

MAIN(CASE(unbounded), CASE(bounded_with_huge_pages))

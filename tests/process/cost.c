/* A call costs what it does, not what the pool holds or once held, and keeps the lock for a bounded
 * time. Each call is metered in a pool of one size, and in one of ten times that. */
#include "cases.h"
#include "meter.h"
#include "pools.h"

struct call {
    const char *name;
    struct meter (*run)(size_t size);
};

/* Twice, and a little for rounding: what grows with the size would be ten times. */
static bool is_flat(const char *name, const char *what, size_t small, size_t large) {
    bool flat = large <= 2 * small + 200;
    printf("%s %s: %s %zu blocks, then %zu\n", flat ? "ok  " : "FAIL", name, what, small, large);
    return flat;
}

/* `times` is how much more work the larger pool asks for. */
static void check_calls(const struct call *calls, size_t count, size_t size, size_t times) {
    bool all_flat = true;
    for (const struct call *call = calls; call < calls + count; call++) {
        struct meter small = call->run(size), large = call->run(10 * size);
        all_flat &= is_flat(call->name, "runs", small.blocks, large.blocks / times);
        all_flat &= is_flat(call->name, "locks for", small.longest_hold, large.longest_hold);
    }
    fflush(stdout);
    CHECK(all_flat);
}

static void destruct_nothing(void *object, void *context) {
    (void)object, (void)context;
}

/* All of its objects have been used, and are free. */
static weir_pool *used_pool(weir_config config, size_t size) {
    config.object_size = 12;
    config.capacity = size;
    weir_pool *pool = create(config);
    release_each(pool, acquire_each(pool, size), size);
    return pool;
}

static struct meter finish(weir_pool *pool, struct meter reading) {
    weir_release_all(pool);
    destroy(pool);
    return reading;
}

/* The first may put the free objects in order, once. */
static struct meter trim_three(weir_pool *pool, size_t size) {
    CHECK_EQ(weir_trim(pool, size - 1), 1);
    return finish(pool, METERED(CHECK_EQ(weir_trim(pool, size - 4), 3)));
}

static struct meter trim_three_used(size_t size) {
    return trim_three(used_pool((weir_config){0}, size), size);
}

static struct meter trim_three_unused(size_t size) {
    return trim_three(CREATE(.object_size = 12, .initial = size), size);
}

static struct meter trim_none(size_t size) {
    weir_pool *pool = used_pool((weir_config){0}, size);
    weir_trim(pool, 0);
    return finish(pool, METERED(weir_trim(pool, 0)));
}

static struct meter lower_by_three(size_t size) {
    weir_pool *pool = used_pool((weir_config){0}, size);
    CHECK_EQ(weir_set_capacity(pool, size - 1), 0);
    return finish(pool, METERED(CHECK_EQ(weir_set_capacity(pool, size - 4), 0)));
}

static struct meter build_three_after_a_trim(size_t size) {
    weir_pool *pool = used_pool((weir_config){0}, size);
    weir_trim(pool, 0);
    return finish(pool, METERED(CHECK_EQ(weir_reserve(pool, 3), 0)));
}

static struct meter discard_one_and_replace_it(size_t size) {
    weir_pool *pool = CREATE(.object_size = 12, .capacity = size);
    free(acquire_each(pool, size - 1));
    void *last = acquire(pool);
    CHECK_FAILS(weir_acquire(pool), ENOBUFS);
    return finish(pool, METERED(weir_discard(pool, last); acquire(pool); stats_of(pool)));
}

static void small_calls_in_a_large_pool(void) {
    static const struct call calls[] = {
        CASE(trim_three_used), CASE(trim_three_unused),        CASE(trim_none),
        CASE(lower_by_three),  CASE(build_three_after_a_trim), CASE(discard_one_and_replace_it),
    };
    check_calls(calls, LENGTH(calls), 30000, 1);
}

static struct meter trim_all(size_t size) {
    weir_pool *pool = used_pool((weir_config){0}, size);
    return finish(pool, METERED(weir_trim(pool, 0)));
}

static struct meter trim_half_with_destruct(size_t size) {
    weir_pool *pool = used_pool((weir_config){.destruct = destruct_nothing}, size);
    return finish(pool, METERED(weir_trim(pool, size / 2)));
}

static struct meter lower_to_ten(size_t size) {
    weir_pool *pool = used_pool((weir_config){.cache_size = WEIR_NO_CACHE}, size);
    return finish(pool, METERED(CHECK_EQ(weir_set_capacity(pool, 10), 0)));
}

static struct meter reserve_all(size_t size) {
    weir_pool *pool = CREATE(.object_size = 12);
    return finish(pool, METERED(CHECK_EQ(weir_reserve(pool, size), 0)));
}

static struct meter reserve_all_again(size_t size) {
    weir_pool *pool = used_pool((weir_config){0}, size);
    weir_trim(pool, 0);
    return finish(pool, METERED(CHECK_EQ(weir_reserve(pool, size), 0)));
}

static struct meter acquire_all_singly(size_t size) {
    weir_pool *pool = CREATE(.object_size = 12);
    return finish(pool, METERED(free(acquire_each(pool, size))));
}

static struct meter run_dry(size_t size) {
    weir_pool *pool = used_pool((weir_config){0}, size);
    weir_trim(pool, size - 1);
    return finish(pool, METERED(while (weir_acquire(pool)) continue));
}

static struct meter release_all(size_t size) {
    weir_pool *pool = CREATE(.object_size = 12);
    free(acquire_each(pool, size));
    return finish(pool, METERED(CHECK_EQ(weir_release_all(pool), size)));
}

static void long_calls_go_in_steps(void) {
    static const struct call calls[] = {
        CASE(trim_all),          CASE(trim_half_with_destruct),
        CASE(lower_to_ten),      CASE(reserve_all),
        CASE(reserve_all_again), CASE(acquire_all_singly),
        CASE(run_dry),           CASE(release_all),
    };
    check_calls(calls, LENGTH(calls), 30000, 10);
}

enum { MOST_CACHES = 5000 };

static weir_cache *caches[MOST_CACHES];

static void open_caches(weir_pool *pool, size_t count) {
    for (size_t i = 0; i < count; i++)
        CHECK((caches[i] = weir_cache_open(pool)));
}

static struct meter open_and_close_one_more(size_t size) {
    weir_pool *pool = CREATE(.cache_size = 4);
    open_caches(pool, size);
    return finish(pool, METERED(weir_cache_close(weir_cache_open(pool));
                                weir_cache_close(caches[0]); weir_cache_close(caches[size / 2])));
}

static struct meter grow_drain_and_count(weir_pool *pool) {
    free(acquire_each(pool, 100));
    weir_trim(pool, 0); /* the first drain may tidy up, once */
    return finish(pool, METERED(release_each(pool, acquire_each(pool, 3000), 3000);
                                weir_trim(pool, 0); weir_in_use(pool)));
}

static struct meter after_caches_were_closed(size_t size) {
    weir_pool *pool = CREATE(.cache_size = 64);
    open_caches(pool, size);
    for (size_t i = 0; i < size; i++)
        weir_cache_close(caches[i]);
    return grow_drain_and_count(pool);
}

static pthread_barrier_t all_have_caches;

static void *use_and_meet(void *pool) {
    use_once(pool);
    pthread_barrier_wait(&all_have_caches);
    return NULL;
}

static struct meter count_after_threads_exited(size_t size) {
    pthread_t threads[500];
    weir_pool *pool = CREATE(.cache_size = 4);
    pthread_barrier_init(&all_have_caches, NULL, (unsigned)size);
    for (size_t i = 0; i < size; i++)
        threads[i] = thread_start(use_and_meet, pool);
    for (size_t i = 0; i < size; i++)
        thread_join(threads[i]);
    weir_trim(pool, 0); /* the first drain may tidy up, once */
    for (int i = 0; i < 20000; i++)
        use_once(pool);
    return finish(pool, METERED(weir_trim(pool, 0); weir_in_use(pool)));
}

static void caches_that_are_gone_cost_nothing(void) {
    static const struct call calls[] = {CASE(open_and_close_one_more),
                                        CASE(after_caches_were_closed)};
    check_calls(calls, LENGTH(calls), MOST_CACHES / 10, 1);
    check_calls(&(struct call)CASE(count_after_threads_exited), 1, 50, 1);
}

static struct request requests[100000];

static weir_pool *pool_with_waiters(size_t count, void **object) {
    weir_pool *pool = CREATE(.capacity = 1);
    *object = acquire(pool);
    for (size_t i = 0; i < count; i++)
        request_queue(&requests[i], pool);
    return pool;
}

static struct meter serve_cancel_and_queue_one(size_t size) {
    void *object;
    weir_pool *pool = pool_with_waiters(size, &object);
    struct meter reading =
        METERED(release(pool, object); CHECK(weir_waiter_cancel(&requests[size / 2].waiter));
                request_queue(&requests[size / 2], pool); stats_of(pool));
    weir_shutdown(pool);
    return finish(pool, reading);
}

static struct meter serve_all(size_t size) {
    void *object;
    weir_pool *pool = pool_with_waiters(size, &object);
    struct meter reading = METERED(CHECK_EQ(weir_set_capacity(pool, size + 1), 0));
    CHECK(requests[size - 1].object);
    return finish(pool, reading);
}

static struct meter shut_all_out(size_t size) {
    void *object;
    weir_pool *pool = pool_with_waiters(size, &object);
    struct meter reading = METERED(weir_shutdown(pool));
    CHECK_EQ(requests[size - 1].error, ECANCELED);
    return finish(pool, reading);
}

static bool server_is_up;

static int connect_if_up(weir_pool *pool, void *object, void *context) {
    (void)context;
    return server_is_up ? weir_constructed(pool, object, 0) : 0;
}

static int is_dead(void *object, void *context) {
    (void)object, (void)context;
    return !server_is_up;
}

/* Each waiter that is handed a dead object goes back to its place. */
static struct meter serve_dead_objects(size_t size) {
    server_is_up = true;
    weir_pool *pool = CREATE(.capacity = size, .initial = size, .max_constructing = 1,
                             .start_construct = connect_if_up, .validate = is_dead);
    free(acquire_each(pool, size));
    server_is_up = false;
    for (size_t i = 0; i < 3 * size; i++)
        request_queue(&requests[i], pool);
    struct meter reading = METERED(CHECK_EQ(weir_release_all(pool), size));
    CHECK_EQ(stats_of(pool).invalid, size);
    return finish(pool, reading);
}

static void a_long_queue_of_waiters(void) {
    check_calls(&(struct call)CASE(serve_dead_objects), 1, 500, 10);
    static const struct call calls[] = {CASE(serve_all), CASE(shut_all_out)};
    check_calls(&(struct call)CASE(serve_cancel_and_queue_one), 1, LENGTH(requests) / 10, 1);
    check_calls(calls, LENGTH(calls), LENGTH(requests) / 10, 10);
}

static void hit(weir_pool *pool, weir_cache *cache) {
    void *object = cache ? weir_cache_acquire(cache) : weir_acquire(pool);
    CHECK(object);
    CHECK_EQ(cache ? weir_cache_release(cache, object) : weir_release(pool, object), 0);
}

static void check_hits_are_inline(weir_pool *pool, weir_cache *cache) {
    for (int i = 0; i < 20000; i++) /* long enough for caches to reopen */
        hit(pool, cache);
    CHECK_EQ(METERED(hit(pool, cache)).blocks, 0);
}

static void a_hit_is_inline(void) {
#if !defined(__x86_64__) && !defined(__aarch64__)
    skip("weir_acquire() is a call on this processor");
#endif
    static const unsigned flags[] = {0, WEIR_COMPACT, WEIR_UNCHECKED};
    /* Enough pools that the later ones start in a small extent, and then outgrow it. */
    for (size_t i = 0; i < 1800; i++) {
        weir_pool *pool = CREATE(.flags = flags[i % 3], .capacity = i % 2 ? 0 : 20000);
        weir_cache *cache = weir_cache_open(pool);
        use_once(pool);
        if (i % 350 >= 6)
            continue;
        for (int stage = 0; stage < 3; stage++) {
            check_hits_are_inline(pool, NULL);
            check_hits_are_inline(pool, cache);
            if (stage == 0)
                release_each(pool, acquire_each(pool, 15000), 15000);
            else
                weir_trim(pool, 0);
        }
    }
}

static weir_cache *neighbour;
static size_t allowance;

/* Never locks, so it can stand for a thread that runs between any two of our blocks. */
static void be_a_busy_neighbour(void) {
    CHECK(meter.blocks < allowance);
    if (meter.blocks % 500 == 0)
        CHECK_EQ(weir_cache_release(neighbour, weir_cache_try_acquire(neighbour)), 0);
}

static size_t blocks_for_long_call(int which, size_t cache_size, void (*on_block)(void)) {
    enum { SIZE = 20000 };

    static void *objects[SIZE];
    weir_pool *pool = used_pool((weir_config){.cache_size = cache_size}, SIZE);
    neighbour = weir_cache_open(pool);
    meter = (struct meter){.on_block = on_block};
    CHECK(which != 0 || weir_trim(pool, 10) >= SIZE - 11);
    CHECK(which != 1 || !weir_set_capacity(pool, 10));
    CHECK(which != 2 || !weir_acquire_many(pool, objects, SIZE - 1));
    CHECK(which != 3 || weir_acquire_some(pool, objects, SIZE) >= SIZE - 1);
    meter.on_block = NULL;
    return finish(pool, meter).blocks;
}

static void a_long_call_ends_beside_a_busy_neighbour(void) {
    for (int i = 0; i < 8; i++) {
        size_t cache_size = i % 2 ? WEIR_NO_CACHE : 0;
        allowance = 10 * blocks_for_long_call(i / 2, cache_size, NULL);
        blocks_for_long_call(i / 2, cache_size, be_a_busy_neighbour);
    }
}

/* As at the end of each frame, in a pool that is mostly free. */
static void release_all_sorts_only_what_was_used(void) {
    weir_pool *roomy = CREATE(.initial = 100000, .flags = WEIR_TRACK_LIVE);
    size_t whole = METERED(weir_release_all(roomy)).blocks;
    for (int frame = 0; frame < 3; frame++) {
        free(acquire_each(roomy, 100));
        CHECK(METERED(CHECK_EQ(weir_release_all(roomy), 100)).blocks < whole / 20);
    }
    destroy(roomy);
}

MAIN(CASE(small_calls_in_a_large_pool), CASE(release_all_sorts_only_what_was_used),
     CASE(long_calls_go_in_steps), CASE(caches_that_are_gone_cost_nothing),
     CASE(a_long_queue_of_waiters), CASE(a_hit_is_inline),
     CASE(a_long_call_ends_beside_a_busy_neighbour))

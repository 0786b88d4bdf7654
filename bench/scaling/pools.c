/* The scenes and calls of pools and caches.
 *
 * Every scene starts with a pool at its capacity, and all of its objects held. Only the scene of
 * objects varies their number. An open cache or a living thread has been given one to keep. */
#include "scaling.h"

#include <errno.h>
#include <sched.h>
#include <stdlib.h>
#include <weir/cache.h>

enum {
    OBJECTS = 1,
    OPEN = 2,
    CLOSED = 4,
    LIVING = 8,
    EXITED = 16,
    POOLS = 32,
    WAITERS = 64,
    BLOCKED = 128,
    CACHES = OPEN | LIVING,
    HISTORY = CLOSED | EXITED,
    UNRELATED = OBJECTS | HISTORY | POOLS,
    CALM = UNRELATED | CACHES,
    WAITING = WAITERS | BLOCKED,
};

enum { POPULATION = 16000, BURST = 4000 };

static void ignore_leak(const weir_misuse *misuse, void *context) {
    (void)context;
    if (misuse->kind != WEIR_MISUSE_LEAKED)
        die("%s", misuse->message);
}

static const weir_config plain = {.object_size = 24, .on_misuse = ignore_leak};

static weir_pool *pool, **other_pools;
static size_t population, held_count, other_count;
static void **held;
static weir_waiter *waiters;

static weir_stats stats(void) {
    weir_stats now;
    weir_get_stats(pool, &now);
    return now;
}

static void take(size_t n) {
    CHECK(!weir_acquire_many(pool, held + held_count, n));
    held_count += n;
}

static void give(size_t n) {
    held_count -= n;
    CHECK(!weir_release_many(pool, held + held_count, n));
}

static void give_half(void) {
    give(population / 2);
}

static weir_pool *create(size_t objects) {
    weir_config config = plain;
    config.initial = config.capacity = objects;
    weir_pool *made = weir_create(&config);
    CHECK(made);
    return made;
}

static void populate(size_t objects) {
    pool = create(population = objects);
    CHECK((held = calloc(2 * objects + 1, sizeof *held)));
    held_count = 0;
    take(objects);
}

static void with_objects(void) {
    populate(many);
}

static weir_cache *open_with_one_object(void) {
    weir_cache *cache = weir_cache_open(pool);
    CHECK(cache && !weir_cache_release(cache, held[--held_count]));
    return cache;
}

static void with_open_caches(void) {
    populate(POPULATION);
    for (size_t i = 0; i < many; i++)
        open_with_one_object();
}

static void with_closed_caches(void) {
    populate(POPULATION);
    void **caches = held + POPULATION;
    for (size_t i = 0; i < many; i++)
        caches[i] = open_with_one_object();
    for (size_t i = 0; i < many; i++)
        weir_cache_close(caches[i]);
    take(many);
}

static void release_one(size_t thread) {
    (void)thread;
    CHECK(!weir_release(pool, held[--held_count]));
}

static void with_living_threads(void) {
    populate(POPULATION);
    start_threads(release_one, true);
}

static void with_exited_threads(void) {
    with_living_threads();
    join_threads();
    take(many);
}

static void with_pools(void) {
    CHECK((other_pools = calloc(many, sizeof(weir_pool *))));
    for (; other_count < many; other_count++) {
        weir_pool *other = other_pools[other_count] = weir_create(&plain);
        CHECK(other && !weir_release(other, weir_acquire(other)));
    }
    populate(POPULATION);
}

static void keep_answer(weir_waiter *waiter, void *object, int error) {
    (void)waiter, (void)object, (void)error;
}

static void queue(weir_waiter *waiter) {
    void *object;
    waiter->ready = keep_answer;
    CHECK(weir_acquire_async(pool, waiter, &object) == EINPROGRESS);
}

static void with_waiters(void) {
    populate(POPULATION);
    CHECK((waiters = calloc(many, sizeof *waiters)));
    for (size_t i = 0; i < many; i++)
        queue(&waiters[i]);
}

static void block(size_t thread) {
    (void)thread;
    void *object;
    weir_acquire_timed(pool, WEIR_FOREVER, &object);
}

static void with_blocked_threads(void) {
    populate(POPULATION);
    start_threads(block, false);
    while (stats().waiters < many)
        sched_yield();
}

static void tear_down(void) {
    if (pool)
        weir_shutdown(pool);
    join_threads();
    weir_destroy(pool);
    while (other_count)
        weir_destroy(other_pools[--other_count]);
    free(other_pools), free(waiters), free(held);
    other_pools = NULL, waiters = NULL;
}

static void create_and_destroy(void) {
    TIME_OFTEN(weir_pool *made = weir_create(&plain); CHECK(made); weir_destroy(made));
}

static void create_with_initial(void) {
    weir_pool *made;
    TIME(1, made = create(many));
    weir_destroy(made);
}

static void destroy(void) {
    TIME(1, weir_destroy(pool));
    pool = NULL;
}

static void shut_down(void) {
    TIME(1, weir_shutdown(pool));
}

static void take_singly(size_t n) {
    while (n--)
        CHECK((held[held_count++] = weir_acquire(pool)));
}

static void acquire_and_release(void) {
    give_half();
    for (size_t i = 0; i < STRETCHES; i++)
        TIME(BURST, take_singly(BURST); for (size_t j = 0; j < BURST; j++) release_one(0));
}

static void acquire_growing(void) {
    CHECK(!weir_set_capacity(pool, 0));
    TIME(population, take_singly(population));
}

static void acquire_from_another_cache(void) {
    open_with_one_object();
    TIME(1, take_singly(1));
}

static void acquire_failing(void) {
    take(population - held_count);
    TIME_OFTEN(CHECK(!weir_acquire(pool)));
}

static void acquire_without_waiting(void) {
    weir_waiter waiter = {.ready = keep_answer};
    give_half();
    TIME_OFTEN(CHECK(!weir_acquire_timed(pool, WEIR_FOREVER, &held[held_count++]));
               CHECK(!weir_acquire_async(pool, &waiter, &held[held_count++])); give(2));
}

static void time_out(void) {
    void *object;
    TIME_OFTEN(CHECK(weir_acquire_timed(pool, 1, &object) == ETIMEDOUT));
}

static void queue_and_cancel(void) {
    weir_waiter waiter = {0};
    TIME_OFTEN(queue(&waiter); CHECK(weir_waiter_cancel(&waiter)));
}

static void cancel_in_the_middle(void) {
    for (size_t i = 0; i < STRETCHES; i++)
        TIME(1, CHECK(weir_waiter_cancel(&waiters[many / 2 + i])));
}

/* A blocked thread may only be woken, and the next release would then find nothing to do. */
static void serve_singly(void (*serve)(size_t)) {
    for (size_t i = 1; i <= STRETCHES; i++) {
        TIME(1, serve(0));
        while (stats().waiters > many - i)
            sched_yield();
    }
}

static void release_to_a_waiter(void) {
    serve_singly(release_one);
}

static void discard_one(size_t unused) {
    (void)unused;
    CHECK(!weir_discard(pool, held[--held_count]));
}

static void discard(void) {
    TIME_OFTEN(discard_one(0));
}

static void discard_for_a_waiter(void) {
    serve_singly(discard_one);
}

static void acquire_many(void) {
    give(population);
    TIME(1, take(population));
}

static void acquire_too_many(void) {
    give_half();
    TIME(1, CHECK(weir_acquire_many(pool, held + held_count, population / 2 + 1) == ENOBUFS));
}

static void acquire_some(void) {
    give_half();
    TIME(1, CHECK(weir_acquire_some(pool, held + held_count, population) == population / 2));
}

static void release_many(void) {
    TIME(1, give(population));
}

static void release_many_to_waiters(void) {
    TIME(1, give(many));
}

static void release_all(void) {
    TIME(1, CHECK(weir_release_all(pool) == held_count));
}

static void reserve_one(void) {
    CHECK(!weir_set_capacity(pool, 0));
    TIME_OFTEN(CHECK(!weir_reserve(pool, ++population)));
}

static void reserve_many(void) {
    CHECK(!weir_set_capacity(pool, 0));
    TIME(1, CHECK(!weir_reserve(pool, 2 * population)));
}

static void trim_one(void) {
    give_half();
    for (size_t i = 1; i <= STRETCHES; i++)
        TIME(1, CHECK(weir_trim(pool, population - held_count - i) == 1));
}

static void trim_all(void) {
    give(held_count);
    TIME(1, CHECK(weir_trim(pool, 0) == population));
}

/* Every other object stays in use, so no page is free. */
static void trim_scattered(void) {
    for (size_t i = 0; i < population; i += 2)
        CHECK(!weir_release(pool, held[i]));
    TIME(1, CHECK(weir_trim(pool, 0) == population / 2));
}

static void lower_by_one(void) {
    give_half();
    for (size_t i = 1; i <= STRETCHES; i++)
        TIME(1, CHECK(!weir_set_capacity(pool, population - i)));
}

static void lower_by_half(void) {
    give_half();
    TIME(1, CHECK(!weir_set_capacity(pool, held_count)));
}

static void raise_by_one(void) {
    TIME_OFTEN(CHECK(!weir_set_capacity(pool, ++population)));
}

static void raise_for_all(void) {
    TIME(1, CHECK(!weir_set_capacity(pool, population + many)));
}

static void count(void) {
    TIME_OFTEN(CHECK(weir_in_use(pool) == stats().in_use));
}

static void describe(void) {
    weir_config bounded = {.object_size = 24, .capacity = many};
    TIME_OFTEN(CHECK(weir_owns(pool, held[held_count - 1]) && weir_object_size(pool));
               CHECK(weir_alignment(pool) && weir_version());
               CHECK(!weir_config_error(&bounded) && weir_memory_needed(&bounded)));
}

static void walk(void) {
    size_t met = 0;
    TIME(1, for (weir_iter iter = weir_iterate(pool, 0, 1); weir_next(&iter);) met++);
    CHECK(met == held_count);
}

static void start_last_part(void) {
    TIME_OFTEN(weir_iter iter = weir_iterate(pool, 3, 4); CHECK(weir_next(&iter)));
}

static void handles(void) {
    void *object = held[held_count - 1];
    TIME_OFTEN(weir_handle handle = weir_handle_of(pool, object);
               CHECK(weir_resolve(pool, handle) == object && weir_claim(pool, handle) == object));
}

static void open_and_close(void) {
    TIME_OFTEN(weir_cache *cache = weir_cache_open(pool); CHECK(cache); weir_cache_close(cache));
}

static void open_one_more(void) {
    TIME_OFTEN(CHECK(weir_cache_open(pool)));
}

static void cache_burst(weir_cache *cache) {
    void **objects = held + held_count;
    for (size_t i = 0; i < BURST; i++) {
        objects[i] = i % 2 ? weir_cache_try_acquire(cache) : NULL;
        CHECK(objects[i] || (objects[i] = weir_cache_acquire(cache)));
    }
    for (size_t i = 0; i < BURST; i++)
        CHECK(!weir_cache_release(cache, objects[i]));
}

static void use_a_cache(void) {
    give_half();
    weir_cache *cache = weir_cache_open(pool);
    CHECK(cache);
    for (size_t i = 0; i < STRETCHES; i++)
        TIME(BURST, cache_burst(cache));
}

static void short_lived_thread(void) {
    for (size_t i = 0; i < STRETCHES; i++)
        time_thread(release_one);
}

static const struct scene scenes[] = {
    {OBJECTS, "objects", 10000, with_objects},
    {OPEN, "open caches", 50, with_open_caches},
    {CLOSED, "closed caches", 50, with_closed_caches},
    {LIVING, "threads", 10, with_living_threads},
    {EXITED, "exited threads", 10, with_exited_threads},
    {POOLS, "other pools", 50, with_pools},
    {WAITERS, "waiters", 100, with_waiters},
    {BLOCKED, "blocked threads", 10, with_blocked_threads},
    {0},
};

/* A call that must know how many objects are free has to look in every cache. A blocked thread has
 * one too. */
static const struct call calls[] = {
    {"weir_create and weir_destroy", create_and_destroy, POOLS | LIVING | EXITED, 0},
    {"weir_create with initial", create_with_initial, 0, OBJECTS},
    {"weir_destroy", destroy, HISTORY | POOLS, OBJECTS | CACHES | WAITERS},
    {"weir_shutdown", shut_down, UNRELATED, CACHES | WAITING},
    {"weir_acquire and weir_release", acquire_and_release, CALM, 0},
    {"weir_acquire that grows", acquire_growing, CALM, 0},
    {"weir_acquire that drains", acquire_from_another_cache, UNRELATED, CACHES},
    {"weir_acquire that fails", acquire_failing, CALM | WAITING, 0},
    {"weir_acquire_timed and _async at once", acquire_without_waiting, OBJECTS | OPEN, 0},
    {"weir_acquire_timed that times out", time_out, OBJECTS | HISTORY | WAITING, 0},
    {"weir_acquire_async and cancel", queue_and_cancel, OBJECTS | HISTORY | WAITING, 0},
    {"weir_waiter_cancel in mid-queue", cancel_in_the_middle, WAITERS, 0},
    {"weir_release to a waiter", release_to_a_waiter, WAITING, 0},
    {"weir_discard", discard, CALM, 0},
    {"weir_discard for a waiter", discard_for_a_waiter, WAITING, 0},
    {"weir_acquire_many of all", acquire_many, 0, OBJECTS},
    {"weir_acquire_many that fails", acquire_too_many, 0, OBJECTS},
    {"weir_acquire_some of half", acquire_some, 0, OBJECTS},
    {"weir_release_many of all", release_many, 0, OBJECTS},
    {"weir_release_many to all waiters", release_many_to_waiters, 0, WAITING},
    {"weir_release_all", release_all, HISTORY, OBJECTS | OPEN | WAITERS},
    {"weir_reserve of one", reserve_one, CALM, 0},
    {"weir_reserve of as many again", reserve_many, 0, OBJECTS},
    {"weir_trim of one", trim_one, UNRELATED, CACHES},
    {"weir_trim of all", trim_all, 0, OBJECTS},
    {"weir_trim of every other", trim_scattered, 0, OBJECTS},
    {"weir_set_capacity down by one", lower_by_one, UNRELATED, CACHES},
    {"weir_set_capacity down by half", lower_by_half, 0, OBJECTS},
    {"weir_set_capacity up by one", raise_by_one, OBJECTS | OPEN | CLOSED, 0},
    {"weir_set_capacity up for all waiters", raise_for_all, 0, WAITING},
    {"weir_in_use and weir_get_stats", count, UNRELATED | WAITERS, CACHES | BLOCKED},
    {"weir_owns and the other queries", describe, OBJECTS | POOLS, 0},
    {"weir_iterate and weir_next over all", walk, 0, OBJECTS},
    {"weir_iterate of the last part", start_last_part, OBJECTS, 0},
    {"weir_handle_of; resolve; claim", handles, OBJECTS | POOLS, 0},
    {"weir_cache_open", open_one_more, OPEN | CLOSED, 0},
    {"weir_cache_open and close", open_and_close, CALM | WAITERS, 0},
    {"weir_cache_acquire; try; release", use_a_cache, OBJECTS | OPEN | CLOSED, 0},
    {"a thread's first call and exit", short_lived_thread, CALM, 0},
    {"fork", time_fork, HISTORY, OBJECTS | CACHES | POOLS | WAITERS},
    {0},
};

const struct subject pool_subject = {scenes, calls, tear_down};

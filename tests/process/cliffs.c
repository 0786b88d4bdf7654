/* Speed has no cliffs: a late thread, a late pool, a trim or the lack of a heavy fence leaves a hit
 * inline, or costs it one short call. */
#include "cases.h"
#include "meter.h"
#include "pools.h"
#include <weir/buf.h>
#include <weir/heap.h>

enum { SIZE = 64, UNTIL_CALM = 10000 };

/* A pool, or else a heap. */
struct source {
    weir_pool *pool;
    weir_heap *heap;
};

static void ignore_misuse(const weir_misuse *misuse, void *context) {
    (void)misuse, (void)context;
}

static struct source pool_with(unsigned flags) {
    return (struct source){.pool = CREATE(.flags = flags, .on_misuse = ignore_misuse)};
}

static struct source heap_with(unsigned flags) {
    weir_heap *heap =
        weir_heap_create(&(weir_heap_config){.flags = flags, .on_misuse = ignore_misuse});
    CHECK(heap);
    return (struct source){.heap = heap};
}

/* Its first word is 0, as a blank page's is. */
static void *take(struct source source) {
    void **object = source.pool ? weir_acquire(source.pool) : weir_alloc(source.heap, SIZE);
    CHECK(object);
    *object = NULL;
    return object;
}

static int give(struct source source, void *object) {
    return source.pool ? weir_release(source.pool, object) : weir_free(source.heap, object);
}

static void *pair(void *source) {
    CHECK_EQ(give(*(struct source *)source, take(*(struct source *)source)), 0);
    return NULL;
}

/* Blocks for one call, once it has settled. It must take no lock. */
static size_t settled_cost(void *(*call)(void *), void *argument) {
    for (int i = 0; i < UNTIL_CALM; i++)
        call(argument);
    struct meter reading = METERED(call(argument));
    CHECK_EQ(reading.longest_hold, 0);
    return reading.blocks;
}

/* The yardstick for a short call: what a pair costs with no cache at all. */
static size_t uncached_cost(void) {
    struct source source = {.pool = CREATE(.cache_size = WEIR_NO_CACHE)};
    size_t blocks = settled_cost(pair, &source);
    destroy(source.pool);
    return blocks;
}

static void *buffer_pair(void *buffers) {
    weir_buf buffer;
    CHECK_EQ(weir_buf_acquire(buffers, SIZE, &buffer), 0);
    weir_buf_release(&buffer);
    return NULL;
}

struct job {
    void *(*call)(void *), *argument;
};

static void *cost_on_thread(void *argument) {
    const struct job *job = argument;
    return (void *)settled_cost(job->call, job->argument);
}

static void threads_beyond_the_places(void) {
    struct source sources[] = {pool_with(0), pool_with(WEIR_COMPACT), pool_with(WEIR_UNCHECKED),
                               pool_with(WEIR_NO_MEMBARRIER), heap_with(0)};
    weir_bufpool *buffers = weir_bufpool_create(&(weir_bufpool_config){0});
    size_t count = 80 + 4 * (size_t)sysconf(_SC_NPROCESSORS_CONF), uncached = uncached_cost();
    struct worker *workers = calloc(count, sizeof *workers);
    CHECK(buffers && workers);
    for (size_t i = 0; i < count; i++) {
        worker_start(&workers[i]);
        worker_call(&workers[i], pair, &sources[0]);
    }
    for (size_t i = 0; i <= LENGTH(sources); i++) {
        bool is_buffer = i == LENGTH(sources);
        struct job job = {is_buffer ? buffer_pair : pair,
                          is_buffer ? (void *)buffers : &sources[i]};
        size_t first = (size_t)worker_call(&workers[0], cost_on_thread, &job);
        size_t sixtieth = (size_t)worker_call(&workers[59], cost_on_thread, &job);
        size_t last = (size_t)worker_call(&workers[count - 1], cost_on_thread, &job);
        printf("%zu: %zu blocks on the first thread, %zu on the last, %zu with no cache\n", i,
               first, last, uncached);
        CHECK(is_buffer || (first == 0 && last > 0));
        CHECK_EQ(sixtieth, first);
        CHECK(last <= first + uncached / 2);
    }
    for (size_t i = 0; i < count; i++)
        worker_stop(&workers[i]);
    free(workers);
}

/* Replaces each of many objects in turn. Returns how many of those pairs called the library. */
static size_t calls_in_a_churn(struct source source, size_t count) {
    void **objects = calloc(count, sizeof *objects);
    CHECK(objects);
    for (int i = 0; i < UNTIL_CALM; i++)
        pair(&source);
    for (size_t i = 0; i < count; i++)
        objects[i] = take(source);
    size_t calls = 0;
    for (size_t turn = 0; turn < 2 * count; turn++) {
        void **object = &objects[turn * 7919 % count];
        size_t blocks = METERED(CHECK(!give(source, *object) && (*object = take(source)))).blocks;
        calls += turn >= count && blocks;
    }
    for (size_t i = 0; i < count; i++)
        CHECK_EQ(give(source, objects[i]), 0);
    free(objects);
    return calls;
}

/* Late pools start in a small extent of their own, and only its objects take a call. */
static void late_pools(void) {
    enum { LIVE = 2000 };

    for (int number = 1; number <= 2001; number++) {
        struct source source = pool_with(number % 2 ? WEIR_COMPACT : 0);
        pair(&source);
        if (number == 1 || number == 200 || number == 201)
            CHECK_EQ(calls_in_a_churn(source, LIVE), 0);
        if (number >= 2000) {
            size_t calls = calls_in_a_churn(source, LIVE);
            CHECKF(calls <= LIVE / 10, "%zu calls", calls);
            CHECK(calls_in_a_churn(source, 10 * (size_t)LIVE) <= calls);
        }
    }
    CHECK_EQ(calls_in_a_churn(heap_with(0), LIVE), 0);
}

/* Of a burst, the lowest `low` stay in use, and one in `every` of the rest unless that is 0. */
static void check_after_a_trim(struct source source, size_t low, size_t every) {
    enum { BURST = 50000, LIVE = 3000 };

    static void *objects[BURST];
    for (size_t i = 0; i < BURST; i++)
        objects[i] = take(source);
    least_gap(objects, BURST);
    for (size_t i = low; i < BURST; i++)
        if (!every || i % every != every - 1)
            CHECK_EQ(give(source, objects[i]), 0);
    CHECK(source.pool ? weir_trim(source.pool, 0) : weir_heap_trim(source.heap, 0));

    for (int load = 0; load < 2; load++) {
        for (size_t i = low; i < BURST; i++)
            if (!every || i % every != every - 1)
                CHECK_EQ(give(source, objects[i]), EALREADY);
        CHECK_EQ(settled_cost(pair, &source), 0);
        CHECK_EQ(calls_in_a_churn(source, LIVE), 0);
    }
    for (size_t i = 0; i < low; i++)
        CHECK_EQ(METERED(CHECK(!give(source, objects[i]) && take(source))).blocks, 0);
    if (every) {
        /* It lies above blank pages, and goes round and round through the cache. */
        CHECK_EQ(give(source, objects[BURST - 1]), 0);
        size_t blocks = settled_cost(pair, &source);
        printf("%zu blocks above a blank page, %zu with no cache\n", blocks, uncached_cost());
        CHECK(blocks < uncached_cost());
    }
}

static void after_a_trim(void) {
    for (size_t low = 0; low <= 100; low += 100) {
        for (size_t every = 0; every <= 1000; every += 1000) {
            check_after_a_trim(pool_with(WEIR_COMPACT), low, every);
            check_after_a_trim(heap_with(0), low, every);
            check_after_a_trim(pool_with(0), low, every);
        }
    }
}

static void *explicit_pair(void *cache) {
    CHECK_EQ(weir_cache_release(cache, weir_cache_acquire(cache)), 0);
    return NULL;
}

static void with_no_heavy_fence(void) {
    static const unsigned flags[] = {0, WEIR_COMPACT, WEIR_UNCHECKED};
    for (size_t i = 0; i < LENGTH(flags); i++) {
        struct source source = pool_with(flags[i] | WEIR_NO_MEMBARRIER);
        weir_cache *cache = weir_cache_open(source.pool);
        CHECK(cache);
        for (int trims = 0; trims < 2; trims++, weir_trim(source.pool, 0)) {
            CHECK_EQ(settled_cost(pair, &source), 0);
            CHECK_EQ(settled_cost(explicit_pair, cache), 0);
            CHECK_EQ(calls_in_a_churn(source, 2000), 0);
        }
    }
    CHECK_EQ(calls_in_a_churn(heap_with(WEIR_NO_MEMBARRIER), 2000), 0);

    weir_bufpool *usual = weir_bufpool_create(&(weir_bufpool_config){0});
    weir_bufpool *fenced = weir_bufpool_create(&(weir_bufpool_config){.flags = WEIR_NO_MEMBARRIER});
    CHECK(usual && fenced);
    CHECK(settled_cost(buffer_pair, fenced) <=
          settled_cost(buffer_pair, usual) + uncached_cost() / 4);
}

MAIN(CASE(threads_beyond_the_places), CASE(late_pools), CASE(after_a_trim),
     CASE(with_no_heavy_fence))

/* What engines use: live tracking, walks in runs, indices, and the allocator and trace hooks. */
#include "fixture.h"
#include <sys/mman.h>

static size_t system_allocations;

#define COUNT_CALLS(name, parameters, arguments)                                                   \
    void *__real_##name parameters;                                                                \
    void *__wrap_##name parameters {                                                               \
        system_allocations++;                                                                      \
        return __real_##name arguments;                                                            \
    }

COUNT_CALLS(malloc, (size_t size), (size))
COUNT_CALLS(calloc, (size_t n, size_t size), (n, size))
COUNT_CALLS(aligned_alloc, (size_t alignment, size_t size), (alignment, size))
COUNT_CALLS(mmap64, (void *at, size_t size, int access, int flags, int file, off_t offset),
            (at, size, access, flags, file, offset))

static const unsigned walkable[] = {0, WEIR_TRACK_LIVE, WEIR_TRACK_LIVE | WEIR_COMPACT,
                                    WEIR_TRACK_LIVE | WEIR_UNCHECKED};

/* Adds the parts' visits to each object's count, and returns how many there were. */
static size_t visit_all(weir_pool *pool, size_t parts, size_t at_once) {
    size_t total = 0;
    void *run[100];
    for (size_t part = 0; part < parts; part++) {
        weir_iter iter = weir_iterate(pool, part, parts);
        for (size_t n = at_once; n == at_once; total += n) {
            n = weir_next_many(&iter, run, at_once);
            for (size_t i = 0; i < n; i++)
                ((int *)run[i])[4]++;
        }
        CHECK(!weir_next(&iter));
    }
    return total;
}

Test(walks, each_object_in_use_is_visited_once_in_runs_of_any_length) {
    enum { COUNT = 20000 };

    for (size_t f = 0; f < LENGTH(walkable); f++) {
        weir_pool *pool = CREATE(.flags = walkable[f]);
        void **objects = acquire_each(pool, COUNT);
        size_t kept = 0;
        for (size_t i = 0; i < COUNT; i++) {
            ((int *)objects[i])[4] = 0;
            if (i < 1000 || i % 97 == 0)
                objects[kept++] = objects[i];
            else
                release(pool, objects[i]);
        }
        weir_trim(pool, 100);
        int walks = 0;
        for (size_t parts = 1; parts < 10; parts += 3)
            for (size_t at_once = 1; at_once <= 100; at_once += 33, walks++)
                CHECK_EQ(visit_all(pool, parts, at_once), kept);
        for (size_t i = 0; i < kept; i++)
            CHECK_EQ(((int *)objects[i])[4], walks);
        CHECK_EQ(weir_release_all(pool), kept);
        CHECK_EQ(visit_all(pool, 1, 100), 0);
        free(objects);
        destroy(pool);
    }
}

Test(walks, the_parts_stay_disjoint_once_their_blocks_stop_growing) {
    enum { COUNT = 280000 };

    weir_pool *pool = CREATE(.object_size = 20);
    void **objects = acquire_each(pool, COUNT);
    for (size_t i = 0; i < COUNT; i++)
        ((int *)objects[i])[4] = 0;
    CHECK_EQ(visit_all(pool, 2, 100), COUNT);
    for (size_t i = 0; i < COUNT; i++)
        CHECK_EQ(((int *)objects[i])[4], 1);
    CHECK_EQ(weir_release_all(pool), COUNT);
    free(objects);
    destroy(pool);
}

Test(walks, a_second_release_in_an_unchecked_pool_leaves_the_bits_whole) {
    struct probe probe = {0};
    weir_pool *pool = CREATE(.flags = WEIR_TRACK_LIVE | WEIR_UNCHECKED, WATCHED_BY(&probe));
    void **objects = acquire_each(pool, 3);
    release(pool, objects[2]);
    CHECK_EQ(weir_release(pool, objects[2]), EALREADY);
    CHECK_EQ(visit_all(pool, 1, 10), 2);
    release_each(pool, objects, 2);
    destroy(pool);
}

Test(indices, they_are_dense_and_lead_back_to_their_objects) {
    weir_config config;
    FOR_EACH_PATH(config) {
        config.capacity = 3000;
        weir_pool *pool = create(config);
        CHECK(!weir_object_at(pool, 0));
        for (int round = 0; round < 2; round++) {
            void **objects = acquire_each(pool, 3000);
            for (size_t i = 0; i < 3000; i++) {
                uint32_t index = weir_index_of(pool, objects[i]);
                CHECK(index < 3000 && weir_object_at(pool, index) == objects[i]);
                CHECK_EQ(weir_index_of(pool, (char *)objects[i] + 1), WEIR_NO_INDEX);
            }
            release_each(pool, objects, 3000);
            weir_trim(pool, 0);
            CHECK(!weir_object_at(pool, 5) && !weir_object_at(pool, WEIR_NO_INDEX));
        }
        destroy(pool);
    }
}

static _Alignas(4096) char arena[16 * MIB];
static size_t arena_used, arena_held, arena_limit = sizeof arena;

static void *take_from_arena(size_t size, size_t alignment, void *context) {
    CHECK(context == arena && size % alignment == 0);
    size_t start = (arena_used + alignment - 1) & -alignment;
    if (start + size > arena_limit)
        return NULL;
    arena_used = start + size;
    arena_held += size * alignment;
    return memset(arena + start, 0xa5, size);
}

static void give_to_arena(void *block, size_t size, size_t alignment, void *context) {
    CHECK(context == arena && (size_t)((char *)block - arena) < arena_used);
    arena_held -= size * alignment;
}

static const weir_allocator from_arena = {take_from_arena, give_to_arena, arena};

/* It uses no malloc itself. */
static void exercise(weir_config config) {
    static void *objects[5000];
    weir_pool *pool = create(config);
    weir_cache *cache = weir_cache_open(pool);
    for (int round = 0; round < 2; round++) {
        CHECK_EQ(weir_acquire_many(pool, objects, 4000), 0);
        for (size_t i = 4000; i < 5000; i++)
            CHECK((objects[i] = weir_cache_acquire(cache)));
        for (size_t i = 0; i < 5000; i++) {
            CHECK(config.memory || (size_t)((char *)objects[i] - arena) < arena_used);
            CHECK(!(config.flags & WEIR_WIPE) || all_bytes_are(objects[i], 64, 0));
            release(pool, objects[i]);
        }
        weir_trim(pool, 10);
    }
    weir_cache_close(cache);
    destroy(pool);
}

Test(allocator, with_one_a_pool_calls_neither_malloc_nor_mmap) {
    static char memory[MIB];
    system_allocations = 0;
    exercise((weir_config){.name = "own memory",
                           .allocator = &from_arena,
                           .memory = memory,
                           .memory_size = sizeof memory,
                           .flags = WEIR_TRACK_LIVE});
    exercise((weir_config){.allocator = &from_arena, .flags = WEIR_WIPE, .leak_sample = 1});
    CHECK(system_allocations == 0 && arena_held == 0);
    exercise((weir_config){.memory = memory, .memory_size = sizeof memory});
    CHECK(system_allocations > 0);
}

Test(allocator, one_that_runs_out_gives_enomem_and_gets_everything_back) {
    for (arena_limit = 0; arena_limit < 64 * KIB; arena_limit += 512) {
        arena_used = 0;
        weir_pool *pool = weir_create(&(weir_config){.object_size = 64, .allocator = &from_arena});
        while (pool && weir_acquire(pool))
            continue;
        CHECK_EQ(errno, ENOMEM);
        if (pool)
            weir_release_all(pool);
        destroy(pool);
        CHECK_EQ(arena_held, 0);
    }
}

static const char traced_name[] = "traced";
static long traced;

static void trace_acquire(void *object, size_t size, const char *name, void *context) {
    (void)context;
    CHECK(name == traced_name && size == 64 && ((int *)object)[4] != 1);
    ((int *)object)[4] = 1;
    traced++;
}

static void trace_release(void *object, const char *name, void *context) {
    (void)context;
    CHECK(name == traced_name && ((int *)object)[4] == 1);
    ((int *)object)[4] = 2;
    traced--;
}

Test(trace, every_use_has_one_event_at_each_end) {
    struct probe probe = {0};
    weir_pool *pool = CREATE(.name = traced_name, .capacity = 8, .on_acquire = trace_acquire,
                             .on_release = trace_release, WATCHED_BY(&probe));
    weir_cache *cache = weir_cache_open(pool);
    void *objects[8];
    CHECK(!weir_acquire_many(pool, objects, 4) && weir_acquire_some(pool, objects + 4, 2) == 2);
    CHECK((objects[6] = weir_cache_acquire(cache)) && (objects[7] = acquire(pool)));
    CHECK_EQ(traced, 8);
    struct request request;
    struct sleeper sleeper;
    request_queue(&request, pool);
    release(pool, objects[0]);
    sleeper_start(&sleeper, pool);
    release(pool, objects[1]);
    sleeper_join(&sleeper, 0);
    CHECK_EQ(traced, 8);
    CHECK(!weir_release_many(pool, objects, 4) && !weir_discard(pool, objects[4]));
    CHECK_EQ(weir_release(pool, objects[0]), EALREADY);
    CHECK_EQ(traced, 3);
    CHECK_EQ(weir_destroy(pool), 3);
    CHECK_EQ(traced, 0);
}

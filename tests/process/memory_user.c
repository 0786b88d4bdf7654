/* A user's program, built with ASan or LSan or run under Valgrind, against the stock library.
 * Each case is either correct, and must get no report, or has one bug, in a function bug_*(). */
#include "cases.h"
#include "pools.h"
#include <sys/mman.h>

__attribute__((noinline)) static void bug_write(volatile char *at) {
    *at = 1;
}

__attribute__((noinline)) static void bug_leak(void **slot) {
    *slot = malloc(1234);
}

static void use_after_release(void) {
    weir_pool *pool = CREATE(.object_size = 64);
    char *object = acquire(pool);
    release(pool, object);
    bug_write(object + 8);
}

static void use_after_cache_release(void) {
    weir_cache *cache = weir_cache_open(CREATE(.flags = WEIR_UNCHECKED));
    CHECK_EQ(weir_cache_release(cache, weir_cache_acquire(cache)), 0);
    char *object = weir_cache_acquire(cache);
    CHECK_EQ(weir_cache_release(cache, object), 0);
    bug_write(object);
}

/* The library reads and writes the mark, but to the program those bytes are as free as the rest. */
static void use_of_a_compact_mark(void) {
    weir_pool *pool = CREATE(.flags = WEIR_COMPACT);
    char *object = acquire(pool);
    release(pool, object);
    bug_write(object);
}

static void use_after_discard(void) {
    weir_pool *pool = CREATE(.object_size = 64);
    char *object = acquire(pool);
    CHECK_EQ(weir_discard(pool, object), 0);
    bug_write(object);
}

static void use_after_trim(void) {
    weir_pool *pool = CREATE(.object_size = 1000);
    void **objects = acquire_each(pool, 1000);
    char *object = objects[900];
    release_each(pool, objects, 1000);
    weir_trim(pool, 0);
    bug_write(object);
}

/* Its neighbours are in use too, so only a red zone can catch it. */
static void overrun_in(weir_config config) {
    config.capacity = 4;
    void **objects = acquire_each(create(config), 4);
    least_gap(objects, 4);
    bug_write((char *)objects[1] + config.object_size);
    free(objects);
}

static void overrun(void) {
    overrun_in((weir_config){.object_size = 13});
}

static void overrun_when_compact(void) {
    overrun_in((weir_config){.object_size = 64, .flags = WEIR_COMPACT});
}

static void overrun_of_a_page(void) {
    overrun_in((weir_config){.object_size = 4096, .alignment = 4096, .flags = WEIR_UNCHECKED});
}

static void *leak_on_thread(void *pool) {
    void **object = acquire(pool);
    bug_leak(object);
    *object = NULL;
    release(pool, object);
    return NULL;
}

static void leak(void) {
    weir_pool *pool = CREATE(.object_size = 64);
    on_new_thread(leak_on_thread, pool); /* so that no live stack has a stale copy of the pointer */
    destroy(pool);
}

static int own_a_block(void *object, void *context) {
    (void)context;
    return (*(void **)object = calloc(1, 100)) ? 0 : ENOMEM;
}

static int clear_the_block(void *object, void *context) {
    (void)context;
    memset(*(void **)object, 0, 100);
    return 0;
}

static void free_the_block(void *object, void *context) {
    (void)context;
    free(*(void **)object);
}

static void use_everything(weir_config config) {
    config.capacity = 100;
    weir_pool *pool = create(config);
    weir_cache *cache = weir_cache_open(pool);
    for (int round = 0; round < 3; round++) {
        void *objects[100] = {weir_cache_acquire(cache)};
        CHECK_EQ(weir_acquire_many(pool, objects + 1, 99), 0);
        for (size_t i = 0; i < 100; i++) {
            char *last = (char *)objects[i] + weir_object_size(pool) - 1;
            CHECK(*last == 0 || *last == 'x'); /* Valgrind must not call it uninitialised */
            *last = 'x';
        }
        struct request request;
        request_queue(&request, pool);
        CHECK_EQ(weir_cache_release(cache, objects[0]), 0);
        CHECK(weir_claim(pool, weir_handle_of(pool, request.object)));
        CHECK_EQ(weir_discard(pool, objects[1]), 0);
        CHECK_EQ(weir_release_many(pool, objects + 50, 50), 0);
        CHECK_EQ(weir_release_all(pool), 49);
        weir_trim(pool, 30);
    }
    destroy(pool);
}

static void correct_use(void) {
    static char memory[64 * KIB];
    use_everything((weir_config){.object_size = 13, .alignment = 1});
    use_everything((weir_config){.object_size = 512, .alignment = 512, .flags = WEIR_WIPE});
    use_everything((weir_config){.object_size = 4, .prototype = "abc"});
    use_everything((weir_config){
        .construct = own_a_block, .reset = clear_the_block, .destruct = free_the_block});
    use_everything((weir_config){.memory = memory, .memory_size = sizeof memory});
    memset(memory, 1, sizeof memory);
    CHECK(all_bytes_are(memory, sizeof memory, 1));
}

static void ignore_misuse(const weir_misuse *misuse, void *context) {
    (void)misuse, (void)context;
}

/* Not even a second release, which reads the mark of a free object, is the library's bad access. */
static void compact_use(void) {
    for (size_t size = 4; size <= 64; size *= 4) {
        weir_pool *pool = CREATE(.object_size = size, .capacity = 2000, .on_misuse = ignore_misuse,
                                 .flags = WEIR_COMPACT | (size == 16 ? WEIR_WIPE : 0));
        for (size_t keep = 0; keep <= 2000; keep += 1000) {
            void **objects = acquire_each(pool, 2000);
            for (size_t i = 0; i < 2000; i++)
                memset(objects[i], 1, size);
            CHECK_EQ(weir_discard(pool, objects[0]), 0);
            CHECK_EQ(weir_release_many(pool, objects + 1, 1999), 0);
            weir_trim(pool, keep);
            for (size_t i = 0; i < 2000; i += 100)
                CHECK_EQ(weir_release(pool, objects[i]), EALREADY);
            free(objects);
        }
        destroy(pool);
    }
}

static void addresses_used_again(void) {
    weir_pool *pool = CREATE(.object_size = 1000, .initial = 100);
    void *object = acquire(pool);
    release(pool, object);
    destroy(pool);
    size_t page = (size_t)getpagesize();
    void *start = (void *)((uintptr_t)object / page * page);
    CHECK(mmap(start, page, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0) ==
          start);
    memset(start, 1, page);
}

weir_pool *lifelong;

static void *fill_lifelong(void *unused) {
    lifelong = CREATE(.initial = 20, .construct = own_a_block, .destruct = free_the_block);
    acquire(lifelong);
    use_once(lifelong);
    return unused;
}

static void use_lifelong(void) {
    on_new_thread(use_once, lifelong);
}

/* The only pointers to some heap blocks are in objects, free and in use, when the process exits. */
static void pool_alive_at_exit(void) {
    atexit(use_lifelong); /* runs after any handler of the library's */
    on_new_thread(fill_lifelong, NULL);
}

MAIN(CASE(use_after_release), CASE(use_after_cache_release), CASE(use_after_discard),
     CASE(use_after_trim), CASE(overrun), CASE(overrun_of_a_page), CASE(leak), CASE(correct_use),
     CASE(addresses_used_again), CASE(pool_alive_at_exit), CASE(use_of_a_compact_mark),
     CASE(overrun_when_compact), CASE(compact_use))

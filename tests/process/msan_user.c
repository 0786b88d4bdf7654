/* A user's program, built with MSan, against the stock library, whose writes MSan cannot see.
 * Every value that the library gives it is branched on. */
#include "cases.h"
#include "pools.h"

/* Leaves the stack below us uninitialised in MSan's eyes, for the library's frames to reuse. */
__attribute__((noinline)) static void dirty_the_stack(void) {
    volatile char bytes[16 * KIB];
    bytes[0] = 0;
    (void)bytes[0];
}

static int construct(void *object, void *context) {
    CHECK(object && !context);
    return 0;
}

static void destruct(void *object, void *context) {
    construct(object, context);
}

static size_t grow(size_t built, void *context) {
    CHECK(built <= 100 && !context);
    return 7;
}

static void on_misuse(const weir_misuse *misuse, void *context) {
    CHECK(misuse->kind == WEIR_MISUSE_NOT_IN_USE && misuse->count == 1 && !context);
    CHECK(!strcmp(misuse->name, "named") && strstr(misuse->message, "named"));
}

__attribute__((noinline)) static void use_everything(weir_config config) {
    config.name = "named";
    config.capacity = 100;
    config.on_misuse = on_misuse;
    weir_pool *pool = create(config);
    weir_cache *cache = weir_cache_open(pool);
    for (int i = 0; i < 3; i++) {
        CHECK_EQ(weir_cache_release(cache, weir_cache_acquire(cache)), 0);
        use_once(pool);
    }
    struct request request;
    request_init(&request);
    void *objects[100];
    CHECK_EQ(weir_acquire_timed(pool, WEIR_FOREVER, &objects[0]), 0);
    CHECK_EQ(weir_acquire_async(pool, &request.waiter, &objects[1]), 0);
    CHECK_EQ(weir_acquire_many(pool, objects + 2, 48), 0);
    CHECK_EQ(weir_acquire_some(pool, objects + 50, 50), 50);
    for (size_t i = 0; i < 100; i++) {
        CHECK(objects[i]);
        CHECK(!config.prototype || !strcmp(objects[i], config.prototype));
        CHECK(!(config.flags & WEIR_WIPE) || all_bytes_are(objects[i], 64, 0));
        /* What the next user is given must not look as if it came from here. */
        char uninitialised[4];
        memcpy(objects[i], uninitialised, sizeof uninitialised);
    }
    void *none, *none_yet;
    CHECK(weir_acquire_timed(pool, 1, &none) == ETIMEDOUT && !none);
    CHECK(weir_acquire_async(pool, &request.waiter, &none_yet) == EINPROGRESS && !none_yet);
    release(pool, objects[0]);
    CHECK(request.object == objects[0] && !request.error);

    weir_stats stats = stats_of(pool);
    CHECK(stats.in_use == 100 && !stats.misuses && !strcmp(stats.name, "named"));
    for (weir_iter iter = weir_iterate(pool, 0, 1); (none = weir_next(&iter));)
        CHECK(weir_resolve(pool, weir_handle_of(pool, none)) == none);
    CHECK_EQ(weir_release_many(pool, objects, 100), 0);
    CHECK_EQ(weir_release(pool, objects[0]), EALREADY);
    for (int i = 0; i < 10000; i++) {
        char *object = acquire(pool);
        CHECK(!config.prototype || !strcmp(object, config.prototype));
        CHECK(!(config.flags & WEIR_WIPE) || all_bytes_are(object, 64, 0));
        release(pool, object);
    }
    CHECK_EQ(weir_trim(pool, 0), 100);
    destroy(pool);
}

static void correct_use(void) {
    weir_config configs[] = {
        {.growth = WEIR_GROW_CUSTOM, .grow = grow},
        {.construct = construct, .reset = construct, .destruct = destruct},
        {.flags = WEIR_WIPE},
        {.flags = WEIR_COMPACT},
        {.object_size = 6, .prototype = "proto"},
        {.memory = malloc(64 * KIB), .memory_size = 64 * KIB},
    };
    for (size_t i = 0; i < LENGTH(configs); i++) {
        dirty_the_stack();
        use_everything(configs[i]);
        free(configs[i].memory);
    }
}

__attribute__((noinline)) static void bug_branch(const volatile int *at) {
    if (*at)
        puts("set");
}

/* Shows that MSan is at work, and that a pool does not hide the program's own mistakes. */
static void uninitialised_copy(void) {
    int *object = acquire(CREATE(.capacity = 1)), *block = malloc(sizeof *block);
    memcpy(object, block, sizeof *block);
    bug_branch(object);
    free(block);
}

MAIN(CASE(correct_use), CASE(uninitialised_copy))

/* A user's program, built with MSan, against the stock library, whose writes MSan cannot see.
 * Every value that the library gives it is branched on. */
#include "cases.h"
#include "pools.h"
#include <sys/socket.h>
#include <weir/account.h>
#include <weir/heap.h>
#include <weir/io.h>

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

static void check_buf(const weir_buf *buf, size_t len) {
    CHECK(buf->len == len && !buf->data == !len && !buf->private_ == !len);
}

__attribute__((noinline)) static void use_buffers(weir_bufpool *pool, weir_account *account) {
    for (int turn = 0; turn < 3; turn++) { /* later turns find free blocks */
        weir_buf plain, timed, charged, slice, none, nor_this;
        CHECK(!weir_buf_acquire(pool, 100, &plain) && !weir_buf_slice(&plain, 1, 9, &slice));
        CHECK(!weir_buf_acquire_timed(pool, 200, 1, &timed));
        CHECK(!weir_account_acquire(account, 300, &charged));
        CHECK(weir_buf_acquire(pool, MIB, &none) && weir_account_acquire(account, MIB, &nor_this));
        weir_buf *all[] = {&plain, &slice, &timed, &charged, &none, &nor_this};
        static const size_t lengths[] = {100, 9, 200, 300, 0, 0};
        for (size_t i = 0; i < LENGTH(lengths); i++) {
            check_buf(all[i], lengths[i]);
            weir_buf_release(all[i]);
        }
    }
    weir_bufpool_stats stats;
    weir_bufpool_get_stats(pool, &stats);
    weir_account_stats own;
    weir_account_get_stats(account, &own);
    CHECK(!stats.bytes_in_use && !strcmp(stats.name, "buffers") && !strcmp(own.name, "own"));
}

static void wrapped_bytes_are_free(void *context) {
    CHECK(!context);
}

__attribute__((noinline)) static void use_a_chain(weir_account *account) {
    weir_chain chain;
    weir_chain_init_account(&chain, account);
    CHECK(!chain.len && !weir_chain_printf(&chain, "line %d\n", 1));
    char line[16], front[4];
    size_t len;
    CHECK(!weir_chain_read_line(&chain, line, sizeof line, &len) && strlen(line) == len);
    for (int turn = 0; turn < 2; turn++) { /* a new block, and then the rest of it */
        weir_buf room;
        CHECK(!weir_chain_reserve(&chain, 1, &room) && room.len && room.private_);
        room.data[0] = 'a';
        CHECK(!weir_chain_commit(&chain, &room, 1) && !room.data);
    }
    for (int i = 0; i < 10; i++)
        CHECK(!weir_chain_wrap(&chain, "bc", 2, wrapped_bytes_are_free, NULL));
    weir_iovec vector[20];
    CHECK(weir_chain_iovec(&chain, vector, 20) == 11 && vector[10].iov_len && vector[10].iov_base);
    CHECK(weir_chain_peek(&chain, 0, front, 4) == 4 && !memcmp(front, "aabc", 4));
    const void *small, *large;
    CHECK(!weir_chain_pullup(&chain, 4, &small) && !memcmp(small, "aabc", 4));
    CHECK(!weir_chain_printf(&chain, "%70000d", 1));
    CHECK(!weir_chain_pullup_large(&chain, chain.len, &large) && !memcmp(large, "aabc", 4));
    weir_chain_clear(&chain);
}

/* With more pieces than one write takes, and by an account too small for all that is asked. */
__attribute__((noinline)) static void pass_bytes(weir_bufpool *pool, int from, int to,
                                                 bool socket) {
    weir_chain out, in;
    weir_chain_init(&out, pool);
    weir_account *small = weir_account_open(pool, &(weir_account_config){.limit = KIB});
    weir_chain_init_account(&in, small);
    for (size_t pieces = 1; pieces <= 300; pieces += 299) {
        for (size_t i = 0; i < pieces; i++)
            CHECK(!weir_chain_wrap(&out, "x", 1, NULL, NULL));
        size_t written, got;
        dirty_the_stack();
        CHECK(!(socket ? weir_chain_send(&out, to, 0, &written)
                       : weir_chain_write(&out, to, &written)));
        dirty_the_stack();
        CHECK(!weir_chain_read(&in, from, 4 * KIB, &got) && got == pieces && written == pieces);
        CHECK(weir_chain_find(&in, 0, "xy", 2) == SIZE_MAX && in.len == pieces);
        weir_chain_clear(&in);
    }
    weir_account_close(small);
}

__attribute__((noinline)) static void use_a_heap(unsigned flags) {
    weir_heap *heap = weir_heap_create(&(weir_heap_config){.budget = MIB, .flags = flags});
    for (size_t size = 16; size <= 256 * KIB; size *= 128) {
        for (int turn = 0; turn < 3; turn++) {
            void *block, *none;
            CHECK(!weir_alloc_timed(heap, size, 1, &block) && block);
            CHECK(!(flags & WEIR_WIPE) || all_bytes_are(block, size, 0));
            CHECK(weir_alloc_timed(heap, MIB, 1, &none) == ETIMEDOUT && !none);
            char uninitialised[16], *zeroed = weir_alloc_zeroed(heap, size, 1);
            memcpy(block, uninitialised, sizeof uninitialised);
            CHECK(all_bytes_are(zeroed = weir_realloc(heap, zeroed, size + 16), size, 0));
            struct request request;
            request_init(&request);
            CHECK_EQ(weir_heap_notify(heap, MIB, &request.waiter), EINPROGRESS);
            CHECK(!weir_free(heap, zeroed) && !weir_free(heap, block));
            CHECK(request.answers && !request.error && !weir_waiter_cancel(&request.waiter));
        }
    }
    weir_heap_stats stats;
    weir_heap_get_stats(heap, &stats);
    CHECK(!stats.bytes_in_use && !strcmp(stats.name, "heap") && !weir_heap_destroy(heap));
}

static void correct_use_of_budgets(void) {
    weir_bufpool *pool = weir_bufpool_create(&(weir_bufpool_config){.budget = MIB});
    weir_account *account = weir_account_open(pool, &(weir_account_config){.name = "own"});
    CHECK(account);
    dirty_the_stack();
    use_buffers(pool, account);
    dirty_the_stack();
    use_a_chain(account);
    int ends[2];
    for (int type = SOCK_STREAM; type; type = type == SOCK_STREAM ? SOCK_DGRAM : 0) {
        CHECK(!socketpair(AF_UNIX, type, 0, ends));
        pass_bytes(pool, ends[0], ends[1], true);
    }
    CHECK(!pipe(ends));
    pass_bytes(pool, ends[0], ends[1], false);
    CHECK_EQ(weir_bufpool_destroy(pool), 0);
    for (unsigned flags = 0; flags <= WEIR_WIPE; flags += WEIR_WIPE) {
        dirty_the_stack();
        use_a_heap(flags);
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

MAIN(CASE(correct_use), CASE(correct_use_of_budgets), CASE(uninitialised_copy))

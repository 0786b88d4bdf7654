/* A program written for release 0.1.0. It may use nothing newer, and is built against both. */
#include <errno.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>
#include <weir/cache.h>
#include <weir/io.h>
#include <weir/typed.h>

#ifndef weir_cache_acquire
#error "the point is to run the header's inline code"
#endif

#define CHECK(condition)                                                                           \
    ((condition) ? (void)0 : (fprintf(stderr, "line %d: %s\n", __LINE__, #condition), exit(1)))

enum { THREADS = 4, HELD = 16, CAPACITY = THREADS * HELD, ROUNDS = 3000 };

struct item {
    void *holder;
    char rest[40];
};

WEIR_DEFINE_POOL(item, struct item);

static weir_pool *pool;
static atomic_int working, misuses;

static void count_misuse(const weir_misuse *misuse, void *context) {
    CHECK(misuse->pool == pool && context == &misuses);
    misuses++;
}

static void create(size_t capacity, unsigned flags) {
    misuses = 0;
    pool = weir_create(&(weir_config){.object_size = sizeof(struct item),
                                      .capacity = capacity,
                                      .flags = flags,
                                      .on_misuse = count_misuse,
                                      .context = &misuses});
    CHECK(pool);
}

/* The threads' needs add up to the capacity, so no acquire may fail, whichever cache has them. */
static void *churn(void *unused) {
    weir_cache *cache = weir_cache_open(pool);
    CHECK(cache);
    for (int round = 0; round < ROUNDS; round++) {
        struct item *held[HELD];
        int count = 1 + round % HELD;
        for (int i = 0; i < count; i++) {
            held[i] = round % 5 == 0 ? weir_cache_try_acquire(cache) : NULL;
            if (!held[i])
                held[i] = round % 3 ? weir_cache_acquire(cache) : weir_acquire(pool);
            CHECK(held[i]);
            held[i]->holder = &held[i];
        }
        if (round % 64 == 0)
            sched_yield();
        for (int i = 0; i < count; i++) {
            CHECK(held[i]->holder == &held[i]);
            CHECK(!(round % 4 ? weir_cache_release(cache, held[i]) : weir_release(pool, held[i])));
        }
    }
    weir_cache_close(cache);
    working--;
    return unused;
}

static void threads_share_a_pool_that_is_being_drained(unsigned flags) {
    create(CAPACITY, flags);
    pthread_t threads[THREADS];
    working = THREADS;
    for (int i = 0; i < THREADS; i++)
        CHECK(!pthread_create(&threads[i], NULL, churn, NULL));
    for (int i = 0; i < 200 && working; i++, sched_yield())
        weir_trim(pool, CAPACITY / 2);
    for (int i = 0; i < THREADS; i++)
        CHECK(!pthread_join(threads[i], NULL));
    CHECK(weir_in_use(pool) == 0 && weir_destroy(pool) == 0 && misuses == 0);
}

static void a_drain_finds_what_lies_in_an_explicit_cache(unsigned flags) {
    create(1024, flags);
    static void *all[1024];
    weir_cache *cache = weir_cache_open(pool);
    for (int i = 0; i < 1024; i++)
        CHECK((all[i] = weir_cache_acquire(cache)));
    CHECK(!weir_cache_acquire(cache) && errno == ENOBUFS);
    for (int i = 0; i < 1024; i++)
        CHECK(!weir_cache_release(cache, all[i]));
    CHECK(!weir_acquire_many(pool, all, 1024) && !weir_cache_try_acquire(cache));
    weir_stats stats;
    weir_get_stats(pool, &stats);
    CHECK(stats.capacity == 1024 && stats.built == 1024 && stats.in_use == 1024);
    CHECK(!weir_release_many(pool, all, 1024) && weir_destroy(pool) == 0);
}

static void an_explicit_cache_refuses_misuse_and_voids_handles(void) {
    create(0, 0);
    weir_cache *cache = weir_cache_open(pool);
    for (int i = 0; i < 10; i++) {
        char *object = weir_cache_acquire(cache);
        weir_handle handle = weir_handle_of(pool, object);
        CHECK(handle && weir_resolve(pool, handle) == object);
        CHECK(weir_cache_release(cache, object + 1) == EINVAL);
        CHECK(!weir_cache_release(cache, object) && !weir_resolve(pool, handle));
        CHECK(weir_cache_release(cache, object) == EALREADY);
    }
    CHECK(misuses == 20 && weir_destroy(pool) == 0);
}

static void store_object(weir_waiter *waiter, void *object, int error) {
    CHECK(!error);
    *(void **)waiter->context = object;
}

static void *wait_for_object(void *object) {
    CHECK(!weir_acquire_timed(pool, WEIR_FOREVER, &object));
    return object;
}

static void a_release_to_an_explicit_cache_serves_waiters(void) {
    create(1, 0);
    weir_cache *cache = weir_cache_open(pool);
    void *only = weir_cache_acquire(cache), *given = NULL, *none;
    CHECK(weir_acquire_timed(pool, 1000, &none) == ETIMEDOUT);
    weir_waiter waiter = {.ready = store_object, .context = &given};
    CHECK(weir_acquire_async(pool, &waiter, &none) == EINPROGRESS && weir_waiter_cancel(&waiter));
    CHECK(weir_acquire_async(pool, &waiter, &none) == EINPROGRESS);
    CHECK(!weir_cache_release(cache, only) && given == only);

    pthread_t thread;
    CHECK(!pthread_create(&thread, NULL, wait_for_object, NULL));
    for (weir_stats stats = {0}; !stats.waiters; sched_yield())
        weir_get_stats(pool, &stats);
    CHECK(!weir_cache_release(cache, only) && !pthread_join(thread, &given) && given == only);
    CHECK(!weir_release(pool, only) && weir_destroy(pool) == 0);
}

static void a_walk_in_parts_visits_each_object_in_use_once(void) {
    item_pool *items = item_pool_create(NULL);
    weir_cache *cache = weir_cache_open(item_pool_base(items));
    static struct item *all[3000];
    for (int i = 0; i < 3000; i++)
        (all[i] = i % 2 ? weir_cache_acquire(cache) : item_pool_acquire(items))->holder = NULL;
    for (int i = 0; i < 3000; i += 3)
        CHECK(!weir_cache_release(cache, all[i]));
    int visited = 0;
    for (size_t part = 0; part < 3; part++) {
        weir_iter walk = weir_iterate(item_pool_base(items), part, 3);
        for (struct item *item; (item = item_pool_next(&walk)); visited++) {
            CHECK(!item->holder);
            item->holder = item;
        }
    }
    CHECK(visited == 2000 && weir_release_all(item_pool_base(items)) == 2000);
    CHECK(item_pool_destroy(items) == 0);
}

static void chains_carry_buffers_through_a_socket_within_a_budget(void) {
    weir_bufpool *buffers = weir_bufpool_create(&(weir_bufpool_config){.budget = 65536});
    weir_chain out, in;
    weir_chain_init(&out, buffers);
    weir_chain_init(&in, buffers);
    weir_buf digits, piece;
    CHECK(!weir_buf_acquire(buffers, 10, &digits));
    memcpy(digits.data, "0123456789", 10);
    for (size_t i = 0; i < 500; i++)
        CHECK(!weir_buf_slice(&digits, i % 10, 1, &piece) && !weir_chain_append(&out, &piece));
    weir_buf_release(&digits);
    CHECK(!weir_chain_share(&out, &out, 3, 4) && !weir_chain_add(&out, "end", 3));

    int ends[2];
    size_t n;
    CHECK(!socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
    CHECK(!weir_chain_send(&out, ends[0], 0, &n) && n == 507 && out.len == 0);
    while (in.len < 507)
        CHECK(!weir_chain_read(&in, ends[1], 100, &n) && n);
    weir_chain_consume(&in, 498);
    const void *last;
    CHECK(!weir_chain_pullup(&in, 9, &last) && !memcmp(last, "893456end", 9));

    void *told = &told;
    weir_waiter waiter = {.ready = store_object, .context = &told};
    CHECK(weir_buf_acquire(buffers, 65536, &piece) == ENOBUFS);
    CHECK(weir_bufpool_notify(buffers, 65536, &waiter) == EINPROGRESS);
    weir_chain_clear(&in);
    weir_bufpool_stats stats;
    weir_bufpool_get_stats(buffers, &stats);
    CHECK(!told && stats.budget == 65536 && stats.bytes_in_use == 0);
    CHECK(weir_bufpool_destroy(buffers) == 0);
}

int main(void) {
    const unsigned flags[] = {0, WEIR_UNCHECKED, WEIR_WIPE, WEIR_NO_MEMBARRIER};
    for (size_t i = 0; i < sizeof flags / sizeof *flags; i++) {
        threads_share_a_pool_that_is_being_drained(flags[i]);
        a_drain_finds_what_lies_in_an_explicit_cache(flags[i]);
    }
    an_explicit_cache_refuses_misuse_and_voids_handles();
    a_release_to_an_explicit_cache_serves_waiters();
    a_walk_in_parts_visits_each_object_in_use_once();
    chains_carry_buffers_through_a_socket_within_a_budget();
    printf("%s on %s\n", WEIR_VERSION, weir_version());
}

/* A fork at any point of other threads' calls leaves the parent and the child a whole pool each. */
#include "common.h"

enum { CAPACITY = 6 };

/* What the other threads have: at most so many objects, and these for certain. */
static int at_most;
static void *for_certain[MODEL_THREADS][2];

static int slow_construct(void *object, void *context) {
    (void)object, (void)context;
    model_stall();
    return 0;
}

static void slow_destruct(void *object, void *context) {
    slow_construct(object, context);
}

static void six(void) {
    weir_config config = {.initial = one_in(2) ? CAPACITY : 0, .capacity = CAPACITY};
    if (one_in(2))
        config.construct = slow_construct, config.destruct = slow_destruct;
    create(config);
}

static void hold_a_few(int index) {
    void *objects[2];
    int n = between(1, 2);
    bool bulk = one_in(4);
    model_tally(&at_most, n);
    if (bulk)
        REQUIRE(weir_acquire_many(pool, objects, (size_t)n) == 0);
    for (int i = 0; i < n; i++)
        use(for_certain[index][i] = bulk ? objects[i] : (objects[i] = take()));
    memset(for_certain[index], 0, sizeof for_certain[index]);
    if (bulk)
        use_and_release(objects, (size_t)n);
    for (int i = 0; i < n && !bulk; i++)
        give(objects[i]);
    model_tally(&at_most, -n);
}

static size_t take_all(void **objects) {
    size_t n = 0;
    for (void *object; (object = try_take()); objects[n++] = object) {
        REQUIRE(n < CAPACITY);
        for (size_t i = 0; i < n; i++)
            REQUIRE(objects[i] != object);
        for (int i = 0; i < MODEL_THREADS; i++)
            REQUIRE(for_certain[i][0] != object && for_certain[i][1] != object);
    }
    REQUIRE(errno == ENOBUFS);
    return n;
}

/* The explicit caches of the threads that are gone are now its own, wherever their `top` was. */
static void go_on_as_the_child(void) {
    void *objects[CAPACITY];
    REQUIRE(!stats().waiters && stats().built <= stats().capacity);
    size_t n = take_all(objects);
    REQUIRE(n + (size_t)at_most >= stats().capacity && n <= stats().capacity);
    for (size_t i = 0; i < n; i++) {
        weir_cache *cache = cache_of((int)i % MODEL_THREADS);
        REQUIRE(!(cache ? weir_cache_release(cache, objects[i]) : weir_release(pool, objects[i])));
    }
    REQUIRE(take_all(objects) == n);
}

static void work_or_fork(int index, bool as_child) {
    if (index) {
        for (int rounds = between(2, 4); rounds--;)
            hold_a_few(index);
        return;
    }
    for (int stalls = between(0, 3); stalls--;)
        model_stall();
    model_fork(as_child);
    if (as_child)
        go_on_as_the_child();
}

static void work_or_become_the_child(int index) {
    work_or_fork(index, true);
}

CHECK(a_child_loses_only_what_other_threads_held, 3, six, work_or_become_the_child, abandon)

static void work_or_fork_twice(int index) {
    work_or_fork(index, false);
    if (index == 0)
        work_or_fork(index, false);
}

CHECK(a_fork_fails_nobody_in_the_parent, 3, six, work_or_fork_twice, nothing_is_lost)

static void make_long_calls_or_fork(int index) {
    if (index != 1) {
        work_or_fork(index, true);
        return;
    }
    for (int round = 0; round < 2; round++) {
        if (one_in(3))
            weir_trim(pool, 0);
        else if (one_in(2))
            weir_reserve(pool, CAPACITY);
        else
            REQUIRE(weir_set_capacity(pool, (size_t)between(3, CAPACITY)) == 0);
    }
}

CHECK(a_child_undoes_the_calls_of_other_threads, 3, six, make_long_calls_or_fork, abandon)

static void only_one(void) {
    weir_config config = {.capacity = 1};
    if (one_in(2))
        config.construct = slow_construct;
    create(config);
}

static void wait_or_fork(int index) {
    if (index == 0) {
        work_or_fork(index, true);
        return;
    }
    void *object;
    model_tally(&at_most, 1);
    REQUIRE(weir_acquire_timed(pool, WEIR_FOREVER, &object) == 0);
    model_stall();
    REQUIRE((one_in(2) ? weir_discard : weir_release)(pool, object) == 0);
    model_tally(&at_most, -1);
}

CHECK(a_child_forgets_the_waiters, 3, only_one, wait_or_fork, abandon)

static void never_ask_again(weir_waiter *waiter, void *object, int error) {
    (void)waiter;
    REQUIRE(!object && error == EAGAIN);
}

static void room_is_kept(void) {
    static weir_waiter waiter = {.ready = never_ask_again};
    create((weir_config){.capacity = 1, .construct = slow_construct});
    struct object *object = take();
    REQUIRE(weir_acquire_async(pool, &waiter, &(void *){NULL}) == EINPROGRESS);
    REQUIRE(weir_discard(pool, object) == 0);
}

CHECK(a_child_gets_the_room_that_was_kept, 1, room_is_kept, work_or_become_the_child, abandon)

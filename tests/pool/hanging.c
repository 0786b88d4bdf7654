/* Any hook may hang, and that holds up only the call that runs it, and its one object. */
#include "backends.h"

enum { CAPACITY = 4 };

static weir_group *group;
static struct backend own, other;

static void *use_and_discard(void *pool) {
    void *object;
    CHECK_EQ(weir_acquire_timed(pool, WEIR_FOREVER, &object), 0);
    release(pool, object);
    CHECK_EQ(weir_acquire_timed(pool, WEIR_FOREVER, &object), 0);
    CHECK_EQ(weir_discard(pool, object), 0);
    return NULL;
}

static void hang_in_ready(weir_waiter *waiter, void *object, int error) {
    CHECK_EQ(error, 0);
    hang_if_told(&own, IN_READY);
    release(waiter->context, object);
}

static void *answer_a_callback(void *pool) {
    weir_waiter waiter = {.ready = hang_in_ready, .context = pool};
    void *objects[CAPACITY], *none;
    for (size_t i = 0; i < CAPACITY; i++)
        objects[i] = acquire(pool);
    CHECK_EQ(weir_acquire_async(pool, &waiter, &none), EINPROGRESS);
    release(pool, objects[0]);
    return NULL;
}

/* All else can be had, by every kind of acquire, and is passed on to those who wait. */
static void check_the_rest_work(struct backend *backend) {
    weir_pool *pool = backend->pool;
    void *objects[CAPACITY - 1], *none;
    struct request request;
    struct sleeper sleeper;
    for (size_t i = 0; i < LENGTH(objects); i++)
        CHECK_EQ(weir_acquire_timed(pool, MILLISECOND, &objects[i]), 0);
    CHECK(weir_acquire_timed(pool, 0, &none));
    request_queue(&request, pool);
    CHECK_EQ(weir_discard(pool, objects[0]), 0);
    objects[0] = collect(&request, backend);
    sleeper_start(&sleeper, pool);
    release(pool, objects[0]);
    objects[0] = sleeper_join(&sleeper, 0);
    CHECK_EQ(weir_release_many(pool, objects, LENGTH(objects)), 0);
    CHECK_EQ(weir_acquire_many(pool, objects, LENGTH(objects)), 0);
    CHECK_EQ(weir_release_many(pool, objects, LENGTH(objects)), 0);
    CHECK_EQ(weir_trim(pool, 1), LENGTH(objects) - 1);
}

static void hang_once(enum hook hook, enum way way) {
    OPEN_BACKEND(&own, way, .group = group, .capacity = CAPACITY);
    own.hang = hook;
    pthread_t thread =
        thread_start(hook == IN_READY ? answer_a_callback : use_and_discard, own.pool);
    AWAIT(own.hung);
    if (hook == IN_READY) /* the objects that that thread took, but for the callback's */
        for (uint32_t i = 1; i < CAPACITY; i++)
            release(own.pool, weir_object_at(own.pool, i));
    check_the_rest_work(&own);
    if (group) {
        OPEN_BACKEND(&other, way, .group = group);
        check_the_rest_work(&other);
        destroy(other.pool);
    }
    own.hung = false;
    thread_join(thread);
    destroy(own.pool);
}

Test(hanging, each_hook_on_the_way_of_an_acquire_or_a_release) {
    for (enum hook hook = IN_CONSTRUCT; hook <= IN_READY; hook++) {
        for (enum way way = BLOCKING; way <= AT_ONCE; way++) {
            group = NULL;
            hang_once(hook, way);
            group = create_group(CAPACITY);
            hang_once(hook, way);
            weir_group_destroy(group);
        }
    }
}

static void *reserve_two(void *pool) {
    CHECK_EQ(weir_reserve(pool, 2), 0);
    return NULL;
}

Test(hanging, nobody_waits_for_attempts_that_are_yet_to_begin_behind_one) {
    OPEN_BACKEND(&own, AT_ONCE, .capacity = CAPACITY);
    own.hang = IN_CONSTRUCT;
    pthread_t thread = thread_start(reserve_two, own.pool);
    AWAIT(own.hung);
    make_idle(own.pool, 2);
    own.hung = false;
    thread_join(thread);
    destroy(own.pool);
}

static void *destroy_on_thread(void *pool) {
    destroy(pool);
    return NULL;
}

static void *lower_the_capacity(void *unused) {
    CHECK_EQ(weir_group_set_capacity(group, CAPACITY), 0);
    return unused;
}

static void *retire_on_thread(void *pool) {
    weir_retire_all(pool);
    return NULL;
}

Test(hanging, a_destruct_for_an_eviction_a_lower_capacity_a_sweep_or_a_members_end) {
    void *(*const causes[])(void *) = {use_once, lower_the_capacity, retire_on_thread,
                                       destroy_on_thread};
    for (size_t i = 0; i < LENGTH(causes); i++) {
        FOR_EACH_WAY () {
            size_t idle = CAPACITY + (causes[i] == lower_the_capacity);
            group = create_group(idle);
            OPEN_BACKEND(&other, way, .group = group);
            OPEN_BACKEND(&own, way, .group = group);
            make_idle(other.pool, idle);
            other.hang = IN_DESTRUCT;
            pthread_t thread = thread_start(causes[i], i ? other.pool : own.pool);
            AWAIT(other.hung);
            check_the_rest_work(&own);
            other.hung = false;
            thread_join(thread);
            if (causes[i] != destroy_on_thread)
                destroy(other.pool);
            destroy(own.pool);
            weir_group_destroy(group);
        }
    }
}

Test(hanging, a_release_leaves_the_eviction_to_the_thread_that_waits) {
    FOR_EACH_WAY () {
        struct sleeper sleeper;
        group = create_group(1);
        OPEN_BACKEND(&other, way, .group = group);
        OPEN_BACKEND(&own, way, .group = group);
        void *object = acquire(other.pool);
        sleeper_start(&sleeper, own.pool);
        other.hang = IN_DESTRUCT;
        release(other.pool, object);
        AWAIT(other.hung);
        pthread_t destroyer = thread_start(destroy_on_thread, other.pool);
        AWAIT(weir_wait_idle(other.pool, 0) == ETIMEDOUT);
        CHECK_EQ(group_stats(group).members, 2);
        other.hung = false;
        thread_join(destroyer);
        release(own.pool, sleeper_join(&sleeper, 0));
        destroy(own.pool);
        weir_group_destroy(group);
    }
}

Test(hanging, a_discard_leaves_another_members_attempt_to_the_thread_that_waits) {
    for (enum way way = BLOCKING; way <= AT_ONCE; way++) {
        struct sleeper sleeper;
        group = create_group(1);
        OPEN_BACKEND(&other, way, .group = group);
        OPEN_BACKEND(&own, way, .group = group);
        void *object = acquire(other.pool);
        sleeper_start(&sleeper, own.pool);
        own.hang = IN_CONSTRUCT;
        CHECK_EQ(weir_discard(other.pool, object), 0);
        AWAIT(own.hung);
        destroy(other.pool);
        own.hung = false;
        release(own.pool, sleeper_join(&sleeper, 0));
        destroy(own.pool);
        weir_group_destroy(group);
    }
}

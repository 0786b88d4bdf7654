/* Pools in the last moments of a thread or of the process: destructors, cancellation and exit. */
#include "cases.h"
#include "pools.h"

static weir_pool *pool;
static pthread_key_t before_weirs, after_weirs;

/* Asks to run again, so that it also runs after the library's own, in the last round. */
static void use_pool_in_destructor(void *key) {
    for (int i = 0; i < 100; i++) {
        void *object = acquire(pool);
        check_unshared(object);
        release(pool, object);
    }
    pthread_setspecific(*(pthread_key_t *)key, key);
}

static void *arm_destructors(void *use_first) {
    pthread_setspecific(before_weirs, &before_weirs);
    pthread_setspecific(after_weirs, &after_weirs);
    return use_first ? use_once(pool) : NULL;
}

static void destructors(void) {
    CHECK_EQ(pthread_key_create(&before_weirs, use_pool_in_destructor), 0);
    use_once(pool = CREATE(.capacity = 1000));
    CHECK_EQ(pthread_key_create(&after_weirs, use_pool_in_destructor), 0);
    for (int i = 0; i < 50; i++)
        on_threads(8, arm_destructors, i % 2 ? pool : NULL);
    check_room(pool, 1000);
    destroy(pool);
}

static void no_keys_left(void) {
    for (pthread_key_t key; !pthread_key_create(&key, NULL);)
        continue;
    pool = CREATE(.capacity = 100);
    on_threads(4, use_once, pool);
    check_room(pool, 100);
    destroy(pool);
}

static void finish_at_exit(void) {
    check_room(pool, 100);
    destroy(pool);
}

static void exit_handlers(void) {
    atexit(finish_at_exit);
    use_once(pool = CREATE(.capacity = 100));
}

static void cancel_in_a_wait(void) {
    pool = CREATE(.capacity = 1);
    void *object = acquire(pool);
    struct sleeper cancelled, next;
    sleeper_start(&cancelled, pool);
    sleeper_start(&next, pool);
    pthread_cancel(cancelled.thread);
    CHECK(thread_join(cancelled.thread) == PTHREAD_CANCELED);
    CHECK_EQ(stats_of(pool).waiters, 1);
    release(pool, object);
    release(pool, sleeper_join(&next, 0));
    destroy(pool);
}

static int construct_slowly(void *object, void *context) {
    (void)object, (void)context;
    pthread_testcancel();
    return 0;
}

/* The thread may be given an object, or room to construct one, just as it is cancelled. */
static void cancel_racing_with_a_release(void) {
    pool = CREATE(.capacity = 1, .construct = construct_slowly);
    for (int i = 0; i < 200; i++) {
        void *object = acquire(pool);
        struct sleeper sleeper;
        sleeper_start(&sleeper, pool);
        if (i % 8 < 4)
            usleep(1500); /* old enough to be handed the object */
        if (i % 2)
            pthread_cancel(sleeper.thread);
        CHECK_EQ((i % 4 < 2 ? weir_release : weir_discard)(pool, object), 0);
        pthread_cancel(sleeper.thread);
        thread_join(sleeper.thread);
        release(pool, sleeper.object);
        check_room(pool, 1);
    }
    destroy(pool);
}

static void destruct_slowly(void *object, void *context) {
    construct_slowly(object, context);
}

static void *use_with_a_cancel_pending(void *finished) {
    pthread_cancel(pthread_self());
    check_room(pool, 4);
    CHECK_EQ(weir_discard(pool, acquire(pool)), 0);
    CHECK_EQ(weir_trim(pool, 0), 3);
    *(bool *)finished = true;
    pthread_testcancel();
    return NULL;
}

static void cancel_waits_for_construct_and_destruct(void) {
    pool = CREATE(.capacity = 4, .construct = construct_slowly, .destruct = destruct_slowly);
    bool finished = false;
    CHECK(on_new_thread(use_with_a_cancel_pending, &finished) == PTHREAD_CANCELED);
    CHECK(finished);
    check_room(pool, 4);
    destroy(pool);
}

MAIN(CASE(destructors), CASE(no_keys_left), CASE(exit_handlers), CASE(cancel_in_a_wait),
     CASE(cancel_racing_with_a_release), CASE(cancel_waits_for_construct_and_destruct))

/* A group's whole life, with each call to the system failing in turn. No room may be lost. */
#include "inject.h"
#include "pools.h"
#include <weir/group.h>

enum { MEMBERS = 6, CAPACITY = 3 }; /* so many members that their rankings must grow */

static weir_group *group;
static size_t alive;

static int construct(void *object, void *context) {
    (void)object, (void)context;
    CHECK(++alive <= CAPACITY);
    return 0;
}

static int start_construct(weir_pool *pool, void *object, void *context) {
    return weir_constructed(pool, object, construct(object, context));
}

static void destruct(void *object, void *context) {
    (void)object, (void)context;
    alive--;
}

static bool intact(size_t members, size_t in_use) {
    weir_group_stats stats;
    weir_group_get_stats(group, &stats);
    return stats.members == members && stats.in_use == in_use && stats.built == alive &&
           !stats.constructing && !stats.waiters;
}

struct answer {
    void *object;
    int error;
};

static void note_answer(weir_waiter *waiter, void *object, int error) {
    *(struct answer *)waiter->context = (struct answer){object, error};
}

/* The group is full, and the release of `held` is what serves the callback. */
static void pass_room_on(weir_pool *from, void *held, weir_pool *to) {
    struct answer answer = {NULL, EINPROGRESS};
    weir_waiter waiter = {.ready = note_answer, .context = &answer};
    void *none;
    CHECK_EQ(weir_acquire_async(to, &waiter, &none), EINPROGRESS);
    release(from, held);
    if (answer.error == EAGAIN)
        answer.error = weir_acquire_async(to, &waiter, &answer.object);
    if (answer.error)
        excuse(answer.error);
    else
        release(to, answer.object);
}

static void members_take_each_others_room(void) {
    weir_pool *pools[MEMBERS];
    void *objects[CAPACITY];
    MUST_RECOVER(ERROR_OF(group = weir_group_create(&(weir_group_config){.capacity = CAPACITY})),
                 true);
    for (size_t i = 0; i < MEMBERS; i++) {
        weir_config config = {.object_size = 8,
                              .group = group,
                              .initial = i == 2 || i == 3,
                              .construct = i % 2 ? NULL : construct,
                              .start_construct = i % 2 ? start_construct : NULL,
                              .destruct = destruct};
        MUST_RECOVER(ERROR_OF(pools[i] = weir_create(&config)), intact(i, 0));
    }
    for (size_t i = 0; i < MEMBERS; i++) {
        MUST_RECOVER(weir_acquire_many(pools[i], objects, CAPACITY), intact(MEMBERS, 0));
        CHECK_FAILS(weir_acquire(pools[0]), ENOBUFS);
        pass_room_on(pools[i], objects[0], pools[(i + 3) % MEMBERS]);
        CHECK(intact(MEMBERS, CAPACITY - 1));
        CHECK_EQ(weir_release_many(pools[i], objects + 1, CAPACITY - 1), 0);
    }
    for (size_t i = 0; i < MEMBERS; i++)
        CHECK_EQ(weir_destroy(pools[i]), 0);
    CHECK(intact(0, 0) && !alive && !weir_group_destroy(group));
}

int main(void) {
    fail_each_call(members_take_each_others_room);
}

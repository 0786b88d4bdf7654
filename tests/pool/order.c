/* Pools that keep their free objects in order of age. */
#include "backends.h"

Test(order, fifo_hands_out_what_has_been_free_longest) {
    struct probe probe = {0};
    const weir_config configs[] = {{.flags = WEIR_FIFO},
                                   {.flags = WEIR_FIFO | WEIR_COMPACT},
                                   {.flags = WEIR_FIFO | WEIR_UNCHECKED},
                                   {.flags = WEIR_FIFO, HOOKED_TO(&probe)}};
    for (size_t i = 0; i < LENGTH(configs); i++) {
        weir_config config = configs[i];
        config.capacity = 5;
        weir_pool *pool = create(config);
        void *objects[5], *again[2];
        CHECK_EQ(weir_acquire_many(pool, objects, 5), 0);
        for (size_t j = 0; j < 5; j++)
            release(pool, objects[j * 3 % 5]);
        for (size_t j = 0; j < 20; j++) {
            void *object = j % 2 ? acquire(pool) : on_new_thread(acquire_on_thread, pool);
            CHECK(object == objects[j * 3 % 5]);
            release(pool, object);
        }
        CHECK_EQ(weir_acquire_many(pool, again, 2), 0);
        CHECK(again[0] == objects[0] && again[1] == objects[3]);
        CHECK_EQ(weir_release_many(pool, again, 2), 0);
        check_room(pool, 5);
        destroy(pool);
    }
}

/* Ordered without FIFO, the newest comes first, whichever thread released it. */
Test(order, trims_and_sweeps_keep_it) {
    enum { COUNT = 5000, KEPT = 4500 };

    for (unsigned flags = 0; flags <= WEIR_FIFO; flags += WEIR_FIFO) {
        struct backend backend;
        weir_pool *pool = OPEN_BACKEND(&backend, BLOCKING, .flags = flags, .keepalive_ns = SECOND);
        void **objects = acquire_each(pool, COUNT);
        CHECK_EQ(weir_release_many(pool, objects, COUNT), 0);
        CHECK_EQ(weir_trim(pool, KEPT + 100), COUNT - KEPT - 100);
        CHECK_EQ(weir_set_capacity(pool, KEPT), 0);
        for (size_t i = 0; i < KEPT; i++)
            CHECK(acquire(pool) == objects[flags ? COUNT - KEPT + i : COUNT - 1 - i]);
        CHECK_EQ(weir_release_all(pool), KEPT);
        weir_retire_all(pool);
        CHECK_EQ(backend.open, 0);
        check_room(pool, KEPT);
        free(objects);
        destroy(pool);
    }
}

Test(order, a_bulk_acquire_that_fails_leaves_it) {
    struct backend backend;
    weir_pool *pool = OPEN_BACKEND(&backend, BLOCKING, .flags = WEIR_FIFO, .capacity = 3);
    void *objects[3], *more[3];
    CHECK_EQ(weir_acquire_many(pool, objects, 3), 0);
    CHECK_EQ(weir_release_many(pool, objects, 2), 0);
    CHECK_EQ(weir_acquire_many(pool, more, 3), ENOBUFS);
    CHECK(acquire(pool) == objects[0] && acquire(pool) == objects[1]);
    weir_release_all(pool);
    destroy(pool);
}

Test(order, a_config_that_makes_no_sense_is_refused_by_name) {
    weir_group *group = create_group(1);

    const struct {
        weir_config config;
        const char *field;
    } cases[] = {
        {{.flags = WEIR_FAIL_FAST}, "WEIR_FAIL_FAST"},
        {{.flags = WEIR_FIFO, .cache_size = 8}, "cache_size"},
        {{.group = group, .cache_size = 8}, "cache_size"},
        {{.group = group, .growth = WEIR_GROW_NEVER}, "group"},
        {{.keepalive_ns = 1}, "keepalive_ns"},
        {{.keepalive_ns = -1, .validate = backend_validate}, "keepalive_ns"},
    };

    for (size_t i = 0; i < LENGTH(cases); i++) {
        weir_config config = cases[i].config;
        config.object_size = 8;
        CHECK_FAILS(weir_create(&config), EINVAL);
        CHECK(strstr(weir_config_error(&config), cases[i].field));
    }
    CHECK_FAILS(weir_group_create(NULL), EINVAL);
    weir_group_config huge = {.capacity = WEIR_MAX_OBJECTS + 1};
    CHECK_FAILS(weir_group_create(&huge), EINVAL);
    CHECK(strstr(weir_group_config_error(&huge), "capacity"));
    CHECK_EQ(weir_group_set_capacity(group, huge.capacity), EINVAL);
    CHECK_EQ(weir_group_shrink(group, 0), EINVAL);
    CHECK_EQ(weir_group_destroy(group), 0);
}

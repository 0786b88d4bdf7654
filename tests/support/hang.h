/* A pool whose maintenance runs into a hook that hangs. */
#ifndef TESTS_HANG_H
#define TESTS_HANG_H

#include "pools.h"
#include <limits.h>

enum hook { IN_CONSTRUCT, IN_DESTRUCT, IN_VALIDATE, IN_ON_LEAK, HOOKS };

enum { HANG_OBJECTS = 12 };

struct hang {
    enum hook hook;
    int hangs; /* so many calls of it, until it is `over` */
    atomic_int calls, stuck;
    atomic_bool over;
};

static inline void hang_in(enum hook hook, struct hang *hang) {
    if (hook == hang->hook && hang->calls++ < hang->hangs) {
        hang->stuck++;
        AWAIT(hang->over);
    }
}

static inline int hanging_construct(void *object, void *hang) {
    (void)object;
    hang_in(IN_CONSTRUCT, hang);
    return 0;
}

static inline void hanging_destruct(void *object, void *hang) {
    (void)object;
    hang_in(IN_DESTRUCT, hang);
}

static inline int hanging_validate(void *object, void *hang) {
    (void)object;
    hang_in(IN_VALIDATE, hang);
    return 0;
}

static inline void hanging_on_leak(const weir_leak *leak, void *hang) {
    (void)leak;
    hang_in(IN_ON_LEAK, hang);
}

static inline void hanging_on_misuse(const weir_misuse *misuse, void *hang) {
    (void)hang;
    CHECK_EQ(misuse->kind, WEIR_MISUSE_LEAKED);
}

/* Once `ns` have passed, maintenance has HANG_OBJECTS objects to run the hook on. */
static inline weir_config hanging_config(struct hang *hang, int64_t ns) {
    return (weir_config){
        .object_size = 64,
        .construct = hanging_construct,
        .destruct = hanging_destruct,
        .on_leak = hanging_on_leak,
        .on_misuse = hanging_on_misuse,
        .context = hang,
        .initial = hang->hook == IN_CONSTRUCT ? 0 : HANG_OBJECTS,
        .min_idle = hang->hook == IN_CONSTRUCT ? HANG_OBJECTS : 0,
        .max_idle_ns = hang->hook == IN_VALIDATE ? 0 : ns,
        .validate = hang->hook == IN_VALIDATE ? hanging_validate : NULL,
        .keepalive_ns = hang->hook == IN_VALIDATE ? ns : 0,
        .leak_sample = 1,
        .leak_after_ns = ns,
    };
}

static inline weir_pool *create_hanging(struct hang *hang, int64_t ns) {
    weir_pool *pool = create(hanging_config(hang, ns));
    if (hang->hook == IN_ON_LEAK)
        acquire(pool);
    return pool;
}

static inline void destroy_hanging(weir_pool *pool, const struct hang *hang) {
    CHECK_EQ(weir_destroy(pool), hang->hook == IN_ON_LEAK);
}

#endif

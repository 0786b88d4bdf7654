/* Pools of pretend connections, whose hooks count what is open and can be made to fail or hang. */
#ifndef TESTS_POOL_BACKENDS_H
#define TESTS_POOL_BACKENDS_H

#include "fake_clock.h"
#include "fixture.h"
#include <weir/group.h>

/* How a pool builds its objects. LATER leaves the end of each attempt to finish_attempt(). */
enum way { BLOCKING, AT_ONCE, NO_HOOK, LATER };

/* Its body has as `way` each in which an acquire gets its object with no help. */
#define FOR_EACH_WAY() for (enum way way = BLOCKING; way < LATER; way++)

enum hook { NO_HANG, IN_CONSTRUCT, IN_VALIDATE, IN_RESET, IN_DESTRUCT, IN_READY };

struct backend {
    weir_pool *pool;
    enum way way;
    _Atomic int error;       /* of each attempt */
    _Atomic bool dead;       /* `validate` says so of all */
    _Atomic enum hook hang;  /* the next call of this hook does not return, */
    _Atomic bool hung;       /* for as long as this stays set */
    _Atomic int64_t slow_ns; /* what `destruct` adds to the clock */
    _Atomic size_t attempts, open, closed;
    void *_Atomic last_closed;
    void *pending[64];
    _Atomic size_t started, finished;
};

static inline void hang_if_told(struct backend *backend, enum hook hook) {
    if (!atomic_compare_exchange_strong(&backend->hang, &hook, NO_HANG))
        return;
    backend->hung = true;
    AWAIT(!backend->hung);
}

static inline int backend_construct(void *object, void *context) {
    struct backend *backend = context;
    (void)object;
    backend->attempts++;
    hang_if_told(backend, IN_CONSTRUCT);
    int error = backend->error;
    backend->open += !error;
    return error;
}

static inline int backend_start(weir_pool *pool, void *object, void *context) {
    struct backend *backend = context;
    if (backend->way == AT_ONCE)
        return weir_constructed(pool, object, backend_construct(object, context));
    backend->pending[backend->started % LENGTH(backend->pending)] = object;
    backend->started++;
    return 0;
}

static inline void finish_attempt(struct backend *backend) {
    CHECK(backend->finished < backend->started);
    void *object = backend->pending[backend->finished++ % LENGTH(backend->pending)];
    CHECK_EQ(weir_constructed(backend->pool, object, backend_construct(object, backend)), 0);
}

static inline int backend_validate(void *object, void *context) {
    struct backend *backend = context;
    (void)object;
    hang_if_told(backend, IN_VALIDATE);
    return backend->dead;
}

static inline int backend_reset(void *object, void *context) {
    (void)object;
    hang_if_told(context, IN_RESET);
    return 0;
}

static inline void backend_destruct(void *object, void *context) {
    struct backend *backend = context;
    hang_if_told(backend, IN_DESTRUCT);
    advance_clock(backend->slow_ns);
    backend->last_closed = object;
    backend->open--;
    backend->closed++;
}

/* Takes the way, and then fields of a weir_config. */
#define OPEN_BACKEND(backend, way, ...) open_backend(backend, way, (weir_config){__VA_ARGS__})

static inline weir_pool *open_backend(struct backend *backend, enum way way, weir_config config) {
    *backend = (struct backend){.way = way};
    config.construct = way == BLOCKING ? backend_construct : NULL;
    config.start_construct = way == AT_ONCE || way == LATER ? backend_start : NULL;
    config.validate = backend_validate;
    config.reset = backend_reset;
    config.destruct = backend_destruct;
    config.context = backend;
    return backend->pool = create(config);
}

static inline weir_group *create_group(size_t capacity) {
    weir_group *group = weir_group_create(&(weir_group_config){.capacity = capacity});
    CHECK(group);
    return group;
}

static inline weir_group_stats group_stats(const weir_group *group) {
    weir_group_stats stats;
    weir_group_get_stats(group, &stats);
    return stats;
}

static inline void make_idle(weir_pool *pool, size_t count) {
    release_each(pool, acquire_each(pool, count), count);
}

/* The object of a request that has been answered. After EAGAIN, it asks again. */
static inline void *collect(struct request *request, struct backend *backend) {
    CHECK_EQ(request->answers, 1);
    CHECK_EQ(request->error, backend->way == BLOCKING && !request->object ? EAGAIN : 0);
    if (request->error)
        CHECK_EQ(weir_acquire_async(backend->pool, &request->waiter, &request->object), 0);
    return request->object;
}

#endif

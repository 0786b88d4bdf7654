/* A pool of connections as a server has it, beside the rig's: its hooks are slow enough to have
 * maintenance threads relieved, and its resets end on other threads. */
#include "stress.h"

#include <stdlib.h>
#include <string.h>
#include <weir/monitor.h>

enum { CONNECTIONS = 48, HELD = 12 };

/* Plain, so that the pool must order its users and hooks. */
struct connection {
    bool open, dirty;
};

static struct {
    weir_pool *pool;
    _Atomic size_t open, hooks, uses;
    void *_Atomic resetting[CONNECTIONS];
} server;

static void be_slow_now_and_then(void) {
    if (relaxed_add(&server.hooks, 1) % 64 == 0)
        for (int64_t end = now() + 7000 * MICROSECOND; now() < end;)
            yield();
}

static int open_slowly(void *object, void *context) {
    (void)context;
    CHECK(relaxed_add(&server.open, 1) < CONNECTIONS, "more objects exist than the capacity");
    be_slow_now_and_then();
    *(struct connection *)object = (struct connection){.open = true};
    return 0;
}

static void close_slowly(void *object, void *context) {
    (void)context;
    struct connection *connection = object;
    CHECK(connection->open, "object %p was destructed twice", object);
    connection->open = false;
    be_slow_now_and_then();
    relaxed_sub(&server.open, 1);
}

static int ping_slowly(void *object, void *context) {
    (void)context;
    struct connection *connection = object;
    CHECK(connection->open && !connection->dirty, "object %p was validated out of turn", object);
    connection->dirty = true;
    be_slow_now_and_then();
    connection->dirty = false;
    return relaxed_load(&server.hooks) % 8 == 0;
}

static int leave_reset(weir_pool *pool, void *object, void *context) {
    (void)context;
    CHECK(post(&server.resetting[weir_index_of(pool, object)], object), "an object is reset twice");
    return 0;
}

static void end_resets(void) {
    for (size_t i = 0; i < CONNECTIONS; i++) {
        struct connection *connection = collect(&server.resetting[i]);
        if (connection) {
            connection->dirty = false;
            succeeds(weir_reset_done(server.pool, connection, i == 5), "weir_reset_done");
        }
    }
}

void open_server(struct rig *rig) {
    bool kept_alive = one_in(&rig->random, 2);
    relaxed_store(&server.uses, 0);
    server.pool = weir_create(&(weir_config){
        .name = "server",
        .object_size = sizeof(struct connection),
        .capacity = CONNECTIONS,
        .min_idle = below(&rig->random, 8),
        .max_idle_ns = 200 * MICROSECOND,
        .max_lifetime_ns = 5000 * MICROSECOND,
        .keepalive_ns = kept_alive ? 50 * MICROSECOND : 0,
        .validate = kept_alive ? ping_slowly : NULL,
        .validate_after_ns = kept_alive ? SECOND : 0,
        .construct = open_slowly,
        .destruct = close_slowly,
        .start_reset = leave_reset,
    });
    CHECK(server.pool, "out of memory");
}

void serve_requests(struct worker *worker) {
    succeeds(weir_start_maintenance(), "weir_start_maintenance");
    for (size_t turns = below(&worker->random, 64); turns--; end_resets()) {
        void *held[HELD];
        size_t count = weir_acquire_some(server.pool, held, 1 + below(&worker->random, HELD));
        for (size_t i = 0; i < count; i++) {
            struct connection *connection = held[i];
            CHECK(connection->open && !connection->dirty, "an object was handed out unreset");
            connection->dirty = true;
        }
        relaxed_add(&server.uses, count);
        succeeds(weir_release_many(server.pool, held, count), "weir_release_many");
    }
    succeeds(weir_stop_maintenance(), "weir_stop_maintenance");
}

struct metrics {
    char text[1 << 16];
    size_t size;
};

static int keep_text(const char *text, size_t size, void *context) {
    struct metrics *metrics = context;
    if (size >= sizeof metrics->text - metrics->size)
        return ENOSPC;
    memcpy(metrics->text + metrics->size, text, size);
    metrics->text[metrics->size += size] = 0;
    return 0;
}

void close_server(struct rig *rig) {
    (void)rig;
    static struct metrics metrics;
    metrics.size = 0;
    end_resets();
    succeeds(weir_write_metrics(WEIR_FORMAT_JSON, keep_text, &metrics), "weir_write_metrics");
    const char *name = "\"acquires_total\":", *count = strstr(metrics.text, "\"server\"");
    CHECK(count && (count = strstr(count, name)) &&
              strtoull(count + strlen(name), NULL, 10) == relaxed_load(&server.uses),
          "the metrics miscount %zu acquires", relaxed_load(&server.uses));
    CHECK(!weir_destroy(server.pool) && !relaxed_load(&server.open), "an object was lost");
}

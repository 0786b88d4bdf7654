/* A DLL that uses weir, for unload.c. */
#include "plugin.h"

#include "common.h"
#include <weir/monitor.h>

static weir_pool *pool;

static void open_pool(void) {
    CHECK((pool = weir_create(&(weir_config){.object_size = 64, .max_idle_ns = INT64_MAX / 2})));
}

static void *use_pool(void) {
    void *object = weir_acquire(pool);
    CHECK_EQ(weir_release(pool, object), 0);
    return object;
}

static void close_pool(void) {
    CHECK_EQ(weir_destroy(pool), 0);
}

__declspec(dllexport) const struct plugin plugin = {
    open_pool, use_pool, close_pool, weir_start_maintenance, weir_stop_maintenance, weir_version,
};

/* A plugin that uses a pool on whichever thread calls it. */
#include "pools.h"

static weir_pool *pool;

__attribute__((constructor)) static void load(void) {
    pool = CREATE(.capacity = 100);
}

__attribute__((destructor)) static void unload(void) {
    destroy(pool);
}

__attribute__((visibility("default"))) void *plugin_work(void *unused) {
    check_room(pool, 100);
    use_once(pool);
    return unused;
}

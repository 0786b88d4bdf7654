/* A plugin that starts the maintenance thread, and never stops it. */
#include "check.h"
#include <weir/monitor.h>

__attribute__((constructor)) static void load(void) {
    CHECK_EQ(weir_start_maintenance(), 0);
}

weir_pool *create_in_plugin(const weir_config *config);

weir_pool *create_in_plugin(const weir_config *config) {
    return weir_create(config);
}

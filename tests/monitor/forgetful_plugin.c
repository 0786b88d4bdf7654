/* A plugin that starts the maintenance thread, and never stops it. */
#include "check.h"
#include <weir/monitor.h>

__attribute__((constructor)) static void load(void) {
    CHECK_EQ(weir_start_maintenance(), 0);
}

/* Metrics and the maintenance thread, when the system refuses each call in turn. */
#include "inject.h"
#include "system.h"
#include <errno.h>
#include <weir/monitor.h>

enum { POOLS = 3 };

static int count_bytes(const char *text, size_t size, void *total) {
    (void)text;
    *(size_t *)total += size;
    return 0;
}

static void write_and_maintain(void) {
    weir_pool *pools[POOLS];
    for (size_t i = 0; i < POOLS; i++)
        MUST_RECOVER(ERROR_OF(pools[i] = weir_create(&(weir_config){.object_size = 8})), true);
    size_t written = 0;
    MUST_RECOVER(weir_write_metrics(WEIR_FORMAT_JSON, count_bytes, &written), !written);
    CHECK(written);
    MUST_RECOVER(weir_start_maintenance(), weir_stop_maintenance() == EALREADY);
    CHECK_EQ(weir_stop_maintenance(), 0);
    for (size_t i = 0; i < POOLS; i++)
        CHECK_EQ(weir_destroy(pools[i]), 0);
}

int main(void) {
    fail_each_call(write_and_maintain);
}

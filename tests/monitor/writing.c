/* What the `write` of weir_write_metrics() may do. check_metrics.py checks what it is given. */
#include "cases.h"
#include "pools.h"
#include <weir/monitor.h>

enum { POOLS = 8 };

static const weir_format formats[] = {WEIR_FORMAT_PROMETHEUS, WEIR_FORMAT_JSON};
static weir_pool *pools[POOLS];

static void create_pools(void) {
    for (size_t i = 0; i < POOLS; i++)
        pools[i] = CREATE(.name = "some");
}

static void *destroy_pools(void *unused) {
    for (size_t i = 0; i < POOLS; i++) {
        destroy(pools[i]);
        pools[i] = NULL;
    }
    return unused;
}

static int fail_at_zero(const char *text, size_t size, void *context) {
    int *calls_left = context;
    CHECK(text && size && *calls_left >= 0);
    errno = EDOM;
    return (*calls_left)-- ? 0 : -5;
}

static void a_failed_write_is_the_last(void) {
    create_pools();
    for (size_t i = 0; i < LENGTH(formats); i++) {
        errno = ERANGE;
        int failing = 0;
        for (int result;
             (result = weir_write_metrics(formats[i], fail_at_zero, &(int){failing}));) {
            CHECK_EQ(result, -5);
            failing++;
        }
        CHECK(failing > 2);
        CHECK_EQ(errno, ERANGE);
    }
    CHECK_EQ(weir_write_metrics(WEIR_FORMAT_JSON, NULL, NULL), EINVAL);
    CHECK_EQ(weir_write_metrics((weir_format)0, fail_at_zero, NULL), EINVAL);
    CHECK_EQ(weir_write_metrics((weir_format)3, fail_at_zero, NULL), EINVAL);
}

static int count_bytes(const char *text, size_t size, void *total) {
    (void)text;
    *(size_t *)total += size;
    return 0;
}

static int wait_for_a_destroy(const char *text, size_t size, void *total) {
    on_new_thread(destroy_pools, NULL);
    return count_bytes(text, size, total);
}

static void a_slow_write_holds_nobody_up(void) {
    for (size_t i = 0; i < LENGTH(formats); i++) {
        size_t undisturbed = 0, disturbed = 0;
        create_pools();
        CHECK_EQ(weir_write_metrics(formats[i], count_bytes, &undisturbed), 0);
        CHECK_EQ(weir_write_metrics(formats[i], wait_for_a_destroy, &disturbed), 0);
        CHECK(!pools[0] && disturbed == undisturbed);
    }
}

MAIN(CASE(a_failed_write_is_the_last), CASE(a_slow_write_holds_nobody_up))

/* Puts pools in a known state, and prints their metrics for check_metrics.py. */
#include "fake_clock.h"
#include "pools.h"
#include <weir/account.h>
#include <weir/group.h>
#include <weir/monitor.h>

static int print(const char *text, size_t size, void *file) {
    return fwrite(text, 1, size, file) != size;
}

static void wait_for(weir_pool *pool, void *object, int64_t ns) {
    struct request request;
    request_queue(&request, pool);
    advance_clock(ns);
    release(pool, object);
    CHECK(request.object == object);
}

static void ignore_misuse(const weir_misuse *misuse, void *context) {
    (void)misuse, (void)context;
}

static void exhibit_pool(void) {
    weir_pool *pool = CREATE(.name = "jobs", .object_size = 24, .capacity = 9, .initial = 9,
                             .flags = WEIR_NO_MEMBARRIER, .on_misuse = ignore_misuse);
    void *objects[9];
    CHECK_EQ(weir_acquire_many(pool, objects, 9), 0);
    wait_for(pool, objects[0], 10000);
    wait_for(pool, objects[0], 10001);
    wait_for(pool, objects[0], 31 * SECOND);
    struct request requests[2];
    for (int i = 0; i < 2; i++)
        request_queue(&requests[i], pool);
    advance_clock(2 * MILLISECOND);
    for (int i = 0; i < 2; i++)
        CHECK(weir_waiter_cancel(&requests[i].waiter));
    CHECK_EQ(weir_discard(pool, objects[8]), 0);
    CHECK_EQ(weir_release_many(pool, objects + 3, 5), 0);
    CHECK_EQ(weir_trim(pool, 3), 2);
    for (int i = 0; i < 4; i++)
        CHECK_EQ(weir_release(pool, requests), EINVAL);
}

/* The first two classes round to one size, and the last is never used. */
static void exhibit_buffers(void) {
    weir_bufpool *pool = weir_bufpool_create(&(weir_bufpool_config){
        .name = "jobs",
        .sizes = (size_t[]){10, 20, 256, 320},
        .size_count = 4,
        .alignment = 64,
        .budget = 640,
    });
    static weir_buf buffers[4];
    CHECK(pool);
    for (int i = 0; i < 4; i++)
        CHECK_EQ(weir_buf_acquire(pool, i < 2 ? 256 : 64, &buffers[i]), 0);
    struct request request;
    request_init(&request);
    CHECK_EQ(weir_bufpool_notify(pool, 256, &request.waiter), EINPROGRESS);
    advance_clock(SECOND / 2);
    weir_buf_release(&buffers[0]);
    CHECK_EQ(request.answers, 1);
    for (int i = 0; i < 3; i++) { /* one has no name, and two have the same */
        weir_account_config config = {.name = i ? "a \"tenant\"" : NULL, .limit = 32};
        weir_account *account = weir_account_open(pool, &config);
        CHECK(account && weir_account_charge(account, 33) == ENOBUFS);
    }
}

/* Its members are gone again, so that it is the last to be listed. */
static void exhibit_group(void) {
    weir_group *group = weir_group_create(&(weir_group_config){.name = "jobs", .capacity = 3});
    weir_pool *a = CREATE(.group = group, .initial = 3), *b = CREATE(.group = group);
    release(b, acquire(b));
    destroy(a);
    destroy(b);
}

static int construct_slowly(void *object, void *context) {
    (void)object, (void)context;
    advance_clock(SECOND / 5);
    return 0;
}

static void exhibit_connections(void) {
    weir_pool *pool = CREATE(.name = "db", .capacity = 2, .construct = construct_slowly);
    void *object = acquire(pool);
    advance_clock(2 * MILLISECOND);
    release(pool, object);
    free(acquire_each(pool, 2));
}

/* usage: exhibit json|prometheus [NAME]... With no names it has no pools at all. */
int main(int argc, char **argv) {
    CHECK(argc >= 2);
    if (argc > 2) {
        exhibit_pool();
        exhibit_buffers();
        exhibit_connections();
        CREATE(.name = NULL);
        CREATE(.name = NULL);
    }
    for (int i = 2; i < argc; i++)
        CREATE(.name = argv[i]);
    if (argc > 2)
        exhibit_group();
    weir_format format = strcmp(argv[1], "json") ? WEIR_FORMAT_PROMETHEUS : WEIR_FORMAT_JSON;
    return weir_write_metrics(format, print, stdout);
}

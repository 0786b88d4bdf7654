/* Calls that work on every pool in the process, while pools come and go. */
#include "stress.h"

#include <string.h>
#include <weir/monitor.h>

void age_quickly(struct rig *rig) {
    rig->config.max_idle_ns = 200 * MICROSECOND;
}

void passing_pools(struct worker *worker) {
    weir_pool *pool = weir_create(&(weir_config){
        .name = "passing", .object_size = 8, .min_idle = 2, .max_idle_ns = MICROSECOND});
    weir_bufpool *buffers =
        weir_bufpool_create(&(weir_bufpool_config){.name = "passing", .max_idle_ns = MICROSECOND});
    CHECK(pool && buffers, "out of memory");
    weir_buf buffer;
    succeeds(weir_buf_acquire(buffers, below(&worker->random, 4096), &buffer), "weir_buf_acquire");
    weir_buf_release(&buffer);
    CHECK(!weir_destroy(pool) && !weir_bufpool_destroy(buffers), "a passing pool was left in use");
}

struct tour {
    struct rig *rig;
    uint64_t last_id;
    int rigs_seen;
};

static int look_at(const weir_listing *listing, void *context) {
    struct tour *tour = context;
    CHECK(listing->id > tour->last_id, "pools were listed out of order");
    tour->last_id = listing->id;
    tour->rigs_seen += listing->pool == tour->rig->pool || listing->pool == tour->rig->bufpool;
    if (listing->kind == WEIR_KIND_POOL && !strcmp(listing->name, "passing"))
        succeeds(weir_release(listing->pool, weir_acquire(listing->pool)), "weir_release");
    return 0;
}

void list_pools(struct worker *worker) {
    struct tour tour = {.rig = worker->rig};
    succeeds(weir_each_pool(look_at, &tour), "weir_each_pool");
    CHECK(tour.rigs_seen == 2, "%d of the 2 lasting pools were listed", tour.rigs_seen);
}

static int keep_last_byte(const char *text, size_t size, void *last) {
    *(char *)last = text[size - 1];
    return 0;
}

void write_metrics(struct worker *worker) {
    char last = 0;
    weir_format format = one_in(&worker->random, 2) ? WEIR_FORMAT_JSON : WEIR_FORMAT_PROMETHEUS;
    succeeds(weir_write_metrics(format, keep_last_byte, &last), "weir_write_metrics");
    CHECK(last == '\n', "the metrics were cut short");
}

void maintain_all(struct worker *worker) {
    int64_t pause = weir_maintain(NULL);
    CHECK(pause >= 0 && pause <= SECOND, "weir_maintain asked for a pause of %lld ns",
          (long long)pause);
    burst(worker);
}

void lend_maintenance(struct worker *worker) {
    succeeds(weir_start_maintenance(), "weir_start_maintenance");
    passing_pools(worker);
    buffer_burst(worker);
    succeeds(weir_stop_maintenance(), "weir_stop_maintenance");
}

/* Walks over a pool, beside a plain loop over an array of the same stride (peer=1). A lap updates
 * all 32 bytes of the `hold` objects in use, which lie at random among `capacity` slots. */
#include "harness.h"

#include <errno.h>
#include <string.h>
#include <weir/weir.h>

struct particle {
    uint32_t words[8];
};

/* With its trailer, as a pool lays it out. */
struct slot {
    _Alignas(16) struct particle particle;
    uint32_t in_use;
};

static weir_pool *pool;
static struct slot *array;
static size_t (*walk)(void);

INLINE void update(struct particle *particle) {
    for (size_t i = 0; i < COUNT(particle->words); i++)
        particle->words[i] += (uint32_t)i + 1;
}

static size_t walk_one_by_one(void) {
    size_t visited = 0;
    weir_iter iter = weir_iterate(pool, 0, 1);
    for (struct particle *particle; (particle = weir_next(&iter)); visited++)
        update(particle);
    return visited;
}

static size_t walk_in_runs(void) {
    size_t visited = 0;
    void *run[64];
    weir_iter iter = weir_iterate(pool, 0, 1);
    for (size_t n; (n = weir_next_many(&iter, run, COUNT(run))); visited += n)
        for (size_t i = 0; i < n; i++)
            update(run[i]);
    return visited;
}

static size_t walk_whole_array(void) {
    for (struct slot *slot = array, *end = array + options.capacity; slot < end; slot++)
        update(&slot->particle);
    return options.capacity;
}

static size_t walk_flagged_array(void) {
    size_t visited = 0;
    for (struct slot *slot = array, *end = array + options.capacity; slot < end; slot++) {
        if (slot->in_use) {
            update(&slot->particle);
            visited++;
        }
    }
    return visited;
}

static void repeat_walk(struct worker *worker) {
    walk();
    start_laps(worker);
    do {
        size_t visited = walk();
        if (visited != options.hold)
            die("a walk met %zu objects of %zu", visited, options.hold);
    } while (next_lap(worker, 1));
}

/* Returns every object, in use. */
static void **fill_pool(void) {
    size_t slots = options.capacity;
    weir_config config = {.object_size = sizeof(struct particle),
                          .capacity = slots,
                          .initial = slots,
                          .flags = options.tracked ? WEIR_TRACK_LIVE : 0};
    walk = options.runs ? walk_in_runs : walk_one_by_one;
    void **all = scratch(slots * sizeof *all);
    if (!(pool = weir_create(&config)) || weir_acquire_many(pool, all, slots) != 0)
        die("cannot fill the pool: %s", strerror(errno));
    return all;
}

static void time_walks(void) {
    size_t slots = options.capacity;
    if (slots < options.hold || options.threads != 1)
        die("a walk needs one thread, and a capacity of at least hold");
    void **all = options.peer ? NULL : fill_pool();
    if (options.peer) {
        array = scratch(slots * sizeof *array);
        walk = options.hold == slots ? walk_whole_array : walk_flagged_array;
    }
    uint64_t seed = 1;
    for (size_t i = 0, wanted = options.hold; i < slots; i++) {
        bool live = random_below(&seed, slots - i) < wanted;
        wanted -= live;
        if (!all)
            array[i].in_use = live;
        else if (!live)
            weir_release(pool, all[i]);
    }
    time_team(repeat_walk);
}

int main(int argc, char **argv) {
    static const struct workload workloads[] = {{"walk", time_walks}};
    parse_arguments(argc, argv, workloads, COUNT(workloads))->run();
    return 0;
}

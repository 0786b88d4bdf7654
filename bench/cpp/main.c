/* Times the laps of laps.cpp. */
#include "../harness.h"
#include "laps.h"

static lap_function *lap;

static void repeat_lap(struct worker *worker) {
    lap();
    start_laps(worker);
    while (next_lap(worker, lap()))
        continue;
}

static void time_laps(lap_function *(*choose)(struct lap_options)) {
    if (options.threads != 1)
        die("this workload has one thread");
    lap = choose((struct lap_options){options.hold, options.peer, options.compact});
    time_team(repeat_lap);
}

static void unique(void) {
    time_laps(lap_of_unique);
}

static void shared_pool(void) {
    time_laps(lap_of_shared_pool);
}

static void allocate_shared(void) {
    time_laps(lap_of_allocate_shared);
}

static void coroutines(void) {
    time_laps(lap_of_coroutines);
}

int main(int argc, char **argv) {
    static const struct workload workloads[] = {
        {"unique", unique},
        {"shared-pool", shared_pool},
        {"allocate-shared", allocate_shared},
        {"coroutines", coroutines},
    };
    parse_arguments(argc, argv, workloads, COUNT(workloads))->run();
    return 0;
}

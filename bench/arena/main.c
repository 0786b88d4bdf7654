/* Times the laps of laps.cpp. The workload names the arena. */
#include "../harness.h"
#include "laps.h"

static const char *name;
static lap_function *lap;

static void repeat_lap(struct worker *worker) {
    lap();
    start_laps(worker);
    while (next_lap(worker, lap()))
        continue;
}

static void time_laps(void) {
    static uint16_t sizes[ARENA_SIZES];
    uint64_t seed = 1;
    for (size_t i = 0; i < ARENA_SIZES; i++)
        sizes[i] = (uint16_t)(8 + random_below(&seed, 249));
    if (options.threads != 1 || !options.hold)
        die("this workload has one thread, and needs hold");
    lap = lap_of_arena(name, options.hold, sizes);
    time_team(repeat_lap);
}

int main(int argc, char **argv) {
    static const struct workload workloads[] = {
        {"heap", time_laps}, {"account", time_laps}, {"resource", time_laps},
        {"apr", time_laps},  {"subpool", time_laps}, {"monotonic", time_laps},
    };
    name = parse_arguments(argc, argv, workloads, COUNT(workloads))->name;
    time_laps();
    return 0;
}

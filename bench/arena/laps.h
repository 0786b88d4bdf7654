/* Between the harness, which is C, and the arenas that it times. */
#ifndef BENCH_ARENA_LAPS_H
#define BENCH_ARENA_LAPS_H

#include "../cpp/laps.h"

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Each allocation of a request or a frame has the next of these sizes, round and round. */
enum { ARENA_SIZES = 4096 };

/* NULL if no arena has that name. Its lap frees everything after each `hold` allocations. */
lap_function *lap_of_arena(const char *name, size_t hold, const uint16_t sizes[ARENA_SIZES]);

#ifdef __cplusplus
}
#endif

#endif

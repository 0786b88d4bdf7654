/* Between the harness, which is C, and the arenas that it times. */
#ifndef BENCH_ARENA_LAPS_H
#define BENCH_ARENA_LAPS_H

#include "../cpp/laps.h"

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Each allocation of a request or a frame has the next of so many sizes, round and round. */
enum { ARENA_SIZES = 4096 };

/* The lap frees everything after each `count` allocations. */
lap_function *lap_of_arena(const char *name, size_t count, const uint16_t *each);

#ifdef __cplusplus
}
#endif

#endif

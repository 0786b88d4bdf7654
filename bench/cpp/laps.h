/* Between the harness, which is C, and the C++ that it times. */
#ifndef BENCH_LAPS_H
#define BENCH_LAPS_H

#include <stdbool.h>
#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

/* A lap makes some objects, destroys them all, and returns how many that was. */
typedef size_t lap_function(void);

struct lap_options {
    size_t hold; /* how many exist at once */
    bool peer, compact;
};

lap_function *lap_of_unique(struct lap_options options);
lap_function *lap_of_shared_pool(struct lap_options options);
lap_function *lap_of_allocate_shared(struct lap_options options);
lap_function *lap_of_coroutines(struct lap_options options);

#ifdef __cplusplus
}
#endif

#endif

/* What is measured of a pool's objects for the metrics: how long they take to construct, how often
 * they are acquired, and how long they are held. */
#ifndef WEIR_METER_H
#define WEIR_METER_H

#include "../pool/pool.h"

struct durations {
    uint64_t buckets[WAIT_BOUNDS + 1]; /* with the bounds of waits */
    uint64_t sum_ns;
};

/* Each of the first `own` slots has a tally to itself, which only the object's holder writes. The
 * other slots share the rest. */
struct meter {
    struct tally *tallies; /* NULL if uses are not counted */
    uint32_t own, shared;
    struct durations constructions; /* under the pool's lock */
};

/* Neither has a lock. False if out of memory. */
bool weir__meter_open(weir_pool *pool, struct meter *meter);
void weir__meter_close(weir_pool *pool, struct meter *meter);

/* For the holder of the object with that index, in a meter that has tallies. The first returns a
 * stamp, which is above 0, for the second. That takes the coarse clock's time, or 0 to read it. */
int64_t weir__meter_acquire(struct meter *meter, uint32_t index);
void weir__meter_release(struct meter *meter, uint32_t index, int64_t stamp, int64_t coarse_now);
/* With the lock. */
void weir__meter_construction(struct meter *meter, int64_t began);

/* Lock-free. Returns the count of acquires, and adds the times held to `held` unless that is NULL.
 */
uint64_t weir__meter_read(const struct meter *meter, struct durations *held);

#endif

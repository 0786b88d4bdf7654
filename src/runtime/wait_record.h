/* How long a monitor's waits have been, for the metrics. It needs the monitor's lock. */
#ifndef WEIR_WAIT_RECORD_H
#define WEIR_WAIT_RECORD_H

#include <stdint.h>

enum { WAIT_BOUNDS = 14 };

struct wait_record {
    uint64_t buckets[WAIT_BOUNDS + 1]; /* each wait is in one; the last has no bound */
    uint64_t longest_ns;
    uint32_t waiting, peak_waiting;
};

/* The longest wait that a bucket holds: 10 us, 30 us, 100 us and so on, up to 30 s. */
static inline int64_t wait_bound_ns(unsigned bucket) {
    int64_t bound = bucket % 2 ? 30000 : 10000;
    for (; bucket > 1; bucket -= 2)
        bound *= 10;
    return bound;
}

static inline void record_wait_start(struct wait_record *record) {
    if (++record->waiting > record->peak_waiting)
        record->peak_waiting = record->waiting;
}

static inline unsigned wait_bucket(int64_t ns) {
    unsigned bucket = 0;
    while (bucket < WAIT_BOUNDS && ns > wait_bound_ns(bucket))
        bucket++;
    return bucket;
}

static inline void record_wait_end(struct wait_record *record, int64_t ns) {
    record->buckets[wait_bucket(ns)]++;
    if (ns > (int64_t)record->longest_ns)
        record->longest_ns = (uint64_t)ns;
}

#endif

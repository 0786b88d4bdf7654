/* How long an arbiter's waits have been, for the metrics. It needs the arbiter's lock. */
#ifndef WEIR_WAIT_RECORD_H
#define WEIR_WAIT_RECORD_H

#include <stdint.h>

enum { WAIT_BOUNDS = 14 };

struct wait_record {
    uint64_t buckets[WAIT_BOUNDS + 1]; /* each wait is in one; the last has no bound */
    uint64_t longest_ns;
    uint32_t waiting, peak_waiting;
};

/* The longest wait that a bucket holds. */
static inline int64_t wait_bound_ns(unsigned bucket) {
    static const int32_t bounds_us[WAIT_BOUNDS] = {10,      30,      100,      300,     1000,
                                                   3000,    10000,   30000,    100000,  300000,
                                                   1000000, 3000000, 10000000, 30000000};
    return bounds_us[bucket] * INT64_C(1000);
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

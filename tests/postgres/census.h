/* Counts the pool's connections where libpq makes and ends them, with no help from weir. */
#ifndef POSTGRES_CENSUS_H
#define POSTGRES_CENSUS_H

#include <stdatomic.h>

struct gauge {
    atomic_size_t now, peak;
};

extern struct census {
    struct gauge existing; /* open or opening */
    struct gauge opening;
    atomic_size_t attempts;
} census;

#endif

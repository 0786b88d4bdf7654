/* The work: a parallel merge sort of one array, and a parallel audit of the result. */
#ifndef JOBS_SORT_H
#define JOBS_SORT_H

#include "jobs.h"

enum { ARRAY_LENGTH = 8192 };

struct order {
    uint64_t seed; /* decides the numbers */
    /* Filled in by the fiber. */
    bool correct;
    uint64_t spawned, cancelled;
};

/* A fiber's body, whose argument is a struct order. */
void sort_array(struct fiber *self, void *argument);

#endif

/* Counts the work that the library does, so that a test of cost needs no clock. A copy of the
 * library is compiled to report each basic block that it runs, and the linker sends its locking
 * here. Inline code is not counted, so an inline hit costs 0. */
#ifndef TESTS_PROCESS_METER_H
#define TESTS_PROCESS_METER_H

#include <stddef.h>

/* Of the calling thread. */
extern _Thread_local struct meter {
    size_t blocks;
    size_t locks_held;
    size_t longest_hold; /* the most blocks from taking a lock to dropping it */

    /* If set, runs before each block, as an interrupt would. Its own work is not counted. */
    void (*on_block)(void);
} meter;

/* Runs a statement, and gives the meter's reading for it. */
#define METERED(statement)                                                                         \
    __extension__({                                                                                \
        meter.blocks = meter.longest_hold = 0;                                                     \
        statement;                                                                                 \
        meter;                                                                                     \
    })

#endif

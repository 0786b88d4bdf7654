/* Compares a pool with what the headers promise, on configs and calls that are read from bytes.
 * Shared by the seeded tests and the fuzzer. A difference aborts. */
#ifndef TESTS_POOL_MODEL_H
#define TESTS_POOL_MODEL_H

#include <stddef.h>
#include <stdint.h>

/* A small valid pool, and a sequence of calls on it. */
void pool_model_run(const uint8_t *data, size_t size);

/* One hostile config: it is refused with a reason, or it gives a pool that works. */
void config_model_run(const uint8_t *data, size_t size);

#endif

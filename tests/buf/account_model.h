/* Compares accounts with sums that are worked out afresh, for the seeded test and for libFuzzer. */
#ifndef TESTS_ACCOUNT_MODEL_H
#define TESTS_ACCOUNT_MODEL_H

#include <stddef.h>
#include <stdint.h>

/* Makes a buffer pool and a series of calls out of any bytes. Aborts on a mismatch. */
void account_model_run(const uint8_t *data, size_t size);

#endif

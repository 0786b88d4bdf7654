/* Compares chains with plain byte arrays, for the seeded test and for libFuzzer. */
#ifndef TESTS_CHAIN_MODEL_H
#define TESTS_CHAIN_MODEL_H

#include <stddef.h>
#include <stdint.h>

/* Makes a buffer pool and a series of calls out of any bytes. Aborts on a mismatch. */
void chain_model_run(const uint8_t *data, size_t size);

#endif

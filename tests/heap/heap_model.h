/* Compares a heap with a list of what it has given, for the seeded test and for libFuzzer. */
#ifndef TESTS_HEAP_MODEL_H
#define TESTS_HEAP_MODEL_H

#include <stddef.h>
#include <stdint.h>

/* Makes a heap and a series of calls out of any bytes. Aborts on a mismatch. */
void heap_model_run(const uint8_t *data, size_t size);

#endif

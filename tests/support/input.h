/* Turns a string of bytes into choices, so that one model serves both a seeded test and libFuzzer.
 * Once the bytes run out, every choice is 0. */
#ifndef TESTS_INPUT_H
#define TESTS_INPUT_H

#include <stddef.h>
#include <stdint.h>

struct input {
    const uint8_t *next;
    size_t left;
};

/* A number below `bound`, which must not be 0. */
static inline size_t input_below(struct input *input, size_t bound) {
    size_t value = 0;
    for (size_t range = bound - 1; range && input->left; range >>= 8, input->left--)
        value = value << 8 | *input->next++;
    return value % bound;
}

/* A size at or next to a power of two, or to SIZE_MAX: where arithmetic overflows. */
static inline size_t input_hostile_size(struct input *input) {
    size_t bits = sizeof(size_t) * 8;
    size_t shift = input_below(input, bits + 1);
    return (shift < bits ? (size_t)1 << shift : 0) + input_below(input, 17) - 8;
}

/* Fills a buffer with the bytes that `seed` stands for. */
static inline void input_from_seed(uint8_t *bytes, size_t size, uint64_t seed) {
    for (size_t i = 0; i < size; i++) {
        seed = seed * 6364136223846793005u + 1442695040888963407u;
        bytes[i] = (uint8_t)((seed ^ seed >> 29) * 0xbf58476d1ce4e5b9u >> 56);
    }
}

#endif

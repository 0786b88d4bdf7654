/* Arithmetic that every layer uses. */
#ifndef WEIR_BASE_H
#define WEIR_BASE_H

/* The library defines the functions that programs have inline. */
#ifndef WEIR_NO_INLINE
#define WEIR_NO_INLINE
#endif

#include "compiler.h"
#include "list.h"
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#define CACHE_LINE 64
#define SMALLEST_PAGE 4096

/* Checked only in the project's own test builds. */
#if defined(INVARIANT) /* by the model checker */
#elif defined(WEIR_CHECK_INVARIANTS)
#include <assert.h>
#define INVARIANT(condition) assert(condition)
#else
#define INVARIANT(condition) ((void)(false && (condition)))
#endif

#define container_of(pointer, type, field)                                                         \
    ((type *)(void *)((char *)(pointer) - offsetof(type, field)))

static inline size_t min_size(size_t a, size_t b) {
    return a < b ? a : b;
}

static inline size_t max_size(size_t a, size_t b) {
    return a > b ? a : b;
}

/* a - b, or 0 if b is the larger. */
static inline size_t excess(size_t a, size_t b) {
    return a > b ? a - b : 0;
}

static inline size_t clamp_size(size_t n, size_t least, size_t most) {
    return min_size(max_size(n, least), most);
}

static inline int64_t earlier(int64_t a, int64_t b) {
    return a < b ? a : b;
}

static inline int64_t later(int64_t a, int64_t b) {
    return a > b ? a : b;
}

/* Spreads every bit of `n` over the result. It is SplitMix64's last step. */
static inline uint64_t mix_bits(uint64_t n) {
    n = (n ^ n >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    n = (n ^ n >> 27) * UINT64_C(0x94d049bb133111eb);
    return n ^ n >> 31;
}

static inline size_t round_up(size_t n, size_t power_of_two) {
    return (n + power_of_two - 1) & ~(power_of_two - 1);
}

#endif

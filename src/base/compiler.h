/* Hints and bit operations, as GCC, Clang and MSVC spell them. */
#ifndef WEIR_COMPILER_H
#define WEIR_COMPILER_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#if defined(__GNUC__) || defined(__clang__)

#define NOINLINE __attribute__((noinline))
#define ALWAYS_INLINE inline __attribute__((always_inline))
#define COLD __attribute__((cold))
#define UNROLLED _Pragma("GCC unroll 4")
#define USED __attribute__((used))
#define MAY_ALIAS __attribute__((may_alias))
#define NO_ASAN __attribute__((no_sanitize_address))
#define RETURN_ADDRESS() __builtin_return_address(0)
#define likely(condition) __builtin_expect(!!(condition), 1)

/* The position of a set bit. `n` is not 0. */
static inline unsigned highest_bit(uint32_t n) {
    return 31 - (unsigned)__builtin_clz(n);
}

static inline unsigned lowest_bit(uint64_t n) {
    return (unsigned)__builtin_ctzll(n);
}

static inline bool product_overflows(size_t a, size_t b, size_t *product) {
    return __builtin_mul_overflow(a, b, product);
}

#else

#include <intrin.h>

/* Negating an unsigned number, padding for _Alignas, and a flexible array are all meant. */
#pragma warning(disable : 4146 4324 4200)

#define NOINLINE __declspec(noinline)
#define ALWAYS_INLINE __forceinline
#define COLD
#define UNROLLED
#define USED
#define MAY_ALIAS
#define NO_ASAN
#define RETURN_ADDRESS() _ReturnAddress()
#define likely(condition) (!!(condition))

static inline unsigned highest_bit(uint32_t n) {
    unsigned long bit;
    _BitScanReverse(&bit, n);
    return bit;
}

static inline unsigned lowest_bit(uint64_t n) {
    unsigned long bit;
    if (_BitScanForward(&bit, (uint32_t)n))
        return bit;
    _BitScanForward(&bit, (uint32_t)(n >> 32));
    return 32 + bit;
}

static inline bool product_overflows(size_t a, size_t b, size_t *product) {
    *product = a * b;
    return a && *product / a != b;
}

#endif

static inline unsigned count_bits(uint32_t n) {
    unsigned count = 0;
    for (; n; n &= n - 1)
        count++;
    return count;
}

#endif

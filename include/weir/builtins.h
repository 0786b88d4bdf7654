/* What the inline code needs from a compiler. Everything here is private. */
#ifndef WEIR_BUILTINS_H
#define WEIR_BUILTINS_H

#include <stdbool.h>
#include <stdint.h>

#if defined(__GNUC__) || defined(__clang__)

#define WEIR_HAS_BUILTINS_
#ifdef _MSC_VER
#define WEIR_INLINE_ static __inline__ __attribute__((__always_inline__, __unused__))
#else
/* A private helper. It has no definition to link to, so a profiler must not take its address. */
#define WEIR_INLINE_                                                                               \
    extern __inline__ __attribute__((__gnu_inline__, __always_inline__, __no_instrument_function__))
/* A public function. Where a compiler cannot inline it, as into a function that is built for
 * another processor, it calls the library's. */
#define WEIR_PUBLIC_INLINE_ extern __inline__ __attribute__((__gnu_inline__))
#endif
#define WEIR_RARE_ __attribute__((__cold__))
#define WEIR_MAY_ALIAS_ __attribute__((__may_alias__))
#define WEIR_ALIGNED_(bytes) __attribute__((__aligned__(bytes)))
#define WEIR_LIKELY_(condition) __builtin_expect(!!(condition), 1)
#define WEIR_UNREACHABLE_() __builtin_unreachable()
/* Makes the compiler forget what a variable equals. It also keeps the branch that it is in. */
#define WEIR_CONCEAL_(variable) __asm__ __volatile__("" : "+r"(variable))

/* Arithmetic that is meant to wrap, spelled so that -fsanitize=integer knows it. */
#define WEIR_SUBTRACT_(a, b, result) ((void)__builtin_sub_overflow(a, b, result))
#define WEIR_MULTIPLY_(a, b, result) ((void)__builtin_mul_overflow(a, b, result))

#define WEIR_LOAD_(type, at) __atomic_load_n(at, __ATOMIC_RELAXED)
#define WEIR_LOAD_ACQUIRE_(type, at) __atomic_load_n(at, __ATOMIC_ACQUIRE)
#define WEIR_STORE_(type, at, value) __atomic_store_n(at, value, __ATOMIC_RELAXED)
#define WEIR_STORE_RELEASE_(type, at, value) __atomic_store_n(at, value, __ATOMIC_RELEASE)
/* Relaxed, and weak. */
#define WEIR_SWAP_IF_(at, expected, value)                                                         \
    __atomic_compare_exchange_n(at, expected, value, true, __ATOMIC_RELAXED, __ATOMIC_RELAXED)
#define WEIR_COMPILER_FENCE_() __atomic_signal_fence(__ATOMIC_SEQ_CST)
#ifndef WEIR_FULL_FENCE_
#if defined(__x86_64__) && !defined(__arm64ec__)
/* Clang would use mfence, which also waits for what no pool needs ordered, and takes longer. */
#define WEIR_FULL_FENCE_()                                                                         \
    __asm__ __volatile__("{lock addl $0, -4(%%rsp)|lock add dword ptr [rsp-4], 0}"                 \
                         :                                                                         \
                         :                                                                         \
                         : "memory", "cc")
#else
#define WEIR_FULL_FENCE_() __atomic_thread_fence(__ATOMIC_SEQ_CST)
#endif
#endif

#elif defined(_MSC_VER)

#include <intrin.h>

#define WEIR_HAS_BUILTINS_
#define WEIR_INLINE_ static __forceinline
#define WEIR_RARE_
#define WEIR_MAY_ALIAS_ /* it takes every type to alias every other */
#define WEIR_ALIGNED_(bytes) __declspec(align(bytes))
#define WEIR_LIKELY_(condition) (!!(condition))
#define WEIR_UNREACHABLE_() __assume(0)
#define WEIR_CONCEAL_(variable) ((void)0)

#define WEIR_SUBTRACT_(a, b, result) ((void)(*(result) = (a) - (b)))
#define WEIR_MULTIPLY_(a, b, result) ((void)(*(result) = (a) * (b)))

#if defined(_M_ARM64) || defined(_M_ARM64EC)
#define WEIR_ORDER_() __dmb(_ARM64_BARRIER_ISH)
#define WEIR_FULL_FENCE_() __dmb(_ARM64_BARRIER_ISH)
#else /* on x86, every load acquires and every store releases */
#define WEIR_ORDER_() _ReadWriteBarrier()
#define WEIR_FULL_FENCE_() (_ReadWriteBarrier(), _mm_mfence(), _ReadWriteBarrier())
#endif

#define WEIR_LOAD_(type, at) (*(type const volatile *)(at))
#define WEIR_STORE_(type, at, value) ((void)(*(type volatile *)(at) = (value)))
#define WEIR_STORE_RELEASE_(type, at, value) (WEIR_ORDER_(), WEIR_STORE_(type, at, value))
#define WEIR_COMPILER_FENCE_() _ReadWriteBarrier()

#endif

/* To the right, by `count` modulo the width. Compilers make one instruction of it. */
#if defined(__clang__) && UINTPTR_MAX == UINT64_MAX
#define WEIR_ROTATE_(word, count) __builtin_rotateright64(word, count)
#elif defined(__clang__)
#define WEIR_ROTATE_(word, count) __builtin_rotateright32(word, count)
#else
#define WEIR_ROTATE_(word, count)                                                                  \
    ((word) >> (count) % (8 * sizeof(word)) | (word) << (0U - (count)) % (8 * sizeof(word)))
#endif

/* A relaxed load and a comparison: `value relation *at`. GCC would spend an instruction on each, so
 * it is given the one that does both, with x86's name for the relation. */
#if defined(__GCC_ASM_FLAG_OUTPUTS__) && defined(__x86_64__) && !defined(__ILP32__) &&             \
    !defined(__clang__) && !defined(__SANITIZE_THREAD__)
#define WEIR_COMPARE_(type, value, relation, flag, at)                                             \
    __extension__({                                                                                \
        bool holds_;                                                                               \
        __asm__ __volatile__("cmp {%2, %1|%1, %2}"                                                 \
                             : "=@cc" flag(holds_)                                                 \
                             : "r"(value), "m"(*(at)));                                            \
        holds_;                                                                                    \
    })
#else
#define WEIR_COMPARE_(type, value, relation, flag, at) ((value)relation WEIR_LOAD_(type, at))
#endif

#ifdef __cplusplus
#define WEIR_CAST_(type, value) reinterpret_cast<type>(value)
#define WEIR_NUMBER_(type, value) static_cast<type>(value)
#define WEIR_NULL_ nullptr
#else
#define WEIR_CAST_(type, value) ((type)(value))
#define WEIR_NUMBER_(type, value) ((type)(value))
#define WEIR_NULL_ NULL
#endif

#endif

/* What the inline code needs from a compiler. Everything here is private. */
#ifndef WEIR_BUILTINS_H
#define WEIR_BUILTINS_H

#if defined(__GNUC__) || defined(__clang__)

#define WEIR_HAS_BUILTINS_
#ifdef _MSC_VER
#define WEIR_INLINE_ static __inline__ __attribute__((__always_inline__, __unused__))
#else
/* Only ever inlined. The address of such a function is that of the library's, if it has one. */
#define WEIR_INLINE_ extern __inline__ __attribute__((__gnu_inline__, __always_inline__))
#endif
#define WEIR_RARE_ __attribute__((__cold__))
#define WEIR_MAY_ALIAS_ __attribute__((__may_alias__))
#define WEIR_ALIGNED_(bytes) __attribute__((__aligned__(bytes)))
#define WEIR_LIKELY_(condition) __builtin_expect(!!(condition), 1)
#define WEIR_UNREACHABLE_() __builtin_unreachable()
#define WEIR_KEEP_STORE_(place) __asm__ __volatile__("" : : "m"(place))

#define WEIR_LOAD_(type, at) __atomic_load_n(at, __ATOMIC_RELAXED)
#define WEIR_STORE_(type, at, value) __atomic_store_n(at, value, __ATOMIC_RELAXED)
#define WEIR_STORE_RELEASE_(type, at, value) __atomic_store_n(at, value, __ATOMIC_RELEASE)
#define WEIR_COMPILER_FENCE_() __atomic_signal_fence(__ATOMIC_SEQ_CST)

#elif defined(_MSC_VER)

#include <intrin.h>

#define WEIR_HAS_BUILTINS_
#define WEIR_INLINE_ static __forceinline
#define WEIR_RARE_
#define WEIR_MAY_ALIAS_ /* it takes every type to alias every other */
#define WEIR_ALIGNED_(bytes) __declspec(align(bytes))
#define WEIR_LIKELY_(condition) (!!(condition))
#define WEIR_UNREACHABLE_() __assume(0)
#define WEIR_KEEP_STORE_(place) _ReadWriteBarrier()

#if defined(_M_ARM64) || defined(_M_ARM64EC)
#define WEIR_ORDER_() __dmb(_ARM64_BARRIER_ISH)
#else /* on x86, every load acquires and every store releases */
#define WEIR_ORDER_() _ReadWriteBarrier()
#endif

#define WEIR_LOAD_(type, at) (*(type const volatile *)(at))
#define WEIR_STORE_(type, at, value) ((void)(*(type volatile *)(at) = (value)))
#define WEIR_STORE_RELEASE_(type, at, value) (WEIR_ORDER_(), WEIR_STORE_(type, at, value))
#define WEIR_COMPILER_FENCE_() _ReadWriteBarrier()

#endif

/* Comes before a load that a store will follow. If another core has the line, the load alone would
 * fetch it as shared, and the store would then ask again while all later stores wait.
 * __builtin_prefetch() gives this instruction only with a flag. */
#if (defined(__GNUC__) || defined(__clang__)) && defined(__x86_64__) && !defined(__arm64ec__)
#define WEIR_PREFETCH_TO_WRITE_(at) __asm__ __volatile__("prefetchw %0" : : "m"(*(at)))
#else
#define WEIR_PREFETCH_TO_WRITE_(at) ((void)0)
#endif

#endif

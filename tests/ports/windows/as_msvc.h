/* Included first, this has clang take the paths that are written for clang-cl or, with AS_CL, for
 * Microsoft's compiler. The system's headers are MinGW's, so they come before the disguise. */
#ifndef TESTS_AS_MSVC_H
#define TESTS_AS_MSVC_H

#pragma clang system_header
#undef _MSC_VER
#ifndef __GNUC__
#define __GNUC__ 12
#define __GNUC_MINOR__ 0
#endif
#define __MINGW32__ 1
#define __MINGW64__ 1

#define SIZE WINDOWS_SIZE /* a name that files without <windows.h> may use */
#include "../../../src/os/windows/sdk.h"
#undef SIZE
#ifndef __MINGW_IMPORT
#define __MINGW_IMPORT extern __declspec(dllimport)
#endif
#include <assert.h>
#include <ctype.h>
#include <errno.h>
#include <intrin.h>
#include <inttypes.h>
#include <limits.h>
#include <malloc.h>
#include <psapi.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#ifdef __cplusplus
#include <bits/stdc++.h>
#else
#include <stdatomic.h>
#endif

#undef __GNUC__
#undef __MINGW32__
#undef __MINGW64__
#undef __forceinline
#undef _ReadWriteBarrier
#define _MSC_VER 1935
#define __INTRIN_H /* clang's own would now clash with MinGW's */

#ifdef __cplusplus
extern "C" void _ReadWriteBarrier(void);
#else
void _ReadWriteBarrier(void);
#endif

#ifdef AS_CL
#undef __clang__
#undef __x86_64__
#pragma GCC poison __attribute__ __asm__ __inline__ __atomic_load_n
#pragma GCC poison __atomic_store_n __builtin_expect __builtin_mul_overflow __builtin_unreachable
#pragma GCC poison __builtin_clz __builtin_ctzll __builtin_prefetch __builtin_return_address
#endif

#endif

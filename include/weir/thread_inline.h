/* How inline code finds the calling thread's cache. Everything here is private.
 *
 * A compiler may keep the address of a thread-local variable while a fiber moves to another thread.
 * It cannot drop or merge volatile assembly, so that is what reads the variable. Assembly needs the
 * variable's distance from the thread pointer. An executable has that from the linker. In a shared
 * object such a relocation could make dlopen() fail, so there the distance comes from the pool. */
#ifndef WEIR_THREAD_INLINE_H
#define WEIR_THREAD_INLINE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <weir/builtins.h>

/* The thread-local variable weir_thread_. Each copy of the library in a process has its own. */
struct weir_local_ {
    /* 0 until the thread has a place. Then its upper half is the distance from the start of any
     * pool to the front of the thread's cache, and its lower half is the `key` of this copy's
     * pools. The two share a word because a hit's time goes by how many loads it makes. */
    uint64_t place;
    /* The same for a heap: the thread's id or 0, above that key if the thread has a place. */
    uint64_t keyed_id;
};

/* The start of a pool or a heap. */
struct weir_head_ {
    /* The distance from the thread pointer to weir_thread_, plus 1. If that is not known to be the
     * same in every thread, it is WEIR_NOWHERE_. */
    uintptr_t where;
    uint32_t key; /* the lower half of that, if only in the creating thread; never 0 */
};

/* On x86-64, inline code then reads one of the first two words at the thread pointer. They point to
 * the thread's control block and its table of TLS blocks, so they are even and match no key. */
#define WEIR_NOWHERE_ 1

#ifdef WEIR_PUBLIC_INLINE_
#ifdef __cplusplus
extern "C" {
#endif

#if defined(__LP64__) && (defined(__x86_64__) || defined(__aarch64__)) &&                          \
    ((defined(__linux__) && !defined(__ANDROID__)) || defined(__FreeBSD__))

#ifdef __x86_64__
#define WEIR_FROM_LINKER_                                                                          \
    "{movq weir_thread_@gottpoff(%%rip), %0|mov %0, qword ptr [rip+weir_thread_@gottpoff]}"
#define WEIR_READ_LOCAL_(where, offset, value)                                                     \
    __asm__ __volatile__("{movq %%fs:%c2(%1), %0|mov %0, qword ptr fs:[%1+%c2]}"                   \
                         : "=r"(value)                                                             \
                         : "r"(where), "i"(offset))
#else
#define WEIR_FROM_LINKER_                                                                          \
    "adrp %0, :gottprel:weir_thread_\n\tldr %0, [%0, #:gottprel_lo12:weir_thread_]"
#define WEIR_READ_LOCAL_(where, offset, value)                                                     \
    __asm__ __volatile__("mrs %0, tpidr_el0\n\tldr %0, [%0, %1]"                                   \
                         : "=&r"(value)                                                            \
                         : "r"(WEIR_NUMBER_(intptr_t, where) + (offset)))
#endif

#define WEIR_LOCAL_AT_(where) (where)

#if defined(__PIC__) && !defined(__PIE__)
#define WEIR_WHERE_(head, where) ((where) = (head)->where)
#define WEIR_BIAS_ 1
#ifdef __x86_64__
#define WEIR_IS_KEY_(half, head, where) ((half) == WEIR_NUMBER_(uint32_t, where))
#else /* with musl, those words can be another library's variables */
#define WEIR_IS_KEY_(half, head, where)                                                            \
    ((where) != WEIR_NOWHERE_ && (half) == WEIR_NUMBER_(uint32_t, where))
#endif
#else
#define WEIR_WHERE_(head, where) __asm__(WEIR_FROM_LINKER_ : "=r"(where))
#define WEIR_BIAS_ 0
#define WEIR_IS_KEY_(half, head, where) ((half) == (head)->key)
#endif

#elif defined(__MINGW64__) && defined(__x86_64__) && !defined(__arm64ec__)

/* Here `where` has the number of a block of thread-local storage above an offset in that, and is
 * always known. */
WEIR_INLINE_ uintptr_t weir_address_of_local_(uintptr_t where) {
    const uintptr_t *blocks;
    __asm__ __volatile__("{movq %%gs:0x58, %0|mov %0, qword ptr gs:[0x58]}" : "=r"(blocks));
    return blocks[where >> 32] + (where & UINT32_MAX);
}

#define WEIR_READ_LOCAL_(where, offset, value)                                                     \
    ((value) = *WEIR_CAST_(const volatile uintptr_t *, WEIR_NUMBER_(intptr_t, where) + (offset)))
#define WEIR_LOCAL_AT_(where) weir_address_of_local_(where)
#define WEIR_WHERE_(head, where) ((where) = WEIR_LOCAL_AT_((head)->where))
#define WEIR_BIAS_ 1
#define WEIR_IS_KEY_(half, head, where) ((half) == (head)->key)

#endif

#if defined(WEIR_READ_LOCAL_) && !defined(WEIR_NO_INLINE)
#define WEIR_HAS_INLINE_THREAD_

/* Both return false if the thread has no place, or the pool or heap is not this variable's. */

WEIR_INLINE_ bool weir_find_place_(const struct weir_head_ *head, uintptr_t *place) {
    uintptr_t where, word;
    WEIR_WHERE_(head, where);
    WEIR_READ_LOCAL_(where, 0 - WEIR_BIAS_, word);
    if (!WEIR_LIKELY_(WEIR_IS_KEY_(WEIR_NUMBER_(uint32_t, word), head, where)))
        return false;
    *place = word >> 32;
    return true;
}

WEIR_INLINE_ bool weir_find_id_(const struct weir_head_ *head, uintptr_t *id) {
    uintptr_t where, word;
    WEIR_WHERE_(head, where);
    WEIR_READ_LOCAL_(where, 8 - WEIR_BIAS_, word);
    if (!WEIR_LIKELY_(WEIR_IS_KEY_(WEIR_NUMBER_(uint32_t, word), head, where)))
        return false;
    *id = word >> 32;
    return true;
}
#endif

#ifdef __cplusplus
}
#endif
#endif

#endif

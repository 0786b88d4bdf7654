/* The cache hit. Everything here is private, and <weir/weir.h> includes it.
 *
 * It is compiled into programs, so it can never change. Wherever it would not be enough, the
 * library sets the fields so that it calls the library instead. docs/design.md explains the gate.
 */
#ifndef WEIR_INLINE_H
#define WEIR_INLINE_H

#include <weir/builtins.h>
#include <weir/weir.h>

#ifdef WEIR_HAS_BUILTINS_
#ifdef __cplusplus
extern "C" {
#define WEIR_CAST_(type, value) reinterpret_cast<type>(value)
#define WEIR_NUMBER_(type, value) static_cast<type>(value)
#define WEIR_NULL_ nullptr
#else
#define WEIR_CAST_(type, value) ((type)(value))
#define WEIR_NUMBER_(type, value) ((type)(value))
#define WEIR_NULL_ NULL
#endif

#ifdef WEIR_NO_INLINE
#define WEIR_SELDOM_ WEIR_API_
#else
#define WEIR_SELDOM_ WEIR_API_ WEIR_RARE_
#endif

struct weir_cache;
typedef int64_t WEIR_MAY_ALIAS_ weir_word_;

/* What `mark` and `unmark` can be, besides the offset of a generation and a secret. */
#define WEIR_NO_MARK_ 0
#define WEIR_BY_LIBRARY_ (-1)
#define WEIR_FIRST_WORD_ (-2)

/* All of a cache that a hit reads: one cache line. */
struct weir_front_ {
    uintptr_t top;            /* the address after the last free object in the cache's array */
    uintptr_t floor, ceiling; /* the gate: the array's bounds, or UINTPTR_MAX and 0 while shut */
    uintptr_t base, inverse;  /* an extent, and the inverse of the odd part of its stride */
    /* How a release marks an object free. Above 0, in the generation at that offset. Below
     * WEIR_BY_LIBRARY_, by putting this secret in its first word. */
    int64_t mark;
    uint32_t slots, shift; /* how many the extent is known to have; the stride's power of two */
    uint32_t blank;        /* a first word that ends so may be that of a trimmed object */
    int32_t unmark;        /* as `mark`, for an acquire; a secret is WEIR_FIRST_WORD_ */
};

/* A pool starts with a key, and has the fronts of its first threads' caches at a fixed place. A
 * thread's weir_thread_ less that key is the offset of its own. For a thread that has none there,
 * and for a pool of another copy of the library, the difference is out of range. */
#define WEIR_FRONTS_OFFSET_ 128
#define WEIR_FRONTS_SIZE_ 4096

/* The first two finish a pop that the gate refused, and the third a push. The fourth is a whole
 * release. With a NULL cache they use the thread's, and the first also serves one that has none. */
WEIR_SELDOM_ void *weir_acquire_miss_(weir_pool *pool, struct weir_cache *cache);
WEIR_SELDOM_ void *weir_try_miss_(struct weir_cache *cache);
WEIR_SELDOM_ int weir_release_miss_(weir_pool *pool, struct weir_cache *cache);
WEIR_SELDOM_ int weir_release_slow_(weir_pool *pool, struct weir_cache *cache, void *object);
/* Readies an object that was popped, and returns what the acquire is to return. If it is unfit,
 * that is another, for which the pool grows only if it `may_grow`. */
WEIR_API_ void *weir_hand_out_(weir_pool *pool, void *object, bool may_grow);

/* Moves `top` first and looks at the gate second. A move that the gate refuses stays in place. */
WEIR_INLINE_ bool weir_pop_(struct weir_front_ *front, void **object) {
    uintptr_t top = WEIR_LOAD_(uintptr_t, &front->top) - sizeof(void *);
    WEIR_STORE_(uintptr_t, &front->top, top);
    /* Pairs with the heavy fence of a drain: either it sees the move, or we see the gate shut. */
    WEIR_COMPILER_FENCE_();
    if (!WEIR_LIKELY_(top >= WEIR_LOAD_(uintptr_t, &front->floor)))
        return false;
    *object = *WEIR_CAST_(void **, top);
    if (!*object)
        WEIR_UNREACHABLE_();
    return true;
}

WEIR_INLINE_ bool weir_push_(struct weir_front_ *front, void *object) {
    uintptr_t top = WEIR_LOAD_(uintptr_t, &front->top);
    *WEIR_CAST_(void **, top) = object;
    /* Release: pairs with the acquire in weir__cache_drain(), which may take the object. */
    WEIR_STORE_RELEASE_(uintptr_t, &front->top, top + sizeof(void *));
    /* As in weir_pop_(). */
    WEIR_COMPILER_FENCE_();
    return WEIR_LIKELY_(top < WEIR_LOAD_(uintptr_t, &front->ceiling));
}

/* offset / stride if that divides exactly; otherwise more than any extent has slots. */
WEIR_INLINE_ uintptr_t weir_divide_(uintptr_t offset, uintptr_t inverse, uint32_t shift) {
    uintptr_t product = offset * inverse;
    return product >> shift | product << ((0U - shift) % (sizeof product * 8));
}

WEIR_INLINE_ bool weir_is_slot_(const struct weir_front_ *front, const void *object) {
    uintptr_t offset = WEIR_CAST_(uintptr_t, object) - front->base;
    return weir_divide_(offset, front->inverse, front->shift) < front->slots;
}

WEIR_INLINE_ uint32_t *weir_trailer_(const void *object, uintptr_t offset) {
    return WEIR_CAST_(uint32_t *, WEIR_CAST_(uintptr_t, object) + offset);
}

/* As weir_mark_free_(), for a `mark` that is an offset. */
WEIR_INLINE_ bool weir_mark_trailer_(const struct weir_front_ *front, int64_t mark, void *object) {
    if (!WEIR_LIKELY_(weir_is_slot_(front, object)))
        return false;
    uint32_t *trailer = weir_trailer_(object, WEIR_NUMBER_(uintptr_t, mark));
    WEIR_PREFETCH_TO_WRITE_(trailer);
    uint32_t generation = WEIR_LOAD_(uint32_t, trailer);
    if (!WEIR_LIKELY_(generation & 1))
        return false;
    WEIR_STORE_(uint32_t, trailer, generation + 1);
    return true;
}

/* The same for a `mark` that is a secret. With WEIR_BY_LIBRARY_, no slot is known. */
WEIR_INLINE_ bool weir_mark_first_word_(const struct weir_front_ *front, int64_t mark,
                                        void *object) {
    if (!WEIR_LIKELY_(weir_is_slot_(front, object)))
        return false;
    weir_word_ *first = WEIR_NUMBER_(weir_word_ *, object);
    WEIR_PREFETCH_TO_WRITE_(first);
    if (!WEIR_LIKELY_(*first != mark &&
                      WEIR_NUMBER_(uint32_t, *first) != WEIR_LOAD_(uint32_t, &front->blank)))
        return false;
    *first = mark;
    return true;
}

/* False if the library must look at the object. Nothing has changed then. */
WEIR_INLINE_ bool weir_mark_free_(const struct weir_front_ *front, void *object) {
    int64_t mark = front->mark;
    if (mark > 0)
        return weir_mark_trailer_(front, mark, object);
    if (mark == WEIR_NO_MARK_)
        return WEIR_LIKELY_(object != WEIR_NULL_);
    return weir_mark_first_word_(front, mark, object);
}

/* False if the library must ready the object. */
WEIR_INLINE_ bool weir_mark_in_use_(int32_t unmark, void *object) {
    if (unmark > 0) {
        uint32_t *trailer = weir_trailer_(object, WEIR_NUMBER_(uint32_t, unmark));
        WEIR_PREFETCH_TO_WRITE_(trailer);
        WEIR_STORE_(uint32_t, trailer, WEIR_LOAD_(uint32_t, trailer) + 1);
    } else if (unmark != WEIR_NO_MARK_) {
        if (!WEIR_LIKELY_(unmark == WEIR_FIRST_WORD_))
            return false;
        *WEIR_NUMBER_(weir_word_ *, object) = 0;
#ifdef __cplusplus
        /* A compiler may drop a store that a constructor follows, which would leave the secret. */
        WEIR_KEEP_STORE_(*WEIR_NUMBER_(weir_word_ *, object));
#endif
    }
    return true;
}

WEIR_INLINE_ bool weir_find_front_(weir_pool *pool, uintptr_t thread, struct weir_front_ **front) {
    uintptr_t offset = thread - *WEIR_CAST_(const uintptr_t *, pool);
    *front = WEIR_CAST_(struct weir_front_ *,
                        WEIR_CAST_(uintptr_t, pool) + offset + WEIR_FRONTS_OFFSET_);
    return WEIR_LIKELY_(offset < WEIR_FRONTS_SIZE_);
}

WEIR_INLINE_ void *weir_acquire_as_(weir_pool *pool, uintptr_t thread) {
    struct weir_front_ *front;
    void *object;
    if (!weir_find_front_(pool, thread, &front) || !weir_pop_(front, &object))
        return weir_acquire_miss_(pool, WEIR_NULL_);
    return weir_mark_in_use_(front->unmark, object) ? object : weir_hand_out_(pool, object, true);
}

WEIR_INLINE_ int weir_release_as_(weir_pool *pool, uintptr_t thread, void *object) {
    struct weir_front_ *front;
    if (!weir_find_front_(pool, thread, &front) || !weir_mark_free_(front, object))
        return weir_release_slow_(pool, WEIR_NULL_, object);
    return weir_push_(front, object) ? 0 : weir_release_miss_(pool, WEIR_NULL_);
}

/* weir_this_thread_() reads weir_thread_. A compiler may keep a thread-local variable's address
 * while a fiber moves to another thread, but it cannot drop or merge volatile assembly.
 *
 * With ELF it is only for executables: in a plugin, it could make dlopen() fail. */
#if !defined(WEIR_NO_INLINE) && (!defined(__PIC__) || defined(__PIE__)) && defined(__LP64__) &&    \
    (defined(__x86_64__) || defined(__aarch64__)) &&                                               \
    ((defined(__linux__) && !defined(__ANDROID__)) || defined(__FreeBSD__))

#define WEIR_HAS_INLINE_THREAD_

WEIR_INLINE_ uintptr_t weir_this_thread_(void) {
    uintptr_t where, thread;
#ifdef __x86_64__
    __asm__("{movq weir_thread_@gottpoff(%%rip), %0|mov %0, qword ptr [rip+weir_thread_@gottpoff]}"
            : "=r"(where));
    __asm__ __volatile__("{movq %%fs:(%1), %0|mov %0, qword ptr fs:[%1]}"
                         : "=r"(thread)
                         : "r"(where));
#else
    __asm__("adrp %0, :gottprel:weir_thread_\n\tldr %0, [%0, #:gottprel_lo12:weir_thread_]"
            : "=r"(where));
    __asm__ __volatile__("mrs %0, tpidr_el0\n\tldr %0, [%0, %1]" : "=&r"(thread) : "r"(where));
#endif
    return thread;
}

#elif defined(_WIN32) && (defined(__x86_64__) || defined(_M_X64)) && !defined(_M_ARM64EC)

#define WEIR_HAS_PLACE_

/* Which of a thread's blocks of thread-local storage has weir_thread_, and where. */
struct weir_place_ {
    uintptr_t block, offset;
};

extern WEIR_API_ struct weir_place_ weir_thread_place_;

/* Only MinGW's linkers find a variable that may or may not be in a DLL. */
#if defined(__MINGW64__) && !defined(WEIR_NO_INLINE)
#define WEIR_HAS_INLINE_THREAD_

WEIR_INLINE_ uintptr_t weir_this_thread_(void) {
    const uintptr_t *blocks;
    __asm__ __volatile__("{movq %%gs:0x58, %0|mov %0, qword ptr gs:[0x58]}" : "=r"(blocks));
    return *WEIR_CAST_(const volatile uintptr_t *,
                       blocks[weir_thread_place_.block] + weir_thread_place_.offset);
}
#endif

#endif

#ifdef WEIR_HAS_INLINE_THREAD_
WEIR_INLINE_ void *weir_acquire(weir_pool *pool) {
    return weir_acquire_as_(pool, weir_this_thread_());
}

WEIR_INLINE_ int weir_release(weir_pool *pool, void *object) {
    return weir_release_as_(pool, weir_this_thread_(), object);
}

#endif

/* The start of an explicit cache. */
struct weir_explicit_ {
    /* Programs built against 0.1 write the first of these, and find their gate shut in the rest. */
    uint32_t zeros[4];
    weir_pool *pool;
    WEIR_ALIGNED_(64) struct weir_front_ front;
};

WEIR_INLINE_ void *weir_cache_acquire_(struct weir_cache *cache, bool may_grow) {
    struct weir_explicit_ *start = WEIR_CAST_(struct weir_explicit_ *, cache);
    void *object;
    if (!weir_pop_(&start->front, &object))
        return may_grow ? weir_acquire_miss_(start->pool, cache) : weir_try_miss_(cache);
    return weir_mark_in_use_(start->front.unmark, object)
               ? object
               : weir_hand_out_(start->pool, object, may_grow);
}

WEIR_INLINE_ int weir_cache_release_(struct weir_cache *cache, void *object) {
    struct weir_explicit_ *start = WEIR_CAST_(struct weir_explicit_ *, cache);
    if (!weir_mark_free_(&start->front, object))
        return weir_release_slow_(start->pool, cache, object);
    return weir_push_(&start->front, object) ? 0 : weir_release_miss_(start->pool, cache);
}

#ifdef __cplusplus
}
#endif
#endif

#endif

/* The cache hit, which every kind of pool uses. Everything here is private, and <weir/weir.h>
 * includes it.
 *
 * A cache is an array of free objects, and a hit pops or pushes one. It moves `top` first and looks
 * at the gate second, so that another thread can take the objects away at any moment; see "The gate
 * and the drain" in docs/design.md. It also writes the object's mark, a word that says whether the
 * object is free.
 *
 * Whatever a hit cannot do, such as running a hook, the library tells it through the fields of the
 * front, and it then calls the library. */
#ifndef WEIR_INLINE_H
#define WEIR_INLINE_H

#include <weir/thread_inline.h>
#include <weir/weir.h>

#ifdef WEIR_HAS_BUILTINS_
#ifdef __cplusplus
extern "C" {
#endif

#ifdef WEIR_NO_INLINE
#define WEIR_SELDOM_ WEIR_API_
#else
#define WEIR_SELDOM_ WEIR_API_ WEIR_RARE_
#endif

typedef uint64_t WEIR_MAY_ALIAS_ WEIR_ALIGNED_(8) weir_mark_;

#define WEIR_SHIFT_BITS_ 8

/* What `acquire_at` can be, besides an offset. */
#define WEIR_NO_MARK_ (-1)
#define WEIR_BY_LIBRARY_ (-2)

/* All of a cache that a hit reads: one cache line. If it is all zeros, every hit fails. */
struct weir_front_ {
    uintptr_t top;            /* the address after the last free object in the cache's array */
    uintptr_t floor, ceiling; /* the gate: the array's bounds, or UINTPTR_MAX and 0 while shut */
    /* The window: the slots that a release can check by itself: `limit` of them, from `base` on. A
     * trim may set `limit` to 0 at any time. */
    uintptr_t base, limit, inverse;
    uint64_t free_mark; /* the mark of a free object; any other value means that it is in use */
    /* For a release: the stride's power of two, and above that the distance from an object to its
     * mark. It is WEIR_NO_MARK_ if a release takes any pointer but NULL, and marks nothing. */
    int32_t shape;
    /* For an acquire: that distance, which is also what it writes there. So the mark of an object
     * in use is 0 only where it is the object's first word. */
    int32_t acquire_at;
};

/* A whole call, for a thread that has no place: the library looks its cache up, and makes the hit.
 */
WEIR_SELDOM_ void *weir_acquire_by_id_(weir_pool *pool);
WEIR_SELDOM_ int weir_release_by_id_(weir_pool *pool, void *object);

/* In the rest, `front` is that of an explicit cache or of the thread's. */

/* `object` has been popped but not marked. If it is NULL, the gate has refused a pop. */
WEIR_SELDOM_ void *weir_finish_acquire_(weir_pool *pool, struct weir_front_ *front, void *object);
WEIR_SELDOM_ void *weir_finish_try_(weir_pool *pool, struct weir_front_ *front, void *object);
/* The gate has refused a push. */
WEIR_SELDOM_ int weir_finish_push_(weir_pool *pool, struct weir_front_ *front);
/* Nothing has been done yet. */
WEIR_SELDOM_ int weir_release_slow_(weir_pool *pool, struct weir_front_ *front, void *object);
WEIR_SELDOM_ int weir_check_slow_(weir_pool *pool, const void *object);

/* Where there is no heavy fence, the gate's two bounds change places. Every move then fails the
 * first look. These say whether such a gate has room for a pop or a push from `top`; an ordinary
 * gate, open or shut, never does. The move then stands if the gate is still open after a real
 * fence. */

WEIR_INLINE_ bool weir_fenced_pop_(const struct weir_front_ *front, uintptr_t top) {
    uintptr_t floor = WEIR_LOAD_(uintptr_t, &front->ceiling);
    return floor && top > floor;
}

WEIR_INLINE_ bool weir_fenced_push_(const struct weir_front_ *front, uintptr_t top) {
    uintptr_t ceiling = WEIR_LOAD_(uintptr_t, &front->floor);
    return ceiling != UINTPTR_MAX && top < ceiling;
}

/* `top` is the front's. A move that the gate refuses stays in place, for the library to settle. */
WEIR_INLINE_ bool weir_pop_from_(struct weir_front_ *front, uintptr_t top, void **object) {
    uintptr_t below;
    WEIR_SUBTRACT_(top, sizeof(void *), &below);
    WEIR_STORE_(uintptr_t, &front->top, below);
    /* Pairs with the heavy fence of a drain: either it sees the move, or we see the gate shut. */
    WEIR_COMPILER_FENCE_();
    if (!WEIR_LIKELY_(WEIR_COMPARE_(uintptr_t, top, >, "a", &front->floor))) {
        if (!weir_fenced_pop_(front, top))
            return false;
        /* Pairs likewise with the second fence in begin_drain(). */
        WEIR_FULL_FENCE_();
        if (!WEIR_LIKELY_(WEIR_LOAD_(uintptr_t, &front->ceiling)))
            return false;
    }
    *object = *WEIR_CAST_(void **, below);
    if (!*object)
        WEIR_UNREACHABLE_();
    return true;
}

WEIR_INLINE_ bool weir_pop_(struct weir_front_ *front, void **object) {
    return weir_pop_from_(front, WEIR_LOAD_(uintptr_t, &front->top), object);
}

WEIR_INLINE_ bool weir_push_(struct weir_front_ *front, void *object) {
    uintptr_t top = WEIR_LOAD_(uintptr_t, &front->top);
    *WEIR_CAST_(void **, top) = object;
    /* Release: pairs with the acquire in weir__cache_drain(), which may take the object. */
    WEIR_STORE_RELEASE_(uintptr_t, &front->top, top + sizeof(void *));
    /* Both fences are as in weir_pop_(). */
    WEIR_COMPILER_FENCE_();
    if (WEIR_LIKELY_(WEIR_COMPARE_(uintptr_t, top, <, "b", &front->ceiling)))
        return true;
    if (!weir_fenced_push_(front, top))
        return false;
    WEIR_FULL_FENCE_();
    return WEIR_LIKELY_(WEIR_LOAD_(uintptr_t, &front->floor) != UINTPTR_MAX);
}

/* Walks and handles read marks from any thread. They order nothing, so relaxed accesses do. */
WEIR_INLINE_ weir_mark_ *weir_mark_at_(const void *object, uintptr_t offset) {
    return WEIR_CAST_(weir_mark_ *, WEIR_CAST_(uintptr_t, object) + offset);
}

/* offset / stride if that divides exactly; otherwise more than any pool has slots. The stride is an
 * odd number, of which `inverse` is the inverse, times 2^shift. So one comparison of the result
 * refuses foreign and interior pointers alike. */
WEIR_INLINE_ uintptr_t weir_divide_(uintptr_t offset, uintptr_t inverse, uint32_t shift) {
    uintptr_t product;
    WEIR_MULTIPLY_(offset, inverse, &product);
    return WEIR_ROTATE_(product, shift);
}

/* In the next three, `compact` is a constant. It is true where the caller knows that the mark is
 * the object's first word, which saves reading where it is. */

/* False if the library must ready the object. */
WEIR_INLINE_ bool weir_mark_in_use_(const struct weir_front_ *front, void *object, bool compact) {
    intptr_t at = compact ? 0 : front->acquire_at;
    if (!WEIR_LIKELY_(at >= 0))
        return WEIR_LIKELY_(at == WEIR_NO_MARK_);
    WEIR_STORE_(uint64_t, weir_mark_at_(object, WEIR_NUMBER_(uintptr_t, at)),
                WEIR_NUMBER_(uint64_t, at));
    return true;
}

/* The mark of an object that is in use, or NULL if the library must look at the pointer. */
WEIR_INLINE_ weir_mark_ *weir_mark_of_(const struct weir_front_ *front, const void *object,
                                       bool compact) {
    uint32_t shape = WEIR_NUMBER_(uint32_t, front->shape);
    uintptr_t offset;
    WEIR_SUBTRACT_(WEIR_CAST_(uintptr_t, object), front->base, &offset);
    uintptr_t position = weir_divide_(offset, front->inverse, shape);
    if (!WEIR_LIKELY_(WEIR_COMPARE_(uintptr_t, position, <, "b", &front->limit)))
        return WEIR_NULL_;
    weir_mark_ *mark = weir_mark_at_(object, compact ? 0U : shape >> WEIR_SHIFT_BITS_);
    if (!mark)
        WEIR_UNREACHABLE_();
    return mark;
}

/* False if the library must look at the pointer. Nothing has changed then. */
WEIR_INLINE_ bool weir_mark_free_(const struct weir_front_ *front, void *object, bool compact) {
    if (!compact && !WEIR_LIKELY_(front->shape >= 0))
        return WEIR_LIKELY_(object);
    weir_mark_ *mark = weir_mark_of_(front, object, compact);
    uint64_t free_mark = front->free_mark;
    if (!mark || !WEIR_LIKELY_(WEIR_COMPARE_(uint64_t, free_mark, !=, "ne", mark)))
        return false;
    WEIR_STORE_(uint64_t, mark, free_mark);
    return true;
}

/* A whole acquire. After false, `*object` is what weir_finish_acquire_() expects. */
WEIR_INLINE_ bool weir_take_(struct weir_front_ *front, void **object, bool compact) {
    *object = WEIR_NULL_;
    return weir_pop_(front, object) && weir_mark_in_use_(front, *object, compact);
}

/* A whole release. */
WEIR_INLINE_ int weir_give_(weir_pool *pool, struct weir_front_ *front, void *object) {
    if (!weir_mark_free_(front, object, false))
        return weir_release_slow_(pool, front, object);
    return weir_push_(front, object) ? 0 : weir_finish_push_(pool, front);
}

/* A whole weir_check(). */
WEIR_INLINE_ int weir_check_by_(weir_pool *pool, const struct weir_front_ *front,
                                const void *object) {
    const weir_mark_ *mark = weir_mark_of_(front, object, false);
    bool sound = mark ? WEIR_LOAD_(uint64_t, mark) != front->free_mark : false;
    return WEIR_LIKELY_(sound) ? 0 : weir_check_slow_(pool, object);
}

/* The start of an explicit cache. */
struct weir_explicit_ {
    WEIR_ALIGNED_(64) struct weir_front_ front;
    weir_pool *pool;
};

#ifdef WEIR_HAS_INLINE_THREAD_
WEIR_INLINE_ bool weir_find_front_(weir_pool *pool, struct weir_front_ **front) {
    uintptr_t place;
    if (!weir_find_place_(WEIR_CAST_(const struct weir_head_ *, pool), &place))
        return false;
    *front = WEIR_CAST_(struct weir_front_ *, WEIR_CAST_(uintptr_t, pool) + place);
    return true;
}

WEIR_PUBLIC_INLINE_ void *weir_acquire(weir_pool *pool) {
    struct weir_front_ *front;
    void *object;
    if (!weir_find_front_(pool, &front))
        return weir_acquire_by_id_(pool);
    return weir_take_(front, &object, false) ? object : weir_finish_acquire_(pool, front, object);
}

WEIR_PUBLIC_INLINE_ int weir_release(weir_pool *pool, void *object) {
    struct weir_front_ *front;
    return weir_find_front_(pool, &front) ? weir_give_(pool, front, object)
                                          : weir_release_by_id_(pool, object);
}

WEIR_PUBLIC_INLINE_ int weir_check(weir_pool *pool, const void *object) {
    struct weir_front_ *front;
    return weir_find_front_(pool, &front) ? weir_check_by_(pool, front, object)
                                          : weir_check_slow_(pool, object);
}
#endif

#ifdef __cplusplus
}
#endif
#endif

#include <weir/live_inline.h>

#endif

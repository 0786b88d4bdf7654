/* Explicit caches: the fastest way to use a pool, for a worker that has somewhere to keep a
 * pointer. A cache has one user at a time, on any thread.
 *
 * A cache hit is inline. Define WEIR_NO_INLINE to call the library instead. */
#ifndef WEIR_CACHE_H
#define WEIR_CACHE_H

#include <weir/weir.h>

#ifdef __cplusplus
extern "C" {
#endif

/** A cache of one pool's free objects. What lies in it still counts as free for everyone. */
typedef struct weir_cache weir_cache;

/**
 * Opens a cache on a pool.
 *
 * Locks and allocates.
 *
 * @return The cache, or NULL with errno ENOMEM.
 */
WEIR_API_ weir_cache *weir_cache_open(weir_pool *pool);

/**
 * Takes one object, as weir_acquire() does.
 *
 * @return The object, or NULL with errno set. A fiber that moves between threads gets the reason
 *         from weir_acquire_timed() instead.
 */
WEIR_API_ void *weir_cache_acquire(weir_cache *cache);

/**
 * Takes one object without a lock, a system call or growth, for a real-time thread.
 *
 * It does not look in other caches, so it can miss while objects are free. Build them beforehand,
 * with `initial` or weir_reserve().
 *
 * @return The object, or NULL. errno is left alone.
 */
WEIR_API_ void *weir_cache_try_acquire(weir_cache *cache);

/**
 * Gives an object back, as weir_release() does.
 *
 * It may have been acquired in any way. It suits a real-time thread if the pool has no waiters: it
 * never waits, though after a shortage it may take the pool's lock if that is free.
 *
 * @return 0, or an error of weir_release().
 */
WEIR_API_ int weir_cache_release(weir_cache *cache, void *object);

/**
 * Closes a cache, and gives its free objects to the pool.
 *
 * Takes the pool's lock. weir_destroy() closes those still open. NULL does nothing.
 */
WEIR_API_ void weir_cache_close(weir_cache *cache);

/* All that follows is private, and is compiled into programs, so it can never change. The library
 * keeps the gate shut wherever this code would not do: hooks, sanitizers, or a later layout.
 * docs/design.md explains the gate. */
#if defined(__GNUC__) && !defined(WEIR_NO_INLINE)

#define WEIR_INLINE_ static inline __attribute__((always_inline))
#define WEIR_LIKELY_(condition) __builtin_expect(!!(condition), 1)
#ifdef __cplusplus
#define WEIR_CAST_(type, value) reinterpret_cast<type>(value)
#define WEIR_NULL_ nullptr
#else
#define WEIR_CAST_(type, value) ((type)(value))
#define WEIR_NULL_ NULL
#endif

/* The start of every cache. The array of free objects lies WEIR_ARRAY_OFFSET_ bytes on. */
#define WEIR_ARRAY_OFFSET_ 192

struct weir_front_ {
    uint32_t busy; /* the owner is inside the gate */
    uint32_t count;
    uint32_t pop_limit, push_limit; /* the gate, each way: how many objects fit, or 0 if shut */
    uintptr_t trailer; /* from an object to its generation; 0 if the pool is unchecked */
    uintptr_t inverse; /* the stride is the odd number with this inverse, */
    uint32_t shift;    /* times 2^shift */
    /* For each window, the extent last released into, and how many slots it was known to have. */
    uint32_t slots[4];
    uintptr_t base[4];
};

/* Extents are placed in different windows, so that finding an object's takes no branch. */
#define WEIR_WINDOW_BITS_ 33

WEIR_INLINE_ size_t weir_window_(const void *object) {
    uint64_t address = WEIR_CAST_(uintptr_t, object);
    return address >> WEIR_WINDOW_BITS_ & 3;
}

/* offset / stride if that divides exactly; otherwise more than any extent has slots. */
WEIR_INLINE_ uintptr_t weir_divide_(uintptr_t offset, uintptr_t inverse, uint32_t shift) {
    uintptr_t product = offset * inverse;
    return product >> shift | product << ((0U - shift) % (sizeof product * 8));
}

WEIR_INLINE_ uint32_t weir_enter_(struct weir_front_ *front, const uint32_t *limit) {
    __atomic_store_n(&front->busy, 1, __ATOMIC_RELAXED);
    /* Pairs with the heavy fence of a drain: either it sees `busy`, or we see the gate shut. */
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    /* Acquire: pairs with the release in weir__cache_set_gate(), after a drain emptied us. */
    return __atomic_load_n(limit, __ATOMIC_ACQUIRE);
}

WEIR_INLINE_ void weir_leave_(struct weir_front_ *front) {
    /* Release: pairs with the acquire in weir__cache_busy(); a drain reads the objects next. */
    __atomic_store_n(&front->busy, 0, __ATOMIC_RELEASE);
}

WEIR_INLINE_ uint32_t *weir_trailer_(void *object, uintptr_t trailer) {
    return WEIR_CAST_(uint32_t *, WEIR_CAST_(uintptr_t, object) + trailer);
}

/* Frees an object that is in use and lies in a remembered extent; else changes nothing. */
WEIR_INLINE_ bool weir_mark_free_(struct weir_front_ *front, void *object) {
    uintptr_t trailer = front->trailer;
    if (!trailer)
        return object != WEIR_NULL_;
    size_t window = weir_window_(object);
    uintptr_t offset = WEIR_CAST_(uintptr_t, object) - front->base[window];
    if (!WEIR_LIKELY_(weir_divide_(offset, front->inverse, front->shift) < front->slots[window]))
        return false;
    uint32_t generation = __atomic_load_n(weir_trailer_(object, trailer), __ATOMIC_RELAXED);
    if (!WEIR_LIKELY_(generation & 1))
        return false;
    __atomic_store_n(weir_trailer_(object, trailer), generation + 1, __ATOMIC_RELAXED);
    return true;
}

WEIR_INLINE_ void weir_mark_in_use_(void *object, uintptr_t trailer) {
    if (WEIR_LIKELY_(trailer)) {
        uint32_t *generation = weir_trailer_(object, trailer);
        __atomic_store_n(generation, __atomic_load_n(generation, __ATOMIC_RELAXED) + 1,
                         __ATOMIC_RELAXED);
    }
}

WEIR_INLINE_ bool weir_pop_(struct weir_front_ *front, void *const *objects, void **object) {
    uint32_t limit = weir_enter_(front, &front->pop_limit);
    /* An empty cache wraps round, so one test covers both empty and shut. */
    uint32_t top = __atomic_load_n(&front->count, __ATOMIC_RELAXED) - 1;
    if (!WEIR_LIKELY_(top < limit)) {
        weir_leave_(front);
        return false;
    }
    uintptr_t trailer = front->trailer;
    *object = objects[top];
    __atomic_store_n(&front->count, top, __ATOMIC_RELAXED);
    weir_leave_(front);
    weir_mark_in_use_(*object, trailer);
    return true;
}

WEIR_INLINE_ bool weir_push_(struct weir_front_ *front, void **objects, void *object) {
    uint32_t limit = weir_enter_(front, &front->push_limit);
    uint32_t count = __atomic_load_n(&front->count, __ATOMIC_RELAXED);
    if (!WEIR_LIKELY_(count < limit && weir_mark_free_(front, object))) {
        weir_leave_(front);
        return false;
    }
    objects[count] = object;
    __atomic_store_n(&front->count, count + 1, __ATOMIC_RELAXED);
    weir_leave_(front);
    return true;
}

WEIR_INLINE_ struct weir_front_ *weir_front_of_(weir_cache *cache) {
    return WEIR_CAST_(struct weir_front_ *, cache);
}

WEIR_INLINE_ void **weir_array_of_(weir_cache *cache) {
    return WEIR_CAST_(void **, weir_front_of_(cache)) + WEIR_ARRAY_OFFSET_ / sizeof(void *);
}

WEIR_INLINE_ void *weir_cache_acquire_(weir_cache *cache) {
    void *object;
    return weir_pop_(weir_front_of_(cache), weir_array_of_(cache), &object)
               ? object
               : weir_cache_acquire(cache);
}

WEIR_INLINE_ void *weir_cache_try_acquire_(weir_cache *cache) {
    void *object;
    return weir_pop_(weir_front_of_(cache), weir_array_of_(cache), &object)
               ? object
               : weir_cache_try_acquire(cache);
}

WEIR_INLINE_ int weir_cache_release_(weir_cache *cache, void *object) {
    return weir_push_(weir_front_of_(cache), weir_array_of_(cache), object)
               ? 0
               : weir_cache_release(cache, object);
}

#define weir_cache_acquire(cache) weir_cache_acquire_(cache)
#define weir_cache_try_acquire(cache) weir_cache_try_acquire_(cache)
#define weir_cache_release(cache, object) weir_cache_release_(cache, object)

#endif

#ifdef __cplusplus
}
#endif

#endif

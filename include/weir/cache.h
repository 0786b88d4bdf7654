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
 * It does not look in other caches, so it can fail while objects lie free in them. If other threads
 * use the pool, set its `cache_size` to WEIR_NO_CACHE. Build the objects beforehand, with `initial`
 * or weir_reserve(). It does lock to get rid of an object that has expired, fails `validate`, or is
 * left over from weir_retire_all() or weir_shrink().
 *
 * @return The object, or NULL. errno is left alone.
 */
WEIR_API_ void *weir_cache_try_acquire(weir_cache *cache);

/**
 * Gives an object back, as weir_release() does.
 *
 * The object may have been acquired in any way. This suits a real-time thread if the pool has no
 * waiters: it then never waits, though after a shortage it may take the pool's lock if nobody has
 * it.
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

/* All that follows is private. */

#if defined(WEIR_HAS_BUILTINS_) && !defined(WEIR_NO_INLINE)
/* Microsoft's compilers have no inline function that stands for the library's. */
#ifndef WEIR_PUBLIC_INLINE_
#define weir_cache_acquire(cache) weir_cache_acquire_(cache)
#define weir_cache_try_acquire(cache) weir_cache_try_acquire_(cache)
#define weir_cache_release(cache, object) weir_cache_release_(cache, object)
#define WEIR_CACHE_INLINE_ WEIR_INLINE_
#else
#define WEIR_CACHE_INLINE_ WEIR_PUBLIC_INLINE_
#endif

WEIR_CACHE_INLINE_ void *weir_cache_acquire(weir_cache *cache) {
    struct weir_explicit_ *start = WEIR_CAST_(struct weir_explicit_ *, cache);
    void *object;
    return weir_take_(&start->front, &object, false)
               ? object
               : weir_finish_acquire_(start->pool, &start->front, object);
}

WEIR_CACHE_INLINE_ void *weir_cache_try_acquire(weir_cache *cache) {
    struct weir_explicit_ *start = WEIR_CAST_(struct weir_explicit_ *, cache);
    void *object;
    return weir_take_(&start->front, &object, false)
               ? object
               : weir_finish_try_(start->pool, &start->front, object);
}

WEIR_CACHE_INLINE_ int weir_cache_release(weir_cache *cache, void *object) {
    struct weir_explicit_ *start = WEIR_CAST_(struct weir_explicit_ *, cache);
    if (!weir_mark_free_(&start->front, object, false))
        return weir_release_slow_(start->pool, &start->front, object);
    return weir_push_(&start->front, object) ? 0 : weir_finish_push_(start->pool, &start->front);
}
#endif

#ifdef __cplusplus
}
#endif

#endif

/* Handles without a call, and what the C++ layer needs to keep dead objects out of sight.
 * Everything here is private, and <weir/weir.h> includes it. */
#ifndef WEIR_LIVE_INLINE_H
#define WEIR_LIVE_INLINE_H

#include <weir/inline.h>

#ifdef __cplusplus
extern "C" {
#endif

/* From its lowest bit, a handle has two that say how wide the index is, the index, a stamp, and one
 * for weir_own_(). Small pools reuse their slots soonest, and so get the most stamps. */
#define WEIR_WIDTH_BITS_ 2
#define WEIR_INDEX_BITS_(width) (10 + 6 * (width))

/* How to get from an index to a slot. */
struct weir_directory_ {
    uintptr_t base, count; /* of the slots that it covers, from the first; at first none */
    uintptr_t stride;
    /* From an object to its mark, and also the mark of one that is in use and has no handle. It is
     * 0 unless marks lie behind their objects and no tool is watching, and then so is `count`. */
    uintptr_t mark_at;
};

/* The start of a pool. */
struct weir_start_ {
    struct weir_head_ head;
    struct weir_directory_ directory;
};

struct weir_front_;

/* Whole calls, for what the directory does not cover. */
WEIR_API_ void *weir_resolve_slow_(const weir_pool *pool, weir_handle handle);
WEIR_API_ void *weir_claim_slow_(weir_pool *pool, weir_handle handle);
WEIR_API_ int weir_release_handle_slow_(weir_pool *pool, weir_handle handle);
/* Whether the object is in use, and not hidden from walks. */
WEIR_API_ bool weir_is_live_slow_(const weir_pool *pool, const void *object);

/* Hides from walks an object that the caller holds, or shows it again, as it must before a release.
 */
WEIR_API_ void weir_set_live_(weir_pool *pool, void *object, bool live);
/* A `ready` that is put off would hide its object too late. After this, walks pass over what the
 * waiter is given until `ready` runs, which must then call weir_set_live_() to hide it for good. */
WEIR_API_ void weir_hide_answers_(weir_waiter *waiter);
/* As weir_handle_of(), for an object that was just acquired and that only its pool is to own. The
 * second gives that handle while it holds, and otherwise 0. */
WEIR_API_ weir_handle weir_own_(weir_pool *pool, void *object);
WEIR_API_ weir_handle weir_owned_handle_(const weir_pool *pool, const void *object);

/* A release in two halves, with a destructor between them. The first takes the object out of walks
 * and voids its handle, and only the second lets anybody else have it. The first is false if it
 * refuses. Once the library has made the first half, it must make the second too. */
WEIR_API_ bool weir_begin_release_slow_(weir_pool *pool, void *object);
WEIR_API_ bool weir_begin_release_handle_slow_(weir_pool *pool, weir_handle handle, void **object);
WEIR_API_ int weir_end_release_slow_(weir_pool *pool, struct weir_front_ *front, void *object);

#ifdef WEIR_HAS_BUILTINS_
WEIR_INLINE_ uint32_t weir_index_in_(weir_handle handle) {
    uint32_t low = WEIR_NUMBER_(uint32_t, handle &UINT32_MAX);
    uint32_t mask = (UINT32_C(1) << WEIR_INDEX_BITS_(low % (1U << WEIR_WIDTH_BITS_))) - 1;
    return low >> WEIR_WIDTH_BITS_ & mask;
}

WEIR_INLINE_ const struct weir_directory_ *weir_directory_of_(const weir_pool *pool) {
    return &WEIR_CAST_(const struct weir_start_ *, pool)->directory;
}

/* The next two are the halves of weir_give_(), and `compact` is as in weir_mark_free_(). The
 * destructor may overwrite the mark of a compact object, so only the second writes that. */

/* False if the library must look at the pointer. Nothing has changed then. */
WEIR_INLINE_ bool weir_begin_give_(const struct weir_front_ *front, void *object, bool compact) {
    weir_mark_ *mark = weir_mark_of_(front, object, compact);
    if (!WEIR_LIKELY_(mark))
        return front->shape < 0;
    uint64_t free_mark = front->free_mark;
    if (!WEIR_LIKELY_(WEIR_COMPARE_(uint64_t, free_mark, !=, "ne", mark)))
        return false;
    if (!compact && WEIR_LIKELY_(!free_mark))
        WEIR_STORE_(uint64_t, mark, free_mark);
    return true;
}

/* A fiber may have moved in between, to a front that has no cache, and so no window. */
WEIR_INLINE_ int weir_end_give_(weir_pool *pool, struct weir_front_ *front, void *object,
                                bool compact) {
    if (!WEIR_LIKELY_(WEIR_LOAD_(uintptr_t, &front->limit)) && front->shape >= 0)
        return weir_end_release_slow_(pool, front, object);
    if (compact || !WEIR_LIKELY_(!front->free_mark))
        WEIR_STORE_(uint64_t, weir_mark_at_(object, 0), front->free_mark);
    return weir_push_(front, object) ? 0 : weir_finish_push_(pool, front);
}

/* Finds the slot that a handle names, whether or not the handle is void. False if the library must.
 * That goes for any small number, which could pass for the mark of an object that has no handle. */
#ifdef WEIR_SWAP_IF_
WEIR_INLINE_ bool weir_slot_named_(const weir_pool *pool, weir_handle handle, void **object,
                                   weir_mark_ **mark) {
    const struct weir_directory_ *directory = weir_directory_of_(pool);
    uintptr_t index = weir_index_in_(handle), mark_at = directory->mark_at;
    /* Acquire: pairs with the release in extend_directory(). */
    if (!WEIR_LIKELY_(index < WEIR_LOAD_ACQUIRE_(uintptr_t, &directory->count) && handle > mark_at))
        return false;
    *object =
        WEIR_CAST_(void *, WEIR_LOAD_(uintptr_t, &directory->base) + index * directory->stride);
    if (!*object)
        WEIR_UNREACHABLE_();
    *mark = weir_mark_at_(*object, mark_at);
    return true;
}

/* False if the library must decide. It loads first, since only a page that has held a handle is
 * sure to be writable. */
WEIR_INLINE_ bool weir_swap_named_(weir_pool *pool, weir_handle handle, uint64_t value,
                                   void **object) {
    weir_mark_ *mark;
    return weir_slot_named_(pool, handle, object, &mark) &&
           WEIR_LIKELY_(WEIR_LOAD_(uint64_t, mark) == handle) &&
           WEIR_LIKELY_(WEIR_SWAP_IF_(mark, &handle, value));
}
#else
#define weir_swap_named_(pool, handle, value, object)                                              \
    ((void)(pool), (void)(handle), (void)(object), false)
#endif

/* Marks a handle's object free, if a push is then all that its release needs. A window shows that.
 */
WEIR_INLINE_ bool weir_free_named_(weir_pool *pool, const struct weir_front_ *front,
                                   weir_handle handle, void **object) {
    return WEIR_LIKELY_(WEIR_LOAD_(uintptr_t, &front->limit)) &&
           weir_swap_named_(pool, handle, 0, object);
}

#if defined(WEIR_PUBLIC_INLINE_) && !defined(WEIR_NO_INLINE)
WEIR_PUBLIC_INLINE_ void *weir_resolve(const weir_pool *pool, weir_handle handle) {
    void *object;
    weir_mark_ *mark;
    if (!weir_slot_named_(pool, handle, &object, &mark))
        return weir_resolve_slow_(pool, handle);
    return WEIR_LOAD_(uint64_t, mark) == handle ? object : WEIR_NULL_;
}

WEIR_PUBLIC_INLINE_ void *weir_claim(weir_pool *pool, weir_handle handle) {
    void *object;
    return weir_swap_named_(pool, handle, weir_directory_of_(pool)->mark_at, &object)
               ? object
               : weir_claim_slow_(pool, handle);
}
#endif

#ifdef WEIR_HAS_INLINE_THREAD_
WEIR_PUBLIC_INLINE_ int weir_release_handle(weir_pool *pool, weir_handle handle) {
    struct weir_front_ *front;
    void *object;
    if (!weir_find_front_(pool, &front) || !weir_free_named_(pool, front, handle, &object))
        return weir_release_handle_slow_(pool, handle);
    return weir_push_(front, object) ? 0 : weir_finish_push_(pool, front);
}
#endif
#endif

#ifdef __cplusplus
}
#endif

#endif

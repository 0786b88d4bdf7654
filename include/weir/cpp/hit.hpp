/* The two ways to a pool: through the thread's cache, and through an explicit one. Both make the
 * hit of <weir/inline.h>. Everything here is private. */
#ifndef WEIR_CPP_HIT_HPP
#define WEIR_CPP_HIT_HPP

#include <weir/cache.h>
#include <weir/cpp/base.hpp>

#if defined(WEIR_HAS_BUILTINS_) && !defined(WEIR_NO_INLINE)
#define WEIR_CPP_HITS_
#endif

namespace weir::detail {

/* In both, find() is false if inline code cannot reach the cache. It then leaves `front` as what
 * the library takes for that cache. */
struct by_thread {
    weir_pool *pool;

    WEIR_HOT_ void *acquire() const { return weir_acquire(pool); }

    WEIR_HOT_ void release(void *slot) const noexcept { weir_release(pool, slot); }

    WEIR_HOT_ bool find(weir_front_ *&front) const noexcept {
        front = nullptr;
#ifdef WEIR_HAS_INLINE_THREAD_
        return weir_find_front_(pool, &front);
#else
        return false;
#endif
    }
};

struct by_cache {
    weir_pool *pool;
    weir_cache *cache;

    WEIR_HOT_ void *acquire() const { return weir_cache_acquire(cache); }

    WEIR_HOT_ void release(void *slot) const noexcept { weir_cache_release(cache, slot); }

    WEIR_HOT_ bool find(weir_front_ *&front) const noexcept {
        front = reinterpret_cast<weir_front_ *>(cache);
        return true;
    }
};

/* Makes a T in a slot that was just acquired. If that throws, the slot goes back. */
template <class T, unsigned Flags, class... Args>
WEIR_HOT_ T *construct_in(weir_pool *from, void *slot, Args &&...args) {
    if (!slot)
        return nullptr;
    auto undo = [from](void *unused) { weir_release(from, unused); };
    std::unique_ptr<void, decltype(undo)> guard(slot, undo);
    T *object = lifetime<T, Flags>::begin(slot, std::forward<Args>(args)...);
    static_cast<void>(guard.release());
    return object;
}

/* A destructor runs between the halves of a release, which <weir/live_inline.h> explains. So
 * nothing that it does, such as a walk or the destruction of a partner, can come back to its
 * object. */

/* The destructor, and the second half. */
template <unsigned Flags, class Way, class T>
WEIR_HOT_ void end_release(Way way, void *slot, T *object,
                           [[maybe_unused]] bool began_inline) noexcept {
    lifetime<T, Flags>{object}.end();
    weir_front_ *front;
    [[maybe_unused]] bool found = way.find(front);
#ifdef WEIR_CPP_HITS_
    if (WEIR_LIKELY_(found && began_inline)) {
        weir_end_give_(way.pool, front, slot, (Flags & WEIR_COMPACT) != 0);
        return;
    }
#endif
    weir_end_release_slow_(way.pool, front, slot);
}

/* These two are out of line, so that a hit saves no registers for them. */
template <unsigned Flags, class Way, class T>
WEIR_APART_ void destroy_slowly(Way way, void *slot, T *object) noexcept {
    if (weir_begin_release_slow_(way.pool, slot))
        end_release<Flags>(way, slot, object, false);
}

template <class T, unsigned Flags, class Way>
WEIR_APART_ bool destroy_named_slowly(Way way, weir_handle name) noexcept {
    void *slot = nullptr;
    bool began = weir_begin_release_handle_slow_(way.pool, name, &slot);
    if (began)
        end_release<Flags>(way, slot, std::launder(static_cast<T *>(slot)), false);
    return began;
}

/* Destructs an object and releases its slot, unless the pool refuses that. */
template <unsigned Flags, class Way, class T>
WEIR_HOT_ void destroy_in(Way way, void *slot, T *object) noexcept {
    if (!object || !way.pool)
        return;
    if constexpr (std::is_trivially_destructible_v<T>) {
        way.release(slot);
    } else {
#ifdef WEIR_CPP_HITS_
        weir_front_ *front;
        if (WEIR_LIKELY_(way.find(front) &&
                         weir_begin_give_(front, slot, (Flags & WEIR_COMPACT) != 0)))
            return end_release<Flags>(way, slot, object, true);
#endif
        destroy_slowly<Flags>(way, slot, object);
    }
}

/* The same for the object that a handle names. False if the handle is void. */
template <class T, unsigned Flags, class Way>
WEIR_HOT_ bool destroy_named(Way way, weir_handle name) noexcept {
    if (!way.pool)
        return false;
    if constexpr (std::is_trivially_destructible_v<T> && std::is_same_v<Way, by_thread>) {
        return weir_release_handle(way.pool, name) == 0;
    } else {
#ifdef WEIR_CPP_HITS_
        weir_front_ *front;
        void *slot;
        if (WEIR_LIKELY_(way.find(front) && weir_free_named_(way.pool, front, name, &slot))) {
            end_release<Flags>(way, slot, std::launder(static_cast<T *>(slot)), true);
            return true;
        }
#endif
        return destroy_named_slowly<T, Flags>(way, name);
    }
}

} // namespace weir::detail

#endif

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

template <class Way>
WEIR_HOT_ int begin_release(Way way, void *slot) noexcept {
#ifdef WEIR_CPP_HITS_
    weir_front_ *front;
    if (WEIR_LIKELY_(way.find(front) && weir_begin_give_(front, slot)))
        return 0;
#endif
    return weir_begin_release_slow_(way.pool, slot);
}

template <class Way>
WEIR_HOT_ int begin_release(Way way, weir_handle name, void *&slot) noexcept {
#ifdef WEIR_CPP_HITS_
    weir_front_ *front;
    if (WEIR_LIKELY_(way.find(front) && weir_free_named_(way.pool, front, name, &slot)))
        return 0;
#endif
    void *found = nullptr;
    int ticket = weir_begin_release_handle_slow_(way.pool, name, &found);
    slot = found;
    return ticket;
}

template <class Way>
WEIR_HOT_ void end_release(Way way, void *slot, int ticket) noexcept {
    weir_front_ *front;
    [[maybe_unused]] bool found = way.find(front);
#ifdef WEIR_CPP_HITS_
    if (WEIR_LIKELY_(found && !ticket)) {
        weir_end_give_(way.pool, front, slot);
        return;
    }
#endif
    weir_end_release_slow_(way.pool, front, slot, ticket);
}

/* Destructs an object and releases its slot, unless the pool refuses that. */
template <unsigned Flags, class Way, class T>
WEIR_HOT_ void destroy_in(Way way, void *slot, T *object) noexcept {
    if (!object || !way.pool)
        return;
    if constexpr (std::is_trivially_destructible_v<T>) {
        way.release(slot);
    } else if (int ticket = begin_release(way, slot); ticket >= 0) {
        lifetime<T, Flags>{object}.end();
        end_release(way, slot, ticket);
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
        void *slot;
        int ticket = begin_release(way, name, slot);
        if (ticket < 0)
            return false;
        lifetime<T, Flags>{std::launder(static_cast<T *>(slot))}.end();
        end_release(way, slot, ticket);
        return true;
    }
}

} // namespace weir::detail

#endif

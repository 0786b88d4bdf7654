/* The two ways to a pool: through the thread's cache, and through an explicit one. Both make the
 * hit of <weir/inline.h>. Everything here is private. */
#ifndef WEIR_CPP_HIT_HPP
#define WEIR_CPP_HIT_HPP

#include <weir/cache.h>
#include <weir/cpp/base.hpp>

namespace weir::detail {

struct by_thread {
    weir_pool *pool;

    WEIR_HOT_ void *acquire() const { return weir_acquire(pool); }

    WEIR_HOT_ int check(const void *slot) const noexcept { return weir_check(pool, slot); }

    WEIR_HOT_ void release(void *slot) const noexcept { weir_release(pool, slot); }
};

struct by_cache {
    weir_pool *pool;
    weir_cache *cache;

    WEIR_HOT_ void *acquire() const { return weir_cache_acquire(cache); }

    WEIR_HOT_ int check(const void *slot) const noexcept {
#if defined(WEIR_HAS_BUILTINS_) && !defined(WEIR_NO_INLINE)
        return weir_check_by_(pool, &reinterpret_cast<weir_explicit_ *>(cache)->front, slot);
#else
        return weir_check(pool, slot);
#endif
    }

    WEIR_HOT_ void release(void *slot) const noexcept { weir_cache_release(cache, slot); }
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

/* Destructs an object and releases its slot, unless the pool refuses that. */
template <unsigned Flags, class Way, class T>
WEIR_HOT_ void destroy_in(Way way, void *slot, T *object) noexcept {
    if (!object || !way.pool)
        return;
    if constexpr (!std::is_trivially_destructible_v<T>) {
        if (!(Flags & WEIR_UNCHECKED) && way.check(slot) != 0)
            return;
        lifetime<T, Flags>{object}.end();
    }
    way.release(slot);
}

} // namespace weir::detail

#endif

/* Explicit caches. */
#ifndef WEIR_CPP_CACHE_HPP
#define WEIR_CPP_CACHE_HPP

#include <weir/cpp/pool.hpp>

namespace weir {

/**
 * An explicit cache of a pool, with the pool's own ways to make and destroy.
 *
 * It has one user at a time, on any thread, and must go before the pool does. What it made may
 * outlive it: a pointer releases through the cache of whichever thread drops it, unless it is given
 * to destroy().
 */
template <class T, unsigned Flags = 0>
class cache : public detail::maker<cache<T, Flags>, T, Flags> {
    using maker = detail::maker<cache, T, Flags>;
    friend maker;

public:
    using pointer = typename maker::pointer;
    using maker::destroy;

    explicit cache(pool<T, Flags> &of)
        : cache_(detail::or_fail(of ? weir_cache_open(of.get()) : detail::refuse(), of.get(),
                                 "weir_cache_open")),
          pool_(cache_ ? of.get() : nullptr) {}

    cache(cache &&other) noexcept
        : cache_(std::move(other.cache_)), pool_(std::exchange(other.pool_, nullptr)) {}

    cache &operator=(cache &&other) noexcept {
        cache_ = std::move(other.cache_);
        pool_ = std::exchange(other.pool_, nullptr);
        return *this;
    }

    /** False once moved from, or if opening it failed with exceptions turned off. */
    explicit operator bool() const noexcept { return pool_ != nullptr; }

    weir_cache *get() const noexcept { return cache_.get(); }

    /** As try_make(), with no lock, system call or growth: see weir_cache_try_acquire(). */
    template <class... Args>
    [[nodiscard]] WEIR_HOT_ pointer try_make_realtime(Args &&...args) {
        void *slot = pool_ ? weir_cache_try_acquire(get()) : detail::refuse();
        return maker::own(pool_, slot, std::forward<Args>(args)...);
    }

    /** Destroys a pointer's object through this cache, if it is of this cache's pool. */
    WEIR_HOT_ void destroy(pointer object) noexcept {
        if (object.get_deleter().pool() == pool_)
            destroy(object.release());
    }

private:
    WEIR_HOT_ auto way() const noexcept { return detail::by_cache{pool_, get()}; }

    detail::owner<weir_cache, weir_cache_close> cache_;
    weir_pool *pool_;
};

} // namespace weir

#endif

/* A pool whose objects are constructed when they are made, and destructed when they go back. */
#ifndef WEIR_CPP_POOL_HPP
#define WEIR_CPP_POOL_HPP

#include <weir/cpp/live.hpp>
#include <weir/cpp/pointer.hpp>

namespace weir {
namespace detail {

WEIR_APART_ void void_handle(weir_pool *from, void *slot) noexcept {
    int before = errno;
    weir_claim(from, weir_handle_of(from, slot));
    errno = before;
}

/* What a pool and its caches both do. `Self` gives way(), whose pool is null if it has none. */
template <class Self, class T, unsigned Flags>
class maker {
public:
    using deleter = pool_deleter<T, Flags>;
    using pointer = std::unique_ptr<T, deleter>;
    using handle = weir::handle<T>;

    /** Makes T(args...), or T{args...} for an aggregate. If that throws, the slot goes back. */
    template <class... Args>
    [[nodiscard]] WEIR_HOT_ pointer make(Args &&...args) {
        auto way = self().way();
        void *slot = or_fail(way.pool ? way.acquire() : refuse(), way.pool, "weir_acquire");
        return own(way.pool, slot, std::forward<Args>(args)...);
    }

    /** As make(), but empty if no slot is to be had, and then `args` are left alone. */
    template <class... Args>
    [[nodiscard]] WEIR_HOT_ pointer try_make(Args &&...args) {
        auto way = self().way();
        return own(way.pool, way.pool ? way.acquire() : refuse(), std::forward<Args>(args)...);
    }

    /** As make(), for an object that lives until destroy() or clear(). */
    template <class... Args>
    WEIR_HOT_ handle spawn(Args &&...args) {
        pointer made = make(std::forward<Args>(args)...);
        return made ? or_fail(disown(std::move(made)), this, "the pool's flags rule out handles")
                    : handle();
    }

    /** As spawn(), but the handle is empty if no slot is to be had. */
    template <class... Args>
    [[nodiscard]] WEIR_HOT_ handle try_spawn(Args &&...args) {
        pointer made = try_make(std::forward<Args>(args)...);
        return made ? disown(std::move(made)) : handle();
    }

    /** Destroys an object that no pointer owns, as the deleter would. Null does nothing. */
    WEIR_HOT_ void destroy(T *object) noexcept {
        destroy_in<Flags>(self().way(), address(object), object);
    }

    /** Destroys the object that a handle names. Of callers that race, one gets true. */
    bool destroy(handle name) noexcept {
        T *object = claim(name).release();
        destroy(object);
        return object != nullptr;
    }

    /** The object that a handle names, or null if the handle is void. As weir_resolve(). */
    T *resolve(handle name) const noexcept {
        weir_pool *pool = with_handles();
        return typed(pool ? weir_resolve(pool, name.get()) : nullptr);
    }

    /** Voids a handle, and takes over an object that no pointer owns. As weir_claim(). */
    [[nodiscard]] pointer claim(handle name) noexcept {
        weir_pool *pool = with_handles();
        return pointer(typed(pool ? weir_claim(pool, name.get()) : nullptr), deleter(pool));
    }

    /** A handle for an object in use, or an empty one with errno set. As weir_handle_of(). */
    handle handle_of(const T *object) const noexcept {
        if (weir_pool *pool = with_handles())
            return handle(weir_handle_of(pool, object));
        refuse();
        return handle();
    }

protected:
    template <class... Args>
    WEIR_HOT_ static pointer own(weir_pool *pool, void *slot, Args &&...args) {
        return pointer(construct_in<T, Flags>(pool, slot, std::forward<Args>(args)...),
                       deleter(pool));
    }

    static T *typed(void *slot) noexcept {
        return slot ? std::launder(static_cast<T *>(slot)) : nullptr;
    }

private:
    const Self &self() const noexcept { return static_cast<const Self &>(*this); }

    weir_pool *with_handles() const noexcept {
        static_assert(!(Flags & (WEIR_COMPACT | WEIR_UNCHECKED)),
                      "WEIR_COMPACT and WEIR_UNCHECKED rule out handles");
        return self().way().pool;
    }

    handle disown(pointer made) const noexcept {
        handle name = handle_of(made.get());
        if (name) {
            static_cast<void>(made.release());
        } else {
            made.reset();
            refuse();
        }
        return name;
    }
};

} // namespace detail

/**
 * A pool of T. `Flags` are added to its config's, and calls that they rule out do not compile.
 *
 * Its destructor runs none of the objects': call clear() first for those that no pointer owns.
 * A T whose constructor or destructor is private may name the pool as a friend.
 */
template <class T, unsigned Flags>
class pool : public detail::storage, public detail::maker<pool<T, Flags>, T, Flags> {
    using maker = detail::maker<pool, T, Flags>;
    friend maker;
    friend detail::lifetime<T, Flags>;

public:
    using pointer = typename maker::pointer;

    /** A pool with no limit. */
    pool() : pool(0) {}

    /** A pool of at most `capacity` objects; 0 is no limit. */
    explicit pool(std::size_t capacity) : pool(detail::bounded(capacity)) {}

    /** A pool as `config` says, with `object_size` and `alignment` raised to what T needs. */
    explicit pool(const weir_config &config)
        : storage(fitted(config), detail::hooks_error(config)) {}

    /** As weir_memory_needed(), for a pool of this type. */
    static std::size_t memory_needed(const weir_config &config) noexcept {
        weir_config whole = fitted(config);
        return weir_memory_needed(&whole);
    }

    /** As try_make(), but waits for a release, as weir_acquire_timed() does. */
    template <class... Args>
    [[nodiscard]] WEIR_HOT_ pointer try_make_for(timeout limit, Args &&...args) {
        return maker::own(get(), acquire_for(limit), std::forward<Args>(args)...);
    }

    /** One of `parts` disjoint parts of the objects in use. Each may go to a different thread. */
    [[nodiscard]] live_range<T> live(std::size_t part = 0, std::size_t parts = 1) {
        return walk<T>(part, parts);
    }

    [[nodiscard]] live_range<const T> live(std::size_t part = 0, std::size_t parts = 1) const {
        return walk<const T>(part, parts);
    }

    /**
     * Destroys every object in use, and returns how many it found.
     *
     * No pointer may own one, and nobody else may be using the pool or waiting for it. A destructor
     * may destroy others by handle, and what it spawns is destroyed too.
     */
    std::size_t clear() {
        std::size_t found = destroy_each();
        for (std::size_t more = found; more && in_use(); found += more)
            more = destroy_each();
        return found;
    }

    /** An object's index, for parallel arrays, or WEIR_NO_INDEX. As weir_index_of(). */
    uint32_t index_of(const T *object) const noexcept {
        return get() ? weir_index_of(get(), object) : WEIR_NO_INDEX;
    }

    /** The slot that has an index, or null. It holds a T only while it is in use. */
    T *at(uint32_t index) const noexcept {
        return get() ? static_cast<T *>(weir_object_at(get(), index)) : nullptr;
    }

private:
    static weir_config fitted(const weir_config &config) noexcept {
        return detail::fitted(config, sizeof(T), alignof(T), Flags);
    }

    WEIR_HOT_ auto way() const noexcept { return detail::by_thread{get()}; }

    template <class... Args>
    WEIR_HOT_ static T *construct(void *slot, Args &&...args) {
        if constexpr (std::is_aggregate_v<T> && !std::is_constructible_v<T, Args...>)
            return ::new (slot) T{std::forward<Args>(args)...};
        else
            return ::new (slot) T(std::forward<Args>(args)...);
    }

    WEIR_HOT_ static void destruct(T *object) noexcept { object->~T(); }

    bool start_walk(std::size_t part, std::size_t parts, weir_iter &iter) const {
        static_assert(!(Flags & (WEIR_COMPACT | WEIR_UNCHECKED)) || (Flags & WEIR_TRACK_LIVE),
                      "WEIR_COMPACT and WEIR_UNCHECKED rule out walks, but for WEIR_TRACK_LIVE");
        return detail::start_walk(get(), part, parts, iter);
    }

    std::size_t destroy_each() {
        weir_iter iter;
        std::size_t found = 0;
        if (start_walk(0, 1, iter))
            for (void *slot; (slot = weir_next(&iter)) != nullptr; found++) {
                /* Or one destructor could come back to its own object through another's. */
                if constexpr (!std::is_trivially_destructible_v<T>)
                    detail::void_handle(get(), slot);
                this->destroy(maker::typed(slot));
            }
        return found;
    }

    template <class U>
    live_range<U> walk(std::size_t part, std::size_t parts) const {
        weir_iter iter;
        return start_walk(part, parts, iter) ? live_range<U>(iter) : live_range<U>();
    }
};

} // namespace weir

#endif

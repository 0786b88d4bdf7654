/* A pool whose objects are constructed when they are made, and destructed when they go back. */
#ifndef WEIR_CPP_POOL_HPP
#define WEIR_CPP_POOL_HPP

#include <weir/cpp/live.hpp>
#include <weir/cpp/pointer.hpp>

namespace weir {
namespace detail {

/* As start_walk(), for a caller to which a pool that cannot be walked is an empty one. */
WEIR_APART_ weir_iter walk_quietly(weir_pool *over) noexcept {
    int before = errno;
    weir_iter iter = weir_iterate(over, 0, 1);
    errno = before;
    return iter;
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

    /** As make(), for an object that the pool owns: until destroy(), clear() or its own end. */
    template <class... Args>
    WEIR_HOT_ handle spawn(Args &&...args) {
        auto way = self().way();
        void *slot = or_fail(way.pool ? way.acquire() : refuse(), way.pool, "weir_acquire");
        return slot ? or_fail(keep(slot, std::forward<Args>(args)...), this,
                              "the pool's flags rule out handles")
                    : handle();
    }

    /** As spawn(), but the handle is empty if no slot is to be had. */
    template <class... Args>
    [[nodiscard]] WEIR_HOT_ handle try_spawn(Args &&...args) {
        auto way = self().way();
        void *slot = way.pool ? way.acquire() : refuse();
        return slot ? keep(slot, std::forward<Args>(args)...) : handle();
    }

    /** Destroys an object that no pointer owns, as the deleter would. Null does nothing. */
    WEIR_HOT_ void destroy(T *object) noexcept {
        destroy_in<Flags>(self().way(), address(object), object);
    }

    /** Destroys a handle's object, as weir_release_handle(). Of callers that race, one gets true.
     */
    bool destroy(handle name) noexcept {
        static_cast<void>(with_handles());
        return destroy_named<T, Flags>(self().way(), name.get());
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

    /* The handle comes first, so that a constructor that asks for its own gets this one. */
    template <class... Args>
    WEIR_HOT_ handle keep(void *slot, Args &&...args) {
        weir_pool *pool = with_handles();
        handle name(weir_own_(pool, slot));
        if (name) {
            construct_in<T, Flags>(pool, slot, std::forward<Args>(args)...);
        } else {
            self().way().release(slot);
            refuse();
        }
        return name;
    }
};

} // namespace detail

/**
 * A pool of T. `Flags` are added to its config's, and calls that they rule out do not compile.
 *
 * It destroys what was spawned when it ends, or is assigned to. Any other object must be gone by
 * then. A T whose constructor or destructor is private may name the pool as a friend.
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

    /**
     * A pool as `config` says, with `object_size` and `alignment` raised to what T needs. By
     * default a T of under 64 bytes gets just its own alignment.
     */
    explicit pool(const weir_config &config)
        : storage(fitted(config), detail::hooks_error(config)) {}

    pool(pool &&) noexcept = default;

    pool &operator=(pool &&other) noexcept {
        if (this != &other) {
            end();
            storage::operator=(std::move(other));
        }
        return *this;
    }

    ~pool() { end(); }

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
     * Nobody else may be using the pool or waiting for it, and only its own objects may hold
     * pointers that own others. A destructor may destroy others, and what it spawns is destroyed
     * too. Slots are then handed out in the order of a new pool, as after weir_release_all().
     */
    std::size_t clear() {
        weir_iter iter;
        if (!start_walk(0, 1, iter))
            return 0;
        std::size_t found = 0;
        if constexpr (!std::is_trivially_destructible_v<T>)
            for (std::size_t more = 1; more && in_use(); found += more)
                if (!(more = destroy_spawned()))
                    more = destroy_unowned();
        return found + weir_release_all(get());
    }

    /** An object's index, for parallel arrays, or WEIR_NO_INDEX. As weir_index_of(). */
    uint32_t index_of(const T *object) const noexcept {
        return get() ? weir_index_of(get(), object) : WEIR_NO_INDEX;
    }

    /** The object that has an index, or null if it has been destroyed and the pool can tell. */
    T *at(uint32_t index) const noexcept {
        void *slot = get() ? weir_object_at(get(), index) : nullptr;
        return slot && detail::liveness(get())(slot) ? maker::typed(slot) : nullptr;
    }

private:
    static weir_config fitted(const weir_config &config) noexcept {
        return detail::fitted(detail::packed(config, sizeof(T), alignof(T)), sizeof(T), alignof(T),
                              Flags);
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

    /* These make one pass each. Spawned objects go first, since they may own the others. */

    std::size_t destroy_spawned() noexcept {
        weir_iter iter = detail::walk_quietly(get());
        std::size_t found = 0;
        while (void *slot = weir_next(&iter))
            found += detail::destroy_named<T, Flags>(way(), weir_owned_handle_(get(), slot));
        return found;
    }

    std::size_t destroy_unowned() noexcept {
        weir_iter iter = detail::walk_quietly(get());
        std::size_t found = 0;
        detail::liveness is_live(get()); /* for the reason that weir_release_all() gives */
        while (void *slot = weir_next(&iter)) {
            if (is_live(slot)) {
                this->destroy(maker::typed(slot));
                found++;
            }
        }
        return found;
    }

    /* What else is in use may hold no T, so weir_destroy() reports that as a leak. */
    void end() noexcept {
        if constexpr (!(Flags & (WEIR_COMPACT | WEIR_UNCHECKED))) {
            if (!in_use())
                return;
            weir_stats stats;
            weir_get_stats(get(), &stats);
            if (stats.waiters) /* or they would be handed the slots */
                weir_shutdown(get());
            while (destroy_spawned() && in_use())
                continue;
        }
    }

    template <class U>
    live_range<U> walk(std::size_t part, std::size_t parts) const {
        weir_iter iter;
        return start_walk(part, parts, iter) ? live_range<U>(get(), iter) : live_range<U>();
    }
};

} // namespace weir

#endif

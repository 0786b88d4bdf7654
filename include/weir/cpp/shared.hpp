/* A pool of objects that std::shared_ptr owns. */
#ifndef WEIR_CPP_SHARED_HPP
#define WEIR_CPP_SHARED_HPP

#include <weir/cpp/pool.hpp>

namespace weir {
namespace detail {

/* Gives std::shared_ptr the start of a slot for its counts, so that it cannot fail.
 * std::allocate_shared would save a word, but libstdc++'s keeps a plugin from being unloaded. */
template <class T, class Slot, unsigned Flags>
struct slot_allocator {
    using value_type = T;

    template <class U>
    struct rebind {
        using other = slot_allocator<U, Slot, Flags>;
    };

    slot_allocator(weir_pool *from, void *acquired) noexcept : pool(from), slot(acquired) {}

    template <class U>
    slot_allocator(const slot_allocator<U, Slot, Flags> &other) noexcept
        : pool(other.pool), slot(other.slot) {}

    T *allocate(std::size_t) const noexcept {
        static_assert(sizeof(T) <= Slot::counts && alignof(T) <= Slot::alignment,
                      "this standard library's control block is larger than weir allows for");
        return static_cast<T *>(slot);
    }

    WEIR_HOT_ void deallocate(T *block, std::size_t) const noexcept {
        by_thread{pool}.release(block);
    }

    template <class U>
    bool operator==(const slot_allocator<U, Slot, Flags> &other) const noexcept {
        return pool == other.pool;
    }

    template <class U>
    bool operator!=(const slot_allocator<U, Slot, Flags> &other) const noexcept {
        return pool != other.pool;
    }

    weir_pool *pool;
    void *slot;
};

/* The counts come first, with room for the control block of libstdc++, libc++ and MSVC: a virtual
 * table's address and two counts, the object's address, and the allocator. */
template <class T>
struct shared_slot {
    static constexpr std::size_t word = sizeof(void *);
    static constexpr std::size_t alignment = alignof(T) > word ? alignof(T) : word;

    static constexpr std::size_t padded(std::size_t n) {
        return (n + alignment - 1) & (0 - alignment);
    }

#ifdef _LIBCPP_VERSION
    using count = long;
#else
    using count = int32_t;
#endif
    static constexpr std::size_t counts = padded(4 * word + 2 * sizeof(count));
    static constexpr std::size_t size = counts + padded(sizeof(T));

    struct destructor {
        void operator()(T *object) const noexcept { lifetime<T, 0>{object}.end(); }
    };

    /* Packed as an array would be, since the counts push even a small T past a cache line. */
    static weir_config fit(weir_config config, unsigned flags) noexcept {
        if (!config.alignment)
            config.alignment = alignment;
        return fitted(config, size, alignment, flags);
    }
};

} // namespace detail

/**
 * A pool whose slots each hold a T and the counts of its std::shared_ptr.
 *
 * A slot is in use until the last std::weak_ptr to it has gone too. Nothing walks it or has a
 * handle to it, so it is compact by default.
 */
template <class T, unsigned Flags = WEIR_COMPACT>
class shared_pool : public detail::storage {
public:
    shared_pool() : shared_pool(0) {}

    /** A pool of at most `capacity` objects; 0 is no limit. */
    explicit shared_pool(std::size_t capacity) : shared_pool(detail::bounded(capacity)) {}

    explicit shared_pool(const weir_config &config)
        : storage(detail::shared_slot<T>::fit(config, Flags), detail::hooks_error(config)) {}

    /** These three are as weir::pool has them. */
    template <class... Args>
    [[nodiscard]] WEIR_HOT_ std::shared_ptr<T> make(Args &&...args) {
        return share(detail::or_fail(acquire(), get(), "weir_acquire"),
                     std::forward<Args>(args)...);
    }

    template <class... Args>
    [[nodiscard]] WEIR_HOT_ std::shared_ptr<T> try_make(Args &&...args) {
        return share(acquire(), std::forward<Args>(args)...);
    }

    template <class... Args>
    [[nodiscard]] WEIR_HOT_ std::shared_ptr<T> try_make_for(timeout limit, Args &&...args) {
        return share(acquire_for(limit), std::forward<Args>(args)...);
    }

private:
    WEIR_HOT_ void *acquire() const {
        return get() ? detail::by_thread{get()}.acquire() : detail::refuse();
    }

    template <class... Args>
    WEIR_HOT_ std::shared_ptr<T> share(void *slot, Args &&...args) {
        using layout = detail::shared_slot<T>;
        if (!slot)
            return nullptr;
        auto undo = [this](void *unused) { weir_release(get(), unused); };
        std::unique_ptr<void, decltype(undo)> guard(slot, undo);
        T *object = detail::lifetime<T, 0>::begin(static_cast<char *>(slot) + layout::counts,
                                                  std::forward<Args>(args)...);
        return {object, typename layout::destructor(),
                detail::slot_allocator<char, layout, Flags>(get(), guard.release())};
    }
};

} // namespace weir

#endif

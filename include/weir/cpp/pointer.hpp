/* The ways to refer to an object of a pool: owning pointers, and handles. */
#ifndef WEIR_CPP_POINTER_HPP
#define WEIR_CPP_POINTER_HPP

#include <weir/cpp/hit.hpp>

namespace weir {

/**
 * Destructs an object and releases its slot, on any thread.
 *
 * An object that weir_release() would refuse goes to `on_misuse`, and is not destructed. A deleter
 * that has no pool does nothing.
 */
template <class T, unsigned Flags = 0>
class pool_deleter {
public:
    pool_deleter() noexcept = default;

    explicit pool_deleter(weir_pool *from) noexcept : pool_(from) {}

    void operator()(T *object) const noexcept { destroy(pool_, object); }

    weir_pool *pool() const noexcept { return pool_; }

private:
    /* Inlined, it would make unique_ptr's destructor a call, even for one that was moved from. */
    WEIR_APART_ static void destroy(weir_pool *from, T *object) noexcept {
        detail::destroy_in<Flags>(detail::by_thread{from}, detail::address(object), object);
    }

    weir_pool *pool_ = nullptr;
};

namespace detail {

/* Whether a `From` can be destroyed as a `To`, which lies at a fixed place in it. The cast rules
 * out a virtual base. */
template <class From, class To, class = void>
struct deletes_as : std::false_type {};

template <class From, class To>
struct deletes_as<From, To,
                  std::void_t<decltype(static_cast<const From *>(std::declval<const To *>()))>>
    : std::conjunction<
          std::is_convertible<From *, To *>,
          std::disjunction<std::is_same<const From, const To>, std::has_virtual_destructor<To>>> {};

/* Only addresses are worked out, so any aligned one but null will do. */
template <class From, class To>
std::size_t offset_of_base() noexcept {
    constexpr uintptr_t somewhere = alignof(From) * 4096;
    return reinterpret_cast<uintptr_t>(static_cast<To *>(reinterpret_cast<From *>(somewhere))) -
           somewhere;
}

} // namespace detail

/** As pool_deleter, for a T that may be a base of the object. It is a word larger. */
template <class T>
class deleter {
public:
    deleter() noexcept = default;

    template <class U, unsigned Flags, std::enable_if_t<detail::deletes_as<U, T>::value, int> = 0>
    deleter(const pool_deleter<U, Flags> &other) noexcept
        : pool_(other.pool()), offset_(detail::offset_of_base<U, T>()) {}

    template <class U, std::enable_if_t<detail::deletes_as<U, T>::value, int> = 0>
    deleter(const deleter<U> &other) noexcept
        : pool_(other.pool_), offset_(other.offset_ + detail::offset_of_base<U, T>()) {}

    void operator()(T *object) const noexcept {
        void *slot = reinterpret_cast<void *>(reinterpret_cast<uintptr_t>(object) - offset_);
        detail::destroy_in<0>(detail::by_thread{pool_}, slot, object);
    }

    weir_pool *pool() const noexcept { return pool_; }

private:
    template <class>
    friend class deleter;

    weir_pool *pool_ = nullptr;
    std::size_t offset_ = 0; /* of the T in its slot, so that misuse is found without reading it */
};

/**
 * Owns a T of any weir::pool, or an object that derives from T.
 *
 * A pool's pointer converts to it. A base needs a virtual destructor, and must not be a virtual
 * base.
 */
template <class T>
using ptr = std::unique_ptr<T, deleter<T>>;

/** A weir_handle that knows its object's type. It owns nothing, and is copied freely. */
template <class T>
class handle {
public:
    constexpr handle() noexcept = default;

    constexpr explicit handle(weir_handle value) noexcept : value_(value) {}

    constexpr weir_handle get() const noexcept { return value_; }

    /** Whether it ever named an object. Only the pool can say whether it still does. */
    constexpr explicit operator bool() const noexcept { return value_ != 0; }

    friend constexpr bool operator==(handle a, handle b) noexcept { return a.value_ == b.value_; }

    friend constexpr bool operator!=(handle a, handle b) noexcept { return a.value_ != b.value_; }

    friend constexpr bool operator<(handle a, handle b) noexcept { return a.value_ < b.value_; }

private:
    weir_handle value_ = 0;
};

} // namespace weir

template <class T>
struct std::hash<weir::handle<T>> {
    std::size_t operator()(weir::handle<T> handle) const noexcept {
        return std::hash<weir_handle>()(handle.get());
    }
};

#endif

/* What every part of the C++ layer shares: errors, timeouts and the ownership of a pool.
 *
 * The layer has no inline variable that needs an address, and no static one in a function. GCC
 * makes each a "unique" symbol, and dlclose() never unloads a plugin that has one. */
#ifndef WEIR_CPP_BASE_HPP
#define WEIR_CPP_BASE_HPP

#include <weir/weir.h>

#include <cerrno>
#include <chrono>
#include <cstddef>
#include <exception>
#include <memory>
#include <new>
#include <stdexcept>
#include <system_error>
#include <type_traits>
#include <utility>

/* The ways to acquire from a pool are WEIR_HOT_ also so that a leak report names their caller. */
#ifdef __GNUC__
#define WEIR_HOT_ [[gnu::always_inline]] inline
#define WEIR_APART_ [[gnu::noinline]] inline
#define WEIR_COLD_ [[gnu::cold, gnu::noinline]] inline
#else
#define WEIR_HOT_ inline
#define WEIR_APART_ inline
#define WEIR_COLD_ inline
#endif

namespace weir {

/** A timeout. Any std::chrono::duration converts to it; one of centuries means no limit. */
using timeout = std::chrono::duration<double, std::nano>;

template <class T, unsigned Flags = 0>
class pool;

namespace detail {

/* errno is used only out of line. A compiler may keep its address while a coroutine or a fiber
 * moves to another thread. */
WEIR_COLD_ int last_error() noexcept {
    return errno;
}

WEIR_COLD_ std::nullptr_t refuse(int error = EINVAL) noexcept {
    errno = error;
    return nullptr;
}

/* `why` is for EINVAL, where the name of the call would say too little. */
WEIR_COLD_ void fail(int error, [[maybe_unused]] const char *what,
                     [[maybe_unused]] const char *why = nullptr) {
    errno = error;
#ifdef __cpp_exceptions
    if (error == ENOBUFS || error == ENOMEM)
        throw std::bad_alloc();
    if (error == EINVAL)
        throw std::invalid_argument(why ? why : what);
    throw std::system_error(error, std::generic_category(), what);
#endif
}

/* For the allocation functions that may not return null. The standard library throws
 * std::bad_alloc, even where our own code cannot. */
[[noreturn]] WEIR_COLD_ void *no_memory() {
#ifdef __cpp_exceptions
    throw std::bad_alloc();
#else
    volatile std::size_t too_many = SIZE_MAX;
    static_cast<void>(std::allocator<std::max_align_t>().allocate(too_many));
    std::terminate();
#endif
}

constexpr const char *no_pool() noexcept {
    return "the pool was moved from, or its creation failed";
}

/* Turns the result of a try_ form into that of the plain one. */
template <class Result>
WEIR_HOT_ Result or_fail(Result result, const void *source, const char *call,
                         const char *why = nullptr) {
    if (!result)
        fail(last_error(), call, source ? why : no_pool());
    return result;
}

inline int64_t nanoseconds(timeout limit) noexcept {
    if (limit.count() > 9e18)
        return WEIR_FOREVER;
    return limit.count() > 0 ? std::chrono::ceil<std::chrono::nanoseconds>(limit).count() : 0;
}

/* Owns something of C's, which `End` destroys or closes. */
template <class T, auto End>
struct ender {
    void operator()(T *owned) const noexcept { End(owned); }
};

template <class T, auto End>
using owner = std::unique_ptr<T, ender<T, End>>;

/* A T may keep its constructor and destructor private and befriend its pool, so the pool calls
 * them. */
template <class T, unsigned Flags>
struct lifetime {
    template <class... Args>
    WEIR_HOT_ static T *begin(void *slot, Args &&...args) {
        return pool<T, Flags>::construct(slot, std::forward<Args>(args)...);
    }

    WEIR_HOT_ void end() const noexcept { pool<T, Flags>::destruct(object); }

    T *object;
};

inline void *address(const volatile void *object) noexcept {
    return const_cast<void *>(object);
}

inline weir_config bounded(std::size_t capacity) noexcept {
    weir_config config{};
    config.capacity = capacity;
    return config;
}

inline weir_config fitted(weir_config config, std::size_t size, std::size_t alignment,
                          unsigned flags = 0) noexcept {
    if (config.object_size < size)
        config.object_size = size;
    if ((config.alignment ? config.alignment : alignof(std::max_align_t)) < alignment)
        config.alignment = alignment;
    config.flags |= flags;
    return config;
}

/* As an array of T would be, unless the config says otherwise or the object has its own cache
 * lines.
 */
inline weir_config packed(weir_config config, std::size_t size, std::size_t alignment) noexcept {
    if (!config.alignment && config.object_size <= size && size < 64)
        config.alignment = alignment;
    return config;
}

/* These hooks would see no C++ object in a pool of raw storage. */
inline const char *hooks_error(const weir_config &config) noexcept {
    if (config.construct || config.start_construct || config.validate || config.reset ||
        config.destruct)
        return "construct, start_construct, validate, reset and destruct must be null in a C++ "
               "pool: see weir::recycler";
    return nullptr;
}

/* Owns a pool. */
class storage {
public:
    /** False once moved from, or if creating it failed with exceptions turned off. */
    explicit operator bool() const noexcept { return pool_ != nullptr; }

    weir_pool *get() const noexcept { return pool_.get(); }

    /** As weir_in_use(). */
    std::size_t in_use() const noexcept { return pool_ ? weir_in_use(get()) : 0; }

protected:
    storage() noexcept = default;

    storage(const weir_config &config, const char *wrong) {
        if (!create(config, wrong))
            fail(last_error(), "weir_create");
    }

    bool create(const weir_config &config, const char *wrong) {
        if (wrong || (wrong = weir_config_error(&config)))
            fail(EINVAL, wrong);
        else
            pool_.reset(weir_create(&config));
        return pool_ != nullptr;
    }

    WEIR_HOT_ void *acquire_for(timeout limit) const {
        void *slot = nullptr;
        if (int error = get() ? weir_acquire_timed(get(), nanoseconds(limit), &slot) : EINVAL)
            refuse(error);
        return slot;
    }

private:
    owner<weir_pool, weir_destroy> pool_;
};

} // namespace detail
} // namespace weir

#endif

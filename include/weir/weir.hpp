/* weir for C++17: owners for pools, objects and buffers, and a std::pmr::memory_resource.
 *
 * Failure throws std::bad_alloc if the capacity, the budget or memory is spent,
 * std::invalid_argument for a bad config or range, and std::system_error otherwise. The try_ forms
 * return an empty owner and set errno instead, as everything does when exceptions are turned off.
 *
 * A pool that was moved from, or whose creation failed, refuses every request with EINVAL.
 *
 * Calls may overlap as in C, and get() gives what the C functions take. A pool must outlive all
 * that was taken from it. */
#ifndef WEIR_WEIR_HPP
#define WEIR_WEIR_HPP

#include <weir/buf.h>
#include <weir/weir.h>

#include <cerrno>
#include <chrono>
#include <cstddef>
#include <memory>
#include <memory_resource>
#include <new>
#include <stdexcept>
#include <string_view>
#include <system_error>
#include <type_traits>
#include <utility>

namespace weir {

/** A timeout. Any std::chrono::duration converts to it; one of centuries means no limit. */
using timeout = std::chrono::duration<double, std::nano>;

namespace detail {

inline void fail(int error, [[maybe_unused]] const char *what) {
    errno = error;
#ifdef __cpp_exceptions
    if (error == ENOBUFS || error == ENOMEM)
        throw std::bad_alloc();
    if (error == EINVAL)
        throw std::invalid_argument(what);
    throw std::system_error(error, std::generic_category(), what);
#endif
}

inline constexpr char no_pool[] = "the pool was moved from, or its creation failed";

inline int64_t nanoseconds(timeout limit) noexcept {
    if (limit.count() > 9e18)
        return WEIR_FOREVER;
    return limit.count() > 0 ? std::chrono::ceil<std::chrono::nanoseconds>(limit).count() : 0;
}

struct destroy {
    void operator()(weir_pool *pool) const noexcept { weir_destroy(pool); }

    void operator()(weir_bufpool *pool) const noexcept { weir_bufpool_destroy(pool); }
};

struct release {
    weir_pool *pool;

    void operator()(void *slot) const noexcept {
        if (pool)
            weir_release(pool, slot);
    }
};

/* A pool of raw storage. Hooks would see no C++ object in it, so they are refused. */
class storage {
public:
    explicit storage(const weir_config &config) {
        const char *wrong = config.construct || config.reset || config.destruct
                                ? "construct, reset and destruct must be null in a C++ pool"
                                : weir_config_error(&config);
        if (wrong) {
            fail(EINVAL, wrong);
            return;
        }
        pool_.reset(weir_create(&config));
        if (!pool_)
            fail(errno, "weir_create");
    }

    /** False once moved from, or if creating it failed with exceptions turned off. */
    explicit operator bool() const noexcept { return pool_ != nullptr; }

    weir_pool *get() const noexcept { return pool_.get(); }

protected:
    void *acquire_slot() const {
        if (pool_)
            return weir_acquire(get());
        errno = EINVAL;
        return nullptr;
    }

private:
    std::unique_ptr<weir_pool, destroy> pool_;
};

} // namespace detail

/** A pool whose objects are constructed when they are made, and destructed when they go back. */
template <class T>
class pool : public detail::storage {
public:
    /**
     * Destructs an object and releases its slot, on any thread.
     *
     * An object that weir_release() would refuse goes to `on_misuse`, and is not destructed. A
     * deleter that has no pool does nothing.
     */
    class deleter {
    public:
        deleter() noexcept = default;

        explicit deleter(weir_pool *from) noexcept : release_{from} {}

        void operator()(T *object) const noexcept {
            void *slot = const_cast<std::remove_cv_t<T> *>(object);
            if constexpr (!std::is_trivially_destructible_v<T>) {
                if (!slot || !release_.pool || weir_check(release_.pool, slot) != 0)
                    return;
                object->~T();
            }
            release_(slot);
        }

    private:
        detail::release release_{};
    };

    using pointer = std::unique_ptr<T, deleter>;

    /** A pool with no limit. */
    pool() : pool(0) {}

    /** A pool of at most `capacity` objects; 0 is no limit. */
    explicit pool(std::size_t capacity) : pool(bounded(capacity)) {}

    /** A pool as `config` says, with `object_size` and `alignment` raised to what T needs. */
    explicit pool(const weir_config &config) : storage(fitted(config)) {}

    /** Makes T(args...), or T{args...} for an aggregate. If that throws, the slot goes back. */
    template <class... Args>
    [[nodiscard]] pointer make(Args &&...args) {
        void *slot = acquire_slot();
        if (!slot)
            detail::fail(errno, get() ? "weir_acquire" : detail::no_pool);
        return construct(slot, std::forward<Args>(args)...);
    }

    /** As make(), but empty if no slot is to be had, and then `args` are left alone. */
    template <class... Args>
    [[nodiscard]] pointer try_make(Args &&...args) {
        return construct(acquire_slot(), std::forward<Args>(args)...);
    }

    /** As try_make(), but waits for a release, as weir_acquire_timed() does. */
    template <class... Args>
    [[nodiscard]] pointer try_make_for(timeout limit, Args &&...args) {
        void *slot = nullptr;
        int64_t wait = detail::nanoseconds(limit);
        if (int error = get() ? weir_acquire_timed(get(), wait, &slot) : EINVAL)
            errno = error;
        return construct(slot, std::forward<Args>(args)...);
    }

private:
    static weir_config bounded(std::size_t capacity) noexcept {
        weir_config config{};
        config.capacity = capacity;
        return config;
    }

    static weir_config fitted(weir_config config) noexcept {
        if (config.object_size < sizeof(T))
            config.object_size = sizeof(T);
        if ((config.alignment ? config.alignment : alignof(std::max_align_t)) < alignof(T))
            config.alignment = alignof(T);
        return config;
    }

    template <class... Args>
    pointer construct(void *slot, Args &&...args) {
        if (!slot)
            return nullptr;
        std::unique_ptr<void, detail::release> guard(slot, {get()});
        T *object;
        if constexpr (std::is_aggregate_v<T> && !std::is_constructible_v<T, Args...>)
            object = ::new (slot) T{std::forward<Args>(args)...};
        else
            object = ::new (slot) T(std::forward<Args>(args)...);
        static_cast<void>(guard.release());
        return pointer(object, deleter(get()));
    }
};

/**
 * Serves from a pool every request that fits its `object_size` and alignment, and passes the rest
 * upstream. A spent pool throws std::bad_alloc. It is thread-safe if `upstream` is.
 *
 * If its creation failed, with exceptions turned off, everything goes upstream: it has no other way
 * to answer that would not end the program.
 */
class memory_resource : public std::pmr::memory_resource, public detail::storage {
public:
    explicit memory_resource(const weir_config &config,
                             std::pmr::memory_resource *upstream = std::pmr::get_default_resource())
        : storage(config), upstream_(upstream), size_(get() ? weir_object_size(get()) : 0),
          alignment_(get() ? weir_alignment(get()) : 0) {}

    memory_resource(const memory_resource &) = delete;
    memory_resource &operator=(const memory_resource &) = delete;

    std::pmr::memory_resource *upstream_resource() const noexcept { return upstream_; }

private:
    bool fits(std::size_t bytes, std::size_t alignment) const noexcept {
        return bytes <= size_ && alignment <= alignment_;
    }

    void *do_allocate(std::size_t bytes, std::size_t alignment) override {
        if (!fits(bytes, alignment))
            return upstream_->allocate(bytes, alignment);
        void *slot = acquire_slot();
        /* This may never return null, so it throws even where our own code cannot. */
        return slot ? slot : std::pmr::null_memory_resource()->allocate(bytes, alignment);
    }

    void do_deallocate(void *slot, std::size_t bytes, std::size_t alignment) override {
        if (fits(bytes, alignment))
            detail::release{get()}(slot);
        else
            upstream_->deallocate(slot, bytes, alignment);
    }

    bool do_is_equal(const std::pmr::memory_resource &other) const noexcept override {
        return this == &other;
    }

    std::pmr::memory_resource *upstream_;
    std::size_t size_;
    std::size_t alignment_;
};

/** Owns one reference to a network buffer. It moves; slice() makes another reference. */
class buffer {
public:
    buffer() noexcept = default;

    /** Takes over a reference from C, and zeroes `buf`. */
    explicit buffer(weir_buf &&buf) noexcept : buf_(std::exchange(buf, {})) {}

    buffer(buffer &&other) noexcept : buf_(other.release()) {}

    buffer &operator=(buffer &&other) noexcept {
        weir_buf old = std::exchange(buf_, other.release());
        weir_buf_release(&old);
        return *this;
    }

    ~buffer() { weir_buf_release(&buf_); }

    /** Whether it holds a reference, even to no bytes. */
    explicit operator bool() const noexcept { return buf_.data != nullptr; }

    unsigned char *data() const noexcept { return buf_.data; }

    std::size_t size() const noexcept { return buf_.len; }

    unsigned char *begin() const noexcept { return data(); }

    unsigned char *end() const noexcept { return data() + size(); }

    std::string_view view() const noexcept {
        return {reinterpret_cast<const char *>(data()), size()};
    }

    /** Another reference to `len` of the bytes, from `offset` on. Shared bytes are read only. */
    [[nodiscard]] buffer slice(std::size_t offset, std::size_t len) const {
        buffer part;
        if (int error = weir_buf_slice(&buf_, offset, len, part.get()))
            detail::fail(error, "weir_buf_slice: the range must lie within the buffer");
        return part;
    }

    /** For the C functions. One that takes the reference, such as weir_chain_append(), may. */
    weir_buf *get() noexcept { return &buf_; }

    const weir_buf *get() const noexcept { return &buf_; }

    /** Hands the reference to the caller, as std::unique_ptr does. */
    [[nodiscard]] weir_buf release() noexcept { return std::exchange(buf_, {}); }

private:
    weir_buf buf_{};
};

/** Owns a pool of network buffers. */
class buffer_pool {
public:
    buffer_pool() : buffer_pool(weir_bufpool_config{}) {}

    explicit buffer_pool(const weir_bufpool_config &config) : pool_(weir_bufpool_create(&config)) {
        if (int error = pool_ ? 0 : errno) {
            const char *wrong = weir_bufpool_config_error(&config);
            detail::fail(error, wrong ? wrong : "weir_bufpool_create");
        }
    }

    /** False once moved from, or if creating it failed with exceptions turned off. */
    explicit operator bool() const noexcept { return pool_ != nullptr; }

    weir_bufpool *get() const noexcept { return pool_.get(); }

    /** Takes a buffer of `size` bytes, as weir_buf_acquire() does. */
    [[nodiscard]] buffer acquire(std::size_t size) {
        buffer taken = try_acquire(size);
        if (!taken)
            detail::fail(errno, get() ? "weir_buf_acquire" : detail::no_pool);
        return taken;
    }

    /** As acquire(), but empty if none is to be had. */
    [[nodiscard]] buffer try_acquire(std::size_t size) {
        return try_acquire_for(timeout::zero(), size);
    }

    /** As try_acquire(), but waits for room, as weir_buf_acquire_timed() does. */
    [[nodiscard]] buffer try_acquire_for(timeout limit, std::size_t size) {
        buffer taken;
        int64_t wait = detail::nanoseconds(limit);
        if (int error = get() ? weir_buf_acquire_timed(get(), size, wait, taken.get()) : EINVAL)
            errno = error;
        return taken;
    }

private:
    std::unique_ptr<weir_bufpool, detail::destroy> pool_;
};

} // namespace weir

#endif

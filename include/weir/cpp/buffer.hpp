/* Owners for network buffers and their pools. */
#ifndef WEIR_CPP_BUFFER_HPP
#define WEIR_CPP_BUFFER_HPP

#include <weir/buf.h>
#include <weir/cpp/base.hpp>

#include <string_view>

namespace weir {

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
        if (int error = pool_ ? 0 : detail::last_error()) {
            const char *wrong = weir_bufpool_config_error(&config);
            detail::fail(error, wrong ? wrong : "weir_bufpool_create");
        }
    }

    /** False once moved from, or if creating it failed with exceptions turned off. */
    explicit operator bool() const noexcept { return pool_ != nullptr; }

    weir_bufpool *get() const noexcept { return pool_.get(); }

    /** Takes a buffer of `size` bytes, as weir_buf_acquire() does. */
    [[nodiscard]] buffer acquire(std::size_t size) {
        return detail::or_fail(try_acquire(size), get(), "weir_buf_acquire");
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
            detail::refuse(error);
        return taken;
    }

private:
    detail::owner<weir_bufpool, weir_bufpool_destroy> pool_;
};

} // namespace weir

#endif

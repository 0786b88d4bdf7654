/* A pool as a std::pmr::memory_resource, where the standard library has those. */
#ifndef WEIR_CPP_RESOURCE_HPP
#define WEIR_CPP_RESOURCE_HPP

#include <weir/cpp/base.hpp>

#if __has_include(<memory_resource>)
#include <memory_resource>

namespace weir {

/**
 * Serves from a pool every request that fits its `object_size` and alignment, and passes the rest
 * upstream. An exhausted pool throws std::bad_alloc. It is thread-safe if `upstream` is.
 *
 * If its creation failed, with exceptions turned off, everything goes upstream: it has no other way
 * to answer that would not end the program.
 */
class memory_resource : public std::pmr::memory_resource, public detail::storage {
public:
    explicit memory_resource(const weir_config &config,
                             std::pmr::memory_resource *upstream = std::pmr::get_default_resource())
        : storage(config, detail::hooks_error(config)), upstream_(upstream),
          size_(get() ? weir_object_size(get()) : 0),
          alignment_(get() ? weir_alignment(get()) : 0) {}

    memory_resource(const memory_resource &) = delete;
    memory_resource &operator=(const memory_resource &) = delete;

    std::pmr::memory_resource *upstream_resource() const noexcept { return upstream_; }

private:
    bool fits(std::size_t bytes, std::size_t alignment) const noexcept {
        return get() && bytes <= size_ && alignment <= alignment_;
    }

    void *do_allocate(std::size_t bytes, std::size_t alignment) override {
        if (!fits(bytes, alignment))
            return upstream_->allocate(bytes, alignment);
        void *slot = weir_acquire(get());
        return slot ? slot : detail::no_memory();
    }

    void do_deallocate(void *slot, std::size_t bytes, std::size_t alignment) override {
        if (fits(bytes, alignment))
            weir_release(get(), slot);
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

} // namespace weir

#endif
#endif

/* A walk over the objects in use, as a range. */
#ifndef WEIR_CPP_LIVE_HPP
#define WEIR_CPP_LIVE_HPP

#include <weir/cpp/base.hpp>

#include <iterator>

namespace weir {
namespace detail {

/* weir_iterate() tells of a refusal only through errno. */
WEIR_APART_ bool start_walk(weir_pool *over, std::size_t part, std::size_t parts, weir_iter &iter) {
    int before = std::exchange(errno, 0);
    if (over)
        iter = weir_iterate(over, part, parts);
    if (std::exchange(errno, before) == 0 && over)
        return true;
    fail(EINVAL, !over           ? no_pool
                 : part >= parts ? "part must be below parts"
                                 : "the pool's flags rule out walks");
    return false;
}

} // namespace detail

/**
 * One part of a pool's objects in use. begin() starts a new pass, and ends the one before.
 *
 * It reads ahead, so the loop may destroy the object in hand but no other of that pool. Objects
 * that the loop makes may or may not be visited. No other thread may make one meanwhile, since its
 * slot is in use before its constructor has run; nor may one destroy any of this part.
 */
template <class T>
class live_range {
public:
    class iterator {
    public:
        using iterator_category = std::input_iterator_tag;
        using value_type = std::remove_cv_t<T>;
        using difference_type = std::ptrdiff_t;
        using pointer = T *;
        using reference = T &;

        iterator() noexcept = default;

        T *operator->() const noexcept { return std::launder(static_cast<T *>(object_)); }

        T &operator*() const noexcept { return *operator->(); }

        WEIR_HOT_ iterator &operator++() noexcept {
            if (!(object_ = *++at_))
                object_ = *(at_ = range_->refill());
            return *this;
        }

        iterator operator++(int) noexcept {
            iterator before = *this;
            ++*this;
            return before;
        }

        friend bool operator==(iterator a, iterator b) noexcept { return a.object_ == b.object_; }

        friend bool operator!=(iterator a, iterator b) noexcept { return a.object_ != b.object_; }

    private:
        friend live_range;

        explicit iterator(live_range *range) noexcept
            : range_(range), at_(range->refill()), object_(*at_) {}

        live_range *range_ = nullptr;
        void **at_ = nullptr;
        void *object_ = nullptr;
    };

    /** An empty range. */
    live_range() noexcept = default;

    explicit live_range(const weir_iter &walk) noexcept : start_(walk), started_(true) {}

    iterator begin() noexcept {
        walk_ = start_;
        more_ = started_;
        return iterator(this);
    }

    iterator end() noexcept { return {}; }

private:
    static constexpr std::size_t batch = 64;

    /* Returns the next objects, with a null after them. */
    void **refill() noexcept {
        std::size_t n = more_ ? weir_next_many(&walk_, objects_, batch) : 0;
        more_ = n == batch;
        objects_[n] = nullptr;
        return objects_;
    }

    weir_iter start_{}, walk_{};
    bool started_ = false, more_ = false;
    void *objects_[batch + 1];
};

} // namespace weir

#endif

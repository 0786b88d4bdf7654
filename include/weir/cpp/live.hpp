/* A walk over the objects in use, as a range. */
#ifndef WEIR_CPP_LIVE_HPP
#define WEIR_CPP_LIVE_HPP

#include <weir/cpp/base.hpp>

namespace weir {
namespace detail {

/* weir_iterate() tells of a refusal only through errno. */
WEIR_APART_ bool start_walk(weir_pool *over, std::size_t part, std::size_t parts, weir_iter &iter) {
    int before = std::exchange(errno, 0);
    if (over)
        iter = weir_iterate(over, part, parts);
    if (std::exchange(errno, before) == 0 && over)
        return true;
    fail(EINVAL, !over           ? no_pool()
                 : part >= parts ? "part must be below parts"
                                 : "the pool's flags rule out walks");
    return false;
}

/* Tells whether an object that a walk has found is still in use. */
class liveness {
public:
    liveness() noexcept = default;

    explicit liveness(const weir_pool *pool) noexcept
        : pool_(pool),
          mark_at_(pool ? reinterpret_cast<const weir_start_ *>(pool)->directory.mark_at : 0) {}

    WEIR_HOT_ bool operator()(const void *object) const noexcept {
#ifdef WEIR_HAS_BUILTINS_
        if (WEIR_LIKELY_(mark_at_))
            return WEIR_LIKELY_(WEIR_LOAD_(uint64_t, weir_mark_at_(object, mark_at_)));
#endif
        return weir_is_live_slow_(pool_, object);
    }

private:
    const weir_pool *pool_ = nullptr;
    [[maybe_unused]] uintptr_t mark_at_ = 0;
};

} // namespace detail

/**
 * One part of a pool's objects in use. begin() starts a new pass, and ends the one before.
 *
 * The loop may destroy any object, which is then not visited. Objects that it makes may or may not
 * be. No other thread may make one meanwhile, since its slot is in use before its constructor has
 * run; nor may one destroy any of this part.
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
            /* The range has read ahead, and the loop may have destroyed some of those since. */
            do {
                if (!(object_ = *++at_)) {
                    object_ = *(at_ = range_->refill());
                    break;
                }
            } while (!is_live_(object_));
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
            : range_(range), at_(range->refill()), object_(*at_), is_live_(range->pool_) {}

        live_range *range_ = nullptr;
        void **at_ = nullptr;
        void *object_ = nullptr;
        detail::liveness is_live_;
    };

    /** An empty range. */
    live_range() noexcept = default;

    live_range(const weir_pool *pool, const weir_iter &walk) noexcept : pool_(pool), start_(walk) {}

    iterator begin() noexcept {
        walk_ = start_;
        more_ = pool_ != nullptr;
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

    const weir_pool *pool_ = nullptr;
    weir_iter start_{}, walk_{};
    bool more_ = false;
    void *objects_[batch + 1];
};

} // namespace weir

#endif

/* An owner for a group. */
#ifndef WEIR_CPP_GROUP_HPP
#define WEIR_CPP_GROUP_HPP

#include <weir/cpp/base.hpp>
#include <weir/group.h>

namespace weir {

/** Owns one limit over many pools or recyclers. Its members may outlive it. */
class group {
public:
    /** A capacity of 0 is no limit. */
    explicit group(std::size_t capacity) : group(weir_group_config{nullptr, capacity}) {}

    explicit group(const weir_group_config &config)
        : group_(detail::or_fail(weir_group_create(&config), this, "weir_group_create",
                                 weir_group_config_error(&config))) {}

    /** False once moved from, or if creating it failed with exceptions turned off. */
    explicit operator bool() const noexcept { return group_ != nullptr; }

    /** For `group` in a member's config. */
    weir_group *get() const noexcept { return group_.get(); }

    /** These return 0 or an error number, as the C functions of the same names do. */
    [[nodiscard]] int set_capacity(std::size_t capacity) {
        return get() ? weir_group_set_capacity(get(), capacity) : EINVAL;
    }

    int shrink(std::size_t capacity) { return get() ? weir_group_shrink(get(), capacity) : EINVAL; }

    /** Its counters, which are zero once it is moved from. */
    weir_group_stats stats() const noexcept {
        weir_group_stats counts{};
        if (get())
            weir_group_get_stats(get(), &counts);
        return counts;
    }

private:
    detail::owner<weir_group, weir_group_destroy> group_;
};

} // namespace weir

#endif

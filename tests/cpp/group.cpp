/* weir::group. */
#include "support.hpp"

#include <criterion/criterion.h>

Test(cpp_group, recyclers_and_pools_share_its_limit_and_may_outlive_it) {
    int alive = 0;
    weir::group group(1);
    weir_config config{};
    config.group = group.get();
    weir::recycler<counted> recycler(config, [&] { return counted(alive); });
    weir::pool<int> pool(config);
    {
        auto held = recycler.acquire();
        cr_assert_throw((void)pool.make(), std::bad_alloc);
    }
    auto number = pool.make(7);
    cr_assert(alive == 0 && group.stats().moved == 1 && group.stats().members == 2);
    cr_assert(group.set_capacity(2) == 0 && recycler.try_acquire() && group.shrink(1) == 0);
    cr_assert(alive == 0);
    static_cast<void>(weir::group(std::move(group)));
    cr_assert(!recycler.try_acquire() && errno == ENOBUFS);
    cr_assert_throw(weir::group{std::size_t{WEIR_MAX_OBJECTS} + 1}, std::invalid_argument);
}

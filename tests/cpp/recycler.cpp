/* weir::recycler. */
#include "support.hpp"

#include <criterion/criterion.h>
#include <vector>

Test(cpp_recycler, an_object_is_constructed_once_and_destructed_with_the_recycler) {
    int alive = 0, built = 0;
    {
        weir::recycler<counted> recycler(1, [&] { return built++, counted(alive); });
        for (int round = 0; round < 3; round++) {
            auto object = recycler.acquire();
            cr_assert_throw((void)recycler.acquire(), std::bad_alloc);
            cr_assert(!recycler.try_acquire_for(weir::timeout(1)) && errno == ETIMEDOUT);
        }
        cr_assert(built == 1 && alive == 1 && recycler.in_use() == 0);
        recycler.discard(recycler.acquire());
        cr_assert(alive == 0 && recycler.acquire() && built == 2);
    }
    cr_assert(alive == 0);
}

Test(cpp_recycler, reset_readies_an_object_or_discards_it) {
    weir::recycler<std::vector<int>> kept;
    weir::recycler<std::vector<int>> cleared(
        1, [] { return std::vector<int>(); },
        [](std::vector<int> &list) {
            list.clear();
            return list.capacity() < 1000;
        });
    kept.acquire()->resize(10);
    cleared.acquire()->resize(10);
    cr_assert(kept.acquire()->size() == 10);
    cr_assert(cleared.acquire()->empty());
    cr_assert(cleared.acquire()->capacity() >= 10);
    cleared.acquire()->resize(1000);
    cr_assert(cleared.acquire()->capacity() == 0);
}

Test(cpp_recycler, what_a_build_throws_reaches_the_caller_and_loses_no_room) {
    int alive = 0;
    bool fail = true;
    auto build = [&] { return counted(alive, fail); };
    auto refusal = [](auto call) {
        try {
            call();
        } catch (const std::runtime_error &error) {
            return std::string(error.what());
        }
        return std::string();
    };
    weir::recycler<counted> recycler(1, build);
    cr_assert(refusal([&] { (void)recycler.acquire(); }) == "refused");
    cr_assert(refusal([&] { (void)recycler.try_acquire(); }) == "refused");
    weir_config config{};
    config.initial = 1;
    cr_assert(refusal([&] { weir::recycler<counted> eager(config, build); }) == "refused");
    fail = false;
    cr_assert(recycler.acquire() && alive == 1);
}

Test(cpp_recycler, the_configs_own_hooks_get_its_own_context) {
    int calls = 0;
    weir_config config = counting_misuse(calls);
    config.on_acquire = [](void *, size_t, const char *, void *count) {
        *static_cast<int *>(count) += 10;
    };
    weir::recycler<int> recycler(config);
    int *stale = recycler.acquire().get();
    cr_assert(weir_release(recycler.get(), stale) == EALREADY && calls == 11);
    config.reset = [](void *, void *) { return 0; };
    cr_assert_throw(weir::recycler<int>{config}, std::invalid_argument);
}

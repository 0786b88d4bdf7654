/* A C++ program written for release 0.1.0. It may use nothing newer, and is built against both. */
#undef NDEBUG
#include <cassert>
#include <cstdio>
#include <list>
#include <thread>
#include <weir/cache.h>
#include <weir/weir.hpp>

int main() try {
    weir::pool<std::pair<int, int>> pairs(1);
    auto take_turns = [&](int id) {
        for (int round = 0; round < 2000; round++) {
            auto pair = pairs.try_make_for(std::chrono::hours(1), id, round);
            assert(pair && pair->first == id && pair->second == round);
        }
    };
    std::thread other(take_turns, 1);
    take_turns(2);
    other.join();

    weir_cache *cache = weir_cache_open(pairs.get());
    void *slot = weir_cache_acquire(cache);
    assert(slot && !pairs.try_make() && errno == ENOBUFS);
    assert(weir_cache_release(cache, slot) == 0 && pairs.make(1, 2)->second == 2);

    weir_config config{};
    config.object_size = 32;
    weir::memory_resource nodes(config);
    std::pmr::list<int> numbers(1000, &nodes);
    assert(weir_in_use(nodes.get()) == 1000);

    weir::buffer_pool buffers;
    assert(buffers.acquire(1500).slice(20, 1480).size() == 1480);
    std::printf("%s on %s\n", WEIR_VERSION, weir_version());
} catch (const std::exception &error) {

    std::fprintf(stderr, "%s\n", error.what());
    return 1;
}

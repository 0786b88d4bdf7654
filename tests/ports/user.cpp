/* Each part of the C++ layer, once, with nothing but the standard library. */
#include "../support/check.h"
#include <cstdint>
#include <set>
#include <thread>
#include <vector>
#include <weir/weir.hpp>

static void pools() {
    weir::pool<int> pool(2);
    auto first = pool.make(7);
    weir::handle<int> second = pool.spawn(8);
    CHECK(!pool.try_make() && errno == ENOBUFS);
    try {
        CHECK(!pool.make());
    } catch (const std::bad_alloc &) {
        CHECK(*pool.resolve(second) == 8);
    }
    int sum = 0;
    for (int each : pool.live())
        sum += each;
    CHECK(sum == 15);
    pool.destroy(second);
    CHECK(!pool.resolve(second));

    /* This destructor runs as the thread exits, before or after the library has seen it go. */
    std::thread([&] { thread_local auto last = std::move(first); }).join();
    CHECK(weir_in_use(pool.get()) == 0);
    weir::cache<int> cache(pool);
    CHECK(*cache.make(9) == 9);
}

/* A thread that was not seen to exit would keep its cache, and the next would get a new object. */
static void threads() {
    weir::pool<int> pool(1000);
    std::set<std::uintptr_t> seen;
    for (int i = 0; i < 20; i++)
        std::thread([&] {
            seen.insert(reinterpret_cast<std::uintptr_t>(pool.make().get()));
        }).join();
    CHECK(seen.size() == 1);
}

static void heaps() {
    weir::heap heap(1 << 20);
    std::vector<int, weir::allocator<int>> numbers({1, 2, 3}, heap);
    numbers.resize(50000);
    CHECK(numbers[2] == 3 && weir_usable_size(heap.get(), numbers.data()) >= 50000 * sizeof(int));
}

static void buffers() {
    weir::buffer_pool pool;
    weir::account payer(pool, 4096);
    weir::chain chain(payer);
    CHECK(!chain.add("one\r\n") && !weir_chain_printf(chain.get(), "%zu\n", std::size_t{2}));
    char space[8];
    std::string_view line;
    CHECK(!chain.read_line(space, line) && line == "one");
    CHECK(!chain.read_line(space, line) && line == "2");
    CHECK(!payer.try_acquire(8192) && errno == ENOBUFS);
}

int main() try {
    pools();
    threads();
    heaps();
    buffers();
} catch (const std::exception &error) {

    check_failed(__FILE__, __LINE__, error.what());
}

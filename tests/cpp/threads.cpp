/* The C++ owners across threads. It runs under TSan too, so it does without Criterion, and it is
 * built without exceptions, as game engines are. */
#include <cstdio>
#include <cstdlib>
#include <list>
#include <numeric>
#include <string>
#include <thread>
#include <vector>
#include <weir/weir.hpp>

namespace {

void expect(bool holds, const char *what) {
    if (!holds) {
        std::fprintf(stderr, "not so: %s\n", what);
        std::_Exit(1);
    }
}

void failures_are_empty_owners() {
    weir::pool<int> pool(1);
    auto only = pool.make(1);
    expect(!pool.make(2) && errno == ENOBUFS, "a spent pool makes nothing");
    weir_config bad{};
    bad.alignment = 24;
    expect(!weir::pool<int>(bad) && errno == EINVAL, "a bad config gives no pool");
    weir::pool<int> failed(bad);
    weir_bufpool_config bad_buffers{};
    bad_buffers.alignment = 24;
    weir::buffer_pool no_buffers(bad_buffers);
    auto refused = [](const auto &owner) { return !owner && std::exchange(errno, 0) == EINVAL; };
    errno = 0;
    expect(refused(failed.make()) && refused(failed.try_make()) &&
               refused(failed.try_make_for(std::chrono::hours(1))),
           "a pool that failed makes nothing");
    expect(refused(no_buffers.acquire(1)) && refused(no_buffers.acquire(1).slice(0, 0)),
           "nor does a buffer pool");
    weir::memory_resource poolless(bad);
    expect(!poolless && std::pmr::list<int>(3, &poolless).size() == 3, "all goes upstream");
}

void threads_share_fewer_objects_than_they_are() {
    weir::pool<std::string> strings(2);
    weir::buffer_pool buffers;
    weir_config nodes{};
    nodes.object_size = 32;
    weir::memory_resource resource(nodes);

    auto work = [&](char letter, const weir::buffer &shared) {
        for (int round = 0; round < 1000; round++) {
            auto text = strings.try_make_for(std::chrono::hours::max(), 100u, letter);
            std::pmr::list<int> list(8, letter, &resource);
            expect(text && *text == std::string(100, letter), "an object has one owner");
            expect(std::accumulate(list.begin(), list.end(), 0) == 8 * letter, "so has a node");
            expect(shared.slice(0, 1).view() == "!", "a slice keeps its block");
        }
    };
    std::vector<std::thread> threads;
    weir::buffer block = buffers.acquire(1);
    expect(block.data() != nullptr, "there is a buffer");
    *block.data() = '!';
    for (char letter : {'a', 'b', 'c', 'd'})
        threads.emplace_back(work, letter, block.slice(0, 1));
    block = {};
    for (std::thread &thread : threads)
        thread.join();

    weir_bufpool_stats stats;
    weir_bufpool_get_stats(buffers.get(), &stats);
    expect(weir_in_use(strings.get()) + weir_in_use(resource.get()) + stats.bytes_in_use == 0,
           "everything went back");
}

} // namespace

int main() {
    failures_are_empty_owners();
    threads_share_fewer_objects_than_they_are();
}

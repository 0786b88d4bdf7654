/* The C++ owners across threads. It runs under TSan too, so it does without Criterion, and it is
 * built without exceptions or RTTI, as game engines are. */
#include "support.hpp"

#include <atomic>
#include <list>
#include <numeric>
#include <string>
#include <thread>
#include <vector>

namespace {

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
    weir::cache no_cache(failed);
    weir::recycler<int> no_recycler(bad);
    weir::shared_pool<int> no_shared(bad);
    expect(refused(no_cache.make()) && refused(no_cache.spawn()) &&
               refused(no_cache.try_make_realtime()) && refused(no_recycler.acquire()) &&
               refused(no_shared.make()),
           "nor do the other kinds");
    auto none = failed.live();
    expect(none.begin() == none.end() && failed.clear() == 0 && errno == EINVAL &&
               !failed.destroy(weir::handle<int>(1)),
           "and it has no objects");
    weir::recycler<int> unreachable(1, [](void *) { return ECONNREFUSED; });
    expect(!unreachable.acquire() && errno == ECONNREFUSED, "a build fails with its own error");
    weir::shared_pool<int> one(1);
    auto shared = one.make(1);
    expect(!one.make(2) && errno == ENOBUFS, "a spent shared pool makes nothing");
}

void threads_share_fewer_objects_than_they_are() {
    weir::pool<std::string> strings(2);
    weir::buffer_pool buffers;
#if __has_include(<memory_resource>)
    weir_config nodes{};
    nodes.object_size = 32;
    weir::memory_resource resource(nodes);
    using number_list = std::pmr::list<int>;
    auto *source = &resource;
    nodes.alignment = 24;
    weir::memory_resource poolless(nodes);
    expect(!poolless && number_list(3, &poolless).size() == 3, "with no pool, all goes upstream");
#else
    weir::heap heap;
    using number_list = std::list<int, weir::allocator<int>>;
    weir::allocator<int> source(heap);
#endif

    auto work = [&](char letter, const weir::buffer &shared) {
        for (int round = 0; round < 1000; round++) {
            auto text = strings.try_make_for(std::chrono::hours::max(), 100u, letter);
            number_list list(8, letter, source);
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
    expect(strings.in_use() + stats.bytes_in_use == 0, "everything went back");
#if __has_include(<memory_resource>)
    expect(resource.in_use() == 0, "so did every node");
#endif
}

template <class Work>
void on_four_threads(Work work) {
    std::vector<std::thread> threads;
    threads.reserve(4);
    for (std::size_t i = 0; i < 4; i++)
        threads.emplace_back(work, i);
    for (std::thread &thread : threads)
        thread.join();
}

template <unsigned Flags>
void threads_spawn_update_and_race_to_destroy() {
    constexpr std::size_t each = 500;
    weir::pool<std::vector<int>, Flags> pool;
    std::vector<weir::handle<std::vector<int>>> handles(4 * each);
    on_four_threads([&](std::size_t thread) {
        weir::cache cache(pool);
        for (std::size_t i = 0; i < each; i++)
            handles[thread * each + i] = cache.spawn(1u, 0);
    });
    on_four_threads([&](std::size_t part) {
        for (std::vector<int> &object : pool.live(part, 4))
            object[0]++;
    });
    for (auto handle : handles)
        expect(pool.resolve(handle)->front() == 1, "each object is in one part");
    std::atomic<std::size_t> destroyed{0};
    on_four_threads([&](std::size_t) {
        for (auto handle : handles)
            destroyed += pool.destroy(handle);
    });
    expect(destroyed == handles.size() && pool.in_use() == 0, "one destroy wins each handle");
}

struct tagged {
    virtual ~tagged() = default;
    int tag = 1;
};

struct named {
    virtual ~named() = default;
    std::string name = std::string(40, 'n');
};

struct both : tagged, named {};

void threads_borrow_share_and_drop() {
    std::atomic<int> built{0};
    weir::recycler<std::vector<int>> lists(
        2, [&] { return built++, std::vector<int>(); }, &std::vector<int>::clear);
    weir::shared_pool<std::string> texts;
    weir::pool<both> objects;
    std::vector<std::shared_ptr<std::string>> shared(4, texts.make(40u, 's'));
    std::vector<weir::ptr<named>> owned(4);
    for (weir::ptr<named> &object : owned)
        object = objects.make();
    on_four_threads([&](std::size_t thread) {
        for (int round = 0; round < 500; round++) {
            auto list = lists.try_acquire_for(std::chrono::hours::max());
            list->push_back(round);
            expect(list->size() == 1, "a borrowed object has been reset");
            expect(*texts.make(*shared[thread]) == *shared[thread], "a shared one has its value");
        }
        shared[thread].reset();
        owned[thread].reset();
    });
    expect(built <= 2, "a recycler builds no more than its capacity");
    expect(lists.in_use() + texts.in_use() + objects.in_use() == 0, "everything went back");
}

#if __has_include(<memory_resource>)
/* Nothing here can catch it, so it ends the program. */
[[noreturn]] void a_spent_resource_still_throws() {
    static bool spent;
    std::set_terminate([] {
        expect(spent && std::current_exception() != nullptr, "a spent resource throws");
        std::_Exit(0);
    });
    weir_config config{};
    config.object_size = config.capacity = 1;
    weir::memory_resource resource(config);
    static_cast<void>(resource.allocate(1, 1));
    spent = true;
    static_cast<void>(resource.allocate(1, 1));
    std::abort();
}
#endif

} // namespace

int main() {
    failures_are_empty_owners();
    threads_share_fewer_objects_than_they_are();
    threads_spawn_update_and_race_to_destroy<0>();
    threads_spawn_update_and_race_to_destroy<WEIR_TRACK_LIVE>();
    threads_borrow_share_and_drop();
#if __has_include(<memory_resource>)
    a_spent_resource_still_throws();
#endif
}

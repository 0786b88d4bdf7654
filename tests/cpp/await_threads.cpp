/* co_await while releases, stops and suspensions race. Built and run as threads.cpp is. */
#include "coroutine.hpp"

#include <latch>
#include <thread>
#include <vector>

namespace {

constexpr int rounds = 300, coroutines = 8;

struct hop {
    bool await_ready() { return false; }

    void await_suspend(std::coroutine_handle<> coroutine) { queue.push(coroutine); }

    void await_resume() {}

    run_queue &queue;
};

struct race {
    /* Another thread requests this stop, at about the time of the wait that it is for. */
    static task stop_soon(run_queue &queue, std::stop_source stop) {
        co_await hop{queue};
        stop.request_stop();
    }

    /* `mine` is given what was awaited, and returns a byte that nobody else may be using. */
    template <class Ask, class Mine>
    task contend(Ask ask, Mine mine) {
        for (int round = 0; round < rounds; round++) {
            std::stop_source stop;
            if (round % 2)
                stop_soon(queue, stop);
            auto got = co_await ask().until(stop.get_token());
            auto &value = got.value;
            int error = got.error;
            expect(value ? error == 0 : error == ECANCELED && round % 2, "only a stop ends a wait");
            if (!value)
                continue;
            unsigned char &byte = mine(value);
            byte = static_cast<unsigned char>(round);
            co_await hop{queue};
            expect(byte == static_cast<unsigned char>(round), "it has one owner");
            if constexpr (requires { discard(std::move(value)); })
                if (round % 3 == 0)
                    discard(std::move(value));
        }
        done.count_down();
    }

    static void discard(weir::recycler<unsigned char>::pointer object) {
        weir::recycler<unsigned char>::discard(std::move(object));
    }

    template <class Ask, class Mine>
    void run(Ask ask, Mine mine) {
        std::vector<std::jthread> workers(3);
        for (std::jthread &worker : workers)
            worker = std::jthread([&] { queue.serve(); });
        for (int i = 0; i < coroutines; i++)
            contend(ask, mine);
        done.wait();
        for (std::size_t i = 0; i < workers.size(); i++)
            queue.push(nullptr);
    }

    run_queue queue;
    std::latch done{coroutines};
};

/* `ask` takes the way to resume. */
template <class Ask, class Mine>
void race_both_ways(Ask ask, Mine mine) {
    race posted, direct;
    posted.run([&] { return ask(posted.queue.poster()); }, mine);
    direct.run([&] { return ask(weir::resume_inline); }, mine);
}

/* Resumes a coroutine on a new thread, while the old one waits. */
struct emigrate : std::suspend_always {
    void await_suspend(std::coroutine_handle<> coroutine) const { std::thread(coroutine).join(); }
};

[[gnu::noinline]] int errno_here() {
    return errno;
}

task fail_on_two_threads(weir::pool<int> &spent, weir::heap &heap) {
    expect(!spent.try_make_for(weir::timeout(0)), "the pool is spent");
    co_await emigrate{};
    expect(!heap.try_allocate_for(weir::timeout(1), 64) && errno_here() == ETIMEDOUT,
           "an error goes to the thread that met it");
}

void errors_follow_a_coroutine_to_its_thread() {
    weir::pool<int> pool(1);
    weir::heap heap(64);
    auto object = pool.make();
    auto block = heap.allocate(64);
    fail_on_two_threads(pool, heap);
}

} // namespace

int main() {
    errors_follow_a_coroutine_to_its_thread();

    auto object = [](auto &pointer) -> unsigned char & { return *pointer; };
    auto first_byte = [](auto &bytes) -> unsigned char & { return *bytes.data(); };

    weir::pool<unsigned char> pool(2);
    race_both_ways([&](auto resume) { return weir::async_make(pool, resume); }, object);

    weir_config fussy{};
    fussy.capacity = 2;
    fussy.validate = [](void *byte, void *) -> int {
        std::this_thread::yield(); /* a stop may come meanwhile */
        return *static_cast<unsigned char *>(byte) % 4 == 0;
    };
    weir::recycler<unsigned char> recycler(fussy);
    race_both_ways([&](auto resume) { return weir::async_acquire(recycler, resume); }, object);
    expect(pool.in_use() + recycler.in_use() == 0, "every object went back");

    weir_bufpool_config config{};
    config.budget = 2048;
    weir::buffer_pool buffers(config);
    race_both_ways([&](auto resume) { return weir::async_acquire(buffers, resume, 1000); },
                   first_byte);
    weir::account account(buffers, 1024);
    race_both_ways([&](auto resume) { return weir::async_acquire(account, resume, 1000); },
                   first_byte);
    expect(bytes_in_use(buffers) == 0, "every buffer went back");

    weir::heap heap(2048);
    race_both_ways(
        [&](auto resume) { return weir::async_allocate(heap, resume, 1000); },
        [](auto &block) -> unsigned char & { return reinterpret_cast<unsigned char &>(block[0]); });
    expect(bytes_in_use(heap) == 0, "every block went back");
}

/* The least that the tests of co_await need: a coroutine type, and a queue to resume them from. */
#ifndef TESTS_CPP_COROUTINE_HPP
#define TESTS_CPP_COROUTINE_HPP

#include "support.hpp"

#include <condition_variable>
#include <deque>
#include <mutex>

/* Starts at once, and frees its own frame when it ends. */
struct task {
    struct promise_type {
        task get_return_object() {
            return {std::coroutine_handle<promise_type>::from_promise(*this)};
        }

        std::suspend_never initial_suspend() { return {}; }

        std::suspend_never final_suspend() noexcept { return {}; }

        void return_void() {}

        void unhandled_exception() { std::terminate(); }
    };

    std::coroutine_handle<> handle;
};

class run_queue {
public:
    /* A null coroutine tells one thread to leave serve(). */
    void push(std::coroutine_handle<> coroutine) {
        std::lock_guard lock(mutex_);
        ready_.push_back(coroutine);
        changed_.notify_one();
    }

    auto poster() {
        return [this](std::coroutine_handle<> coroutine) { push(coroutine); };
    }

    std::coroutine_handle<> pop() {
        std::unique_lock lock(mutex_);
        changed_.wait(lock, [&] { return !ready_.empty(); });
        std::coroutine_handle<> first = ready_.front();
        ready_.pop_front();
        return first;
    }

    void serve() {
        while (std::coroutine_handle<> coroutine = pop())
            coroutine.resume();
    }

    /* For a test with one thread. Returns how many it resumed. */
    int run() {
        int resumed = 0;
        for (; !ready_.empty(); resumed++)
            pop().resume();
        return resumed;
    }

private:
    std::mutex mutex_;
    std::condition_variable changed_;
    std::deque<std::coroutine_handle<>> ready_;
};

#endif

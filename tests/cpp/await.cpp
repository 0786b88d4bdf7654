/* co_await, one step at a time. */
#include "coroutine.hpp"

#include <algorithm>
#include <criterion/criterion.h>
#include <vector>

namespace {

constexpr int waiting = -1;

/* Keeps what it gets in `out`. */
template <class Awaitable, class Owner>
task await(Awaitable awaitable, weir::result<Owner> &out) {
    out.error = waiting;
    out = co_await std::move(awaitable);
}

template <class Awaitable>
task await_and_catch(Awaitable awaitable, bool &caught) {
    try {
        auto got = co_await std::move(awaitable);
    } catch (const std::runtime_error &) {
        caught = true;
    }
}

using int_result = weir::result<weir::pool<int>::pointer>;

task take_a_turn(weir::pool<int> &pool, int number, std::vector<int> &order) {
    auto [object, error] = co_await weir::async_make(pool, weir::resume_inline, number);
    order.push_back(error ? -error : *object);
}

weir::heap frames(4096);

struct lazy {
    struct promise_type : weir::allocated_from<frames, weir::when_spent::return_null> {
        static lazy get_return_object_on_allocation_failure() { return {}; }

        lazy get_return_object() {
            return {std::coroutine_handle<promise_type>::from_promise(*this)};
        }

        std::suspend_always initial_suspend() { return {}; }

        std::suspend_never final_suspend() noexcept { return {}; }

        void return_void() {}

        void unhandled_exception() { std::terminate(); }
    };

    std::coroutine_handle<> handle;
};

[[gnu::noinline]] lazy increment(int *count) {
    ++*count;
    co_return;
}

} // namespace

static_assert(std::input_iterator<weir::live_range<int>::iterator>);

Test(cpp_await, a_free_slot_needs_no_suspension) {
    weir::pool<int> pool(1);
    run_queue queue;
    int_result got;
    await(weir::async_make(pool, queue.poster(), 7), got);
    cr_assert(got.error == 0 && *got.value == 7 && queue.run() == 0);
}

Test(cpp_await, the_object_is_constructed_when_the_scheduler_resumes) {
    weir::pool<counted> pool(1);
    run_queue queue;
    int alive = 0;
    auto only = pool.make(alive);
    weir::result<weir::pool<counted>::pointer> got;
    await(weir::async_make(pool, queue.poster(), std::ref(alive)), got);
    only.reset();
    cr_assert(got.error == waiting && alive == 0 && pool.in_use() == 1);
    cr_assert(queue.run() == 1 && got.error == 0 && alive == 1);
}

Test(cpp_await, a_long_queue_resumes_inline_in_order_and_in_little_stack) {
    weir::pool<int> pool(1);
    auto only = pool.make();
    std::vector<int> order;
    for (int i = 0; i < 50000; i++)
        take_a_turn(pool, i, order);
    only.reset();
    cr_assert(order.size() == 50000 && order[0] == 0 && std::is_sorted(order.begin(), order.end()));
}

Test(cpp_await, an_answer_before_the_suspension_resumes_nothing) {
    weir::pool<int> pool(1);
    run_queue queue;
    auto only = pool.make();
    auto awaiter = weir::async_make(pool, queue.poster(), 7).operator co_await();
    cr_assert(!awaiter.await_ready());
    only.reset();
    cr_assert(!awaiter.await_suspend(std::noop_coroutine()) && queue.run() == 0);
    cr_assert(*awaiter.await_resume().value == 7);
}

Test(cpp_await, a_stop_ends_only_a_wait_that_has_no_answer) {
    weir::pool<int> pool(1);
    run_queue queue;
    auto only = pool.make();
    std::stop_source early, late;
    int_result stopped, served, refused;
    await(weir::async_make(pool, queue.poster()).until(early.get_token()), stopped);
    await(weir::async_make(pool, queue.poster()).until(late.get_token()), served);
    early.request_stop();
    cr_assert(queue.run() == 1 && stopped.error == ECANCELED && !stopped.value);
    only.reset();
    late.request_stop();
    cr_assert(queue.run() == 1 && served.error == 0 && served.value);
    served.value.reset();
    await(weir::async_make(pool, queue.poster()).until(late.get_token()), refused);
    cr_assert(refused.error == ECANCELED && queue.run() == 0 && pool.in_use() == 0);
}

Test(cpp_await, a_stop_may_come_while_the_answer_is_owed_to_the_same_thread) {
    weir::pool<int> pool(1);
    auto only = pool.make();
    std::stop_source stop;
    int_result first, second;
    auto stop_the_second = [&](std::coroutine_handle<> coroutine) {
        stop.request_stop();
        coroutine.resume();
    };
    await(weir::async_make(pool, stop_the_second), first);
    await(weir::async_make(pool, weir::resume_inline).until(stop.get_token()), second);
    weir_shutdown(pool.get());
    cr_assert(first.error == ECANCELED && second.error == ECANCELED);
}

Test(cpp_await, a_stop_ends_a_wait_whose_object_proves_unfit) {
    std::stop_source stop;
    weir_config config{};
    config.capacity = 1;
    config.context = &stop;
    config.validate = [](void *, void *source) -> int {
        return static_cast<std::stop_source *>(source)->request_stop();
    };
    weir::recycler<int> recycler(config);
    auto only = recycler.acquire();
    weir::result<weir::recycler<int>::pointer> got;
    await(weir::async_acquire(recycler, weir::resume_inline).until(stop.get_token()), got);
    only.reset();
    cr_assert(got.error == ECANCELED && !got.value && recycler.try_acquire());
}

Test(cpp_await, destroying_a_coroutine_gives_back_its_place_or_its_slot) {
    weir::pool<int> pool(1);
    run_queue queue;
    auto only = pool.make();
    int_result never;
    await(weir::async_make(pool, queue.poster()), never).handle.destroy();
    cr_assert(stats_of(pool.get()).waiters == 0);
    await(weir::async_make(pool, queue.poster()), never);
    only.reset();
    queue.pop().destroy();
    cr_assert(never.error == waiting && pool.in_use() == 0);
}

Test(cpp_await, errors_come_as_numbers) {
    weir_config config{};
    config.capacity = config.max_waiters = 1;
    weir::pool<int> pools[] = {weir::pool<int>(config), {}};
    auto only = pools[0].make();
    int_result first, second;
    await(weir::async_make(pools[0], weir::resume_inline), first);
    await(weir::async_make(pools[0], weir::resume_inline), second);
    cr_assert(first.error == waiting && second.error == ENOBUFS);
    pools[1] = std::move(pools[0]);
    await(weir::async_make(pools[0], weir::resume_inline), second);
    cr_assert(second.error == EINVAL);
    weir_shutdown(pools[1].get());
    cr_assert(first.error == ECANCELED);
}

Test(cpp_await, max_waiters_does_not_turn_away_one_that_has_waited) {
    weir_config config{};
    config.capacity = 2;
    config.max_waiters = 1;
    std::function<void()> while_building = [] {};
    weir::recycler<int> recycler(config, [&] { return std::exchange(while_building, [] {})(), 0; });
    auto spoiled = recycler.acquire(), other = recycler.acquire();
    weir::result<weir::recycler<int>::pointer> first, second;
    await(weir::async_acquire(recycler, weir::resume_inline), first);
    while_building = [&] {
        await(weir::async_acquire(recycler, weir::resume_inline), second);
        weir_shrink(recycler.get(), 1);
    };
    recycler.discard(std::move(spoiled));
    cr_assert(first.error == waiting && second.error == waiting);
    other.reset();
    cr_assert(first.value && second.error == waiting);
    first.value.reset();
    cr_assert(second.value != nullptr);
}

Test(cpp_await, what_a_constructor_throws_reaches_the_coroutine) {
    int alive = 0;
    bool fail = false, caught[2] = {};
    run_queue queue;
    weir::pool<counted> pool(1);
    weir::recycler<counted> recycler(1, [&] { return counted(alive, fail); });
    auto made = pool.make(alive);
    auto borrowed = recycler.acquire();
    await_and_catch(weir::async_make(pool, queue.poster(), std::ref(alive), true), caught[0]);
    await_and_catch(weir::async_acquire(recycler, queue.poster()), caught[1]);
    fail = true;
    made.reset();
    recycler.discard(std::move(borrowed));
    cr_assert(queue.run() == 2 && caught[0] && caught[1]);
    cr_assert(alive + pool.in_use() + recycler.in_use() == 0);
}

Test(cpp_await, a_recycler_builds_another_in_the_room_of_one_that_was_discarded) {
    int built = 0;
    weir::recycler<int> recycler(1, [&] { return ++built; });
    auto only = recycler.acquire();
    weir::result<weir::recycler<int>::pointer> got;
    await(weir::async_acquire(recycler, weir::resume_inline), got);
    recycler.discard(std::move(only));
    cr_assert(got.error == 0 && *got.value == 2);
}

Test(cpp_await, one_that_loses_the_room_for_a_buffer_goes_on_waiting) {
    weir_bufpool_config config{};
    config.budget = 4096;
    weir::buffer_pool pool(config);
    run_queue queue;
    weir::buffer all = pool.acquire(4096);
    weir::result<weir::buffer> got[2], too_large;
    for (auto &result : got)
        await(weir::async_acquire(pool, queue.poster(), 4000), result);
    await(weir::async_acquire(pool, queue.poster(), 5000), too_large);
    all = {};
    cr_assert(queue.run() == 1 && got[0].value.size() == 4000 && got[1].error == waiting);
    got[0].value = {};
    cr_assert(queue.run() == 1 && got[1].value.size() == 4000 && too_large.error == EMSGSIZE);
}

Test(cpp_await, frames_come_from_a_heap_until_it_is_spent) {
    int count = 0;
    lazy job = increment(&count);
    cr_assert(bytes_in_use(frames) > 0);
    job.handle.resume();
    cr_assert(count == 1 && bytes_in_use(frames) == 0);
    weir::heap::block all = frames.allocate(4096);
    cr_assert(!increment(&count).handle);
}

Test(cpp_await, closing_an_account_ends_its_waits) {
    weir::buffer_pool pool;
    weir::account account(pool, 1024);
    weir::buffer all = account.acquire(1024);
    weir::result<weir::buffer> got;
    await(weir::async_acquire(account, weir::resume_inline, 1), got);
    cr_assert(got.error == waiting);
    account = {};
    cr_assert(got.error == ECANCELED && !got.value);
}

/* A weir::pool as a game's store: it hands out no dead object, and leaks none. It does without
 * Criterion and std::pmr, so that it is also what is built with libc++, and as a plugin. */
#include "support.hpp"

#include <vector>

namespace {

struct unit {
    using store = weir::pool<unit>;

    unit(store &of, int &alive) : pool(of), count(alive) {}

    ~unit() {
        expect(std::exchange(health, 0) == 1, "an object is destructed once");
        pool.destroy(partner);
        if (!looks_round)
            return;
        try {
            for (unit &other : pool.live())
                expect(other.health == 1, "a destructor's walk meets no dying object");
        } catch (...) {
            expect(false, "a destructor may walk");
        }
    }

    store &pool;
    counted count;
    volatile int health = 1;
    bool looks_round = false;
    weir::handle<unit> partner;
    store::pointer child;
};

void spawn_pairs(unit::store &pool, int &alive) {
    for (int pair = 0; pair < 100; pair++) {
        auto a = pool.spawn(pool, alive), b = pool.spawn(pool, alive);
        pool.resolve(a)->partner = b;
        pool.resolve(b)->partner = a;
        pool.resolve(a)->looks_round = pair % 20 == 0;
    }
}

void a_loop_may_destroy_any_object(weir_config config) {
    int alive = 0, visits = 0;
    unit::store pool(config);
    for (bool by_pointer : {false, true}) {
        spawn_pairs(pool, alive);
        for (unit &each : pool.live()) {
            expect(each.health == 1, "a walk meets no dead object");
            uint32_t index = pool.index_of(&each);
            by_pointer ? pool.destroy(&each) : void(pool.destroy(each.partner));
            expect(!pool.at(index), "an index finds no dead object");
            visits++;
        }
    }
    expect(visits == 200 && !alive && !pool.in_use(), "one of each pair is visited");
}

void a_compact_loop_may_destroy_and_trim() {
    weir::pool<int, WEIR_COMPACT | WEIR_TRACK_LIVE> pool;
    std::vector<weir::pool<int, WEIR_COMPACT | WEIR_TRACK_LIVE>::pointer> owners(2000);
    for (auto &owner : owners)
        owner = pool.make();
    int visits = 0;
    for ([[maybe_unused]] int &each : pool.live()) {
        owners.clear();
        weir_trim(pool.get(), 0);
        visits++;
    }
    expect(visits == 1, "a walk ends when its objects have gone");
}

/* The child has the lower index and a handle, and yet only its parent may destroy it. */
void fill(unit::store &pool, int &alive) {
    auto child = pool.make(pool, alive);
    expect(bool(pool.handle_of(child.get())), "the child has a handle");
    pool.resolve(pool.spawn(pool, alive))->child = std::move(child);
    spawn_pairs(pool, alive);
}

void a_pool_destroys_what_it_owns(weir_config config) {
    int alive = 0;
    {
        unit::store pool(config);
        fill(pool, alive);
        pool = unit::store(config);
        expect(!alive, "assigning to a pool destroys its objects");
        fill(pool, alive);
        pool.clear();
        expect(!alive && pool.index_of(pool.make(pool, alive).get()) == 0, "clear() starts afresh");
        fill(pool, alive);
        weir::pool<int>(config).spawn(1);
    }
    expect(!alive, "a pool's end destroys its objects");
}

void a_pool_reports_what_it_does_not_own() {
    int alive = 0, misuses = 0;
    {
        weir::pool<counted> pool(counting_misuse(misuses));
        expect(weir_handle_of(pool.get(), weir_acquire(pool.get())), "a raw slot has a handle");
        pool.spawn(alive);
    }
    expect(!alive && misuses == 1, "a slot with no object in it is a leak, and is not destructed");
}

void a_constructor_may_ask_for_its_handle() {
    struct named {
        explicit named(weir::pool<named> &pool) : self(pool.handle_of(this)) {}

        weir::handle<named> self;
    };

    weir::pool<named> pool;
    auto handle = pool.spawn(pool);
    expect(pool.resolve(handle)->self == handle, "it is the one that spawn() returns");
}

struct task {
    struct promise_type {
        task get_return_object() { return {}; }

        std::suspend_never initial_suspend() { return {}; }

        std::suspend_never final_suspend() noexcept { return {}; }

        void return_void() {}

        void unhandled_exception() { std::terminate(); }
    };
};

template <class Resume>
task await_one(weir::pool<int> &pool, Resume resume, int &outcome) {
    auto [made, error] = co_await weir::async_make(pool, resume, 7);
    outcome = error ? error : *pool.live().begin();
}

void a_slot_on_its_way_to_a_coroutine_is_not_walked(weir_config config) {
    config.capacity = 1;
    int outcome = 0;
    {
        weir::pool<int> pool(config);
        std::coroutine_handle<> posted;
        auto first = pool.spawn();
        await_one(pool, [&](std::coroutine_handle<> coroutine) { posted = coroutine; }, outcome);
        expect(pool.destroy(first) && posted && pool.in_use() == 1, "the waiter has the slot");
        auto all = pool.live();
        expect(all.begin() == all.end(), "which holds no object yet");
        posted.resume();
        expect(outcome == 7 && !pool.in_use(), "and then does");
        pool.spawn();
        await_one(pool, weir::resume_inline, outcome);
    }
    expect(outcome == ECANCELED, "a pool that ends hands out nothing more");
}

task await_drop_and_count(weir::pool<int> &pool, int &visits) {
    static_cast<void>(co_await weir::async_make(pool, weir::resume_inline));
    for ([[maybe_unused]] int &each : pool.live())
        visits++;
}

/* The second waiter has the slot, and is not told until the first coroutine has ended. */
void nor_is_one_whose_callback_is_put_off(weir_config config) {
    config.capacity = 1;
    weir::pool<int> pool(config);
    int visits = 0, outcome = 0;
    auto first = pool.spawn();
    await_drop_and_count(pool, visits);
    await_one(pool, weir::resume_inline, outcome);
    expect(pool.destroy(first) && !visits && outcome == 7, "a coroutine meets no dead object");
}

/* So that a plugin holds all of the layer's code that could keep it loaded. */
void the_other_owners_work() {
    int alive = 0;
    weir::shared_pool<counted> shared;
    std::weak_ptr<counted> weak = shared.make(alive);
    expect(!alive && shared.in_use() == 1, "a weak pointer keeps only the slot");
    weir::recycler<int> failing(1, []() -> int { throw 7; });
    try {
        static_cast<void>(failing.acquire());
    } catch (int thrown) {
        alive = thrown;
    }
    expect(alive == 7, "what a hook throws reaches the acquire");
    weir::heap heap;
    weir::buffer_pool buffers;
    std::vector<int, weir::allocator<int>> numbers(9, 1, heap);
    expect(numbers.back() == 1 && buffers.acquire(9).size() == 9, "heaps and buffers work");
    expect(weir::arena(heap).allocate(9), "so do arenas");
}

} // namespace

extern "C" [[gnu::visibility("default")]] int run_tests() {
    int misuses = 0;
    for (int kind = 0; kind < 4; kind++) {
        weir_config config = counting_misuse(misuses);
        config.flags = kind == 1 ? WEIR_TRACK_LIVE : 0;
        config.alignment = kind == 2 ? 256 : 0;
        config.handle_seed = kind == 3;
        a_loop_may_destroy_any_object(config);
        a_pool_destroys_what_it_owns(config);
        a_slot_on_its_way_to_a_coroutine_is_not_walked(config);
        nor_is_one_whose_callback_is_put_off(config);
    }
    expect(!misuses, "none of that is misuse");
    a_compact_loop_may_destroy_and_trim();
    a_pool_reports_what_it_does_not_own();
    a_constructor_may_ask_for_its_handle();
    the_other_owners_work();
    return 0;
}

#ifndef AS_PLUGIN
int main() {
    return run_tests();
}
#endif

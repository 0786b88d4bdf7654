/* The C++ layer beside the same work on mimalloc (peer=1), which is called directly. */
#include "laps.h"

#include <array>
#include <coroutine>
#include <mimalloc.h>
#include <vector>
#include <weir/weir.hpp>

/* On both sides, as if the call that makes an object were written in the loop. */
#define IN_LOOP __attribute__((always_inline))

namespace {

constexpr std::size_t least_per_lap = 4096;
std::size_t hold;

[[gnu::always_inline]] inline void escape(const void *pointer) {
    __asm__ volatile("" : : "r"(pointer) : "memory");
}

/* With a destructor, so that weir checks the pointer before it runs. */
struct entity {
    explicit entity(uint64_t id) : words{id} {}

    ~entity() { escape(this); }

    std::array<uint64_t, 6> words;
};

template <class Make>
[[gnu::always_inline]] inline std::size_t lap(Make make) {
    using owner = decltype(make(0));
    if (hold == 1) {
        for (std::size_t i = 0; i < least_per_lap; i++)
            escape(make(i).get());
        return least_per_lap;
    }
    static std::vector<owner> owners;
    owners.reserve(hold);
    std::size_t made = 0;
    for (; made < least_per_lap; made += hold) {
        for (std::size_t i = 0, n = hold; i < n; i++)
            escape(owners.emplace_back(make(i)).get());
        owners.clear();
    }
    return made;
}

struct to_mimalloc {
    void operator()(entity *object) const {
        object->~entity();
        mi_free(object);
    }
};

struct from_mimalloc {
    static void *operator new(std::size_t size) { return mi_new(size); }

    static void operator delete(void *block) { mi_free(block); }
};

weir::heap heap(64 << 20);
weir::pool<entity> entities;
weir::pool<entity, WEIR_COMPACT> compact_entities;
weir::shared_pool<entity> shared_entities;

template <class Base>
struct task {
    struct promise_type : Base {
        task get_return_object() { return task(handle::from_promise(*this)); }

        std::suspend_always initial_suspend() { return {}; }

        std::suspend_always final_suspend() noexcept { return {}; }

        void return_void() {}

        void unhandled_exception() { std::terminate(); }
    };

    using handle = std::coroutine_handle<promise_type>;

    struct destroy {
        void operator()(void *frame) const { handle::from_address(frame).destroy(); }
    };

    explicit task(handle coroutine) : frame(coroutine.address()) {}

    std::unique_ptr<void, destroy> frame;
};

/* Not inlined, so that no compiler can leave the frame out. */
template <class Base>
[[gnu::noinline]] task<Base> job(uint64_t id) {
    entity local(id);
    co_return;
}

template <class Base>
std::size_t lap_of_jobs() {
    return lap([](uint64_t id) IN_LOOP {
        task<Base> started = job<Base>(id);
        task<Base>::handle::from_address(started.frame.get()).resume();
        return std::move(started.frame);
    });
}

std::size_t share_on_mimalloc() {
    return lap([](uint64_t id) IN_LOOP {
        return std::allocate_shared<entity>(mi_stl_allocator<entity>(), id);
    });
}

} // namespace

lap_function *lap_of_unique(lap_options options) {
    hold = options.hold;
    if (options.peer)
        return [] {
            return lap([](uint64_t id) IN_LOOP {
                return std::unique_ptr<entity, to_mimalloc>(new (mi_new(sizeof(entity)))
                                                                entity(id));
            });
        };
    if (options.compact)
        return [] { return lap([](uint64_t id) IN_LOOP { return compact_entities.make(id); }); };
    return [] { return lap([](uint64_t id) IN_LOOP { return entities.make(id); }); };
}

lap_function *lap_of_shared_pool(lap_options options) {
    hold = options.hold;
    if (options.peer)
        return share_on_mimalloc;
    return [] { return lap([](uint64_t id) IN_LOOP { return shared_entities.make(id); }); };
}

lap_function *lap_of_allocate_shared(lap_options options) {
    hold = options.hold;
    if (options.peer)
        return share_on_mimalloc;
    return [] {
        return lap([](uint64_t id) IN_LOOP {
            return std::allocate_shared<entity>(weir::allocator<entity>(heap), id);
        });
    };
}

lap_function *lap_of_coroutines(lap_options options) {
    hold = options.hold;
    return options.peer ? lap_of_jobs<from_mimalloc> : lap_of_jobs<weir::allocated_from<heap>>;
}

/* Requests and frames on each kind of arena. Each is a class, made anew for each request. */
#include "laps.h"

#include <apr_general.h>
#include <apr_pools.h>
#include <cstdlib>
#include <map>
#include <memory_resource>
#include <string_view>
#include <weir/weir.hpp>

namespace {

constexpr size_t least_in_a_lap = 4000, budget = 1 << 30;

size_t hold;
const uint16_t *sizes;
weir::heap *heap;
weir::account *account;
apr_pool_t *kept_pool;

template <auto &Source>
struct on_weir {
    void *allocate(size_t size) { return weir_arena_alloc(arena.get(), size); }

    weir::arena arena{*Source};
};

/* Both resources are called directly, so that the compiler may inline either. */
struct on_resource {
    void *allocate(size_t size) { return resource.allocate(size); }

    weir::arena_resource resource{*heap};
};

struct on_monotonic {
    void *allocate(size_t size) { return resource.allocate(size); }

    std::pmr::monotonic_buffer_resource resource{4096};
};

/* APR at its best: one pool that keeps its memory, and is cleared. */
struct on_apr {
    ~on_apr() { apr_pool_clear(kept_pool); }

    static void *allocate(size_t size) { return apr_palloc(kept_pool, size); }
};

/* As httpd uses it, with an allocator that takes no lock. */
struct on_subpool {
    on_subpool() { apr_pool_create(&pool, kept_pool); }

    ~on_subpool() { apr_pool_destroy(pool); }

    void *allocate(size_t size) const { return apr_palloc(pool, size); }

    apr_pool_t *pool = nullptr;
};

template <class Arena>
size_t lap() {
    size_t done = 0;
    while (done < least_in_a_lap) {
        Arena arena;
        for (size_t end = done + hold; done < end; done++) {
            char *bytes = static_cast<char *>(arena.allocate(sizes[done % ARENA_SIZES]));
            if (!bytes)
                std::abort();
            *bytes = 1;
            asm volatile("" : : "r"(bytes) : "memory");
        }
    }
    return done;
}

} // namespace

lap_function *lap_of_arena(const char *name, size_t count, const uint16_t *each) {
    static weir::heap own_heap(budget);
    weir_bufpool_config config{};
    config.budget = budget;
    static weir::buffer_pool pool(config);
    static weir::account own_account(pool, budget / 2);
    hold = count, sizes = each, heap = &own_heap, account = &own_account;

    apr_allocator_t *allocator;
    if (apr_initialize() || apr_allocator_create(&allocator) ||
        apr_pool_create_ex(&kept_pool, nullptr, nullptr, allocator))
        std::abort();
    return std::map<std::string_view, lap_function *>{
        {"heap", lap<on_weir<heap>>},   {"account", lap<on_weir<account>>},
        {"resource", lap<on_resource>}, {"apr", lap<on_apr>},
        {"subpool", lap<on_subpool>},   {"monotonic", lap<on_monotonic>},
    }[name];
}

/* What the C++ tests share. */
#ifndef TESTS_CPP_SUPPORT_HPP
#define TESTS_CPP_SUPPORT_HPP

#include <cstdio>
#include <cstdlib>
#include <weir/weir.hpp>

/* For the programs that run under TSan, and so without Criterion. */
inline void expect(bool holds, const char *what) {
    if (!holds) {
        std::fprintf(stderr, "not so: %s\n", what);
        std::_Exit(1);
    }
}

struct counted {
    explicit counted(int &count, [[maybe_unused]] bool fail = false) : alive(count) {
#ifdef __cpp_exceptions
        if (fail)
            throw std::runtime_error("refused");
#endif
        alive++;
    }

    counted(const counted &) = delete;

    ~counted() { alive--; }

    int &alive;
};

inline weir_config counting_misuse(int &count) {
    weir_config config{};
    config.context = &count;
    config.on_misuse = [](const weir_misuse *, void *context) { ++*static_cast<int *>(context); };
    return config;
}

inline uint64_t bytes_in_use(const weir::buffer_pool &pool) {
    weir_bufpool_stats stats;
    weir_bufpool_get_stats(pool.get(), &stats);
    return stats.bytes_in_use;
}

inline uint64_t bytes_in_use(const weir::heap &heap) {
    weir_heap_stats stats;
    weir_heap_get_stats(heap.get(), &stats);
    return stats.bytes_in_use;
}

inline weir_stats stats_of(const weir_pool *pool) {
    weir_stats stats;
    weir_get_stats(pool, &stats);
    return stats;
}

#endif

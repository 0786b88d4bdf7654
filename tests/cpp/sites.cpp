/* A leak report names the line of the program that asked, and not one of the headers. This is built
 * without optimisation, where only what must be inlined is. */
#include "support.hpp"

#include <set>

namespace {

using sites = std::set<const void *>;

weir_config recording(sites &seen) {
    weir_config config{};
    config.leak_sample = 1;
    config.context = &seen;
    config.on_leak = [](const weir_leak *leak, void *context) {
        static_cast<sites *>(context)->insert(leak->site);
    };
    return config;
}

/* A report that named the header would be the same for both. */
#define TWICE(call) std::pair(call, call)

} // namespace

int main() {
    sites seen;
    weir::pool<int> pool(recording(seen));
    weir::shared_pool<int> shared(recording(seen));
    weir::recycler<int> recycler(recording(seen));
    weir::cache cache(pool);
    weir::timeout limit(1);

    /* Most calls below are then hits, which take another way than this miss. */
    static_cast<void>(pool.make());
    TWICE(pool.spawn());
    static_cast<void>(TWICE(pool.try_spawn()));
    auto made = std::tuple(TWICE(pool.make()), TWICE(pool.try_make_for(limit)), TWICE(cache.make()),
                           TWICE(shared.make()), TWICE(shared.try_make_for(limit)),
                           TWICE(recycler.acquire()), TWICE(recycler.try_acquire_for(limit)));
    std::size_t held = 0;
    for (weir_pool *each : {pool.get(), shared.get(), recycler.get()})
        held += weir_report_leaks(each, 0);
    expect(held == 18 && seen.size() == held, "each call has a site of its own");
    made = {};
    pool.clear();
}

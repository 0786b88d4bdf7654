/* A store of entities on one thread: weir::pool, or with ON_ENTT a registry with one component.
 *
 * usage: PROGRAM spawn|kill|resolve|walk|walk-after-kill [laps=N] [seed=N]
 *
 * A lap kills half of 250,000 entities at random and spawns as many, with a walk after each, and
 * then looks every one up in a random order. The figure is the median lap's, for the phase named.
 */
#ifdef ON_ENTT
#include <entt/entity/registry.hpp>
#else
#include <weir/cpp/pool.hpp>
#endif

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <numeric>
#include <random>
#include <string>
#include <vector>

namespace {

constexpr std::size_t population = 250'000, turnover = population / 2;

struct body {
    std::array<uint32_t, 4> position, velocity;
};

#ifdef ON_ENTT
struct store {
    using handle = entt::entity;

    explicit store(uint64_t) {}

    handle spawn(const body &value) {
        handle name = registry.create();
        bodies.emplace(name, value);
        return name;
    }

    bool destroy(handle name) { return registry.valid(name) && (registry.destroy(name), true); }

    body *resolve(handle name) { return bodies.contains(name) ? &bodies.get(name) : nullptr; }

    auto &live() { return bodies; }

    entt::registry registry;
    entt::storage_for_t<body> &bodies = registry.storage<body>();
};
#else
struct store : weir::pool<body> {
    explicit store(uint64_t seed) : pool(seeded(seed)) {}

    static weir_config seeded(uint64_t seed) {
        weir_config config{};
        config.handle_seed = seed;
        return config;
    }
};
#endif

void check(bool holds, const char *what) {
    if (!holds) {
        std::fprintf(stderr, "%s\n", what);
        std::_Exit(1);
    }
}

[[gnu::noinline]] std::size_t move_all(store &entities) {
    std::size_t visited = 0;
    for (body &each : entities.live()) {
        for (std::size_t axis = 0; axis < 4; axis++)
            each.position[axis] += each.velocity[axis];
        visited++;
    }
    return visited;
}

/* Nanoseconds for each entity, in each lap of each phase. */
std::map<std::string, std::vector<double>> play(uint64_t laps, uint64_t seed) {
    std::map<std::string, std::vector<double>> times;
    auto phase = [&](const char *name, std::size_t count, auto work) {
        auto start = std::chrono::steady_clock::now();
        check(work() == count, name);
        std::chrono::duration<double, std::nano> took = std::chrono::steady_clock::now() - start;
        times[name].push_back(took.count() / static_cast<double>(count));
    };
    const body fresh{{}, {1, 2, 3, 4}};
    store entities(seed);
    std::vector<store::handle> seats(population);
    for (store::handle &seat : seats)
        seat = entities.spawn(fresh);
    std::mt19937 dice(1); /* NOLINT(cert-msc32-c,cert-msc51-cpp): both stores get the same game */
    auto half = seats.begin() + turnover;
    for (uint64_t lap = 0; lap < laps; lap++) {
        std::shuffle(seats.begin(), seats.end(), dice);
        phase("resolve", population, [&] {
            return std::accumulate(
                seats.begin(), seats.end(), std::size_t{0},
                [&](auto sum, auto seat) { return sum + entities.resolve(seat)->velocity[0]; });
        });
        phase("kill", turnover, [&] {
            return std::accumulate(seats.begin(), half, std::size_t{0}, [&](auto sum, auto seat) {
                return sum + entities.destroy(seat);
            });
        });
        phase("walk-after-kill", population - turnover, [&] { return move_all(entities); });
        phase("spawn", turnover, [&] {
            std::generate(seats.begin(), half, [&] { return entities.spawn(fresh); });
            return turnover;
        });
        phase("walk", population, [&] { return move_all(entities); });
    }
    return times;
}

} // namespace

int main(int argc, char **argv) try {
    std::map<std::string, uint64_t> options{{"laps", 9}, {"seed", 0}};
    for (int i = 2; i < argc; i++) {
        std::string word = argv[i];
        options.at(word.substr(0, word.find('='))) = std::stoull(word.substr(word.find('=') + 1));
    }
    std::vector<double> times = play(options["laps"], options["seed"]).at(argc > 1 ? argv[1] : "");
    std::sort(times.begin(), times.end());
    std::printf("ns %f\n", times[times.size() / 2]);
} catch (const std::exception &error) {

    std::fprintf(stderr, "no such phase or option: %s\n", error.what());
    return 1;
}

/* What the engine in frame.cpp and the game code in game.cpp share. The engine owns all of the
 * state, so that the game code can be unloaded between two frames. */
#ifndef FRAME_WORLD_HPP
#define FRAME_WORLD_HPP

#ifdef ON_MIMALLOC
#include "on_mimalloc.hpp"
namespace mem = on_mimalloc;
#else
#include <weir/weir.hpp>
namespace mem = weir;
#endif

#include <array>
#include <coroutine>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <functional>
#include <vector>

constexpr std::size_t workspace_count = 4, neighbours = 16;

inline void check(bool holds, const char *what) {
    if (!holds) {
        std::fprintf(stderr, "frame: %s\n", what);
        std::_Exit(1);
    }
}

/* The game refers to entities from seats, each of which holds a handle. */
struct rules {
    std::size_t population, jobs;
    uint64_t seed; /* if not 0, a run can be repeated */

    /* Deaths are scattered over the seats. The step is a prime, so no seat comes twice in a frame.
     */
    static constexpr std::size_t step = 7'919;

    std::size_t turnover() const { return population * 2 / 5; }

    std::size_t doomed_seat(int frame, std::size_t i) const {
        return (frame * std::size_t{77'777} + i * step) % population;
    }

    std::size_t neighbour_seat(int frame, std::size_t job, std::size_t i) const {
        return (job * 125 + i + frame) % population;
    }

    static uint32_t speed_of(std::size_t seat, int born) {
        return static_cast<uint32_t>(seat * 7 + born) % 13 + 1;
    }
};

struct entity {
    std::array<uint32_t, 4> position, velocity;
};

struct workspace {
    std::array<uint32_t, neighbours> found;
};

/* The engine's job system. Its tasks are the engine's own code, so once a wait has returned, no
 * thread is still on its way out of the game's. */
class workers {
public:
    virtual std::size_t count() const = 0;
    /* Calls `work(first, end)` for ranges that make up 0 to `n`, and waits. */
    virtual void share(std::size_t n,
                       const std::function<void(std::size_t, std::size_t)> &work) = 0;
    virtual void post(std::coroutine_handle<> coroutine) = 0;
    /* For all that was posted. */
    virtual void wait() = 0;

protected:
    ~workers() = default;
};

struct world {
    explicit world(const rules &given) : plan(given) {}

    const rules plan;
    mem::pool<entity> entities{entities_config()};
    mem::pool<workspace> workspaces{workspace_count};
    mem::heap coroutines{16 << 20}, scratch{256 << 20};
    std::vector<mem::handle<entity>> seats{plan.population};

private:
#ifdef ON_MIMALLOC
    std::size_t entities_config() const { return 2 * plan.population + 4096; }
#else
    weir_config entities_config() const {
        weir_config config{};
        config.name = "entities";
        config.capacity = 2 * plan.population;
        config.handle_seed = plan.seed;
        return config;
    }
#endif
};

struct totals {
    uint64_t distance, surveyed;
};

/* All that the game code exports. */
struct game {
    void (*load_level)(world &);
    totals (*run_frame)(world &, workers &, int frame);
    void (*end_level)(world &);
};

extern "C" const game frame_game;

#endif

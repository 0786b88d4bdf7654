/* A game's frame loop on oneTBB. Each frame kills and spawns 100,000 entities by handle, moves all
 * 250,000 in parallel, and runs 2,000 coroutines that wait their turn for one of 4 workspaces. A
 * model in plain arrays checks every frame, outside the time that is reported.
 *
 * usage: frame [FRAMES] */
#ifdef ON_MIMALLOC
#include "on_mimalloc.hpp"
namespace mem = on_mimalloc;
constexpr char built_on[] = "mimalloc";
#else
#include <weir/weir.hpp>
namespace mem = weir;
constexpr char built_on[] = "weir";
#endif

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <coroutine>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <numeric>
#include <tbb/parallel_for.h>
#include <tbb/task_group.h>
#include <vector>

namespace {

constexpr std::size_t population = 250'000, turnover = 100'000;
constexpr std::size_t jobs_per_frame = 2'000, workspace_count = 4, neighbours = 16;
constexpr int warm_up = 5;

void check(bool holds, const char *what) {
    if (!holds) {
        std::fprintf(stderr, "frame: %s\n", what);
        std::_Exit(1);
    }
}

struct entity {
    std::array<uint32_t, 4> position, velocity;
};

struct workspace {
    std::array<uint32_t, neighbours> found;
};

/* The rest of the game refers to entities from seats, each of which holds a handle. */

uint32_t speed_of(std::size_t seat, int born) {
    return static_cast<uint32_t>(seat * 7 + born) % 13 + 1;
}

/* Deaths are scattered over the seats. The step is a prime, so no seat comes twice in a frame. */
std::size_t doomed_seat(int frame, std::size_t i) {
    return (frame * std::size_t{77'777} + i * 7'919) % population;
}

std::size_t neighbour_seat(int frame, std::size_t job, std::size_t i) {
    return (job * 125 + i + frame) % population;
}

mem::heap coroutine_frames(8 << 20);

struct job {
    struct promise_type : mem::allocated_from<coroutine_frames> {
        job get_return_object() { return {}; }

        std::suspend_never initial_suspend() { return {}; }

        std::suspend_never final_suspend() noexcept { return {}; }

        void return_void() {}

        void unhandled_exception() { std::terminate(); }
    };
};

/* Call it to resume a coroutine on some worker, or co_await it to yield. */
struct scheduler : std::suspend_always {
    void operator()(std::coroutine_handle<> coroutine) const { tasks->run(coroutine); }

    void await_suspend(std::coroutine_handle<> coroutine) const { (*this)(coroutine); }

    tbb::task_group *tasks;
};

struct totals {
    uint64_t distance, surveyed;
};

class world {
public:
    world() {
        for (std::size_t seat = 0; seat < population; seat++)
            spawn(seat, 0);
    }

    ~world() {
        check(entities.clear() == population, "the population has changed");
        check(workspaces.in_use() == 0, "a workspace was lost");
    }

    totals run(int frame) {
        tbb::parallel_for(std::size_t{0}, turnover, [&](std::size_t i) {
            check(entities.destroy(seats[doomed_seat(frame, i)]), "a handle went void early");
        });
        tbb::parallel_for(std::size_t{0}, turnover, [&](std::size_t i) {
            std::size_t seat = doomed_seat(frame, i);
            mem::handle<entity> dead = seats[seat];
            spawn(seat, frame);
            check(!entities.resolve(dead), "a handle outlived its entity");
        });
        uint64_t distance = move_all();
        return {distance, survey_all(frame)};
    }

private:
    void spawn(std::size_t seat, int frame) {
        seats[seat] = entities.spawn(entity{{}, {speed_of(seat, frame), 1, 2, 3}});
    }

    uint64_t move_all() {
        std::atomic<uint64_t> distance{0};
        std::size_t parts = tbb::this_task_arena::max_concurrency();
        tbb::parallel_for(std::size_t{0}, parts, [&](std::size_t part) {
            uint64_t sum = 0;
            for (entity &each : entities.live(part, parts)) {
                for (std::size_t axis = 0; axis < 4; axis++)
                    each.position[axis] += each.velocity[axis];
                sum += each.position[0];
            }
            distance += sum;
        });
        return distance;
    }

    job survey(scheduler workers, int frame, std::size_t number, std::atomic<uint64_t> &total) {
        auto [space, error] = co_await mem::async_make(workspaces, workers);
        check(!error, "a job got no workspace");
        check(++workspaces_held <= workspace_count, "too many workspaces are in use");
        for (std::size_t i = 0; i < neighbours; i++)
            space->found[i] =
                entities.resolve(seats[neighbour_seat(frame, number, i)])->position[0];
        co_await workers;
        total += std::accumulate(space->found.begin(), space->found.end(), uint64_t{0});
        workspaces_held--;
    }

    uint64_t survey_all(int frame) {
        std::atomic<uint64_t> total{0};
        tbb::task_group tasks;
        for (std::size_t number = 0; number < jobs_per_frame; number++)
            survey({{}, &tasks}, frame, number, total);
        tasks.wait(); /* a job that waits is always behind one that is running or queued */
        return total;
    }

    mem::pool<entity> entities{2 * population};
    mem::pool<workspace> workspaces{workspace_count};
    std::vector<mem::handle<entity>> seats{population};
    std::atomic<std::size_t> workspaces_held{0};
};

class model {
public:
    totals run(int frame) {
        for (std::size_t i = 0; i < turnover; i++)
            born[doomed_seat(frame, i)] = frame;
        totals expected{};
        for (std::size_t seat = 0; seat < population; seat++)
            expected.distance += position(seat, frame);
        for (std::size_t job = 0; job < jobs_per_frame; job++)
            for (std::size_t i = 0; i < neighbours; i++)
                expected.surveyed += position(neighbour_seat(frame, job, i), frame);
        return expected;
    }

private:
    uint32_t position(std::size_t seat, int frame) const {
        return speed_of(seat, born[seat]) * (frame - born[seat] + 1);
    }

    std::vector<int> born = std::vector<int>(population);
};

void play(long frames) {
    world game;
    model reference;
    std::vector<double> times;
    for (int frame = 0; frame < warm_up + frames; frame++) {
        auto start = std::chrono::steady_clock::now();
        totals got = game.run(frame);
        std::chrono::duration<double, std::milli> took = std::chrono::steady_clock::now() - start;
        if (frame >= warm_up)
            times.push_back(took.count());
        totals expected = reference.run(frame);
        check(got.distance == expected.distance, "an entity was missed, or moved twice");
        check(got.surveyed == expected.surveyed, "a job was lost, or shared its workspace");
    }
    std::sort(times.begin(), times.end());
    std::printf("%-8s  %ld frames  median %6.2f ms  99th percentile %6.2f ms\n", built_on, frames,
                times[times.size() / 2], times[times.size() * 99 / 100]);
}

} // namespace

int main(int argc, char **argv) {
    char *end = nullptr;
    long frames = argc > 1 ? std::strtol(argv[1], &end, 10) : 500;
    check(argc <= 2 && !(end && *end) && frames >= 1 && frames <= 1'000'000,
          "usage: frame [FRAMES], from 1 to 1000000");
    try {
        play(frames);
    } catch (const std::exception &error) {
        check(false, error.what());
    }
}
